package store

import (
	"context"
	"fmt"
	"time"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

// Job is a claimed job: all that a worker needs to take it up at any point.
type Job struct {
	Hold
	plan.Job
	RunID   int64
	Rollout string
	Run     int
	Owner   fleet.Owner
	// Spec lacks the run's selection, which may be as long as the fleet.
	Spec    spec.Rollout
	Cluster fleet.Ref
	Hub     string
	Goal    fleet.Goal
	// Tried lists every step that has passed the gate.
	Tried []string
	// BeforeDone is set once the before actions are known to have been applied.
	BeforeDone bool
	// Verdict is set if an earlier holder got as far as deciding how the job ends.
	Verdict plan.JobState
	Reason  string
}

// ClaimJob takes a queued job. It returns ErrLost if there is nothing to take.
// Deadline is by the caller's clock.
func (s *Store) ClaimJob(ctx context.Context, id int64, worker, token string) (Job, error) {
	job := Job{Hold: Hold{ID: id}, Owner: fleet.Owner{Installation: s.installation}}
	var left time.Duration
	err := s.together(ctx, `
		with taken as (update refit.jobs t set `+claimed+` where `+claimable+` returning *)
		select j.fence, r.id, r.rollout, r.number, r.key, r.spec - 'clusters' - 'selectors' - 'stages',
		       j.source, j.namespace, j.name, j.cluster_uid, j.hub_uid, j.goal,
		       j.slot, j.started, j.started and exists (select from refit.steps where job_id = j.id and written), coalesce(j.verdict, ''), j.reason,
		       coalesce(open.name, ''), coalesce(open.written, false), coalesce(open.deadline - refit.now(), '0'),
		       case when j.started then array(select name from refit.steps where job_id = j.id and outcome = 'done' order by id) end,
		       case when j.started then array(select name from refit.steps where job_id = j.id) end,
		       r.state <> 'running', r.withdraw, r.reason
		from taken j join refit.runs r on r.id = j.run_id
		left join refit.steps open on open.job_id = j.id and open.finished_at is null`, []any{id, worker, token},
		&job.Fence, &job.RunID, &job.Rollout, &job.Run, &job.Owner.Run, &job.Spec,
		&job.Cluster.Source, &job.Cluster.Namespace, &job.Cluster.Name, &job.Cluster.UID, &job.Hub, &job.Goal,
		&job.HasSlot, &job.Started, &job.BeforeDone, &job.Verdict, &job.Reason,
		&job.Step, &job.Written, &left, &job.Done, &job.Tried, &job.Stopping, &job.Withdraw, &job.StopReason)
	job.Deadline = time.Now().Add(left)
	return job, orElse(err, ErrLost)
}

// changeJob updates a held job with assignments, and its open step, if it has
// one, with stepAssignments. Their arguments start at $3.
func (s *Store) changeJob(ctx context.Context, hold Hold, assignments, stepAssignments string, args ...any) error {
	sql := `with job as (update refit.jobs t set ` + assignments + ` where ` + held + ` returning id)`
	if stepAssignments != "" {
		sql += `, step as (update refit.steps set ` + stepAssignments + ` where job_id = (select id from job) and finished_at is null)`
	}
	return orElse(s.together(ctx, sql+` select from job`, append([]any{hold.ID, hold.Fence}, args...)), ErrLost)
}

// changeStep updates a held job's open step alone, which costs far less than a new version of the job's row.
func (s *Store) changeStep(ctx context.Context, hold Hold, assignments string, args ...any) error {
	return orElse(s.together(ctx, `with job as (select id from refit.jobs t where `+held+` for share),
		step as (update refit.steps set `+assignments+` where job_id = (select id from job) and finished_at is null) select from job`,
		append([]any{hold.ID, hold.Fence}, args...)), ErrLost)
}

// NoteWritten records that the open step's request, and with it the before
// actions, reached the hub.
func (s *Store) NoteWritten(ctx context.Context, hold Hold) error {
	return s.changeStep(ctx, hold, `written = true`)
}

// NoteWaiting records what a job is waiting for.
func (s *Store) NoteWaiting(ctx context.Context, hold Hold, reason string) error {
	return s.changeJob(ctx, hold, `reason = $3`, "", clean(reason))
}

// CloseStep records that the open step was seen through.
func (s *Store) CloseStep(ctx context.Context, hold Hold, detail string) error {
	return s.changeJob(ctx, hold, `reason = ''`, `outcome = 'done', detail = $3, finished_at = refit.now()`, clean(detail))
}

// Conclude records how a job will end, and closes its open step.
func (s *Store) Conclude(ctx context.Context, hold Hold, verdict plan.JobState, reason string, seen fleet.Observation) error {
	return s.changeJob(ctx, hold, `verdict = $3, reason = $4, to_version = coalesce(nullif(to_version, ''), $5)`,
		`outcome = case when $3 = 'upgraded' then 'done' else $3 end, detail = $6, finished_at = refit.now()`,
		verdict, clean(reason), clean(seen.Cluster.Version), clean(seen.Detail))
}

// Finish ends a job whose last write is made, and frees its slot and its cluster.
func (s *Store) Finish(ctx context.Context, hold Hold, state plan.JobState, reason string) error {
	if !plan.Running.CanBecome(state) || !state.Final() {
		return fmt.Errorf("a running job cannot end %s", state)
	}
	return s.changeJob(ctx, hold, `state = $3, verdict = $3, reason = $4, slot = false, locked = false, finished_at = refit.now()`,
		`outcome = $3, finished_at = refit.now()`, state, clean(reason))
}

// NoteStillMoving records that a job leaves its cluster with a request still at work.
func (s *Store) NoteStillMoving(ctx context.Context, hold Hold) error {
	return fenced(s.pool.Exec(ctx, `insert into refit.moving (cluster, source, labels) select cluster, source, labels from refit.jobs t where `+held+`
		on conflict (cluster) do update set labels = excluded.labels, since = excluded.since`, hold.ID, hold.Fence))
}

// Yielding is how a job goes back to pending.
type Yielding struct {
	Reason string
	// Drifted is set if the job will need a slot.
	Drifted bool
	// NotReady lets the other jobs pass, and holds this one back for RetryAfter.
	NotReady   bool
	RetryAfter time.Duration
}

// Yield returns a job to pending, without its batch, slot or lock.
func (s *Store) Yield(ctx context.Context, hold Hold, how Yielding) error {
	rank := plan.RankInterrupted
	if how.NotReady {
		rank = plan.RankNotReady
	}
	return s.changeJob(ctx, hold, `state = 'pending', slot = false, locked = false, batch = null, deadline = null,
		reason = $3, drifted = drifted or $4, rank = $5::smallint, asleep_until = refit.now() + nullif($6::interval, '0'),
		unready_at = case when $5 > 0 then unready_at end`,
		`outcome = 'withdrawn', finished_at = refit.now()`, clean(how.Reason), how.Drifted, rank, how.RetryAfter)
}

// NoteUnready records that a job's cluster is not ready, and returns for how
// long it has been so while the run was not paused.
func (s *Store) NoteUnready(ctx context.Context, hold Hold) (total time.Duration, err error) {
	err = s.pool.QueryRow(ctx, `
		update refit.jobs t set unready_at = refit.now(), unready_for = unready_for +
		       case when unready_at is null then '0' else refit.now() - greatest(unready_at, r.resumed_at) end
		from refit.runs r where r.id = t.run_id and `+held+` returning unready_for`, hold.ID, hold.Fence).Scan(&total)
	return total, orElse(err, ErrLost)
}
