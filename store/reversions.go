package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

// LastJob is the job that answers for a cluster's version, with enough of it to observe the cluster.
type LastJob struct {
	Job
	// Arrival is what decides whether the cluster has gone back.
	Arrival plan.Arrival
}

const selectLastJobsSQL = `
select j.id as job_id, j.source, j.namespace, j.name, j.cluster_uid as uid, j.goal, j.to_version,
       r.key as run_key, r.settings -> 'target' as target,
       c.version, c.moving, c.mixed,
       coalesce(s.observed_at > j.finished_at, false) as listed_since,
       exists (select from refit.reversions where job_id = j.id) as reverted
from refit.clusters c
join refit.sources s on s.name = c.source
join refit.jobs j on j.id = (select refit.last_job_on(c.cluster))
join refit.runs r on r.id = j.run_id
where c.cluster = any($1) and j.state || '' in ('running', 'upgraded', 'current')
  and (c.version <> j.to_version or c.moving <> '' or c.mixed <> '' or exists (select from refit.reversions where job_id = j.id))`

type lastJobRow struct {
	fleet.Cluster
	JobID                 int64
	Goal                  fleet.Goal
	ToVersion, RunKey     string
	Target                spec.Target
	ListedSince, Reverted bool
}

// LastJobs reads the last job of each of some clusters, given by id. It leaves out a cluster that
// is no longer listed, one whose last job is neither running nor has reached its target, and one
// that rests on that job's version with nothing on record.
func (s *Store) LastJobs(ctx context.Context, clusters []string) ([]LastJob, error) {
	rows, err := collect(ctx, s.pool, pgx.RowToStructByNameLax[lastJobRow], selectLastJobsSQL, clusters)
	var jobs []LastJob
	for _, row := range rows {
		job := Job{
			Hold:    Hold{ID: row.JobID},
			Job:     plan.Job{Started: true},
			Owner:   fleet.Owner{Installation: s.installation, Run: row.RunKey},
			Spec:    spec.Rollout{Target: row.Target},
			Cluster: row.Ref,
			Goal:    row.Goal,
		}
		arrival := plan.Arrival{Version: row.ToVersion, HasRoute: len(row.Goal.Hops) > 0,
			Listed: row.Cluster, ListedSince: row.ListedSince, Reverted: row.Reverted}
		jobs = append(jobs, LastJob{Job: job, Arrival: arrival})
	}
	return jobs, err
}

const insertReversionSQL = `
with recorded as (
    insert into refit.reversions (job_id, reason)
    select id, $2
    from refit.jobs j
    where id = $1 and id = refit.last_job_on(j.cluster)
    on conflict do nothing
    returning job_id
)
insert into refit.events (type, rollout, run, cluster, detail)
select 'cluster.reverted', r.rollout, r.number, j.cluster,
       jsonb_build_object('job_id', j.id, 'to_version', j.to_version, 'version', $3::text, 'reason_code', $4::text, 'reason', $2::text)
from recorded
join refit.jobs j on j.id = recorded.job_id
join refit.runs r on r.id = j.run_id`

// RecordReverted announces, once, that a cluster has gone back since a job ended. running is
// the version that it runs now. It records nothing if a later job has taken the cluster meanwhile.
func (s *Store) RecordReverted(ctx context.Context, job LastJob, running, reason string) error {
	_, err := s.pool.Exec(ctx, insertReversionSQL, job.ID, clean(reason), clean(running), string(plan.ReasonClusterReverted))
	return err
}

// ClearReverted records that a job's cluster is no longer below the job's version.
func (s *Store) ClearReverted(ctx context.Context, job LastJob) error {
	_, err := s.pool.Exec(ctx, `delete from refit.reversions where job_id = $1`, job.ID)
	return err
}
