package worker

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/refit-fleet/refit/internal/fleet"
)

// memoLife bounds the memo when another worker cleans up after a run.
const memoLife = 10 * time.Minute

// ledgerMemo spares the jobs of a run from each asking for the same objects.
// Its zero value is ready for use.
type ledgerMemo struct {
	flights singleflight.Group
	runs    sync.Map // run id -> *sync.Map of the objects that exist
}

func (m *ledgerMemo) existing(run int64) *sync.Map {
	known, had := m.runs.LoadOrStore(run, new(sync.Map))
	if !had {
		time.AfterFunc(memoLife, func() { m.forget(run) })
	}
	objects, _ := known.(*sync.Map)
	return objects
}

func (m *ledgerMemo) forget(run int64) { m.runs.Delete(run) }

// Ensure implements driver.Ledger: the entry commits before the object is created.
func (j *job) Ensure(ctx context.Context, object fleet.Object, create func(context.Context) (string, error)) error {
	existing := j.post.ledger.existing(j.RunID)
	_, err, _ := j.post.ledger.flights.Do(j.Owner.Run+" "+object.String(), func() (any, error) {
		if _, exists := existing.Load(object); exists {
			return object, nil
		}
		err := j.create(ctx, object, create)
		if err == nil {
			existing.Store(object, true)
		}
		return object, err
	})
	return err
}

func (j *job) create(ctx context.Context, object fleet.Object, create func(context.Context) (string, error)) error {
	entry, err := j.store.RecordObject(ctx, j.Hold, object)
	if err != nil || entry.UID != "" {
		return err
	}
	if err := j.post.withinLease(ctx, func(ctx context.Context) (err error) {
		entry.UID, err = create(ctx)
		return err
	}); err != nil {
		return err
	}
	return j.store.NoteCreated(ctx, entry.ID, entry.UID)
}
