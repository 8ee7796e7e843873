package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/report"
)

// selectReadinessSQL gives each cluster the last evaluation that was asked before an upgrade to the
// target's minor, whichever run asked it. Of its rows, only those that did not pass are listed.
const selectReadinessSQL = `
with evaluated as (
    select distinct on (j.cluster) j.cluster, s.job_id, s.phase, s.evaluation, s.checked_at
    from refit.check_states s
    join refit.jobs j on j.id = s.job_id
    where s.phase in ('ahead', 'before') and s.digest <> '' and s.checks <> '{}' and starts_with(j.to_version || '.', $2 || '.')
    order by j.cluster, s.checked_at desc
), alike as (
    select array_agg(c.cluster) as ids, c.source, c.version, c.unhealthy, c.moving, c.mixed, min(e.checked_at) as checked_at,
           c.labels ->> $3::text as provider, c.labels ->> $4::text as platform, c.labels ->> $5::text as conditions,
           case when e.job_id is not null then (
               select jsonb_agg(jsonb_build_object('Check', check_name, 'Result', result, 'Object', object, 'Message', message, 'Advice', advice) order by id)
               from refit.check_results
               where job_id = e.job_id and phase = e.phase and evaluation = e.evaluation and result <> 'pass') end as findings
    from refit.clusters c
    left join evaluated e using (cluster)
    group by c.source, c.version, c.unhealthy, c.moving, c.mixed, e.checked_at is null, provider, platform, conditions, findings
)
select a.ids, a.source, a.version, a.unhealthy, a.moving, a.mixed, a.checked_at, a.findings,
       jsonb_strip_nulls(jsonb_build_object($3::text, provider, $4::text, platform, $5::text, conditions)) as labels,
       coalesce(s.observed_at < refit.now() - $1::interval, true) as stale
from alike a
join refit.sources s on s.name = a.source
order by (select min(id collate "C") from unnest(a.ids) id)`

// Readiness groups the clusters by what the inventory has, and what their checks last said of an upgrade to a minor such as 1.34.
func (r Reports) Readiness(ctx context.Context, minor string) ([]report.CheckedClusters, error) {
	return collect(ctx, r.store.pool, pgx.RowToStructByNameLax[report.CheckedClusters], selectReadinessSQL, report.StaleAfter, minor,
		catalog.ProviderLabel, catalog.PlatformLabel, catalog.ConditionsLabel)
}
