package worker

import (
	"context"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/metrics"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/store"
)

// reviewTicks is how many ticks of the inventory a job waits before it looks at its pull request again.
const reviewTicks = 3

// takeStep prepares a step, passes the gate, and then sends the request to the hub.
// The gate records the step first, so a takeover knows that the request may have been sent.
func (j *job) takeStep(ctx context.Context, seen fleet.Observation, step string) error {
	err := j.driver.Prepare(ctx, j.forDriver(), seen)
	switch {
	case store.IsPermanent(err):
		return err
	case driver.Refused(err):
		return j.fail(ctx, seen, plan.ReasonStepRefused, step+": "+err.Error())
	case driver.AwaitsReview(err) && (!j.Wrote || seen.Cluster.Unhealthy == ""):
		return j.yield(ctx, store.Yielding{Code: plan.ReasonAwaitingReview, Reason: err.Error(), NotReady: true, RetryAfter: reviewTicks * j.worker.Inventory})
	case err != nil && j.worker.usesGit() && j.Wrote && seen.Cluster.Unhealthy == "":
		// A Git server that is down between two steps is no sign of harm to the cluster.
		return j.yield(ctx, store.Yielding{Code: plan.ReasonNotReady, Reason: err.Error(), NotReady: true, RetryAfter: reviewTicks * j.worker.Inventory})
	case err != nil:
		return j.act(ctx, seen, plan.NotReady(j.Job.Job, err.Error()))
	}
	open, err := j.passGate(ctx, seen, step)
	if !open {
		return err
	}
	j.Started = true
	j.Step = step
	j.Written = false
	j.Tried = append(j.Tried, step)
	if !time.Now().Before(j.Deadline) {
		return j.conclude(ctx, seen, plan.TimedOut, plan.Reason{Code: plan.ReasonStepTimedOut, Message: step + " was not started: the job's time had run out"})
	}
	j.writeErr = j.sendRequest(ctx, seen)
	switch {
	case j.writeErr == nil:
		j.log.Info("step started", "step", step)
		metrics.StepsStarted.WithLabelValues(j.Cluster.Source).Inc()
		return j.noteWritten(ctx)
	case driver.Refused(j.writeErr):
		return j.fail(ctx, seen, plan.ReasonStepRefused, step+": "+j.writeErr.Error())
	case !driver.Outdated(j.writeErr):
		j.log.Warn("cannot start a step; still trying", "step", step, "error", j.writeErr)
		metrics.StepErrors.WithLabelValues(j.Cluster.Source).Inc()
	}
	// The request may have arrived all the same. The next observation tells.
	j.cacheStale = true
	j.backoff.waitAfter(ctx, j.writeErr)
	return nil
}

// passGate reports whether the job may write. If not, it has dealt with that.
func (j *job) passGate(ctx context.Context, seen fleet.Observation, step string) (bool, error) {
	next := store.GateStep{Name: step, Labels: seen.Cluster.Labels}
	gate, err := j.askGate(ctx, next)
	if err == nil && gate.NeedsContent {
		content, unread := j.stepContent(ctx, seen.Steps[0])
		if unread != nil {
			return false, j.act(ctx, seen, plan.NotReady(j.Job.Job, "cannot read what the step delivers: "+unread.Error()))
		}
		next.Content = &content
		gate, err = j.askGate(ctx, next)
	}
	switch {
	case err != nil:
		return false, err
	case gate.Outdated:
		return false, j.refresh(ctx)
	case gate.Halt != nil:
		j.noteStopping(gate.Halt)
		return false, nil
	case gate.Closed != "" && j.Wrote && seen.Cluster.Unhealthy != "":
		// The step was to cure the cluster. Giving up the slot would let the harm spread.
		return false, j.act(ctx, seen, plan.NotReady(j.Job.Job, seen.Cluster.Unhealthy+"; "+gate.Closed))
	case gate.Closed != "":
		return false, j.yield(ctx, store.Yielding{Code: gate.Code, Reason: gate.Closed})
	}
	j.Deadline = gate.Deadline
	j.gateCloses = gate.Closes
	j.UnhealthyFor = 0
	return true, nil
}

func (j *job) askGate(ctx context.Context, next store.GateStep) (gate store.GateResult, err error) {
	err = j.record(ctx, func() (err error) {
		gate, err = j.store.PassGate(ctx, j.Job, next)
		return err
	})
	return gate, err
}

func (j *job) stepContent(ctx context.Context, step fleet.Step) (string, error) {
	reader, hasContent := j.driver.(driver.ContentReader)
	if !hasContent {
		return "", nil
	}
	return reader.StepContent(ctx, j.forDriver(), step)
}

// sendRequest asks the hub for the open step. A request that is held up is dropped
// once the lease ends, the calendar closes or the step's time is up.
func (j *job) sendRequest(ctx context.Context, seen fleet.Observation) error {
	var edits spec.Edits
	if !j.BeforeDone {
		edits = j.Spec.Actions.Before
	}
	sendBy := j.Deadline
	if !j.gateCloses.IsZero() && j.gateCloses.Before(sendBy) {
		sendBy = j.gateCloses
	}
	ctx, cancel := context.WithDeadline(ctx, sendBy)
	defer cancel()
	if j.worker.usesGit() {
		// A commit or a merge may wait for its turn behind many others.
		go j.worker.stopping.cancelWhenStopping(ctx, j.RunID, cancel)
	}
	return j.worker.withinLease(ctx, func(ctx context.Context) error { return j.driver.Step(ctx, j.forDriver(), seen, edits) })
}

func (j *job) noteWritten(ctx context.Context) error {
	j.Written = true
	j.Wrote = true
	j.BeforeDone = true
	j.writeErr = nil
	j.backoff = newBackoff()
	return j.recordInGroup(ctx, func() error { return j.store.NoteWritten(ctx, j.Hold) })
}

func (j *job) closeStep(ctx context.Context, seen fleet.Observation) error {
	j.Done = append(j.Done, j.Step)
	j.Step = ""
	j.Written = false
	j.Wrote = true
	return j.record(ctx, func() error { return j.store.CloseStep(ctx, j.Hold, seen.Detail) })
}
