package scheduler

import (
	"testing"

	"github.com/refit-fleet/refit/internal/testenv"
)

func TestSpreadAndSourceLimitsHoldAcrossRuns(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a pair=1", "hub/b pair=1", "hub/c pair=2", "hub/d pair=2", "small/x", "small/y", "small/z"))
	th.apply(`Source small {driver: capi, maxConcurrency: 1}`, `Rollout first {sources: [hub, small], clusters: [a, x], target: {version: 1.33.4}, strategy: {maxConcurrency: 9}}`)
	th.playUntil("2027-01-04 09:10")
	th.apply(`Rollout r {sources: [hub, small], clusters: [b, c, d, y, z], target: {version: 1.33.4},
		strategy: {maxConcurrency: 9, mode: Rolling, spread: [{label: pair, max: 1}]}}`)
	th.settle()
	th.expectWhy("r", "hub/b", "spread allows 1 under way with pair=1")
	th.expectWhy("r", "small/y", "source small has its maxConcurrency of 1 under way")
	th.playUntil("2027-01-05 00:00")
	th.Expect("b 10:00, c 09:10, d 10:10, y 10:00, z 11:00",
		`select cluster_name, to_char(started_at at time zone 'UTC', 'HH24:MI') from job_history where rollout = 'r' order by 1`)
}

func TestAClusterLeftMovingHoldsItsPartnerBackAndNotItself(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a pair=1", "hub/b pair=1"))
	th.apply(upgradeAll + `, strategy: {maxConcurrency: 2, spread: [{label: pair, max: 1}]}}`)
	th.settle()
	th.SetFailure("hub/a", "a drain is stuck")
	th.SetMoving("hub/a", true)
	th.playUntil("2027-01-04 12:00")
	th.SetFailure("hub/a", "")
	_, err := th.store.Retry(t.Context(), "tester", "r")
	testenv.Must(t, err)
	th.playUntil("2027-01-04 15:00")
	th.Expect("a upgraded, b pending", `select cluster_name, state from job_history where run = 2 order by 1`)
	th.expectWhy("r", "hub/b", "spread allows 1 under way with pair=1, and hub/a was left moving")
	th.SetMoving("hub/a", false)
	th.Await("0", `select count(*) from moving`)
	th.playUntil("2027-01-05 00:00")
	th.Expect("failed, succeeded", `select state from run_history order by run`)
}

// leaveMoving has a job fail on a cluster that does not settle. It takes until noon.
func (th *theatre) leaveMoving(id string) {
	th.apply(`Rollout first {sources: [hub], clusters: [` + id + `], target: {version: 1.33.3}}`)
	th.settle()
	th.SetFailure(id, "a drain is stuck")
	th.SetMoving(id, true)
	th.playUntil("2027-01-04 12:00")
	th.SetFailure(id, "")
}

func TestAClusterLeftMovingCountsUnderItsPresentLabels(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a pair=1", "hub/b pair=1", "hub/c pair=2"))
	th.leaveMoving("hub/a")
	th.SetLabels("hub/a", map[string]string{"pair": "2"})
	th.Await("2", `select labels ->> 'pair' from cluster_states where cluster = 'hub/a'`)
	th.apply(`Rollout r {clusters: [b, c], target: {version: 1.33.4}, strategy: {maxConcurrency: 2, spread: [{label: pair, max: 1}]}}`)
	th.settle()
	th.expectStarts("r", "b 04 12:00")
}

func TestAClusterLeftMovingIsItselfThroughAnySource(t *testing.T) {
	listedTwice := clusters("hub/a pair=1", "twin/a pair=1")
	listedTwice[0].UID, listedTwice[1].UID = "a", "a"
	th := newTheatre(t, "2027-01-04 09:00", listedTwice)
	th.leaveMoving("hub/a")
	th.apply(`Source twin {driver: capi, context: hub}`,
		`Rollout r {sources: [twin], all: true, target: {version: 1.33.4}, strategy: {spread: [{label: pair, max: 1}]}}`)
	th.settle()
	th.expectStarts("r", "a 04 12:00")
}

func TestAClusterLeftMovingIsCountedOnceWhenItIsReleasedAgain(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a pair=1", "hub/b pair=1", "hub/c pair=1"))
	th.leaveMoving("hub/a")
	th.apply(upgradeAll + `, strategy: {maxConcurrency: 3, spread: [{label: pair, max: 2}]}}`)
	th.settle()
	th.expectStarts("r", "a 04 12:00, b 04 12:00")
}

func TestAJobThatStandsDownWhileItsClusterMovesCountsAgainstSpread(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a pair=1 own=yes", "hub/b pair=1"))
	th.apply(upgradeAll + `, strategy: {maxConcurrency: 2, spread: [{label: pair, max: 1}]}}`)
	th.settle()
	th.SetMoving("hub/a", true)
	th.apply(`Freeze incident {selector: own=yes, from: 2027-01-04, until: 2027-01-04}`)
	th.playUntil("2027-01-05 00:10")
	th.expectStarts("r", "a 04 09:00, a 05 00:00")
}

func TestTwoRunsMayGiveUpOnOneClusterAtOnce(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a"))
	th.apply(`Rollout first {all: true, target: {version: 1.33.3}}`)
	th.settle()
	testenv.Must(t, th.store.SetPaused(t.Context(), "tester", "first", true))
	th.playUntil("2027-01-04 09:40")
	th.apply(upgradeAll + `}`)
	th.settle()
	th.stopWorker()
	for _, rollout := range []string{"first", "r"} {
		_, err := th.store.Abort(t.Context(), "tester", rollout)
		testenv.Must(t, err)
	}
	testenv.Must(t, th.scheduler.pass(t.Context()))
	th.Expect("queued t, queued t", `select state, started from jobs`)
	th.Do(`update jobs set waiting_since = now() - interval '2 days', dispatched_at = now() - interval '1 day'`) // by the real clock
	testenv.Must(t, th.scheduler.pass(t.Context()))
	th.Expect("cancelled, cancelled", `select state from job_history`)
	th.Expect("hub/a", `select cluster from moving`)
}
