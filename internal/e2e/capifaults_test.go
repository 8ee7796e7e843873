package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
)

const toNextMinor = "\n  target: {version: 1.33.4}"

// survey measures the fleet's first cluster as drift and plan do. An empty version is no target.
func (f capiFixture) survey(version string) fleet.Finding {
	f.t.Helper()
	hub, err := f.Open("hub", spec.Source{Driver: "capi", Context: sim.Context, Namespaces: []string{f.Name}})
	testenv.Must(f.t, err)
	defer hub.Close()
	found, err := hub.Survey(f.t.Context(), driver.Request{Target: spec.Target{Version: version}, Parts: true, Selects: func(fleet.Cluster) bool { return true }})
	testenv.Must(f.t, err)
	return found[0]
}

func (f capiFixture) addMachineSet(name, metadata, setSpec string) {
	f.t.Helper()
	var object map[string]any
	testenv.Must(f.t, json.Unmarshal([]byte(`{"metadata": `+metadata+`, "spec": `+setSpec+`}`), &object))
	sets := f.Resources["MachineSet"]
	_, err := f.Hub.Client.Create(f.t.Context(), sets, sets.New(f.Name, name, object))
	testenv.Must(f.t, err)
}

func (f capiFixture) poolMachine(pool string) string {
	return f.List("Machine", "cluster.x-k8s.io/deployment-name="+pool)[0].GetName()
}

func TestABadVersionStopsAtTheCanaryWithItsPoolsUntouched(t *testing.T) {
	var workloads []sim.Workload
	for _, name := range []string{"a", "b", "c"} {
		workloads = append(workloads, sim.Workload{Name: name, Version: "v1.32.9", Pools: onePool, Breaks: true})
	}
	f := newCAPIFixture(t, sim.Newest, workloads...)
	f.start()
	f.apply(rollout("r", toNextMinor+"\n  strategy: {canaries: [a], readyTimeout: 4s}"))
	f.awaitEnd("r", plan.RunFailed, "its network plugin crashes")
	f.expectJob("a", "failed", "not healthy within 4s")
	f.expectMoves("a", "cp v1.33.4")
	f.expectMoves("b", "")
}

func TestAPoolThatLostAMachineBehindItsControlPlaneIsStillMoved(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.33.4", Pools: []string{"v1.32.9"}, NoSurge: true, Delay: 200 * time.Millisecond})
	objectRef{f.Resources["Machine"], f.Name, f.poolMachine("a-md-0")}.remove(t, f.Hub)
	f.start()
	f.apply(rollout("r", toNextMinor))
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectMoves("a", "md-0 v1.33.4")
	testenv.Equal(t, len(f.List("Machine", "cluster.x-k8s.io/deployment-name=a-md-0")), 1)
}

func TestAPoolIsNotDoneUntilItsMachinesAreAvailable(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", Pools: onePool, WarmingUp: true})
	f.start()
	f.apply(rollout("r", toNextMinor))
	testenv.Await(t, "a verdict", func() bool {
		status := f.status("r")
		return status.State.Final() || strings.Contains(status.Reason, "0 of 1 machines are available")
	})
	f.Expect("running", `select state from job_history`)
	f.Change("a", func(w *sim.Workload) { w.WarmingUp = false })
	f.awaitEnd("r", plan.RunSucceeded, "")
}

func TestARouteKeepsToTheVersionsThatAClusterClassLists(t *testing.T) {
	listed := []string{"v1.31.9", "v1.32.1", "v1.33.4"}
	f := newCAPIFixture(t, sim.Newest,
		sim.Workload{Name: "chained", Version: "v1.31.9", Pools: onePool, ClassVersions: listed},
		// The class would go through 1.32.5, which the catalog does not offer.
		sim.Workload{Name: "stepped", Version: "v1.31.9", Pools: onePool, ClassVersions: []string{"v1.31.9", "v1.32.1", "v1.32.5", "v1.33.4"}},
		sim.Workload{Name: "unlisted", Version: "v1.31.9", ClassVersions: listed[:2]})
	f.start()
	f.apply(catalogOf(false, "1.31.9", "1.32.1", "1.32.9", "1.33.4"), rollout("r", toNextMinor+"\n  strategy: {maxConcurrency: 3}"))
	f.awaitEnd("r", plan.RunPartial, "")
	f.expectMoves("chained", "cp v1.32.1, cp v1.33.4, md-0 v1.33.4")
	f.expectMoves("stepped", "cp v1.32.1, md-0 v1.32.1, cp v1.33.4, md-0 v1.33.4")
	f.expectJob("unlisted", "blocked", "ClusterClass unlisted does not list 1.33.4")
}

func TestAMachineSetOfNoDeploymentBlocksItsCluster(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9"})
	f.addMachineSet("pets", `{}`, `{"clusterName": "a", "replicas": 0, "template": {"spec": {"version": "v1.31.9"}}}`)
	testenv.Equal(t, f.survey("").Drifted(), true)
	f.start()
	f.apply(rollout("r", toNextMinor))
	f.awaitEnd("r", plan.RunPartial, "")
	f.expectJob("a", "blocked", "MachineSet pets")
	f.expectMoves("a", "")
}

func TestTheMachineThatNeverJoinedIsTheOneThatIsNamed(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.33.4", Pools: []string{"v1.33.1"}, NeverJoins: true})
	healthy := f.poolMachine("a-md-0")
	f.start()
	f.apply(rollout("r", toNextMinor+"\n  strategy: {stepTimeout: 6s}"))
	f.awaitEnd("r", plan.RunFailed, "")
	f.expectJob("a", "timed_out", "has no Node yet")
	f.Expect("f", `select strpos(reason, $1) > 0 from job_history`, healthy)
}

func TestACorrectedImageRepairsAStepThatABadOneLeftUnfinished(t *testing.T) {
	for name, c := range map[string]struct{ badImage, target string }{
		"to the same version":                  {"node:v1.31.8", "1.32.9"},
		"on the way to a later one":            {"node:v1.31.8", "1.33.4"},
		"when the bad image was the old image": {"node:v1.31.9", "1.32.9"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.31.9", Pinned: true, Pools: onePool})
			good := catalogOf(true, "1.31.9", "1.32.9", "1.33.4")
			f.start()
			f.apply(strings.Replace(good, "node:v1.32.9", c.badImage, 1), rollout("bad", "\n  target: {version: 1.32.9}"))
			f.awaitReason("bad", "is its image pinned?")
			f.abort("bad")
			f.awaitEnd("bad", plan.RunAborted, "")

			f.apply(good, rollout("r", "\n  target: {version: "+c.target+"}\n  strategy: {readyTimeout: 6s}"))
			f.awaitEnd("r", plan.RunSucceeded, "")
			f.expectJob("a", "upgraded", "")
			testenv.Equal(t, f.survey(c.target).Drifted(), false)
		})
	}
}

func TestNoStepStartsWhileEtcdIsDegraded(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", EtcdDegraded: true})
	f.start()
	f.apply(rollout("r", toNextMinor+"\n  strategy: {readyTimeout: 3s}"))
	f.awaitEnd("r", plan.RunPartial, "")
	f.expectJob("a", "skipped", "EtcdClusterHealthy is False")
	f.expectMoves("a", "")
}

func TestAnExternalEtcdHoldsItsClusterOnlyIfItIsReportedUnhealthy(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "unchecked", Version: "v1.32.9", ExternalEtcd: true},
		sim.Workload{Name: "degraded", Version: "v1.32.9", ExternalEtcd: true, EtcdDegraded: true})
	f.start()
	f.apply(rollout("r", toNextMinor+"\n  strategy: {readyTimeout: 6s}"))
	f.awaitEnd("r", plan.RunPartial, "")
	f.expectJob("unchecked", "upgraded", "")
	f.expectJob("degraded", "skipped", "EtcdClusterHealthy is False")
}

func TestAPausedMachineOrMachineSetHoldsItsClusterBeforeTheFirstStep(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", Pools: onePool}, sim.Workload{Name: "b", Version: "v1.32.9", Pools: onePool})
	const paused = `"annotations": {"cluster.x-k8s.io/paused": ""}`
	machine := f.poolMachine("a-md-0")
	f.Patch("Machine", machine, `{"metadata": {`+paused+`}}`)
	f.addMachineSet("b-md-0-x", `{"labels": {"cluster.x-k8s.io/deployment-name": "b-md-0"}, `+paused+`}`, `{"clusterName": "b", "replicas": 1}`)
	f.start()
	f.apply(rollout("r", toNextMinor+"\n  strategy: {readyTimeout: 3s, stepTimeout: 10s}"))
	f.awaitEnd("r", plan.RunPartial, "")
	f.expectJob("a", "skipped", "Machine "+machine+" is paused")
	f.expectJob("b", "skipped", "MachineSet b-md-0-x is paused")
	f.expectMoves("a", "")
}

func TestAPlanDoesNotCallCurrentWhatARunWouldWaitFor(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.33.4", Pools: onePool, NeverJoins: true})
	objectRef{f.Resources["Machine"], f.Name, f.poolMachine("a-md-0")}.remove(t, f.Hub)
	testenv.Await(t, "a new machine", func() bool { return len(f.List("Machine", "cluster.x-k8s.io/deployment-name=a-md-0")) == 1 })
	testenv.Equal(t, plan.NewEntry(f.survey("1.33.4")).Action(), "wait")
}

func TestAFailureReasonIsReadWhereTheNewestAPIKeepsIt(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", Frozen: true})
	f.start()
	f.apply(rollout("r", toNextMinor+"\n  strategy: {stepTimeout: 15s}"))
	f.AwaitMoves("a", "cp v1.33.4")
	_, err := f.Hub.API.Resource(f.Resources[sim.Kubeadm].GroupVersionResource).Namespace(f.Name).Patch(t.Context(), "a-cp", types.MergePatchType,
		[]byte(`{"status": {"deprecated": {"v1beta1": {"failureReason": "UpdateError", "failureMessage": "no quota"}}}}`), metav1.PatchOptions{}, "status")
	testenv.Must(t, err)
	f.awaitEnd("r", plan.RunFailed, "")
	f.expectJob("a", "failed", "UpdateError: no quota")
}

func TestAClusterThatUpgradesAfterItsStepTimedOutIsAnnounced(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", Topology: true, Pools: onePool, Frozen: true})
	f.start()
	f.applyToTimeOut(rollout("r", toNextMinor+"\n  strategy: {stepTimeout: 2s}"))
	f.awaitEnd("r", plan.RunFailed, "")
	f.Change("a", func(w *sim.Workload) { w.Frozen = false })
	f.Await("r 1.33.4", `select rollout, detail ->> 'version' from event_log where type = 'cluster.upgraded_late'`)
	f.Expect("timed_out 1.33.4", `select state, settled_version from job_history`)
}

func TestAHalfUpgradedClusterDoesNotLookSettled(t *testing.T) {
	t.Run("its pool is a minor behind", func(t *testing.T) {
		f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.33.4", Pools: []string{"v1.32.9"}})
		testenv.Equal(t, f.survey("").Drifted(), true)
		f.start()
		f.Await("- MachineDeployment/a-md-0 is on 1.32.9, under control plane 1.33.4", `select moving, mixed from cluster_states`)
	})
	t.Run("its last old machine cannot be drained", func(t *testing.T) {
		f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.33.4", Pools: []string{"v1.33.1"}, StuckDrain: true})
		f.start()
		f.apply(rollout("r", toNextMinor))
		f.awaitReason("r", "cannot evict pod db-0")
		f.abort("r")
		f.awaitEnd("r", plan.RunAborted, "")
		testenv.Equal(t, f.survey("").Drifted(), true)
		f.Await("t", `select moving like '%cannot evict pod db-0%' from cluster_states`)
	})
}
