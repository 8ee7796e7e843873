package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/report"
	"github.com/refit-fleet/refit/internal/spec"
)

// Reports holds the read-only queries of the dashboard, the metrics and the doctor.
type Reports struct{ store *Store }

// Reports reads the store without changing it.
func (s *Store) Reports() Reports { return Reports{s} }

const selectSourceReportsSQL = `
select s.name, s.spec ->> 'driver' as driver, s.observed_at,
       coalesce(s.observed_at < refit.now() - $1::interval, true) as stale,
       (select count(*) from refit.workers where expires_at > now() and source = s.name) as workers,
       counts.*,
       (select count(*)
        from refit.ledger l
        join refit.runs r on r.id = l.run_id
        where l.source = s.name and l.deleted_at is null and not l.kept and l.fault <> $2
          and r.finished_at is not null) as leftovers
from refit.sources s
cross join lateral (
    select count(*) as clusters,
           count(*) filter (where unhealthy <> '') as unhealthy,
           count(*) filter (where moving <> '' or mixed <> '') as unfinished
    from refit.clusters
    where source = s.name
) counts
order by s.name`

// Sources says how each source stands, by name.
func (r Reports) Sources(ctx context.Context) ([]report.Source, error) {
	return allByName[report.Source](ctx, r.store.pool, selectSourceReportsSQL, report.StaleAfter, fleet.InUse)
}

const selectLabelKeysSQL = `
select coalesce(jsonb_object_agg(key, values), '{}')
from (select key, count(distinct value) as values
      from refit.sources s,
           lateral (select labels from refit.clusters where source = s.name limit 200) sample,
           jsonb_each_text(labels)
      group by key) keys`

// LabelKeys counts the values of each label in a sample of each source's clusters.
func (r Reports) LabelKeys(ctx context.Context) (values map[string]int, err error) {
	return collectOne(ctx, r.store.pool, pgx.RowTo[map[string]int], selectLabelKeysSQL)
}

const selectVersionCountsSQL = `
select c.source, c.version, c.labels ->> $2::text as value,
       coalesce(s.observed_at < refit.now() - $1::interval, true) as stale,
       count(*) as clusters
from refit.clusters c
join refit.sources s on s.name = c.source
group by 1, 2, 3, 4`

// VersionCounts counts the clusters by source, version and the value of one label.
func (r Reports) VersionCounts(ctx context.Context, label string) ([]report.VersionCount, error) {
	return allByName[report.VersionCount](ctx, r.store.pool, selectVersionCountsSQL, report.StaleAfter, clean(label))
}

// selectClusterPageSQL filters in the database, so that a page costs little in a large
// fleet. $6 has the terms of the filter's selector, which is number 0, and of the $11 selectors of a
// scope. A cluster must pass the first, and one of the others. A selector excludes it by a
// positive term that it does not match, or a negative one that it does. In a version,
// "+" and "-" count as dots, so that 1.33.4 also finds 1.33.4+rke2r1. The filter's
// terms of the form KEY=VALUE are in $12, where they cost far less.
const selectClusterPageSQL = `
with terms as materialized (
    select * from jsonb_to_recordset($6) term (selector int, key text, operator text, "values" text[])
), listed as (
    select c.*, coalesce(s.observed_at, 'epoch') as observed_at,
           coalesce(s.observed_at < refit.now() - $1::interval, true) as stale
    from refit.clusters c
    join refit.sources s on s.name = c.source
), page as (
    select c.*, count(*) over () as total
    from listed c
    where strpos(lower(c.cluster), lower($2)) > 0 and $3 in ('', c.cluster) and $4 in ('', c.source)
      and ($5 = '' or starts_with(translate(ltrim(c.version, 'v'), '+-', '..') || '.', translate(ltrim($5, 'v'), '+-', '..') || '.'))
      and ($10::text[] is null or c.version = any($10))
      and c.labels @> $12
      and ($6 = '[]' or (select count(*) filter (where selector = 0) = 0 and count(distinct selector) < greatest($11::int, 1)
          from terms
          where operator in ('!', '!=', 'notin') = (c.labels ? key and case
              when operator in ('!', 'exists') then true
              when operator not in ('gt', 'lt') then c.labels ->> key = any("values")
              when c.labels ->> key !~ '^[0-9]+$' then false
              when operator = 'gt' then (c.labels ->> key)::numeric > "values"[1]::numeric
              else (c.labels ->> key)::numeric < "values"[1]::numeric end)))
      and case $7
          when 'unhealthy' then c.unhealthy <> ''
          when 'unfinished' then c.moving <> '' or c.mixed <> ''
          when 'stale' then c.stale
          when 'fresh' then not c.stale
          when 'unknown' then ($10 is not null or c.version !~ '^v?[0-9]') and not c.stale
          when 'missed' then c.cluster in (select cluster from refit.jobs where verdict not in ('upgraded', 'current'))
                         and (select state from refit.jobs where cluster = c.cluster and finished_at is not null order by finished_at desc, id desc limit 1)
                             in ('failed', 'timed_out', 'blocked', 'skipped', 'cancelled')
          else true end
    order by c.cluster collate "C"
    offset $8 limit $9
)
select cluster as id, source, version, unhealthy, moving, mixed, labels, observed_at, stale, total,
       coalesce(refit.last_job_state(page.cluster), '') as last_job
from page
order by cluster collate "C"`

type clusterPageRow struct {
	report.Cluster
	Total int
}

// Clusters lists part of the clusters that match, by id, and counts them all.
func (r Reports) Clusters(ctx context.Context, filter report.ClusterFilter, offset, limit int) (clusters []report.Cluster, total int, err error) {
	terms := []map[string]any{}
	required := map[string]string{}
	scope := orZero(filter.Scope)
	for i, selector := range append([]spec.Selector{filter.Labels}, scope...) {
		for _, term := range selector.Requirements() {
			if _, taken := required[term.Key()]; i == 0 && term.Operator() == "=" && !taken {
				required[term.Key()] = term.ValuesUnsorted()[0]
				continue
			}
			terms = append(terms, map[string]any{"selector": i, "key": term.Key(), "operator": term.Operator(), "values": term.ValuesUnsorted()})
		}
	}
	rows, err := allByName[clusterPageRow](ctx, r.store.pool, selectClusterPageSQL, report.StaleAfter,
		clean(filter.Text), clean(filter.ID), clean(filter.Source), clean(filter.Version), terms, clean(filter.Condition), offset, limit, filter.Reported, len(scope), required)
	for _, row := range rows {
		clusters = append(clusters, row.Cluster)
		total = row.Total
	}
	return clusters, total, err
}

// ReportedVersions lists each version that some cluster reports, as it is spelt.
func (r Reports) ReportedVersions(ctx context.Context) ([]string, error) {
	return collect(ctx, r.store.pool, pgx.RowTo[string], `select distinct version from refit.clusters`)
}

const selectLabelSetsSQL = `
select (select coalesce(jsonb_object_agg(key, value), '{}') from unnest($1::text[], label_values) pair (key, value) where value is not null)
from (select distinct array(select labels ->> key from unnest($1::text[]) key) as label_values from refit.clusters) sets`

// LabelSets lists the different sets of labels in the inventory, cut down to some keys.
func (r Reports) LabelSets(ctx context.Context, keys []string) ([]map[string]string, error) {
	return collect(ctx, r.store.pool, pgx.RowTo[map[string]string], selectLabelSetsSQL, keys)
}

const selectVersionChangesSQL = `
select version, first_seen as at
from refit.versions
where cluster = $1
order by id desc
limit $2`

// VersionChanges lists the versions that a cluster came to, newest first.
func (r Reports) VersionChanges(ctx context.Context, cluster string, limit int) ([]report.VersionChange, error) {
	return allByName[report.VersionChange](ctx, r.store.pool, selectVersionChangesSQL, cluster, limit)
}

const selectLeftoverPageSQL = `
select r.rollout, r.number as run, l.source, l.kind, l.namespace, l.name, l.fault, l.created_at, l.kept,
       l.fault = $1 as in_use, count(*) over () as total
from refit.ledger l
join refit.runs r on r.id = l.run_id
where l.deleted_at is null and r.finished_at is not null
order by l.kept or l.fault = $1, l.id desc
offset $2 limit $3`

type leftoverPageRow struct {
	report.Leftover
	Total int
}

// Leftovers lists part of what finished runs have left, those that should be gone first, and counts them all.
func (r Reports) Leftovers(ctx context.Context, offset, limit int) (leftovers []report.Leftover, total int, err error) {
	rows, err := allByName[leftoverPageRow](ctx, r.store.pool, selectLeftoverPageSQL, fleet.InUse, offset, limit)
	for _, row := range rows {
		leftovers = append(leftovers, row.Leftover)
		total = row.Total
	}
	return leftovers, total, err
}

const selectNamesSQL = `
select name from refit.documents where kind = $1
union all select name from refit.sources where $1 = $2
union all select name from refit.rollouts where $1 = $3`

// Names lists the stored documents of one kind.
func (r Reports) Names(ctx context.Context, kind string) ([]string, error) {
	return collect(ctx, r.store.pool, pgx.RowTo[string], selectNamesSQL, kind, spec.KindSource, spec.KindRollout)
}
