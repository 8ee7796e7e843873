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

// held tests a row t against a Hold in $1 and $2, by the database's clock.
const held = `t.id = $1 and t.fence = $2 and t.state = 'running'
	and exists (select from refit.workers w where w.id = t.worker_id and w.expires_at > now())`

// claimable takes the id in $1, the worker in $2 and a token in $3. The token
// lets a claim whose reply was lost be made again.
const (
	claimable = `t.id = $1 and (t.state = 'queued' or t.state = 'running' and t.claim = $3)
		and exists (select from refit.workers w where w.id = $2 and w.expires_at > now())`
	claimed = `state = 'running', worker_id = $2, claim = $3, fence = t.fence + (t.state = 'queued')::int`
)

// Enlist starts a worker's lease, which covers everything that it claims.
func (s *Store) Enlist(ctx context.Context, worker string, term time.Duration) error {
	_, err := s.pool.Exec(ctx, `insert into refit.workers (id, expires_at) values ($1, now() + $2)`, worker, term)
	return err
}

// Renew extends a lease that has not run out, and says which sources the worker serves.
func (s *Store) Renew(ctx context.Context, worker string, term time.Duration, sources []string) error {
	return fenced(s.pool.Exec(ctx, `update refit.workers set expires_at = now() + $2, sources = coalesce($3::text[], '{}')
		where id = $1 and expires_at > now()`, worker, term, sources))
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
