package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/metrics"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

// conclude records how the job ends, and then ends it.
func (j *job) conclude(ctx context.Context, seen fleet.Observation, verdict plan.JobState, reason plan.Reason) error {
	if verdict == plan.Current {
		// The after actions are this job's first write.
		open, err := j.passGate(ctx, seen, "")
		if !open {
			return err
		}
	}
	if err := j.recordInGroup(ctx, func() error { return j.store.RecordVerdict(ctx, j.Hold, verdict, reason, seen) }); err != nil {
		return err
	}
	if !verdict.Arrived() {
		j.worker.channel.Wake(queue.Schedulers) // it counts against the budget from now
	}
	j.Verdict = verdict
	j.Code = reason.Code
	j.Reason = reason.Message
	return j.finish(ctx)
}

func (j *job) fail(ctx context.Context, seen fleet.Observation, code plan.ReasonCode, message string) error {
	return j.conclude(ctx, seen, plan.Failed, plan.Reason{Code: code, Message: message})
}

// failOnDatabaseError ends a job whose record the database refuses, so that it does not hold its slot for ever.
func (j *job) failOnDatabaseError(ctx context.Context, refusal error) error {
	j.log.Error("the database refuses the job's record, so the job fails", "error", refusal)
	reason := plan.Reason{Code: plan.ReasonDatabaseError, Message: "the database refused its record: " + refusal.Error()}
	err := j.conclude(ctx, fleet.Observation{}, plan.Failed, reason)
	if store.IsPermanent(err) {
		// The smallest write that frees the slot. The run's cleanup withdraws any request.
		return errors.Join(err, j.recordEnd(ctx, plan.Failed, reason))
	}
	return err
}

// finish makes the last write that the verdict calls for. A job that reached its
// target has not succeeded until its after actions have.
func (j *job) finish(ctx context.Context) error {
	state := j.Verdict
	reason := plan.Reason{Code: j.Code, Message: j.Reason}
	if state.Arrived() {
		if err := j.applyArrivalActions(ctx); err != nil {
			state = plan.Failed
			reason = plan.Reason{Code: plan.ReasonAfterActionsFailed, Message: "the cluster reached its target, but the after actions failed: " + err.Error()}
		}
	}
	if !state.Arrived() && j.Started {
		notes, err := j.leaveUnfinished(ctx)
		if err != nil {
			return err
		}
		for _, note := range notes {
			reason.Message += "; " + note
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return j.recordEnd(ctx, state, reason)
}

// applyArrivalActions applies the after actions, and first any before actions that no step carried.
func (j *job) applyArrivalActions(ctx context.Context) error {
	if before := j.Spec.Actions.BeforeWithoutStep(j.Spec.Target); !j.Started && !before.IsZero() {
		if err := j.applyActions(ctx, before); err != nil {
			return fmt.Errorf("the before actions, which come first, could not be applied: %w", err)
		}
	}
	return j.applyActions(ctx, j.Spec.Actions.After)
}

// leaveUnfinished applies the onFailure actions and withdraws the job's request. The
// notes say what it reverted and what it could not do, for the job's reason.
func (j *job) leaveUnfinished(ctx context.Context) (notes []string, err error) {
	announcedBefore := len(j.announced)
	onFailure := j.Spec.Actions.OnFailure
	if err := j.applyActions(ctx, onFailure); err != nil && !onFailure.IsZero() {
		notes = append(notes, "the onFailure actions failed: "+err.Error())
	}
	seen, err := j.withdraw(ctx)
	if err != nil {
		seen.Irrevocable = "the request could not be withdrawn, and may still take effect: " + err.Error()
	}
	notes = append(notes, j.announced[announcedBefore:]...)
	if seen.Irrevocable != "" {
		notes = append(notes, seen.Irrevocable)
	}
	return notes, j.noteIfMoving(ctx, seen)
}

func (j *job) recordEnd(ctx context.Context, state plan.JobState, reason plan.Reason) error {
	j.done = true
	if err := j.recordInGroup(ctx, func() error { return j.store.FinishJob(ctx, j.Hold, state, reason) }); err != nil {
		return err
	}
	j.log.Info("job ended", "state", state, "reason", reason.Message)
	metrics.JobsEnded.WithLabelValues(j.Cluster.Source, string(state)).Inc()
	return nil
}

// yield sends the job back to pending, with no request of its left on the hub.
func (j *job) yield(ctx context.Context, how store.Yielding) error {
	if j.Started {
		seen, err := j.withdraw(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return j.fail(ctx, seen, plan.ReasonWithdrawalFailed, "it could not stand down ("+how.Reason+"): "+err.Error())
		}
		if err := j.noteIfMoving(ctx, seen); err != nil {
			return err
		}
	}
	j.done = true
	return j.record(ctx, func() error { return j.store.Yield(ctx, j.Hold, how) })
}

// noteIfMoving keeps a cluster counted against spread after its job has given up the slot.
func (j *job) noteIfMoving(ctx context.Context, seen fleet.Observation) error {
	// A push or a sync that was on its way when the job ended shows only later.
	mayShowLater := j.worker.usesGit() && j.Verdict != "" && slices.ContainsFunc(j.Tried, func(step string) bool { return !slices.Contains(j.Done, step) })
	if seen.Irrevocable == "" && seen.AtRest() && !mayShowLater {
		return nil
	}
	return j.record(ctx, func() error { return j.store.NoteStillMoving(ctx, j.Hold) })
}
