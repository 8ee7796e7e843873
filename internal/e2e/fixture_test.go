package e2e

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/refit-fleet/refit/internal/check/runner"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/drivers"
	"github.com/refit-fleet/refit/internal/endpoint"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/internal/testenv/harness"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/scheduler"
	"github.com/refit-fleet/refit/store"
	"github.com/refit-fleet/refit/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	onePolicy   = []sim.Policy{{Name: "platform", Version: "1.33.4"}}
	twoPolicies = []sim.Policy{{Name: "platform", Version: "1.33.4"}, {Name: "operators"}}
	old         = sim.Spoke{Version: "1.32.9"}
	stuck       = sim.Spoke{Version: "1.32.9", Stuck: true}
)

// labelActions leave a trace of each set of actions.
const labelActions = `
  actions:
    before: {addLabels: {upgrading: "true"}}
    after: {addLabels: {done: "true"}, removeLabels: [upgrading]}
    onFailure: {addLabels: {failed: "true"}, removeLabels: [upgrading]}`

// environment is one installation: its database, its NATS, and the parts that run on them.
type environment struct {
	testenv.Database
	t          testing.TB
	store      *store.Store
	nats       *server.Server
	queue      *queue.Queue
	log        *slog.Logger
	kubeconfig string
	plugins    driver.Plugins
	endpoints  endpoint.File
	// repository is nil unless Git owns the versions.
	repository *repository
	expand     func(string) string
	// wrap lets a test come between the worker and the real driver.
	wrap func(driver.Driver) driver.Driver
}

func newEnvironment(t testing.TB, kubeconfig string, expand func(string) string) *environment {
	t.Helper()
	e := &environment{Database: harness.NewDatabase(t), t: t, nats: testenv.NATS(t), log: testenv.Log(t), kubeconfig: kubeconfig, expand: expand}
	e.store, e.queue = harness.Connect(t, e.URL, e.nats.ClientURL(), e.log)
	t.Cleanup(e.checkTransitions)
	return e
}

// checkTransitions checks every test's history against the transition tables.
func (e *environment) checkTransitions() {
	rows, err := e.Query(context.Background(), `
		select split_part(type, '.', 1), split_part(type, '.', 2),
		       coalesce(lag(split_part(type, '.', 2)) over (partition by rollout, run, cluster order by id), '')
		from event_log where type like 'job.%' or type like 'run.%'`)
	testenv.Must(e.t, err)
	defer rows.Close()
	for rows.Next() {
		var subject, to, from string
		testenv.Must(e.t, rows.Scan(&subject, &to, &from))
		allowed := plan.RunState(from).CanBecome(plan.RunState(to)) || from == "" && plan.RunState(to) == plan.RunPlanning
		if subject == "job" {
			allowed = plan.JobState(from).CanBecome(plan.JobState(to)) || from == "" && plan.Pending.CanBecome(plan.JobState(to))
		}
		if !allowed {
			e.t.Errorf("a %s went from %q to %s", subject, from, to)
		}
	}
}

// ocmFixture is an environment and an OCM fleet.
type ocmFixture struct {
	*environment
	*testenv.Fleet
}

func newOCMFixture(t *testing.T, policies []sim.Policy, spokes ...sim.Spoke) ocmFixture {
	t.Helper()
	t.Parallel()
	fleet := testenv.NewFleet(t, policies, spokes...)
	f := ocmFixture{newEnvironment(t, testenv.Kubeconfig(t, fleet.Hub, "ocm"), fleet.Expand), fleet}
	f.apply("kind: Source\nmetadata: {name: hub}\nspec: {driver: ocm, context: hub}")
	return f
}

func (e *environment) Open(name string, source spec.Source) (driver.Driver, error) {
	opened, err := drivers.Opener{Kubeconfig: kube.Kubeconfig{Path: e.kubeconfig}, Plugins: e.plugins, Endpoints: e.endpoints, Records: e.store}.Open(name, source)
	if err != nil {
		return nil, err
	}
	opened = validatingDriver{Driver: opened, t: e.t}
	if e.wrap != nil {
		opened = e.wrap(opened)
	}
	return opened, nil
}

// background runs a part until the test ends, or stop is called.
func (e *environment) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil && !errors.Is(err, context.Canceled) {
			e.t.Error(err)
		}
	})
	e.t.Cleanup(stop)
	return stop
}

func (e *environment) startScheduler() (stop func()) {
	return e.background(func(ctx context.Context) error {
		return scheduler.Run(ctx, scheduler.Config{Store: e.store, Queue: e.queue, Log: e.log, Tick: 100 * time.Millisecond, Redispatch: 500 * time.Millisecond})
	})
}

func (e *environment) workerConfig() worker.Config {
	return worker.Config{Store: e.store, Queue: e.queue, Drivers: e, Log: e.log, Inventory: 500 * time.Millisecond, Sweep: time.Second,
		Checks: runner.Runner{Endpoints: e.endpoints, Plugins: e.plugins}}
}

func (e *environment) startWorker() (stop func()) { return e.startWorkerWithLease(0) }

func (e *environment) startWorkerWithLease(lease time.Duration) (stop func()) {
	config := e.workerConfig()
	config.Lease = lease
	return e.background(func(ctx context.Context) error { return worker.Run(ctx, config) })
}

func (e *environment) start() {
	e.startScheduler()
	e.startWorker()
}

func (e *environment) tryApply(documents ...string) ([]store.Applied, error) {
	e.t.Helper()
	var text string
	for _, document := range documents {
		if !strings.Contains(document, "apiVersion:") {
			document = "apiVersion: refit.dev/v1\n" + document
		}
		text += "---\n" + e.expand(document) + "\n"
	}
	set, err := spec.Parse(spec.File{Name: "test.yaml", Data: []byte(text)})
	testenv.Must(e.t, err)
	return e.store.Apply(e.t.Context(), store.Submission{Set: set, User: "tester"})
}

func (e *environment) apply(documents ...string) {
	e.t.Helper()
	_, err := e.tryApply(documents...)
	testenv.Must(e.t, err)
}

var shortStepTimeout = regexp.MustCompile(`stepTimeout: \d+s`)

// applyToTimeOut applies a rollout, but holds its stepTimeout back until a step has been requested.
// On a busy machine, that time could otherwise run out before the request is sent.
func (e *environment) applyToTimeOut(rollout string) {
	e.t.Helper()
	e.apply(shortStepTimeout.ReplaceAllString(rollout, "stepTimeout: 1h"))
	e.Await("t", `select exists (select from steps where written and finished_at is null)`)
	e.apply(rollout)
}

// startAndAwaitWorker is for a run whose readyTimeout is shorter than a worker may need to start.
func (e *environment) startAndAwaitWorker() {
	e.start()
	e.Await("t", `select exists (select from cluster_states)`)
}

func (e *environment) abort(name string) {
	e.t.Helper()
	_, err := e.store.Abort(e.t.Context(), "tester", name)
	testenv.Must(e.t, err)
}

// rollout is a Rollout of every cluster to the first policy, with more of its spec.
func rollout(name, more string) string {
	text := "kind: Rollout\nmetadata: {name: " + name + "}\nspec:" + more
	if !strings.Contains(more, "\n  target:") {
		text += "\n  target: {policies: [$F/platform]}"
	}
	if !strings.Contains(more, "\n  clusters:") && !strings.Contains(more, "\n  selectors:") {
		text += "\n  selectors: [$ALL]"
	}
	return text
}

// awaitEnd waits for a rollout's latest run to end, and expects a state and part of a reason.
func (e *environment) awaitEnd(name string, state plan.RunState, reason string) {
	e.t.Helper()
	var status store.Status
	defer func() {
		if e.t.Failed() {
			e.t.Logf("status %+v\n%s", status, strings.Join(e.Lines(`select run, cluster, state, reason from job_history order by job_id limit 40`), "\n"))
		}
	}()
	testenv.Await(e.t, name+" to end", func() bool {
		status = e.status(name)
		return status.State.Final()
	})
	if status.State != state || !strings.Contains(status.Reason, e.expand(reason)) {
		e.t.Fatalf("%s ended %s (%s), want %s (%s)", name, status.State, status.Reason, state, reason)
	}
}

func (e *environment) status(name string) store.Status {
	e.t.Helper()
	status, err := e.store.Status(e.t.Context(), name, 0)
	testenv.Must(e.t, err)
	return status
}

func (e *environment) awaitReason(name, reason string) {
	e.t.Helper()
	testenv.Await(e.t, name+" to say: "+reason, func() bool { return strings.Contains(e.status(name).Reason, e.expand(reason)) })
}

const jobStates = `select split_part(cluster_name, '-', 2), state from job_history
	where rollout = $1 and run = (select max(run) from run_history where rollout = $1) order by 1`

func (e *environment) expectJobs(name, want string) {
	e.t.Helper()
	e.Expect(want, jobStates, name)
}

func (e *environment) awaitJobs(name, want string) {
	e.t.Helper()
	e.Await(want, jobStates, name)
}

func (e *environment) expectReason(cluster, part string) {
	e.t.Helper()
	got := e.Text(`select reason from job_history where cluster_name like '%-' || $1 order by job_id desc limit 1`, cluster)
	if !strings.Contains(got, e.expand(part)) {
		e.t.Fatalf("the reason for %s is %q, want %q in it", cluster, got, part)
	}
}

func (f ocmFixture) expectLabels(cluster, want string) {
	f.t.Helper()
	testenv.Equal(f.t, f.Labels(cluster), want)
}

func (f ocmFixture) expectNothingLeft() {
	f.t.Helper()
	testenv.Equal(f.t, f.Leftovers(), nil)
	f.Expect("", `select kind, name from copied_resources where deleted_at is null`)
}

func named(name string, spoke sim.Spoke) sim.Spoke {
	spoke.Name = name
	return spoke
}
