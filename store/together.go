package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	maxTogether   = 500
	flightTimeout = 30 * time.Second

	// byKey has each rider's rows looked up by key. The statistics of a table of
	// jobs are always out of date, and by them a scan of it often looks cheaper.
	byKey = `select set_config(name, 'off', true) from unnest('{enable_seqscan, enable_hashjoin, enable_mergejoin, enable_bitmapscan, jit}'::text[]) name
		union all select set_config('plan_cache_mode', 'force_generic_plan', true)`
)

// carpool makes one statement of the like calls of many jobs, and one commit of
// those statements. Whatever arrives while one flight is out goes in the next, so
// a lone call waits for nothing, and a batch of jobs moves in step.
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

// riders begins a statement for together. It names the callers' arguments, given
// as "name type", as the rows of a. Each row of the result must begin with a.seat.
func riders(columns ...string) string {
	names, arrays := make([]string, len(columns)), make([]string, len(columns))
	for i, column := range columns {
		name, sqlType, _ := strings.Cut(column, " ")
		names[i], arrays[i] = name, fmt.Sprintf("$%d::%s[]", i+1, sqlType)
	}
	return fmt.Sprintf("with a as (select * from unnest(%s) with ordinality a (%s, seat))", strings.Join(arrays, ", "), strings.Join(names, ", "))
}

// together returns once the statement has committed; with pgx.ErrNoRows if it had no row for this caller.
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
		// One row that Postgres refuses undoes them all, and must not take the others with it.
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
	cars := map[string][]*rider{}
	for _, r := range riders {
		cars[r.sql], r.err = append(cars[r.sql], r), pgx.ErrNoRows
	}
	var batch pgx.Batch
	batch.Queue(byKey)
	for sql, seats := range cars {
		columns := make([]any, len(seats[0].args))
		for i := range columns {
			column := make([]any, len(seats))
			for seat, r := range seats {
				column[seat] = r.args[i]
			}
			columns[i] = column
		}
		batch.Queue(sql, columns...).Query(func(rows pgx.Rows) error { return alight(rows, seats) })
	}
	return s.pool.SendBatch(ctx, &batch).Close()
}

// alight gives each row to its rider. Scan skips a column whose place is nil.
func alight(rows pgx.Rows, seats []*rider) error {
	for rows.Next() {
		var seat int
		places := make([]any, len(rows.FieldDescriptions()))
		places[0] = &seat
		if err := rows.Scan(places...); err != nil {
			return err
		}
		r := seats[seat-1]
		r.mu.Lock()
		if !r.left {
			copy(places[1:], r.into)
		}
		r.err = rows.Scan(places...)
		r.mu.Unlock()
	}
	return rows.Err()
}
