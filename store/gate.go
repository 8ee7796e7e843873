package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/calendar"
	"github.com/refit-fleet/refit/internal/plan"
)

// Passage is the gate's answer. Its times are by the caller's clock.
type Passage struct {
	// Closed says why the job may not write now; empty if it may.
	Closed string
	// Halt is set if the run is ending early.
	Halt *Halt
	// Deadline is when the step times out.
	Deadline time.Time
	// Closes is when its window does; zero if it has none.
	Closes time.Time
}

// Gate says whether a job may write, by the run and the calendar as they are at
// this moment and the labels that the cluster has now. If so, it records the step
// with its deadline; a step that is open already keeps the one that it has. A
// job that only applies actions names no step.
func (s *Store) Gate(ctx context.Context, job Job, step string, labels map[string]string) (passage Passage, err error) {
	err = s.transact(ctx, func(tx pgx.Tx) error {
		var halt Halt
		var live bool
		var paused, revision string
		var now time.Time
		if err := tx.QueryRow(ctx, `
			select r.id, r.withdraw, r.reason, r.state = 'running', `+pausedBy+`, (select calendar::text from refit.installation), refit.now()
			from refit.jobs t join refit.runs r on r.id = t.run_id where `+held+` for no key update of t`,
			job.ID, job.Fence).Scan(&halt.Run, &halt.Withdraw, &halt.Reason, &live, &paused, &revision, &now); err != nil {
			return orElse(err, ErrLost)
		}
		if passage = (Passage{Closed: paused}); !live {
			passage = Passage{Closed: "the run is ending", Halt: &halt}
		}
		if passage.Closed != "" {
			return nil
		}
		asked := time.Now()
		world, err := s.calendarAt(ctx, tx, revision)
		if err != nil {
			return err
		}
		verdict := world.Ask(job.Rollout, job.Spec, plan.Candidate{Source: job.Cluster.Source, Labels: labels, Change: plan.Change(job.Goal), Drifted: step != "", Step: step}, now)
		if passage.Closed = verdict.Closed; passage.Closed != "" {
			// Admission must judge by what the gate has just seen, or it would release the job again at once.
			_, err = tx.Exec(ctx, `update refit.jobs set labels = $2, next_step = $3 where id = $1`, job.ID, labelsOrEmpty(labels), step)
			return err
		}
		if !verdict.Closes.IsZero() {
			passage.Closes = asked.Add(verdict.Closes.Sub(now))
		}
		passage.Deadline, err = openStep(ctx, tx, job, step, verdict, now)
		return err
	})
	return passage, err
}

func openStep(ctx context.Context, tx pgx.Tx, job Job, step string, verdict calendar.Verdict, now time.Time) (deadline time.Time, err error) {
	var batch pgx.Batch
	batch.Queue(`
		with abandoned as (
			update refit.steps set outcome = 'withdrawn', finished_at = $3 where job_id = $1 and finished_at is null and name <> $2)
		update refit.jobs set started = started or $2 <> '', started_at = coalesce(started_at, $3), unready_at = null, reason = ''
		where id = $1`, job.ID, step, now)
	if step != "" {
		batch.Queue(`
			insert into refit.steps (job_id, source, name, kind, started_at, deadline, window_name, window_opened, window_closes, override_reason)
			select id, source, $2, $3, $4, least(deadline, $5), nullif($6, ''), $7, $8, nullif($9, '') from refit.jobs where id = $1
			on conflict (job_id) where finished_at is null do update set name = excluded.name
			returning deadline - refit.now()`, job.ID, step, plan.StepKind(step), now, now.Add(job.Spec.Strategy.StepTimeout.Std()),
			verdict.Window, orNil(verdict.Opens), orNil(verdict.Closes), verdict.Overridden).QueryRow(func(row pgx.Row) error {
			var left time.Duration
			err := row.Scan(&left)
			deadline = time.Now().Add(left)
			return err
		})
	}
	err = tx.SendBatch(ctx, &batch).Close()
	return deadline, err
}

func orNil(at time.Time) *time.Time {
	if at.IsZero() {
		return nil
	}
	return &at
}
