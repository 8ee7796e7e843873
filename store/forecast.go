package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
)

// JobForecast is where one cluster stands in a live run, and when its job is expected.
type JobForecast struct {
	Cluster string        `json:"cluster"`
	Rollout string        `json:"rollout,omitempty"`
	Run     int           `json:"run,omitempty"`
	Stage   string        `json:"stage,omitempty"`
	State   plan.JobState `json:"state,omitempty"`
	// ReasonCode and Reason say what it waits for, and Until when that ends if that is certain.
	ReasonCode plan.ReasonCode `json:"reasonCode,omitempty"`
	Reason     string          `json:"reason"`
	Until      time.Time       `json:"until,omitzero"`
	// Zone is the abbreviation of Until's time zone, which for a window is the cluster's.
	Zone string `json:"zone,omitempty"`
	plan.Expectation
}

// Forecast describes each unfinished job of a rollout's live run, and when the run
// is expected to end. A rollout with no planned, live run has neither.
func (s *Store) Forecast(ctx context.Context, rollout string) (jobs []JobForecast, end time.Time, err error) {
	return s.ForecastJobs(ctx, rollout, nil)
}

// ForecastJobs is Forecast for the jobs with some ids, or for all if that is nil.
// A part of a run cannot be simulated, so with ids the jobs have times only if a scheduler keeps the run's forecast.
func (s *Store) ForecastJobs(ctx context.Context, rollout string, ids []int64) (jobs []JobForecast, end time.Time, err error) {
	err = s.withPlannedRun(ctx, rollout, func(tx pgx.Tx, run LiveRun) error {
		jobs, _, end, err = s.forecastRun(ctx, tx, run, ids)
		return err
	})
	return jobs, end, err
}

// forecastRun describes each unfinished job. The rows that they were read from are in the same order.
func (s *Store) forecastRun(ctx context.Context, tx pgx.Tx, run LiveRun, ids []int64) (jobs []JobForecast, rows []unfinishedJobRow, end time.Time, err error) {
	world, rows, err := s.unfinishedJobs(ctx, tx, run, jobChoice{ids: ids})
	if err != nil {
		return nil, nil, end, err
	}
	expected, isKept, err := keptExpectations(ctx, tx, run, rows)
	if !isKept && ids == nil {
		expected = expect(run, world, rows)
	}
	return describeJobs(run, world, rows, expected.Jobs), rows, expected.End, err
}

// withPlannedRun calls read in a snapshot, unless the rollout has no planned, live run.
func (s *Store) withPlannedRun(ctx context.Context, rollout string, read func(pgx.Tx, LiveRun) error) error {
	return s.snapshot(ctx, func(tx pgx.Tx) error {
		runs, err := loadLiveRuns(ctx, tx, []string{rollout})
		if err != nil || len(runs) == 0 || len(runs[0].Stages) == 0 {
			return err
		}
		if runs[0].Unreadable != nil {
			return runs[0].Unreadable
		}
		return read(tx, runs[0])
	})
}

// jobChoice limits a run's jobs to that of one cluster, or to some ids. Its zero value takes all.
type jobChoice struct {
	cluster string
	ids     []int64
}

func (s *Store) unfinishedJobs(ctx context.Context, tx pgx.Tx, run LiveRun, choice jobChoice) (plan.World, []unfinishedJobRow, error) {
	world, err := s.world(ctx, tx, run)
	if err != nil {
		return world, nil, err
	}
	// Only a simulation needs the durations, and it needs all the jobs too.
	if choice.cluster == "" && choice.ids == nil {
		world.Durations, err = loadDurations(ctx, tx)
		if err != nil {
			return world, nil, err
		}
	}
	// The statement is planned anew, because the best plan for one cluster is not that for all.
	rows, err := collect(ctx, tx, pgx.RowToStructByNameLax[unfinishedJobRow], selectUnfinishedJobsSQL, pgx.QueryExecModeCacheDescribe, run.ID, choice.cluster, choice.ids)
	return world, rows, err
}

const selectUnfinishedJobsSQL = `
select j.id as job, coalesce(j.stage_name, '') as stage_name, j.revision, j.postponed_until, j.stranded,
       j.cluster, j.state, j.reason_code, j.reason, j.hub_uid || '/' || j.cluster_uid as lock,
       j.source, j.labels, j.change, j.drifted, j.stage, j.rank, j.slot as under_way,
       j.planned_steps as steps, j.step_kinds, j.asleep_until,
       case when j.started then array(select name from refit.steps where job_id = j.id and outcome = 'done') end as done,
       coalesce(open.name, case when j.state = 'pending' then j.next_step else '' end) as step,
       open.started_at as step_started_at, open.deadline as step_deadline,
       coalesce((select r.rollout
                 from refit.jobs holder
                 join refit.runs r on r.id = holder.run_id
                 where holder.locked and holder.hub_uid = j.hub_uid and holder.cluster_uid = j.cluster_uid
                   and holder.id <> j.id), '') as holder,
       coalesce((select obstacle from refit.check_states where job_id = j.id and phase = 'ahead'), '') as check_obstacle
from refit.jobs j
left join lateral (select * from refit.steps where job_id = j.id and finished_at is null and j.started limit 1) open on true
where j.run_id = $1 and j.finished_at is null and not j.replaced and ($2 = '' or j.cluster = $2) and ($3::bigint[] is null or j.id = any($3))
order by j.position`

type unfinishedJobRow struct {
	plan.UnfinishedJob
	Cluster, Holder, CheckObstacle           string
	State                                    plan.JobState
	ReasonCode                               plan.ReasonCode
	Reason                                   string
	Done                                     []string
	AsleepUntil, StepStartedAt, StepDeadline *time.Time
}

func (row unfinishedJobRow) status() plan.JobStatus {
	job := row.UnfinishedJob
	job.Since = orZero(row.StepStartedAt).UTC()
	job.Steps = slices.DeleteFunc(job.Steps, func(step string) bool { return slices.Contains(row.Done, step) })
	return plan.JobStatus{
		UnfinishedJob: job,
		State:         row.State,
		Reason:        plan.Reason{Code: row.ReasonCode, Message: row.Reason},
		Holder:        row.Holder,
		CheckObstacle: row.CheckObstacle,
		Deadline:      orZero(row.StepDeadline).UTC(),
		RetryAt:       orZero(row.AsleepUntil).UTC(),
	}
}

// expect simulates the rest of a run. Nothing is expected of one that is ending.
func expect(run LiveRun, world plan.World, rows []unfinishedJobRow) plan.RunForecast {
	if run.State != plan.RunRunning {
		return plan.RunForecast{Jobs: make([]plan.Expectation, len(rows))}
	}
	unfinished := convertEach(rows, func(row unfinishedJobRow) plan.UnfinishedJob { return row.status().UnfinishedJob })
	return plan.Forecast(run.Run, world, unfinished, run.Now)
}

func describeJobs(run LiveRun, world plan.World, rows []unfinishedJobRow, expected []plan.Expectation) (jobs []JobForecast) {
	world.Calendar = world.Calendar.Cached()
	jobs = slices.Grow(jobs, len(rows))
	for i, row := range rows {
		reason, until := plan.Why(run.Run, row.status(), world, run.Now)
		job := JobForecast{Rollout: run.Rollout, Run: run.Number, Cluster: row.Cluster, Stage: run.Stages[row.Stage].Name,
			State: row.State, ReasonCode: reason.Code, Reason: reason.Message, Until: until, Expectation: expected[i].Given(reason.Code, run.Now)}
		// Whatever it waits for itself, a job has no time while the run needs a person before its stage.
		if row.State == plan.Pending && (run.Paused != "" || run.awaitsApproval && row.Stage > run.Opened) {
			job.Expectation = plan.Expectation{}
		}
		if !until.IsZero() {
			job.Zone, _ = until.Zone()
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// ExpectedEnd is the end that Forecast gives. For a large run it comes from the scheduler's last forecast.
func (s *Store) ExpectedEnd(ctx context.Context, rollout string) (end time.Time, err error) {
	err = s.withPlannedRun(ctx, rollout, func(tx pgx.Tx, run LiveRun) error {
		kept, isKept, err := keptForecast(ctx, tx, run, 0)
		if isKept || err != nil {
			end = orZero(kept.RunEnds)
			return err
		}
		world, rows, err := s.unfinishedJobs(ctx, tx, run, jobChoice{})
		end = expect(run, world, rows).End
		return err
	})
	return end, err
}

// ClusterForecasts describes a cluster's job in each live run that has work left for it.
func (s *Store) ClusterForecasts(ctx context.Context, cluster ClusterSummary) ([]JobForecast, error) {
	var own []JobForecast
	for _, rollout := range cluster.Live {
		err := s.withPlannedRun(ctx, rollout, func(tx pgx.Tx, run LiveRun) error {
			jobs, err := s.forecastCluster(ctx, tx, run, cluster.Cluster)
			own = append(own, jobs...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return own, nil
}

func (s *Store) forecastCluster(ctx context.Context, tx pgx.Tx, run LiveRun, cluster string) ([]JobForecast, error) {
	world, rows, err := s.unfinishedJobs(ctx, tx, run, jobChoice{cluster: cluster})
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	kept, isKept, err := keptForecast(ctx, tx, run, rows[0].Job)
	if isKept || err != nil {
		return describeJobs(run, world, rows, []plan.Expectation{{Start: orZero(kept.Starts), End: orZero(kept.Ends)}}), err
	}
	world, all, err := s.unfinishedJobs(ctx, tx, run, jobChoice{})
	if err != nil {
		return nil, err
	}
	own := slices.IndexFunc(all, func(row unfinishedJobRow) bool { return row.Cluster == cluster })
	return describeJobs(run, world, rows, expect(run, world, all).Jobs[own:]), nil
}
