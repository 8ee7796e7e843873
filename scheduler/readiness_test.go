package scheduler

import (
	"testing"

	"github.com/refit-fleet/refit/internal/testenv"
)

func TestAWaitForASlotIsNotHeldAgainstAClusterThatRecovered(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a", "hub/b"))
	th.setUnhealthy("hub/a", "a blip")
	th.apply(`Rollout r {clusters: [a, b], target: {version: 1.33.4}, paused: true}`)
	th.settle()
	th.Do(`update jobs set rank = 0`) // as if the blip began after the survey
	th.apply(`Rollout r {clusters: [a, b], target: {version: 1.33.4}}`)
	th.playUntil("2027-01-04 09:05")
	th.setUnhealthy("hub/a", "")
	th.playUntil("2027-01-04 09:59")
	th.setUnhealthy("hub/a", "another blip")
	th.playUntil("2027-01-04 10:01")
	th.setUnhealthy("hub/a", "")
	th.playUntil("2027-01-04 12:00")
	th.Expect("a upgraded, b upgraded", `select cluster_name, state from job_history order by 1`)
}

func TestAClusterThatWasDownThroughoutItsWaitIsSkippedAtItsNextTurn(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a", "hub/b"))
	th.setUnhealthy("hub/a", "offline")
	th.apply(`Rollout r {clusters: [a, b], target: {version: 1.33.4}, paused: true}`)
	th.settle()
	th.Do(`update jobs set rank = 0`)
	th.apply(`Rollout r {clusters: [a, b], target: {version: 1.33.4}}`)
	th.playUntil("2027-01-04 10:00")
	th.Expect("a skipped, b upgraded", `select cluster_name, state from job_history order by 1`)
}

func TestEachStepHasTheWholeReadyTimeout(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a"))
	th.setUnhealthy("hub/a", "rebooting")
	th.apply(upgradeAll + `, strategy: {readyTimeout: 3m}}`)
	th.playUntil("2027-01-04 09:02")
	th.setUnhealthy("hub/a", "")
	th.playUntil("2027-01-04 09:20")
	th.setUnhealthy("hub/a", "rebooting")
	th.playUntil("2027-01-04 09:34")
	th.setUnhealthy("hub/a", "")
	th.playUntil("2027-01-04 12:00")
	th.Expect("upgraded", `select state from job_history`)
}

func TestAWaitForAWorkerIsNotHeldAgainstACluster(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a"))
	th.setUnhealthy("hub/a", "a blip")
	th.apply(upgradeAll + `}`)
	th.playUntil("2027-01-04 09:01")
	th.stopWorker()
	th.setTime(at("2027-01-04 09:02"))
	testenv.Must(t, th.scheduler.pass(t.Context()))
	th.Expect("queued", `select state from job_history`)
	th.setTime(at("2027-01-04 10:00"))
	th.Do(`update sources set heard_at = heard_at - interval '58m'`) // which goes by the real clock
	th.startWorker()
	th.playUntil("2027-01-04 10:01")
	th.setUnhealthy("hub/a", "")
	th.playUntil("2027-01-04 12:00")
	th.Expect("upgraded", `select state from job_history`)
}

func TestWhyNamesTheLimitOnceAClustersRestIsOver(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a pair=1", "hub/b pair=1"))
	th.setUnhealthy("hub/a", "a blip")
	th.apply(`Rollout r {clusters: [a], target: {version: 1.33.4}, strategy: {spread: [{label: pair, max: 1}]}}`)
	th.settle()
	th.apply(`Rollout other {clusters: [b], target: {version: 1.33.4}}`)
	th.settle()
	th.expectWhy("r", "hub/a", "it was not ready: a blip")
	th.playUntil("2027-01-04 09:05")
	th.expectWhy("r", "hub/a", "spread allows 1 under way with pair=1")
}
