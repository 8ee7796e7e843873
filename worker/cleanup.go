package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/store"
)

// finalizerWait is how long a run's end waits for a finalizer. One on a cluster
// that is offline may take days, so the sweep sees to the rest.
const finalizerWait = 30 * time.Second

// cleanUp withdraws what still stands of a run, and deletes what its ledger lists.
func (w *sourceWorker) cleanUp(ctx context.Context, task store.Task) error {
	defer w.ledger.forget(task.RunID)
	began := time.Now()
	err := w.retryTask(ctx, task, func() error {
		hub, err := w.verifyHub(ctx)
		if err != nil {
			return err
		}
		err = errors.Join(w.withdrawAll(ctx, task), w.deleteObjects(ctx, hub, task.RunID), w.recordInventory(ctx, task))
		if errors.Is(err, driver.ErrFinalizing) && time.Since(began) > finalizerWait {
			return driver.Refusef("%w", err)
		}
		return err
	})
	if err != nil {
		err = fmt.Errorf("cleanup of source %s is incomplete, and will be tried again: %w", task.Source, err)
	}
	return w.finishTask(ctx, task, err)
}

// withdrawAll may list the hub, so it is left out if every job got to its target: a job
// succeeds only once it has withdrawn its own request. A pull request may have no job at work on it.
func (w *sourceWorker) withdrawAll(ctx context.Context, task store.Task) error {
	arrived, err := w.Store.AllArrived(ctx, task)
	if err != nil || arrived && !w.usesGit() {
		return err
	}
	return w.driver.WithdrawAll(ctx, task.Owner)
}

// deleteObjects tries every entry, whatever became of the one before. With a
// run of zero it covers all that are finished.
func (w *sourceWorker) deleteObjects(ctx context.Context, hub string, run int64) error {
	entries, err := w.Store.Deletable(ctx, w.source.Name(), hub, run)
	errs := []error{err}
	for _, entry := range entries {
		err := w.driver.Remove(ctx, entry.Owner, entry.Object)
		if err == nil {
			errs = append(errs, w.Store.NoteDeleted(ctx, entry.ID))
			continue
		}
		if !errors.Is(err, driver.ErrInUse) {
			errs = append(errs, fmt.Errorf("delete %s: %w", entry.Object, err))
		}
		if err.Error() != entry.Fault {
			errs = append(errs, w.Store.NoteUndeleted(ctx, entry.ID, err.Error()))
		}
	}
	return errors.Join(errs...)
}

// sweep deletes what finished runs have left: what the ledger lists and, when
// asked to search, what it does not.
func (w *sourceWorker) sweep(ctx context.Context, search bool) error {
	hub, err := w.verifyHub(ctx)
	if err != nil {
		return err
	}
	unfinished, err := w.Store.UnfinishedCleanups(ctx, w.source.Name())
	errs := []error{err}
	for task, owner := range unfinished {
		err := w.driver.WithdrawAll(ctx, owner)
		if err == nil {
			err = w.Store.NoteWithdrawn(ctx, task)
		}
		errs = append(errs, err)
	}
	if search {
		owned, err := w.driver.Owned(ctx, w.Store.Installation())
		errs = append(errs, err)
		for run, objects := range owned {
			errs = append(errs, w.Store.AdoptOrphans(ctx, w.source.Name(), hub, run, objects))
		}
	}
	return errors.Join(append(errs, w.deleteObjects(ctx, hub, 0))...)
}
