package embedded_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/embedded"
	"github.com/refit-fleet/refit/internal/testenv"
)

func openPostgres(t *testing.T, folder embedded.Folder) *embedded.Postgres {
	t.Helper()
	postgres, err := folder.Postgres(t.Context())
	testenv.Must(t, err)
	t.Cleanup(func() { _ = postgres.Close() }) // most tests have closed it already
	return postgres
}

// query returns the one text value that a query gives.
func query(t *testing.T, postgres *embedded.Postgres, sql string) (value string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), postgres.URL)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, conn.Close(t.Context())) }()
	testenv.Must(t, conn.QueryRow(t.Context(), sql).Scan(&value))
	return value
}

// serverPID returns the process id of the folder's server, or 0 if it has shut down.
func serverPID(folder embedded.Folder) int {
	text, _ := os.ReadFile(filepath.Join(string(folder), "postgres", "data", "postmaster.pid"))
	firstLine, _, _ := strings.Cut(string(text), "\n")
	pid, _ := strconv.Atoi(firstLine)
	return pid
}

// The subtests share one folder, because creating a database takes most of the time.
func TestPostgresRunsForAsLongAsItHasUsers(t *testing.T) {
	t.Parallel()
	// The path is too long for a socket, and has a space.
	folder := newFolder(t, "a long "+strings.Repeat("x", 80))
	testenv.Must(t, folder.CheckPostgres())
	testenv.Equal(t, folder.HasDatabase(), false)

	t.Run("two users that start together share a server, until the last closes", func(t *testing.T) {
		other := startUser(t, "postgres", folder)
		postgres := openPostgres(t, folder)
		other.waitUntilReady()
		testenv.Equal(t, folder.HasDatabase(), true)
		pid := serverPID(folder)

		other.stop()
		testenv.Equal(t, query(t, postgres, `select current_setting('listen_addresses')`), "")
		query(t, postgres, `select lo_from_bytea(4711, 'kept')::text`)
		testenv.Equal(t, serverPID(folder), pid)

		testenv.Must(t, postgres.Close())
		testenv.Equal(t, serverPID(folder), 0)
	})

	t.Run("it stops when its last user is killed", func(t *testing.T) {
		user := startUser(t, "postgres", folder)
		user.waitUntilReady()
		if serverPID(folder) == 0 {
			t.Fatal("no server is running")
		}
		user.kill()
		testenv.Await(t, "the server to stop", func() bool { return serverPID(folder) == 0 })
	})

	t.Run("the next user restarts a server that was killed, with its data", func(t *testing.T) {
		first := openPostgres(t, folder)
		killed := serverPID(folder)
		if killed == 0 {
			t.Fatal("no server is running")
		}
		testenv.Must(t, syscall.Kill(killed, syscall.SIGKILL))
		testenv.Await(t, "the server to die", func() bool { return syscall.Kill(killed, 0) != nil })

		second := openPostgres(t, folder)
		testenv.Equal(t, query(t, second, `select convert_from(lo_get(4711), 'UTF8')`), "kept")
		testenv.Must(t, first.Close())
		testenv.Must(t, second.Close())
	})

	t.Run("a user that keeps it running gets it back at the same URL", func(t *testing.T) {
		postgres := openPostgres(t, folder)
		var said testenv.Buffer
		postgres.KeepRunning(slog.New(slog.NewTextHandler(&said, nil)))
		killed := serverPID(folder)
		if killed == 0 {
			t.Fatal("no server is running")
		}
		testenv.Must(t, syscall.Kill(killed, syscall.SIGKILL))
		testenv.Await(t, "another server", func() bool {
			conn, err := pgx.Connect(t.Context(), postgres.URL)
			return err == nil && conn.Close(t.Context()) == nil && serverPID(folder) != killed
		})
		log, err := os.ReadFile(filepath.Join(string(folder), "postgres.log"))
		testenv.Must(t, err)
		testenv.Contains(t, string(log), fmt.Sprintf("[%d] LOG:  starting PostgreSQL", killed))
		testenv.Await(t, "word that it is back", func() bool { return strings.Contains(said.String(), "is running again") })
		testenv.Equal(t, query(t, postgres, `select convert_from(lo_get(4711), 'UTF8')`), "kept")
		testenv.Must(t, postgres.Close())
		testenv.Equal(t, serverPID(folder), 0)
	})

	t.Run("a server that is told to stop does not wait for idle connections", func(t *testing.T) {
		first := openPostgres(t, folder)
		idle, err := pgx.Connect(t.Context(), first.URL)
		testenv.Must(t, err)
		defer func() { _ = idle.Close(t.Context()) }()
		stopped := serverPID(folder)
		if stopped == 0 {
			t.Fatal("no server is running")
		}
		testenv.Must(t, syscall.Kill(stopped, syscall.SIGTERM))
		testenv.Await(t, "the server to stop", func() bool { return serverPID(folder) != stopped })

		second := openPostgres(t, folder)
		testenv.Equal(t, query(t, second, `select convert_from(lo_get(4711), 'UTF8')`), "kept")
	})
}

func TestAStatePathMayHaveAComma(t *testing.T) {
	t.Parallel()
	testenv.Equal(t, query(t, openPostgres(t, newFolder(t, "a,b")), `select 'up'`), "up")
}

func newFolderOfVersion99(t *testing.T) embedded.Folder {
	folder := newFolder(t, "state")
	data := filepath.Join(string(folder), "postgres", "data")
	testenv.Must(t, os.MkdirAll(data, 0o700))
	testenv.Must(t, os.WriteFile(filepath.Join(data, "PG_VERSION"), []byte("99\n"), 0o600))
	return folder
}

func TestALargeLogIsSetAsideAndAFailureQuotesOnlyItsOwnLines(t *testing.T) {
	t.Parallel()
	folder := newFolderOfVersion99(t)
	log := filepath.Join(string(folder), "postgres.log")
	old := strings.Repeat("an old line\n", 100_000)
	testenv.Must(t, os.WriteFile(log, []byte(old), 0o600))
	for range 2 {
		_, err := folder.Postgres(t.Context())
		testenv.Equal(t, strings.Count(fmt.Sprint(err), "needs PostgreSQL 99"), 1)
	}
	setAside, err := os.ReadFile(log + ".1")
	testenv.Must(t, err)
	testenv.Equal(t, string(setAside) == old, true)
	kept, err := os.ReadFile(log)
	testenv.Must(t, err)
	testenv.Equal(t, strings.Count(string(kept), "needs PostgreSQL 99"), 2)
}

func TestRootLeavesAnotherUsersFolderAlone(t *testing.T) {
	t.Parallel()
	folder := newFolder(t, "state")
	server, err := folder.NATS(t.Context())
	testenv.Must(t, err)
	testenv.Must(t, server.Close())
	// Only root can give a file away. Anybody else is its owner still, and is let in.
	isRoot := os.Chown(filepath.Join(string(folder), "nats.lock"), 4711, 4711) == nil
	server, err = folder.NATS(t.Context())
	if isRoot {
		testenv.Contains(t, fmt.Sprint(err), "in use by uid 4711")
		return
	}
	testenv.Must(t, errors.Join(err, server.Close()))
}

func TestADatabaseOfAMissingMajorVersionIsRefusedByName(t *testing.T) {
	t.Parallel()
	folder := newFolderOfVersion99(t)

	_, startErr := folder.Postgres(t.Context())
	for _, err := range []error{folder.CheckPostgres(), startErr} {
		if err == nil {
			t.Fatal("it was accepted")
		}
		testenv.Contains(t, err.Error(), "needs PostgreSQL 99")
	}
}
