package control_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/internal/testenv/harness"
	"github.com/refit-fleet/refit/scheduler"
	"github.com/refit-fleet/refit/store"
	"github.com/refit-fleet/refit/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var alice = control.SelfDeclared("alice")

const (
	hubSource = `Source hub {driver: capi}`
	upgrade   = `Rollout r {all: true, target: {version: 1.33.4}}`
	// gatedUpgrade stays running until its first stage is approved.
	gatedUpgrade = `Rollout r {all: true, target: {version: 1.33.4}, stages: [{name: prod, size: 1, approveBefore: true}]}`
)

// fixture is a controller on a database of its own. Its runs move only after startServices.
type fixture struct {
	*control.Controller
	t     *testing.T
	db    testenv.Database
	store *store.Store
}

func newFixture(t *testing.T, documents ...string) *fixture {
	t.Helper()
	t.Parallel()
	db := harness.NewDatabase(t)
	opened, err := store.Open(t.Context(), db.URL)
	testenv.Must(t, err)
	t.Cleanup(opened.Close)
	f := &fixture{Controller: control.New(opened, control.Options{}), t: t, db: db, store: opened}
	if len(documents) > 0 {
		f.mustApply(documents...)
	}
	return f
}

// parse reads documents that are each written as "Kind name {spec}".
func (f *fixture) parse(documents ...string) control.ApplyRequest {
	f.t.Helper()
	set, err := spec.Parse(spec.File{Name: "test.yaml", Data: []byte(testenv.Documents(documents...))})
	testenv.Must(f.t, err)
	return control.ApplyRequest{Documents: set}
}

func (f *fixture) mustApply(documents ...string) []store.Applied {
	f.t.Helper()
	results, err := f.Apply(f.t.Context(), alice, f.parse(documents...))
	testenv.Must(f.t, err)
	return results
}

// startServices runs a scheduler and a worker, for clusters on 1.32.9 whose one step takes no time.
func (f *fixture) startServices(refs ...fleet.Ref) {
	var clusters []fleet.Cluster
	for _, ref := range refs {
		clusters = append(clusters, fleet.Cluster{Ref: ref, Version: "1.32.9"})
	}
	drivers := testenv.NewFakeDriver(time.Now(), []string{"control plane"}, 0, clusters)
	log := testenv.Log(f.t)
	db, queue := harness.Connect(f.t, f.db.URL, testenv.NATS(f.t).ClientURL(), log)
	harness.Background(f.t, func(ctx context.Context) error {
		return scheduler.Run(ctx, scheduler.Config{Store: db, Queue: queue, Log: log})
	})
	harness.Background(f.t, func(ctx context.Context) error {
		return worker.Run(ctx, worker.Config{Store: db, Queue: queue, Log: log, Drivers: drivers})
	})
}

func (f *fixture) awaitRuns(states string) {
	f.t.Helper()
	f.db.Await(states, `select state from run_history order by run`)
}

// expectKind fails the test unless err is of this kind and no other, and has this message.
func expectKind(t *testing.T, err, kind error, message string) {
	t.Helper()
	for _, other := range []error{
		control.ErrNotFound, control.ErrAmbiguous, control.ErrConflict, control.ErrInvalid, control.ErrRejected, control.ErrUnauthenticated, control.ErrForbidden,
	} {
		if errors.Is(err, other) != errors.Is(kind, other) {
			t.Fatalf("got the error %v, want one whose only kind is %q", err, kind)
		}
	}
	testenv.Equal(t, err.Error(), message)
}

// errorOf drops the result of a call that is expected to fail.
func errorOf[T any](_ T, err error) error { return err }
