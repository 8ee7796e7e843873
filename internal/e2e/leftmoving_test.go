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
func (e *environment) expectLeftMoving(reason string) {
	e.t.Helper()
	e.Expect("t", `select strpos(reason, $1) > 0 from job_history`, reason)
	e.Await("t", `select max(heard_at) > (select finished_at from job_history) + '3s' from sources`)
	e.Expect("1", `select count(*) from moving`)
}

func (e *environment) awaitSettled() {
	e.t.Helper()
	e.Await("0", `select count(*) from moving`)
}

// kkpCaseAfterControlPlane is a Kubermatic cluster whose next request is one that the seed does not show.
func kkpCaseAfterControlPlane(t *testing.T) driverCase {
	t.Parallel()
	user := testenv.NewUserCluster(t, "1.32.9", true)
	hub := testenv.Hub(t)
	cluster := objectRef{sim.SeedClusters, "", user.Name}
	cluster.patch(t, hub, `{"spec": {"version": "1.33.4"}}`)
	testenv.Await(t, "the control plane", func() bool {
		return kube.Text(cluster.get(t, hub).Object, "status", "versions", "apiserver") == "1.33.4"
	})
	user.Frozen.Store(true)
	return driverCase{environment: newKKPEnvironment(t, user), target: "{version: 1.33.4}", unfreeze: func() { user.Frozen.Store(false) }}
}

func TestAClusterLeftMovingCountsUntilItSettles(t *testing.T) {
	t.Parallel()
	platforms := map[string]func(*testing.T) driverCase{"kkp pool": kkpCaseAfterControlPlane}
	for platform, create := range driverCases {
		// The others can take a request back, or cannot see what became of it.
		if !strings.HasPrefix(platform, "ocm") && platform != "command" {
			platforms[platform] = create
		}
	}
	for platform, create := range platforms {
		t.Run(platform, func(t *testing.T) {
			tc := create(t)
			tc.start()
			tc.applyToTimeOut(tc.rollout("r", "stepTimeout: 3s"))
			tc.awaitEnd("r", plan.RunFailed, "")
			tc.expectLeftMoving(irrevocable)
			tc.unfreeze()
			tc.awaitSettled()
		})
	}
}

func TestAClusterThatCannotBeReadHasNotSettled(t *testing.T) {
	t.Parallel()
	lose := func(f capiFixture, target string, needed objectRef) {
		f.start()
		f.apply(rollout("r", "\n  target: "+target))
		f.Await("t", `select written from steps`)
		needed.remove(f.t, f.Hub)
		f.Await("t", `select reason like '%cannot be read%' from jobs`)
		f.abort("r")
		f.awaitEnd("r", plan.RunAborted, "")
		f.expectLeftMoving(irrevocable)
		objectRef{f.Resources["Cluster"], f.Name, "a"}.remove(f.t, f.Hub)
		f.awaitSettled()
	}
	t.Run("capi", func(t *testing.T) {
		f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", Frozen: true})
		lose(f, "{version: 1.33.4}", objectRef{f.Resources[sim.Kubeadm], f.Name, "a-cp"})
	})
	t.Run("giantswarm", func(t *testing.T) {
		f, swarm := newGiantSwarmFixture(t, "32.1.0", "1.32.9", true)
		swarm.Frozen.Store(true)
		lose(f, "{release: 33.0.0}", objectRef{sim.ConfigMaps, f.Name, "a-values"})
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
			f := newOCMFixture(t, onePolicy, named("a", stuck))
			testenv.Must(t, f.AddWorkTemplate(t.Context(), "platform"))
			f.start()
			f.apply(rollout("r", "\n  target: "+target+"\n  strategy: {readyTimeout: 3s}"))
			testenv.Await(t, "the request", func() bool { return len(f.Enforced(f.Full("a"))) > 0 })
			f.Change(f.Full("a"), func(s *sim.Spoke) { s.Offline = true })
			f.Await("f", `select healthy from cluster_states where cluster = $1`, "hub/"+f.Full("a"))
			f.abort("r")
			f.awaitEnd("r", plan.RunAborted, "")
			f.expectLeftMoving("the run ended first")

			// What its owner enforces from here on is no request of the job's.
			objectRef{sim.Policies, f.Name, "platform"}.patch(t, f.Hub, `{"spec": {"remediationAction": "enforce"}}`)
			testenv.Await(t, "the owner's enforcement", func() bool { return f.Enforcing(f.Full("a")) })
			f.Change(f.Full("a"), func(s *sim.Spoke) { s.Offline = false })
			f.awaitSettled()
		})
	}
}

func TestAClusterThatItsSourceNoLongerListsIsLetGo(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", Frozen: true})
	f.start()
	f.applyToTimeOut(rollout("r", "\n  target: {version: 1.33.4}\n  strategy: {stepTimeout: 3s}"))
	f.awaitEnd("r", plan.RunFailed, "")
	f.expectLeftMoving(irrevocable)
	f.apply("kind: Source\nmetadata: {name: hub}\nspec: {driver: capi, context: hub, namespaces: [default]}")
	f.awaitSettled()
}
