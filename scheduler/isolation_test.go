package scheduler

import (
	"strings"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/messages/queue"
)

func TestOneRunsErrorShowsOnThatRunAndHoldsUpNoOther(t *testing.T) {
	for name, fault := range map[string]struct{ cause, cure, shown string }{
		"the database refuses its admission": {
			cause: `alter table jobs add constraint refuses_a check (name <> 'a' or state = 'pending')`,
			cure:  `alter table jobs drop constraint refuses_a`,
			shown: "refuses_a",
		},
		"its spec cannot be decoded": {
			cause: `update runs set spec = spec || '{"all": "yes"}' where rollout = 'broken'`,
			cure:  `update runs set spec = spec || '{"all": false}' where rollout = 'broken'`,
			shown: "read the run's spec",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "2027-01-04 00:00", clusters("hub/a", "hub/b"))
			f.apply(`Rollout broken {clusters: [a], target: {version: 1.33.4}}`, `Rollout sound {clusters: [b], target: {version: 1.33.4}}`)
			f.Do(fault.cause)
			passUntil := func(what, query string) {
				testenv.Await(t, what, func() bool {
					f.scheduler.recoveredAt = time.Time{}
					_ = f.scheduler.pass(t.Context()) // it reports the broken run's error each time
					return f.Text(query) == "t"
				})
			}
			passUntil("the sound run's step", `select count(*) = 1 from steps where written`)
			passUntil("the broken run's error", `select scheduling_error <> '' from runs where rollout = 'broken'`)
			status, err := f.store.Status(t.Context(), "broken", 0)
			testenv.Must(t, err)
			testenv.Equal(t, status.ReasonCode, plan.ReasonSchedulingError)
			testenv.Contains(t, status.Reason, fault.shown)

			// Lost work is still recovered.
			f.stopWorker()
			f.startWorker()
			passUntil("the takeover", `select attempts = 2 from job_history where rollout = 'sound'`)

			f.Do(fault.cure)
			f.advanceTo("2027-01-04 02:00")
			f.Expect("broken succeeded, sound succeeded", `select rollout, state from run_history order by 1`)
		})
	}
}

func TestTwoStartedJobsOfOneClusterAreBothBlockedWhenItsCalendarClosesForGood(t *testing.T) {
	twice := clusters("hub/a", "again/a")
	twice[0].UID = "one"
	twice[1].UID = "one"
	f := newFixture(t, "2027-01-04 00:00", twice)
	f.apply(`Source again {driver: capi, context: hub}`, `Window elsewhere {selector: env=other, cron: "0 1 * * *", duration: 4h}`,
		`Rollout r {sources: [hub, again], all: true, target: {version: 1.33.4}, paused: true, strategy: {maxConcurrency: 2}}`)
	f.runUntilIdle()
	f.Do(`update jobs set started = true`)
	f.apply(`Rollout r {sources: [hub, again], all: true, target: {version: 1.33.4}, strategy: {maxConcurrency: 2}}`)
	f.advanceTo("2027-01-04 01:00")
	f.Expect("blocked calendar_closed, blocked calendar_closed", `select state, reason_code from job_history`)
}

func TestASurveyOutlastsAFullDiskThatLastsLongerThanItsReadyTimeout(t *testing.T) {
	f := newFixture(t, "2027-01-04 00:00", clusters("hub/a"))
	// A sequence counts the attempts, since it keeps its value when they are rolled back.
	f.Do(`create sequence attempts;
		create function fill() returns trigger language plpgsql as $$ begin
			if nextval('refit.attempts') <= 7 then raise exception 'could not extend file' using errcode = 'disk_full'; end if;
			return null;
		end $$;
		create trigger fill before insert on jobs execute function fill()`)
	f.apply(`Rollout r {all: true, target: {version: 1.33.4}, strategy: {readyTimeout: 1s}}`)
	f.advanceTo("2027-01-04 02:00")
	f.Expect("succeeded", `select state from run_history`)
}

func TestARequestThatTheDatabaseRefusesHoldsUpNoOtherOfItsBatch(t *testing.T) {
	f := newFixture(t, "2027-01-04 00:00", clusters("hub/a"))
	f.Do(`alter table requests add check (id <> 'refused')`)
	var batch []queue.ReceivedRequest
	for _, id := range []string{"first", "refused", "Malformed", "last"} {
		batch = append(batch, queue.ReceivedRequest{Requester: strings.ToLower(id), Body: []byte(`{"id": "` + id + `", "clusters": ["a"], "target": {"version": "1.33.4"}}`)})
	}
	var again []bool
	for _, failure := range f.scheduler.recordRequests(t.Context(), batch) {
		again = append(again, failure != nil)
	}
	testenv.Equal(t, again, []bool{false, true, false, false})
	f.Expect("first first, last last", `select rollout, requested_by from runs order by id`)
	f.Expect("malformed", `select actor from event_log where type = 'request.rejected'`)
}
