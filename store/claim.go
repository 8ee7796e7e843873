package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/messages"
)

// Job is a claimed job: all that a worker needs to take it up at any point.
type Job struct {
	Hold
	plan.Job
	RunID   int64
	Rollout string
	// Run is the run's number.
	Run   int
	Owner fleet.Owner
	// Spec lacks the run's selection, which may be as long as the fleet.
	Spec    spec.Rollout
	Cluster fleet.Ref
	Goal    fleet.Goal
	// Alone is set if its run had no other job when it was claimed.
	Alone bool
	// Tried lists every step that has passed the gate.
	Tried []string
	// BeforeDone is set once the before actions are known to have been applied.
	BeforeDone bool
	// UnreadyFor is how long its cluster has counted as not ready since its last step.
	UnreadyFor time.Duration
	// Verdict is set if an earlier holder got as far as deciding how the job ends.
	Verdict plan.JobState
	// HasChecks is set if any Check was stored when the job was claimed.
	HasChecks bool
	// Steered is how often its run had been steered when it was claimed or refreshed.
	Steered int
	// Code and Reason are the last that were recorded for the job.
	Code   plan.ReasonCode
	Reason string
}

// claimJobs takes queued jobs. The token lets a claim whose reply was lost be made
// again. The source and the kind are compared because a message from before a
// restore may name an id that now belongs to something else. The empty strings
// keep the planner from reading a partial index whole.
var claimJobs = batchedStatement{sql: `
with calls as (
    select * from unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[])
    with ordinality calls (id, source, kind, worker, token, caller)
), claimed as (
    update refit.jobs j
    set state = 'running', worker_id = calls.worker, claim = calls.token,
        fence = j.fence + (j.state = 'queued')::int
    from calls
    where j.id = calls.id and j.source || '' = calls.source and calls.kind = 'upgrade'
      and (j.state || '' = 'queued' or j.state = 'running' and j.claim = calls.token)
      and exists (
          select from refit.workers w
          where w.id = calls.worker and w.expires_at > now()
            and (w.rollouts is null or (select rollout from refit.runs where id = j.run_id) = any(w.rollouts)))
    returning calls.caller, j.*
)
select j.caller, j.fence, j.source, j.namespace, j.name, j.cluster_uid as uid, j.goal, j.step_kinds,
       j.slot, j.started, j.unready_for, coalesce(j.verdict, '') as verdict, j.reason_code, j.reason,
       r.id as run_id, r.rollout, r.number as run, r.key as run_key,
       r.settings as spec,
       r.state as run_state, r.withdraw, r.reason as run_reason, r.steered, j.skip_reason,
       exists (select from refit.documents where kind = 'Check') as has_checks,
       not exists (select from refit.jobs other where other.run_id = j.run_id and other.id <> j.id) as alone,
       coalesce(open.name, '') as open_step,
       coalesce(open.written, false) as open_step_written,
       coalesce(open.deadline - refit.now(), '0') as time_left,
       j.started and exists (select from refit.steps where job_id = j.id and (written or outcome = 'done')) as wrote,
       case when j.started then array(select name from refit.steps where job_id = j.id and outcome = 'done' order by id) end as done,
       case when j.started then array(select name from refit.steps where job_id = j.id) end as tried
from claimed j
join refit.runs r on r.id = j.run_id
left join lateral (
    select * from refit.steps where job_id = j.id and finished_at is null and j.started limit 1
) open on true`}

type claimedJobRow struct {
	callerColumn
	fleet.Ref
	Fence           int
	Goal            fleet.Goal
	StepKinds       plan.StepKinds
	Slot, Started   bool
	UnreadyFor      time.Duration
	Verdict         plan.JobState
	ReasonCode      plan.ReasonCode
	Reason          string
	RunID           int64
	Rollout, RunKey string
	Run             int
	Spec            spec.Rollout
	RunState        plan.RunState
	Withdraw        bool
	RunReason       string
	Steered         int
	SkipReason      string
	HasChecks       bool
	Alone           bool
	OpenStep        string
	OpenStepWritten bool
	TimeLeft        time.Duration
	Wrote           bool
	Done, Tried     []string
}

// ClaimJob takes a queued job under a lease. It returns ErrLost if there is
// nothing for that lease to take. Deadline is by the caller's clock.
func (s *Store) ClaimJob(ctx context.Context, sent messages.Task, lease, token string) (Job, error) {
	row, err := callBatched[claimedJobRow](ctx, s.batcher, claimJobs, sent.ID, sent.Source, string(sent.Kind), lease, token)
	if err != nil {
		return Job{}, err
	}
	job := Job{
		Steered: row.Steered,
		Hold:    Hold{ID: sent.ID, Fence: row.Fence},
		Job: plan.Job{
			HasSlot:      row.Slot,
			Started:      row.Started,
			Wrote:        row.Wrote,
			ReadyTimeout: row.Spec.Strategy.ReadyTimeout.Std(),
			Step:         row.OpenStep,
			Written:      row.OpenStepWritten,
			Deadline:     time.Now().Add(row.TimeLeft),
			StepKinds:    row.StepKinds,
			Done:         row.Done,
			Stopping:     row.RunState != plan.RunRunning,
			Withdraw:     row.Withdraw,
			StopReason:   row.RunReason,
		},
		RunID:      row.RunID,
		Rollout:    row.Rollout,
		Run:        row.Run,
		Owner:      fleet.Owner{Installation: s.installation, Run: row.RunKey},
		Spec:       row.Spec,
		Cluster:    row.Ref,
		Goal:       row.Goal,
		Alone:      row.Alone,
		Tried:      row.Tried,
		BeforeDone: row.Wrote, // the before actions go with the first step's request
		UnreadyFor: row.UnreadyFor,
		Verdict:    row.Verdict,
		HasChecks:  row.HasChecks,
		Code:       row.ReasonCode,
		Reason:     row.Reason,
	}
	job.Skip(row.SkipReason)
	return job, nil
}

// claimTaskSQL makes the same tests as claimJobs. An inventory has no run, so any lease may take it.
const claimTaskSQL = `
with claimed as (
    update refit.tasks t
    set state = 'running', worker_id = $4, claim = $5, fence = t.fence + (t.state = 'queued')::int
    where t.id = $1 and t.source = $2 and t.kind = $3
      and (t.state = 'queued' or t.state = 'running' and t.claim = $5)
      and exists (
          select from refit.workers w
          where w.id = $4 and w.expires_at > now()
            and (w.rollouts is null or t.run_id is null
                 or (select rollout from refit.runs where id = t.run_id) = any(w.rollouts)))
    returning t.*
)
select t.id, t.fence, t.source,
       coalesce(r.id, 0) as run_id, coalesce(r.rollout, '') as rollout, coalesce(r.number, 0) as run,
       jsonb_build_object('Installation', $6::text, 'Run', r.key) as owner,
       coalesce(r.spec, '{}') as spec, r.catalog, coalesce(r.retry_of, 0) as retry_of, r.scope, t.clusters
from claimed t
left join refit.runs r on r.id = t.run_id`

// ClaimTask takes a queued task under a lease. It returns ErrLost if there is nothing for that lease to take.
func (s *Store) ClaimTask(ctx context.Context, sent messages.Task, lease, token string) (Task, error) {
	task, err := collectOne(ctx, s.pool, pgx.RowToStructByNameLax[Task], claimTaskSQL, sent.ID, sent.Source, sent.Kind, lease, token, s.installation)
	return task, orElse(err, ErrLost)
}

const selectIsQueuedSQL = `
select exists (select from refit.jobs where $3 = 'upgrade' and id = $1 and source = $2 and state = 'queued')
    or exists (select from refit.tasks where kind = $3 and id = $1 and source = $2 and state = 'queued')`

// IsQueued reports whether what a message names is still waiting for a worker.
func (s *Store) IsQueued(ctx context.Context, sent messages.Task) (bool, error) {
	return collectOne(ctx, s.pool, pgx.RowTo[bool], selectIsQueuedSQL, sent.ID, sent.Source, string(sent.Kind))
}

const selectUndeliveredSQL = `
select kind, source, id
from refit.tasks
where state = 'queued' and source = any($1) and waiting_since < now() - $3::interval
  and ($2::text[] is null or run_id is null or run_id in (select id from refit.runs where rollout = any($2)))
union all (
    select 'upgrade', source, id
    from refit.jobs
    where state = 'queued' and source = any($1) and waiting_since < now() - $3::interval
      and ($2::text[] is null or run_id in (select id from refit.runs where rollout = any($2)))
    order by waiting_since
    limit $4)`

// Undelivered lists some of the work on these sources that has been queued for
// longer than age: that of the given rollouts or, if they are nil, of all.
func (s *Store) Undelivered(ctx context.Context, sources, rollouts []string, age time.Duration) ([]messages.Task, error) {
	return allByName[messages.Task](ctx, s.pool, selectUndeliveredSQL, sources, rollouts, age, outboxPage)
}
