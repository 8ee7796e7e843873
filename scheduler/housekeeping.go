package scheduler

import (
	"context"
	"time"
)

const (
	// housekeepingAge is how long a finished ad-hoc request stays in status. NATS keeps its events as long.
	housekeepingAge      = 7 * 24 * time.Hour
	housekeepingInterval = time.Hour
	// firstHousekeepingTicks lets a scheduler that has just started see to its runs first.
	firstHousekeepingTicks = 120
)

// housekeep deletes what is no longer needed, until ctx ends.
func (s *scheduler) housekeep(ctx context.Context) {
	faults := faultLog{log: s.Log, what: "housekeeping"}
	for wait := firstHousekeepingTicks * s.Tick; ; wait = housekeepingInterval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		bounded, cancel := context.WithTimeout(ctx, passTimeout)
		faults.note(ctx, s.Store.Housekeep(bounded, housekeepingAge))
		cancel()
	}
}
