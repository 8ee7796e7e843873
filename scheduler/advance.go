package scheduler

import (
	"context"
	"fmt"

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
	}
	return nil
}

// advance takes a run's next turn, and reports whether another may follow at once.
func (p *progress) advance(ctx context.Context, pass *store.Pass, run store.LiveRun) (bool, error) {
	if run.State == plan.RunStopping && run.OpenTasks > 0 {
		return true, pass.DropSurveys(ctx, run)
	}
	switch decision := plan.Decide(run.Run, run.Now); decision.Turn {
	case plan.Survey:
		p.took(run, "surveying")
		p.wakeWorkers = true // a source may be new to them
		return false, pass.SendSurveys(ctx, run)
	case plan.Lay:
		return true, p.lay(ctx, pass, run)
	case plan.Release:
		return false, p.release(ctx, pass, run)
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

func (p *progress) release(ctx context.Context, pass *store.Pass, run store.LiveRun) error {
	room := run.Room()
	drifted, err := pass.Candidates(ctx, run, true, room.Slots)
	if err != nil {
		return err
	}
	current, err := pass.Candidates(ctx, run, false, room.Confirming)
	if err != nil || len(drifted)+len(current) == 0 {
		return err
	}
	batch := plan.Admit(run.Run, drifted, current, run.Now)
	p.took(run, "released jobs", "stage", run.Stages[run.Stage].Name, "jobs", len(batch.Jobs), "confirming", len(batch.Confirm))
	return pass.Release(ctx, run, batch)
}
