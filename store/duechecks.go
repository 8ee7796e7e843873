package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/spec"
)

// Two sorts of check are asked while no worker holds the job: ahead of its turn, and during its
// stage's soak. A worker claims one by putting its lease in the job's row of check_states.

// DueCheck is a job whose checks a worker has claimed.
type DueCheck struct {
	JobID int64
	fleet.Cluster
	// SurveyedLabels are the cluster's labels from before the job's actions.
	SurveyedLabels map[string]string
	// Started is set if the job has taken a step.
	Started   bool
	Goal      fleet.Goal
	Target    spec.Target
	Rollout   string
	Run       int
	ChangeRef string
	// When is spec.CheckBefore or spec.CheckSoak.
	When string
	// ClaimedAt is when the asking began. A soak can end only on checks that began after its time was up.
	ClaimedAt time.Time
}

// CheckClaim says which checks a worker will take.
type CheckClaim struct {
	Source, Lease string
	// Rollouts limits it to the runs of these; nil means all.
	Rollouts []string
	// When is spec.CheckBefore or spec.CheckSoak.
	When string
	// Revision is the same for as long as the stored Checks are. A result of any other is due at once.
	Revision string
	// Busy lists the jobs that the worker is still asking about.
	Busy  []int64
	Limit int
}

// claimDueChecksSQL counts a run as waiting while none of its jobs is under way. A claim of this
// same lease is taken again, in case its reply was lost.
const claimDueChecksSQL = `
with candidates as (
    select j.id, j.position, (r.soak ->> 'until')::timestamptz as soak_ends
    from refit.runs r
    join refit.jobs j on j.run_id = r.id and j.stage = r.opened
    where $4 = 'soak' and r.finished_at is null and r.state = 'running' and r.soak is not null
      and ($3::text[] is null or r.rollout = any($3))
      and j.source = $1 and j.state in ('upgraded', 'current')
      and not exists (select from refit.relapses where run_id = r.id and job_id = j.id)
    union all
    select j.id, j.position, null
    from refit.runs r
    join refit.jobs j on j.run_id = r.id
    where $4 = 'ahead' and r.finished_at is null and r.state = 'running'
      and ($3::text[] is null or r.rollout = any($3))
      and not exists (select from refit.jobs where run_id = r.id and state in ('queued', 'running'))
      and j.source = $1 and j.state = 'pending' and j.drifted and not j.started
      and not exists (select from refit.check_states where job_id = j.id and phase = 'before')
      and (j.stage > r.opened or j.asleep_until is not null or r.settings @> '{"paused": true}'
           or (select paused from refit.installation) or (select paused from refit.rollouts where name = r.rollout))
), due as (
    select c.id
    from candidates c
    left join refit.check_states s on s.job_id = c.id and s.phase = $4
    where c.id <> all(coalesce($6::bigint[], '{}'))
      and (s.checked_at is null or s.revision <> $5 or s.due_at <= now()
           or c.soak_ends <= refit.now() and s.checked_at < c.soak_ends)
      and not exists (select from refit.workers where id = s.worker_id and id <> $2 and expires_at > now())
    order by s.checked_at nulls first, c.position
    limit $7
), claimed as (
    insert into refit.check_states as s (job_id, phase, worker_id)
    select id, $4, $2 from due order by id
    on conflict (job_id, phase) do update
    set worker_id = excluded.worker_id
    where not exists (select from refit.workers where id = s.worker_id and id <> $2 and expires_at > now())
    returning job_id
)
select j.id as job_id, j.source, j.namespace, j.name, j.cluster_uid as uid,
       coalesce(c.labels, j.labels) as labels, coalesce(c.version, '') as version,
       j.labels as surveyed_labels, j.started, j.goal,
       r.settings -> 'target' as target, r.rollout, r.number as run, coalesce(r.settings ->> 'changeRef', '') as change_ref,
       refit.now() as claimed_at
from claimed
join refit.jobs j on j.id = claimed.job_id
join refit.runs r on r.id = j.run_id
left join refit.clusters c on c.cluster = j.cluster`

func phaseOf(when string) string {
	if when == spec.CheckBefore {
		return phaseAhead
	}
	return when
}

// ClaimDueChecks takes the jobs whose checks should be asked now, those that have waited longest first.
func (s *Store) ClaimDueChecks(ctx context.Context, claim CheckClaim) ([]DueCheck, error) {
	due, err := collect(ctx, s.pool, pgx.RowToStructByNameLax[DueCheck], claimDueChecksSQL,
		claim.Source, claim.Lease, claim.Rollouts, phaseOf(claim.When), claim.Revision, claim.Busy, claim.Limit)
	for i := range due {
		due[i].When = claim.When
	}
	return due, err
}

// releaseDueCheckSQL refuses what was asked ahead of a job whose own checks have been asked since.
const releaseDueCheckSQL = `
update refit.check_states
set worker_id = null, revision = $4, due_at = now() + $5::interval
where job_id = $1 and phase = $2 and worker_id = $3
  and (phase = 'soak' or not exists (select from refit.check_states where job_id = $1 and phase = 'before'))`

// RecordDueCheck records what claimed checks said, and how soon they are due again.
// It returns ErrLost if the claim has passed to another worker.
func (s *Store) RecordDueCheck(ctx context.Context, claim CheckClaim, due DueCheck, evaluation Evaluation, again time.Duration) error {
	phase := phaseOf(due.When)
	return s.transact(ctx, func(tx pgx.Tx) error {
		if err := fenced(tx.Exec(ctx, releaseDueCheckSQL, due.JobID, phase, claim.Lease, claim.Revision, again)); err != nil {
			return err
		}
		return recordEvaluation(ctx, tx, due.JobID, phase, due.ClaimedAt, evaluation)
	})
}
