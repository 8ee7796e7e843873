package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/spec"
)

// putDocuments stores documents of the kinds that need nothing done about them.
func putDocuments[S any](ctx context.Context, tx pgx.Tx, documents []spec.Document[S], results *[]Applied) error {
	for _, document := range documents {
		applied := Applied{Kind: document.Kind, Name: document.Name()}
		err := tx.QueryRow(ctx, `
			insert into refit.documents as d (kind, name, spec) values ($1, $2, $3)
			on conflict (kind, name) do update set spec = excluded.spec where d.spec <> excluded.spec
			returning case when exists (select from refit.documents where kind = $1 and name = $2) then $4 else $5 end`,
			document.Kind, document.Name(), document.Spec, resultConfigured, resultCreated).Scan(&applied.Result)
		if errors.Is(err, pgx.ErrNoRows) {
			applied.Result, err = resultUnchanged, nil
		} else if err == nil {
			err = logEvent(ctx, tx, strings.ToLower(document.Kind)+".applied", "", map[string]any{"name": document.Name(), "spec": document.Spec})
		}
		if err != nil {
			return err
		}
		*results = append(*results, applied)
	}
	return nil
}

func listDocuments[S any](ctx context.Context, db querier, kind string) ([]spec.Document[S], error) {
	return collect(ctx, db, func(row pgx.CollectableRow) (spec.Document[S], error) {
		document := spec.NewDocument(kind, "", *new(S))
		err := row.Scan(&document.Metadata.Name, &document.Spec)
		return document, err
	}, `select name, spec from refit.documents where kind = $1 order by name`, kind)
}

// Catalogs lists the stored catalogs by name.
func (s *Store) Catalogs(ctx context.Context) ([]spec.Document[spec.Catalog], error) {
	return listDocuments[spec.Catalog](ctx, s.pool, spec.KindCatalog)
}

// Delete forgets a document. Its history stays, and a live run keeps its own copy of a catalog.
func (s *Store) Delete(ctx context.Context, user, kind, name string) error {
	switch kind {
	case spec.KindSource:
		return s.deleteSource(ctx, user, name)
	case spec.KindRollout:
		return s.deleteRollout(ctx, user, name)
	}
	return s.onBehalf(ctx, user, func(tx pgx.Tx) error {
		if err := tx.QueryRow(ctx, `delete from refit.documents where kind = $1 and name = $2 returning name`, kind, name).Scan(&name); err != nil {
			return orElse(err, fmt.Errorf("%s %s: %w", strings.ToLower(kind), name, ErrNotFound))
		}
		return logEvent(ctx, tx, strings.ToLower(kind)+".deleted", "", map[string]any{"name": name})
	})
}
