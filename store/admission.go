package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
)

// World is what bears on a run's admission from outside it.
func (p *Pass) World(ctx context.Context, run LiveRun) (plan.World, error) {
	return p.store.world(ctx, p.tx, run)
}

// Wake puts back in line the jobs whose wait is over.
func (p *Pass) Wake(ctx context.Context) error {
	_, err := p.tx.Exec(ctx, `update refit.jobs set asleep_until = null where state = 'pending' and asleep_until <= refit.now()`)
	return err
}

// Candidates offers, in plan order, the pending jobs of the open stage that are
// awake and whose clusters are free, for as long as room says that there is any.
func (p *Pass) Candidates(ctx context.Context, run LiveRun, drifted bool, room func() int, offer func(plan.Candidate)) error {
	rank, position := plan.RankInterrupted-1, 0
	for page := room(); room() > 0 && run.HasAwake; page = min(4*page, 2000) {
		offered, err := collect(ctx, p.tx, func(row pgx.CollectableRow) (none struct{}, err error) {
			candidate := plan.Candidate{Drifted: drifted}
			if err = row.Scan(&candidate.Job, &candidate.Lock, &candidate.Source, &candidate.Labels, &candidate.Change, &candidate.Step, &rank, &position); err == nil {
				offer(candidate)
			}
			return none, err
		}, `select id, hub_uid || '/' || cluster_uid, source, labels, change, next_step, rank, position from refit.jobs j
			where run_id = $1 and state = 'pending' and asleep_until is null and stage = $2 and drifted = $3 and (rank, position) > ($4, $5)
			  and (select true from refit.jobs where locked and hub_uid = j.hub_uid and cluster_uid = j.cluster_uid) is null
			order by rank, position limit $6`, run.ID, run.Stage, drifted, rank, position, page)
		if err != nil || len(offered) < page {
			return err
		}
	}
	return nil
}

// Release queues a batch: its slots, locks and outbox rows commit together. Jobs
// that the calendar holds back sleep until it opens, and end blocked if it never will.
func (p *Pass) Release(ctx context.Context, run LiveRun, batch plan.Batch) error {
	var statements pgx.Batch
	if released := slices.Concat(batch.Jobs, batch.Confirm); len(released) > 0 {
		statements.Queue(`
			with first as (update refit.runs set released_at = $5 where id = $1 and released_at is null)
			update refit.jobs set state = 'queued', locked = true, slot = drifted, reason = '', queued_at = refit.now(),
			       batch = case when drifted then $3::int end, deadline = case when drifted then $4::timestamptz end
			where id = any($2)`, run.ID, released, batch.Number, orNil(batch.Deadline), run.Now)
	}
	if count := len(batch.Closed); count > 0 {
		jobs, reasons, untils := make([]int64, count), make([]string, count), make([]*time.Time, count)
		for i, closure := range batch.Closed {
			jobs[i], reasons[i], untils[i] = closure.Job, clean(closure.Reason), orNil(closure.Until)
		}
		// One that has begun goes to a worker with its verdict, for its onFailure actions.
		statements.Queue(`
			update refit.jobs j set asleep_until = closed.until, unready_at = null, reason = closed.reason,
			       verdict = case when closed.until is null then 'blocked' end,
			       state = case when closed.until is not null then 'pending' when started then 'queued' else 'blocked' end,
			       locked = closed.until is null and started, finished_at = case when closed.until is null and not started then refit.now() end
			from unnest($1::bigint[], $2::text[], $3::timestamptz[]) closed (id, reason, until) where j.id = closed.id`, jobs, reasons, untils)
	}
	return p.tx.SendBatch(ctx, &statements).Close()
}
