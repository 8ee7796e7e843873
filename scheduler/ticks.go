package scheduler

import (
	"context"
	"fmt"
	"slices"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/store"
)

const gaveWay = "its schedule's next run took over"

// tick deals with the schedules that are due, and reports whether a run started or stopped.
func (p *progress) tick(ctx context.Context, pass *store.Pass) (changed bool, err error) {
	ticks, err := pass.Ticks(ctx)
	if err != nil || len(ticks) == 0 {
		return false, err
	}
	runs, err := pass.LiveRuns(ctx, nil)
	for _, tick := range ticks {
		if err != nil {
			break
		}
		name := tick.Rollout.Name()
		i := slices.IndexFunc(runs, func(run store.LiveRun) bool { return run.Rollout == name })
		switch {
		case i < 0:
			p.turns = append(p.turns, turnTaken{"the schedule is due", []any{"rollout", name}})
			changed, err = true, pass.StartTick(ctx, tick)
		case runs[i].YieldsToTick():
			p.took(runs[i], "stopping", "reason", gaveWay)
			changed, err = true, pass.Stop(ctx, runs[i], plan.Decision{Outcome: plan.RunPartial, Reason: gaveWay})
		case runs[i].State == plan.RunCleaning || runs[i].Outcome == plan.RunPartial:
			// The tick stays due until the run has cleared away.
		default:
			p.took(runs[i], "skipped a tick")
			err = pass.SkipTick(ctx, tick, fmt.Sprintf("run %d is still %s", runs[i].Number, runs[i].State))
		}
	}
	return changed, err
}
