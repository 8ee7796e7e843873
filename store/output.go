package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
)

// appendOutputSQL adds a chunk, and deletes those that lie wholly between the first $8
// bytes and the last $9. It returns whether the caller holds the job.
const appendOutputSQL = `
with held as (
    select id from refit.jobs where id = $1 and fence = $2 and refit.under_live_lease(state, worker_id)
), added as (
    insert into refit.output_chunks (job_id, step, attempt, first_byte, next_byte, text)
    select id, $3::text, $4::int, $5::bigint, $6::bigint, $7::text from held
    on conflict do nothing
), trimmed as (
    delete from refit.output_chunks
    where job_id = (select id from held) and step = $3 and attempt = $4
      and first_byte >= $8::bigint and next_byte <= $6::bigint - $9::bigint
)
select exists (select from held)`

// AppendOutput adds to what a job's program has printed, and keeps that within
// fleet.OutputHead and fleet.OutputTail. It may be repeated with the same chunk. It returns
// ErrLost if the caller no longer holds the job.
//
// It is not batched with the job's other writes, and all calls share one connection, so
// that output that cannot be stored holds up no step.
func (s *Store) AppendOutput(ctx context.Context, hold Hold, chunk fleet.OutputChunk) error {
	if err := s.outputWrites.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.outputWrites.Release(1)
	held, err := collectOne(ctx, s.pool, pgx.RowTo[bool], appendOutputSQL, hold.ID, hold.Fence,
		chunk.Step, chunk.Attempt, chunk.FirstByte, chunk.NextByte, validText(chunk.Text), fleet.OutputHead, fleet.OutputTail)
	if err == nil && !held {
		return ErrLost
	}
	return err
}

// JobRef finds one job.
type JobRef struct {
	ID      int64  `json:"id"`
	Run     int    `json:"run"`
	Cluster string `json:"cluster"`
}

// selectJobsOfClusterSQL matches a cluster as jobHistorySQL does. The latest run comes first, and in it an exact match.
const selectJobsOfClusterSQL = `
select job_id as id, run, cluster
from refit.job_history
where rollout = $1 and $2 in (0, run) and not replaced
  and cluster_name = $4 and right('/' || cluster, length($3) + 1) = '/' || $3
order by run desc, cluster <> $3, cluster
limit 2`

// FindJob finds the job of a cluster, given by its id or its name, in one run of a
// rollout. If run is zero, it is the latest run that has the cluster.
func (s *Store) FindJob(ctx context.Context, rollout string, run int, cluster string) (JobRef, error) {
	found, err := allByName[JobRef](ctx, s.pool, selectJobsOfClusterSQL, rollout, run, cluster, lastPart(cluster))
	switch {
	case err != nil:
		return JobRef{}, err
	case len(found) == 0:
		return JobRef{}, fmt.Errorf("a job of rollout %s for cluster %s: %w; if its run was pruned, see the archive", rollout, cluster, ErrNotFound)
	case len(found) > 1 && found[0].Run == found[1].Run && found[0].Cluster != cluster:
		return JobRef{}, fmt.Errorf("%q could be %s or %s: %w", cluster, found[0].Cluster, found[1].Cluster, ErrAmbiguous)
	}
	return found[0], nil
}

const selectIsPlanningSQL = `
select exists (select from refit.run_history where rollout = $1 and $2 in (0, run) and state = 'planning')`

// IsPlanning reports whether a run may still get jobs: the rollout's live one if run is zero.
func (s *Store) IsPlanning(ctx context.Context, rollout string, run int) (bool, error) {
	return collectOne(ctx, s.pool, pgx.RowTo[bool], selectIsPlanningSQL, rollout, run)
}

// StoredOutput is a piece of what a program printed, as it is stored.
type StoredOutput struct {
	// ID rises within one job.
	ID int64 `json:"id"`
	// At is when it was stored.
	At time.Time `json:"at"`
	fleet.OutputChunk
}

const selectOutputSQL = `
select id, at, step, attempt, first_byte, next_byte, text
from refit.program_output
where job_id = $1 and id > $2
order by id`

// Output lists what a job's programs have printed after the piece with a given ID, and
// says whether the job has ended. If it has, there will be no more.
func (s *Store) Output(ctx context.Context, job, after int64) (output []StoredOutput, ended bool, err error) {
	// The state is read first, so that nothing can be added between the two reads of an ended job.
	state, err := collectOne(ctx, s.pool, pgx.RowTo[plan.JobState], `select state from refit.job_history where job_id = $1`, job)
	if err != nil {
		return nil, false, orElse(err, ErrNotFound)
	}
	output, err = allByName[StoredOutput](ctx, s.pool, selectOutputSQL, job, after)
	return output, state.Final() && err == nil, err
}
