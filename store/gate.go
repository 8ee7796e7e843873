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

var (
	look = holders("step text") + `
	select a.seat, r.id, r.withdraw, r.reason, r.state = 'running', ` + pausedBy + `, (select calendar::text from refit.installation), refit.now(),
	       (select name <> a.step from refit.steps where job_id = t.id and finished_at is null) is true
	from a, refit.jobs t join refit.runs r on r.id = t.run_id where ` + heldByRider

	// pass commits only if all that the calendar's answer rested on still holds: its revision, and nearly its time.
	pass = holders("revision text", "at timestamptz", "step text", "labels jsonb", "kind text", "deadline timestamptz",
		"window_name text", "opened timestamptz", "closes timestamptz", "override text") + `,
	passed as (
		update refit.jobs t set started = started or a.step <> '', started_at = coalesce(t.started_at, a.at), unready_at = null, reason = '', labels = a.labels
		from a, refit.runs r where r.id = t.run_id and ` + heldByRider + ` and r.state = 'running' and ` + pausedBy + ` = ''
		  and (select calendar::text from refit.installation) = a.revision and refit.now() < a.at + interval '5s'
		returning a.*, t.source, least(t.deadline, a.deadline) as ends),
	step as (
		insert into refit.steps (job_id, source, name, kind, started_at, deadline, window_name, window_opened, window_closes, override_reason)
		select id, source, step, kind, at, ends, nullif(window_name, ''), opened, closes, nullif(override, '') from passed where step <> ''
		on conflict (job_id) where finished_at is null do update set name = excluded.name
		returning job_id, deadline)
	select seat, coalesce(step.deadline, at) from passed full join step on job_id = id`

	noteClosed   = jobChange(`labels = a.labels, next_step = a.step`, "", "labels jsonb", "step text")
	withdrawStep = stepChange(`outcome = 'withdrawn', finished_at = refit.now()`)
)

// tryGate returns pgx.ErrNoRows if something changed between its look and its write.
func (s *Store) tryGate(ctx context.Context, job Job, step string, labels map[string]string) (passage Passage, err error) {
	var halt Halt
	var live, otherStep bool
	var revision string
	var now time.Time
	asked := time.Now()
	if err := s.together(ctx, look, []any{job.ID, job.Fence, step},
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
		return Passage{Closed: verdict.Closed}, s.change(ctx, noteClosed, job.Hold, labels, step)
	}
	if otherStep {
		if err := s.change(ctx, withdrawStep, job.Hold); err != nil {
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
