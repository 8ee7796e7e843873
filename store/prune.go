package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// Archive takes the history that is about to be deleted, as JSON Lines.
type Archive interface {
	io.Writer
	// Finish makes all that was written durable. What it returns describes the archive in the event history.pruned.
	Finish() (description any, err error)
}

// Pruned is how many rows of one view were archived and deleted.
type Pruned struct {
	View string `json:"view"`
	Rows int64  `json:"rows"`
}

// ErrNotOwner means that the database role may not delete history.
var ErrNotOwner = errors.New("only the role that owns schema refit may prune history")

// selectPrunableRunsSQL lists the runs that ended before $1 and that nothing still needs. The last
// run of a rollout gives its status, its next number, and the answer for those that depend on it.
// Without a cluster's last job, an older one would be taken for it.
const selectPrunableRunsSQL = `
with recursive named as (
    select name from refit.rollouts
    union ` + dependedOnSQL + `
), needed (id) as (
    select id from refit.runs where coalesce(finished_at, 'infinity') >= $1
    union select max(id) from refit.runs where rollout in (select name from named) group by rollout
    union select run_id from refit.ledger where deleted_at is null
    union select run_id from refit.tasks where run_id is not null and (state <> 'done' or kind = 'cleanup' and fault <> '')
    union select run_id from refit.jobs where id in (select job_id from refit.moving union all select job_id from refit.reversions)
    union select run_id from refit.jobs where id in (select refit.last_job_on(cluster) from refit.clusters)
    union select last.run_id from refit.clusters c, lateral (
        select run_id from refit.jobs where cluster = c.cluster and finished_at is not null order by finished_at desc, id desc limit 1) last
    union select r.retry_of from refit.runs r join needed using (id) where r.retry_of is not null
)
select id from refit.runs
except
select id from needed`

// In the conditions below, @runs are the ids of the runs that go, and @before is the time.
const (
	ofPrunedRuns = `(rollout, run) in (select rollout, number from refit.runs where id = any(@runs))`
	ofPrunedJobs = `job_id in (select id from refit.jobs where run_id = any(@runs))`

	// An event stays with its run, or until it has been sent. The record of a pruning always stays.
	isPrunedEvent = `
at < @before and type <> 'history.pruned'
and not exists (select from refit.runs r where r.rollout = old.rollout and r.number = old.run and r.id <> all(@runs))
and not exists (select from refit.unannounced where event_id = old.id)
and not exists (select from refit.notifiable where event_id = old.id)`

	// The version that a cluster had at the time stays, unless the cluster is gone.
	isPrunedVersion = `
first_seen < @before
and (not exists (select from refit.clusters where cluster = old.cluster)
     or exists (select from refit.versions where cluster = old.cluster and first_seen > old.first_seen and first_seen < @before))`
)

// prunedRows is the rows of a view or a table that meet a condition.
type prunedRows struct{ relation, condition string }

var archivedViews = []prunedRows{
	{"run_history", ofPrunedRuns},
	{"job_history", ofPrunedRuns},
	{"step_history", ofPrunedRuns},
	{"check_history", ofPrunedRuns},
	{"program_output", ofPrunedRuns},
	{"approvals", ofPrunedRuns},
	{"copied_resources", ofPrunedRuns},
	{"version_history", isPrunedVersion},
	{"event_log", isPrunedEvent},
}

// prunedTables has each table before those that it refers to.
var prunedTables = []prunedRows{
	{"events", isPrunedEvent},
	{"versions", isPrunedVersion},
	{"steps", ofPrunedJobs},
	{"output_chunks", ofPrunedJobs},
	{"check_results", ofPrunedJobs},
	{"check_states", ofPrunedJobs},
	{"check_baselines", ofPrunedJobs},
	{"settlements", ofPrunedJobs},
	{"relapses", `run_id = any(@runs)`},
	{"jobs", `run_id = any(@runs)`},
	{"approval_withdrawals", `approval_id in (select id from refit.stage_approvals where run_id = any(@runs))`},
	{"stage_approvals", `run_id = any(@runs)`},
	{"ledger", `run_id = any(@runs)`},
	{"tasks", `run_id = any(@runs)`},
	{"forecasts", `run_id = any(@runs)`},
	{"runs", `id = any(@runs)`},
}

// beginPruneSQL gives the archive and the deletion one snapshot, so that they cover the same rows.
const beginPruneSQL = `
begin isolation level repeatable read;
set local timezone = 'UTC';
set local refit.pruning = 'on'`

const selectIsOwnerSQL = `select pg_has_role(relowner, 'usage') from pg_class where oid = 'refit.runs'::regclass`

// Prune writes the history from before a time to an archive, and then deletes it, in one
// commit with the event history.pruned. It takes no lock that a live run needs. If there
// is nothing to delete, it leaves the archive unfinished and records no event.
func (c Commands) Prune(ctx context.Context, before time.Time, archive Archive) (pruned []Pruned, err error) {
	err = pgx.BeginTxFunc(ctx, c.store.pool, pgx.TxOptions{BeginQuery: beginPruneSQL}, func(tx pgx.Tx) error {
		isOwner, err := collectOne(ctx, tx, pgx.RowTo[bool], selectIsOwnerSQL)
		if err != nil || !isOwner {
			return cmp.Or(err, ErrNotOwner)
		}
		args, err := prunableArgs(ctx, tx, before)
		if err != nil {
			return err
		}
		if pruned, err = archiveViews(ctx, tx, args, archive); err != nil {
			return err
		}
		if !slices.ContainsFunc(pruned, func(view Pruned) bool { return view.Rows > 0 }) {
			return nil
		}
		description, err := archive.Finish()
		if err != nil {
			return fmt.Errorf("write the archive: %w", err)
		}
		for _, table := range prunedTables {
			if _, err := tx.Exec(ctx, "delete from refit."+table.relation+" old where "+table.condition, args); err != nil {
				return err
			}
		}
		if err := c.setActor(ctx, tx); err != nil {
			return err
		}
		return logEvent(ctx, tx, "history.pruned", "", map[string]any{"before": before.UTC(), "archive": description, "deleted": pruned})
	})
	return pruned, err
}

// Prunable returns what Prune would return, and changes nothing.
func (s *Store) Prunable(ctx context.Context, before time.Time) (prunable []Pruned, err error) {
	err = pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		args, err := prunableArgs(ctx, tx, before)
		if err != nil {
			return err
		}
		prunable, err = archiveViews(ctx, tx, args, io.Discard)
		return err
	})
	return prunable, err
}

// prunableArgs gives the arguments of the conditions above.
func prunableArgs(ctx context.Context, tx pgx.Tx, before time.Time) (pgx.NamedArgs, error) {
	runs, err := collect(ctx, tx, pgx.RowTo[int64], selectPrunableRunsSQL, before)
	return pgx.NamedArgs{"runs": runs, "before": before}, err
}

func archiveViews(ctx context.Context, tx pgx.Tx, args pgx.NamedArgs, archive io.Writer) (pruned []Pruned, err error) {
	for _, view := range archivedViews {
		rows, err := tx.Query(ctx, "select row_to_json(old)::text from refit."+view.relation+" old where "+view.condition, args)
		if err != nil {
			return nil, err
		}
		var row []byte
		tag, err := pgx.ForEachRow(rows, []any{&row}, func() error {
			_, err := fmt.Fprintf(archive, "{\"view\":%q,\"row\":%s}\n", view.relation, row)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("archive %s: %w", view.relation, err)
		}
		pruned = append(pruned, Pruned{View: view.relation, Rows: tag.RowsAffected()})
	}
	return pruned, nil
}
