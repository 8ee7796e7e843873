package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Hold is a worker's claim on a job or a task. Every write that names it is
// refused with ErrLost once the claim has passed to someone else.
type Hold struct {
	ID    int64
	Fence int
}

// These test a row t against a Hold, by the database's clock: one in $1 and $2, or one in a row a.
// The concatenations keep the planner off partial indexes, which it would read whole.
const (
	leased      = `t.state || '' = 'running' and exists (select from refit.workers w where w.id = t.worker_id and w.expires_at > now())`
	held        = `t.id = $1 and t.fence = $2 and ` + leased
	heldByRider = `t.id = a.id and t.fence = a.fence and ` + leased
	openStep    = `job_id = a.id and coalesce(finished_at, 'infinity') = 'infinity'`
)

// holders is riders for callers whose arguments begin with a Hold.
func holders(columns ...string) string {
	return riders(append([]string{"id bigint", "fence int"}, columns...)...)
}

// claiming begins a statement that takes queued rows of a table, as taken. The
// token lets a claim whose reply was lost be made again. A message from before
// a restore may name an id that is now another source's, or another kind's.
func claiming(table, kind string) string {
	return riders("id bigint", "source text", "kind text", "worker text", "token text") + `, taken as (
		update refit.` + table + ` t set state = 'running', worker_id = a.worker, claim = a.token, fence = t.fence + (t.state = 'queued')::int
		from a where t.id = a.id and (t.state || '' = 'queued' or t.state = 'running' and t.claim = a.token)
		and (t.source || '', ` + kind + `) = (a.source, a.kind)
		and exists (select from refit.workers w where w.id = a.worker and w.expires_at > now()) returning a.seat, t.*) `
}

// Enlist starts a worker's lease, which covers everything that it claims of one source.
func (s *Store) Enlist(ctx context.Context, worker, source string, term time.Duration) error {
	_, err := s.pool.Exec(ctx, `insert into refit.workers (id, source, expires_at) values ($1, $2, now() + $3)`, worker, source, term)
	return err
}

// Renew extends leases together. It returns ErrLost if one has run out.
func (s *Store) Renew(ctx context.Context, workers []string, term time.Duration) error {
	tag, err := s.pool.Exec(ctx, `update refit.workers set expires_at = now() + $2 where id = any($1) and expires_at > now()`, workers, term)
	if err == nil && tag.RowsAffected() < int64(len(workers)) {
		return ErrLost
	}
	return err
}

// Resign ends a lease early, so that its work is handed over at once.
func (s *Store) Resign(ctx context.Context, worker string) error {
	_, err := s.pool.Exec(ctx, `delete from refit.workers where id = $1`, worker)
	return err
}

// Halt is a run that is ending early.
type Halt struct {
	Run      int64
	Withdraw bool
	Reason   string
}

// Halts lists the runs that are ending early.
func (s *Store) Halts(ctx context.Context) ([]Halt, error) {
	return collect(ctx, s.pool, pgx.RowToStructByPos[Halt], `select id, withdraw, reason from refit.runs where finished_at is null and state = 'stopping'`)
}
