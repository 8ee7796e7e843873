package store

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// RowSink takes a result as it streams in. A value is nil, a bool, a string, a
// json.Number, a json.RawMessage or a time.Time in UTC.
type RowSink interface {
	Columns(names ...string) error
	Row(values ...any) error
}

// HistoryFilter narrows job_history. Empty fields match everything.
type HistoryFilter struct {
	// Cluster is an id or a bare name.
	Cluster string
	Rollout string
	States  []string
	Since   time.Time
}

// History streams the rows of job_history that match, oldest first.
func (s *Store) History(ctx context.Context, filter HistoryFilter, sink RowSink) error {
	name := filter.Cluster[strings.LastIndex(filter.Cluster, "/")+1:]
	return s.stream(ctx, sink, `
		select * from job_history
		where ($1 = '' or cluster_name = $1 and right('/' || cluster, length($2) + 1) = '/' || $2)
		  and ($3 = '' or rollout = $3) and (coalesce(cardinality($4::text[]), 0) = 0 or state = any($4))
		  and coalesce(finished_at, 'infinity') >= $5
		order by job_id`, name, filter.Cluster, filter.Rollout, filter.States, filter.Since)
}

// Runs streams the rows of run_history, of one rollout or of all, oldest first.
func (s *Store) Runs(ctx context.Context, rollout string, sink RowSink) error {
	return s.stream(ctx, sink, `select * from run_history where $1 in ('', rollout) order by started_at, rollout, run`, rollout)
}

// Query streams the result of one statement, run in a read-only transaction.
func (s *Store) Query(ctx context.Context, sql string, sink RowSink) error {
	if strings.TrimSpace(sql) == "" {
		return errors.New("the query is empty")
	}
	return s.stream(ctx, sink, sql)
}

// stream relies on the extended protocol, which takes one statement only, and
// on a first snapshot, after which a transaction cannot be made writable.
func (s *Store) stream(ctx context.Context, sink RowSink, sql string, args ...any) error {
	tx, err := s.pool.BeginTx(ctx, pgx.TxOptions{
		BeginQuery: "begin read only; set local search_path = refit, public; set local timezone = 'UTC'; set local datestyle = 'ISO'; select 1"})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }() // it wrote nothing
	rows, err := tx.Query(ctx, sql, append([]any{pgx.QueryExecModeDescribeExec, pgx.QueryResultFormats{pgx.TextFormatCode}}, args...)...)
	if err != nil {
		return err
	}
	defer rows.Close()
	more := rows.Next()
	if err := rows.Err(); err != nil {
		return err
	}
	fields := rows.FieldDescriptions()
	names, values := make([]string, len(fields)), make([]any, len(fields))
	for i, field := range fields {
		names[i] = field.Name
	}
	for err = sink.Columns(names...); err == nil && more; more = rows.Next() {
		for i, text := range rows.RawValues() {
			values[i] = plainValue(fields[i].DataTypeOID, text)
		}
		err = sink.Row(values...)
	}
	return errors.Join(err, rows.Err())
}

// plainValue gives a type to what JSON has one for, and leaves the rest as Postgres prints it.
func plainValue(oid uint32, text []byte) any {
	if text == nil {
		return nil
	}
	switch oid {
	case pgtype.BoolOID:
		return string(text) == "t"
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		if json.Valid(text) {
			return json.Number(text)
		}
	case pgtype.JSONOID, pgtype.JSONBOID:
		return json.RawMessage(string(text))
	case pgtype.TimestamptzOID:
		if at, err := time.Parse("2006-01-02 15:04:05.999999-07", string(text)); err == nil {
			return at.UTC()
		}
	}
	return string(text)
}
