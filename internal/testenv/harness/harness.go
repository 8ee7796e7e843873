// Package harness connects a test to an installation of its own. It is separate
// from testenv because it imports the store, whose own tests import testenv.
package harness

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

var (
	templateMu sync.Mutex
	// template names the database that NewDatabase copies, once there is one.
	template string
)

// NewDatabase makes a database that has Refit's schema and nothing else. For a test it is
// copied from a template, which costs less than the migrations do.
func NewDatabase(t testing.TB) testenv.Database {
	t.Helper()
	if _, isBenchmark := t.(*testing.B); isBenchmark {
		return newMigrated(t) // its server is another
	}
	db := testenv.CopyDatabase(t, templateName(t))
	db.Do(`update installation set id = default, calendar = default`)
	return db
}

func templateName(t testing.TB) string {
	templateMu.Lock()
	defer templateMu.Unlock()
	if template == "" {
		db := newMigrated(t)
		template = db.Text(`select current_database()`)
		db.Close()
	}
	return template
}

func newMigrated(t testing.TB) testenv.Database {
	db := testenv.NewDatabase(t)
	opened, err := store.Open(t.Context(), db.URL)
	testenv.Must(t, err)
	opened.Close()
	return db
}

// Connect opens a store and a queue until the test ends.
func Connect(t testing.TB, databaseURL, natsURL string, log *slog.Logger) (*store.Store, *queue.Queue) {
	t.Helper()
	db, err := store.Open(t.Context(), databaseURL)
	testenv.Must(t, err)
	t.Cleanup(db.Close)
	messages, err := queue.Connect(queue.Config{URL: natsURL, Log: log})
	testenv.Must(t, err)
	t.Cleanup(messages.Close)
	return db, messages
}

// Apply stores documents that are each written as "Kind name {spec}".
func Apply(t testing.TB, db *store.Store, user string, documents ...string) {
	t.Helper()
	set, err := spec.Parse(spec.File{Name: "test.yaml", Data: []byte(testenv.Documents(documents...))})
	testenv.Must(t, err)
	_, err = db.Apply(t.Context(), store.Submission{Set: set, User: user})
	testenv.Must(t, err)
}

// Background runs a service until the test ends, or stop is called. An error from it fails the test.
func Background(t testing.TB, run func(context.Context) error) (stop func()) {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := run(ctx); err != nil {
			t.Error(err)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
