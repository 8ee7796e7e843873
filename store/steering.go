package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

// Steered is the clusters of a live run that a command acted on.
type Steered struct {
	Run      int      `json:"run"`
	Clusters []string `json:"clusters"`
	// UnderWay are those of them that a worker holds, or must still stand down.
	UnderWay []string `json:"underWay,omitempty"`
	// Unproven names the stages, of canaries or with a soak, that the command has left with no cluster.
	Unproven []string `json:"unproven,omitempty"`
}

func newSteered(run LiveRun, jobs []plan.SteeredJob) Steered {
	steered := Steered{Run: run.Number, Clusters: []string{}}
	for _, job := range jobs {
		steered.Clusters = append(steered.Clusters, job.Cluster)
		if job.State == plan.Running {
			steered.UnderWay = append(steered.UnderWay, job.Cluster)
		}
	}
	return steered
}

// lockNamedJobsSQL takes its locks in order of id, as a worker's batch does.
const lockNamedJobsSQL = `
select j.id, j.cluster, coalesce((select labels from refit.clusters where cluster = j.cluster), j.labels) as labels,
       j.state, coalesce(j.verdict, '') as verdict, j.skip_reason <> '' as skipping,
       exists (select from refit.relapses where run_id = j.run_id and job_id = j.id) as relapsed
from refit.jobs j
where j.run_id = $1 and j.name = any($2) and not j.replaced
order by j.id
for no key update of j`

func lastPart(name string) string { return name[strings.LastIndex(name, "/")+1:] }

func lastParts(names []string) []string { return convertEach(names, lastPart) }

// pickNamed finds the one candidate that each name stands for. where says, for an error, where they were looked for.
func pickNamed(candidates []plan.SteeredJob, names []string, where string) (picked []plan.SteeredJob, err error) {
	byName := map[string][]plan.SteeredJob{}
	for _, candidate := range candidates {
		for _, spelling := range fleet.ParseID(candidate.Cluster).Spellings() {
			byName[spelling] = append(byName[spelling], candidate)
		}
	}
	seen := map[string]bool{}
	for _, name := range names {
		found := byName[name]
		switch {
		case len(found) == 0:
			return nil, fmt.Errorf("cluster %q %s: %w", name, where, ErrNotFound)
		case len(found) > 1:
			return nil, fmt.Errorf("%q could be %s or %s: %w", name, found[0].Cluster, found[1].Cluster, ErrAmbiguous)
		case !seen[found[0].Cluster]:
			seen[found[0].Cluster] = true
			picked = append(picked, found[0])
		}
	}
	return picked, nil
}

// steer runs a command on the jobs of some clusters, given by id or name. It acts on all of them or on none.
func (c Commands) steer(ctx context.Context, rollout string, names []string, act func(pgx.Tx, LiveRun, []plan.SteeredJob) error) (steered Steered, err error) {
	err = c.transact(ctx, func(tx pgx.Tx) error {
		run, err := runningRun(ctx, tx, rollout, plan.CheckSteerable)
		if err != nil {
			return err
		}
		candidates, err := allByName[plan.SteeredJob](ctx, tx, lockNamedJobsSQL, run.ID, lastParts(names))
		if err != nil {
			return err
		}
		jobs, err := pickNamed(candidates, names, fmt.Sprintf("in run %d of rollout %s", run.Number, rollout))
		if err != nil {
			return err
		}
		if err := plan.CheckInScope(c.actor.Scope, jobs); err != nil {
			return err
		}
		steered = newSteered(run, jobs)
		return act(tx, run, jobs)
	})
	return steered, err
}

const logSteeringSQL = `
with run as (
    update refit.runs set steered = steered + 1 where id = $1 returning rollout, number
)
insert into refit.events (type, rollout, run, cluster, detail)
select $2, rollout, number, cluster, coalesce($4::jsonb, '{}')
from run, unnest($3::text[]) cluster`

func clustersOf(jobs []plan.SteeredJob) []string {
	return convertEach(jobs, func(job plan.SteeredJob) string { return job.Cluster })
}

func idsOf(jobs []plan.SteeredJob) []int64 {
	return convertEach(jobs, func(job plan.SteeredJob) int64 { return job.ID })
}

const markSkippedSQL = `
update refit.jobs
set skip_reason = concat_ws(': ', 'skipped by ' || current_setting('refit.actor'), nullif(current_setting('refit.reason'), ''))
where id = any($1)`

// endSkippedJobsSQL cancels the skipped jobs that never started, and sends those that did to a worker
// once more. Every pass runs it too, because a running job may go back to pending before it hears.
const endSkippedJobsSQL = `
with requeued as (
    update refit.jobs set state = 'queued' where state = 'pending' and skip_reason <> '' and started
)
update refit.jobs
set state = 'cancelled', verdict = 'cancelled', slot = false, locked = false, batch = null,
    finished_at = refit.now(), reason_code = 'skipped_on_request', reason = skip_reason
where id = any(array(
    select id from refit.jobs
    where state in ('pending', 'queued') and skip_reason <> '' and not started and verdict is null
    for no key update skip locked))`

// Skip ends the jobs of some clusters as cancelled. A worker withdraws what it can of one that is under way.
func (c Commands) Skip(ctx context.Context, rollout string, clusters []string) (Steered, error) {
	var unproven []string
	steered, err := c.steer(ctx, rollout, clusters, func(tx pgx.Tx, run LiveRun, jobs []plan.SteeredJob) error {
		jobs, err := plan.DecideSkip(jobs)
		if err != nil {
			return err
		}
		var batch pgx.Batch
		batch.Queue(logSteeringSQL, run.ID, "steering.skipped", clustersOf(jobs), nil)
		batch.Queue(markSkippedSQL, idsOf(jobs))
		batch.Queue(endSkippedJobsSQL)
		unproven, err = c.takeOutOfTurn(ctx, tx, run, &batch)
		return err
	})
	steered.Unproven = unproven
	return steered, err
}

// postponeJobsSQL leaves a job that is under way to its gate. A time that has passed lifts a postponement.
const postponeJobsSQL = `
update refit.jobs
set postponed_until = case when $2 > refit.now() then $2 end,
    asleep_until = case when state = 'pending' and $2 > refit.now() then $2 end,
    unready_at = case when state <> 'pending' then unready_at end,
    reason_code = case when state <> 'pending' then reason_code when $2 > refit.now() then 'postponed' else '' end,
    reason = case when state <> 'pending' then reason when $2 > refit.now() then 'it is postponed' else '' end
where id = any($1)`

// Postpone keeps some clusters from starting a step before a time. The zero time lets them go on.
func (c Commands) Postpone(ctx context.Context, rollout string, clusters []string, until time.Time) (Steered, error) {
	var unproven []string
	steered, err := c.steer(ctx, rollout, clusters, func(tx pgx.Tx, run LiveRun, jobs []plan.SteeredJob) (err error) {
		if err := plan.CheckPostpone(jobs); err != nil {
			return err
		}
		var batch pgx.Batch
		batch.Queue(logSteeringSQL, run.ID, "steering.postponed", clustersOf(jobs), map[string]any{"until": orNil(until.UTC())})
		batch.Queue(postponeJobsSQL, idsOf(jobs), until)
		unproven, err = c.takeOutOfTurn(ctx, tx, run, &batch)
		return err
	})
	steered.Unproven = unproven
	return steered, err
}

// carryOverSQL moves the postponed jobs of stage $2 to the next, and their count with them.
const carryOverSQL = `
with moved as (
    update refit.jobs
    set stage = stage + 1
    where run_id = $1 and stage = $2 and state = 'pending' and postponed_until is not null
    returning id
)
select count(*) from moved`

// CarryOver lets the open stage end without its postponed jobs, which join the next stage.
func (p *Pass) CarryOver(ctx context.Context, run LiveRun) error {
	moved, err := collectOne(ctx, p.tx, pgx.RowTo[int], carryOverSQL, run.ID, run.Opened)
	if err != nil {
		return err
	}
	stages := slices.Clone(run.Stages)
	stages[run.Opened].Clusters -= moved
	stages[run.Opened+1].Clusters += moved
	_, err = p.tx.Exec(ctx, `update refit.runs set stages = $2 where id = $1`, run.ID, stages)
	return err
}

const cutSoakSQL = `
update refit.runs
set soaks_cut = soaks_cut || jsonb_build_object($2::text, refit.now()), soak = null, authors = authors || refit.author()
where id = $1`

// CutSoak ends the soak of a stage as soon as the hubs confirm that its clusters are healthy. It returns the run's number.
func (c Commands) CutSoak(ctx context.Context, rollout, stage string) (number int, err error) {
	err = c.transact(ctx, func(tx pgx.Tx) error {
		run, err := runningRun(ctx, tx, rollout, plan.CheckSteerable)
		if err != nil {
			return err
		}
		number = run.Number
		if _, isCut := run.SoaksCut[stage]; isCut {
			return nil
		}
		if err := plan.CheckCutSoak(run.Run, stage); err != nil {
			return err
		}
		var batch pgx.Batch
		batch.Queue(insertRunEventSQL, run.ID, "steering.soak_cut", map[string]any{"stage": stage})
		batch.Queue(cutSoakSQL, run.ID, stage)
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
		_, err = growPlan(ctx, tx, run.ID, "the soak of stage "+stage+" was cut short", false)
		return err
	})
	return number, err
}

// SteeredRuns gives, by id, how often each live run has been steered. It leaves out those that never were.
func (s *Store) SteeredRuns(ctx context.Context) (map[int64]int, error) {
	const sql = `select coalesce(jsonb_object_agg(id, steered), '{}') from refit.runs where finished_at is null and steered > 0`
	return collectOne(ctx, s.pool, pgx.RowTo[map[int64]int], sql)
}

var selectSteering = batchedStatement{readOnly: true, sql: `
select calls.caller, r.steered, j.skip_reason, r.settings -> 'strategy' as strategy,
       (select deadline - refit.now() from refit.steps where job_id = j.id and finished_at is null) as time_left
from unnest($1::bigint[]) with ordinality calls (id, caller)
join refit.jobs j on j.id = calls.id
join refit.runs r on r.id = j.run_id`}

type steeringRow struct {
	callerColumn
	Steered    int
	SkipReason string
	Strategy   spec.Strategy
	TimeLeft   *time.Duration
}

// RefreshJob brings a claimed job up to date with what people have done to it and its run.
func (s *Store) RefreshJob(ctx context.Context, job *Job) error {
	row, err := callBatched[steeringRow](ctx, s.batcher, selectSteering, job.ID)
	if err != nil {
		return err
	}
	job.Steered = row.Steered
	job.Spec.Strategy = row.Strategy
	job.ReadyTimeout = row.Strategy.ReadyTimeout.Std()
	job.Skip(row.SkipReason)
	if row.TimeLeft != nil {
		job.Deadline = time.Now().Add(*row.TimeLeft)
	}
	return nil
}
