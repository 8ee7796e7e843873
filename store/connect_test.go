package store_test

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/refit-fleet/refit/internal/embedded"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/store"
)

func TestThePrimaryIsFoundBehindAStandby(t *testing.T) {
	t.Parallel()
	dir, err := testenv.SharedDir()
	testenv.Must(t, err)
	first, err := embedded.Folder(dir).Postgres(t.Context())
	testenv.Must(t, err)
	primary, err := url.Parse(testenv.NewDatabase(t).URL)
	testenv.Must(t, err)
	testenv.OpenDatabase(t, first.URL).Do(`create database ` + primary.Path[1:])
	testenv.Must(t, first.Close())
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "postgres", "data", "standby.signal"), nil, 0o644))
	standby, err := embedded.Folder(dir).Postgres(t.Context())
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, standby.Close()) })
	standbyURL, err := url.Parse(standby.URL)
	testenv.Must(t, err)

	query := primary.Query()
	query.Set("host", standbyURL.Query().Get("host")+","+query.Get("host"))
	primary.RawQuery = query.Encode()
	db, err := store.Open(t.Context(), primary.String())
	testenv.Must(t, err)
	t.Cleanup(db.Close)
	testenv.Must(t, db.SetPaused(t.Context(), "ops", "", true))
}

type noRows struct{}

func (noRows) Columns(...string) error { return nil }
func (noRows) Row(...any) error        { return nil }

func TestAQueryCannotCopyToAFile(t *testing.T) {
	t.Parallel()
	database := testenv.NewDatabase(t)
	db, err := store.Open(t.Context(), database.URL)
	testenv.Must(t, err)
	t.Cleanup(db.Close)
	file := filepath.Join(database.Text(`show data_directory`), testenv.Unique("copied"))
	for _, sql := range []string{`copy (select 1) to '` + file + `'`, `copy (select 1) to stdout`, `do $$ begin copy (select 1) to '` + file + `'; end $$`} {
		err := db.Query(t.Context(), sql, noRows{})
		if _, absent := os.Stat(file); err == nil || absent == nil {
			t.Fatalf("%s was run", sql)
		}
		testenv.Contains(t, err.Error(), "only queries are run")
	}
}

func TestEventIDsMoveOnWhenAnotherServerAnswersAnOpenStore(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t)
	opened, err := store.Open(t.Context(), db.URL)
	testenv.Must(t, err)
	defer opened.Close()
	// This is what a standby that took over would hold: the mark of the old server, and a year of age.
	db.Do(`update installation set ids_safe_for = 'the old primary'; update migrations set applied_at = now() - '365 days'::interval`)
	db.Do(`select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()`)
	testenv.Await(t, "the store to reconnect", func() bool { return opened.SetPaused(t.Context(), "ops", "", true) == nil })
	db.Expect("t", `select id > 365 * 86400000::bigint from event_log`)
}
