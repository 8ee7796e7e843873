package e2e

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/messages"
	"github.com/refit-fleet/refit/worker"
)

// interceptor wraps the real driver, so that a test can fail or replace some of its calls.
type interceptor struct {
	driver.Driver
	step     func(write func() error) error
	finalize func(edits spec.Edits, write func() error) error
	remove   func(object fleet.Object) error
}

func (i interceptor) Step(ctx context.Context, job driver.Job, seen fleet.Observation, edits spec.Edits) error {
	write := func() error { return i.Driver.Step(ctx, job, seen, edits) }
	if i.step == nil {
		return write()
	}
	return i.step(write)
}

func (i interceptor) Finalize(ctx context.Context, job driver.Job, seen fleet.Observation, edits spec.Edits) error {
	write := func() error { return i.Driver.Finalize(ctx, job, seen, edits) }
	if i.finalize == nil {
		return write()
	}
	return i.finalize(edits, write)
}

func (i interceptor) Remove(ctx context.Context, owner fleet.Owner, object fleet.Object) error {
	if i.remove != nil {
		if err := i.remove(object); err != nil {
			return err
		}
	}
	return i.Driver.Remove(ctx, owner, object)
}

func (e *environment) intercept(i interceptor) {
	e.wrap = func(opened driver.Driver) driver.Driver {
		i.Driver = opened
		return i
	}
}

// runWorkerUntilKilled runs a worker until the interceptor calls kill, after which it records nothing.
func (e *environment) runWorkerUntilKilled(newInterceptor func(kill func()) interceptor) {
	ctx, kill := context.WithTimeout(e.t.Context(), testenv.Timeout)
	defer kill()
	e.intercept(newInterceptor(kill))
	testenv.Must(e.t, worker.Run(ctx, e.workerConfig()))
	testenv.Equal(e.t, errors.Is(ctx.Err(), context.Canceled), true)
	e.wrap = nil
}

func TestAClusterThatReportsNothingDoesNotSucceed(t *testing.T) {
	for name, fifth := range map[string]sim.Spoke{"blocked": {Unplaced: true}, "skipped": {Silent: true}} {
		t.Run(name, func(t *testing.T) {
			spokes := append(testenv.Spokes(4, sim.Spoke{Compliant: map[string]bool{"platform": true}}), named("c05", fifth))
			f := newOCMFixture(t, onePolicy, spokes...)
			f.start()
			f.apply(rollout("r", "\n  strategy: {readyTimeout: 5s}"+labelActions))
			f.awaitEnd("r", plan.RunPartial, "")
			f.expectJobs("r", "c01 current, c02 current, c03 current, c04 current, c05 "+name)
			f.expectLabels("c04", "done=true")
			f.expectLabels("c05", "")
		})
	}
}

func TestTheSoakStartsWhenTheTargetIsSeen(t *testing.T) {
	soaked := []sim.Policy{{Name: "platform", Annotations: map[string]string{"ran.openshift.io/soak-seconds": "4"}}}
	f := newOCMFixture(t, soaked, named("a", stuck), named("b", old))
	f.start()
	f.apply(rollout("r", ""))
	f.awaitReason("r", "NonCompliant") // by now a soak counted from the step's start would be nearly over
	complied := f.Text(`select clock_timestamp()`)
	f.Unstick("a")
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect("t", `select started_at >= $1::text::timestamptz + '4s' from job_history where cluster like '%-b'`, complied)
}

func TestAVerdictOnOldTemplatesDoesNotCount(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", sim.Spoke{Compliant: map[string]bool{"platform": true}}))
	f.PauseHub(true)
	_, err := f.Hub.Client.Patch(t.Context(), sim.Policies, f.Name, "platform",
		map[string]any{"spec": map[string]any{"policy-templates": sim.PolicyTemplates("platform", "2")}})
	testenv.Must(t, err)
	f.start()
	f.apply(rollout("r", labelActions))
	f.awaitReason("r", "the cluster's verdict is on the old templates")
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Silent, s.Compliant = true, map[string]bool{} })
	f.PauseHub(false)
	f.awaitReason("r", "has just changed, and the cluster may not have judged it yet")
	f.expectLabels("a", "")
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Silent = false })
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectJobs("r", "a upgraded")
}

func TestAJobThatEndsWithdrawsItsRequest(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck), named("b", stuck))
	f.start()
	// The run stays live, so that only the job's own withdrawal can have disarmed the cluster.
	f.apply(rollout("r", "\n  strategy: {maxFailures: 2}"+labelActions))
	f.AwaitEnforcing("a")
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Offline = true })
	testenv.Must(t, f.store.SetPaused(t.Context(), "tester", "r", true))
	f.apply(rollout("r", "\n  strategy: {stepTimeout: 5s, maxFailures: 2}"+labelActions))
	f.awaitJobs("r", "a timed_out, b pending")
	testenv.Equal(t, f.Enforcing(f.Full("a")), false)
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Offline, s.Stuck = false, false })
	f.Await("t 1.32.9", `select healthy, version from cluster_states where cluster = $1`, "hub/"+f.Full("a"))
	f.expectLabels("a", "failed=true")
}

func TestAnUnconfirmedWithdrawalIsReported(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck))
	f.start()
	f.apply(rollout("r", "\n  strategy: {readyTimeout: 5s}"))
	f.AwaitEnforcing("a")
	f.PauseHub(true)
	f.abort("r")
	f.awaitEnd("r", plan.RunAborted, "")
	f.expectLeftMoving("may still take effect")
	f.PauseHub(false)
	f.awaitSettled()
}

func TestNoActionRunsWhileADependencyHolds(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck), named("b", sim.Spoke{Compliant: map[string]bool{"platform": true}}))
	f.start()
	f.apply(rollout("second", "\n  clusters: [$F-b]\n  dependsOn: [first]"+labelActions), rollout("first", "\n  clusters: [$F-a]"))
	f.AwaitEnforcing("a")
	f.awaitReason("second", "waiting for rollout first, which is running")
	f.expectLabels("b", "")
	f.Unstick("a")
	f.awaitEnd("second", plan.RunSucceeded, "")
	f.expectLabels("b", "done=true")
	f.Expect("t", `select (select started_at from job_history where rollout = 'second') > (select finished_at from run_history where rollout = 'first')`)
}

func TestCleanupGoesOnPastWhatIsGoneAndWhatWillNotGo(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	f.startScheduler()
	f.apply(rollout("r", ""))
	f.runWorkerUntilKilled(func(kill func()) interceptor {
		return interceptor{remove: func(object fleet.Object) error {
			defer kill() // the binding goes, and the worker dies before it can say so
			if object.Kind != "PlacementBinding" {
				return nil
			}
			return f.Hub.Client.Delete(t.Context(), driver.ResourceOf(object), object.Namespace, object.Name, object.UID)
		}}
	})
	testenv.Equal(t, f.Leftovers(), []string{"Policy", "Placement"})

	var allowed atomic.Bool
	f.intercept(interceptor{remove: func(object fleet.Object) error {
		if object.Kind == "Placement" && !allowed.Load() {
			return driver.Refusef("a webhook says no")
		}
		return nil
	}})
	f.startWorker()
	f.awaitEnd("r", plan.RunSucceeded, "a webhook says no")
	f.Expect("Placement a webhook says no", `select kind, reason from copied_resources where deleted_at is null`)
	testenv.Equal(t, f.Leftovers(), []string{"Placement"})
	allowed.Store(true)
	f.Await("3", `select count(deleted_at) from copied_resources`)
	f.expectNothingLeft()
}

func TestLongPolicyNamesGetValidDistinctObjects(t *testing.T) {
	stem := strings.Repeat("abcdefgh.", 6)
	f := newOCMFixture(t, []sim.Policy{{Name: stem + "a"}, {Name: stem + "b"}}, named("a", old))
	f.start()
	f.apply(rollout("r", "\n  target: {policies: [$F/"+stem+"a, $F/"+stem+"b]}"))
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect("2 t", `select count(distinct name), max(length(namespace || name)) <= 62 from copied_resources where kind = 'Policy'`)
}

func TestClustersThatAreDeletedOrAddedInMidRunAreNotUpgraded(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck), named("b", old), named("c", old), named("d", old))
	f.start()
	f.apply(rollout("r", labelActions))
	f.AwaitEnforcing("a")
	for _, name := range []string{"b", "c"} {
		cluster, err := f.Hub.Client.Get(t.Context(), sim.ManagedClusters, "", f.Full(name))
		testenv.Must(t, err)
		testenv.Must(t, f.Hub.Client.Delete(t.Context(), sim.ManagedClusters, "", f.Full(name), string(cluster.GetUID())))
	}
	testenv.Must(t, errors.Join(f.Add(t.Context(), named(f.Full("c"), old)), f.Add(t.Context(), named(f.Full("e"), old))))
	f.Unstick("a")
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectJobs("r", "a upgraded, b removed, c removed, d upgraded")
	f.expectLabels("c", "")
	f.expectLabels("e", "")
	f.Await("1.32.9 -", `select version, last_job_state from cluster_states where cluster = $1`, "hub/"+f.Full("e"))
}

func TestAClustersTextIsCleanedAndMarkedWhenShortened(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	f.intercept(interceptor{step: func(func() error) error {
		return driver.Refusef("%s", "nul \x00 bad \xff "+strings.Repeat("é", 1<<20))
	}})
	f.start()
	f.apply(rollout("r", ""))
	f.awaitEnd("r", plan.RunFailed, "maxFailures")
	f.Expect("failed t t", `select state, reason like '%nul%bad%éé [shortened]', length(reason) < 2100 from job_history`)
}

func TestAFinishedJobIsNotDoneAgain(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old), named("b", stuck))
	f.startScheduler()
	stopWorker := f.startWorker()
	f.apply(rollout("r", labelActions))
	f.AwaitEnforcing("b")
	const record = `select job_id, state, attempts, finished_at from job_history where cluster like '%-a'`
	before := f.Text(record)
	f.SetLabel("a", "operator", "done", nil)
	stopWorker()
	again := messages.Task{Kind: messages.Upgrade, Source: "hub"}
	testenv.Must(t, f.QueryRow(t.Context(), `select job_id from job_history where cluster like '%-a'`).Scan(&again.ID))
	testenv.Must(t, f.queue.Internal(f.store.Installation()).Publish(t.Context(), []messages.Task{again, again}))
	f.startWorker()
	f.Unstick("b")
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect(before, record)
	f.expectLabels("a", "")
}

func TestAJobIsNotFinishedUntilItsAfterActionsAre(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	f.intercept(interceptor{finalize: func(edits spec.Edits, write func() error) error {
		if edits.AddLabels["done"] != "" {
			return driver.Refusef("a webhook says no")
		}
		return write()
	}})
	f.start()
	f.apply(rollout("r", labelActions))
	f.awaitEnd("r", plan.RunFailed, "")
	f.expectReason("a", "the after actions failed: a webhook says no")
	f.expectLabels("a", "failed=true")
}

func TestAWorkerThatDiesBetweenAWriteAndItsRecordRepeatsNothing(t *testing.T) {
	for name, crash := range map[string]func(kill func()) interceptor{
		"before the step": func(kill func()) interceptor {
			return interceptor{step: func(func() error) error { kill(); return context.Canceled }}
		},
		"after the step": func(kill func()) interceptor {
			return interceptor{step: func(write func() error) error { defer kill(); return write() }}
		},
		"before the last write": func(kill func()) interceptor {
			return interceptor{finalize: func(spec.Edits, func() error) error { kill(); return context.Canceled }}
		},
		"after the last write": func(kill func()) interceptor {
			return interceptor{finalize: func(_ spec.Edits, write func() error) error { defer kill(); return write() }}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newOCMFixture(t, twoPolicies, named("a", old))
			f.startScheduler()
			f.apply(rollout("r", "\n  target: {policies: [$F/platform, $F/operators]}"+labelActions))
			f.runWorkerUntilKilled(crash)
			f.startWorker()
			f.awaitEnd("r", plan.RunSucceeded, "")
			f.Expect("upgraded 2", `select state, attempts from job_history`)
			f.Expect("done, done", `select outcome from step_history`)
			seen := f.RecordedSteps("a")
			testenv.Equal(t, []int{seen.Sets["a upgrading"], seen.Sets["a done"], len(seen.Started)}, []int{1, 1, 1})
			testenv.Equal(t, f.Enforced(f.Full("a")), []string{"platform", "operators"})
			f.expectLabels("a", "done=true")
			f.expectNothingLeft()
		})
	}
}
