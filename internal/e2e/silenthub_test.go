package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// silentProxy is a proxy to a hub that can stop answering without closing any connection.
type silentProxy struct {
	// watches silences only the watches, and everything all requests.
	watches, everything atomic.Bool
}

// silencedWriter hangs in place of sending, for as long as its client waits.
type silencedWriter struct {
	http.ResponseWriter
	request *http.Request
	silent  func() bool
}

func (w silencedWriter) Write(data []byte) (int, error) {
	if w.silent() {
		<-w.request.Context().Done()
	}
	return w.ResponseWriter.Write(data)
}

func (w silencedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// useSilentProxy has the environment reach its hub through a silentProxy.
func (f capiFixture) useSilentProxy() *silentProxy {
	s := &silentProxy{}
	f.kubeconfig = testenv.Proxy(f.t, f.Hub, func(out http.ResponseWriter, r *http.Request, hub http.Handler) {
		silent := func() bool { return s.everything.Load() || s.watches.Load() && r.URL.Query().Has("watch") }
		hub.ServeHTTP(silencedWriter{out, r, silent}, r)
	})

	return s
}

// startSoak returns once the first of two clusters is soaking for an hour, on a stopped clock.
func startSoak(t *testing.T) (capiFixture, *silentProxy) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9"}, sim.Workload{Name: "b", Version: "v1.32.9"})
	hub := f.useSilentProxy()
	f.StopClock()
	f.start()
	f.apply(rollout("r", toNextMinor+"\n  stages: [{name: first, clusters: [a], soak: 1h}]"))
	f.Await("1.33.4 t", `select version, healthy from cluster_states where cluster like '%/a'`)
	f.awaitReason("r", "is soaking")
	return f, hub
}

func (f capiFixture) breakCluster(name string) {
	f.Change(name, func(w *sim.Workload) { w.Offline = true })
	testenv.Await(f.t, "the cluster to break", func() bool {
		return kube.FindCondition(kube.Map(f.Get("Cluster", name).Object, "status"), "Available").Status == "False"
	})
}

func TestASoakDoesNotEndOnACacheWhoseWatchHasGoneSilent(t *testing.T) {
	f, hub := startSoak(t)
	hub.watches.Store(true)
	f.breakCluster("a")
	f.Do(`update clock set now = now + '61m'`)
	testenv.Await(t, "the soak to be judged", func() bool {
		status := f.status("r")
		return status.Stage == "rest" && status.Counts[plan.Pending] == 0 || strings.Contains(status.Reason, "does not answer")
	})
	f.Expect("a upgraded, b pending", `select cluster_name, state from job_history order by 1`)
}

func TestASoakDoesNotEndWhileItsHubIsSilent(t *testing.T) {
	f, hub := startSoak(t)
	hub.everything.Store(true)
	f.breakCluster("a")
	f.Do(`update clock set now = now + '61m'`)
	// Several inventories fall due before the worker has renewed its lease twice more.
	f.Await("t", `select max(expires_at) > $1::timestamptz + '3s' from workers`, f.Text(`select max(expires_at) from workers`))
	f.Expect("a upgraded, b pending", `select cluster_name, state from job_history order by 1`)
	f.Expect("t", `select bool_and(observed_at < refit.now()) from cluster_states`)
}
