package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
)

// Passage is the gate's answer. Its times are by the caller's clock.
type Passage struct {
	// Closed says why the job may not write now; empty if it may.
	Closed string
	// Halt is set if the run is ending early.
	Halt *Halt
	// Deadline is when the step times out.
	Deadline time.Time
	// Closes is when the calendar would no longer let it start; zero for never.
	Closes time.Time
}

// Gate says whether a job may write, by the run and the calendar as they are at
// this moment and the labels that the cluster has now. If so, it records the step
// with its deadline; a step that is open already keeps the one that it has. A
// job that only applies actions names no step.
func (s *Store) Gate(ctx context.Context, job Job, step string, labels map[string]string) (Passage, error) {
	for {
		if passage, err := s.tryGate(ctx, job, step, labelsOrEmpty(labels)); !errors.Is(err, pgx.ErrNoRows) {
			return passage, err
		}
	}
}

// pass commits only if all that the calendar's answer rested on still holds. $3 is its revision, and $4 its time.
const pass = `
	with passed as (
		update refit.jobs t set started = started or $5 <> '', started_at = coalesce(t.started_at, $4), unready_at = null, reason = '', labels = $6
		from refit.runs r where r.id = t.run_id and ` + held + ` and r.state = 'running' and ` + pausedBy + ` = ''
		  and (select calendar::text from refit.installation) = $3 and refit.now() < $4::timestamptz + interval '5s'
		returning t.id, t.source, t.deadline),
	step as (
		insert into refit.steps (job_id, source, name, kind, started_at, deadline, window_name, window_opened, window_closes, override_reason)
		select id, source, $5, $7, $4, least(deadline, $8), nullif($9, ''), $10, $11, nullif($12, '') from passed where $5 <> ''
		on conflict (job_id) where finished_at is null do update set name = excluded.name
		returning deadline)
	select coalesce((select deadline from step), $4) from passed`

// tryGate returns pgx.ErrNoRows if something changed between its look and its write.
func (s *Store) tryGate(ctx context.Context, job Job, step string, labels map[string]string) (passage Passage, err error) {
	var halt Halt
	var live, otherStep bool
	var revision string
	var now time.Time
	asked := time.Now()
	if err := s.together(ctx, `
		select r.id, r.withdraw, r.reason, r.state = 'running', `+pausedBy+`, (select calendar::text from refit.installation), refit.now(),
		       exists (select from refit.steps where job_id = t.id and finished_at is null and name <> $3)
		from refit.jobs t join refit.runs r on r.id = t.run_id where `+held, []any{job.ID, job.Fence, step},
		&halt.Run, &halt.Withdraw, &halt.Reason, &live, &passage.Closed, &revision, &now, &otherStep); err != nil {
		return Passage{}, orElse(err, ErrLost)
	}
	if !live {
		return Passage{Closed: "the run is ending", Halt: &halt}, nil
	} else if passage.Closed != "" {
		return passage, nil
	}
	world, err := s.calendarAt(ctx, s.pool, revision)
	if err != nil {
		return Passage{}, err
	}
	verdict := world.Ask(job.Rollout, job.Spec, plan.Candidate{Source: job.Cluster.Source, Labels: labels, Change: plan.Change(job.Goal), Drifted: step != "", Step: step}, now)
	if verdict.Closed != "" {
		// Admission must judge by what the gate has just seen, or it would release the job again at once.
		return Passage{Closed: verdict.Closed}, s.changeJob(ctx, job.Hold, `labels = $3, next_step = $4`, "", labels, step)
	}
	if otherStep {
		if err := s.changeStep(ctx, job.Hold, `outcome = 'withdrawn', finished_at = refit.now()`); err != nil {
			return Passage{}, err
		}
	}
	var deadline time.Time
	err = s.together(ctx, pass, []any{job.ID, job.Fence, revision, now, step, labels, plan.StepKind(step), now.Add(job.Spec.Strategy.StepTimeout.Std()),
		verdict.Window, orNil(verdict.Opens), orNil(verdict.Closes), verdict.Overridden}, &deadline)
	if passage.Deadline = asked.Add(deadline.Sub(now)); !verdict.Ends.IsZero() {
		passage.Closes = asked.Add(verdict.Ends.Sub(now))
	}
	return passage, err
}

func orNil(at time.Time) *time.Time {
	if at.IsZero() {
		return nil
	}
	return &at
}
