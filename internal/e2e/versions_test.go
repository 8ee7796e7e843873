package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// capiWorld is an engine and a Cluster API fleet.
type capiWorld struct {
	*engine
	*testenv.Workloads
}

func newCAPIWorld(t *testing.T, generation sim.Generation, workloads ...sim.Workload) capiWorld {
	t.Helper()
	t.Parallel()
	fleet := testenv.NewWorkloads(t, generation, workloads...)
	w := capiWorld{newEngine(t, testenv.Kubeconfig(t, fleet.Hub, "capi"), fleet.Expand), fleet}
	w.apply("kind: Source\nmetadata: {name: hub}\nspec: {driver: capi, context: hub, namespaces: [$F]}")
	return w
}

func (w capiWorld) expectMoves(cluster, want string) {
	w.t.Helper()
	_, faults := w.Seen(cluster)
	testenv.Equal(w.t, faults, nil)
	testenv.Equal(w.t, w.Moves(cluster), want)
}

func (w capiWorld) expectJob(cluster, state, reason string) {
	w.t.Helper()
	got := w.Text(`select state, reason from job_history where cluster_name = $1 order by job_id desc limit 1`, cluster)
	if !strings.HasPrefix(got, state+" ") || !strings.Contains(got, reason) {
		w.t.Fatalf("%s ended %s, want %s (%s)", cluster, got, state, reason)
	}
}

// catalogOf lists versions plainly and as RKE2 builds. If pinned, each plain one names its image.
func catalogOf(pinned bool, versions ...string) string {
	text := "kind: Catalog\nmetadata: {name: stable}\nspec:\n  versions:"
	for _, v := range versions {
		templates := []byte("{}")
		if pinned {
			templates, _ = json.Marshal(map[string]any{"DevMachineTemplate": sim.ImagePatch("v" + v)})
		}
		text += fmt.Sprintf("\n  - {version: %s, machineTemplates: %s}\n  - %[1]s+rke2r1", v, templates)
	}
	return text
}

var onePool = []string{""}

func TestClustersGoUpTwoMinorsWithTheWorkerKilledBetweenSteps(t *testing.T) {
	for _, generation := range []sim.Generation{sim.Newest, sim.Middle, sim.Oldest} {
		t.Run(generation.RKE2, func(t *testing.T) {
			const delay = 20 * time.Millisecond
			w := newCAPIWorld(t, generation,
				sim.Workload{Name: "rke2", ControlPlane: sim.RKE2, Version: "v1.31.9+rke2r1", Pools: onePool, Delay: delay},
				sim.Workload{Name: "pinned", Pinned: true, Replicas: 2, Version: "v1.31.9", Pools: onePool, Delay: delay},
				sim.Workload{Name: "topology", Topology: true, Version: "v1.31.9", Pools: onePool, Delay: delay})
			w.startScheduler()
			w.apply(catalogOf(true, "1.31.9", "1.32.1", "1.32.9", "1.33.4", "1.34.0"), rollout("r", "\n  target: {version: 1.33}\n  strategy: {maxConcurrency: 3}"))
			// Each worker dies as it is about to write a step that follows one which it finished.
			const finished = `select count(finished_at) from step_history`
			for range 3 {
				before := w.Text(finished)
				w.runDoomedWorker(func(die func()) meddler {
					return meddler{step: func(write func() error) error {
						if w.Text(finished) != before {
							die()
						}
						return write()
					}}
				})
			}
			w.startWorker()
			w.awaitEnd("r", plan.RunSucceeded, "")
			w.Expect("pinned 1.31.9 1.33.4 t, rke2 1.31.9+rke2r1 1.33.4+rke2r1 t, topology 1.31.9 1.33.4 t",
				`select cluster_name, from_version, to_version, attempts > 1 from job_history where state = 'upgraded' order by 1`)
			w.expectMoves("rke2", "cp v1.32.9+rke2r1, md-0 v1.32.9+rke2r1, cp v1.33.4+rke2r1, md-0 v1.33.4+rke2r1")
			w.expectMoves("pinned", "cp v1.32.9, md-0 v1.32.9, cp v1.33.4, md-0 v1.33.4")
			w.expectMoves("topology", "cp v1.32.9, md-0 v1.32.9, cp v1.33.4, md-0 v1.33.4")
			for _, machine := range w.List("Machine", "") {
				testenv.Equal(t, kube.Text(machine.Object, "status", "nodeInfo", "kubeletVersion")[:7], "v1.33.4")
			}
			// The clones for the hop between are gone; those in use, and the user's own, stay.
			w.Await("1-32-9 2 2, 1-33-4 2 0", `select substring(name from '1-3.-.'), count(*), count(deleted_at) from copied_resources
				where kind = 'DevMachineTemplate' group by 1 order by 1`)
			testenv.Equal(t, len(w.List("DevMachineTemplate", "cluster.x-k8s.io/cluster-name=pinned")), 4)
		})
	}
}

func TestF1ATargetThatMovesBackwardsWritesNothing(t *testing.T) {
	w := newCAPIWorld(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.36.3"})
	before := w.Get("Cluster", "a").GetResourceVersion()
	w.start()
	w.apply("kind: Catalog\nmetadata: {name: channel}\nspec: {versions: [{version: 1.26.3, default: true}]}", rollout("r", "\n  target: {track: default}"+labelActions))
	w.awaitEnd("r", plan.RunPartial, "")
	w.expectJob("a", "blocked", "1.36.3 is ahead of the target 1.26.3")
	w.expectMoves("a", "")
	testenv.Equal(t, w.Get("Cluster", "a").GetResourceVersion(), before)
}

func TestF2AVendorSuffixIsNoDriftButANamedRevisionIs(t *testing.T) {
	w := newCAPIWorld(t, sim.Newest, sim.Workload{Name: "vendor", Version: "v1.33.0", Pinned: true},
		sim.Workload{Name: "rke2", ControlPlane: sim.RKE2, Version: "v1.33.1+rke2r1"})
	image, _ := json.Marshal(sim.ImagePatch("v1.33.1+vendor"))
	w.start()
	w.apply("kind: Catalog\nmetadata: {name: c}\nspec: {versions: [1.33.0, 1.33.1+rke2r2, {version: 1.33.1, machineTemplates: {DevMachineTemplate: " + string(image) + "}}]}")
	for _, c := range [][3]string{
		{"first", "\n  target: {version: 1.33.1}", "rke2 current, vendor upgraded"},
		{"next", "\n  target: {version: 1.33.1}", "rke2 current, vendor current"},
		{"revision", "\n  target: {version: 1.33.1+rke2r2}\n  clusters: [rke2]", "rke2 upgraded"},
	} {
		w.apply(rollout(c[0], c[1]))
		w.awaitEnd(c[0], plan.RunSucceeded, "")
		w.Expect(c[2], `select cluster_name, state from job_history where rollout = $1 order by 1`, c[0])
	}
	w.expectMoves("rke2", "cp v1.33.1+rke2r2")
}

func TestF3ANewDefaultMakesNoJobWrite(t *testing.T) {
	w := newCAPIWorld(t, sim.Newest, sim.Workload{Name: "a", ControlPlane: sim.RKE2, Version: "v1.33.4+rke2r1", Pools: onePool})
	w.Patch(sim.RKE2, "a-cp", `{"spec": {"agentConfig": {"format": "cloud-config"}, "serverConfig": {"cni": "canal"}}}`)
	w.start()
	w.apply(rollout("r", "\n  target: {version: 1.33.4}"))
	w.awaitEnd("r", plan.RunSucceeded, "")
	w.expectJob("a", "current", "")
	w.Expect("0", `select count(*) from step_history`)
}

func TestF6AClusterKeepsItsSlotUntilEveryPoolIsDone(t *testing.T) {
	w := newCAPIWorld(t, sim.Middle, sim.Workload{Name: "a", Version: "v1.32.9", Topology: true, Pools: onePool, StuckPools: true},
		sim.Workload{Name: "b", Version: "v1.32.9"})
	w.start()
	w.apply(rollout("r", "\n  target: {version: 1.33.4}"))
	w.AwaitMoves("a", "cp v1.33.4, md-0 v1.33.4")
	w.awaitReason("r", "MachineDeployment/a-md-0: Machine a-md-0-")
	testenv.Equal(t, kube.FindCondition(kube.Map(w.Get("Cluster", "a").Object, "status"), "TopologyReconciled").True(), true)
	w.Expect("running, pending", `select state from job_history order by cluster`)
	w.Change("a", func(w *sim.Workload) { w.StuckPools = false })
	w.awaitEnd("r", plan.RunSucceeded, "")
}

func TestWhatHoldsAStepUpIsReportedInThePlatformsWords(t *testing.T) {
	w := newCAPIWorld(t, sim.Middle, sim.Workload{Name: "drain", Version: "v1.32.9", StuckDrain: true},
		sim.Workload{Name: "image", Version: "v1.32.9", Pinned: true})
	w.start()
	w.apply(rollout("r", "\n  target: {version: 1.33.4}\n  strategy: {maxConcurrency: 2, maxFailures: 2}"))
	w.Await("t, t", `select reason like '%cannot evict pod db-0%' or reason like '%runs kubelet 1.32.9; is its image pinned?%' from job_history`)
	w.abort("r")
	w.awaitEnd("r", plan.RunAborted, "")
	w.expectJob("drain", "cancelled", "the request cannot be taken back")

	// While it is still moving, no other job may start on it.
	w.apply(rollout("next", "\n  target: {version: 1.33.5}\n  clusters: [drain]"))
	w.awaitReason("next", "the cluster has not settled")
	w.Change("drain", func(w *sim.Workload) { w.StuckDrain = false })
	w.awaitEnd("next", plan.RunSucceeded, "")
	w.expectMoves("drain", "cp v1.33.4, cp v1.33.5")
}

func TestALaggingPoolCatchesUpFirstOrBlocksTheCluster(t *testing.T) {
	w := newCAPIWorld(t, sim.Newest, sim.Workload{Name: "near", Version: "v1.32.9", Pools: []string{"v1.31.9", "v1.32.1"}},
		sim.Workload{Name: "far", Version: "v1.32.9", Pools: []string{"v1.30.2"}}, sim.Workload{Name: "old", Version: "v1.31.9"})
	w.start()
	w.apply(rollout("r", "\n  target: {version: 1.33.4}"))
	w.awaitEnd("r", plan.RunPartial, "")
	w.expectMoves("near", "md-0 v1.32.9, md-1 v1.32.9, cp v1.33.4, md-0 v1.33.4, md-1 v1.33.4")
	w.expectJob("far", "blocked", "needs a Catalog with allowSkips")
	w.expectJob("old", "blocked", "going from 1.31.9 to 1.33.4 would skip a minor")
}

func TestARunAndItsRetryKeepTheTargetThatWasResolved(t *testing.T) {
	w := newCAPIWorld(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.33.1", Offline: true})
	w.apply(catalogOf(false, "1.33.1", "1.33.4"), rollout("r", "\n  target: {track: latestPatch}\n  strategy: {readyTimeout: 4s}"))
	w.apply(catalogOf(false, "1.33.1", "1.33.4", "1.33.9"))
	w.start()
	w.awaitEnd("r", plan.RunPartial, "")
	w.Change("a", func(w *sim.Workload) { w.Offline = false })
	_, err := w.store.Retry(t.Context(), "tester", "r")
	testenv.Must(t, err)
	w.awaitEnd("r", plan.RunSucceeded, "")
	w.expectMoves("a", "cp v1.33.4")
}

func TestAManagedClusterIsDoneWhenItsNodesSaySo(t *testing.T) {
	w := newCAPIWorld(t, sim.Middle, sim.Workload{Name: "eks", ControlPlane: sim.Managed, Version: "v1.32.0", NodePool: true, StuckDrain: true},
		sim.Workload{Name: "hostile", ControlPlane: sim.Managed, Version: "v1.32.0", NodePool: true})
	kubeconfig := "apiVersion: v1\nkind: Config\nusers: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: /bin/false}}}]"
	_, err := w.Hub.Client.Patch(t.Context(), kube.NewResource("", "v1", "secrets", "Secret"), w.Name, "hostile-kubeconfig",
		map[string]any{"data": map[string]any{"value": base64.StdEncoding.EncodeToString([]byte(kubeconfig))}})
	testenv.Must(t, err)
	w.start()
	w.apply(rollout("r", "\n  target: {version: 1.33.0}\n  strategy: {readyTimeout: 4s}"))
	w.awaitReason("r", "MachinePool/eks-mp: it reports 1.32.0")
	w.Change("eks", func(w *sim.Workload) { w.StuckDrain = false })
	w.awaitEnd("r", plan.RunPartial, "")
	w.expectJob("eks", "upgraded", "")
	w.expectMoves("eks", "cp v1.33.0, mp v1.33.0")
	w.expectJob("hostile", "skipped", "its exec would run a program")
}
