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
	th.setMoving("hub/a", true)
	th.playUntil("2027-01-04 12:00")
	th.SetFailure("hub/a", "")
	_, err := th.store.Retry(t.Context(), "tester", "r")
	testenv.Must(t, err)
	th.playUntil("2027-01-04 15:00")
	th.Expect("a upgraded, b pending", `select cluster_name, state from job_history where run = 2 order by 1`)
	th.expectWhy("r", "hub/b", "spread allows 1 under way with pair=1")
	th.setMoving("hub/a", false)
	th.Await("0", `select count(*) from moving`)
	th.playUntil("2027-01-05 00:00")
	th.Expect("failed, succeeded", `select state from run_history order by run`)
}

func TestAClusterLeftMovingIsCountedOnceWhenItIsReleasedAgain(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a pair=1", "hub/b pair=1", "hub/c pair=1"))
	th.apply(`Rollout first {clusters: [a], target: {version: 1.33.3}}`)
	th.settle()
	th.SetFailure("hub/a", "a drain is stuck")
	th.setMoving("hub/a", true)
	th.playUntil("2027-01-04 12:00")
	th.SetFailure("hub/a", "")
	th.apply(upgradeAll + `, strategy: {maxConcurrency: 3, spread: [{label: pair, max: 2}]}}`)
	th.settle()
	th.expectStarts("r", "a 04 12:00, b 04 12:00")
}

func TestAJobThatStandsDownWhileItsClusterMovesCountsAgainstSpread(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a pair=1 own=yes", "hub/b pair=1"))
	th.apply(upgradeAll + `, strategy: {maxConcurrency: 2, spread: [{label: pair, max: 1}]}}`)
	th.settle()
	th.setMoving("hub/a", true)
	th.apply(`Freeze incident {selector: own=yes, from: 2027-01-04, until: 2027-01-04}`)
	th.playUntil("2027-01-05 00:10")
	th.expectStarts("r", "a 04 09:00, a 05 00:00")
}
