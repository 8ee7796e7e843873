package testenv

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/refit-fleet/refit/internal/embedded"
)

// testSettings halve the server's work for tests, which make hundreds of small databases and thousands of
// connections. They change plans, and no result. Benchmarks and the fault suite run without them.
var testSettings = []string{"autovacuum = off", "plan_cache_mode = force_generic_plan"}

var (
	postgresForTests      = sync.OnceValues(func() (string, error) { return startPostgres(testSettings) })
	postgresForBenchmarks = sync.OnceValues(func() (string, error) { return startPostgres(nil) })
)

func startPostgres(settings []string) (url string, err error) {
	dir, err := SharedDir()
	if err != nil {
		return "", err
	}
	postgres, err := embedded.Folder(dir).Postgres(context.Background())
	if err != nil {
		return "", err
	}
	AtExit(func() { _ = postgres.Close() })
	for _, setting := range settings {
		if err := execute(postgres.URL, "alter system set "+setting); err != nil {
			return "", err
		}
	}
	return postgres.URL, execute(postgres.URL, "select pg_reload_conf()")
}

func execute(url, statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// Database is a database of one test's own, as a user's SQL client sees it.
type Database struct {
	URL string
	*pgxpool.Pool
	t testing.TB
}

// NewDatabase makes an empty database.
func NewDatabase(t testing.TB) Database {
	t.Helper()
	return CopyDatabase(t, "template1")
}

// CopyDatabase makes a copy of a database to which nobody is connected.
func CopyDatabase(t testing.TB, original string) Database {
	t.Helper()
	server := postgresForTests
	if _, isBenchmark := t.(*testing.B); isBenchmark {
		server = postgresForBenchmarks
	}
	url, err := server()
	Must(t, err)
	name := Unique("test")
	Must(t, execute(url, "create database "+name+" template "+original))
	return OpenDatabase(t, strings.Replace(url, "/postgres?", "/"+name+"?", 1))
}

// OpenDatabase connects to a database that exists.
func OpenDatabase(t testing.TB, url string) Database {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), url+"&search_path=refit&timezone=UTC")
	Must(t, err)
	t.Cleanup(pool.Close)
	return Database{url, pool, t}
}

// Program is the path of one of the server's own client programs.
func (d Database) Program(name string) string {
	return filepath.Join(d.Text(`select setting from pg_config where name = 'BINDIR'`), name)
}

// Do runs a statement.
func (d Database) Do(sql string, args ...any) {
	d.t.Helper()
	_, err := d.Exec(d.t.Context(), sql, args...)
	Must(d.t, err)
}

// Lines runs a query, and gives each row as its values with spaces between; - is null.
func (d Database) Lines(sql string, args ...any) []string {
	d.t.Helper()
	rows, err := d.Query(d.t.Context(), sql, append([]any{pgx.QueryResultFormats{pgx.TextFormatCode}}, args...)...)
	Must(d.t, err)
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var cells []string
		for _, value := range row.RawValues() {
			if value == nil {
				value = []byte("-")
			}
			cells = append(cells, string(value))
		}
		return strings.Join(cells, " "), nil
	})
	Must(d.t, err)
	return lines
}

// Text is Lines as one string, with commas between the rows.
func (d Database) Text(sql string, args ...any) string {
	d.t.Helper()
	return strings.Join(d.Lines(sql, args...), ", ")
}

// Expect fails the test unless a query's Text is want.
func (d Database) Expect(want, sql string, args ...any) {
	d.t.Helper()
	if got := d.Text(sql, args...); got != want {
		d.t.Fatalf("%s\n got: %s\nwant: %s", sql, got, want)
	}
}

// Await returns once a query's Text is want.
func (d Database) Await(want, sql string, args ...any) {
	d.t.Helper()
	var got string
	defer func() {
		if got != want {
			d.t.Logf("last got: %s", got)
		}
	}()
	Await(d.t, sql+" to give "+want, func() bool {
		got = d.Text(sql, args...)
		return got == want
	})
}

// NATS starts a nats-server with JetStream on loopback. change may alter its options.
func NATS(t testing.TB, change ...func(*server.Options)) *server.Server {
	t.Helper()
	options := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true}
	for _, alter := range change {
		alter(options)
	}
	host, err := server.NewServer(options)
	Must(t, err)
	host.Start()
	t.Cleanup(func() {
		host.Shutdown()
		host.WaitForShutdown()
	})
	if !host.ReadyForConnections(Timeout) {
		t.Fatal("nats-server did not start")
	}
	return host
}
