package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
)

// analyzeFrom is the size of run that would suffer from plans made for a small
// table, until autovacuum got round to it.
const analyzeFrom = 200

// Pass is a scheduler's turn at the installation. Only one is open at a time,
// so what it counts cannot grow behind its back.
type Pass struct {
	tx    pgx.Tx
	store *Store
}

// Schedule runs work as one transaction under the admission lock.
func (s *Store) Schedule(ctx context.Context, work func(*Pass) error) error {
	return s.exclusively(ctx, func(tx pgx.Tx) error { return work(&Pass{tx, s}) })
}

// LiveRuns lists the live runs of the given rollouts, or of all if that is nil, oldest first.
func (p *Pass) LiveRuns(ctx context.Context, rollouts []string) ([]LiveRun, error) {
	return loadLiveRuns(ctx, p.tx, rollouts)
}

func (p *Pass) become(ctx context.Context, run LiveRun, next plan.RunState, decision plan.Decision) error {
	if !run.State.CanBecome(next) {
		return fmt.Errorf("a run cannot go from %s to %s", run.State, next)
	}
	_, err := p.tx.Exec(ctx, `
		update refit.runs set state = $2, outcome = nullif($3, ''), withdraw = withdraw or $4,
		       reason = concat_ws('; ', nullif(reason, ''), nullif($5, '')), finished_at = case when $6 then refit.now() end
		where id = $1`, run.ID, next, decision.Outcome, decision.Withdraw, clean(decision.Reason), next.Final())
	return err
}

// SendSurveys queues one survey for each of a run's sources.
func (p *Pass) SendSurveys(ctx context.Context, run LiveRun) error {
	_, err := p.tx.Exec(ctx, `insert into refit.tasks (kind, source, run_id) select 'survey', unnest($2::text[]), $1`, run.ID, run.Spec.Sources)
	return err
}

// Surveyed returns what a run's surveys found, and whether the run is a retry.
func (p *Pass) Surveyed(ctx context.Context, run LiveRun) (entries []plan.Entry, retry bool, err error) {
	if err := p.tx.QueryRow(ctx, `select retry_of is not null from refit.runs where id = $1`, run.ID).Scan(&retry); err != nil {
		return nil, false, err
	}
	entries, err = collect(ctx, p.tx, func(row pgx.CollectableRow) (e plan.Entry, err error) {
		err = row.Scan(&e.Source, &e.Namespace, &e.Name, &e.UID, &e.Labels, &e.Goal, &e.Steps, &e.Drifted)
		return e, err
	}, `select source, namespace, name, cluster_uid, labels, goal, planned_steps, drifted from refit.jobs where run_id = $1`, run.ID)
	return entries, retry, err
}

// Start gives each job its stage and place, ends those that need no worker, and
// sets the run running.
func (p *Pass) Start(ctx context.Context, run LiveRun, layout plan.Layout) error {
	clusters, stages, stageNames := make([]string, len(layout.Entries)), make([]int, len(layout.Entries)), make([]string, len(layout.Entries))
	for i, entry := range layout.Entries {
		clusters[i], stages[i], stageNames[i] = entry.ID(), entry.Stage, layout.Stages[entry.Stage].Name
	}
	if _, err := p.tx.Exec(ctx, `update refit.runs set stages = $2, plan_digest = $3 where id = $1`, run.ID, layout.Stages, layout.Digest()); err != nil {
		return err
	}
	if err := p.become(ctx, run, plan.RunRunning, plan.Decision{}); err != nil {
		return err
	}
	_, err := p.tx.Exec(ctx, `
		update refit.jobs j set stage = placed.stage, stage_name = placed.name, position = placed.position,
		       state = coalesce(verdict, 'pending'), finished_at = case when verdict is not null then refit.now() end
		from unnest($2::text[], $3::int[], $4::text[]) with ordinality placed (cluster, stage, name, position)
		where j.run_id = $1 and j.cluster = placed.cluster`, run.ID, clusters, stages, stageNames)
	if err == nil && len(clusters) >= analyzeFrom {
		_, err = p.tx.Exec(ctx, `analyze (skip_locked) refit.jobs (run_id, state, stage, verdict, locked, batch, drifted, rank, asleep_until, started)`)
	}
	return err
}

// Stop ends a run early.
func (p *Pass) Stop(ctx context.Context, run LiveRun, decision plan.Decision) error {
	return p.become(ctx, run, plan.RunStopping, decision)
}

// Recall cancels a stopping run's jobs that never started, and sends those that
// did to a worker once more. It reports whether it changed anything.
func (p *Pass) Recall(ctx context.Context, run LiveRun, withdraw bool) (changed bool, err error) {
	err = p.tx.QueryRow(ctx, `
		with hurried as (update refit.runs set withdraw = true where id = $1 and $2 and not withdraw returning id),
		recalled as (update refit.jobs set state = 'queued' where run_id = $1 and state = 'pending' and started returning id),
		cancelled as (
			update refit.jobs set state = 'cancelled', verdict = 'cancelled', slot = false, locked = false, batch = null, finished_at = refit.now(),
			       reason = 'the run ended first: ' || (select left(reason, 200) || case when length(reason) > 200 then $3 else '' end from refit.runs where id = $1)
			where run_id = $1 and not started and (state = 'pending' or state = 'queued' and verdict is null) returning id)
		select exists (select from hurried) or exists (select from recalled) or exists (select from cancelled)`,
		run.ID, withdraw, shortenMark).Scan(&changed)
	return changed, err
}

// DropSurveys fences off the surveys of a run that has stopped. A survey that
// is committing its jobs is waited for, so that they are seen and cancelled.
func (p *Pass) DropSurveys(ctx context.Context, run LiveRun) error {
	_, err := p.tx.Exec(ctx, `update refit.tasks set state = 'done', fault = '' where run_id = $1 and kind = 'survey' and state <> 'done'`, run.ID)
	return err
}

// Clean queues a cleanup for each source that the run may have written to.
func (p *Pass) Clean(ctx context.Context, run LiveRun, decision plan.Decision) error {
	if err := p.become(ctx, run, plan.RunCleaning, decision); err != nil {
		return err
	}
	_, err := p.tx.Exec(ctx, `
		insert into refit.tasks (kind, source, run_id)
		select 'cleanup', named.source, $1 from unnest($2::text[]) named (source)
		where exists (select from refit.ledger where run_id = $1 and source = named.source and deleted_at is null)
		   or exists (select from refit.jobs where run_id = $1 and source = named.source and started)`, run.ID, run.Spec.Sources)
	return err
}

// End gives a run its final state, with whatever its cleanups could not do.
func (p *Pass) End(ctx context.Context, run LiveRun, decision plan.Decision) error {
	if err := p.tx.QueryRow(ctx, `select coalesce(string_agg(fault, '; ' order by id), '') from refit.tasks
		where run_id = $1 and kind = 'cleanup' and fault <> ''`, run.ID).Scan(&decision.Reason); err != nil {
		return err
	}
	return p.become(ctx, run, decision.Outcome, decision)
}
