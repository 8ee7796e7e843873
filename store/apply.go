package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/spec"
)

const (
	resultCreated    = "created"
	resultConfigured = "configured"
	resultUnchanged  = "unchanged"
)

// Submission is documents to store together.
type Submission struct {
	spec.Set
	// Implicit are sources made from a kubeconfig context.
	Implicit []spec.Document[spec.Source]
	// Rerun starts a run for each rollout that has no live one, changed or not.
	Rerun bool
	// User is the OS user who asks.
	User string
}

// Applied is what became of one document.
type Applied struct {
	Kind, Name string
	// Result is created, configured or unchanged.
	Result string
	// Run is a rollout's live run, or zero. Started is set if it began just now.
	Run     int
	Started bool
}

// Apply stores all of a submission or none of it, and starts the runs that it
// calls for. Each rollout must name its sources. An invalid document is
// reported as spec.Faults.
func (s *Store) Apply(ctx context.Context, submission Submission) (results []Applied, err error) {
	err = s.onBehalf(ctx, submission.User, func(tx pgx.Tx) error {
		results, err = apply(ctx, tx, submission)
		return err
	})
	return results, err
}

func apply(ctx context.Context, tx pgx.Tx, submission Submission) ([]Applied, error) {
	var results []Applied
	var faults spec.Faults
	note := func(applied Applied, err error) error {
		results = append(results, applied)
		if found, invalid := errors.AsType[spec.Faults](err); invalid {
			faults = append(faults, found...)
			return nil
		}
		return err
	}
	for i, source := range slices.Concat(submission.Sources, submission.Implicit) {
		if err := note(putSource(ctx, tx, source, i >= len(submission.Sources))); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(putDocuments(ctx, tx, submission.Catalogs, &results), putDocuments(ctx, tx, submission.Windows, &results),
		putDocuments(ctx, tx, submission.Freezes, &results), putDocuments(ctx, tx, submission.Releases, &results)); err != nil {
		return nil, err
	}
	scope, err := loadScope(ctx, tx)
	if err != nil {
		return nil, err
	}
	faults = append(faults, spec.DependencyCycles(submission.Rollouts, scope.dependents)...)
	for _, rollout := range submission.Rollouts {
		if err := note(putRollout(ctx, tx, rollout, scope.sources, submission.Rerun)); err != nil {
			return nil, err
		}
	}
	return results, faults.Err()
}

// scope is the stored documents that a new rollout is checked against.
type scope struct {
	sources    []spec.Document[spec.Source]
	dependents []spec.Document[spec.Rollout]
}

func loadScope(ctx context.Context, tx pgx.Tx) (loaded scope, err error) {
	sources, err := listSources(ctx, tx)
	if err != nil {
		return loaded, err
	}
	loaded.sources = Documents(sources)
	loaded.dependents, err = collect(ctx, tx, scanRollout, `select name, spec from refit.rollouts where spec ? 'dependsOn'`)
	return loaded, err
}

func putRollout(ctx context.Context, tx pgx.Tx, rollout spec.Document[spec.Rollout], sources []spec.Document[spec.Source], rerun bool) (applied Applied, err error) {
	applied = Applied{Kind: spec.KindRollout, Name: rollout.Name(), Result: resultConfigured}
	if rollout.Spec.Sources, err = spec.BindSources(rollout, sources); err != nil {
		return applied, err
	}
	var stored *spec.Rollout
	var same bool
	if err := tx.QueryRow(ctx, `
		select (select spec from refit.rollouts where name = $1),
		       exists (select from refit.rollouts where name = $1 and spec = $2::jsonb),
		       coalesce((select number from refit.runs where rollout = $1 and finished_at is null), 0)`,
		rollout.Name(), rollout.Spec).Scan(&stored, &same, &applied.Run); err != nil {
		return applied, err
	}
	switch {
	case stored == nil:
		applied.Result = resultCreated
	case same:
		applied.Result = resultUnchanged
	case applied.Run > 0:
		err = retune(ctx, tx, rollout, *stored, applied.Run)
	}
	if err == nil && !same {
		err = saveRollout(ctx, tx, rollout)
	}
	if err == nil && applied.Run == 0 && (rerun || rollout.Spec.Schedule == nil && (stored == nil || !stored.SameWork(rollout.Spec))) {
		applied.Started = true
		applied.Run, err = startRun(ctx, tx, rollout, nil)
	}
	return applied, err
}

func saveRollout(ctx context.Context, tx pgx.Tx, rollout spec.Document[spec.Rollout]) error {
	at, err := now(ctx, tx)
	if err == nil && rollout.Spec.Schedule != nil {
		_, err = bindCatalog(ctx, tx, rollout) // better told now than at the first tick
	}
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `insert into refit.rollouts as old (name, spec, next_tick) values ($1, $2, $3)
		on conflict (name) do update set spec = excluded.spec,
		next_tick = case when old.spec -> 'schedule' = excluded.spec -> 'schedule' then old.next_tick else excluded.next_tick end`,
		rollout.Name(), rollout.Spec, rollout.Spec.Schedule.After(at)); err != nil {
		return err
	}
	return logEvent(ctx, tx, "rollout.applied", rollout.Name(), map[string]any{"spec": rollout.Spec})
}

// retune passes to a live run the few settings that may change under it.
func retune(ctx context.Context, tx pgx.Tx, next spec.Document[spec.Rollout], stored spec.Rollout, run int) error {
	var faults spec.Faults
	for _, field := range stored.FrozenChanges(next.Spec) {
		faults = append(faults, next.Origin.Fault(field,
			"cannot change while run %d is live (only paused, maxConcurrency and maxFailures can): wait for it, or run `refit abort %s`", run, next.Name()))
	}
	if len(faults) > 0 {
		return faults
	}
	var live spec.Rollout
	if err := tx.QueryRow(ctx, `select spec from refit.runs where rollout = $1 and number = $2`, next.Name(), run).Scan(&live); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `update refit.runs set spec = $3, resumed_at = case when $4 then refit.now() else resumed_at end
		where rollout = $1 and number = $2`, next.Name(), run, live.Retuned(next.Spec), live.Paused)
	return err
}

// startRun fixes the spec and the catalog that the run will use.
func startRun(ctx context.Context, tx pgx.Tx, rollout spec.Document[spec.Rollout], retryOf *int64) (number int, err error) {
	catalog, err := bindCatalog(ctx, tx, rollout)
	if err != nil {
		return 0, err
	}
	err = tx.QueryRow(ctx, `
		insert into refit.runs (rollout, number, spec, catalog, ready_timeout, retry_of, requested_by)
		select $1, coalesce(max(number), 0) + 1, $2, $3, $4, $5, current_setting('refit.actor') from refit.runs where rollout = $1
		returning number`, rollout.Name(), rollout.Spec, catalog, rollout.Spec.Strategy.ReadyTimeout.Std(), retryOf).Scan(&number)
	return number, err
}

func bindCatalog(ctx context.Context, db querier, rollout spec.Document[spec.Rollout]) (*spec.Document[spec.Catalog], error) {
	catalogs, err := listDocuments[spec.Catalog](ctx, db, spec.KindCatalog)
	if err != nil {
		return nil, err
	}
	sources, err := listSources(ctx, db)
	if err != nil {
		return nil, err
	}
	return spec.BindCatalog(rollout.Spec.Target, rollout.Origin, catalogs, spec.BringCatalogs(rollout.Spec.Sources, Documents(sources)))
}

func scanRollout(row pgx.CollectableRow) (spec.Document[spec.Rollout], error) {
	rollout := spec.NewDocument(spec.KindRollout, "", spec.Rollout{})
	err := row.Scan(&rollout.Metadata.Name, &rollout.Spec)
	return rollout, err
}

// Rollouts lists the stored rollouts by name.
func (s *Store) Rollouts(ctx context.Context) ([]spec.Document[spec.Rollout], error) {
	return collect(ctx, s.pool, scanRollout, `select name, spec from refit.rollouts order by name`)
}

func (s *Store) deleteRollout(ctx context.Context, user, name string) error {
	return s.onBehalf(ctx, user, func(tx pgx.Tx) error {
		var live bool
		if err := tx.QueryRow(ctx, `delete from refit.rollouts where name = $1
			returning exists (select from refit.runs where rollout = $1 and finished_at is null)`, name).Scan(&live); err != nil {
			return orElse(err, noRollout(name))
		}
		if live {
			return fmt.Errorf("rollout %s has a live run: wait for it, or run `refit abort %[1]s`", name)
		}
		return logEvent(ctx, tx, "rollout.deleted", name, nil)
	})
}

func noRollout(name string) error { return fmt.Errorf("rollout %s: %w", name, ErrNotFound) }
