package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/refit-fleet/refit/internal/calendar"
	"github.com/refit-fleet/refit/internal/plan"
)

// GateResult is the gate's answer. Its times are by the caller's clock.
type GateResult struct {
	// Closed says why the job may not write now; empty if it may. Code goes with it.
	Closed string
	Code   plan.ReasonCode
	// Halt is set if the run is ending early.
	Halt *StoppingRun
	// Outdated is set if the job's run has been steered. The caller must use RefreshJob, and decide again.
	Outdated bool
	// NeedsContent is set if the step is under an approval, and the caller must ask again with its Content.
	NeedsContent bool
	// Deadline is when the step times out.
	Deadline time.Time
	// Closes is when the calendar would no longer let it start; zero for never.
	Closes time.Time
}

var errGateChanged = errors.New("what the gate read has changed")

// GateStep is the write that a job wants to make.
type GateStep struct {
	// Name is empty for a job that only applies actions.
	Name string
	// Labels are the cluster's, as they are now.
	Labels map[string]string
	// Content is a digest of what the step delivers, or empty if its name says it all. It is nil until it has been read.
	Content *string
}

// Gate is PassGate for a step whose name says all that it does.
func (s *Store) Gate(ctx context.Context, job Job, step string, labels map[string]string) (GateResult, error) {
	return s.PassGate(ctx, job, GateStep{Name: step, Labels: labels, Content: new("")})
}

// PassGate says whether a job may write, by the run, the Rules and the calendar as they are at
// this moment and the labels that the cluster has now. If so, it records the step
// with its deadline; a step that is open already keeps the one that it has. A
// job that only applies actions names no step.
//
// It reads the facts, asks the calendar, and then records the step only if the
// facts still hold. If they do not, it starts again.
func (s *Store) PassGate(ctx context.Context, job Job, step GateStep) (GateResult, error) {
	step.Labels = labelsOrEmpty(step.Labels)
	for {
		result, err := s.tryGate(ctx, job, step)
		if !errors.Is(err, errGateChanged) {
			return result, err
		}
	}
}

var selectGateFacts = batchedStatement{readOnly: true, sql: `
select calls.caller, refit.now() as now, r.state as run_state, r.id as run, r.withdraw, r.reason,
       (select paused from refit.installation) as by_installation,
       (select paused from refit.rollouts where name = r.rollout) is true as by_command,
       (r.settings ->> 'paused')::boolean is true as by_document,
       (select calendar::text from refit.installation) as calendar_revision,
       (select name <> calls.step from refit.steps where job_id = j.id and finished_at is null) is true as other_step_open,
       r.steered, r.approval_stage, coalesce(j.stage_name, '') as stage_name, j.revision, j.postponed_until,
       case when r.steered > 0 or r.approval_stage <> '' then
           (select jsonb_agg(approval order by id) from refit.standing_approvals where run_id = r.id) end as approvals,
       calls.step = '' or j.planned_steps ? calls.step as is_planned,
       coalesce(r.content ->> (j.source || '/' || calls.step), j.content ->> calls.step, '') as planned_content
from unnest($1::bigint[], $2::int[], $3::text[]) with ordinality calls (id, fence, step, caller)
join refit.jobs j on j.id = calls.id and j.fence = calls.fence
  and j.state || '' = 'running' and j.worker_id = any(array(select id from refit.workers where expires_at > now()))
join refit.runs r on r.id = j.run_id`}

type gateFacts struct {
	callerColumn
	StoppingRun
	plan.PauseSwitches
	Now                      time.Time
	RunState                 plan.RunState
	CalendarRevision         string
	OtherStepOpen            bool
	Steered                  int
	ApprovalStage, StageName string
	Revision                 int
	PostponedUntil           *time.Time
	Approvals                []plan.Approval
	IsPlanned                bool
	PlannedContent           string
}

// Admission must judge by what the gate has just seen, or it would admit the job again at once.
var recordClosedGates = batchedStatement{sql: `
update refit.jobs j
set labels = calls.labels, next_step = calls.step,
    step_kinds = j.step_kinds || jsonb_build_object(calls.step, calls.kind)
from unnest($1::bigint[], $2::int[], $3::jsonb[], $4::text[], $5::text[]) with ordinality calls (id, fence, labels, step, kind, caller)
where j.id = calls.id and j.fence = calls.fence
  and j.state || '' = 'running' and j.worker_id = any(array(select id from refit.workers where expires_at > now()))
returning calls.caller`}

var withdrawSteps = batchedStatement{sql: `
with held as (
    select calls.*
    from unnest($1::bigint[], $2::int[]) with ordinality calls (id, fence, caller)
    join refit.jobs j on j.id = calls.id and j.fence = calls.fence
      and j.state || '' = 'running' and j.worker_id = any(array(select id from refit.workers where expires_at > now()))
), step as (
    update refit.steps
    set outcome = 'withdrawn', finished_at = refit.now()
    from held
    where job_id = held.id and coalesce(finished_at, 'infinity') = 'infinity'
)
select caller from held`}

func (s *Store) tryGate(ctx context.Context, job Job, next GateStep) (GateResult, error) {
	step := next.Name
	askedAt := time.Now()
	facts, err := callBatched[gateFacts](ctx, s.batcher, selectGateFacts, job.ID, job.Fence, step)
	if err != nil {
		return GateResult{}, err
	}
	if facts.RunState != plan.RunRunning {
		return GateResult{Code: plan.ReasonRunEnded, Closed: "the run is ending", Halt: &facts.StoppingRun}, nil
	}
	if facts.Steered != job.Steered {
		return GateResult{Outdated: true, Closed: "the run has been steered"}, nil
	}
	if paused := facts.Describe(job.Rollout); paused != "" {
		return GateResult{Code: plan.ReasonPaused, Closed: paused}, nil
	}
	world, err := s.calendarAt(ctx, s.pool, facts.CalendarRevision)
	if err != nil {
		return GateResult{}, err
	}
	candidate := plan.Candidate{Source: job.Cluster.Source, Labels: next.Labels, Change: plan.Change(job.Goal), Drifted: step != "", Step: step,
		StepKinds: job.StepKinds, StageName: facts.StageName, Revision: facts.Revision, PostponedUntil: facts.PostponedUntil}
	closed := func(code plan.ReasonCode, message string) (GateResult, error) {
		err := s.changeJob(ctx, recordClosedGates, job.Hold, next.Labels, step, job.StepKinds.Of(step))
		return GateResult{Code: code, Closed: message}, err
	}
	run := plan.Run{Rollout: job.Rollout, Spec: job.Spec, Approvals: facts.Approvals, ApprovalStage: facts.ApprovalStage}
	permit := world.Permit(run, candidate, facts.Now)
	if permit.Refusal.Code != "" {
		return closed(permit.Refusal.Code, permit.Refusal.Message)
	}
	verdict := world.Ask(job.Rollout, job.Spec, candidate, facts.Now)
	if verdict.Closed != "" {
		return closed(plan.ReasonCalendarClosed, verdict.Closed)
	}
	if len(permit.Approvals) > 0 {
		if next.Content == nil && facts.PlannedContent != "" {
			return GateResult{NeedsContent: true, Closed: "the step's content is not known"}, nil
		}
		if err := s.compareWithPlan(ctx, job, next, facts); err != nil {
			return GateResult{}, err
		}
	}
	if facts.OtherStepOpen {
		if err := s.changeJob(ctx, withdrawSteps, job.Hold); err != nil {
			return GateResult{}, err
		}
	}
	deadline, err := s.openStep(ctx, job, candidate, facts, verdict, permit)
	if err != nil {
		return GateResult{}, err
	}
	// The database's times are moved onto the caller's clock, erring on the early side.
	result := GateResult{Deadline: askedAt.Add(deadline.Sub(facts.Now))}
	if !verdict.Ends.IsZero() {
		result.Closes = askedAt.Add(verdict.Ends.Sub(facts.Now))
	}
	if expires := askedAt.Add(permit.Ends.Sub(facts.Now)); !permit.Ends.IsZero() && (result.Closes.IsZero() || expires.Before(result.Closes)) {
		result.Closes = expires
	}
	return result, nil
}

// compareWithPlan returns errGateChanged, once it has recorded the change, if the approvals did not show this step.
func (s *Store) compareWithPlan(ctx context.Context, job Job, next GateStep, facts gateFacts) error {
	content := orZero(next.Content)
	switch {
	case !facts.IsPlanned:
		return cmp.Or(s.recordUnplannedStep(ctx, job, next.Name), errGateChanged)
	case content != "" && facts.PlannedContent != "" && content != facts.PlannedContent:
		return cmp.Or(s.recordEditedContent(ctx, job, next.Name, content), errGateChanged)
	}
	return nil
}

// openSteps changes nothing unless the run is still running, and neither paused nor steered, the
// calendar has the same revision, and its answer is less than five seconds old.
// The update of an open step changes no value; it is there to return the deadline.
var openSteps = batchedStatement{sql: `
with allowed as (
    update refit.jobs j
    set started = j.started or calls.step <> '', started_at = coalesce(j.started_at, calls.at),
        unready_at = null, reason_code = '', reason = '', labels = calls.labels
    from unnest($1::bigint[], $2::int[], $3::text[], $4::timestamptz[], $5::jsonb[], $6::text[], $7::text[],
                $8::timestamptz[], $9::text[], $10::timestamptz[], $11::timestamptz[], $12::text[], $13::int[], $14::text[], $15::text[])
         with ordinality calls (id, fence, revision, at, labels, step, kind,
                                deadline, window_name, opened, closes, override, steered, rules, approvals, caller),
         refit.runs r
    where j.id = calls.id and j.fence = calls.fence
      and j.state || '' = 'running' and j.worker_id = any(array(select id from refit.workers where expires_at > now()))
      and r.id = j.run_id and r.state = 'running' and r.steered = calls.steered
      and not (select paused from refit.installation)
      and (select paused from refit.rollouts where name = r.rollout) is not true
      and (r.settings ->> 'paused')::boolean is not true
      and (select calendar::text from refit.installation) = calls.revision
      and refit.now() < calls.at + interval '5s'
    returning calls.*, j.source, least(j.deadline, calls.deadline) as ends
), step as (
    insert into refit.steps (job_id, source, name, kind, started_at, deadline,
                             window_name, window_opened, window_closes, override_reason, rules, approvals)
    select id, source, step, kind, at, ends, nullif(window_name, ''), opened, closes, nullif(override, ''),
           nullif(rules, 'null')::jsonb, nullif(approvals, 'null')::jsonb
    from allowed
    where step <> ''
    on conflict (job_id) where finished_at is null do update set name = excluded.name
    returning job_id, deadline
)
select caller, coalesce(step.deadline, at) as deadline
from allowed
full join step on job_id = id`}

type openedStep struct {
	callerColumn
	Deadline time.Time
}

// openStep records that a job passed the gate, and returns its step's deadline by the database's clock.
func (s *Store) openStep(ctx context.Context, job Job, next plan.Candidate, facts gateFacts, verdict calendar.Verdict, permit plan.Permit) (time.Time, error) {
	opened, err := callBatched[openedStep](ctx, s.batcher, openSteps, job.ID, job.Fence, facts.CalendarRevision, facts.Now,
		next.Labels, next.Step, next.StepKinds.Of(next.Step), facts.Now.Add(job.Spec.Strategy.StepTimeout.Std()),
		verdict.Window, orNil(verdict.Opens), orNil(verdict.Closes), verdict.Overridden, facts.Steered, jsonText(permit.Rules), jsonText(permit.Approvals))
	if errors.Is(err, ErrLost) {
		// If it is the lease that was lost, the next reading of the facts says so.
		return time.Time{}, errGateChanged
	}
	return opened.Deadline, err
}
