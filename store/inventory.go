package store

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/fleet"
)

const (
	// inventoryGap is the silence after which an inventory no longer shows that a cluster stayed as it was.
	inventoryGap = 2 * time.Minute
	// recentInventory is the age up to which an inventory may be amended.
	recentInventory = 15 * time.Second
)

// InventoryReading is one look at a source's clusters.
type InventoryReading struct {
	// At is when the look began, by the database's clock. Zero stands for the time of recording.
	At time.Time
	// Live is set if the clusters are read from the hub itself, and not from a cache.
	Live bool
}

const selectInventoryReadingSQL = `
select refit.now() as at, exists (
    select from refit.runs r
    join refit.sources s on r.settings -> 'sources' ? s.name
    where s.name = $1 and r.finished_at is null
      and (r.soak ->> 'until')::timestamptz <= refit.now()
      and (r.soak ->> 'until')::timestamptz > coalesce(s.verified_at, '-infinity')) as live`

// BeginInventory starts a look at a source's clusters. The look must be Live if
// a soak's time is up, because a soak ends only on the hub's own word.
func (s *Store) BeginInventory(ctx context.Context, source string) (InventoryReading, error) {
	return oneByName[InventoryReading](ctx, s.pool, selectInventoryReadingSQL, source)
}

// writeClustersSQL writes only the rows that differ. With $8 the list is whole, and any other
// cluster of the source is deleted. A cluster's since changes only when it turns healthy or unhealthy.
const writeClustersSQL = `
with seen as (
    select * from unnest($2::text[], $3::text[], $4::text[], $5::jsonb[], $6::text[], $7::text[])
    seen (cluster, version, unhealthy, labels, moving, mixed)
), gone as (
    delete from refit.clusters
    where $8 and cluster in (select cluster from refit.clusters where source = $1 except select cluster from seen)
), changed as (
    insert into refit.clusters as old (cluster, source, version, unhealthy, labels, moving, mixed)
    select * from (
        select cluster, $1, version, unhealthy, labels, moving, mixed from seen
        except
        select cluster, source, version, unhealthy, labels, moving, mixed from refit.clusters
        where source = $1 and ($8 or cluster = any($2))) differing
    on conflict (cluster) do update
    set version = excluded.version, unhealthy = excluded.unhealthy, labels = excluded.labels,
        moving = excluded.moving, mixed = excluded.mixed,
        since = case when (old.unhealthy = '') = (excluded.unhealthy = '') then old.since else excluded.since end
    returning cluster, version
)
insert into refit.versions (cluster, version)
select cluster, version
from changed c
where version <> ''
  and version is distinct from (select version from refit.versions where cluster = c.cluster order by id desc limit 1)`

// relabelJobsSQL gives each pending job its cluster's labels, and wakes it to be judged
// by them. A job that is locked or under way is left for the next inventory, and
// job_labels_current stays false until none is left.
const relabelJobsSQL = `
with differing as (
    select j.id, c.labels
    from refit.runs r
    join refit.jobs j on j.run_id = r.id
    join refit.clusters c on c.cluster = j.cluster
    where r.finished_at is null and j.source = $1 and j.finished_at is null and j.labels <> c.labels
), relabelled as (
    update refit.jobs j
    set labels = differing.labels, asleep_until = null
    from differing
    where j.id = differing.id and j.id = any(array(
        select id from refit.jobs
        where id = any(array(select id from differing)) and state || '' = 'pending'
        for no key update skip locked))
    returning j.id
)
update refit.sources
set job_labels_current = (select count(*) from differing) = (select count(*) from relabelled)
where name = $1`

// RecordInventory replaces what is known of a source's clusters, and notes each
// version that is new for its cluster. A pending job follows its cluster's labels.
func (s *Store) RecordInventory(ctx context.Context, task Task, clusters []fleet.Cluster) error {
	return s.transact(ctx, func(tx pgx.Tx) error {
		if _, err := markObserved(ctx, tx, task, true); err != nil {
			return err
		}
		if err := writeClusters(ctx, tx, task.Source, clusters, true); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, relabelJobsSQL, task.Source)
		return err
	})
}

// markAmendedSQL leaves the inventory's date alone. The inventory's own task then writes its next reading whole.
const markAmendedSQL = `
update refit.sources
set observed_by = $1, job_labels_current = false
where name = (select source from refit.tasks where id = $1 and fence = $2 and refit.under_live_lease(state, worker_id))
  and heard_at > now() - $3::interval`

// AmendInventory is RecordInventory for some of a source's clusters. It does nothing,
// and amended is unset, unless the others have been recorded lately.
func (s *Store) AmendInventory(ctx context.Context, task Task, clusters []fleet.Cluster) (amended bool, err error) {
	err = s.transact(ctx, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, markAmendedSQL, task.ID, task.Fence, recentInventory)
		amended = tag.RowsAffected() > 0
		if err != nil || !amended {
			return err
		}
		return writeClusters(ctx, tx, task.Source, clusters, false)
	})
	return amended, err
}

func writeClusters(ctx context.Context, tx pgx.Tx, source string, clusters []fleet.Cluster, whole bool) error {
	var ids, versions, unhealthy, moving, mixed []string
	var labels []map[string]string
	for _, cluster := range clusters {
		ids = append(ids, cluster.ID())
		versions = append(versions, clean(cluster.Version))
		unhealthy = append(unhealthy, clean(cluster.Unhealthy))
		moving = append(moving, clean(cluster.Moving))
		mixed = append(mixed, clean(cluster.Mixed))
		labels = append(labels, labelsOrEmpty(cluster.Labels))
	}
	_, err := tx.Exec(ctx, writeClustersSQL, source, ids, versions, unhealthy, labels, moving, mixed, whole)
	return err
}

// ConfirmInventory records that a source's clusters are still as this task last
// recorded them. It returns ErrLost, too, if another has recorded them since.
func (s *Store) ConfirmInventory(ctx context.Context, task Task) error {
	return s.transact(ctx, func(tx pgx.Tx) error {
		labelsCurrent, err := markObserved(ctx, tx, task, false)
		if err != nil || labelsCurrent {
			return err
		}
		_, err = tx.Exec(ctx, relabelJobsSQL, task.Source)
		return err
	})
}

// updateObservedSQL also restarts watched_since after a gap. Its lock on the source's
// row makes the writers of one inventory take turns.
const updateObservedSQL = `
update refit.sources
set observed_at = coalesce($4, refit.now()), observed_by = $1, heard_at = now(),
    verified_at = case when $5 then $4 else verified_at end,
    watched_since = case when heard_at > now() - $6::interval then watched_since else refit.now() end
where name = (select source from refit.tasks where id = $1 and fence = $2 and refit.under_live_lease(state, worker_id))
  and ($3 or observed_by = $1)
returning job_labels_current`

// markObserved dates a source's inventory. Unless the task is replacing the
// clusters, it must be the one that last recorded them.
func markObserved(ctx context.Context, tx pgx.Tx, task Task, replacing bool) (jobLabelsCurrent bool, err error) {
	jobLabelsCurrent, err = collectOne(ctx, tx, pgx.RowTo[bool], updateObservedSQL,
		task.ID, task.Fence, replacing, orNil(task.Reading.At), task.Reading.Live, inventoryGap)
	return jobLabelsCurrent, orElse(err, ErrLost)
}

const selectInventorySQL = `
select c.cluster as id, c.source, c.version, c.unhealthy, c.labels, c.moving, c.mixed, s.observed_at
from refit.clusters c
join refit.sources s on s.name = c.source
where c.source = $1
order by c.cluster`

type inventoryRow struct {
	fleet.Cluster
	ID         string
	ObservedAt time.Time
}

// Inventory is a source's clusters as last recorded, without their UIDs, and when that was.
func (s *Store) Inventory(ctx context.Context, source string) (clusters []fleet.Cluster, at time.Time, err error) {
	rows, err := collect(ctx, s.pool, pgx.RowToStructByNameLax[inventoryRow], selectInventorySQL, source)
	for _, row := range rows {
		parts := strings.Split(row.ID, "/")
		row.Name = parts[len(parts)-1]
		if len(parts) == 3 {
			row.Namespace = parts[1]
		}
		clusters = append(clusters, row.Cluster)
		at = row.ObservedAt
	}
	return clusters, at, err
}
