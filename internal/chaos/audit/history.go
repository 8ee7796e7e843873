package audit

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// History is what Refit's SQL views say happened.
type History struct {
	runs    []runRow
	jobs    []jobRow
	steps   []stepRow
	objects []objectRow
}

type runRow struct{ Rollout, State, Reason string }

type jobRow struct {
	Rollout, Cluster, State, Reason string
	Started, Finished               *time.Time
}

func (j jobRow) arrived() bool { return j.State == "upgraded" || j.State == "current" }

type stepRow struct {
	Rollout, Cluster, Step, Outcome string
	Started, Finished               time.Time
}

type objectRow struct {
	Kind, Name string
	Created    time.Time
	Deleted    bool
	Reason     string
}

// ReadHistory reads the views.
func ReadHistory(ctx context.Context, db *pgxpool.Pool) (h History, err error) {
	err = errors.Join(
		read(ctx, db, &h.runs, `select rollout, state, reason from refit.run_history`),
		read(ctx, db, &h.jobs, `select rollout, cluster_name, state, reason, started_at, finished_at from refit.job_history`),
		read(ctx, db, &h.steps, `select rollout, regexp_replace(cluster, '.*/', ''), step, coalesce(outcome, 'open'), started_at, coalesce(finished_at, now())
			from refit.step_history order by started_at`),
		read(ctx, db, &h.objects, `select kind, name, created_at, deleted_at is not null, reason from refit.copied_resources`))
	return h, err
}

func read[T any](ctx context.Context, db *pgxpool.Pool, into *[]T, query string) error {
	rows, err := db.Query(ctx, query)
	if err != nil {
		return err
	}
	*into, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
	return err
}
