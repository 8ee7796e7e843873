package scheduler

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/internal/testenv/harness"
	"github.com/refit-fleet/refit/store"
	"github.com/refit-fleet/refit/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const stepDuration = 30 * time.Minute

var twoSteps = []string{"control plane", "workers"}

// fixture is an installation on an injected clock. The worker runs by itself; the
// test makes each scheduler pass, so that it knows when nothing more will happen.
type fixture struct {
	testenv.Database
	*testenv.FakeDriver
	t          testing.TB
	scheduler  *scheduler
	store      *store.Store
	now        time.Time
	stopWorker func()
}

func at(text string) time.Time {
	parsed, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		panic(err)
	}
	return parsed
}

// clusters takes "SOURCE/NAME KEY=VALUE...". Each is on 1.32.9.
func clusters(lines ...string) (all []fleet.Cluster) {
	for _, line := range lines {
		words := strings.Fields(line)
		cluster := fleet.Cluster{Version: "1.32.9", Labels: map[string]string{}}
		cluster.Source, cluster.Name, _ = strings.Cut(words[0], "/")
		for _, pair := range words[1:] {
			key, value, _ := strings.Cut(pair, "=")
			cluster.Labels[key] = value
		}
		all = append(all, cluster)
	}
	return all
}

func install(t testing.TB) (testenv.Database, Config) {
	db := harness.NewDatabase(t)
	return db, connect(t, db)
}

func connect(t testing.TB, db testenv.Database) Config {
	log := testenv.Log(t)
	opened, connected := harness.Connect(t, db.URL, testenv.NATS(t).ClientURL(), log)
	return Config{Store: opened, Queue: connected, Log: log}
}

func newFixture(t *testing.T, start string, fleet []fleet.Cluster) *fixture {
	t.Parallel()
	db, config := install(t)
	return startFixture(t, db, config, start, fleet)
}

func startFixture(t *testing.T, db testenv.Database, config Config, start string, fleet []fleet.Cluster) *fixture {
	config.Redispatch = time.Hour
	f := &fixture{Database: db, FakeDriver: testenv.NewFakeDriver(at(start), twoSteps, stepDuration, fleet), t: t, store: config.Store,
		scheduler: &scheduler{Config: config, channel: config.Queue.Internal(config.Store.Installation())}}
	db.StopClock()
	testenv.Must(t, f.scheduler.channel.EnsureTasks(t.Context()))
	f.setTime(at(start))
	f.apply(`Source hub {driver: capi}`)
	f.startWorker()
	return f
}

func (f *fixture) startWorker() {
	f.stopWorker = harness.Background(f.t, func(ctx context.Context) error {
		return worker.Run(ctx, worker.Config{Store: f.store, Queue: f.scheduler.Queue, Log: f.scheduler.Log, Drivers: f.FakeDriver, Inventory: 40 * time.Millisecond})
	})
}

// recover has the next pass queue again what a stopped worker held.
func (f *fixture) recover() { f.scheduler.recoveredAt = time.Time{} }

func (f *fixture) apply(documents ...string) { harness.Apply(f.t, f.store, "tester", documents...) }

func (f *fixture) setTime(now time.Time) {
	f.now = now
	f.SetClock(now)
	f.SetTime(now)
}

// runUntilIdle makes scheduler passes until nothing more happens at the present time.
func (f *fixture) runUntilIdle() {
	f.t.Helper()
	for before := ""; ; {
		testenv.Must(f.t, f.scheduler.pass(f.t.Context()))
		f.Await("t", testenv.AtRest, stepDuration)
		after := f.Text(`select (select count(*) from events), array(select verified_at from sources order by name)`)
		if after == before {
			return
		}
		before = after
	}
}

// advanceTo moves the clock to a time. It stops at each moment on the way when something
// is due, and lets that happen.
func (f *fixture) advanceTo(text string) {
	f.t.Helper()
	for end := at(text); ; {
		f.runUntilIdle()
		if !f.now.Before(end) {
			return
		}
		var next time.Time
		testenv.Must(f.t, f.QueryRow(f.t.Context(), `select min(at) from (
			select started_at + $1 from steps where finished_at is null
			union all select asleep_until from jobs where state = 'pending'
			union all select next_tick from rollouts
			union all select (soak ->> 'until')::timestamptz from runs where finished_at is null
			union all select c.since + ready_timeout from clusters c, runs r where c.unhealthy <> '' and r.soak is not null and r.finished_at is null
			union all select unready_at + ready_timeout from jobs j join runs r on r.id = j.run_id where j.state = 'running'
			union all select $2::timestamptz) moments (at) where at > refit.now()`, stepDuration, end).Scan(&next))
		f.setTime(next)
	}
}

func (f *fixture) setUnhealthy(id, reason string) {
	f.SetUnhealthy(id, reason)
	f.Await(reason, `select reason from cluster_states where cluster = $1`, id)
}

func (f *fixture) approve(rollout, stage string) {
	_, _, err := f.store.Approve(f.t.Context(), "tester", rollout, stage, "")
	testenv.Must(f.t, err)
}

// expectStarts compares "NAME DAY TIME" for each step of a rollout, in order of time.
func (f *fixture) expectStarts(rollout, want string) {
	f.t.Helper()
	f.Expect(want, `select split_part(cluster, '/', 2), to_char(started_at at time zone 'UTC', 'DD HH24:MI') from step_history
		where rollout = $1 order by started_at, cluster`, rollout)
}

func (f *fixture) expectWhy(rollout, cluster, want string) {
	f.t.Helper()
	turns, _, err := f.store.Forecast(f.t.Context(), rollout)
	for _, turn := range turns {
		if got := turn.Reason + " until " + turn.Until.UTC().Format("02 15:04"); turn.Cluster == cluster && !strings.Contains(got, want) {
			f.t.Fatalf("%s: got %q, want %q", cluster, got, want)
		} else if turn.Cluster == cluster {
			return
		}
	}
	f.t.Fatal(errors.Join(errors.New(cluster+" has no turn"), err))
}
