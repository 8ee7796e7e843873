package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

// Task is a claimed survey, cleanup or inventory. An inventory has no run.
type Task struct {
	Hold
	Source  string
	RunID   int64
	Rollout string
	Run     int
	Owner   fleet.Owner
	Spec    spec.Rollout
	// Catalog is the run's own copy; nil if it has none.
	Catalog *spec.Document[spec.Catalog]
	// RetryOf is the run whose leftover clusters this one takes up; zero for none.
	RetryOf int64
	// Scope is the clusters that whoever asked for the run may upgrade.
	Scope plan.Scope
	// Clusters are the ids of those that a survey adds to a live run, or retries in it; nil for a run's first survey.
	Clusters []string
	// Reading describes the look at the source that the task is recording as its inventory.
	Reading InventoryReading
}

const updateTaskFaultSQL = `
update refit.tasks
set fault = $3
where id = $1 and fence = $2 and refit.under_live_lease(state, worker_id)`

// NoteTaskFault records the error that a task is retrying, for status to show.
func (s *Store) NoteTaskFault(ctx context.Context, hold Hold, fault string) error {
	return fenced(s.pool.Exec(ctx, updateTaskFaultSQL, hold.ID, hold.Fence, clean(fault)))
}

const finishTaskSQL = `
update refit.tasks
set state = 'done', fault = $3
where id = $1 and fence = $2 and refit.under_live_lease(state, worker_id)`

// FinishTask ends a task, with the error that made it give up if there was one.
func (s *Store) FinishTask(ctx context.Context, hold Hold, fault string) error {
	return fenced(s.pool.Exec(ctx, finishTaskSQL, hold.ID, hold.Fence, clean(fault)))
}

const selectAllArrivedSQL = `
select not exists (select from refit.jobs where run_id = $1 and source = $2 and verdict not in ('upgraded', 'current'))`

// AllArrived reports whether each job of a cleanup's run on its source got to the target.
func (s *Store) AllArrived(ctx context.Context, cleanup Task) (bool, error) {
	return collectOne(ctx, s.pool, pgx.RowTo[bool], selectAllArrivedSQL, cleanup.RunID, cleanup.Source)
}

const selectUnfinishedCleanupsSQL = `
select t.id, r.key as run_key
from refit.tasks t
join refit.runs r on r.id = t.run_id
where t.source = $1 and t.kind = 'cleanup' and t.fault <> '' and t.state = 'done' and r.finished_at is not null`

type cleanupRow struct {
	ID     int64
	RunKey string
}

// UnfinishedCleanups lists, by task, the finished runs whose requests on a source may still stand.
func (s *Store) UnfinishedCleanups(ctx context.Context, source string) (map[int64]fleet.Owner, error) {
	rows, err := allByName[cleanupRow](ctx, s.pool, selectUnfinishedCleanupsSQL, source)
	owners := map[int64]fleet.Owner{}
	for _, row := range rows {
		owners[row.ID] = fleet.Owner{Installation: s.installation, Run: row.RunKey}
	}
	return owners, err
}

// NoteWithdrawn takes a task off that list. What the ledger has left is the sweep's to delete.
func (s *Store) NoteWithdrawn(ctx context.Context, task int64) error {
	_, err := s.pool.Exec(ctx, `update refit.tasks set fault = '' where id = $1`, task)
	return err
}
