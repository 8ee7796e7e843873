package e2e

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestARunGoesCanaryFirstThenBatchByBatch(t *testing.T) {
	for enforce, created := range map[string]string{
		spec.EnforceCopy:     "Placement 2, PlacementBinding 2, Policy 2",
		spec.EnforceOverride: "Placement 2, PlacementBinding 2",
	} {
		t.Run(enforce, func(t *testing.T) {
			spokes := testenv.Spokes(7, sim.Spoke{Version: "1.32.9", Labels: map[string]string{"env": "prod"}})
			spokes[2].Compliant = map[string]bool{"platform": true, "operators": true}
			spokes[2].Version = "1.33.4"
			spokes[6].Labels = nil
			f := newOCMFixture(t, twoPolicies, spokes...)
			f.start()
			f.apply(rollout("r", `
  selectors: ["sim.refit.dev/fleet=$F,env=prod"]
  target: {policies: [$F/platform, $F/operators], enforce: `+enforce+`}
  strategy: {canaries: [$F-c05], maxConcurrency: 2}
  changeRef: CHG-1`+labelActions))
			f.awaitEnd("r", plan.RunSucceeded, "")

			f.Expect("c01 rest 2 upgraded 1.32.9 1.33.4, c02 rest 2 upgraded 1.32.9 1.33.4, c03 rest - current 1.33.4 1.33.4, "+
				"c04 rest 3 upgraded 1.32.9 1.33.4, c05 canaries 1 upgraded 1.32.9 1.33.4, c06 rest 3 upgraded 1.32.9 1.33.4",
				`select right(cluster, 3), stage, batch, state, from_version, to_version from job_history order by 1`)
			f.Expect("refit/tester CHG-1 6 5 1 t", `select requested_by, change_ref, total, upgraded, current, plan_digest like 'sha256:%' from run_history`)
			f.Expect("done 10", `select outcome, count(*) from step_history group by 1`)
			f.Expect(created, `select kind, count(uid) from copied_resources group by 1 order by 1`)
			f.Expect("1.32.9, 1.33.4", `select version from version_history where cluster = $1 order by first_seen`, "hub/"+f.Full("c01"))
			f.Expect("1.33.4 t upgraded prod", `select version, healthy, last_job_state, labels ->> 'env' from cluster_states where cluster = $1`, "hub/"+f.Full("c01"))
			seen := f.RecordedSteps("c01")
			testenv.Equal(t, seen.Started[0], "c05")
			testenv.Equal(t, slices.Sorted(slices.Values(seen.Started[1:3])), []string{"c01", "c02"})
			testenv.Equal(t, len(seen.Started), 5)
			testenv.Equal(t, seen.Sets["c03 upgrading"], 0)
			testenv.Equal(t, f.Enforced(f.Full("c01")), []string{"platform", "operators"})
			f.expectLabels("c01", "done=true env=prod")
			f.expectLabels("c03", "done=true env=prod")
			f.expectLabels("c07", "")
			f.expectNothingLeft()
		})
	}
}

func TestABatchWaitsForItsSlowestCluster(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck), named("b", old), named("c", old))
	f.start()
	f.apply(rollout("r", "\n  strategy: {maxConcurrency: 2}"))
	f.awaitReason("r", "hub/$F-a: policy $F/platform is NonCompliant: configmaps [platform] not found")
	f.awaitJobs("r", "a running, b upgraded, c pending")
	f.Unstick("a")
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect("t", `select (select started_at from job_history where cluster like '%-c') >= (select finished_at from job_history where cluster like '%-a')`)
}

func TestRollingRefillsEachSlot(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck), named("b", old), named("c", old), named("d", old))
	f.start()
	f.startScheduler()
	f.apply(rollout("r", "\n  strategy: {maxConcurrency: 2, mode: Rolling}"))
	f.awaitJobs("r", "a running, b upgraded, c upgraded, d upgraded")
	f.Unstick("a")
	f.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Equal(t, f.RecordedSteps("a").MostInFlight, 2)
}

func TestACanaryThatDoesNotGetThereEndsTheRun(t *testing.T) {
	current := sim.Spoke{Compliant: map[string]bool{"platform": true}}
	f := newOCMFixture(t, onePolicy, named("a", old), named("b", stuck), named("c", current))
	f.start()
	f.applyToTimeOut(rollout("r", "\n  strategy: {canaries: [$F-b], maxFailures: 5, stepTimeout: 1s}"+labelActions))
	f.awaitEnd("r", plan.RunFailed, "canary hub/$F-b ended timed_out")
	f.expectJobs("r", "a cancelled, b timed_out, c cancelled")
	f.expectLabels("a", "")
	f.expectLabels("b", "failed=true")
	f.expectLabels("c", "")
	f.expectNothingLeft()
}

func TestASpentBudgetLetsStepsUnderWayFinishAndStartsNoMore(t *testing.T) {
	f := newOCMFixture(t, twoPolicies, named("a", stuck), named("b", stuck), named("c", old))
	f.start()
	f.apply(rollout("r", "\n  target: {policies: [$F/platform, $F/operators]}\n  strategy: {maxConcurrency: 2, mode: Rolling}"+labelActions))
	f.AwaitEnforcing("a", "b")
	f.SetLabel("a", "argocd", "refit.dev/step", new("elsewhere"))
	f.Await("stopping", `select state from run_history`)
	f.awaitJobs("r", "a failed, b running, c cancelled")
	f.Unstick("b")
	f.awaitEnd("r", plan.RunFailed, "1 failed or timed out, and maxFailures allows 0")
	f.expectJobs("r", "a failed, b cancelled, c cancelled")
	f.expectReason("a", "field manager argocd")
	f.Expect("done", `select outcome from step_history where cluster like '%-b'`)
	testenv.Equal(t, f.Enforced(f.Full("b")), []string{"platform"})
	f.expectLabels("a", "failed=true refit.dev/step=elsewhere")
	f.expectLabels("b", "failed=true")
}

func TestARunWithinItsBudgetEndsPartialAndRetryTakesTheRest(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck), named("b", old))
	f.start()
	f.apply(rollout("r", "\n  clusters: [$F-b, $F-a]\n  strategy: {canaries: [$F-b], maxFailures: 50%, stepTimeout: 8s}"))
	f.awaitEnd("r", plan.RunPartial, "")
	f.expectJobs("r", "a timed_out, b upgraded")
	f.Unstick("a")
	_, err := f.store.Retry(t.Context(), "tester", "r")
	testenv.Must(t, err)
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectJobs("r", "a upgraded")
	if _, err := f.store.Retry(t.Context(), "tester", "r"); err == nil || !strings.Contains(err.Error(), "left no cluster behind") {
		t.Fatalf("a second retry gave %v", err)
	}
}

func TestAnOfflineClusterLetsTheOthersPassAndIsSkipped(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", sim.Spoke{Offline: true}), named("b", old))
	f.start()
	f.apply(rollout("r", "\n  strategy: {readyTimeout: 5s}"+labelActions))
	f.awaitEnd("r", plan.RunPartial, "")
	f.expectJobs("r", "a skipped, b upgraded")
	f.Expect("1", `select batch from job_history where state = 'upgraded'`)
	f.expectReason("a", "not ready for 5s: the cluster is not available")
	f.expectLabels("a", "")
}

func TestAClusterThatComesBackInTimeIsUpgraded(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", sim.Spoke{Offline: true}))
	f.start()
	f.apply(rollout("r", ""))
	f.Await("t", `select count(*) > 0 from event_log where type = 'job.pending'`)
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Offline = false })
	f.awaitEnd("r", plan.RunSucceeded, "")
}

func TestARebootInMidStepIsNoFailure(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck))
	f.start()
	f.apply(rollout("r", ""))
	f.AwaitEnforcing("a")
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Offline = true })
	f.awaitReason("r", "the cluster is not available")
	testenv.Equal(t, f.Enforcing(f.Full("a")), true)
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Offline, s.Stuck = false, false })
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect("upgraded 1", `select state, attempts from job_history`)
}

func TestAbortAndTheRunTimeoutWithdrawAtOnce(t *testing.T) {
	for _, ending := range []plan.RunState{plan.RunAborted, plan.RunFailed} {
		t.Run(string(ending), func(t *testing.T) {
			f := newOCMFixture(t, onePolicy, named("a", stuck), named("b", old))
			f.start()
			f.apply(rollout("r", labelActions))
			f.AwaitEnforcing("a")
			reason := "its timeout of 6s passed"
			if ending == plan.RunAborted {
				f.abort("r")
				reason = "aborted by refit/tester"
			} else {
				f.apply(rollout("r", "\n  strategy: {timeout: 6s}"+labelActions))
			}
			f.awaitEnd("r", ending, reason)
			f.expectJobs("r", "a cancelled, b cancelled")
			f.expectLabels("a", "failed=true")
			f.expectLabels("b", "")
			f.expectNothingLeft()
		})
	}
}

func TestAPauseLetsTheStepFinishAndHoldsTheNext(t *testing.T) {
	f := newOCMFixture(t, twoPolicies, named("a", stuck))
	f.start()
	f.apply(rollout("r", "\n  target: {policies: [$F/platform, $F/operators]}"+labelActions))
	f.AwaitEnforcing("a")
	testenv.Must(t, errors.Join(f.store.SetPaused(t.Context(), "tester", "r", true), f.store.SetPaused(t.Context(), "tester", "", true)))
	f.Unstick("a")
	f.awaitJobs("r", "a pending")
	f.expectLabels("a", "upgrading=true")
	f.awaitReason("r", "paused by refit pause --all")
	testenv.Must(t, f.store.SetPaused(t.Context(), "tester", "", false))
	f.awaitReason("r", "paused by refit pause r")
	testenv.Equal(t, f.Enforced(f.Full("a")), []string{"platform"})
	f.SetLabel("a", "operator", "upgrading", nil)
	testenv.Must(t, f.store.SetPaused(t.Context(), "tester", "r", false))
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectJobs("r", "a upgraded")
	testenv.Equal(t, f.RecordedSteps("a").Sets["a upgrading"], 1)
}

func TestAbortSendsAStartedPendingJobToAWorkerOnceMore(t *testing.T) {
	f := newOCMFixture(t, twoPolicies, named("a", stuck))
	f.start()
	f.apply(rollout("r", "\n  target: {policies: [$F/platform, $F/operators]}"+labelActions))
	f.AwaitEnforcing("a")
	testenv.Must(t, f.store.SetPaused(t.Context(), "tester", "r", true))
	f.Unstick("a")
	f.awaitJobs("r", "a pending")
	f.abort("r")
	f.awaitEnd("r", plan.RunAborted, "")
	f.expectLabels("a", "failed=true")
}

func TestOnlyThreeSettingsMayChangeUnderALiveRun(t *testing.T) {
	f := newOCMFixture(t, onePolicy, testenv.Spokes(3, stuck)...)
	f.start()
	f.apply(rollout("r", "\n  paused: true\n  strategy: {mode: Rolling}"))
	f.awaitReason("r", "paused by its document")
	_, err := f.tryApply(rollout("other", ""), rollout("r", "\n  strategy: {mode: Batch}"))
	if faults, _ := errors.AsType[spec.Faults](err); len(faults) != 1 || faults[0].Field != "spec.strategy.mode" || faults[0].Line == 0 {
		t.Fatalf("got %v", err)
	}
	f.Expect("r", `select rollout from run_history`)
	raised := rollout("r", "\n  strategy: {mode: Rolling, maxConcurrency: 3}")
	f.apply(raised)
	f.AwaitEnforcing("c01", "c02", "c03")
	f.Unstick("c01", "c02", "c03")
	f.awaitEnd("r", plan.RunSucceeded, "")

	f.apply(rollout("r", "\n  changeRef: same work"))
	f.Expect("1", `select max(run) from run_history`)
	f.apply(rollout("r", "\n  clusters: [$F-c01]"))
	f.Expect("2", `select max(run) from run_history`)
}

func TestADependencyThatEndsBadlyFailsTheRun(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", sim.Spoke{Unplaced: true}), named("b", old))
	f.start()
	f.apply(rollout("strict", "\n  dependsOn: [first]\n  clusters: [$F-b]"),
		rollout("lenient", "\n  dependsOn: [{name: first, accept: partial}]\n  clusters: [$F-b]"))
	f.awaitReason("strict", "waiting for rollout first, which has never run")
	if _, err := f.tryApply(rollout("first", "\n  dependsOn: [strict]")); err == nil || !strings.Contains(err.Error(), "first -> strict -> first") {
		t.Fatalf("a cycle through a stored rollout gave %v", err)
	}
	f.apply(rollout("first", "\n  clusters: [$F-a]"))
	f.awaitEnd("strict", plan.RunFailed, "depends on rollout first, whose latest run ended partial")
	f.awaitEnd("lenient", plan.RunSucceeded, "")
}

func TestKeptObjectsStayInertUntilCleanup(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	f.start()
	f.apply(rollout("r", "\n  actions: {deleteObjects: false}"))
	f.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Equal(t, f.Leftovers(), []string{"Policy", "Placement", "PlacementBinding"})
	testenv.Await(t, "the copy to be unplaced", func() bool { return !f.Enforcing(f.Full("a")) })
	_, err := f.store.RequestCleanup(t.Context(), "tester", "r")
	testenv.Must(t, err)
	f.Await("3", `select count(deleted_at) from copied_resources`)
	f.expectNothingLeft()
}

func TestAClusterGroupUpgradeSharesItsTimeoutAndGoesOn(t *testing.T) {
	f := newOCMFixture(t, onePolicy, testenv.Spokes(4, stuck)...)
	f.start()
	f.apply("kind: Source\nmetadata: {name: hub}\nspec: {driver: ocm, context: hub, namespaces: [$F]}", `
apiVersion: ran.openshift.io/v1alpha1
kind: ClusterGroupUpgrade
metadata: {name: wave, namespace: ztp}
spec:
  clusterSelector: [sim.refit.dev/fleet=$F]
  managedPolicies: [platform]
  remediationStrategy: {maxConcurrency: 2, timeout: 60}`)
	f.AwaitEnforcing("c01", "c02")
	f.Expect("30", `select distinct round(extract(epoch from deadline - started_at) / 60) from step_history`)
	f.Unstick("c01", "c02", "c03", "c04")
	f.awaitEnd("ztp-wave", plan.RunSucceeded, "")
	f.Expect("30, 60", `select distinct round(extract(epoch from deadline - started_at) / 600) * 10 from step_history order by 1`)
}
