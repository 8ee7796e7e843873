package store

import (
	"context"
	"time"

	"github.com/refit-fleet/refit/internal/plan"
)

// selectSoakingClustersSQL leaves out a cluster that has failed the soak already, or that its source no longer lists.
const selectSoakingClustersSQL = `
select j.id as job_id, j.cluster, j.reason, j.stage, j.verdict, j.drifted, false as relapsed, false as harmed_earlier,
       exists (select from refit.steps where job_id = j.id and (written or outcome = 'done')) as wrote,
       c.unhealthy, c.since as health_since, j.finished_at,
       (select coalesce(max(coalesce(step.finished_at, refit.now())), 'epoch')
        from refit.jobs moved join refit.steps step on step.job_id = moved.id
        where moved.cluster = j.cluster) as moved_at,
       coalesce(s.watched_since, 'epoch') as watched_since,
       coalesce(s.observed_at, 'epoch') as observed_at,
       coalesce(s.verified_at, 'epoch') as verified_at,
       exists (select from refit.documents where kind = 'Check' and spec -> 'when' ? 'soak') as has_checks,
       coalesce(checks.obstacle, '') as check_obstacle,
       coalesce(checks.since, 'epoch') as check_since,
       coalesce(checks.checked_at, 'epoch') as checked_at
from refit.jobs j
join refit.clusters c using (cluster)
join refit.sources s on s.name = c.source
left join refit.check_states checks on checks.job_id = j.id and checks.phase = 'soak'
where j.run_id = $1 and j.stage = $2 and j.state in ('upgraded', 'current', 'skipped')
  and not j.replaced and j.id not in (select job_id from refit.relapses where run_id = $1)
order by j.cluster`

const insertRelapseSQL = `
with relapse as (insert into refit.relapses (run_id, stage, job_id, reason) values ($1, $2, $3, $4))
insert into refit.events (type, rollout, run, cluster, detail)
select 'stage.soak_failed', rollout, number, $5, jsonb_build_object('stage', $6::text, 'reason', $4::text, 'reason_code', $7::text)
from refit.runs where id = $1`

// CheckSoak brings the open stage's soak up to date with the inventory, records the
// clusters that have failed it, and reports whether anything changed.
func (p *Pass) CheckSoak(ctx context.Context, run LiveRun) (changed bool, err error) {
	// A source that has never been observed still gives a soak a time of reading.
	inventoryAt := run.inventoryAt
	if inventoryAt.IsZero() {
		inventoryAt = time.Unix(0, 0)
	}
	if !run.SoakIsStale(inventoryAt, run.Now) {
		return false, nil
	}
	clusters, err := allByName[plan.SoakingCluster](ctx, p.tx, selectSoakingClustersSQL, run.ID, run.Opened)
	if err != nil {
		return false, err
	}
	soak, relapses := plan.JudgeSoak(run.Run, clusters, inventoryAt)
	for _, relapse := range relapses {
		_, err := p.tx.Exec(ctx, insertRelapseSQL, run.ID, run.Opened, relapse.JobID, relapse.Reason, relapse.Cluster, run.Stages[run.Opened].Name, plan.ReasonSoakFailed)
		if err != nil {
			return false, err
		}
	}
	tag, err := p.tx.Exec(ctx, `update refit.runs set soak = $2 where id = $1 and soak is distinct from $2`, run.ID, soak)
	return tag.RowsAffected() > 0 || len(relapses) > 0, err
}
