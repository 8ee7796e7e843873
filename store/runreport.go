package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/report"
)

const selectRunIDPageSQL = `
select id from refit.runs
order by finished_at is not null, id desc
offset $1 limit $2`

// Runs describes part of the runs, the live ones first and then the newest, and counts them all.
func (r Reports) Runs(ctx context.Context, offset, limit int) (runs []Status, total int, err error) {
	if err := r.store.pool.QueryRow(ctx, `select count(*) from refit.runs`).Scan(&total); err != nil {
		return nil, 0, err
	}
	runs, err = r.store.statuses(ctx, selectRunIDPageSQL, offset, limit)
	return runs, total, err
}

// selectSampleSQL takes every job whose position is a multiple of $3, and each that is under way or has a problem of its own.
const selectSampleSQL = `
select j.id
from refit.jobs j
where run_id = (select id from refit.runs where rollout = $1 and number = $2) and not replaced
  and (position % $3 = 0
       or state in ('queued', 'running', 'failed', 'timed_out', 'blocked', 'skipped', 'removed')
       or state = 'cancelled' and (started or skip_reason <> '')
       or state = 'pending' and reason_code in ('not_ready', 'unhealthy', 'awaiting_review')
       or id in (select job_id from refit.relapses
                 union all select job_id from refit.moving
                 union all select job_id from refit.check_states where phase = 'ahead' and obstacle <> ''))`

// Sample lists the ids of some jobs that can stand for a run: one in so many, and all that need attention.
func (r Reports) Sample(ctx context.Context, rollout string, number, oneIn int) ([]int64, error) {
	return collect(ctx, r.store.pool, pgx.RowTo[int64], selectSampleSQL, rollout, number, oneIn)
}

// In the statements below a list of ids, unless it is null, limits the jobs. They are
// planned anew each time, because the best plan for some jobs is not that for all.

// selectRunReportSQL finds the different sets of values that the run's jobs have for the label keys in $3.
const selectRunReportSQL = `
select id, spec, stages, opened, coalesce(plan_digest, '') as digest,
       coalesce((select number from refit.runs where id = r.retry_of), 0) as retry_of,
       coalesce((select min(number) from refit.runs where rollout = r.rollout and retry_of = r.id), 0) as retried_by,
       (select coalesce(jsonb_object_agg(stage, actors), '{}')
        from (select stage, string_agg(actor, ', ' order by at) as actors
              from refit.stage_approvals
              where run_id = r.id and id in (select id from refit.standing_approvals where run_id = r.id)
              group by stage) by_stage) as approvers,
       (select coalesce(jsonb_agg((select coalesce(jsonb_object_agg(key, value), '{}')
                                   from unnest($3::text[], label_values) pair (key, value)
                                   where value is not null)), '[]')
        from (select distinct array(select labels ->> key from unnest($3::text[]) key) as label_values
              from refit.jobs
              where run_id = r.id and ($4::bigint[] is null or id = any($4))) sets) as kinds
from refit.runs r
where rollout = $1 and number = $2`

type runReportRow struct {
	report.Run
	ID int64
}

// selectStageCountsSQL takes the relapsed jobs out of the others afterwards, so that it counts from the index alone.
const selectStageCountsSQL = `
with relapsed as (
    select j.stage, j.state, count(*) as jobs
    from refit.relapses
    join refit.jobs j on j.id = job_id
    where relapses.run_id = $1 and not j.replaced
    group by 1, 2
)
select stage, state, false as relapsed, counted.jobs - coalesce(relapsed.jobs, 0) as jobs
from (select stage, state, count(*) as jobs from refit.jobs where run_id = $1 and not replaced group by 1, 2) counted
left join relapsed using (stage, state)
union all
select stage, state, true, jobs from relapsed`

const selectRunJobsSQL = `
select j.id, j.cluster, j.stage, j.state, j.reason_code, coalesce(relapse.reason, j.reason) as reason, j.started,
       relapse.job_id is not null as relapsed,
       j.finished_at is not null and j.id in (select job_id from refit.moving) as moving
from refit.jobs j
left join refit.relapses relapse on relapse.run_id = $1 and relapse.job_id = j.id
where j.run_id = $1 and not j.replaced and ($2::bigint[] is null or j.id = any($2))
order by j.position, j.id`

const selectRunSpansSQL = `
select s.job_id as job, coalesce(s.outcome, '') as outcome, s.started_at as "from", coalesce(s.finished_at, refit.now()) as until
from refit.steps s
join refit.jobs j on j.id = s.job_id
where j.run_id = $1 and not j.replaced and ($2::bigint[] is null or j.id = any($2))`

// Run reads one run whole. Its Kinds keep only the given label keys.
func (r Reports) Run(ctx context.Context, rollout string, number int, keys []string) (run report.Run, err error) {
	return r.RunWithJobs(ctx, rollout, number, keys, nil)
}

// RunWithJobs is Run with only the given jobs, unless that is nil.
func (r Reports) RunWithJobs(ctx context.Context, rollout string, number int, keys []string, jobs []int64) (run report.Run, err error) {
	const planned = pgx.QueryExecModeCacheDescribe
	err = r.store.snapshot(ctx, func(tx pgx.Tx) error {
		row, err := collectOne(ctx, tx, pgx.RowToStructByNameLax[runReportRow], selectRunReportSQL, planned, rollout, number, keys, jobs)
		if err != nil {
			return orElse(err, noRollout(rollout))
		}
		run = row.Run
		run.Counts, err = allByName[report.StageCount](ctx, tx, selectStageCountsSQL, planned, row.ID)
		if err != nil {
			return err
		}
		run.Jobs, err = allByName[report.Job](ctx, tx, selectRunJobsSQL, planned, row.ID, jobs)
		if err != nil {
			return err
		}
		run.Spans, err = allByName[report.Span](ctx, tx, selectRunSpansSQL, planned, row.ID, jobs)
		return err
	})
	return run, err
}

// selectJobPageSQL takes an empty stage or state for any. A job that failed its soak has the state relapsed.
const selectJobPageSQL = `
with listed as (
    select j.id, j.position
    from refit.jobs j
    where j.run_id = (select id from refit.runs where rollout = $1 and number = $2) and not j.replaced
      and $3 in ('', j.stage_name)
      and ($4 = '' or $4 = case when j.id in (select job_id from refit.relapses) then 'relapsed' else j.state end)
)
select array(select id from listed order by position, id offset $5 limit $6) as jobs, (select count(*) from listed) as total`

type jobPageRow struct {
	Jobs  []int64
	Total int
}

// JobPage lists the ids of part of a run's jobs in a stage and a state, in plan order, and counts them all.
func (r Reports) JobPage(ctx context.Context, rollout string, number int, filter report.JobFilter, offset, limit int) (jobs []int64, total int, err error) {
	page, err := oneByName[jobPageRow](ctx, r.store.pool, selectJobPageSQL, pgx.QueryExecModeCacheDescribe,
		rollout, number, clean(filter.Stage), clean(string(filter.State)), offset, limit)
	return page.Jobs, page.Total, err
}

const selectClusterJobsSQL = `
select r.rollout, r.number as run, j.state, j.from_version as "from", j.to_version as "to",
       j.reason_code as code, coalesce(relapse.reason, j.reason) as reason, relapse.job_id is not null as relapsed,
       r.state = 'running' and not j.replaced as retriable,
       r.requested_by, coalesce(r.settings ->> 'changeRef', '') as change_ref,
       coalesce(j.started_at, j.finished_at, r.started_at) as at,
       (select coalesce(jsonb_agg(jsonb_build_object(
                   'Name', name, 'Outcome', outcome, 'Window', window_name, 'Override', override_reason,
                   'Detail', detail, 'StartedAt', started_at, 'FinishedAt', finished_at) order by id), '[]')
        from refit.steps
        where job_id = j.id) as steps
from refit.jobs j
join refit.runs r on r.id = j.run_id
left join refit.relapses relapse on relapse.run_id = r.id and relapse.job_id = j.id
where j.cluster = $1
order by j.finished_at desc nulls first, j.id desc
limit $2`

// ClusterJobs lists a cluster's jobs: those that have not ended, and then the one that ended last.
func (r Reports) ClusterJobs(ctx context.Context, cluster string, limit int) ([]report.ClusterJob, error) {
	return allByName[report.ClusterJob](ctx, r.store.pool, selectClusterJobsSQL, cluster, limit)
}
