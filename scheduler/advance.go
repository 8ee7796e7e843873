package scheduler

import (
	"context"
	"fmt"
	"slices"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/store"
)

// progress is what one pass did. It is told to others only after the commit.
type progress struct {
	turns []turnTaken
	// wakeWorkers is set if workers have news that no task brings them.
	wakeWorkers bool
	stopping    bool
	recovered   bool
}

type turnTaken struct {
	message    string
	attributes []any
}

func (p *progress) took(run store.LiveRun, message string, attributes ...any) {
	p.turns = append(p.turns, turnTaken{message, append([]any{"rollout", run.Rollout, "run", run.Number}, attributes...)})
}

// advanceAll goes round until no run changes state, since one's end may let another start.
func (p *progress) advanceAll(ctx context.Context, pass *store.Pass, rollouts []string) error {
	if err := pass.Wake(ctx); err != nil {
		return err
	}
	for again := true; again; {
		runs, err := pass.LiveRuns(ctx, rollouts)
		if err != nil {
			return err
		}
		again = false
		for _, run := range runs {
			changed, err := p.advance(ctx, pass, run)
			if err != nil {
				return fmt.Errorf("rollout %s, run %d: %w", run.Rollout, run.Number, err)
			}
			again = again || changed
		}
		// Only once the runs have done all that they can is it known which are stalled.
		if !again && rollouts == nil && p.recovered {
			if again, err = p.tick(ctx, pass); err != nil {
				return err
			}
		}
	}
	return nil
}

// advance takes a run's next turn, and reports whether another may follow at once.
func (p *progress) advance(ctx context.Context, pass *store.Pass, run store.LiveRun) (bool, error) {
	if run.State == plan.RunStopping && run.OpenTasks > 0 {
		return true, pass.DropSurveys(ctx, run)
	}
	if run.Soaking() {
		if changed, err := pass.CheckSoak(ctx, run); changed || err != nil {
			return true, err
		}
	}
	switch decision := plan.Decide(run.Run, run.Now); decision.Turn {
	case plan.Survey:
		p.took(run, "surveying")
		p.wakeWorkers = true // a source may be new to them
		return false, pass.SendSurveys(ctx, run)
	case plan.Lay:
		return true, p.lay(ctx, pass, run)
	case plan.Open:
		return true, pass.OpenStage(ctx, run)
	case plan.AskApproval:
		p.took(run, "awaiting approval", "stage", run.Stages[run.Opened+1].Name)
		return false, pass.AskApproval(ctx, run)
	case plan.Release:
		return p.release(ctx, pass, run)
	case plan.Stop:
		p.took(run, "stopping", "reason", decision.Reason)
		p.wakeWorkers = true
		return true, pass.Stop(ctx, run, decision)
	case plan.Recall:
		p.stopping = true
		changed, err := pass.Recall(ctx, run, decision.Withdraw)
		if changed {
			p.took(run, "recalled jobs")
		}
		return changed, err
	case plan.Clean:
		p.took(run, "cleaning up")
		return true, pass.Clean(ctx, run, decision)
	case plan.End:
		p.took(run, "run ended", "state", decision.Outcome)
		return true, pass.End(ctx, run, decision)
	default:
		return false, nil
	}
}

func (p *progress) lay(ctx context.Context, pass *store.Pass, run store.LiveRun) error {
	entries, retry, err := pass.Surveyed(ctx, run)
	if err != nil {
		return err
	}
	layout, fault := plan.Arrange(run.Spec, entries, retry)
	if fault != nil {
		p.took(run, "stopping", "reason", fault)
		return pass.Stop(ctx, run, plan.Decision{Outcome: plan.RunFailed, Reason: fault.Error()})
	}
	p.took(run, "planned", "clusters", len(entries))
	return pass.Start(ctx, run, layout)
}

// release reports whether it ended any job, which may let the run move on.
func (p *progress) release(ctx context.Context, pass *store.Pass, run store.LiveRun) (bool, error) {
	if !run.HasAwake {
		return false, nil
	}
	world, err := pass.World(ctx, run)
	if err != nil {
		return false, err
	}
	admission := plan.Admit(run.Run, world, run.Now)
	if err := pass.Candidates(ctx, run, true, func() int { return admission.Room.Slots }, admission.Offer); err != nil {
		return false, err
	}
	if err := pass.Candidates(ctx, run, false, func() int { return admission.Room.Confirming }, admission.Offer); err != nil {
		return false, err
	}
	if len(admission.Jobs)+len(admission.Confirm)+len(admission.Closed) == 0 {
		return false, nil
	}
	p.took(run, "admitted jobs", "stage", run.Stages[run.Stage].Name, "released", len(admission.Jobs), "confirming", len(admission.Confirm), "closed", len(admission.Closed))
	return slices.ContainsFunc(admission.Closed, func(closed plan.Closure) bool { return closed.Until.IsZero() }), pass.Release(ctx, run, admission.Batch)
}
