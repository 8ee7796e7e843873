package e2e

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/worker"
)

func twoWorkloads(t *testing.T) capiFixture {
	return newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", Pools: []string{""}}, sim.Workload{Name: "b", Version: "v1.32.9"})
}

// startWithNoSweep leaves out the search for orphans, which does list the hub.
func (e *environment) startWithNoSweep() {
	e.startScheduler()
	config := e.workerConfig()
	config.Sweep = time.Hour
	e.background(func(ctx context.Context) error { return worker.Run(ctx, config) })
}

// recordRequests has the environment reach its hub through a proxy, which notes the address of each request that matches.
func (e *environment) recordRequests(hub *sim.Server, matches func(*http.Request) bool) *testenv.Buffer {
	var recorded testenv.Buffer
	e.kubeconfig = testenv.Proxy(e.t, hub, func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if matches(r) {
			_, _ = recorded.Write([]byte(r.URL.String() + "\n"))
		}
		next.ServeHTTP(out, r)
	})
	return &recorded
}

func TestAJobForOneClusterListsNothing(t *testing.T) {
	f := twoWorkloads(t)
	lists := f.recordRequests(f.Hub, testenv.IsList)
	f.startWithNoSweep()
	f.Await("2", `select count(*) from cluster_states`)
	filling := lists.String()
	testenv.Contains(t, filling, "/machines?")

	f.apply(rollout("r", toNextMinor+"\n  clusters: [a]"))
	f.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Equal(t, strings.TrimPrefix(lists.String(), filling), "")
	f.Expect("1.32.9, 1.33.4", `select version from version_history where cluster like '%/a' order by first_seen`)
}

func TestAPolicyJobForOneClusterReadsOnlyObjectsThatItNames(t *testing.T) {
	f := newOCMFixture(t, twoPolicies, named("a", old), named("b", old))
	searches := f.recordRequests(f.Hub, testenv.IsSearch)
	f.startWithNoSweep()
	f.Await("2", `select count(*) from cluster_states where cluster like $1`, "%/"+f.Name+"-%")
	filling := searches.String()
	testenv.Contains(t, filling, "/managedclusters?")

	f.apply(rollout("r", bothPolicies("Copy")+"\n  clusters: [$F-a]"))
	f.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Equal(t, strings.TrimPrefix(searches.String(), filling), "")
	f.Expect("1", `select upgraded from run_history`)
}

func TestAPolicyJobForOneClusterReadsNothingOfTheOthers(t *testing.T) {
	for _, enforce := range []string{"Override", "Copy"} {
		t.Run(enforce, func(t *testing.T) {
			f := newOCMFixture(t, twoPolicies, named("a", old), named("b", old))
			wideLists := f.recordRequests(f.Hub, func(r *http.Request) bool {
				return testenv.IsList(r) && !strings.Contains(r.URL.Path, "/namespaces/")
			})
			f.startWithNoSweep()
			f.Await("2", `select count(*) from cluster_states where cluster like $1`, "%/"+f.Name+"-%")
			filling := wideLists.String()
			testenv.Contains(t, filling, "/managedclusters?")

			f.apply(rollout("r", bothPolicies(enforce)+"\n  clusters: [$F-a]"))
			f.awaitEnd("r", plan.RunSucceeded, "")
			testenv.Equal(t, strings.TrimPrefix(wideLists.String(), filling), "")
			f.Expect("1", `select upgraded from run_history`)

			// A larger run must see an edit on a cluster before that cluster's turn.
			f.apply(rollout("both", bothPolicies(enforce)+"\n  clusters: [$F-a, $F-b]"))
			f.awaitEnd("both", plan.RunSucceeded, "")
			testenv.Contains(t, wideLists.String(), "root-policy%3D"+f.Name+".platform")
			testenv.Equal(t, strings.Contains(wideLists.String(), f.Name+".refit-platform"), enforce == "Copy")
		})
	}
}

func TestASurveyGoesByTheHubThoughTheWatchesAreSilent(t *testing.T) {
	for name, selection := range map[string]string{"by name": "clusters: [a]", "by label": "selectors: [chosen]"} {
		t.Run(name, func(t *testing.T) {
			f := twoWorkloads(t)
			f.Patch("Cluster", "b", `{"metadata": {"labels": {"chosen": ""}}}`)
			hub := f.useSilentProxy()
			f.start()
			f.Await("2", `select count(*) from cluster_states`)
			hub.watches.Store(true)
			f.Patch("Cluster", "b", `{"metadata": {"labels": {"chosen": null}}}`)
			f.Patch("Cluster", "a", `{"metadata": {"labels": {"chosen": ""}}}`)
			f.apply(rollout("r", toNextMinor+"\n  paused: true\n  "+selection))
			f.Await("a t", `select name, labels ? 'chosen' from jobs`)
		})
	}
}

func TestAPatchThatIsThrottledWaitsAsLongAsTheHubAsks(t *testing.T) {
	f := twoWorkloads(t)
	var mu sync.Mutex
	var patchedAt []time.Time
	f.kubeconfig = testenv.Proxy(t, f.Hub, func(out http.ResponseWriter, r *http.Request, hub http.Handler) {
		mu.Lock()
		if r.Method == http.MethodPatch {
			patchedAt = append(patchedAt, time.Now())
		}
		isFirst := r.Method == http.MethodPatch && len(patchedAt) == 1
		mu.Unlock()
		if isFirst {
			out.Header().Set("Retry-After", "2")
			http.Error(out, "Too many requests, please try again later.", http.StatusTooManyRequests)
			return
		}
		hub.ServeHTTP(out, r)
	})
	f.start()
	f.apply(rollout("r", toNextMinor+"\n  clusters: [b]"))
	f.awaitEnd("r", plan.RunSucceeded, "")
	mu.Lock()
	defer mu.Unlock()
	if wait := patchedAt[1].Sub(patchedAt[0]); wait < 2*time.Second {
		t.Fatalf("the patch came again after %s", wait)
	}
}

func TestAClusterIsNotCalledCurrentWhileTheWatchHasMissedItsNewPool(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.33.4", Frozen: true}, sim.Workload{Name: "b", Version: "v1.32.9", Pools: []string{""}})
	hub := f.useSilentProxy()
	f.start()
	f.Await("2", `select count(*) from cluster_states`)
	hub.watches.Store(true)
	pools := f.Resources["MachineDeployment"]
	written, err := utiljson.Marshal(f.List("MachineDeployment", "")[0].Object["spec"])
	var spec map[string]any
	testenv.Must(t, errors.Join(err, utiljson.Unmarshal([]byte(strings.ReplaceAll(string(written), `"b"`, `"a"`)), &spec)))
	pool := pools.New(f.Name, "late", map[string]any{"spec": spec})
	pool.SetLabels(map[string]string{"cluster.x-k8s.io/cluster-name": "a"})
	_, err = f.Hub.Client.Create(t.Context(), pools, pool)
	testenv.Must(t, err)
	f.apply(rollout("r", toNextMinor+"\n  paused: true\n  clusters: [a]"))
	f.Await("1", `select count(*) from jobs`)
	f.Expect(`["MachineDeployment/late to 1.33.4"]`, `select planned_steps from jobs`)
}
