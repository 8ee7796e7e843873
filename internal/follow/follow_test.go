package follow

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/internal/testenv/harness"
	"github.com/refit-fleet/refit/store"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestPollingSlowsForALargeRunAndQuickensNearItsEnd(t *testing.T) {
	midRun := store.Status{State: plan.RunRunning, Counts: map[plan.JobState]int{plan.Pending: 3}}
	lastBatch := store.Status{State: plan.RunRunning, Counts: map[plan.JobState]int{plan.Running: 3}}
	for name, c := range map[string]struct {
		status     store.Status
		took, want time.Duration
	}{
		"a quick read":                  {midRun, time.Millisecond, 250 * time.Millisecond},
		"a slow read":                   {midRun, 6 * time.Millisecond, 600 * time.Millisecond},
		"a very slow read":              {midRun, 80 * time.Millisecond, time.Second},
		"a slow read in the last batch": {lastBatch, 6 * time.Millisecond, 125 * time.Millisecond},
		"a run that is cleaning up":     {store.Status{State: plan.RunCleaning}, time.Millisecond, 25 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) { testenv.Equal(t, nextPoll([]store.Status{c.status}, c.took), c.want) })
	}
}

func TestFollowingOutlastsAFailingDatabaseAndReturnsWhatItLastSaw(t *testing.T) {
	db := testenv.NewDatabase(t)
	opened, err := store.Open(t.Context(), db.URL)
	testenv.Must(t, err)
	t.Cleanup(opened.Close)
	harness.Apply(t, opened, "tester", `Source hub {driver: capi}`, `Rollout r {all: true, target: {version: 1.33.4}}`)
	db.Do(`alter table runs rename to unreadable`)

	var logged testenv.Buffer
	service := &api.Service{OpenStore: func(context.Context) (*store.Store, error) { return opened, nil }}
	follower := Follower{Caller: api.Local{Service: service, Who: control.Reader()}, Log: slog.New(slog.NewTextHandler(&logged, nil))}
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Timeout)
	defer cancel()
	result := make(chan []store.Status)
	go func() {
		last, _ := follower.Runs(ctx, []control.Run{{Rollout: "r", Number: 1}}, func([]store.Status) { cancel() })
		result <- last
	}()
	testenv.Await(t, "the failure to be logged", func() bool { return logged.String() != "" })
	db.Do(`alter table unreadable rename to runs`)

	last := <-result
	testenv.Equal(t, len(last), 1)
	testenv.Equal(t, last[0].State, plan.RunPlanning)
	testenv.Equal(t, strings.Count(logged.String(), "still trying"), 1)
}
