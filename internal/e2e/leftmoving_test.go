package e2e

import (
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

const irrevocable = "cannot be taken back"

// expectLeftMoving sees a cluster count against spread through several inventories, and checks part of its job's reason.
func (e *engine) expectLeftMoving(reason string) {
	e.t.Helper()
	e.Expect("t", `select strpos(reason, $1) > 0 from job_history`, reason)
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
			s.expectLeftMoving(irrevocable)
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
		needed.remove(w.t, w.Hub)
		w.Await("t", `select reason like '%cannot be read%' from jobs`)
		w.abort("r")
		w.awaitEnd("r", plan.RunAborted, "")
		w.expectLeftMoving(irrevocable)
		objectAt{w.Resources["Cluster"], w.Name, "a"}.remove(w.t, w.Hub)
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

func TestAHublessClusterThatItsProgramBrokeHasNotSettled(t *testing.T) {
	e, h := newHubless(t, "")
	e.start()
	e.apply(rollout("r", "\n  target: {version: 1.33.4}"))
	testenv.Await(t, "the program", func() bool { return h.read("asked") != "" })
	h.RotateToken()
	e.Await("t", `select reason like '%cannot be read%' from jobs`)
	e.abort("r")
	e.awaitEnd("r", plan.RunAborted, "")
	e.expectLeftMoving("what it did is not undone")
}

func TestAManagedClusterThatWentDarkInMidStepHasNotSettled(t *testing.T) {
	t.Parallel()
	for name, target := range map[string]string{"override": "{policies: [$F/platform], enforce: Override}", "works": "{manifestWorks: [$F/platform]}"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, onePolicy, named("a", stuck))
			testenv.Must(t, w.AddWorkTemplate(t.Context(), "platform"))
			w.start()
			w.apply(rollout("r", "\n  target: "+target+"\n  strategy: {readyTimeout: 3s}"))
			testenv.Await(t, "the request", func() bool { return len(w.Enforced(w.Full("a"))) > 0 })
			w.Change(w.Full("a"), func(s *sim.Spoke) { s.Offline = true })
			w.Await("f", `select healthy from cluster_states where cluster = $1`, "hub/"+w.Full("a"))
			w.abort("r")
			w.awaitEnd("r", plan.RunAborted, "")
			w.expectLeftMoving("the run ended first")

			// What its owner enforces from here on is no request of the job's.
			objectAt{sim.Policies, w.Name, "platform"}.patch(t, w.Hub, `{"spec": {"remediationAction": "enforce"}}`)
			testenv.Await(t, "the owner's enforcement", func() bool { return w.Enforcing(w.Full("a")) })
			w.Change(w.Full("a"), func(s *sim.Spoke) { s.Offline = false })
			w.awaitSettled()
		})
	}
}

func TestAClusterThatItsSourceNoLongerListsIsLetGo(t *testing.T) {
	w := newCAPIWorld(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", Frozen: true})
	w.start()
	w.apply(rollout("r", "\n  target: {version: 1.33.4}\n  strategy: {stepTimeout: 3s}"))
	w.awaitEnd("r", plan.RunFailed, "")
	w.expectLeftMoving(irrevocable)
	w.apply("kind: Source\nmetadata: {name: hub}\nspec: {driver: capi, context: hub, namespaces: [default]}")
	w.awaitSettled()
}
