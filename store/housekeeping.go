package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// The statements here delete only what no view shows. $1 is the age from which a row may go.

// A cleanup that gave up stays until a sweep has made up for it.
const deleteDoneTasksSQL = `
delete from refit.tasks t
where state = 'done' and (kind <> 'cleanup' or fault = '')
  and (run_id is null or exists (select from refit.runs where id = t.run_id and finished_at < refit.now() - $1::interval))`

const deleteOldReceiptsSQL = `delete from refit.receipts where at < refit.now() - $1::interval`

// dependedOnSQL selects the name of each rollout that another waits for.
const dependedOnSQL = `
select need ->> 'name' as name from refit.rollouts, jsonb_array_elements(spec -> 'dependsOn') need where spec ? 'dependsOn'`

// expireRequestsSQL forgets the rollouts that old ad-hoc requests became, and keeps only the
// digests of the requests. One that someone has since changed with a document is a document.
const expireRequestsSQL = `
with needed as (` + dependedOnSQL + `
), expired as (
    select id, body
    from refit.requests q
    where jsonb_typeof(body) = 'object'
      and not exists (select from refit.runs where rollout = q.id and coalesce(finished_at, 'infinity') >= refit.now() - $1::interval)
      and not exists (select from refit.runs r join refit.ledger l on l.run_id = r.id where r.rollout = q.id and l.deleted_at is null)
      and not exists (select from needed where name = q.id)
), shortened as (
    update refit.requests q set body = refit.request_digest(q.body) from expired where q.id = expired.id
)
delete from refit.rollouts o
using expired
where o.name = expired.id and o.spec - 'sources' = expired.body - 'sources'
  and (select count(*) from refit.events where rollout = o.name and type = 'rollout.applied') <= 1
  and not exists (select from refit.document_sets where kind = 'Rollout' and name = o.name)`

// Housekeep deletes the tasks, receipts and ad-hoc rollouts that have been over for longer than age. History stays whole.
func (s *Store) Housekeep(ctx context.Context, age time.Duration) error {
	var batch pgx.Batch
	batch.Queue(deleteDoneTasksSQL, age)
	batch.Queue(deleteOldReceiptsSQL, age)
	if err := s.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	// The admission lock keeps a retry from starting a run of a rollout that is being forgotten.
	return s.exclusively(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, expireRequestsSQL, age)
		return err
	})
}
