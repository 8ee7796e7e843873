package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
)

// LiveRun is a run's counters at one instant.
type LiveRun struct {
	plan.Run
	Number int
	// Now is the database's time at that instant.
	Now time.Time
	// Ending is why the run is stopping or cleaning up.
	Ending plan.Reason
	// SchedulingError is why the last attempt to advance the run failed; empty if it did not.
	SchedulingError string
	// Unreadable is set if the run's spec cannot be decoded. Nothing may then be decided about it.
	Unreadable error
	deprecatedCounts

	// awaitsApproval is set while a stage or a Rule waits for one.
	awaitsApproval   bool
	calendarRevision string
	sourceLimits     map[string]int
	// inventoryAt is when an inventory of any of its sources was last recorded. It goes by the
	// real clock, so it differs for each inventory even while refit.now() stands still.
	inventoryAt time.Time
}

// selectLiveRunsSQL is one statement, so that its counters agree with each other. Each
// comes from a partial index that holds only the jobs that it counts, so the cost
// does not grow with the jobs that are pending or that went well.
const selectLiveRunsSQL = `
select r.id, r.rollout, r.number, r.state, r.stages, r.released_at as first_admission,
       r.spec_digest, case when r.spec_digest <> all($2::text[]) then r.spec end as spec_json,
       coalesce(r.outcome, '') as outcome, r.reason_code, r.reason, r.scheduling_error,
       r.opened, r.asked, r.soak,
       r.approval_stage, r.soaks_cut, r.approval_asked_at is not null as awaits_approval,
       (select jsonb_agg(approval order by id) from refit.standing_approvals where run_id = r.id) as approvals,
       refit.now() as now,
       (select calendar::text from refit.installation) as calendar_revision,
       (select paused from refit.installation) as by_installation,
       (select paused from refit.rollouts where name = r.rollout) is true as by_command,
       dependencies.states as dependencies,
       tasks.sent as surveying, tasks.open as open_tasks, tasks.survey_fault,
       coalesce(least(awake.stage, asleep.stage, under_way.stage), -1) as stage,
       coalesce(awake.stage, asleep.stage) is not null as has_pending,
       coalesce(awake.stage <= r.opened, false) as has_awake,
       case when exists (select from refit.jobs
                         where run_id = r.id and stage = r.opened and state = 'pending' and postponed_until > refit.now())
            then not exists (select from refit.jobs
                             where run_id = r.id and stage = r.opened and state = 'pending' and (postponed_until > refit.now()) is not true)
            else false end as only_postponed,
       under_way.slots, under_way.confirming,
       coalesce((select batch from refit.jobs where run_id = r.id and batch is not null order by batch desc limit 1), 0) as last_batch,
       results.groups as results,
       sources.limits as source_limits, sources.heard_at as inventory_at
from refit.runs r
left join lateral (
    select stage from refit.jobs where run_id = r.id and state = 'pending' and asleep_until is null order by stage limit 1
) awake on true
left join lateral (
    select stage from refit.jobs where run_id = r.id and state = 'pending' and asleep_until is not null order by stage limit 1
) asleep on true
cross join lateral (
    select min(stage) as stage, count(*) filter (where slot) as slots, count(*) filter (where not slot) as confirming
    from refit.jobs
    where run_id = r.id and state in ('queued', 'running')
) under_way
cross join lateral (
    select count(*) > 0 as sent, count(*) filter (where state <> 'done') as open,
           -- A survey of added or retried clusters that failed is made good by later ones of the same clusters.
           coalesce(string_agg(fault, '; ' order by id) filter (where kind = 'survey' and state = 'done' and fault <> '' and (
               t.clusters <@ array(select unnest(later.clusters) from refit.tasks later
                                   where later.run_id = r.id and later.id > t.id and later.state = 'done' and later.fault = '')) is not true), '') as survey_fault
    from refit.tasks t
    where run_id = r.id
) tasks
cross join lateral (
    select jsonb_object_agg(name, spec -> 'maxConcurrency') filter (where spec ? 'maxConcurrency') as limits,
           max(heard_at) as heard_at
    from refit.sources
    where r.settings -> 'sources' ? name
) sources
cross join lateral (
    -- The state of the latest run of each rollout that this one depends on.
    select coalesce(jsonb_object_agg(name, state) filter (where state is not null), '{}') as states
    from (select need ->> 'name' as name,
                 (select state from refit.runs where rollout = need ->> 'name' order by number desc limit 1) as state
          from jsonb_array_elements(r.settings -> 'dependsOn') need) needs
) dependencies
cross join lateral (
    -- The jobs that fell short of the target or failed a soak, counted by result, with the
    -- first of each kind as an example. plan.IsFailure says which of them count against the run.
    -- A job that was retried counts until a later one has succeeded, or has failed in its place.
    select jsonb_agg(jsonb_build_object(
               'Stage', counted.stage, 'Verdict', counted.verdict, 'Drifted', counted.drifted,
               'Wrote', counted.wrote, 'Relapsed', counted.relapsed, 'HarmedEarlier', counted.harmed_earlier, 'Jobs', counted.jobs,
               'Cluster', example.cluster, 'Reason', coalesce(relapse.reason, example.reason)) order by example.id) as groups
    from (select stage, verdict, drifted, wrote, relapsed, harmed_earlier, count(*) as jobs, min(id) as first_job
          from (select id, cluster, replaced, stage, verdict, drifted, false as relapsed,
                       started and exists (select from refit.steps where job_id = j.id and (written or outcome = 'done')) as wrote,
                       verdict = 'skipped' and (
                           select earlier_run.rollout = r.rollout and earlier_run.id <> r.id and earlier.goal -> 'version' is not distinct from j.goal -> 'version'
                              and (earlier.reason_code = 'unhealthy'
                                   or exists (select from refit.relapses where run_id = earlier.run_id and job_id = earlier.id))
                           from refit.jobs earlier
                           join refit.runs earlier_run on earlier_run.id = earlier.run_id
                           where earlier.cluster = j.cluster and earlier.id < j.id and (earlier.started or earlier.state = 'current')
                           order by earlier.id desc
                           limit 1) is true as harmed_earlier
                from refit.jobs j
                where run_id = r.id and verdict not in ('upgraded', 'current')
                union all
                select j.id, j.cluster, j.replaced, j.stage, j.verdict, j.drifted, true, j.started, false
                from refit.relapses
                join refit.jobs j on j.id = job_id
                where relapses.run_id = r.id and j.verdict in ('upgraded', 'current')) ended
          where not replaced or not exists (
              select from refit.jobs later
              where later.run_id = r.id and later.cluster = ended.cluster and later.id > ended.id
                and later.verdict in ('upgraded', 'current', 'failed', 'timed_out'))
          group by stage, verdict, drifted, wrote, relapsed, harmed_earlier) counted
    join refit.jobs example on example.id = counted.first_job
    left join refit.relapses relapse on relapse.run_id = r.id and relapse.job_id = example.id and counted.relapsed
) results
where r.finished_at is null and ($1::text[] is null or r.rollout = any($1))
order by r.id`

type liveRunRow struct {
	plan.Run
	plan.PauseSwitches
	Number     int
	SpecDigest string
	// SpecJSON is nil if the caller has the spec already.
	SpecJSON         []byte
	FirstAdmission   *time.Time
	ReasonCode       plan.ReasonCode
	Reason           string
	SchedulingError  string
	Now              time.Time
	CalendarRevision string
	SourceLimits     map[string]int
	InventoryAt      *time.Time
	AwaitsApproval   bool
}

func loadLiveRuns(ctx context.Context, db querier, rollouts []string) ([]LiveRun, error) {
	runs, _, err := readLiveRuns(ctx, db, rollouts, nil)
	return runs, err
}

// readLiveRuns fetches only the specs that are not known. It also returns those of the runs, by digest.
func readLiveRuns(ctx context.Context, db querier, rollouts []string, known map[string]decodedSpec) ([]LiveRun, map[string]decodedSpec, error) {
	digests := slices.AppendSeq([]string{}, maps.Keys(known))
	rows, err := collect(ctx, db, pgx.RowToStructByNameLax[liveRunRow], selectLiveRunsSQL, rollouts, digests)
	if err != nil {
		return nil, nil, err
	}
	runs := make([]LiveRun, len(rows))
	specs := map[string]decodedSpec{}
	for i, row := range rows {
		decoded, isKnown := known[row.SpecDigest]
		if !isKnown {
			decoded = decodeSpec(row.SpecJSON)
		}
		specs[row.SpecDigest] = decoded
		runs[i] = row.liveRun(decoded)
	}
	return runs, specs, nil
}

func (row liveRunRow) liveRun(decoded decodedSpec) LiveRun {
	run := LiveRun{
		Run:              row.Run,
		Number:           row.Number,
		Now:              row.Now,
		Ending:           plan.Reason{Code: row.ReasonCode, Message: row.Reason},
		SchedulingError:  row.SchedulingError,
		calendarRevision: row.CalendarRevision,
		sourceLimits:     row.SourceLimits,
		awaitsApproval:   row.AwaitsApproval,
		inventoryAt:      orZero(row.InventoryAt),
	}
	run.ReleasedAt = orZero(row.FirstAdmission)
	run.Approved = plan.ApprovedStages(run.Approvals, run.Now)
	run.Spec = decoded.Rollout
	run.Unreadable = decoded.fault
	row.ByDocument = run.Spec.Paused
	run.Paused = row.Describe(run.Rollout)
	run.deprecatedCounts = countForOlderCallers(run.Run)
	return run
}
