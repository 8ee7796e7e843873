package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/internal/testenv/harness"
	"github.com/refit-fleet/refit/scheduler"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const stepTakes = time.Hour

// installation is a database, NATS and a scheduler, with clusters c0, c1 and so on.
// Their one step lasts until finishSteps is called.
type installation struct {
	testenv.Database
	t      *testing.T
	fleet  *testenv.FakeDriver
	now    time.Time
	config Config
}

func newInstallation(t *testing.T, size int) *installation {
	t.Parallel()
	var clusters []fleet.Cluster
	for i := range size {
		clusters = append(clusters, fleet.Cluster{Ref: fleet.Ref{Source: "hub", Name: fmt.Sprint("c", i)}, Version: "1.32.9"})
	}
	in := &installation{Database: harness.NewDatabase(t), t: t, now: time.Now()}
	in.fleet = testenv.NewFakeDriver(in.now, []string{"upgrade"}, stepTakes, clusters)
	log := testenv.Log(t)
	db, nats := harness.Connect(t, in.URL, testenv.NATS(t).ClientURL(), log)
	in.config = Config{Store: db, Queue: nats, Log: log, Drivers: in.fleet, Lease: 6 * time.Second, Inventory: 100 * time.Millisecond}
	harness.Background(t, func(ctx context.Context) error {
		return scheduler.Run(ctx, scheduler.Config{Store: db, Queue: nats, Log: log, Tick: 50 * time.Millisecond})
	})
	in.apply(`Source hub {driver: capi}`)
	return in
}

func (in *installation) apply(documents ...string) {
	harness.Apply(in.t, in.config.Store, "tester", documents...)
}

func (in *installation) startWorker(config Config) (stop func()) {
	return harness.Background(in.t, func(ctx context.Context) error { return Run(ctx, config) })
}

func (in *installation) finishSteps() {
	in.now = in.now.Add(stepTakes)
	in.fleet.SetTime(in.now)
}

// network is one worker's way to the hub, which a test can cut.
type network struct {
	Opener
	cut atomic.Bool
}

func (n *network) Open(name string, source spec.Source) (driver.Driver, error) {
	opened, err := n.Opener.Open(name, source)
	return networkDriver{opened, n}, err
}

type networkDriver struct {
	driver.Driver
	network *network
}

var errNoRoute = errors.New("no route to host")

func (d networkDriver) Identity(ctx context.Context) (string, error) {
	if d.network.cut.Load() {
		return "", errNoRoute
	}
	return d.Driver.Identity(ctx)
}

func (d networkDriver) Observe(ctx context.Context, job driver.Job) (fleet.Observation, error) {
	if d.network.cut.Load() {
		return fleet.Observation{}, errNoRoute
	}
	return d.Driver.Observe(ctx, job)
}

// startWorkerOnNetwork starts a worker whose way to the hub can be cut.
func (in *installation) startWorkerOnNetwork(cut bool) *network {
	own := &network{Opener: in.fleet}
	own.cut.Store(cut)
	config := in.config
	config.Drivers = own
	in.startWorker(config)
	return own
}

func TestAWorkerThatLosesItsHubHandsItsJobsToAPeerThatHasIt(t *testing.T) {
	in := newInstallation(t, 3)
	first := in.startWorkerOnNetwork(false)
	in.apply(`Rollout r {all: true, target: {version: 1.33.4}, strategy: {maxConcurrency: 3}}`)
	in.Await("3", `select count(*) from steps where written`)

	in.startWorker(in.config)
	first.cut.Store(true)
	in.finishSteps()
	in.Await("succeeded 3", `select state, upgraded from run_history`)
	in.Expect("2 2", `select min(attempts), max(attempts) from job_history`)
}

func TestAWorkerThatCannotReachTheHubTakesNothingFromAPeerUntilItCan(t *testing.T) {
	in := newInstallation(t, 20)
	stopPeer := in.startWorker(in.config)
	in.Await("1", `select count(*) from workers where reaches_hub`)
	second := in.startWorkerOnNetwork(true)
	in.Await("2", `select count(*) from workers`)

	in.apply(`Rollout r {all: true, target: {version: 1.33.4}, strategy: {maxConcurrency: 20}}`)
	in.Await("20", `select count(*) from steps where written`)
	in.Expect("1", `select max(attempts) from job_history`)

	second.cut.Store(false)
	in.Await("2", `select count(*) from workers where reaches_hub`)
	stopPeer()
	in.finishSteps()
	in.Await("succeeded 20", `select state, upgraded from run_history`)
}

func TestAWorkerWithNoPeerKeepsItsSourceAndShowsTheHubsError(t *testing.T) {
	in := newInstallation(t, 1)
	in.startWorkerOnNetwork(true)
	in.apply(`Rollout r {all: true, target: {version: 1.33.4}, strategy: {readyTimeout: 3s}}`)
	in.Await("failed survey_failed", `select state, reason_code from run_history`)
	testenv.Contains(t, in.Text(`select reason from run_history`), errNoRoute.Error())
}

func TestAWorkerThatIsLimitedToARolloutTakesNoOtherWork(t *testing.T) {
	in := newInstallation(t, 2)
	stopGeneral := in.startWorker(in.config)
	in.apply(`Rollout theirs {clusters: [c0], target: {version: 1.33.4}}`)
	in.Await("1", `select count(*) from steps where written`)
	stopGeneral()
	in.apply(`Rollout unsurveyed {clusters: [c0], target: {version: 1.33.4}}`)
	in.Await("queued", `select state from job_history`)

	limited := in.config
	limited.Rollouts = []string{"own"}
	in.startWorker(limited)
	in.apply(`Rollout own {clusters: [c1], target: {version: 1.33.4}}`)
	in.Await("2", `select count(*) from steps where written`)
	in.finishSteps()
	in.Await("succeeded", `select state from run_history where rollout = 'own'`)
	in.Expect("theirs queued 1", `select rollout, state, attempts from job_history where rollout <> 'own'`)

	in.startWorker(in.config)
	in.Await("3", `select count(*) from run_history where state = 'succeeded'`)
}

func TestAJobWhoseRecordIsRefusedForGoodFailsAndFreesItsSlot(t *testing.T) {
	for name, constraint := range map[string]string{
		"its step is refused":    `alter table steps add check (job_id <> 1)`,
		"its verdict is refused": `alter table jobs add check (id <> 1 or verdict is null or finished_at is not null)`,
	} {
		t.Run(name, func(t *testing.T) {
			in := newInstallation(t, 2)
			in.Do(constraint)
			in.startWorker(in.config)
			in.apply(`Rollout r {all: true, target: {version: 1.33.4}, strategy: {maxConcurrency: 1, maxFailures: 1}}`)
			testenv.Await(t, "the run's end", func() bool {
				in.finishSteps()
				return in.Text(`select state from run_history`) == "partial"
			})
			in.Expect("failed database_error, upgraded -", `select state, reason_code from job_history order by job_id`)
		})
	}
}
