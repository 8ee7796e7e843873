package store

import (
	"context"
	"time"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

const insertMovingSQL = `
insert into refit.moving (cluster, source, job_id)
select cluster, source, id
from refit.jobs
where id = $1 and fence = $2 and refit.under_live_lease(state, worker_id)
on conflict (cluster) do update set job_id = excluded.job_id, since = excluded.since`

// NoteStillMoving records that a job leaves its cluster with a request still at work.
func (s *Store) NoteStillMoving(ctx context.Context, hold Hold) error {
	return fenced(s.pool.Exec(ctx, insertMovingSQL, hold.ID, hold.Fence))
}

// Unsettled is a cluster that a job left moving, with enough of that job to observe it.
type Unsettled struct {
	Job
	// Listed is set while its source still has it.
	Listed bool
	// State is the job's. Unfinished is its last step, if that did not finish, the job is over, and no
	// other job has taken a step on the cluster since or holds it now.
	State      plan.JobState
	Unfinished string
	// For is how long ago the job left it.
	For   time.Duration
	since time.Time
}

const selectLeftMovingSQL = `
select m.since, exists (select from refit.clusters where cluster = m.cluster) as listed,
       array(select name from refit.steps where job_id = j.id) as tried,
       coalesce(last.name, '') as unfinished, refit.now() - m.since as age, j.id, j.state, r.rollout, r.number as run,
       r.key as run_key, r.settings -> 'target' as target,
       j.goal, j.source, j.namespace, j.name, j.cluster_uid as uid
from refit.moving m
join refit.jobs j on j.id = m.job_id
join refit.runs r on r.id = j.run_id
left join lateral (
    select name from refit.steps
    where job_id = j.id and outcome is distinct from 'done' and j.finished_at is not null
      and not exists (
          select from refit.jobs later
          where later.cluster = j.cluster and (later.locked or later.started and later.started_at > j.finished_at))
    order by started_at desc
    limit 1
) last on true
where m.source = $1`

type leftMovingRow struct {
	fleet.Ref
	ID                  int64
	State               plan.JobState
	Rollout, Unfinished string
	Run                 int
	Age                 time.Duration
	Since               time.Time
	Listed              bool
	Tried               []string
	RunKey              string
	Target              spec.Target
	Goal                fleet.Goal
}

// LeftMoving lists a source's clusters that have yet to be seen settled.
func (s *Store) LeftMoving(ctx context.Context, source string) ([]Unsettled, error) {
	rows, err := allByName[leftMovingRow](ctx, s.pool, selectLeftMovingSQL, source)
	var unsettled []Unsettled
	for _, row := range rows {
		job := Job{
			Job:     plan.Job{Started: true},
			Hold:    Hold{ID: row.ID},
			Rollout: row.Rollout,
			Run:     row.Run,
			Owner:   fleet.Owner{Installation: s.installation, Run: row.RunKey},
			Spec:    spec.Rollout{Target: row.Target},
			Cluster: row.Ref,
			Goal:    row.Goal,
			Tried:   row.Tried,
		}
		unsettled = append(unsettled, Unsettled{Job: job, Listed: row.Listed, State: row.State, Unfinished: row.Unfinished, For: row.Age, since: row.Since})
	}
	return unsettled, err
}

// NoteSettled stops counting a cluster as moving, unless it has been left moving again since it was listed.
func (s *Store) NoteSettled(ctx context.Context, left Unsettled) error {
	_, err := s.pool.Exec(ctx, `delete from refit.moving where cluster = $1 and since = $2`, left.Cluster.ID(), left.since)
	return err
}

// insertSettlementSQL records nothing for a job that is not over, or once a later job has moved the cluster.
const insertSettlementSQL = `
with settled as (
    delete from refit.moving where cluster = $1 and since = $2 returning job_id
), recorded as (
    insert into refit.settlements (job_id, version)
    select j.id, $3
    from settled
    join refit.jobs j on j.id = settled.job_id
    where j.finished_at is not null
      and not exists (
          select from refit.jobs later
          where later.cluster = j.cluster and later.started and later.started_at > j.finished_at)
    on conflict do nothing
    returning job_id
)
insert into refit.events (type, rollout, run, cluster, detail)
select $4, r.rollout, r.number, j.cluster, jsonb_build_object('job_id', j.id, 'job_state', j.state, 'version', $3::text)
from recorded
join refit.jobs j on j.id = recorded.job_id
join refit.runs r on r.id = j.run_id`

// RecordSettled is NoteSettled for a cluster that was seen at rest. If its job is
// over, history gains the version that the cluster came to, and an event says so.
func (s *Store) RecordSettled(ctx context.Context, left Unsettled, seen fleet.Observation) error {
	event := "cluster.settled"
	if seen.AtGoal() {
		event = "cluster.upgraded_late"
	}
	_, err := s.pool.Exec(ctx, insertSettlementSQL, left.Cluster.ID(), left.since, clean(seen.Cluster.Version), event)
	return err
}
