package worker

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/store"
)

// sweepsPerSearch spaces out the search for orphans, which lists the hub.
const sweepsPerSearch = 10

// recordedInventory is what one task has recorded of a source's clusters.
type recordedInventory struct {
	clusters []fleet.Cluster
	// isCurrent is set if the task's last write is known to have stored clusters.
	isCurrent bool
	changed   changedClusters
}

// keepInventory records a source's clusters, and deletes what its runs left behind, for
// as long as the source worker runs.
func (w *sourceWorker) keepInventory(ctx context.Context, task store.Task) error {
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	// Apart, so that an unreachable cluster does not make the inventory stale.
	watching.Go(func() { w.watchLeftMoving(ctx) })
	var recorded recordedInventory
	watching.Go(func() { w.watchReversions(ctx, &recorded.changed) })
	if w.source.Spec.Git.UsesPullRequests() {
		watching.Go(func() { w.openRequestsAhead(ctx) })
	}

	inventory := time.NewTicker(w.Inventory)
	defer inventory.Stop()
	sweep := time.NewTicker(w.Sweep)
	defer sweep.Stop()
	var lastError string
	err := w.updateInventory(ctx, task, &recorded)
	for sweeps := 0; !errors.Is(err, store.ErrLost); {
		if err != nil && ctx.Err() == nil && err.Error() != lastError {
			lastError = err.Error()
			w.log.Warn("cannot follow the source; still trying", "error", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-inventory.C:
			err = w.updateInventory(ctx, task, &recorded)
		case <-sweep.C:
			err = w.sweep(ctx, sweeps%sweepsPerSearch == 0)
			sweeps++
		}
	}
	return err
}

// updateInventory writes the clusters only if they differ from those that it last
// recorded, or a survey or a cleanup has recorded its own since.
func (w *sourceWorker) updateInventory(ctx context.Context, task store.Task, recorded *recordedInventory) error {
	reading, err := w.Store.BeginInventory(ctx, task.Source)
	if err != nil {
		return err
	}
	task.Reading = reading
	clusters, err := w.listClusters(ctx, task.Reading.Live)
	if err != nil {
		w.forgetHub()
		return err
	}
	if recorded.isCurrent && reflect.DeepEqual(clusters, recorded.clusters) {
		if err := w.Store.ConfirmInventory(ctx, task); !errors.Is(err, store.ErrLost) {
			return err
		}
		// A run has begun or ended. A short job's version may have come and gone between two ticks.
		recorded.clusters = nil
	}
	recorded.isCurrent = false // a write whose reply is lost may still have been made
	if err := w.Store.RecordInventory(ctx, task, clusters); err != nil {
		return err
	}
	recorded.changed.addDifferences(recorded.clusters, clusters)
	recorded.clusters = clusters
	recorded.isCurrent = true
	return nil
}

// listClusters asks the hub who it is every time. A hub that stops answering
// without closing its connections leaves the caches looking well, and only a
// request can tell. live also reads every cluster again.
func (w *sourceWorker) listClusters(ctx context.Context, live bool) ([]fleet.Cluster, error) {
	if _, err := w.verifyHub(ctx); err != nil {
		return nil, err
	}
	if live {
		if err := w.driver.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	return w.driver.Clusters(ctx)
}

// recordInventory marks a run's start and end, which may both fall between two of keepInventory's ticks.
func (w *sourceWorker) recordInventory(ctx context.Context, task store.Task) error {
	named := plan.OnlyNames(task.Spec)
	if len(named) == 0 || len(named) > driver.MaxRereads || task.Clusters != nil {
		return w.updateInventory(ctx, task, new(recordedInventory))
	}
	// A run of a few clusters changes no others, so it leaves them to the ticks.
	clusters, err := w.driver.Clusters(ctx)
	if err != nil {
		return err
	}
	selects := plan.Selects(task.Spec)
	clusters = slices.DeleteFunc(slices.Clone(clusters), func(cluster fleet.Cluster) bool { return !selects(cluster) })
	amended, err := w.Store.AmendInventory(ctx, task, clusters)
	if err != nil || amended {
		return err
	}
	return w.updateInventory(ctx, task, new(recordedInventory))
}
