package worker

import (
	"context"
	"errors"
	"fmt"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/store"
)

// cleanUp withdraws what still stands of a run, and deletes what its ledger lists.
func (p *post) cleanUp(ctx context.Context, task store.Task) error {
	defer p.ledger.forget(task.RunID)
	err := p.patiently(ctx, task, func() error {
		hub, err := p.verifyHub(ctx)
		if err != nil {
			return err
		}
		return errors.Join(p.driver.Disarm(ctx, task.Owner), p.deleteObjects(ctx, hub, task.RunID), p.recordInventory(ctx, task))
	})
	if err != nil {
		err = fmt.Errorf("cleanup of source %s is incomplete, and will be tried again: %w", task.Source, err)
	}
	return p.finishTask(ctx, task, err)
}

// deleteObjects tries every entry, whatever became of the one before. With a
// run of zero it covers all that are finished.
func (p *post) deleteObjects(ctx context.Context, hub string, run int64) error {
	entries, err := p.Store.Deletable(ctx, p.source.Name(), hub, run)
	faults := []error{err}
	for _, entry := range entries {
		err := p.driver.Remove(ctx, entry.Owner, entry.Object)
		if err == nil {
			faults = append(faults, p.Store.NoteDeleted(ctx, entry.ID))
			continue
		}
		if !errors.Is(err, driver.ErrInUse) {
			faults = append(faults, fmt.Errorf("delete %s: %w", entry.Object, err))
		}
		if err.Error() != entry.Fault {
			faults = append(faults, p.Store.NoteUndeleted(ctx, entry.ID, err.Error()))
		}
	}
	return errors.Join(faults...)
}

// sweep deletes what finished runs have left: what the ledger lists and, when
// asked to search, what it does not.
func (p *post) sweep(ctx context.Context, search bool) error {
	hub, err := p.verifyHub(ctx)
	if err != nil {
		return err
	}
	unfinished, err := p.Store.UnfinishedCleanups(ctx, p.source.Name())
	faults := []error{err}
	for task, owner := range unfinished {
		if err = p.driver.Disarm(ctx, owner); err == nil {
			err = p.Store.NoteDisarmed(ctx, task)
		}
		faults = append(faults, err)
	}
	if search {
		owned, err := p.driver.Owned(ctx, p.Store.Installation())
		faults = append(faults, err)
		for run, objects := range owned {
			faults = append(faults, p.Store.AdoptOrphans(ctx, p.source.Name(), hub, run, objects))
		}
	}
	return errors.Join(append(faults, p.deleteObjects(ctx, hub, 0))...)
}
