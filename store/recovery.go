package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
)

// In the statements here $1 is the rollouts in scope, or null for all. $2 is the
// first wait before queued work is sent again; the wait doubles four times. They
// skip locked rows, because a scheduler must never wait for a worker's batch.

const deleteExpiredLeasesSQL = `delete from refit.workers where expires_at < now()`

// Work is given up only if it was sent once more after the run's readyTimeout had
// passed, so that nothing fails merely because Refit itself was down.
const giveUpTasksSQL = `
update refit.tasks t
set state = 'done', fault = 'no worker took the ' || t.kind || ' of source ' || t.source
from refit.runs r
where r.id = t.run_id and ($1::text[] is null or r.rollout = any($1))
  and t.state = 'queued' and t.dispatched_at + $2::interval * power(2, least(t.dispatches, 4)) <= now()
  and t.dispatched_at > t.waiting_since + r.ready_timeout`

// giveUpJobsSQL does the same for the jobs of a stopping run. Nobody has withdrawn
// their requests, so their clusters are noted as left moving.
const giveUpJobsSQL = `
with given_up as (
    update refit.jobs
    set state = 'cancelled', verdict = 'cancelled', slot = false, locked = false, finished_at = refit.now(),
        reason_code = $3, reason = $4
    where id = any(array(
        select j.id
        from refit.jobs j
        join refit.runs r on r.id = j.run_id
        where r.state = 'stopping' and ($1::text[] is null or r.rollout = any($1))
          and j.state = 'queued' and j.dispatched_at + $2::interval * power(2, least(j.dispatches, 4)) <= now()
          and j.dispatched_at > j.waiting_since + r.ready_timeout
        for no key update of j skip locked))
    returning *
), moving as (
    insert into refit.moving (cluster, source, job_id)
    select distinct on (cluster) cluster, source, id from given_up where started order by cluster, id desc
    on conflict (cluster) do update set job_id = excluded.job_id, since = excluded.since
)
update refit.steps
set outcome = 'cancelled', finished_at = refit.now()
where job_id in (select id from given_up) and finished_at is null`

const nobodyWithdrew = "the run ended first, and no worker came to withdraw the request: it may still take effect"

// A trigger adds an outbox row whenever dispatches grows. Nothing is sent again
// while its last message is still in the outbox.
const redispatchJobsSQL = `
update refit.jobs
set dispatches = dispatches + 1
where id = any(array(
    select id from refit.jobs
    where state = 'queued' and dispatched_at + $2::interval * power(2, least(dispatches, 4)) <= now()
      and ($1::text[] is null or run_id in (select id from refit.runs where rollout = any($1)))
      and id not in (select ref from refit.outbox where kind = 'upgrade')
    for update skip locked))`

const redispatchTasksSQL = `
update refit.tasks
set dispatches = dispatches + 1
where id = any(array(
    select id from refit.tasks
    where state = 'queued' and dispatched_at + $2::interval * power(2, least(dispatches, 4)) <= now()
      and ($1::text[] is null or run_id is null or run_id in (select id from refit.runs where rollout = any($1)))
      and id not in (select ref from refit.outbox where kind <> 'upgrade')
    for update skip locked))`

// A job that is queued again keeps its slot, its lock and its open step.
const requeueJobsWithoutLeaseSQL = `
update refit.jobs
set state = 'queued'
where id = any(array(
    select id from refit.jobs j
    where state = 'running' and not exists (select from refit.workers where id = j.worker_id)
      and ($1::text[] is null or run_id in (select id from refit.runs where rollout = any($1)))
    for update skip locked))`

const requeueTasksWithoutLeaseSQL = `
update refit.tasks
set state = 'queued'
where id = any(array(
    select id from refit.tasks t
    where state = 'running' and not exists (select from refit.workers where id = t.worker_id)
      and ($1::text[] is null or run_id is null or run_id in (select id from refit.runs where rollout = any($1)))
    for update skip locked))`

// Recover queues again what a dead worker held, and sends again what no worker has
// claimed, with waits that double from firstWait.
func (p *Pass) Recover(ctx context.Context, rollouts []string, firstWait time.Duration) error {
	var batch pgx.Batch
	batch.Queue(skipUsedEventIDsSQL) // behind a pooler, a failover makes no new connection
	batch.Queue(deleteExpiredLeasesSQL)
	batch.Queue(giveUpTasksSQL, rollouts, firstWait)
	batch.Queue(giveUpJobsSQL, rollouts, firstWait, plan.ReasonWithdrawalFailed, nobodyWithdrew)
	batch.Queue(redispatchJobsSQL, rollouts, firstWait)
	batch.Queue(redispatchTasksSQL, rollouts, firstWait)
	batch.Queue(requeueJobsWithoutLeaseSQL, rollouts)
	batch.Queue(requeueTasksWithoutLeaseSQL, rollouts)
	return p.tx.SendBatch(ctx, &batch).Close()
}
