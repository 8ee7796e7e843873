// Package follow waits for runs and cleanups to end, by polling.
package follow

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/store"
)

const (
	// pollInterval is the usual time between two reads.
	pollInterval = 250 * time.Millisecond
	// maxPollInterval keeps progress moving on the screen while a large run is under way.
	maxPollInterval = time.Second
	// A poll waits this many times as long as the last read took, so that following a
	// large run costs the database little. Near the end it waits less.
	usualWaitFactor   = 100
	nearEndWaitFactor = 5
)

// Follower follows on behalf of one principal. Caller and Log are required.
type Follower struct {
	Caller api.Caller
	// Log gets each run's warnings, and word of an outage.
	Log *slog.Logger
	// RunEnded has the statuses read at once, without waiting for the next poll.
	RunEnded <-chan struct{}
}

// Runs calls show with the runs' statuses, again and again, until they have all ended
// or ctx does. It keeps trying through an outage of the database. Whatever ends it,
// it returns the last statuses that it read.
func (f Follower) Runs(ctx context.Context, runs []control.Run, show func([]store.Status)) ([]store.Status, error) {
	var last []store.Status
	warned := map[string]bool{}
	failing := false
	for {
		began := time.Now()
		statuses, err := f.read(ctx, runs)
		switch {
		case err == nil:
			last = statuses
			f.logWarnings(ctx, statuses, warned)
			show(statuses)
			if !slices.ContainsFunc(statuses, isLive) {
				return last, nil
			}
		case isFinal(err):
			return last, err
		case !failing && ctx.Err() == nil:
			f.Log.Warn("cannot read the run's status; still trying", "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return last, ctx.Err()
		case <-f.RunEnded:
		case <-time.After(nextPoll(last, time.Since(began))):
		}
	}
}

// isFinal reports whether asking again cannot help.
func isFinal(err error) bool {
	kinds := []error{control.ErrNotFound, control.ErrAmbiguous, control.ErrForbidden, control.ErrUnauthenticated, control.ErrInvalid}
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// Status reads one run, which must exist.
func (f Follower) Status(ctx context.Context, run control.Run, brief bool) (control.RunStatus, error) {
	answer, err := api.Status.Call(ctx, f.Caller, api.StatusRequest{RunRequest: api.RunRequest{Rollout: run.Rollout, Run: run.Number}, Brief: brief})
	if err != nil || answer.Run == nil {
		return control.RunStatus{}, cmp.Or(err, control.ErrNotFound)
	}
	return *answer.Run, nil
}

func isLive(status store.Status) bool { return !status.State.Final() }

func (f Follower) read(ctx context.Context, runs []control.Run) ([]store.Status, error) {
	statuses := make([]store.Status, len(runs))
	for i, run := range runs {
		status, err := f.Status(ctx, run, true)
		if err != nil {
			return nil, err
		}
		statuses[i] = status.Status
	}
	return statuses, nil
}

// logWarnings logs, once for each rollout, the risks that its survey found.
func (f Follower) logWarnings(ctx context.Context, statuses []store.Status, warned map[string]bool) {
	for _, status := range statuses {
		if warned[status.Rollout] || status.State == plan.RunPlanning {
			continue
		}
		full, err := f.Status(ctx, control.Run{Rollout: status.Rollout, Number: status.Run}, false)
		if err != nil {
			continue // the next poll tries again
		}
		warned[status.Rollout] = true
		for _, warning := range full.Warnings {
			f.Log.Warn(warning, "rollout", status.Rollout)
		}
	}
}

// nextPoll is how long to wait after a read that took some time. It is shorter
// near the end of a run, so that a command exits soon after its runs end.
func nextPoll(statuses []store.Status, took time.Duration) time.Duration {
	cleaning := func(status store.Status) bool { return status.State == plan.RunCleaning }
	if slices.ContainsFunc(statuses, cleaning) {
		return max(pollInterval/10, nearEndWaitFactor*took)
	}
	inLastBatch := func(status store.Status) bool {
		return status.State == plan.RunRunning && status.Counts[plan.Pending] == 0
	}
	if slices.ContainsFunc(statuses, inLastBatch) {
		return max(pollInterval/2, nearEndWaitFactor*took)
	}
	return min(max(pollInterval, usualWaitFactor*took), maxPollInterval)
}

// Cleanup returns once the workers have finished a cleanup, or ctx has ended.
func (f Follower) Cleanup(ctx context.Context, rollout string, cleanup control.Cleanup) error {
	for {
		answer, err := api.CleanupDone.Call(ctx, f.Caller, api.CleanupProgress{Rollout: rollout, Tasks: cleanup.Tasks})
		if answer.Done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}
