package audit

import "slices"

// checkHarm checks that a harmful version was never taken for a success, and that it
// reached no more clusters than its limits allow.
func (c *checker) checkHarm(rollout Rollout) {
	if !rollout.Harmful {
		return
	}
	// These go by the hub alone, so that a step counts even if Refit's history lacks it.
	var harmed []string
	for _, cluster := range rollout.Clusters {
		stepped := slices.ContainsFunc(c.hub.steps, func(s *step) bool { return s.cluster == cluster })
		if stepped && c.hub.unavailable[cluster] {
			harmed = append(harmed, cluster)
		}
	}
	c.require(len(harmed) > 0, "workload", "%s harmed no cluster, so it has tested nothing", rollout.Name)
	for _, job := range c.jobs {
		if job.Rollout == rollout.Name && slices.Contains(harmed, job.Cluster) {
			// The run's end may cancel a job that does not know yet that its write arrived.
			c.require(job.State == "failed" || job.State == "cancelled", "harm", "%s left %s unavailable, and its job is %s", rollout.Name, job.Cluster, job.State)
		}
	}
	allowed := rollout.MaxFailures + rollout.Concurrency
	c.require(len(harmed) <= allowed, "harm", "%s reached %v, and its limits allow %d", rollout.Name, harmed, allowed)
	if rollout.Canary != "" {
		isOther := func(cluster string) bool { return cluster != rollout.Canary }
		c.require(!slices.ContainsFunc(harmed, isOther), "harm", "%s reached %v, and its canary is %s", rollout.Name, harmed, rollout.Canary)
	}
	mustFail := rollout.Canary != "" || len(harmed) > rollout.MaxFailures
	for _, run := range c.runs {
		if run.Rollout == rollout.Name && mustFail {
			c.require(run.State == "failed", "harm", "%s harmed %v, and its run is %s", rollout.Name, harmed, run.State)
		}
	}
}
