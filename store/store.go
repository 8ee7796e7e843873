// Package store is all of Refit's SQL, behind methods named for what they mean.
// Postgres is the truth: everything else can be lost and rebuilt from it.
//
// The package serves Refit's own commands. Other programs should read the views
// of schema refit, which are stable.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"
)

const (
	defaultConnections = 10
	connectTimeout     = 10 * time.Second

	// begin has a process that stalls inside a transaction lose it, and its locks with it.
	begin = "begin; set local idle_in_transaction_session_timeout = '8s'"
	// beginExclusive also takes the admission lock, whose key spells "refit" in ASCII.
	beginExclusive = "begin; set local idle_in_transaction_session_timeout = '8s'; select pg_advisory_xact_lock(491261684084)"
	// announcementLock is the key after that one.
	announcementLock int64 = 491261684085
)

const skipUsedEventIDsSQL = `select refit.skip_used_event_ids()`

// ErrNotFound means that there is no such rollout, source or run.
var ErrNotFound = errors.New("not found")

// ErrAmbiguous means that a name fits several clusters.
var ErrAmbiguous = errors.New("give the full id")

// ErrLost means that the caller no longer holds the lease that it named.
var ErrLost = errors.New("the lease was lost")

// Store is a connection pool to one installation's database.
type Store struct {
	pool         *pgxpool.Pool
	installation string
	batcher      *writeBatcher
	stopBatcher  context.CancelFunc
	calendar     atomic.Pointer[preparedCalendar]
	liveSpecs    specCache
	// outputWrites admits one write of a program's output at a time.
	outputWrites *semaphore.Weighted
}

// querier is a pool or a transaction.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Open connects to a database and applies any migration that it lacks.
func Open(ctx context.Context, url string) (*Store, error) { return open(ctx, url, (*Store).migrate) }

// OpenAsClient is Open for a command that is no service. It returns ErrBehind in
// place of migrating a database on which the workers of an older release are running.
func OpenAsClient(ctx context.Context, url string) (*Store, error) {
	return open(ctx, url, (*Store).migrateIfUnused)
}

// OpenAsIs connects to a database, and returns ErrBehind if it lacks a migration.
func OpenAsIs(ctx context.Context, url string) (*Store, error) {
	return open(ctx, url, (*Store).requireCurrent)
}

func open(ctx context.Context, url string, prepare func(*Store, context.Context) error) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx's own message quotes the URL, and cannot always hide its password.
		return nil, errors.New("the database URL is not valid: use postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	// Of several hosts, the first that answers may be a standby.
	isOther := func(other *pgconn.FallbackConfig) bool {
		return other.Host != config.ConnConfig.Host || other.Port != config.ConnConfig.Port
	}
	chooses := strings.Contains(url, "target_session_attrs") || config.ConnConfig.ValidateConnect != nil
	if slices.ContainsFunc(config.ConnConfig.Fallbacks, isOther) && !chooses {
		config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	if err := adaptToPooler(ctx, config.ConnConfig); err != nil {
		return nil, fmt.Errorf("open the database: %w", err)
	}
	// A failover shows only as new connections. The function does not exist before the migrations.
	var migrated atomic.Bool
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) (err error) {
		if migrated.Load() {
			_, err = conn.Exec(ctx, skipUsedEventIDsSQL)
		}
		return err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("open the database: %w", err)
	}
	untilClosed, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Store{pool: pool, batcher: &writeBatcher{pool: pool, open: untilClosed}, stopBatcher: stop, outputWrites: semaphore.NewWeighted(1)}
	err = prepare(s, ctx)
	if err == nil {
		err = pool.QueryRow(ctx, `select id from refit.installation`).Scan(&s.installation)
	}
	if err == nil {
		migrated.Store(true)
		_, err = pool.Exec(ctx, skipUsedEventIDsSQL)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("open the database: %w", err)
	}
	return s, nil
}

// adaptToPooler does without prepared statements, Refit's only session state, when
// the connection goes through a pooler: one makes up the backend id that it
// announces. Without them Postgres plans every statement anew.
func adaptToPooler(ctx context.Context, config *pgx.ConnConfig) error {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	var backend uint32
	err = conn.QueryRow(ctx, `select pg_backend_pid()`, pgx.QueryExecModeSimpleProtocol).Scan(&backend)
	if backend != conn.PgConn().PID() || config.DefaultQueryExecMode != pgx.QueryExecModeCacheStatement {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return errors.Join(err, conn.Close(ctx))
}

// Close closes the connections.
func (s *Store) Close() {
	s.stopBatcher()
	s.pool.Close()
}

// Installation is the id that labels this database's objects on hubs.
func (s *Store) Installation() string { return s.installation }

func (s *Store) transact(ctx context.Context, work func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{BeginQuery: begin}, work)
}

// snapshot runs reads that must agree with each other.
func (s *Store) snapshot(ctx context.Context, read func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, read)
}

// exclusively runs work under the admission lock.
func (s *Store) exclusively(ctx context.Context, work func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{BeginQuery: beginExclusive}, work)
}

func logEvent(ctx context.Context, db querier, eventType, rollout string, detail map[string]any) error {
	_, err := db.Exec(ctx, `insert into refit.events (type, rollout, detail) values ($1, nullif($2, ''), coalesce($3::jsonb, '{}'))`,
		eventType, rollout, detail)
	return err
}

// collect runs a query and scans each row with scan.
func collect[T any](ctx context.Context, db querier, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, err := db.Query(ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, scan)
}

// collectOne scans the first row of a query. The error is pgx.ErrNoRows if there is none.
func collectOne[T any](ctx context.Context, db querier, scan pgx.RowToFunc[T], sql string, args ...any) (T, error) {
	rows, err := db.Query(ctx, sql, args...)
	if err != nil {
		return *new(T), err
	}
	return pgx.CollectOneRow(rows, scan)
}

// IsPermanent reports whether Postgres refused a statement for its data, so that
// sending it again cannot help. Outages, deadlocks and missing rights may all pass.
func IsPermanent(err error) bool {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	if !refused {
		return false
	}
	// The classes are data exceptions, broken constraints, limits, and errors raised by triggers.
	return slices.Contains([]string{"22", "23", "54", "P0"}, refusal.Code[:2])
}

// insufficientPrivilege is the code with which Postgres refuses a role.
const insufficientPrivilege = "42501"

// IsDenied reports whether the database role lacks a right that a statement needed.
func IsDenied(err error) bool {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	return refused && refusal.Code == insufficientPrivilege
}

// IsUnreachable reports whether no connection could be made. Such an error names the database's address and user.
func IsUnreachable(err error) bool { return errors.As(err, new(*pgconn.ConnectError)) }

// IsOutage reports whether the database could not do a statement for now, as when it is starting or its disk is full.
func IsOutage(err error) bool {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	// The classes are connection errors, a lack of resources, an operator's intervention, and system errors.
	return IsUnreachable(err) || refused && slices.Contains([]string{"08", "53", "57", "58"}, refusal.Code[:2])
}

// fenced turns a statement that touched no row into ErrLost.
func fenced(tag pgconn.CommandTag, err error) error {
	if err == nil && tag.RowsAffected() == 0 {
		return ErrLost
	}
	return err
}

// orElse replaces the error for an empty result.
func orElse(err, empty error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return empty
	}
	return err
}

func orZero[T any](value *T) (zero T) {
	if value == nil {
		return zero
	}
	return *value
}

// orNil makes SQL's null of the zero time.
func orNil(at time.Time) *time.Time {
	if at.IsZero() {
		return nil
	}
	return &at
}
