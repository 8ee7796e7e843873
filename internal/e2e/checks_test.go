package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

func (e *environment) addEndpoint(name, url string) {
	e.endpoints.Path = filepath.Join(e.t.TempDir(), "endpoints.yaml")
	testenv.Must(e.t, os.WriteFile(e.endpoints.Path, []byte("endpoints: [{name: "+name+", url: \""+url+"\"}]"), 0o600))
}

func checkOf(name, fields string) string {
	return "apiVersion: refit.dev/v1\nkind: Check\nmetadata: {name: " + name + "}\nspec: {" + fields + "}"
}

// changeService is the endpoint changes, which an http Check asks.
type changeService struct {
	mu sync.Mutex
	// asked has "WHEN FROM TO" for each request, and refused the WHEN that gets a refusal.
	asked   []string
	refused string
}

const askChanges = "http: {endpoint: changes, path: /may-upgrade}"

func (e *environment) startChangeService(refused string) *changeService {
	service := &changeService{refused: refused}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var job struct{ When, From, To string }
		err := json.NewDecoder(r.Body).Decode(&job)
		service.mu.Lock()
		defer service.mu.Unlock()
		service.asked = append(service.asked, job.When+" "+job.From+" "+job.To)
		if err != nil || job.When == service.refused {
			http.Error(w, "not today", http.StatusConflict)
		}
	}))
	e.t.Cleanup(server.Close)
	e.addEndpoint("changes", server.URL)
	return service
}

func (s *changeService) refuse(when string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused = when
}

func (s *changeService) requests() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.asked, ", ")
}

func (e *environment) why(rollout, cluster string) string {
	e.t.Helper()
	jobs, _, err := e.store.Forecast(e.t.Context(), rollout)
	testenv.Must(e.t, err)
	for _, job := range jobs {
		if strings.HasSuffix(job.Cluster, "/"+cluster) {
			return job.Reason
		}
	}
	return ""
}

func plainClusters(names ...string) (workloads []sim.Workload) {
	for _, name := range names {
		workloads = append(workloads, sim.Workload{Name: name, Version: "v1.32.9"})
	}
	return workloads
}

func TestChecksAreAskedOnceBeforeEachHopAndOnceAfterTheLastThroughATakeover(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.31.9", Pools: onePool, Frozen: true})
	service := f.startChangeService("")
	f.startScheduler()
	stopWorker := f.startWorker()
	f.apply(catalogOf(false, "1.31.9", "1.32.9", "1.33.4"), checkOf("c", "when: [before, after], "+askChanges), rollout("r", toNextMinor))
	f.Await("control plane to 1.32.9", `select name from steps where written`)
	stopWorker()
	f.Change("a", func(w *sim.Workload) { w.Frozen = false })
	f.startWorker()
	f.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Equal(t, service.requests(), "before 1.31.9 1.32.9, before 1.32.9 1.33.4, after 1.31.9 1.33.4")
	f.Expect("before 1.32.9 c pass f, before 1.33.4 c pass t, after 1.33.4 c pass t", `select phase, to_version, "check", result, latest from check_history order by id`)
}

func TestAClusterThatFailsItsChecksAfterwardsIsNeverCalledUpgraded(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, plainClusters("a", "b")...)
	service := f.startChangeService("after")
	f.start()
	// The actions take away the label by which the Check selects the cluster.
	f.Patch("Cluster", "a", `{"metadata": {"labels": {"guarded": "yes"}}}`)
	f.apply(checkOf("c", "selector: guarded=yes, when: [after], "+askChanges),
		rollout("r", toNextMinor+"\n  strategy: {canaries: [a], readyTimeout: 2s}\n  actions: {before: {removeLabels: [guarded]}}"))
	f.awaitEnd("r", plan.RunFailed, "canary")
	f.expectJob("a", "failed", "check c: fail")
	f.expectMoves("b", "")

	// It has the version now, and that does not make it a good canary.
	f.apply(rollout("again", toNextMinor+"\n  strategy: {canaries: [a], readyTimeout: 2s}"))
	f.awaitEnd("again", plan.RunFailed, "check c: fail")
	f.expectMoves("b", "")

	service.refuse("")
	f.apply(rollout("mended", toNextMinor+"\n  strategy: {canaries: [a]}"))
	f.awaitEnd("mended", plan.RunSucceeded, "")
}

func TestACheckThatOnlyWarnsHoldsNothingBack(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, plainClusters("a")...)
	f.startChangeService("before")
	f.start()
	f.apply(checkOf("c", "action: Warn, "+askChanges), checkOf("elsewhere", "selector: env=other, "+askChanges), rollout("r", toNextMinor))
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect("c f", `select check_name, blocks from check_history where result <> 'pass'`)
}

func TestAnApproverSeesWhichClustersACheckWouldStop(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, plainClusters("a", "b")...)
	views := f.serveWorkloads()
	testenv.Must(t, views.BlockDrains(t.Context(), "b"))
	f.start()
	f.apply(checkOf("safe", "builtin: [drain]"), rollout("r", toNextMinor+"\n  stages: [{name: all, approveBefore: true}]"))
	f.awaitReason("r", "a check would stop hub/$F/b: check safe/drain: fail: PodDisruptionBudget/")
	testenv.Contains(t, f.why("r", "b"), "approv", "it would then be stopped by check safe/drain")
	f.Await("a pass, b fail", `select cluster_name, result from check_history where ahead and latest order by 1`)

	// An edited Check is asked at once, and the budget no longer counts.
	f.apply(checkOf("safe", `builtin: [drain], ignore: [{object: "PodDisruptionBudget/*", reason: agreed}]`))
	f.Await("check.blocked, check.cleared", `select type from event_log where type in ('check.blocked', 'check.cleared') order by id`)
	testenv.Equal(t, f.status("r").ReasonCode, plan.ReasonAwaitingApproval)
	_, _, err := f.store.Approve(t.Context(), "tester", "r", "all", "")
	testenv.Must(t, err)
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect("0", `select count(*) from check_history where ahead and latest`)
}

func (f capiFixture) serveWorkloads() *sim.WorkloadViews {
	views, err := f.ServeWorkloads(f.t.Context())
	testenv.Must(f.t, err)
	f.t.Cleanup(views.Stop)
	return views
}

func TestAWorkloadThatTheUpgradeBrokeFailsTheJobUnderAnotherWorker(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", Frozen: true})
	views := f.serveWorkloads()
	deployments := kube.NewResource("apps", "v1", "deployments", "Deployment")
	statusOf := func(ready int64) map[string]any {
		return map[string]any{"observedGeneration": int64(1), "replicas": int64(1), "updatedReplicas": int64(1), "readyReplicas": ready, "availableReplicas": ready}
	}
	for name, ready := range map[string]int64{"shop": 1, "broken-already": 0} {
		labels := map[string]any{"app": name}
		template := map[string]any{"metadata": map[string]any{"labels": labels},
			"spec": map[string]any{"containers": []any{map[string]any{"name": "app", "image": "app:1"}}}}
		testenv.Must(t, views.Add(t.Context(), "a", deployments, deployments.New(f.Name, name, map[string]any{
			"spec": map[string]any{"selector": map[string]any{"matchLabels": labels}, "template": template}, "status": statusOf(ready)})))
	}
	f.startScheduler()
	stopWorker := f.startWorker()
	f.apply(checkOf("c", "builtin: [workloads]"), rollout("r", toNextMinor+"\n  strategy: {readyTimeout: 2s}"))
	f.Await("control plane to 1.33.4", `select name from steps where written`)
	stopWorker()
	_, err := f.Hub.API.Resource(deployments.GroupVersionResource).Namespace(f.Name).Patch(t.Context(), "shop", types.MergePatchType,
		[]byte(`{"status": {"readyReplicas": 0, "availableReplicas": 0}}`), metav1.PatchOptions{}, "status")
	testenv.Must(t, err)
	f.Change("a", func(w *sim.Workload) { w.Frozen = false })
	f.startWorker()
	f.awaitEnd("r", plan.RunFailed, "")
	f.Expect(f.Expand("Deployment/$F/shop"), `select object from check_history where phase = 'after' and result = 'fail'`)
}

func TestAClusterThatArrivedAfterItsJobEndedMustStillPassItsChecks(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9", Frozen: true})
	f.startChangeService("after")
	f.start()
	f.apply(checkOf("c", "when: [after], "+askChanges))
	f.applyToTimeOut(rollout("r", toNextMinor+"\n  strategy: {stepTimeout: 2s}"))
	f.awaitEnd("r", plan.RunFailed, "")
	f.Change("a", func(w *sim.Workload) { w.Frozen = false })
	f.Await("1.33.4 t", `select version, moving = '' and unhealthy = '' from clusters where cluster like '%/a'`)
	f.apply(rollout("again", toNextMinor+"\n  strategy: {canaries: [a], readyTimeout: 1s}"))
	f.awaitEnd("again", plan.RunFailed, "check c: fail")
}

func TestACanaryThatNeededNothingSoaksWithNoRecordOfItsWorkloads(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.33.4"}, sim.Workload{Name: "b", Version: "v1.32.9"})
	f.serveWorkloads()
	f.start()
	f.apply(checkOf("c", "when: [soak], builtin: [workloads]"), rollout("r", toNextMinor+"\n  strategy: {canaries: [a], canarySoak: 1s, readyTimeout: 5s}"))
	f.awaitEnd("r", plan.RunSucceeded, "")
}

func TestWhyNamesTheCheckThatHoldsUpASoak(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, plainClusters("a", "b")...)
	f.startChangeService("soak")
	f.start()
	f.apply(checkOf("c", "when: [soak], "+askChanges), rollout("r", toNextMinor+"\n  strategy: {canaries: [a], canarySoak: 1h}"))
	f.Await("fail", `select result from check_history`)
	soaks, err := f.store.SoakObstacles(t.Context(), f.Expand("hub/$F/a"))
	testenv.Must(t, err)
	testenv.Contains(t, fmt.Sprint(soaks), "{r check c: fail")
}

func TestPrometheusStopsARunAfterItsCanaryAndThenKeepsOneFromStarting(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, plainClusters("a", "b", "c")...)
	prometheus := testenv.NewPrometheus(t)
	f.addEndpoint("metrics", prometheus.URL)
	errorsOf := func(cluster string, rate float64) testenv.Gauge {
		return testenv.Gauge{Name: "error_rate", Labels: map[string]string{"cluster": cluster}, Value: rate}
	}
	prometheus.SetGauges(errorsOf("a", 0), errorsOf("b", 0), errorsOf("c", 0))
	f.startAndAwaitWorker()
	f.apply(checkOf("errors", `when: [before, after, soak], prometheus: {endpoint: metrics, query: 'error_rate{cluster="${name}"}', max: 0.1}`),
		rollout("r", toNextMinor+"\n  strategy: {canaries: [a], canarySoak: 1h, readyTimeout: 1s}"))
	f.Await("pass", `select result from check_history where phase = 'soak'`)
	prometheus.SetGauges(errorsOf("a", 0.5))
	f.awaitEnd("r", plan.RunFailed, "check errors: fail")
	f.Expect("1", `select count(distinct cluster) from step_history`)
	f.expectMoves("b", "")

	prometheus.Stop()
	f.apply(rollout("down", toNextMinor+"\n  clusters: [b]"))
	testenv.Await(t, "why to name the check", func() bool { return strings.Contains(f.why("down", "b"), "check errors: unknown") })
	f.expectMoves("b", "")
}

func TestASoakWithChecksEndsOnlyOnTheirLastWord(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, plainClusters("a", "b")...)
	f.startChangeService("")
	f.start()
	f.apply(checkOf("c", "when: [soak], "+askChanges), rollout("r", toNextMinor+"\n  strategy: {canaries: [a], canarySoak: 2s}"))
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect("t", `select (select checked_at from check_states where phase = 'soak')
		between (select finished_at + interval '2s' from step_history where cluster like '%/a')
		and (select started_at from step_history where cluster like '%/b')`)
}

func TestEachDriverReachesItsClustersOrSaysWhatWouldGiveAccess(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"ocm copy":             "unknown put a self-contained kubeconfig in the key kubeconfig of the hub's Secret",
		"capi v1beta2 kubeadm": "unknown put a self-contained kubeconfig in the key value of the hub's Secret",
		"kkp":                  "pass",
		"giantswarm today":     "pass",
		"command":              "pass",
	} {
		t.Run(name, func(t *testing.T) {
			tc := driverCases[name](t)
			tc.start()
			tc.apply(checkOf("c", `objects: {apiVersion: v1, kind: Node, cel: "self.metadata.name != ''"}`))
			tc.applyRollout("r", "")
			tc.Await("t", `select count(*) > 0 from check_history`)
			testenv.Contains(t, tc.Text(`select result, advice from check_history order by id limit 1`), want)
		})
	}
}
