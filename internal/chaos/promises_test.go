package chaos

import (
	"fmt"
	"time"

	"github.com/refit-fleet/refit/internal/chaos/audit"
	"github.com/refit-fleet/refit/internal/sim"
)

// This file plans the rollouts that each test one promise. Each has clusters of its own,
// so that no other rollout can explain what happens to them.

const (
	// soak is well above the time by which the audit may be wrong.
	soak = 5 * time.Second
	// shortReadyTimeout ends the wait for a cluster that will never be ready. It also limits the
	// tries of a survey, which a fault could outlast, so it is applied only once the run is under way.
	shortReadyTimeout = "readyTimeout: 3s"
	nextVersion       = "1.31.9"
)

func versionTarget(rollout *audit.Rollout) string {
	return "{catalog: plain, version: " + rollout.Version + "}"
}

// newWorkload adds a cluster to a rollout. It has only a control plane, so each minor is one step.
func newWorkload(rollout *audit.Rollout) sim.Workload {
	name := fmt.Sprintf("%s-%02d", rollout.Name, len(rollout.Clusters))
	rollout.Clusters = append(rollout.Clusters, name)
	return sim.Workload{Name: name, Version: "v1.30.9", Delay: 600 * time.Millisecond}
}

// addStaged adds a rollout with a first stage and a soak. It has a slot for every cluster,
// so that only the stage holds the others back.
func (sc *scenario) addStaged(at time.Duration) {
	rollout := sc.add("staged", audit.Rollout{Version: nextVersion, Concurrency: 4, Soak: soak})
	for range rollout.Concurrency {
		sc.workloads = append(sc.workloads, newWorkload(rollout))
	}
	rollout.FirstStage = rollout.Clusters[2:]
	sc.schedule(at, func(in *installation) {
		in.apply(document(rollout, "workloads", versionTarget(rollout), "mode: Rolling"))
	})
}

// addHarm adds a rollout whose version breaks every cluster, and which has more clusters than it may reach.
func (sc *scenario) addHarm(at time.Duration, hasCanary bool) {
	rollout := sc.add("harmful", audit.Rollout{Version: nextVersion, Concurrency: 2, MaxFailures: 1, Harmful: true})
	for range rollout.MaxFailures + rollout.Concurrency + 2 {
		workload := newWorkload(rollout)
		workload.Breaks = true
		sc.workloads = append(sc.workloads, workload)
	}
	if hasCanary {
		rollout.Canary = rollout.Clusters[0]
	}
	sc.schedule(at, func(in *installation) {
		in.apply(document(rollout, "workloads", versionTarget(rollout), "mode: Rolling"))
		in.awaitRows(`select from step_history where rollout = $1 and outcome = 'done'`, rollout.Name)
		in.apply(document(rollout, "workloads", versionTarget(rollout), "mode: Rolling, "+shortReadyTimeout))
	})
}

// selectHeldBackSQL has a row once the Check holds back all that is left of a run.
const selectHeldBackSQL = `
select from job_history j where rollout = $1
having bool_and(finished_at is not null or cluster_name = any($2)
                and exists (select from check_history c where c.job_id = j.job_id and c.blocks and not c.ahead))`

// addChecked adds a rollout with a cluster for each result of the Check, and a request for the two that do not pass.
func (sc *scenario) addChecked(at time.Duration) {
	rollout := sc.add("checked", audit.Rollout{Version: nextVersion, Concurrency: 3})
	for _, result := range []string{"fail", "unknown", "pass"} {
		workload := newWorkload(rollout)
		workload.Labels = map[string]string{checkedLabel: result}
		sc.workloads = append(sc.workloads, workload)
	}
	rollout.Refused = rollout.Clusters[:2]
	sc.schedule(at, func(in *installation) {
		in.apply(document(rollout, "workloads", versionTarget(rollout), "mode: Rolling"))
		in.awaitRows(selectHeldBackSQL, rollout.Name, rollout.Refused)
		in.apply(document(rollout, "workloads", versionTarget(rollout), "mode: Rolling, "+shortReadyTimeout))
	})

	asked := sc.add("asked", audit.Rollout{Version: nextVersion, Concurrency: 2, Clusters: rollout.Refused, Refused: rollout.Refused})
	sc.schedule(at, func(in *installation) {
		in.submit(asked)
		in.awaitRows(selectHeldBackSQL, asked.Name, asked.Refused)
		// A request cannot set its readyTimeout.
		abort(in, asked)
	})
}

// addRuled adds a rollout and a request whose clusters share one rack. Each has a slot for
// both of its clusters, so that only the Rule keeps the four apart.
func (sc *scenario) addRuled(at time.Duration) {
	rollout := sc.add("ruled", audit.Rollout{Concurrency: 2})
	asked := sc.add("asked", audit.Rollout{Concurrency: 2})
	for _, each := range []*audit.Rollout{rollout, asked} {
		each.Policies = []string{"fix-" + each.Name}
		each.Clusters = names(each.Name+"-", []int{0, 1})
		for _, name := range each.Clusters {
			sc.spokes = append(sc.spokes, sim.Spoke{Name: name, Version: "1.32.9", Delay: time.Second, Labels: map[string]string{ruleLabel: rollout.Name}})
		}
	}
	sc.schedule(at, func(in *installation) {
		in.apply(document(rollout, "policies", "{policies: [fleet/"+rollout.Policies[0]+"]}", "mode: Rolling"))
	})
	sc.schedule(at, func(in *installation) { in.submit(asked) })
}

// addSynced adds a rollout that writes through Git. It has more clusters than slots, and one is in zone b.
func (sc *scenario) addSynced(at time.Duration) {
	rollout := sc.add("synced", audit.Rollout{Version: nextVersion, Concurrency: 2, ThroughGit: true})
	for _, zone := range []string{"b", "a", "a", "a"} {
		workload := newWorkload(rollout)
		workload.Labels = map[string]string{"zone": zone}
		workload.Pools = []string{""}
		sc.synced = append(sc.synced, workload)
	}
	sc.schedule(at, func(in *installation) { in.apply(document(rollout, "synced", versionTarget(rollout), "mode: Rolling")) })
}
