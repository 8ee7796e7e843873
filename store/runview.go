package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
)

// LiveRun is a run's counters at one instant.
type LiveRun struct {
	plan.Run
	Rollout string
	Number  int
	// Now is the database's time at that instant.
	Now time.Time
}

// pausedBy names the first of the three switches that holds a run r, or is empty.
const pausedBy = `case
	when (select paused from refit.installation) then 'paused by refit pause --all'
	when (select paused from refit.rollouts where name = r.rollout) then 'paused by refit pause ' || r.rollout
	when (r.spec ->> 'paused')::boolean then 'paused by its document (paused: true, or enable: false)'
	else '' end`

// liveRuns is one statement, so that its counters agree with each other. Each
// comes from a partial index that holds only the jobs that it counts.
const liveRuns = `
select r.id, r.rollout, r.number, r.state, r.spec, r.stages, ` + pausedBy + `, r.released_at, coalesce(r.outcome, ''),
       (select coalesce(jsonb_object_agg(name, state) filter (where state is not null), '{}') from (
            select need ->> 'name' as name,
                   (select state from refit.runs where rollout = need ->> 'name' order by number desc limit 1) as state
            from jsonb_array_elements(r.spec -> 'dependsOn') need) needs),
       tasks.sent, tasks.open, tasks.fault,
       coalesce(least(waiting.stage, moving.stage), -1), waiting.stage is not null, moving.slots, moving.confirming,
       coalesce((select batch from refit.jobs where run_id = r.id and batch is not null order by batch desc limit 1), 0),
       (select count(*) from refit.jobs where run_id = r.id and verdict in ('failed', 'timed_out')),
       coalesce((select cluster || ' ended ' || verdict || ': ' || reason from refit.jobs
                 where run_id = r.id and stage = 0 and r.stages -> 0 ->> 'name' = 'canaries'
                   and verdict not in ('upgraded', 'current') limit 1), ''),
       exists (select from refit.jobs where run_id = r.id and verdict not in ('upgraded', 'current') and verdict <> 'removed'),
       refit.now()
from refit.runs r
left join lateral (select stage from refit.jobs where run_id = r.id and state = 'pending' order by stage limit 1) waiting on true
cross join lateral (
    select min(stage) as stage, count(*) filter (where slot) as slots, count(*) filter (where not slot) as confirming
    from refit.jobs where run_id = r.id and state in ('queued', 'running')) moving
cross join lateral (
    select count(*) > 0 as sent, count(*) filter (where state <> 'done') as open,
           coalesce(string_agg(fault, '; ' order by id) filter (where kind = 'survey' and state = 'done' and fault <> ''), '') as fault
    from refit.tasks where run_id = r.id) tasks
where r.finished_at is null and ($1::text[] is null or r.rollout = any($1))
order by r.id`

func loadLiveRuns(ctx context.Context, db querier, rollouts []string) ([]LiveRun, error) {
	return collect(ctx, db, func(row pgx.CollectableRow) (run LiveRun, err error) {
		var releasedAt *time.Time
		err = row.Scan(&run.ID, &run.Rollout, &run.Number, &run.State, &run.Spec, &run.Stages, &run.Paused, &releasedAt, &run.Outcome,
			&run.Dependencies, &run.Surveying, &run.OpenTasks, &run.SurveyFault,
			&run.Stage, &run.HasPending, &run.Slots, &run.Confirming, &run.LastBatch, &run.Failures, &run.LostCanary, &run.Missed, &run.Now)
		run.ReleasedAt = orZero(releasedAt)
		return run, err
	}, liveRuns, rollouts)
}
