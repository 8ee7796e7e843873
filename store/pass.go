package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
)

const (
	// analyzeFrom is the size of run that would suffer from query plans made for a
	// small table, until autovacuum got round to it.
	analyzeFrom = 200
	// quotedReasonLength is how many characters of a run's reason each cancelled job repeats.
	quotedReasonLength = 200
)

// Pass is one scheduling pass: a transaction under the admission lock. Only one is
// open at a time, so nothing is admitted between what it counts and what it decides.
type Pass struct {
	tx    pgx.Tx
	store *Store
}

// Schedule runs work as one pass.
func (s *Store) Schedule(ctx context.Context, work func(*Pass) error) error {
	return s.exclusively(ctx, func(tx pgx.Tx) error { return work(&Pass{tx, s}) })
}

// Isolate runs work in a savepoint. If work fails, its changes are undone and its
// error is returned as failure, and the pass can go on. If err is set, it cannot.
func (p *Pass) Isolate(ctx context.Context, work func() error) (failure, err error) {
	savepoint, err := p.tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	failure = work()
	if failure == nil {
		return nil, savepoint.Commit(ctx)
	}
	if err := savepoint.Rollback(ctx); err != nil {
		return nil, errors.Join(failure, err)
	}
	return failure, nil
}

// LiveRuns lists the live runs of the given rollouts, or of all if that is nil, oldest first.
// Their specs are shared between calls, and must not be changed.
func (p *Pass) LiveRuns(ctx context.Context, rollouts []string) ([]LiveRun, error) {
	return p.store.cachedLiveRuns(ctx, p.tx, rollouts)
}

// SetSchedulingError records why a run cannot be advanced or, with nil, that it can again.
func (p *Pass) SetSchedulingError(ctx context.Context, run LiveRun, failure error) error {
	var message string
	if failure != nil {
		message = clean(failure.Error())
	}
	if message == run.SchedulingError {
		return nil
	}
	_, err := p.tx.Exec(ctx, `update refit.runs set scheduling_error = $2 where id = $1 and finished_at is null`, run.ID, message)
	return err
}

// A run collects every reason that it is given, and keeps the code of the first.
const updateRunStateSQL = `
update refit.runs
set state = $2, outcome = nullif($3, ''), withdraw = withdraw or $4, scheduling_error = '',
    reason_code = coalesce(nullif(reason_code, ''), $5),
    reason = concat_ws('; ', nullif(reason, ''), nullif($6, '')),
    finished_at = case when $7 then refit.now() end,
    final_counts = case when $7 then refit.job_counts(id) end
where id = $1`

func (p *Pass) setRunState(ctx context.Context, run LiveRun, next plan.RunState, decision plan.Decision) error {
	if !run.State.CanBecome(next) {
		return fmt.Errorf("a run cannot go from %s to %s", run.State, next)
	}
	_, err := p.tx.Exec(ctx, updateRunStateSQL, run.ID, next, decision.Outcome, decision.Withdraw, decision.Code, clean(decision.Reason), next.Final())
	return err
}

const insertSurveysSQL = `
insert into refit.tasks (kind, source, run_id)
select 'survey', unnest($2::text[]), $1`

// SendSurveys queues one survey for each of a run's sources.
func (p *Pass) SendSurveys(ctx context.Context, run LiveRun) error {
	_, err := p.tx.Exec(ctx, insertSurveysSQL, run.ID, run.Spec.Sources)
	return err
}

const selectSurveyedJobsSQL = `
select source, namespace, name, cluster_uid as uid, labels, goal, planned_steps as steps, content, drifted
from refit.jobs
where run_id = $1`

// Surveyed returns what a run's surveys found, and whether the run is a retry.
func (p *Pass) Surveyed(ctx context.Context, run LiveRun) (entries []plan.Entry, retry bool, err error) {
	retry, err = collectOne(ctx, p.tx, pgx.RowTo[bool], `select retry_of is not null from refit.runs where id = $1`, run.ID)
	if err != nil {
		return nil, false, err
	}
	entries, err = collect(ctx, p.tx, pgx.RowToStructByNameLax[plan.Entry], selectSurveyedJobsSQL, run.ID)
	return entries, retry, err
}

// placeJobsSQL also ends the jobs to which their survey gave a verdict.
const placeJobsSQL = `
update refit.jobs j
set stage = placed.stage, stage_name = placed.name, position = placed.position,
    state = coalesce(verdict, 'pending'),
    finished_at = case when verdict is not null then refit.now() end
from unnest($2::text[], $3::int[], $4::text[]) with ordinality placed (cluster, stage, name, position)
where j.run_id = $1 and j.cluster = placed.cluster`

// analyzeJobsSQL must name each column that a partial index tests, or the planner passes that index over.
const analyzeJobsSQL = `
analyze (skip_locked) refit.jobs (run_id, state, stage, verdict, locked, batch, drifted, rank, asleep_until, started,
                                  skip_reason, postponed_until, replaced)`

// Start gives each job its stage and place, ends those that need no worker, and
// sets the run running.
func (p *Pass) Start(ctx context.Context, run LiveRun, layout plan.Layout) error {
	_, err := p.tx.Exec(ctx, `update refit.runs set stages = $2, plan_digest = $3, released_digest = $4 where id = $1`,
		run.ID, layout.Stages, layout.PlanDigest(run.Spec), layout.Digest())
	if err != nil {
		return err
	}
	if err := p.setRunState(ctx, run, plan.RunRunning, plan.Decision{}); err != nil {
		return err
	}
	var clusters, stageNames []string
	var stages []int
	for _, entry := range layout.Entries {
		clusters = append(clusters, entry.ID())
		stages = append(stages, entry.Stage)
		stageNames = append(stageNames, layout.Stages[entry.Stage].Name)
	}
	_, err = p.tx.Exec(ctx, placeJobsSQL, run.ID, clusters, stages, stageNames)
	if err == nil && len(clusters) >= analyzeFrom {
		_, err = p.tx.Exec(ctx, analyzeJobsSQL)
	}
	return err
}

// Stop ends a run early.
func (p *Pass) Stop(ctx context.Context, run LiveRun, decision plan.Decision) error {
	return p.setRunState(ctx, run, plan.RunStopping, decision)
}

// cancelJobsSQL skips a job that a worker is claiming at this moment. That worker
// finds the run stopping, and cancels the job itself.
const cancelJobsSQL = `
with withdrawing as (
    update refit.runs set withdraw = true where id = $1 and $2 and not withdraw
    returning id
), requeued as (
    update refit.jobs set state = 'queued' where run_id = $1 and state = 'pending' and started
    returning id
), cancelled as (
    update refit.jobs
    set state = 'cancelled', verdict = 'cancelled', slot = false, locked = false, batch = null,
        finished_at = refit.now(), reason_code = $3, reason = $4
    where id = any(array(
        select id from refit.jobs
        where run_id = $1 and not started and (state = 'pending' or state = 'queued' and verdict is null)
        for no key update skip locked))
    returning id
)
select exists (select from withdrawing) or exists (select from requeued) or exists (select from cancelled)`

// CancelJobs cancels a stopping run's jobs that never started, and sends those that
// did to a worker once more. It reports whether it changed anything.
func (p *Pass) CancelJobs(ctx context.Context, run LiveRun, withdraw bool) (changed bool, err error) {
	quoted := run.Ending.Message
	if runes := []rune(quoted); len(runes) > quotedReasonLength {
		quoted = string(runes[:quotedReasonLength]) + shortenMark
	}
	return collectOne(ctx, p.tx, pgx.RowTo[bool], cancelJobsSQL, run.ID, withdraw, plan.ReasonRunEnded, plan.RunEndedFirst(quoted))
}

const dropSurveysSQL = `
update refit.tasks
set state = 'done', fault = ''
where run_id = $1 and kind = 'survey' and state <> 'done'`

// DropSurveys ends the surveys of a run that has stopped. A survey that is
// committing its jobs is waited for, so that they are seen and cancelled.
func (p *Pass) DropSurveys(ctx context.Context, run LiveRun) error {
	_, err := p.tx.Exec(ctx, dropSurveysSQL, run.ID)
	return err
}

const insertCleanupsSQL = `
insert into refit.tasks (kind, source, run_id)
select 'cleanup', named.source, $1
from unnest($2::text[]) named (source)
where exists (select from refit.ledger where run_id = $1 and source = named.source and deleted_at is null)
   or exists (select from refit.jobs where run_id = $1 and source = named.source and started)`

// Clean queues a cleanup for each source that the run may have written to.
func (p *Pass) Clean(ctx context.Context, run LiveRun, decision plan.Decision) error {
	if err := p.setRunState(ctx, run, plan.RunCleaning, decision); err != nil {
		return err
	}
	_, err := p.tx.Exec(ctx, insertCleanupsSQL, run.ID, run.Spec.Sources)
	return err
}

const selectCleanupFaultsSQL = `
select fault from refit.tasks
where run_id = $1 and kind = 'cleanup' and fault <> ''
order by id`

// End gives a run its final state, with whatever its cleanups could not do.
func (p *Pass) End(ctx context.Context, run LiveRun, decision plan.Decision) error {
	faults, err := collect(ctx, p.tx, pgx.RowTo[string], selectCleanupFaultsSQL, run.ID)
	if err != nil {
		return err
	}
	if len(faults) > 0 {
		decision.Code = plan.ReasonCleanupIncomplete
		decision.Reason = strings.Join(faults, "; ")
	}
	return p.setRunState(ctx, run, decision.Outcome, decision)
}

const openNextStageSQL = `
with run as (
    update refit.runs
    set opened = opened + 1, asked = false, approval_asked_at = null, soak = null,
        approval_stage = case when $3 then $2 else approval_stage end
    where id = $1
    returning *
)
insert into refit.events (type, rollout, run, detail)
select 'stage.opened', rollout, number, jsonb_build_object('stage', $2::text, 'plan_digest', plan_digest) from run`

// OpenStage lets the run's next stage begin.
func (p *Pass) OpenStage(ctx context.Context, run LiveRun) error {
	next := run.Stages[run.Opened+1].Name
	_, err := p.tx.Exec(ctx, openNextStageSQL, run.ID, next, run.Spec.Stage(next).ApproveBefore)
	return err
}

const askApprovalSQL = `
with run as (
    update refit.runs set asked = true, approval_asked_at = refit.now() where id = $1 returning *
)
insert into refit.events (type, rollout, run, detail)
select 'stage.awaiting_approval', rollout, number, jsonb_build_object('stage', $2::text, 'plan_digest', plan_digest) from run`

// AskApproval announces that the run's next stage waits for an approval.
func (p *Pass) AskApproval(ctx context.Context, run LiveRun) error {
	_, err := p.tx.Exec(ctx, askApprovalSQL, run.ID, run.Stages[run.Opened+1].Name)
	return err
}
