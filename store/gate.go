package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Passage is the gate's answer.
type Passage struct {
	// Closed says why the job may not write now; empty if it may.
	Closed string
	// Halt is set if the run is ending early.
	Halt *Halt
	// Deadline is when the step times out, by the caller's clock.
	Deadline time.Time
}

// Gate says whether a job may write. If so, it records the step with its
// deadline; a step that is open already keeps the one that it has. A job that
// only applies actions names no step.
func (s *Store) Gate(ctx context.Context, hold Hold, step string, timeout time.Duration) (passage Passage, err error) {
	err = s.transact(ctx, func(tx pgx.Tx) error {
		var halt Halt
		var live bool
		var paused string
		if err := tx.QueryRow(ctx, `
			select r.id, r.withdraw, r.reason, r.state = 'running', `+pausedBy+`
			from refit.jobs t join refit.runs r on r.id = t.run_id where `+held+` for no key update of t`,
			hold.ID, hold.Fence).Scan(&halt.Run, &halt.Withdraw, &halt.Reason, &live, &paused); err != nil {
			return orElse(err, ErrLost)
		}
		switch {
		case !live:
			passage = Passage{Closed: "the run is ending", Halt: &halt}
		case paused != "":
			passage = Passage{Closed: paused}
		default:
			passage = Passage{}
			passage.Deadline, err = openStep(ctx, tx, hold, step, timeout)
		}
		return err
	})
	return passage, err
}

func openStep(ctx context.Context, tx pgx.Tx, hold Hold, step string, timeout time.Duration) (deadline time.Time, err error) {
	var batch pgx.Batch
	batch.Queue(`
		with abandoned as (
			update refit.steps set outcome = 'withdrawn', finished_at = refit.now() where job_id = $1 and finished_at is null and name <> $2)
		update refit.jobs set started = started or $2 <> '', started_at = coalesce(started_at, refit.now()), unready_at = null, reason = ''
		where id = $1`, hold.ID, step)
	if step != "" {
		batch.Queue(`
			insert into refit.steps (job_id, name, deadline) select id, $2, least(deadline, refit.now() + $3) from refit.jobs where id = $1
			on conflict (job_id) where finished_at is null do update set name = excluded.name
			returning deadline - refit.now()`, hold.ID, step, timeout).QueryRow(func(row pgx.Row) error {
			var left time.Duration
			err := row.Scan(&left)
			deadline = time.Now().Add(left)
			return err
		})
	}
	err = tx.SendBatch(ctx, &batch).Close()
	return deadline, err
}
