package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/spec"
)

const selectWaitingJobsSQL = `
select j.id, j.source, j.namespace, j.name, j.cluster_uid as uid, j.goal,
       r.id as run_id, r.rollout, r.number as run, r.key as run_key,
       r.settings -> 'target' as target, coalesce(r.settings ->> 'changeRef', '') as change_ref
from refit.runs r
join refit.jobs j on j.run_id = r.id
where r.finished_at is null and r.state = 'running'
  and j.source = $1 and j.state = 'pending' and j.drifted and j.reason_code <> 'awaiting_review'
order by r.id, j.position`

type waitingJobRow struct {
	fleet.Ref
	ID, RunID                  int64
	Goal                       fleet.Goal
	Rollout, RunKey, ChangeRef string
	Run                        int
	Target                     spec.Target
}

// WaitingJobs lists a source's jobs that wait for their turn, with enough of each to prepare its next step.
// It leaves out those that already look at their own pull request.
func (s *Store) WaitingJobs(ctx context.Context, source string) ([]Job, error) {
	rows, err := allByName[waitingJobRow](ctx, s.pool, selectWaitingJobsSQL, source)
	jobs := make([]Job, len(rows))
	for i, row := range rows {
		jobs[i] = Job{
			Hold:    Hold{ID: row.ID},
			RunID:   row.RunID,
			Rollout: row.Rollout,
			Run:     row.Run,
			Owner:   fleet.Owner{Installation: s.installation, Run: row.RunKey},
			Spec:    spec.Rollout{Target: row.Target, ChangeRef: row.ChangeRef},
			Cluster: row.Ref,
			Goal:    row.Goal,
		}
	}
	return jobs, err
}

// The update changes no value; it is there to return an entry that exists already.
const insertLedgerEntryAheadSQL = `
insert into refit.ledger (run_id, source, hub_uid, api_version, kind, resource, namespace, name, kept)
select j.run_id, j.source, j.hub_uid, $2, $3, $4, $5, $6, not (r.settings -> 'actions' ->> 'deleteObjects')::boolean
from refit.jobs j
join refit.runs r on r.id = j.run_id
where j.id = $1 and j.finished_at is null and r.state = 'running'
on conflict (run_id, source, kind, namespace, name) where deleted_at is null do update set name = excluded.name
returning id, api_version, kind, resource, namespace, name, coalesce(uid, '') as uid`

// RecordObjectAhead is RecordObject for a job that nobody holds. It returns ErrLost once the job or its run is ending.
func (s *Store) RecordObjectAhead(ctx context.Context, job Hold, object fleet.Object) (Entry, error) {
	entry, err := collectOne(ctx, s.pool, pgx.RowToStructByNameLax[Entry], insertLedgerEntryAheadSQL,
		job.ID, object.APIVersion, object.Kind, object.Resource, object.Namespace, object.Name)
	return entry, orElse(err, ErrLost)
}

const insertJobEventOnceSQL = `
insert into refit.events (type, rollout, run, cluster, detail)
select $2, r.rollout, r.number, j.cluster, jsonb_build_object('job_id', j.id, 'reason', $3::text)
from refit.jobs j
join refit.runs r on r.id = j.run_id
where j.id = $1
  and not exists (
      select from refit.events
      where rollout = r.rollout and run = r.number and cluster = j.cluster and type = $2 and detail ->> 'reason' = $3)`

// AnnounceOnce adds an event about a job, unless history has the same one already.
func (s *Store) AnnounceOnce(ctx context.Context, job int64, event, reason string) error {
	_, err := s.pool.Exec(ctx, insertJobEventOnceSQL, job, event, clean(reason))
	return err
}
