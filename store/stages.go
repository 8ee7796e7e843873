package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
)

const stageEvent = `insert into refit.events (type, rollout, run, detail)
	select $2, rollout, number, jsonb_build_object('stage', $3::text, 'plan_digest', plan_digest) from changed`

// OpenStage lets the run's next stage begin.
func (p *Pass) OpenStage(ctx context.Context, run LiveRun) error {
	_, err := p.tx.Exec(ctx, `with changed as (update refit.runs set opened = opened + 1, asked = false, soak = null where id = $1 returning *) `+stageEvent,
		run.ID, "stage.opened", run.Stages[run.Opened+1].Name)
	return err
}

// AskApproval announces that the run's next stage waits for an approval.
func (p *Pass) AskApproval(ctx context.Context, run LiveRun) error {
	_, err := p.tx.Exec(ctx, `with changed as (update refit.runs set asked = true where id = $1 returning *) `+stageEvent,
		run.ID, "stage.awaiting_approval", run.Stages[run.Opened+1].Name)
	return err
}

// soaked is the clusters that stage $2 of run $1 got to the target, as the inventory has them.
const soaked = `
	select j.id, j.cluster, j.finished_at, c.unhealthy, c.since, s.watched_since, s.observed_at,
	       (select max(coalesce(step.finished_at, refit.now())) from refit.jobs moved join refit.steps step on step.job_id = moved.id
	        where moved.cluster = j.cluster) as moved_at
	from refit.jobs j join refit.clusters c using (cluster) join refit.sources s on s.name = c.source
	where j.run_id = $1 and j.stage = $2 and j.state in ('upgraded', 'current') and j.id not in (select job_id from refit.relapses where run_id = $1)`

// CheckSoak takes a new reading of the open stage's soak, if there is new
// inventory. A cluster that has stayed unhealthy for readyTimeout counts as a
// failure, and is left out from then on. So does one that was skipped with the
// change already on it.
func (p *Pass) CheckSoak(ctx context.Context, run LiveRun) (changed bool, err error) {
	if run.Soak != nil && !run.inventoryAt.After(run.Soak.ReadAt) {
		return false, nil
	}
	var statements pgx.Batch
	statements.Queue(`
		with lapsed as (
			select id, cluster, unhealthy from (`+soaked+`) c where unhealthy <> '' and observed_at - greatest(since, finished_at, moved_at) >= $3
			union all select id, cluster, reason from refit.jobs
			where run_id = $1 and stage = $2 and state = 'skipped' and (started or not drifted)
			  and id not in (select job_id from refit.relapses where run_id = $1)),
		counted as (insert into refit.relapses (run_id, stage, job_id) select $1, $2, id from lapsed)
		insert into refit.events (type, rollout, run, cluster, detail)
		select 'stage.soak_failed', $4, $5, cluster, jsonb_build_object('stage', $6::text, 'reason', unhealthy) from lapsed`,
		run.ID, run.Opened, run.Spec.Strategy.ReadyTimeout.Std(), run.Rollout, run.Number, run.Stages[run.Opened].Name)
	statements.Queue(`
		update refit.runs set soak = (
			select jsonb_strip_nulls(jsonb_build_object('clusters', count(*), 'readAt', $3::timestamptz, 'seenAt', min(observed_at),
				'unhealthy', min(cluster || ' is not: ' || unhealthy) filter (where unhealthy <> ''),
				'from', max(greatest(since, watched_since, moved_at))))
			from (`+soaked+`) c)
		where id = $1`, run.ID, run.Opened, run.inventoryAt)
	return true, p.tx.SendBatch(ctx, &statements).Close()
}

// Approve lets a stage of a rollout's live run begin when its turn comes. The
// approval is for that run's plan alone; if digest is given, the plan must have it.
func (s *Store) Approve(ctx context.Context, user, rollout, stage, digest string) (number int, planned string, err error) {
	err = s.onBehalf(ctx, user, func(tx pgx.Tx) error {
		run, err := latestRun(ctx, tx, rollout)
		if err != nil {
			return err
		}
		var stages []plan.Stage
		if err := tx.QueryRow(ctx, `select stages, coalesce(plan_digest, '') from refit.runs where id = $1`, run.id).Scan(&stages, &planned); err != nil {
			return err
		}
		var gated []string
		for _, laid := range stages {
			if run.spec.Stage(laid.Name).ApproveBefore {
				gated = append(gated, laid.Name)
			}
		}
		switch number = run.number; {
		case run.state != plan.RunRunning:
			return fmt.Errorf("run %d of rollout %s is %s, and only a running one has a plan to approve", number, rollout, run.state)
		case !slices.Contains(gated, stage):
			return fmt.Errorf("run %d has no stage %q that needs approval; those that do: [%s]", number, stage, strings.Join(gated, ", "))
		case digest != "" && digest != planned:
			return fmt.Errorf("the plan of run %d is %s, not %s", number, planned, digest)
		}
		_, err = tx.Exec(ctx, `
			with approved as (insert into refit.stage_approvals (run_id, stage, actor) values ($1, $3, current_setting('refit.actor'))
			                  on conflict do nothing returning run_id),
			changed as (select * from refit.runs where id = (select run_id from approved)) `+stageEvent, run.id, "stage.approved", stage)
		return err
	})
	return number, planned, err
}
