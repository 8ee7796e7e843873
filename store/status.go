package store

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

// Status is how a run stands.
type Status struct {
	Rollout     string        `json:"rollout"`
	Run         int           `json:"run"`
	State       plan.RunState `json:"state"`
	Target      spec.Target   `json:"target"`
	RequestedBy string        `json:"requestedBy"`
	// ReasonCode and Reason say why the run ended or is ending, or else what it waits for.
	ReasonCode plan.ReasonCode `json:"reasonCode,omitempty"`
	Reason     string          `json:"reason"`
	Paused     bool            `json:"paused"`
	// AwaitsApproval is set if some of its clusters wait for one, whatever the others are doing.
	AwaitsApproval bool `json:"awaitsApproval,omitempty"`
	// Stage and Batch are where a live run has got to.
	Stage  string                `json:"stage,omitempty"`
	Batch  int                   `json:"batch,omitempty"`
	Counts map[plan.JobState]int `json:"counts"`
	// Relapsed counts again those of Counts that got to the target, and then failed a soak.
	Relapsed map[plan.JobState]int `json:"-"`
	// FinishedAt is nil while the run is live.
	StartedAt  time.Time  `json:"startedAt"`
	FinishedAt *time.Time `json:"finishedAt,omitempty"`
}

// Total is the number of the run's jobs, and over how many of them have ended.
func (s Status) Total() (total, over int) {
	for state, count := range s.Counts {
		total += count
		if state.Final() {
			over += count
		}
	}
	return total, over
}

const selectRunIDSQL = `
select id from refit.runs
where rollout = $1 and $2 in (0, number)
order by number desc
limit 1`

// Status describes one run of a rollout: its latest if number is zero.
func (s *Store) Status(ctx context.Context, rollout string, number int) (Status, error) {
	found, err := s.statuses(ctx, selectRunIDSQL, rollout, number)
	if err != nil || len(found) == 0 {
		return Status{}, cmp.Or(err, noRollout(rollout))
	}
	return found[0], nil
}

const selectLatestRunIDsSQL = `
select latest.id
from refit.rollouts o
cross join lateral (select id from refit.runs where rollout = o.name order by number desc limit 1) latest
order by o.name`

// Statuses describes the latest run of each stored rollout.
func (s *Store) Statuses(ctx context.Context) ([]Status, error) {
	return s.statuses(ctx, selectLatestRunIDsSQL)
}

const selectStatusesSQL = `
select r.rollout, r.number as run, r.state, r.settings -> 'target' as target, r.requested_by,
       r.reason_code, r.reason, r.started_at, r.finished_at,
       coalesce(r.final_counts, refit.job_counts(r.id)) as counts,
       (select jsonb_object_agg(state, jobs)
        from (select j.state, count(*) as jobs
              from refit.relapses
              join refit.jobs j on j.id = job_id
              where relapses.run_id = r.id and not j.replaced
              group by j.state) by_state) as relapsed
from unnest($1::bigint[]) with ordinality wanted (id, position)
join refit.runs r using (id)
order by wanted.position`

// statuses describes the runs whose ids a query lists, in its order.
func (s *Store) statuses(ctx context.Context, selectIDs string, args ...any) ([]Status, error) {
	ids, err := collect(ctx, s.pool, pgx.RowTo[int64], selectIDs, args...)
	if err != nil {
		return nil, err
	}
	found, err := collect(ctx, s.pool, pgx.RowToStructByNameLax[Status], selectStatusesSQL, ids)
	if err != nil {
		return nil, err
	}
	for i := range found {
		if found[i].State.Final() {
			continue
		}
		if err := s.explain(ctx, &found[i]); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// selectRunWaitsSQL finds one example of each kind of thing that a run can be waiting for.
const selectRunWaitsSQL = `
select coalesce((select min(named) from unnest($2::text[]) named
                 where not exists (
                     select from refit.workers
                     where source = named and expires_at > now() and (rollouts is null or $3 = any(rollouts)))), '') as source_without_worker,
       coalesce((select fault from refit.tasks where run_id = $1 and state <> 'done' and fault <> '' limit 1), '') as task_fault,
       (select jsonb_build_object('Cluster', cluster, 'Code', reason_code, 'Reason', reason)
        from refit.jobs
        where run_id = $1 and state in ('queued', 'running') and reason <> ''
        order by id
        limit 1) as under_way,
       (select jsonb_build_object('Cluster', j.cluster, 'Holder', r.rollout)
        from (select * from refit.jobs
              where run_id = $1 and state = 'pending' and asleep_until is null
              order by stage, drifted, rank, position
              limit 1) j
        join refit.jobs holder on holder.locked and holder.hub_uid = j.hub_uid and holder.cluster_uid = j.cluster_uid
        join refit.runs r on r.id = holder.run_id) as locked,
       (select jsonb_build_object('Cluster', cluster, 'Code', reason_code, 'Reason', reason, 'Until', nullif(asleep_until, $4),
                                  'NotReady', rank > 0 and (unready_at is not null or reason_code = 'awaiting_review'))
        from refit.jobs
        where id = coalesce(
            (select id from refit.jobs
             where run_id = $1 and state = 'pending' and asleep_until = $4 and reason_code = 'awaiting_approval'
               and (select approval_asked_at is not null from refit.runs where id = $1)
             limit 1),
            (select id from refit.jobs
             where run_id = $1 and state = 'pending' and asleep_until is not null
             order by stage, asleep_until
             limit 1))) as asleep,
       exists (select from refit.documents where kind = 'Rule' and spec ? 'spread') as rules_spread,
       stopped.jobs as stopped_jobs, stopped.first as stopped
from (select count(*) as jobs,
             (array_agg(jsonb_build_object('Cluster', j.cluster, 'Reason', ahead.obstacle) order by j.position))[1] as first
      from refit.check_states ahead
      join refit.jobs j on j.id = ahead.job_id
      where ahead.phase = 'ahead' and ahead.obstacle <> '' and j.run_id = $1 and j.state = 'pending') stopped`

// explain adds where a live run is, and what it waits for.
func (s *Store) explain(ctx context.Context, status *Status) error {
	runs, err := s.cachedLiveRuns(ctx, s.pool, []string{status.Rollout})
	if err != nil || len(runs) == 0 || runs[0].Number != status.Run {
		return err // it has ended since
	}
	run := runs[0]
	status.Paused = run.Paused != "" && run.State == plan.RunRunning
	if run.Stage != plan.NoStage && len(run.Stages) > 0 {
		status.Stage = run.Stages[run.Stage].Name
		status.Batch = run.LastBatch
	}
	waits, err := collectOne(ctx, s.pool, pgx.RowToStructByNameLax[plan.RunWaits], selectRunWaitsSQL, run.ID, run.Spec.Sources, run.Rollout, untilWoken)
	if err != nil {
		return err
	}
	waits.Ending = plan.Reason{Code: status.ReasonCode, Message: status.Reason}
	waits.Age = run.Now.Sub(status.StartedAt)
	waits.SchedulingError = run.SchedulingError
	if run.Unreadable != nil {
		waits.SchedulingError = run.Unreadable.Error()
	}
	reason := plan.Explain(run.Run, waits, run.Now)
	status.ReasonCode = reason.Code
	status.Reason = reason.Message
	someAwait := run.State == plan.RunRunning && waits.Asleep != nil && waits.Asleep.Code == plan.ReasonAwaitingApproval
	status.AwaitsApproval = someAwait || reason.Code == plan.ReasonAwaitingApproval
	return nil
}

// Outcome is how one job ended.
type Outcome struct {
	Cluster    string          `json:"cluster"`
	State      plan.JobState   `json:"state"`
	Reason     string          `json:"reason"`
	ReasonCode plan.ReasonCode `json:"reasonCode,omitempty"`
}

const selectMissedSQL = `
select j.cluster, j.state, j.reason, j.reason_code
from refit.jobs j
join refit.runs r on r.id = j.run_id
where r.rollout = $1 and r.number = $2 and j.verdict not in ('upgraded', 'current') and j.finished_at is not null
  and (j.started or j.state <> 'cancelled' or j.skip_reason <> '') and not j.replaced
order by j.finished_at, j.id
limit $3`

// Missed lists up to limit of a run's jobs that ended short of the target,
// leaving out those that the run's end cancelled before they began.
func (s *Store) Missed(ctx context.Context, rollout string, number, limit int) ([]Outcome, error) {
	return allByName[Outcome](ctx, s.pool, selectMissedSQL, rollout, number, limit)
}
