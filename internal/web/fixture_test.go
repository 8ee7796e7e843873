package web

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/access"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/internal/testenv/harness"
	"github.com/refit-fleet/refit/scheduler"
	"github.com/refit-fleet/refit/store"
	"github.com/refit-fleet/refit/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const stepTakes = 30 * time.Minute

var adminLink = access.Link{Secret: "the-secret-of-the-link", User: "kim"}

// friday is when every fixture begins.
var friday = time.Date(2027, 1, 8, 20, 0, 0, 0, time.UTC)

// fixture is a dashboard on a real scheduler and worker, with a fleet and a clock that the test moves.
type fixture struct {
	testenv.Database
	*testenv.FakeDriver
	t     testing.TB
	store *store.Store
	site  *httptest.Server
	now   time.Time
	// stop ends the scheduler and the worker.
	stop func()
}

func newFixture(t testing.TB, guard access.Config, clusters []fleet.Cluster) *fixture {
	db, log := harness.NewDatabase(t), testenv.Log(t)
	opened, messages := harness.Connect(t, db.URL, testenv.NATS(t).ClientURL(), log)
	db.StopClock()
	db.SetClock(friday)
	s := &fixture{Database: db, t: t, store: opened, now: friday, site: httptest.NewServer(access.Guard(guard, opened, log, New(opened, log))),
		FakeDriver: testenv.NewFakeDriver(friday, []string{"control plane", "workers"}, stepTakes, clusters)}
	t.Cleanup(s.site.Close)

	stopScheduler := harness.Background(t, func(ctx context.Context) error {
		return scheduler.Run(ctx, scheduler.Config{Store: opened, Queue: messages, Log: log, Tick: 50 * time.Millisecond})
	})
	stopWorker := harness.Background(t, func(ctx context.Context) error {
		return worker.Run(ctx, worker.Config{Store: opened, Queue: messages, Log: log, Drivers: s.FakeDriver, Capacity: 2000, Inventory: 200 * time.Millisecond})
	})
	s.stop = func() {
		stopScheduler()
		stopWorker()
	}
	return s
}

func (s *fixture) apply(documents ...string) {
	harness.Apply(s.t, s.store, "ops", documents...)
	s.settle()
}

// settle returns once every live run has a batch under way, or waits for the calendar or an approval.
func (s *fixture) settle() {
	s.t.Helper()
	s.Await("t", testenv.AtRest+` and not exists (select from jobs where state = 'pending' and asleep_until <= refit.now())
		and not exists (select from runs r where finished_at is null and not asked
			and not exists (select from jobs where run_id = r.id and state = 'running')
			and (select bool_and(asleep_until is not null) from jobs where run_id = r.id and state = 'pending' and stage = r.opened) is not true)`, stepTakes)
}

func (s *fixture) pass(time time.Duration) {
	s.now = s.now.Add(time)
	s.SetClock(s.now)
	s.SetTime(s.now)
}

// play lets so many steps' time pass.
func (s *fixture) play(steps int) {
	s.t.Helper()
	for range steps {
		s.pass(stepTakes)
		s.settle()
	}
}

// newRunningFixture is a fleet of any size in the middle of a staged run, with something of everything that the pages show.
func newRunningFixture(t testing.TB, size int) *fixture {
	clusters := make([]fleet.Cluster, size)
	for i := range clusters {
		region := []string{"eu", "us", "eu", "ap", "eu", "us"}[i%6]
		clusters[i] = fleet.Cluster{Ref: fleet.Ref{Source: region, Namespace: "fleet", Name: fmt.Sprintf("edge-%0*d", len(fmt.Sprint(size)), i+1)},
			Version: []string{"1.32.9", "1.32.9", "1.32.7", "1.32.9", "1.33.4", "1.32.9", "1.32.7"}[i%7],
			Labels: map[string]string{"env": []string{"staging", "prod", "prod", "prod", "prod"}[i%5], "region": region, "tier": fmt.Sprint(i % 3),
				"cloud": "metal", "site": fmt.Sprint("site-", i/4), "cluster.x-k8s.io/cluster-name": fmt.Sprint("edge-", i+1)}}
		if i%499 == 25 {
			clusters[i].Version, clusters[i].Unhealthy = "", "its control plane is not available"
		}
	}
	s := newFixture(t, access.Config{Link: &adminLink}, clusters)
	for i, cluster := range clusters {
		if i%331 == 2 {
			s.SetFailure(cluster.ID(), "Machine "+cluster.Name+"-md-0-x7k2p cannot be drained: a PodDisruptionBudget allows no disruption")
		} else if i%997 == 8 {
			s.SetFailure(cluster.ID(), "admission webhook denied the request: the image for v1.33.4 is not in this site's mirror")
		}
	}
	s.apply(`Source eu {driver: capi}`, `Source us {driver: capi}`, `Source ap {driver: kkp}`,
		`Window eu-nights {selector: "region=eu,env=prod", cron: "0 23 * * *", duration: 6h, timeZone: Europe/Berlin, finishBy: true}`,
		`Window us-nights {selector: "region=us,env=prod", cron: "0 22 * * FRI,SAT", duration: 6h, timeZone: America/New_York}`,
		`Window elsewhere {always: true}`,
		`Freeze launch {selector: "region=ap,env=prod", from: "2027-01-08T22:00:00Z", until: "2027-01-09T08:00:00Z", reason: product launch}`,
		`Freeze quarter-end {from: 2027-01-27, until: 2027-02-01, reason: closing the books, allow: {changes: [patch]}}`,
		`Rollout weekly-patches {sources: [eu, us], all: true, target: {version: 1.33.5}, schedule: {cron: "0 9 * * MON", timeZone: Europe/Berlin}}`,
		fmt.Sprintf(`Rollout lab-patch {sources: [eu], clusters: [%s], target: {version: 1.32.9}}`, clusters[6].Name))
	s.play(2)
	s.apply(fmt.Sprintf(`Rollout k8s-1-33 {sources: [eu, us, ap], all: true, target: {version: 1.33.4}, changeRef: CHG-4711,
		strategy: {canaries: [%s], maxConcurrency: 10%%, maxFailures: 10%%},
		stages: [{name: staging, selector: env=staging}, {name: production, approveBefore: true}]}`, clusters[0].Name))
	_, _, err := s.store.Approve(t.Context(), "ops", "k8s-1-33", "production", "")
	testenv.Must(t, err)
	s.play(13)
	s.stop()
	// The catalog comes last, so that it changes no route.
	harness.Apply(t, s.store, "ops", `Catalog stable {versions: [{version: 1.32.9, endOfSupport: 2026-12-31}, {version: 1.33.1, endOfSupport: 2027-06-28}]}`)
	s.Do(`insert into workers (id, source, expires_at) select 'scenery-' || name, name, now() + interval '1h' from sources;
		update sources set observed_at = observed_at - interval '47m' where name = 'ap';
		insert into ledger (run_id, source, hub_uid, api_version, kind, resource, namespace, name, kept, fault)
		select 1, 'eu', 'eu', 'v1', 'VSphereMachineTemplate', '', 'fleet', 'edge-07-' || name, kept, fault from (values ('cp-3f9a1c', false, 'still in use'),
			('md-0-3f9a1c', false, 'vspheremachinetemplates is forbidden: User "refit" cannot delete it'), ('md-1-3f9a1c', true, '')) left_over (name, kept, fault);
		analyze`)
	return s
}

// named makes clusters of the source hub, on 1.32.9. A name may be followed by a space and the value of its label env.
func named(names ...string) (clusters []fleet.Cluster) {
	for _, text := range names {
		name, env, _ := strings.Cut(text, " ")
		clusters = append(clusters, fleet.Cluster{Ref: fleet.Ref{Source: "hub", Name: name}, Version: "1.32.9", Labels: map[string]string{"env": env}})
	}
	return clusters
}

// everyPage is by the name of its picture.
func (s *fixture) everyPage() map[string]string {
	return map[string]string{"fleet": "/", "runs": "/runs", "run": "/runs/k8s-1-33/1", "ended": "/runs/lab-patch", "clusters": "/clusters",
		"cluster":  clusterPath(s.Text(`select cluster from jobs where state = 'pending' and source = 'us' order by position desc limit 1`)),
		"failed":   clusterPath(s.Text(`select cluster from jobs where state = 'failed' order by position limit 1`)),
		"calendar": "/calendar", "leftovers": "/leftovers", "readiness": "/readiness?to=1.33",
		"approval": "/runs/k8s-1-33/1/approval", "jobs": "/runs/k8s-1-33/1/jobs?state=pending"}
}
