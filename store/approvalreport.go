package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/report"
)

// selectRoutesSQL groups the unfinished jobs. Those of a group have the same values of the labels in $2.
const selectRoutesSQL = `
with alike as (
    select min(j.id) as job, array_agg(j.cluster) as clusters,
           coalesce(s.checked_at is not null and s.checks <> '{}', false) as checked,
           case when s.evaluation > 0 then (
               select jsonb_agg(jsonb_build_object('Check', check_name, 'Result', result, 'Object', object, 'Message', message, 'Advice', advice) order by id)
               from refit.check_results
               where job_id = j.id and phase = 'ahead' and evaluation = s.evaluation and result <> 'pass') end as findings
    from refit.jobs j
    left join refit.check_states s on s.job_id = j.id and s.phase = 'ahead'
    where j.run_id = $1 and j.finished_at is null and not j.replaced
    group by j.stage, j.revision, j.drifted, j.from_version, j.to_version, j.planned_steps, checked, findings,
             case when cardinality($2::text[]) > 0 then array(select j.labels ->> key from unnest($2::text[]) key) end
)
select a.*, j.cluster, j.labels, j.drifted, j.stage, coalesce(j.stage_name, '') as stage_name, j.revision,
       j.from_version as "from", j.to_version as "to", j.planned_steps as steps
from alike a
join refit.jobs j on j.id = a.job
order by j.position`

// preferHashingSQL is for selectRoutesSQL. The planner expects few unfinished jobs in a run, and would sort them all.
const preferHashingSQL = `set local enable_sort = off; set local enable_incremental_sort = off; set local jit = off`

type routeRow struct {
	plan.ApprovalJob
	report.Route
}

const selectLastApprovedSQL = `
select coalesce(max(r.number), 0)
from refit.runs r
where r.rollout = $1 and r.number < $2
  and exists (select from refit.stage_approvals where run_id = r.id and id not in (select approval_id from refit.approval_withdrawals))`

// selectChangesSQL lists how run $2 differs from the earlier run $3, and how its own plan has
// changed. That is all of its changes, because each of several approvers may have last looked at another time.
const selectChangesSQL = `
with this as (
    select * from refit.runs where rollout = $1 and number = $2
), approved as (
    select * from refit.runs where rollout = $1 and number = $3)
select this.started_at as at, this.requested_by as actor,
       format('%s was %s, and is now %s', field, coalesce((approved.spec -> field)::text, 'not set'), coalesce((this.spec -> field)::text, 'not set')) as text
from this, approved, jsonb_object_keys(this.spec || approved.spec) field
where this.spec -> field is distinct from approved.spec -> field
union all
select min(this.started_at), '', format('clusters that the approved run did not have: %s, such as %s', count(*), min(j.cluster))
from this, approved, refit.jobs j
where j.run_id = this.id and j.drifted and not j.replaced
  and not exists (select from refit.jobs where run_id = approved.id and cluster = j.cluster)
having count(*) > 0
union all
select min(this.started_at), '', format('clusters that go to %s, and went to %s: %s', j.to_version, earlier.to_version, count(*))
from this, approved, refit.jobs j
join refit.jobs earlier on earlier.cluster = j.cluster and earlier.to_version <> j.to_version and not earlier.replaced
where j.run_id = this.id and earlier.run_id = approved.id and j.drifted and not j.replaced
group by j.to_version, earlier.to_version
union all
(select at, coalesce(actor, ''), detail ->> 'reason'
 from refit.events
 where rollout = $1 and run = $2 and (type = 'plan.changed' or type = 'approval.lapsed' and detail ? 'approval_ids')
   order by id desc
 limit 50)
order by at, text`

// Approval reads what approving a rollout's live run would mean, for somebody whose role
// has a scope. It is a conflict if the run is not running.
func (r Reports) Approval(ctx context.Context, rollout string, scope plan.Scope) (approval report.Approval, err error) {
	err = r.store.snapshot(ctx, func(tx pgx.Tx) error {
		approval.Facts, err = approvalFactsWithoutJobs(ctx, tx, rollout)
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, preferHashingSQL); err != nil {
			return err
		}
		rows, err := collect(ctx, tx, pgx.RowToStructByNameLax[routeRow], selectRoutesSQL, pgx.QueryExecModeCacheDescribe,
			approval.Facts.Run.ID, approval.Facts.LabelKeys(scope))
		if err != nil {
			return err
		}
		approval.Routes = make(map[int64]report.Route, len(rows))
		for _, row := range rows {
			approval.Facts.Jobs = append(approval.Facts.Jobs, row.ApprovalJob)
			approval.Routes[row.Job] = row.Route
		}
		approval.LastApproved, err = collectOne(ctx, tx, pgx.RowTo[int], selectLastApprovedSQL, rollout, approval.Facts.Number)
		if err != nil {
			return err
		}
		approval.Changes, err = allByName[report.Change](ctx, tx, selectChangesSQL, rollout, approval.Facts.Number, approval.LastApproved)
		return err
	})
	return approval, err
}
