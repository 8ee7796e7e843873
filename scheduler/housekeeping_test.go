package scheduler

import (
	"context"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/internal/testenv/harness"
	"github.com/refit-fleet/refit/messages/queue"
)

// request records an ad-hoc request for a cluster, and returns the state that its sender is told.
func (f *fixture) request(id, cluster, version string) string {
	f.t.Helper()
	ticket := testenv.Unique("ticket")
	body := `{"id": "` + id + `", "clusters": ["` + cluster + `"], "target": {"version": "` + version + `"}}`
	testenv.Must(f.t, f.scheduler.recordTogether(f.t.Context(), []queue.ReceivedRequest{{Requester: "ci", Ticket: ticket, Body: []byte(body)}}))
	status, err := f.store.RequestStatus(f.t.Context(), id, ticket)
	testenv.Must(f.t, err)
	return status.State
}

func TestOldRequestsLeaveStatusAndAreStillNeverRunTwice(t *testing.T) {
	f := newFixture(t, "2027-01-04 00:00", clusters("hub/a", "hub/b", "hub/c", "hub/d"))
	for id, cluster := range map[string]string{"old": "a", "needed": "b", "adopted": "c", "left": "d"} {
		f.request(id, cluster, "1.33.4")
	}
	testenv.Equal(t, f.request("bad", "a", "none"), "rejected")
	f.advanceTo("2027-01-04 03:00")
	f.apply(`Rollout later {clusters: [b], target: {version: 1.33.4}, dependsOn: [{name: needed}]}`, `Rollout adopted {clusters: [c, d], target: {version: 1.33.4}}`)
	f.Do(`insert into ledger (run_id, source, hub_uid, api_version, kind, resource, namespace, name, kept)
		select id, 'hub', 'hub', 'v1', 'ConfigMap', 'configmaps', 'fleet', 'copy', true from runs where rollout = 'left'`)
	f.advanceTo("2027-01-10 00:00")
	f.request("recent", "a", "1.33.5")
	f.advanceTo("2027-01-12 00:00")
	history := f.Lines(everyView + ` order by 1, 2`)

	f.scheduler.Tick = time.Millisecond
	stop := harness.Background(t, func(ctx context.Context) error {
		f.scheduler.housekeep(ctx)
		return nil
	})
	f.Await("adopted, later, left, needed, recent", `select name from rollouts order by 1`)
	stop()
	f.Expect("recent", `select request from receipts`)
	f.Expect("recent", `select distinct rollout from tasks join runs on runs.id = run_id`)
	f.Expect("adopted, old", `select id from requests where jsonb_typeof(body) <> 'object' order by 1`)
	testenv.Equal(t, f.Lines(everyView+` order by 1, 2`), history)

	testenv.Equal(t, f.request("old", "a", "1.33.4"), "succeeded")
	testenv.Equal(t, f.request("old", "b", "1.33.4"), "rejected")
	f.Expect("1", `select count(*) from run_history where rollout = 'old'`)
}
