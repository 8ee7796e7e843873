package e2e

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/testenv"
)

func (tc driverCase) rollout(name, strategy string) string {
	return rollout(name, "\n  target: "+tc.target+"\n  strategy: {"+strategy+"}"+labelActions)
}

func (tc driverCase) applyRollout(name, strategy string) { tc.apply(tc.rollout(name, strategy)) }

func (tc driverCase) awaitRequest() { testenv.Await(tc.t, "the request", tc.requested) }

// expectEnd checks the job's state, part of its reason, and which sets of actions show on the cluster.
func (tc driverCase) expectEnd(run plan.RunState, job plan.JobState, reason, labels string) {
	tc.t.Helper()
	tc.awaitEnd("r", run, "")
	tc.Expect(fmt.Sprint(job, " t"), `select state, strpos(reason, $1) > 0 or $1 = '' from job_history where rollout = 'r'`, reason)
	var shown []string
	for _, label := range []string{"upgrading", "done", "failed"} {
		if job != plan.Removed && tc.labels()[label] != "" {
			shown = append(shown, label)
		}
	}
	testenv.Equal(tc.t, strings.Join(shown, " "), labels)
	tc.Expect("", `select name from copied_resources where deleted_at is null and reason <> 'still in use'`)
}

var conformance = map[string]func(tc driverCase){
	"it gets there, and is then current": func(tc driverCase) {
		tc.start()
		tc.applyRollout("r", "")
		tc.awaitRequest()
		testenv.Equal(tc.t, tc.labels()["upgrading"], "true")
		tc.unfreeze()
		tc.expectEnd(plan.RunSucceeded, plan.Upgraded, "", "done")
		tc.Expect(tc.versions[0]+" "+tc.versions[1], `select from_version, to_version from job_history`)
		tc.applyRollout("again", "")
		tc.awaitEnd("again", plan.RunSucceeded, "")
		tc.Expect(map[bool]string{false: "current 0", true: "upgraded 1"}[tc.alwaysDrifts], `select state, (select count(*) from step_history where rollout = 'again') from job_history where rollout = 'again'`)
	},
	"stale status is not success": func(tc driverCase) {
		tc.start()
		tc.applyToTimeOut(tc.rollout("r", "stepTimeout: 3s"))
		tc.expectEnd(plan.RunFailed, plan.TimedOut, "did not finish in time", "failed")
	},
	"a version that breaks the cluster keeps its slot, and fails the run": func(tc driverCase) {
		strategy := "readyTimeout: 4s"
		ending := plan.Failed
		if tc.silentWhenDown {
			strategy = "readyTimeout: 4s, stepTimeout: 8s"
			ending = plan.TimedOut
		}
		tc.start()
		tc.applyRollout("r", strategy)
		tc.awaitRequest()
		reason := tc.finishUnhealthy()
		if tc.revive != nil {
			tc.awaitEnd("r", plan.RunFailed, "waits for a finalizer")
			tc.revive()
			tc.Await("0", `select count(*) from copied_resources where deleted_at is null`)
		}
		tc.expectEnd(plan.RunFailed, ending, reason, "failed")
		tc.Expect("0", `select count(*) from event_log where type = 'job.pending' and at > (select min(started_at) from step_history)`)
	},
	"a held cluster is left alone": func(tc driverCase) {
		reason := tc.makeUnready()
		tc.start()
		tc.applyRollout("r", "readyTimeout: 4s")
		tc.expectEnd(plan.RunPartial, plan.Skipped, reason, "")
		testenv.Equal(tc.t, tc.requested(), false)
	},
	"a deleted cluster is removed": func(tc driverCase) {
		tc.start()
		tc.applyRollout("r", "")
		tc.awaitRequest()
		tc.remove()
		tc.expectEnd(plan.RunSucceeded, plan.Removed, "no longer exists", "")
	},
	"a rejected write fails in the hub's words": func(tc driverCase) {
		tc.reject("change freeze until Monday")
		tc.start()
		// A request that is a new object is turned down at its actions instead.
		tc.apply(rollout("r", "\n  target: "+tc.target+"\n  actions: {before: {addLabels: {tried: yes}}}"))
		tc.expectEnd(plan.RunFailed, plan.Failed, "change freeze until Monday", "")
	},
	"a reverted field is not fought": func(tc driverCase) {
		tc.start()
		tc.applyRollout("r", "")
		tc.Await("t", `select written from steps`)
		tc.expectEnd(plan.RunFailed, plan.Failed, tc.revert(), "failed")
	},
	"a worker stops before and after each write to the hub": func(tc driverCase) {
		tc.unfreeze()
		tc.startScheduler()
		tc.applyRollout("r", "")
		tc.killWorkersUntilRunEnds(2)
		tc.expectEnd(plan.RunSucceeded, plan.Upgraded, "", "done")
	},
	"another worker takes over in mid-step": func(tc driverCase) {
		tc.startScheduler()
		tc.applyRollout("r", "")
		tc.runWorkerUntilKilled(func(kill func()) interceptor {
			return interceptor{step: func(write func() error) error {
				err := write()
				if err == nil {
					kill()
				}
				return err
			}}
		})
		tc.intercept(interceptor{step: func(write func() error) error {
			if tc.Text(`select count(*) from step_history`) == "1" {
				tc.t.Error("the first step was written again")
				return context.Canceled
			}
			return write()
		}})
		tc.startWorker()
		tc.Await("running 2", `select state, attempts from job_history`)
		tc.unfreeze()
		tc.expectEnd(plan.RunSucceeded, plan.Upgraded, "", "done")
	},
}

func TestEveryDriverConforms(t *testing.T) {
	t.Parallel()
	cases := maps.Clone(driverCases)
	maps.Copy(cases, gitCases)
	for platform, create := range cases {
		for behaviour, check := range conformance {
			if platform == "command" && (strings.Contains(behaviour, "reverted") || strings.Contains(behaviour, "to the hub")) {
				continue // a program's request is in no field of a hub
			}
			t.Run(platform+"/"+behaviour, func(t *testing.T) { check(create(t)) })
		}
	}
}
