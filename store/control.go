package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

// SetPaused sets one rollout's pause switch or, with no name, the installation's.
func (s *Store) SetPaused(ctx context.Context, user, rollout string, paused bool) error {
	return s.onBehalf(ctx, user, func(tx pgx.Tx) error {
		subject, verb := "rollout", ".resumed"
		var was bool
		var err error
		if rollout == "" {
			subject = "installation"
			err = tx.QueryRow(ctx, `update refit.installation set paused = $1 returning (select paused from refit.installation)`, paused).Scan(&was)
		} else {
			err = tx.QueryRow(ctx, `update refit.rollouts set paused = $2 where name = $1
				returning (select paused from refit.rollouts where name = $1)`, rollout, paused).Scan(&was)
		}
		if err != nil || was == paused {
			return orElse(err, noRollout(rollout))
		}
		if paused {
			verb = ".paused"
		} else if _, err := tx.Exec(ctx, `update refit.runs set resumed_at = refit.now()
			where finished_at is null and $1 in ('', rollout)`, rollout); err != nil {
			return err
		}
		return logEvent(ctx, tx, subject+verb, rollout, nil)
	})
}

// Paused says, for each rollout that some switch holds, which one does.
func (s *Store) Paused(ctx context.Context) (map[string]string, error) {
	paused := map[string]string{}
	err := s.pool.QueryRow(ctx, `select coalesce(jsonb_object_agg(rollout, switch) filter (where switch <> ''), '{}')
		from (select rollout, `+pausedBy+` as switch from (select name as rollout, spec from refit.rollouts) r) held`).Scan(&paused)
	return paused, err
}

// latest is the newest run of a rollout.
type latest struct {
	id     int64
	number int
	state  plan.RunState
	spec   spec.Rollout
}

func latestRun(ctx context.Context, db querier, rollout string) (run latest, err error) {
	err = db.QueryRow(ctx, `select id, number, state, spec from refit.runs where rollout = $1 order by number desc limit 1`,
		rollout).Scan(&run.id, &run.number, &run.state, &run.spec)
	return run, orElse(err, noRollout(rollout))
}

// Abort ends a rollout's live run and has its steps withdrawn. It returns the run's number.
func (s *Store) Abort(ctx context.Context, user, rollout string) (number int, err error) {
	err = s.onBehalf(ctx, user, func(tx pgx.Tx) error {
		run, err := latestRun(ctx, tx, rollout)
		if err != nil {
			return err
		}
		number = run.number
		switch {
		case run.state.Final():
			return fmt.Errorf("rollout %s has no live run: run %d ended %s", rollout, run.number, run.state)
		case run.state.CanBecome(plan.RunStopping):
			_, err = tx.Exec(ctx, `update refit.runs set state = 'stopping', outcome = 'aborted', withdraw = true,
				reason = 'aborted by ' || current_setting('refit.actor') where id = $1`, run.id)
		default:
			_, err = tx.Exec(ctx, `update refit.runs set withdraw = true where id = $1`, run.id)
		}
		return err
	})
	return number, err
}

// Retry starts a run over the clusters that the last one did not get to the
// target, and returns its number.
func (s *Store) Retry(ctx context.Context, user, rollout string) (number int, err error) {
	err = s.onBehalf(ctx, user, func(tx pgx.Tx) error {
		last, err := latestRun(ctx, tx, rollout)
		if err != nil {
			return err
		}
		var stored spec.Rollout
		var retryOf *int64
		var missed bool
		// A run that was never planned leaves the choice of clusters as it found it.
		if err := tx.QueryRow(ctx, `
			select o.spec, case when r.plan_digest is null then r.retry_of else r.id end,
			       r.plan_digest is null or exists (select from refit.jobs where run_id = r.id and verdict not in ('upgraded', 'current', 'removed'))
			from refit.runs r join refit.rollouts o on o.name = r.rollout where r.id = $1`, last.id).Scan(&stored, &retryOf, &missed); err != nil {
			return orElse(err, noRollout(rollout))
		}
		switch {
		case !last.state.Final():
			return fmt.Errorf("run %d of rollout %s is still %s", last.number, rollout, last.state)
		case !missed:
			return fmt.Errorf("run %d of rollout %s left no cluster behind", last.number, rollout)
		}
		// The work is the last run's; how carefully to go is as last applied.
		stored.Sources, stored.Target = last.spec.Sources, last.spec.Target
		number, err = startRun(ctx, tx, spec.NewDocument(spec.KindRollout, rollout, stored), retryOf)
		return err
	})
	return number, err
}

// RequestCleanup queues the deletion of whatever a rollout's finished runs have
// left on their hubs, kept objects included. It returns the tasks' ids.
func (s *Store) RequestCleanup(ctx context.Context, user, rollout string) (tasks []int64, err error) {
	err = s.onBehalf(ctx, user, func(tx pgx.Tx) error {
		if _, err := latestRun(ctx, tx, rollout); err != nil {
			return err
		}
		tasks, err = collect(ctx, tx, pgx.RowTo[int64], `
			with released as (
				update refit.ledger l set kept = false from refit.runs r
				where r.id = l.run_id and r.rollout = $1 and r.finished_at is not null and l.deleted_at is null
				returning l.run_id, l.source)
			insert into refit.tasks (kind, source, run_id)
			select distinct 'cleanup', source, run_id from released where source in (select name from refit.sources)
			returning id`, rollout)
		if err != nil {
			return err
		}
		return logEvent(ctx, tx, "rollout.cleanup_requested", rollout, nil)
	})
	return tasks, err
}

// TasksOver reports whether all of the given tasks are over.
func (s *Store) TasksOver(ctx context.Context, tasks []int64) (over bool, err error) {
	err = s.pool.QueryRow(ctx, `select not exists (select from refit.tasks where id = any($1) and state <> 'done')`, tasks).Scan(&over)
	return over, err
}
