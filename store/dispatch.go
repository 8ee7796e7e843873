package store

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/messages"
)

const outboxPage = 1000

// Relay hands the outbox to publish, page by page, and deletes what it accepts.
func (s *Store) Relay(ctx context.Context, publish func([]messages.Task) error) error {
	for more := true; more; {
		err := s.transact(ctx, func(tx pgx.Tx) error {
			tasks, err := collect(ctx, tx, pgx.RowToStructByPos[messages.Task], `
				with sent as (
					delete from refit.outbox where id = any(array(select id from refit.outbox order by id limit $1 for update skip locked))
					returning *)
				select kind, source, ref from sent order by id`, outboxPage)
			if more = len(tasks) == outboxPage; err != nil || len(tasks) == 0 {
				return err
			}
			return publish(tasks)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// In the statements below $1 is the rollouts in scope, or null for all, and $2
// the first wait before a re-dispatch.
const (
	inScope = `($1::text[] is null or t.run_id is null or t.run_id in (select id from refit.runs where rollout = any($1)))`
	overdue = `t.state = 'queued' and t.dispatched_at + $2::interval * power(2, least(t.dispatches, 4)) <= now()`
	// Giving up takes one dispatch made after the timeout, so that work is not
	// failed merely because Refit itself was down.
	hopeless = overdue + ` and t.dispatched_at > t.waiting_since + r.ready_timeout`

	requeueLost = `update refit.TABLE set state = 'queued' where id = any(array(
		select id from refit.TABLE t where t.state = 'running' and ` + inScope + `
		and not exists (select from refit.workers w where w.id = t.worker_id) for update skip locked))`
	redispatch = `update refit.TABLE set dispatches = dispatches + 1 where id = any(array(
		select id from refit.TABLE t where ` + overdue + ` and ` + inScope + `
		and not exists (select from refit.outbox) for update skip locked))`
	giveUpTasks = `update refit.tasks t set state = 'done', fault = 'no worker took the ' || t.kind || ' of source ' || t.source
		from refit.runs r where r.id = t.run_id and ` + hopeless + ` and ` + inScope
	giveUpJobs = `with lost as (
			update refit.jobs t set state = 'cancelled', verdict = 'cancelled', slot = false, locked = false, finished_at = refit.now(),
			       reason = 'the run ended first, and no worker came to withdraw the request: it may still take effect'
			from refit.runs r where r.id = t.run_id and r.state = 'stopping' and ` + hopeless + ` and ` + inScope + ` returning t.*),
		moving as (` + noteMoving + ` from lost where started ` + orAgain + `)
		update refit.steps set outcome = 'cancelled', finished_at = refit.now() where job_id in (select id from lost) and finished_at is null`
)

// Recover queues again what a dead worker held, and re-dispatches what no worker
// has claimed, with waits that double from firstWait. Nothing is re-dispatched
// while the outbox is still backed up.
func (p *Pass) Recover(ctx context.Context, rollouts []string, firstWait time.Duration) error {
	var batch pgx.Batch
	batch.Queue(`delete from refit.workers where expires_at < now()`)
	batch.Queue(giveUpTasks, rollouts, firstWait)
	batch.Queue(giveUpJobs, rollouts, firstWait)
	for _, table := range []string{"jobs", "tasks"} {
		batch.Queue(strings.ReplaceAll(redispatch, "TABLE", table), rollouts, firstWait)
	}
	for _, table := range []string{"jobs", "tasks"} {
		batch.Queue(strings.ReplaceAll(requeueLost, "TABLE", table), rollouts)
	}
	return p.tx.SendBatch(ctx, &batch).Close()
}

// Overlooked lists some of the work on these sources that has been queued for longer than age.
func (s *Store) Overlooked(ctx context.Context, sources []string, age time.Duration) ([]messages.Task, error) {
	const waiting = `state = 'queued' and source = any($1) and waiting_since < now() - $2::interval`
	return collect(ctx, s.pool, pgx.RowToStructByPos[messages.Task], `select kind, source, id from refit.tasks where `+waiting+`
		union all (select 'upgrade', source, id from refit.jobs where `+waiting+` order by waiting_since limit $3)`, sources, age, outboxPage)
}
