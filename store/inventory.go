package store

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/fleet"
)

// stillWatched holds for a source whose inventory has no gap up to now.
const stillWatched = `heard_at > now() - interval '2 minutes'`

// RecordInventory replaces what is known of a source's clusters, and notes each
// version that is new for its cluster. A pending job follows its cluster's labels.
func (s *Store) RecordInventory(ctx context.Context, task Task, clusters []fleet.Cluster) error {
	ids, versions, unhealthy := make([]string, len(clusters)), make([]string, len(clusters)), make([]string, len(clusters))
	labels := make([]map[string]string, len(clusters))
	for i, cluster := range clusters {
		ids[i], versions[i], unhealthy[i], labels[i] = cluster.ID(), clean(cluster.Version), clean(cluster.Unhealthy), labelsOrEmpty(cluster.Labels)
	}
	return s.transact(ctx, func(tx pgx.Tx) error {
		if err := confirmInventory(ctx, tx, task, true); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `
			with seen as (select * from unnest($2::text[], $3::text[], $4::text[], $5::jsonb[]) seen (cluster, version, unhealthy, labels)),
			gone as (delete from refit.clusters where cluster in (select cluster from refit.clusters where source = $1 except select cluster from seen)),
			changed as (
				insert into refit.clusters as old (cluster, source, version, unhealthy, labels)
				select * from (
					select cluster, $1, version, unhealthy, labels from seen
					except select cluster, source, version, unhealthy, labels from refit.clusters where source = $1) news
				on conflict (cluster) do update set version = excluded.version, unhealthy = excluded.unhealthy, labels = excluded.labels,
				    since = case when (old.unhealthy = '') = (excluded.unhealthy = '') then old.since else excluded.since end
				returning cluster, version, labels),
			relabelled as (
				update refit.jobs j set labels = changed.labels, asleep_until = null from changed
				where j.cluster = changed.cluster and j.id = any(array(
					select id from refit.jobs waiting join changed using (cluster)
					where state = 'pending' and waiting.labels <> changed.labels for no key update of waiting skip locked)))
			insert into refit.versions (cluster, version)
			select cluster, version from changed c where version <> ''
			and version is distinct from (select version from refit.versions where cluster = c.cluster order by id desc limit 1)`,
			task.Source, ids, versions, unhealthy, labels)
		return err
	})
}

// ConfirmInventory records that a source's clusters are still as this task last
// recorded them. It returns ErrLost, too, if another has recorded them since.
func (s *Store) ConfirmInventory(ctx context.Context, task Task) error {
	return confirmInventory(ctx, s.pool, task, false)
}

// confirmInventory also notes a gap, across which nothing can vouch for health.
func confirmInventory(ctx context.Context, db querier, task Task, anew bool) error {
	return fenced(db.Exec(ctx, `
		update refit.sources set observed_at = refit.now(), observed_by = $1, heard_at = now(),
		       watched_since = case when `+stillWatched+` then watched_since else refit.now() end
		where name = (select source from refit.tasks t where `+held+`) and ($3 or observed_by = $1)`, task.ID, task.Fence, anew))
}

// Inventory is a source's clusters as last recorded, without their UIDs, and when that was.
func (s *Store) Inventory(ctx context.Context, source string) (clusters []fleet.Cluster, at time.Time, err error) {
	clusters, err = collect(ctx, s.pool, func(row pgx.CollectableRow) (cluster fleet.Cluster, err error) {
		var id string
		err = row.Scan(&id, &cluster.Version, &cluster.Unhealthy, &cluster.Labels, &at)
		parts := strings.Split(id, "/")
		if cluster.Source, cluster.Name = source, parts[len(parts)-1]; len(parts) == 3 {
			cluster.Namespace = parts[1]
		}
		return cluster, err
	}, `select cluster, version, unhealthy, labels, observed_at from refit.clusters c join refit.sources s on s.name = c.source
		where c.source = $1 order by cluster`, source)
	return clusters, at, err
}
