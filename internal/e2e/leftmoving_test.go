package e2e

import (
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// expectLeftMoving sees a cluster count against spread through several inventories.
func (e *engine) expectLeftMoving() {
	e.t.Helper()
	e.Expect("t", `select reason like '%cannot be taken back%' from job_history`)
	e.Await("t", `select max(heard_at) > (select finished_at from job_history) + '3s' from sources`)
	e.Expect("1", `select count(*) from moving`)
}

func (e *engine) awaitSettled() {
	e.t.Helper()
	e.Await("0", `select count(*) from moving`)
}

// pastItsControlPlane is a Kubermatic cluster whose next request is one that the seed does not show.
func pastItsControlPlane(t *testing.T) specimen {
	t.Parallel()
	user, hub := testenv.NewUserCluster(t, "1.32.9", true), testenv.Hub(t)
	cluster := objectAt{sim.SeedClusters, "", user.Name}
	cluster.patch(t, hub, `{"spec": {"version": "1.33.4"}}`)
	testenv.Await(t, "the control plane", func() bool {
		return kube.Text(cluster.get(t, hub).Object, "status", "versions", "apiserver") == "1.33.4"
	})
	user.Frozen.Store(true)
	return specimen{engine: newKKPEngine(t, user), target: "{version: 1.33.4}", letGo: func() { user.Frozen.Store(false) }}
}

func TestAClusterLeftMovingCountsUntilItSettles(t *testing.T) {
	t.Parallel()
	platforms := map[string]func(*testing.T) specimen{"kkp pool": pastItsControlPlane}
	for platform, create := range specimens {
		// The others can take a request back, or cannot see what became of it.
		if !strings.HasPrefix(platform, "ocm") && platform != "command" {
			platforms[platform] = create
		}
	}
	for platform, create := range platforms {
		t.Run(platform, func(t *testing.T) {
			s := create(t)
			s.start()
			s.roll("r", "stepTimeout: 3s")
			s.awaitEnd("r", plan.RunFailed, "")
			s.expectLeftMoving()
			s.letGo()
			s.awaitSettled()
		})
	}
}

func TestAClusterThatCannotBeReadHasNotSettled(t *testing.T) {
	t.Parallel()
	lose := func(w capiWorld, target string, needed objectAt) {
		w.start()
		w.apply(rollout("r", "\n  target: "+target))
		w.Await("t", `select written from steps`)
		testenv.Must(w.t, w.Hub.Client.Delete(w.t.Context(), needed.resource, needed.namespace, needed.name, string(needed.get(w.t, w.Hub).GetUID())))
		w.Await("t", `select reason like '%cannot be read%' from jobs`)
		_, err := w.store.Abort(w.t.Context(), "tester", "r")
		testenv.Must(w.t, err)
		w.awaitEnd("r", plan.RunAborted, "")
		w.expectLeftMoving()
		cluster := objectAt{w.Resources["Cluster"], w.Name, "a"}
		testenv.Must(w.t, w.Hub.Client.Delete(w.t.Context(), cluster.resource, cluster.namespace, cluster.name, string(cluster.get(w.t, w.Hub).GetUID())))
		w.awaitSettled()
	}
	t.Run("capi", func(t *testing.T) {
		w := newCAPIWorld(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", Frozen: true})
		lose(w, "{version: 1.33.4}", objectAt{w.Resources[sim.Kubeadm], w.Name, "a-cp"})
	})
	t.Run("giantswarm", func(t *testing.T) {
		w, swarm := newSwarm(t, "32.1.0", "1.32.9", true)
		swarm.Frozen.Store(true)
		lose(w, "{release: 33.0.0}", objectAt{sim.ConfigMaps, w.Name, "a-values"})
	})
}
