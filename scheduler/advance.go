package scheduler

import (
	"context"
	"fmt"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/store"
)

// passResult is what a pass did. It is told to others only after the commit.
type passResult struct {
	// logs has an entry for each thing that was done.
	logs []logEntry
	// failures are the errors of the parts that were undone while the rest went on.
	failures []error
	// wakeWorkers is set if workers have news that no task brings them.
	wakeWorkers bool
	// anyStopping is set if some run is waiting for its jobs to end.
	anyStopping bool
	// anyEnded is set if some run has ended.
	anyEnded bool
}

type logEntry struct {
	message    string
	attributes []any
}

// pass is one scheduling pass over the live runs.
type pass struct {
	passResult
	db *store.Pass
	// rollouts limits the pass to the runs of these; nil means all.
	rollouts []string
	// failed holds the runs that could not be advanced. The next pass tries them again.
	failed map[int64]bool
	// soakChecked holds the runs whose soak this pass has checked. Inventories keep coming
	// meanwhile, so a pass that checked again for each of them might never end.
	soakChecked map[int64]bool
}

func (p *pass) log(run store.LiveRun, message string, attributes ...any) {
	p.logs = append(p.logs, logEntry{message, append([]any{"rollout", run.Rollout, "run", run.Number}, attributes...)})
}

// isolate runs one part of the pass, so that its failure holds up nothing else. If it
// fails, it is undone and its error is returned as failure. err ends the whole pass.
func (p *pass) isolate(ctx context.Context, what string, work func() error) (failure, err error) {
	logged := len(p.logs)
	failure, err = p.db.Isolate(ctx, work)
	if failure != nil {
		p.logs = p.logs[:logged]
		p.failures = append(p.failures, fmt.Errorf("%s: %w", what, failure))
	}
	return failure, err
}

// advanceAll goes round until no run changes, since one's end may let another start.
func (p *pass) advanceAll(ctx context.Context) error {
	for changed := true; changed; {
		runs, err := p.db.LiveRuns(ctx, p.rollouts)
		if err != nil {
			return err
		}
		changed = false
		for _, run := range runs {
			runChanged, err := p.advanceIsolated(ctx, run)
			if err != nil {
				return err
			}
			changed = changed || runChanged
		}
	}
	return nil
}

// advanceIsolated advances a run, and shows any error on that run.
func (p *pass) advanceIsolated(ctx context.Context, run store.LiveRun) (changed bool, err error) {
	if p.failed[run.ID] || isIdle(run) {
		return false, nil
	}
	failure, err := p.isolate(ctx, fmt.Sprintf("rollout %s, run %d", run.Rollout, run.Number), func() (err error) {
		changed, err = p.advance(ctx, run)
		return err
	})
	if err != nil {
		return false, err
	}
	p.failed[run.ID] = failure != nil
	return changed && failure == nil, p.db.SetSchedulingError(ctx, run, failure)
}

// isIdle spares a run that is only waiting the cost of a savepoint.
func isIdle(run store.LiveRun) bool {
	if run.Unreadable != nil || run.SchedulingError != "" || run.Soaking() {
		return false
	}
	action := plan.Decide(run.Run, run.Now).Action
	return action == plan.KeepWaiting || action == plan.AdmitJobs && !run.HasAwake
}

// advance takes a run's next action, and reports whether another may follow at once.
func (p *pass) advance(ctx context.Context, run store.LiveRun) (bool, error) {
	if run.Unreadable != nil {
		return false, run.Unreadable
	}
	if run.State == plan.RunStopping && run.OpenTasks > 0 {
		return true, p.db.DropSurveys(ctx, run)
	}
	if run.Soaking() && (run.Soak == nil || !p.soakChecked[run.ID]) {
		p.soakChecked[run.ID] = true
		changed, err := p.db.CheckSoak(ctx, run)
		if changed || err != nil {
			return true, err
		}
	}
	decision := plan.Decide(run.Run, run.Now)
	switch decision.Action {
	case plan.StartSurvey:
		p.log(run, "surveying")
		p.wakeWorkers = true // a source may be new to them
		return false, p.db.SendSurveys(ctx, run)
	case plan.PlanJobs:
		return true, p.planJobs(ctx, run)
	case plan.OpenStage:
		return true, p.db.OpenStage(ctx, run)
	case plan.AskApproval:
		p.log(run, "awaiting approval", "stage", run.Stages[run.Opened+1].Name)
		return false, p.db.AskApproval(ctx, run)
	case plan.AdmitJobs:
		return p.admit(ctx, run)
	case plan.CarryOver:
		return true, p.db.CarryOver(ctx, run)
	case plan.StopRun:
		return true, p.stop(ctx, run, decision)
	case plan.CancelJobs:
		p.anyStopping = true
		changed, err := p.db.CancelJobs(ctx, run, decision.Withdraw)
		if changed {
			p.log(run, "cancelling jobs")
		}
		return changed, err
	case plan.CleanUp:
		p.log(run, "cleaning up")
		return true, p.db.Clean(ctx, run, decision)
	case plan.EndRun:
		p.log(run, "run ended", "state", decision.Outcome)
		p.anyEnded = true
		return true, p.db.End(ctx, run, decision)
	default:
		return false, nil
	}
}

func (p *pass) stop(ctx context.Context, run store.LiveRun, decision plan.Decision) error {
	p.log(run, "stopping", "reason", decision.Reason)
	p.wakeWorkers = true
	return p.db.Stop(ctx, run, decision)
}

func (p *pass) planJobs(ctx context.Context, run store.LiveRun) error {
	entries, retry, err := p.db.Surveyed(ctx, run)
	if err != nil {
		return err
	}
	layout, invalid := plan.Arrange(run.Spec, entries, retry)
	if invalid != nil {
		return p.stop(ctx, run, plan.Decision{Outcome: plan.RunFailed, Code: plan.ReasonInvalidSelection, Reason: invalid.Error()})
	}
	p.log(run, "planned", "clusters", len(entries))
	return p.db.Start(ctx, run, layout)
}

// admit reports whether it ended any job, which may let the run move on.
func (p *pass) admit(ctx context.Context, run store.LiveRun) (bool, error) {
	if !run.HasAwake {
		return false, nil
	}
	world, err := p.db.World(ctx, run)
	if err != nil {
		return false, err
	}
	admission := plan.Admit(run.Run, world, run.Now)
	if err := p.db.Candidates(ctx, run, true, func() int { return admission.Room.Slots }, admission.Offer); err != nil {
		return false, err
	}
	if err := p.db.Candidates(ctx, run, false, func() int { return admission.Room.Confirming }, admission.Offer); err != nil {
		return false, err
	}
	if admission.IsEmpty() {
		return false, nil
	}
	p.log(run, "admitted jobs", "stage", run.Stages[run.Stage].Name,
		"released", len(admission.Jobs), "confirming", len(admission.Confirm), "closed", len(admission.Closed))
	return admission.BlocksAny(), p.db.Admit(ctx, run, admission.Batch)
}
