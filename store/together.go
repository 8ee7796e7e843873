package store

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	maxTogether   = 200
	flightTimeout = 30 * time.Second
)

// carpool sends the statements of many jobs in one round trip and one commit.
// Whatever arrives while one flight is out goes in the next, so a lone
// statement waits for nothing, and a batch of jobs moves in step.
type carpool struct {
	mu      sync.Mutex
	waiting []*rider
	flying  bool
}

type rider struct {
	sql  string
	args []any
	done chan error

	mu sync.Mutex
	// into is where its one row goes, unless its caller has left.
	into []any
	left bool
	err  error
}

// together runs a statement that returns at most one row, and returns once it has committed.
func (s *Store) together(ctx context.Context, sql string, args []any, into ...any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r := &rider{sql: sql, args: args, into: into, done: make(chan error, 1)}
	s.carpool.mu.Lock()
	if s.carpool.waiting = append(s.carpool.waiting, r); !s.carpool.flying {
		s.carpool.flying = true
		go s.ferry()
	}
	s.carpool.mu.Unlock()
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		r.mu.Lock()
		defer r.mu.Unlock()
		r.left = true
		return ctx.Err()
	}
}

func (c *carpool) next() []*rider {
	c.mu.Lock()
	defer c.mu.Unlock()
	riders := c.waiting[:min(len(c.waiting), maxTogether)]
	c.waiting, c.flying = c.waiting[len(riders):], len(riders) > 0
	return riders
}

func (s *Store) ferry() {
	for riders := s.carpool.next(); len(riders) > 0; riders = s.carpool.next() {
		err := s.fly(riders)
		// One statement that Postgres refuses undoes them all, and must not take the others with it.
		_, refused := errors.AsType[*pgconn.PgError](err)
		for _, r := range riders {
			own := err
			if refused && len(riders) > 1 {
				own = s.fly([]*rider{r})
			}
			r.done <- cmp.Or(own, r.err)
		}
	}
}

func (s *Store) fly(riders []*rider) error {
	ctx, cancel := context.WithTimeout(s.open, flightTimeout)
	defer cancel()
	var batch pgx.Batch
	for _, r := range riders {
		batch.Queue(r.sql, r.args...).QueryRow(r.scan)
	}
	return s.pool.SendBatch(ctx, &batch).Close()
}

func (r *rider) scan(row pgx.Row) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.left {
		r.into = make([]any, len(r.into)) // nil skips a column
	}
	if r.err = row.Scan(r.into...); errors.Is(r.err, pgx.ErrNoRows) {
		return nil
	}
	return r.err
}
