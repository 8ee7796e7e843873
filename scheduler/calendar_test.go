package scheduler

import (
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/testenv"
)

const upgradeAll = `Rollout r {all: true, target: {version: 1.33.4}`

func TestTheGateSeesACalendarEditedAMomentAgo(t *testing.T) {
	f := newFixture(t, "2027-01-04 09:00", clusters("hub/a", "hub/b"))
	f.apply(upgradeAll + `}`)
	f.runUntilIdle()
	f.apply(`Freeze incident {from: 2027-01-04, until: 2027-01-31}`)
	f.advanceTo("2027-01-05 12:00")
	f.expectStarts("r", "a 04 09:00")
	f.expectWhy("r", "hub/a", "freeze incident holds until 01 00:00")
	testenv.Must(t, f.store.Delete(t.Context(), "tester", "Freeze", "incident"))
	f.advanceTo("2027-01-06 00:00")
	f.expectStarts("r", "a 04 09:00, a 05 12:00, b 05 12:30, b 05 13:00")
}

func TestARepeatedHourStartsOnlyOneJob(t *testing.T) {
	f := newFixture(t, "2027-10-30 12:00", clusters("hub/a"))
	f.apply(`Window nightly {cron: "0 2 * * *", duration: 20m, timeZone: Europe/Berlin}`, upgradeAll+`, schedule: {cron: "0 2 * * *", timeZone: Europe/Berlin}}`)
	f.advanceTo("2027-10-31 12:00")
	f.expectStarts("r", "a 31 00:00")
	f.Expect("1 schedule 1", `select run, requested_by, total from run_history`)
	f.Expect("0", `select count(*) from event_log where type = 'schedule.skipped'`)
}

func TestAClosedWindowHoldsNobodyElseAndNoWindowBlocks(t *testing.T) {
	fleet := clusters("hub/a w=late", "hub/b w=now", "hub/c", "hub/d w=late")
	fleet[3].Version = "1.33.4"
	f := newFixture(t, "2027-01-04 09:00", fleet)
	f.apply(`Window late {selector: w=late, cron: "0 22 * * *", duration: 50m, finishBy: true}`, `Window now {selector: w=now, always: true}`, upgradeAll+`}`)
	f.advanceTo("2027-01-04 12:00")
	f.Expect("a pending, b upgraded, c blocked, d current", `select cluster_name, state from job_history order by 1`)
	f.advanceTo("2027-01-06 12:00")
	f.expectStarts("r", "b 04 09:00, b 04 09:30, a 04 22:00, a 05 22:00")
	f.Expect("partial", `select state from run_history`)
}

func TestTicksCollapseAreSkippedOrTakeOver(t *testing.T) {
	f := newFixture(t, "2027-01-04 09:10", clusters("hub/a w=open", "hub/b w=rare"))
	f.apply(`Window open {selector: w=open, always: true}`, `Window rare {selector: w=rare, cron: "@yearly", duration: 1h}`,
		upgradeAll+`, schedule: {cron: "0 * * * *"}}`)
	f.runUntilIdle()
	f.Expect("", `select run from run_history`)
	f.setTime(at("2027-01-04 14:40")) // five ticks pass with no scheduler
	f.advanceTo("2027-01-04 15:50")
	f.Expect("1 running", `select run, state from run_history`)
	f.Expect("schedule run 1 is still running", `select actor, detail ->> 'reason' from event_log where type = 'schedule.skipped'`)
	f.advanceTo("2027-01-04 16:00")
	f.Expect("1 partial 1 1, 2 running 0 0", `select run, state, upgraded, cancelled from run_history order by run`)
}

func TestASoakStartsAgainAndALastingFaultCounts(t *testing.T) {
	f := newFixture(t, "2027-01-04 09:00", clusters("hub/a env=staging", "hub/b env=staging", "hub/c"))
	f.apply(upgradeAll + `, strategy: {maxConcurrency: 2, maxFailures: 1, readyTimeout: 2h}, stages: [{name: staging, selector: env=staging, soak: 4h}]}`)
	f.advanceTo("2027-01-04 12:00")
	f.expectWhy("r", "hub/c", "stage staging is soaking until 04 14:00")
	f.setUnhealthy("hub/a", "etcd is down")
	f.advanceTo("2027-01-04 13:00")
	f.expectWhy("r", "hub/c", "hub/a is not: etcd is down")
	f.setUnhealthy("hub/a", "")
	f.advanceTo("2027-01-04 14:00")
	f.setUnhealthy("hub/b", "gone dark")
	f.advanceTo("2027-01-05 00:00")
	f.Expect("17:00", `select to_char(started_at at time zone 'UTC', 'HH24:MI') from job_history where cluster_name = 'c'`)
	f.Expect("hub/b", `select cluster from event_log where type = 'stage.soak_failed'`)
	f.Expect("partial 3", `select state, upgraded from run_history`)
}

func TestASoakTakesInEachInventoryThoughTheirTimesAreTheSame(t *testing.T) {
	f := newFixture(t, "2027-01-04 09:00", clusters("hub/a", "hub/b"))
	f.apply(upgradeAll + `, strategy: {canaries: [a], canarySoak: 4h}}`)
	f.advanceTo("2027-01-04 12:00")
	f.setUnhealthy("hub/a", "etcd is down")
	f.runUntilIdle()
	f.expectWhy("r", "hub/b", "hub/a is not: etcd is down")
	f.setUnhealthy("hub/a", "")
	f.runUntilIdle()
	f.expectWhy("r", "hub/b", "is soaking until 04 16:00")
}

func TestAPassEndsThoughInventoriesComeFasterThanASoakIsJudged(t *testing.T) {
	f := newFixture(t, "2027-01-04 09:00", clusters("hub/a", "hub/b"))
	f.apply(upgradeAll + `, strategy: {canaries: [a], canarySoak: 4h}}`)
	f.advanceTo("2027-01-04 12:00")
	f.stopWorker()
	f.Do(`create sequence judgements;
		create function record_inventory() returns trigger language plpgsql as $$ begin
			if nextval('refit.judgements') < 100 then update refit.sources set heard_at = clock_timestamp(); end if;
			return null;
		end $$;
		create trigger inventory after update of soak on runs for each row execute function record_inventory();
		update sources set heard_at = now()`)
	testenv.Must(t, f.scheduler.pass(t.Context()))
	f.Expect("1 t", `select last_value, is_called from judgements`)
}

func TestAFailedSoakSpendsTheStagesBudget(t *testing.T) {
	f := newFixture(t, "2027-01-04 09:00", clusters("hub/a", "hub/b"))
	f.apply(upgradeAll + `, strategy: {maxFailures: 5}, stages: [{name: first, size: 1, soak: 4h, maxFailures: 0}]}`)
	f.advanceTo("2027-01-04 11:00")
	f.setUnhealthy("hub/a", "crash loop")
	f.advanceTo("2027-01-05 00:00")
	f.Expect("failed 1 failed or timed out in stage first, and its maxFailures allows 0 1", `select state, reason, cancelled from run_history`)
}

func TestAnApprovalGuardsEvenAnEmptyStageAndHoldsForOnePlan(t *testing.T) {
	f := newFixture(t, "2027-01-04 09:00", clusters("hub/a"))
	stages := `, stages: [{name: gate, selector: typo=yes, approveBefore: true}]}`
	f.apply(upgradeAll + stages)
	f.advanceTo("2027-01-04 12:00")
	if _, _, err := f.store.Approve(t.Context(), "tester", "r", "gate", "sha256:other"); err == nil || !strings.Contains(err.Error(), "not sha256:other") {
		t.Fatalf("got %v", err)
	}
	f.approve("r", "gate")
	f.advanceTo("2027-01-04 15:00")
	f.apply(strings.Replace(upgradeAll, "1.33.4", "1.33.5", 1) + stages)
	f.advanceTo("2027-01-05 00:00")
	f.expectStarts("r", "a 04 12:00, a 04 12:30")
}

func TestPauseAllStopsEveryNewStep(t *testing.T) {
	f := newFixture(t, "2027-01-04 09:00", clusters("hub/a", "hub/b"))
	f.apply(`Rollout r {clusters: [a], target: {version: 1.33.4}}`, `Rollout other {clusters: [b], target: {version: 1.33.4}}`)
	f.runUntilIdle()
	testenv.Must(t, f.store.SetPaused(t.Context(), "tester", "", true))
	f.advanceTo("2027-01-05 00:00")
	f.Expect("2 2", `select count(*), count(finished_at) from step_history`)
}

func TestNeitherARetryNorANewRunSlipsPastAFailedSoak(t *testing.T) {
	f := newFixture(t, "2027-01-04 09:00", clusters("hub/a env=staging", "hub/b"))
	f.apply(upgradeAll + `, strategy: {readyTimeout: 2s}, stages: [{name: staging, selector: env=staging, soak: 4h}]}`)
	f.advanceTo("2027-01-04 11:00")
	f.setUnhealthy("hub/a", "crash loop")
	retry := func(until string) {
		f.advanceTo(until)
		_, err := f.store.Retry(t.Context(), "tester", "r")
		testenv.Must(t, err)
	}
	retry("2027-01-04 12:00")
	retry("2027-01-04 13:00")
	f.setUnhealthy("hub/a", "")
	f.advanceTo("2027-01-05 00:00")
	f.Expect("failed 0, failed 1, succeeded 0", `select state, skipped from run_history order by run`)
	f.expectStarts("r", "a 04 09:00, a 04 09:30, b 04 17:00, b 04 17:30")
}

func TestAnotherRunsStepRestartsASoakAndDoesNotFailIt(t *testing.T) {
	f := newFixture(t, "2027-01-04 09:00", clusters("hub/a env=staging", "hub/b"))
	f.apply(upgradeAll + `, stages: [{name: staging, selector: env=staging, soak: 4h}]}`)
	f.advanceTo("2027-01-04 11:00")
	f.apply(`Rollout patch {clusters: [a], target: {version: 1.33.5}}`)
	f.runUntilIdle()
	f.setUnhealthy("hub/a", "rebooting")
	f.advanceTo("2027-01-04 11:25")
	f.setUnhealthy("hub/a", "")
	f.advanceTo("2027-01-05 00:00")
	f.expectStarts("r", "a 04 09:00, a 04 09:30, b 04 16:00, b 04 16:30")
}

func TestAWaitingJobFollowsItsClustersLabels(t *testing.T) {
	f := newFixture(t, "2027-01-04 09:00", clusters("hub/a w=rare"))
	f.apply(`Window open {selector: w=open, always: true}`, `Window rare {selector: w=rare, cron: "@yearly", duration: 1h}`, upgradeAll+`}`)
	f.advanceTo("2027-01-04 11:00")
	f.SetLabels("hub/a", map[string]string{"w": "open"})
	f.advanceTo("2027-01-04 11:01")
	f.Expect("running", `select state from job_history`)
}
