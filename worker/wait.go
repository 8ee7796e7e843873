package worker

import (
	"context"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/store"
)

const (
	// maxSleep has a job look at its driver's cache even when nothing signals.
	maxSleep = 30 * time.Second
	// recordWaitAfter keeps brief waits out of the database.
	recordWaitAfter = 3 * time.Second
)

// wait sleeps until something may have changed, and shows in the record what it waits for.
func (j *job) wait(ctx context.Context, seen fleet.Observation, reason plan.Reason) error {
	limit := maxSleep
	if seen.RecheckIn > 0 {
		limit = min(limit, seen.RecheckIn)
	}
	// A step that is allowed past its deadline waits for the next recheck, and does not spin.
	if left := time.Until(j.Deadline); j.Step != "" && (left > 0 || seen.RecheckIn <= 0) {
		limit = min(limit, left)
	}
	if reason.Message == j.recordedWait {
		return j.sleep(ctx, limit)
	}
	if due := time.Until(j.recordedAt.Add(recordWaitAfter)); due > 0 {
		return j.sleep(ctx, min(limit, due))
	}
	j.recordedWait = reason.Message
	j.recordedAt = time.Now()
	return j.record(ctx, func() error { return j.store.RecordWait(ctx, j.Hold, reason) })
}

// sleep returns once the cluster or the run may have changed, or after limit.
func (j *job) sleep(ctx context.Context, limit time.Duration) error {
	select {
	case <-ctx.Done():
	case <-j.clusterChanged:
	case <-j.runChanged:
	case <-time.After(limit):
	}
	return ctx.Err()
}

// awaitHealth waits a little, with the job's slot kept. The database counts the
// time, so that another worker can go on from it.
func (j *job) awaitHealth(ctx context.Context, reason plan.Reason) error {
	j.recordedWait = reason.Message
	err := j.record(ctx, func() (err error) {
		j.UnhealthyFor, err = j.store.NoteUnhealthy(ctx, j.Hold, reason)
		return err
	})
	if err != nil {
		return err
	}
	// Some clusters send no signal when their health changes, so the job also looks by itself.
	return j.sleep(ctx, min(j.ReadyTimeout-j.UnhealthyFor, driver.PollInterval))
}

// deferUntilReady sends a job whose cluster is not ready back to pending, or skips
// it once it has waited for readyTimeout.
func (j *job) deferUntilReady(ctx context.Context, seen fleet.Observation, reason plan.Reason) error {
	var unreadyFor time.Duration
	err := j.record(ctx, func() (err error) {
		// Its last sleep and this claim always count. A wait for a slot or a worker may not.
		surely := plan.RetryAfter(j.UnreadyFor, j.ReadyTimeout) + time.Since(j.claimedAt)
		unreadyFor, err = j.store.NoteUnready(ctx, j.Hold, surely)
		return err
	})
	if err != nil {
		return err
	}
	if decision, givesUp := plan.GivesUpWaiting(unreadyFor, j.Spec.Strategy.ReadyTimeout, reason.Message); givesUp {
		return j.act(ctx, seen, decision)
	}
	return j.yield(ctx, store.Yielding{Code: reason.Code, Reason: reason.Message, NotReady: true, RetryAfter: plan.RetryAfter(unreadyFor, j.ReadyTimeout)})
}
