package e2e

import (
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
)

const (
	soakAnnotation = "ran.openshift.io/soak-seconds"
	notJudgedYet   = "has just changed, and the cluster may not have judged it yet"
)

// awaitNextSecond makes the next write later than all before it, since a hub keeps times to the second.
func awaitNextSecond(t testing.TB) {
	t.Helper()
	began := time.Now().Unix()
	testenv.Await(t, "the next second", func() bool { return time.Now().Unix() > began })
}

// newCompliantWorld has one cluster, which holds the revision 1 that platform asks for.
func newCompliantWorld(t *testing.T, revision string) ocmFixture {
	t.Helper()
	f := newOCMFixture(t, []sim.Policy{{Name: "platform", Edit: asksFor(revision)}},
		sim.Spoke{Name: "a", Labels: map[string]string{"first": "1", "second": "2"}, Compliant: map[string]bool{"platform": true}})
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Delivered["platform"] = "1" })
	awaitNextSecond(t)
	return f
}

func TestALaterPolicyThatWasCompliantUntilAnEarlierOneLandedIsEnforced(t *testing.T) {
	slowToNotice := evaluatedEvery("compliant", "1h")
	ignoresPending := func(spec map[string]any) {
		slowToNotice(spec)
		spec["dependencies"] = dependency("Policy", "platform")
		kube.Items(spec, "policy-templates")[0]["ignorePending"] = true
	}
	for name, c := range map[string]struct {
		enforce   string
		edit      func(map[string]any)
		compliant bool
	}{
		"it ignores a pending dependency":    {enforce: "Override", edit: ignoresPending},
		"it looks up what the first creates": {enforce: "Copy", edit: slowToNotice, compliant: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newOCMFixture(t, []sim.Policy{{Name: "platform", Upsets: "operators"}, {Name: "operators", Edit: c.edit}},
				sim.Spoke{Name: "a", Compliant: map[string]bool{"operators": c.compliant}})
			testenv.Equal(t, kube.Text(f.replica("a", "operators").Object, "status", "compliant"), "Compliant")
			f.start()
			f.apply(rollout("r", bothPolicies(c.enforce)))
			f.awaitEnd("r", plan.RunSucceeded, "")
			f.expectDelivered("a", "operators", "1")
		})
	}
}

func TestAStepDoesNotEndOnAVerdictFromBeforeAnEdit(t *testing.T) {
	f := newOCMFixture(t, []sim.Policy{{Name: "platform", Annotations: map[string]string{soakAnnotation: "3600"}}}, named("a", old))
	f.start()
	f.apply(rollout("r", overridePlatform))
	f.awaitLiveReason("r", "must stay Compliant")
	f.setCutOff("a", true)
	// The edit also ends the soak, which was all that the step waited for.
	f.patchPolicy("platform", map[string]any{"metadata": map[string]any{"annotations": nil},
		"spec": map[string]any{"policy-templates": sim.PolicyTemplates("platform", "2")}})
	f.awaitLiveReason("r", notJudgedYet)
	f.setCutOff("a", false)
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectDelivered("a", "platform", "2")
}

func TestAVerdictFromBeforeAnEditOfHubTemplatesIsNotBelieved(t *testing.T) {
	f := newCompliantWorld(t, "{{hub .ManagedClusterLabels.first hub}}")
	f.PauseHub(true)
	f.editPlatform("{{hub .ManagedClusterLabels.second hub}}")
	f.start()
	f.apply(rollout("r", ""))
	f.awaitLiveReason("r", notJudgedYet)
	f.PauseHub(false)
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectDelivered("a", "platform", "2")
}

func TestAVerdictFromBeforeAnEditStaysUnknownWhileTheClusterIsStalled(t *testing.T) {
	f := newCompliantWorld(t, "1")
	f.setCutOff("a", true)
	f.editPlatform("2")
	testenv.Await(t, "the edit to reach the replica", func() bool { return f.replica("a", "platform").GetGeneration() > 1 })
	f.startAndAwaitWorker()
	// The job waits in its place for 15 seconds, and its readyTimeout starts only then.
	f.apply(rollout("r", "\n  strategy: {readyTimeout: 1s}"))
	f.awaitEnd("r", plan.RunPartial, "")
	f.expectJobs("r", "a skipped")
	f.expectReason("a", notJudgedYet)
}

func TestAnEntryFromAnEvaluationThatOverlappedAnEditIsNotItsAnswer(t *testing.T) {
	f := newCompliantWorld(t, "1")
	f.setCutOff("a", true)
	f.editPlatform("2")
	testenv.Await(t, "the edit to reach the replica", func() bool { return f.replica("a", "platform").GetGeneration() > 1 })
	f.start()
	f.apply(rollout("r", ""))
	f.awaitLiveReason("r", notJudgedYet)
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.CutOff, s.Overlap = false, time.Second })
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectDelivered("a", "platform", "2")
}

func TestAnEditThatLeavesTheVerdictAsItWasIsKnownByItsHistory(t *testing.T) {
	f := newCompliantWorld(t, "1")
	f.setCutOff("a", true)
	spec := map[string]any{"policy-templates": sim.PolicyTemplates("platform", "1")}
	evaluatedEvery("compliant", "1h")(spec)
	f.patchPolicy("platform", map[string]any{"spec": spec})
	f.start()
	f.apply(rollout("r", ""))
	f.awaitLiveReason("r", notJudgedYet)
	f.setCutOff("a", false)
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectJobs("r", "a current")
}

func TestDriftIsKnownRightAfterAnOverrideRun(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	// The hub holds the withdrawal back, so that it is fresh however long the run takes to end.
	f.intercept(interceptor{finalize: func(_ spec.Edits, write func() error) error {
		f.PauseHub(true)
		return write()
	}})
	f.start()
	f.apply(rollout("r", overridePlatform))
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.PauseHub(false)
	testenv.Await(t, "the hub to stop enforcing", func() bool { return !f.Enforcing(f.Full("a")) })
	// The drift command is a new process, which has not seen the replica change.
	hub, err := f.Open("hub", spec.Source{Driver: "ocm", Context: "hub", Namespaces: []string{f.Name}})
	testenv.Must(t, err)
	defer hub.Close()
	for _, target := range []spec.Target{{Policies: []string{f.Name + "/platform"}}, {}} {
		findings, err := hub.Survey(t.Context(), driver.Request{Target: target, Parts: true,
			Selects: func(cluster fleet.Cluster) bool { return cluster.Name == f.Full("a") }})
		testenv.Must(t, err)
		testenv.Equal(t, len(findings), 1)
		testenv.Equal(t, findings[0].Unknown, "")
		testenv.Equal(t, findings[0].Drifted(), false)
	}
}
