package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/spec"
)

// ErrOtherHub means that a source's context no longer leads to the hub that it is pinned to.
var ErrOtherHub = errors.New("its context now points at another hub")

// Source is a stored Source.
type Source struct {
	spec.Document[spec.Source]
	// Implicit is set if it was made from a kubeconfig context, not from a document.
	Implicit bool `json:"-"`
	// Hub is the identity that it is pinned to; empty until a worker has reached it.
	Hub string `json:"-"`
	// Revision changes whenever the spec does.
	Revision string `json:"-"`
}

// Sources lists the stored sources by name.
func (s *Store) Sources(ctx context.Context) ([]Source, error) { return listSources(ctx, s.pool) }

func listSources(ctx context.Context, db querier) ([]Source, error) {
	return collect(ctx, db, func(row pgx.CollectableRow) (source Source, err error) {
		source.Document = spec.NewDocument(spec.KindSource, "", spec.Source{})
		err = row.Scan(&source.Metadata.Name, &source.Spec, &source.Implicit, &source.Hub, &source.Revision)
		return source, err
	}, `select name, spec, implicit, coalesce(hub_uid, ''), revision::text from refit.sources order by name`)
}

// PinHub ties a source to the first hub that it is seen to lead to, and returns
// ErrOtherHub for any other.
func (s *Store) PinHub(ctx context.Context, source, hub string) error {
	var pinned string
	err := s.pool.QueryRow(ctx, `update refit.sources set hub_uid = coalesce(hub_uid, $2) where name = $1 returning hub_uid`,
		source, hub).Scan(&pinned)
	if err != nil {
		return orElse(err, fmt.Errorf("source %s: %w", source, ErrNotFound))
	}
	return Source{Document: spec.NewDocument(spec.KindSource, source, spec.Source{}), Hub: pinned}.Accepts(hub)
}

// Accepts returns ErrOtherHub if the source is pinned to a hub other than this one.
func (s Source) Accepts(hub string) error {
	if s.Hub == "" || s.Hub == hub {
		return nil
	}
	return fmt.Errorf("source %s: %w (its kube-system UID was %s and is %s); if that is intended, run `refit delete source %[1]s`, and apply its document again if it has one",
		s.Name(), ErrOtherHub, s.Hub, hub)
}

func putSource(ctx context.Context, tx pgx.Tx, source spec.Document[spec.Source], implicit bool) (Applied, error) {
	applied := Applied{Kind: spec.KindSource, Name: source.Name(), Result: resultConfigured}
	var driver string
	var same bool
	err := tx.QueryRow(ctx, `select spec ->> 'driver', spec = $2::jsonb and implicit = $3 from refit.sources where name = $1`,
		source.Name(), source.Spec, implicit).Scan(&driver, &same)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		applied.Result = resultCreated
		_, err = tx.Exec(ctx, `insert into refit.tasks (kind, source) values ('inventory', $1)`, source.Name())
	case same:
		applied.Result = resultUnchanged
		return applied, nil
	case err == nil && driver != source.Spec.Driver:
		err = spec.Faults{source.Origin.Fault("spec.driver", "cannot change from %s: delete the source first, or use another name", driver)}
	}
	if err != nil {
		return applied, err
	}
	if _, err := tx.Exec(ctx, `insert into refit.sources (name, spec, implicit) values ($1, $2, $3)
		on conflict (name) do update set spec = excluded.spec, implicit = excluded.implicit,
		revision = case when sources.spec - 'maxConcurrency' = excluded.spec - 'maxConcurrency' then sources.revision else excluded.revision end`,
		source.Name(), source.Spec, implicit); err != nil {
		return applied, err
	}
	return applied, logEvent(ctx, tx, "source.applied", "", map[string]any{"name": source.Name(), "spec": source.Spec})
}

func (s *Store) deleteSource(ctx context.Context, user, name string) error {
	return s.onBehalf(ctx, user, func(tx pgx.Tx) error {
		live, err := collect(ctx, tx, pgx.RowTo[string],
			`select rollout from refit.runs where finished_at is null and spec -> 'sources' ? $1 order by rollout`, name)
		if err != nil {
			return err
		}
		if len(live) > 0 {
			return fmt.Errorf("source %s is in use: abort or wait for %s", name, strings.Join(live, ", "))
		}
		if _, err := tx.Exec(ctx, `update refit.tasks set state = 'done' where source = $1 and state <> 'done'`, name); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, `with listed as (delete from refit.clusters where source = $1), moving as (delete from refit.moving where source = $1)
			delete from refit.sources where name = $1 returning name`, name).Scan(&name); err != nil {
			return orElse(err, fmt.Errorf("source %s: %w", name, ErrNotFound))
		}
		return logEvent(ctx, tx, "source.deleted", "", map[string]any{"name": name})
	})
}

// Documents is the sources as documents.
func Documents(sources []Source) (documents []spec.Document[spec.Source]) {
	for _, source := range sources {
		documents = append(documents, source.Document)
	}
	return documents
}
