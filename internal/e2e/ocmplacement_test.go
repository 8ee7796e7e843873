package e2e

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestAPolicyIsNotDroppedBecauseTheSurveyFoundItsClusterUnreachable(t *testing.T) {
	f := newOCMFixture(t, twoPolicies, named("a", old))
	f.unbindOperators()
	f.bindOperators()
	f.awaitHeld("a", 2)
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Offline = true })
	testenv.Await(t, "the hub to drop the policy", func() bool { return f.replica("a", "operators") == nil })
	f.start()
	f.apply(rollout("r", bothPolicies("Copy")))
	f.awaitLiveReason("r", "not available")
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Offline = false })
	f.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Equal(t, f.Enforced(f.Full("a")), []string{"platform", "operators"})
}

func TestANewPolicyIsNotDroppedWhileThePropagatorIsBehind(t *testing.T) {
	for name, target := range map[string]string{"beside an old one": bothPolicies("Copy"), "alone": "\n  target: {policies: [$F/operators]}"} {
		t.Run(name, func(t *testing.T) {
			f := newOCMFixture(t, twoPolicies, named("a", sim.Spoke{Compliant: map[string]bool{"platform": true}}))
			f.unbindOperators()
			f.PauseHub(true)
			f.bindOperators()
			f.start()
			f.apply(rollout("r", target))
			f.awaitLiveReason("r", "policy $F/operators has no replica")
			f.PauseHub(false)
			f.awaitEnd("r", plan.RunSucceeded, "")
			f.expectDelivered("a", "operators", "1")
		})
	}
}

func TestAPolicyThatIsPlacedAfterTheSurveyIsEnforced(t *testing.T) {
	f := newOCMFixture(t, twoPolicies, named("a", stuck))
	f.unbindOperators()
	f.start()
	f.apply(rollout("r", bothPolicies("Copy")))
	f.AwaitEnforcing("a")
	f.bindOperators()
	f.awaitHeld("a", 3) // with the copy of platform
	f.Unstick("a")
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectDelivered("a", "operators", "1")
}

func TestADependencyThatIsListedLaterIsRefusedHoweverItIsWritten(t *testing.T) {
	for name, written := range map[string]struct{ kind, name string }{
		"by name":        {"Policy", "operators"},
		"NAMESPACE.NAME": {"Policy", "$F.operators"},
		"as a PolicySet": {"PolicySet", "base"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newOCMFixture(t, twoPolicies, named("a", old))
			f.create(sim.PolicySets, "base", "spec: {policies: [operators]}")
			f.patchPolicy("platform", map[string]any{"spec": map[string]any{"dependencies": dependency(written.kind, f.Expand(written.name))}})
			f.start()
			f.apply(rollout("r", bothPolicies("Copy")+"\n  strategy: {stepTimeout: 5s}"))
			f.awaitEnd("r", plan.RunFailed, "policy $F/platform depends on $F/operators, which is listed after it")
			f.Expect("0", `select count(*) from copied_resources`)
		})
	}
}

// The role of the first release has no right to read PolicySets.
func TestARoleThatCannotReadPolicySetsStillUpgrades(t *testing.T) {
	f := newOCMFixture(t, twoPolicies, named("a", old))
	f.kubeconfig = testenv.Kubeconfig(t, f.Hub, "ocm", func(rule map[string]any) {
		if slices.Contains(kube.Field[[]any](rule, "resources"), any("policysets")) {
			rule["resourceNames"] = []any{"no-such-set"}
		}
	})
	f.create(sim.PolicySets, "base", "spec: {policies: [platform]}")
	f.create(sim.PlacementBindings, "set", "placementRef: {apiGroup: cluster.open-cluster-management.io, kind: Placement, name: everywhere}\n"+
		"subjects: [{apiGroup: "+policyAPI+", kind: PolicySet, name: base}]")
	f.start()
	f.apply(rollout("r", bothPolicies("Override")))
	f.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Equal(t, f.Enforced(f.Full("a")), []string{"platform", "operators"})
}

func TestAPolicyNameThatTwoNamespacesHaveMeansTheOneThatIsPlaced(t *testing.T) {
	policies := []sim.Policy{{Name: testenv.Unique("shared"), Version: "1.33.4"}}
	f := newOCMFixture(t, policies, named("a", old))
	other := testenv.NewFleet(t, policies, named("a", old))
	// The simulator writes no status to a root.
	for _, fleet := range []*testenv.Fleet{f.Fleet, other} {
		placed := []byte(fleet.Expand(`{"status": {"status": [{"clustername": "$F-a"}]}}`))
		roots := f.Hub.API.Resource(sim.Policies.GroupVersionResource).Namespace(fleet.Name)
		_, err := roots.Patch(t.Context(), policies[0].Name, types.MergePatchType, placed, metav1.PatchOptions{}, "status")
		testenv.Must(t, err)
	}
	target := "\n  target: {policies: [" + policies[0].Name + "]}"
	f.start()
	f.apply(rollout("both", target+"\n  clusters: [$F-a, "+other.Full("a")+"]"))
	f.awaitEnd("both", plan.RunFailed, "give its namespace")
	f.apply(rollout("one", target))
	f.awaitEnd("one", plan.RunSucceeded, "")
	f.Expect("enforce "+f.Name+"/"+policies[0].Name, `select step from step_history`)
}
