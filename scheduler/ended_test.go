package scheduler

import (
	"testing"

	"github.com/refit-fleet/refit/internal/testenv"
)

func TestASchedulerTellsOfARunsEndAndNotBefore(t *testing.T) {
	f := newFixture(t, "2027-01-04 10:00", clusters("hub/a"))
	ended := make(chan struct{}, 1)
	f.scheduler.RunEnded = ended
	f.apply(`Rollout r {all: true, target: {version: 1.33.4}}`)
	f.runUntilIdle()
	testenv.Equal(t, len(ended), 0)
	f.advanceTo("2027-01-05 10:00")
	f.Expect("succeeded", `select state from runs`)
	testenv.Equal(t, len(ended), 1)
}
