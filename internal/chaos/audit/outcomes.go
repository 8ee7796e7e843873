package audit

import (
	"slices"
	"strings"
)

// runMayEnd reports whether the workload explains a run's final state.
func (r Rollout) runMayEnd(state string) bool {
	switch state {
	case "succeeded":
		return !r.Harmful && len(r.Refused) == 0
	case "partial":
		// A harmful rollout's readyTimeout is so short that a fault can have its clusters skipped.
		return r.Harmful || r.MayBeOvertaken || r.Skipped != "" || len(r.Refused) > 0
	case "failed":
		return r.Harmful
	case "aborted":
		return !r.AbortedAt.IsZero()
	}
	return false
}

// jobMayEnd reports whether the workload explains a job's final state.
func (r Rollout) jobMayEnd(job jobRow) bool {
	switch job.State {
	case "upgraded", "current":
		return true
	case "cancelled":
		return r.Harmful || !r.AbortedAt.IsZero() || job.Cluster == r.Skipped
	case "blocked":
		return r.MayBeOvertaken
	case "skipped":
		return r.Harmful || slices.Contains(r.Refused, job.Cluster)
	case "failed":
		return r.Harmful
	}
	return false
}

// checkRun checks that the faults cost only time.
func (c *checker) checkRun(rollout Rollout) {
	runs := slices.DeleteFunc(slices.Clone(c.runs), func(run runRow) bool { return run.Rollout != rollout.Name })
	c.require(len(runs) == 1, "lost", "%s has %d runs", rollout.Name, len(runs))
	if len(runs) != 1 {
		return
	}
	state := runs[0].State
	c.require(rollout.runMayEnd(state), "lost", "%s is %s: %s", rollout.Name, state, runs[0].Reason)
	var clusters []string
	for _, job := range c.jobs {
		if job.Rollout == rollout.Name {
			clusters = append(clusters, job.Cluster)
		}
	}
	c.require(state == "aborted" && len(clusters) == 0 || slices.Equal(slices.Sorted(slices.Values(clusters)), slices.Sorted(slices.Values(rollout.Clusters))),
		"lost", "%s has jobs for %v", rollout.Name, clusters)
}

// checkJob checks a job's final state against the hub, and that no action was applied twice.
func (c *checker) checkJob(job jobRow) {
	rollout := c.rollouts[job.Rollout]
	name := job.Rollout + " on " + job.Cluster
	arrived := job.arrived()
	c.require(rollout.jobMayEnd(job), "lost", "%s is %s: %s", name, job.State, job.Reason)
	times := map[string]int{}
	for _, action := range []string{Before, After, OnFailure} {
		addedAt := c.hub.labelAddedAt[clusterKey{job.Cluster, job.Rollout + action}]
		times[action] = len(addedAt)
		c.require(len(addedAt) == 0 || len(addedAt) == 1 && (job.Finished == nil || addedAt[0].Before(job.Finished.Add(maxLag))),
			"repeated", "%s had its %s actions at %v, and ended at %v", name, action, addedAt, job.Finished)
	}
	stepped := len(c.stepsOf(job.Rollout, job.Cluster)) > 0
	// Refit tries an action for readyTimeout, and a fault can outlast that of a harmful rollout.
	gaveUp := rollout.Harmful && strings.Contains(job.Reason, "the onFailure actions failed")
	c.require(arrived == (times[After] > 0), "history", "%s is %s, and had its after actions %d times", name, job.State, times[After])
	c.require(arrived && times[OnFailure] == 0 || !arrived && (times[OnFailure] > 0 || !stepped || gaveUp), "history", "%s is %s, and had its onFailure actions %d times", name, job.State, times[OnFailure])
	c.require(job.State != "current" || !stepped, "history", "%s took a step, and is current", name)
	c.require(!arrived || c.reached(job.Cluster, rollout), "history", "%s is %s, and not at its target", name, job.State)
}

// reached reports whether the hub shows a cluster at a rollout's target.
func (c *checker) reached(cluster string, rollout Rollout) bool {
	for unit, machines := range c.hub.machines {
		for _, version := range machines {
			if unit.cluster == cluster && minor(version) < minor(rollout.Version) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(rollout.Policies, func(policy string) bool { return !c.wasCompliant(cluster, policy, never) })
}
