package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/worker"
)

// reaper stands on the wire to the hub. For each write, it stops one worker just
// before it, and the next just after, so every boundary with the store is crossed by a takeover.
type reaper struct {
	next http.RoundTripper

	mu       sync.Mutex
	die      func()
	attempts map[string]int
	// applied counts how often each write took effect.
	applied map[string]int
}

var condition = regexp.MustCompile(`"resourceVersion":"\d+"`)

func (r *reaper) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet || request.URL.Query().Has("dryRun") || strings.Contains(request.URL.Path, "reviews") {
		return r.next.RoundTrip(request)
	}
	body, err := io.ReadAll(request.Body)
	request.Body = io.NopCloser(bytes.NewReader(body))
	write := request.Method + " " + request.URL.Path + " " + string(condition.ReplaceAll(body, nil))
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil || request.Context().Err() != nil {
		return nil, context.Canceled
	}
	if r.attempts[write]++; r.attempts[write] == 1 {
		r.die()
		return nil, context.Canceled
	}
	response, err := r.next.RoundTrip(request.WithContext(context.WithoutCancel(request.Context())))
	if err == nil && response.StatusCode < http.StatusMultipleChoices {
		r.applied[write]++
		r.die()
	}
	return response, err
}

// reapUntilTheEnd starts one worker after another until the rollout r is over, and expects so many writes or more, each made once.
func (e *engine) reapUntilTheEnd(writes int) {
	config, err := kube.Kubeconfig{Path: e.kubeconfig}.Config(sim.Context)
	testenv.Must(e.t, err)
	hub, _ := url.Parse(config.Host)
	r := &reaper{attempts: map[string]int{}, applied: map[string]int{}}
	r.next, err = rest.TransportFor(config)
	testenv.Must(e.t, err)
	wire := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(request *httputil.ProxyRequest) { request.SetURL(hub) },
		Transport: r, FlushInterval: -1, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }})
	defer wire.Close()
	e.kubeconfig = filepath.Join(e.t.TempDir(), "kubeconfig")
	testenv.Must(e.t, os.WriteFile(e.kubeconfig, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, contexts: [{name: hub, context: {cluster: hub}}],
		clusters: [{name: hub, cluster: {server: %q}}]}`, wire.URL), 0o600))

	stop := e.background(func(ctx context.Context) (err error) {
		for err == nil && ctx.Err() == nil {
			life, die := context.WithCancel(ctx)
			r.mu.Lock()
			r.die = die
			r.mu.Unlock()
			err = worker.Run(life, e.workerConfig())
			die()
		}
		return err
	})
	// Each takeover has its own patience, as there are many.
	for seen, over := "", false; !over; {
		testenv.Await(e.t, "the next takeover", func() bool {
			before := seen
			seen, over = e.Text(`select (select sum(fence) from jobs), sum(fence) from tasks where kind = 'cleanup'`), e.status("r").State.Final()
			return over || seen != before
		})
	}
	stop()
	for write, times := range r.applied {
		if times > 1 {
			e.t.Errorf("%d times: %.300s", times, write)
		}
	}
	if len(r.applied) < writes {
		e.t.Errorf("only %d writes were seen, of at least %d", len(r.applied), writes)
	}
}

func TestAWorkerStopsAtEveryBoundaryOfARunOfTwoPolicies(t *testing.T) {
	w := newWorld(t, twoPolicies, named("a", old))
	w.startScheduler()
	w.apply(rollout("r", "\n  target: {policies: [$F/platform, $F/operators]}"+labelActions))
	w.reapUntilTheEnd(6 + 3 + 6)
	w.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Equal(t, w.Enforced(w.Full("a")), []string{"platform", "operators"})
	w.Expect("done 2", `select outcome, count(*) from step_history group by 1`)
	w.expectLabels("a", "done=true")
	w.expectNothingLeft()
}

func TestAWorkerStopsAtEveryBoundaryOfAJobThatTimesOut(t *testing.T) {
	w := newWorld(t, onePolicy, named("a", stuck))
	w.startScheduler()
	w.apply(rollout("r", "\n  target: {policies: [$F/platform], enforce: Override}\n  strategy: {stepTimeout: 15s}"+labelActions))
	w.reapUntilTheEnd(2 + 2 + 2)
	w.expectJobs("r", "a timed_out")
	w.expectLabels("a", "failed=true")
	w.expectNothingLeft()
}

func TestAWorkerStopsAtEveryBoundaryOfTwoHopsWithClonedTemplates(t *testing.T) {
	w := newCAPIWorld(t, sim.Newest, sim.Workload{Name: "a", Pinned: true, Version: "v1.31.9", Pools: onePool})
	w.startScheduler()
	w.apply(catalogOf(true, "1.31.9", "1.32.9", "1.33.4"), rollout("r", "\n  target: {version: 1.33.4}"+labelActions))
	w.reapUntilTheEnd(2 + 4 + 2 + 1)
	w.awaitEnd("r", plan.RunSucceeded, "")
	w.expectMoves("a", "cp v1.32.9, md-0 v1.32.9, cp v1.33.4, md-0 v1.33.4")
	w.Expect("", `select name from copied_resources where deleted_at is null and reason <> 'still in use'`)
}
