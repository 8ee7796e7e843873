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
	Rollout     string
	Run         int
	State       plan.RunState
	Target      spec.Target
	RequestedBy string
	// Reason is why the run ended or is ending, or else what it waits for.
	Reason string
	Paused bool
	// Stage and Batch are where a live run has got to.
	Stage  string
	Batch  int
	Counts map[plan.JobState]int
	// FinishedAt is nil while the run is live.
	StartedAt  time.Time
	FinishedAt *time.Time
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

// Status describes one run of a rollout: its latest if number is zero.
func (s *Store) Status(ctx context.Context, rollout string, number int) (Status, error) {
	found, err := s.statuses(ctx, `r.rollout = $1 and $2 in (0, r.number) order by r.number desc limit 1`, rollout, number)
	if err != nil || len(found) == 0 {
		return Status{}, cmp.Or(err, noRollout(rollout))
	}
	return found[0], nil
}

// Statuses describes the latest run of each stored rollout.
func (s *Store) Statuses(ctx context.Context) ([]Status, error) {
	return s.statuses(ctx, `(r.rollout, r.number) in (select name, (select max(number) from refit.runs where rollout = name) from refit.rollouts)
		order by r.rollout`)
}

// jobCounts counts the jobs of a run r by state.
const jobCounts = `(select coalesce(jsonb_object_agg(state, jobs), '{}')
	from (select state, count(*) as jobs from refit.jobs where run_id = r.id group by state) counts)`

func (s *Store) statuses(ctx context.Context, condition string, args ...any) ([]Status, error) {
	found, err := collect(ctx, s.pool, func(row pgx.CollectableRow) (status Status, err error) {
		err = row.Scan(&status.Rollout, &status.Run, &status.State, &status.Target, &status.RequestedBy, &status.Reason,
			&status.StartedAt, &status.FinishedAt, &status.Counts)
		return status, err
	}, `select r.rollout, r.number, r.state, r.spec -> 'target', r.requested_by, r.reason, r.started_at, r.finished_at, `+jobCounts+`
		from refit.runs r where `+condition, args...)
	for i := 0; err == nil && i < len(found); i++ {
		if !found[i].State.Final() {
			err = s.explain(ctx, &found[i])
		}
	}
	return found, err
}

// explain adds where a live run is, and what it waits for.
func (s *Store) explain(ctx context.Context, status *Status) error {
	runs, err := loadLiveRuns(ctx, s.pool, []string{status.Rollout})
	if err != nil || len(runs) == 0 || runs[0].Number != status.Run {
		return err
	}
	run := runs[0]
	status.Paused = run.Paused != "" && run.State == plan.RunRunning
	if run.Stage != plan.NoStage && len(run.Stages) > 0 {
		status.Stage, status.Batch = run.Stages[run.Stage].Name, run.LastBatch
	}
	hindrance := plan.Hindrance{Age: run.Now.Sub(status.StartedAt)}
	if err := s.pool.QueryRow(ctx, `
		select coalesce((select min(named) from unnest($2::text[]) named where not exists (
		           select from refit.workers where expires_at > now() and source = named)), ''),
		       coalesce((select fault from refit.tasks where run_id = $1 and state <> 'done' and fault <> '' limit 1),
		                (select cluster || ': ' || reason from refit.jobs where run_id = $1 and state in ('queued', 'running') and reason <> ''
		                 order by id limit 1), ''),
		       coalesce((select j.cluster || ': rollout ' || r.rollout || ' is working on it'
		                 from (select * from refit.jobs where run_id = $1 and state = 'pending' and asleep_until is null
		                       order by stage, drifted, rank, position limit 1) j
		                 join refit.jobs holder on holder.locked and holder.hub_uid = j.hub_uid and holder.cluster_uid = j.cluster_uid
		                 join refit.runs r on r.id = holder.run_id),
		                (select cluster || ': ' || reason || case when rank > 0 and unready_at is not null then '' else
		                        to_char(asleep_until at time zone 'UTC', '", until "Dy YYYY-MM-DD HH24:MI" UTC"') end
		                 from refit.jobs where run_id = $1 and state = 'pending' and asleep_until is not null order by stage, asleep_until limit 1), '')`,
		run.ID, run.Spec.Sources).Scan(&hindrance.Unserved, &hindrance.UnderWay, &hindrance.Next); err != nil {
		return err
	}
	status.Reason = plan.Explain(run.Run, status.Reason, hindrance, run.Now)
	return nil
}

// Outcome is how one job ended.
type Outcome struct {
	Cluster string
	State   plan.JobState
	Reason  string
}

// Missed lists up to limit of a run's jobs that ended short of the target,
// leaving out those that were cancelled before they began.
func (s *Store) Missed(ctx context.Context, rollout string, number, limit int) ([]Outcome, error) {
	return collect(ctx, s.pool, pgx.RowToStructByPos[Outcome], `
		select j.cluster, j.state, j.reason from refit.jobs j join refit.runs r on r.id = j.run_id
		where r.rollout = $1 and r.number = $2 and j.verdict not in ('upgraded', 'current') and j.finished_at is not null
		  and (j.started or j.state <> 'cancelled')
		order by j.finished_at, j.id limit $3`, rollout, number, limit)
}
