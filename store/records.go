package store

import (
	"context"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/spec"
)

// Records is what actions have done to the named clusters of a source that has
// no hub to keep it, or to all of them.
func (s *Store) Records(ctx context.Context, source string, clusters ...string) (records map[string]fleet.Record, err error) {
	err = s.pool.QueryRow(ctx, `select coalesce(jsonb_object_agg(name, jsonb_build_object('Labels', labels, 'Annotations', annotations)), '{}')
		from refit.records where source = $1 and ($2::text[] is null or name = any($2))`, source, clusters).Scan(&records)
	return records, err
}

// Amend adds changes to such a record. A null stays in it, to hide a label that the Source gives.
func (s *Store) Amend(ctx context.Context, source, cluster string, changes fleet.Record) error {
	_, err := s.pool.Exec(ctx, `insert into refit.records as old (source, name, labels, annotations) values ($1, $2, $3, $4)
		on conflict (source, name) do update set labels = old.labels || excluded.labels, annotations = old.annotations || excluded.annotations`,
		source, cluster, changes.Labels, changes.Annotations)
	return err
}

// Releases lists the stored Giant Swarm releases by name.
func (s *Store) Releases(ctx context.Context) ([]spec.Document[spec.Release], error) {
	return listDocuments[spec.Release](ctx, s.pool, spec.KindRelease)
}
