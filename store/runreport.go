package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/report"
)

// The runs that are monitored: each rollout's latest, until a day after its end.
const (
	pulseFor  = 24 * time.Hour
	maxPulses = 500
)

// Runs describes part of the runs, the live ones first and then the newest, and counts them all.
func (r Reports) Runs(ctx context.Context, offset, limit int) (runs []Status, total int, err error) {
	if err := r.store.pool.QueryRow(ctx, `select count(*) from refit.runs`).Scan(&total); err != nil {
		return nil, 0, err
	}
	const order = ` order by finished_at is not null, id desc`
	runs, err = r.store.statuses(ctx, `r.id in (select id from refit.runs`+order+` offset $1 limit $2)`+order, offset, limit)
	return runs, total, err
}

// Run reads one run whole. Its Kinds keep only the given label keys.
func (r Reports) Run(ctx context.Context, rollout string, number int, keys []string) (run report.Run, err error) {
	err = r.store.snapshot(ctx, func(tx pgx.Tx) error {
		var id int64
		err := tx.QueryRow(ctx, `
			select id, spec, stages, opened, coalesce(plan_digest, ''),
			       (select coalesce(jsonb_object_agg(stage, actors), '{}') from (
			            select stage, string_agg(actor, ', ' order by at) as actors from refit.stage_approvals where run_id = r.id group by stage) a),
			       (select coalesce(jsonb_agg((select coalesce(jsonb_object_agg(key, value), '{}') from unnest($3::text[], kind) pair (key, value) where value is not null)), '[]')
			        from (select distinct array(select labels ->> key from unnest($3::text[]) key) as kind from refit.jobs where run_id = r.id) kinds)
			from refit.runs r where rollout = $1 and number = $2`, rollout, number, keys).
			Scan(&id, &run.Spec, &run.Stages, &run.Opened, &run.Digest, &run.Approvers, &run.Kinds)
		if err != nil {
			return orElse(err, noRollout(rollout))
		}
		if run.Jobs, err = collect(ctx, tx, func(row pgx.CollectableRow) (job report.Job, err error) {
			err = row.Scan(&job.ID, &job.Cluster, &job.Stage, (*string)(&job.State), &job.Reason, &job.Relapsed)
			return job, err
		}, `select id, cluster, stage, state, reason, id in (select job_id from refit.relapses where run_id = $1)
			from refit.jobs where run_id = $1 order by position, id`, id); err != nil {
			return err
		}
		run.Spans, err = collect(ctx, tx, func(row pgx.CollectableRow) (span report.Span, err error) {
			err = row.Scan(&span.Job, &span.Outcome, &span.From, &span.Until)
			return span, err
		}, `select s.job_id, coalesce(s.outcome, ''), s.started_at, coalesce(s.finished_at, refit.now())
			from refit.steps s join refit.jobs j on j.id = s.job_id where j.run_id = $1`, id)
		return err
	})
	return run, err
}

// Past lists a cluster's jobs, newest first.
func (r Reports) Past(ctx context.Context, cluster string, limit int) ([]report.Past, error) {
	return collect(ctx, r.store.pool, pgx.RowToStructByPos[report.Past], `
		select r.rollout, r.number, j.state, j.reason, j.from_version, j.to_version, r.requested_by, coalesce(r.spec ->> 'changeRef', ''),
		       coalesce(j.started_at, j.finished_at, r.started_at),
		       (select coalesce(jsonb_agg(jsonb_build_object('Name', name, 'Outcome', outcome, 'Window', window_name, 'Override', override_reason,
		            'Detail', detail, 'StartedAt', started_at, 'FinishedAt', finished_at) order by id), '[]') from refit.steps where job_id = j.id)
		from refit.jobs j join refit.runs r on r.id = j.run_id where j.cluster = $1 order by j.id desc limit $2`, cluster, limit)
}

// Vitals reads what the installation is monitored by.
func (r Reports) Vitals(ctx context.Context) (vitals report.Vitals, err error) {
	if vitals.Sources, err = r.Sources(ctx); err != nil {
		return vitals, err
	}
	err = r.store.snapshot(ctx, func(tx pgx.Tx) error {
		if err := tx.QueryRow(ctx, `select refit.now(), paused, (select count(*) from refit.outbox) + (select count(*) from refit.unannounced)
			from refit.installation`).Scan(&vitals.Now, &vitals.Paused, &vitals.Unsent); err != nil {
			return err
		}
		vitals.Runs, err = pulses(ctx, tx)
		return err
	})
	return vitals, err
}

func pulses(ctx context.Context, tx pgx.Tx) ([]report.Pulse, error) {
	runs, err := loadLiveRuns(ctx, tx, nil)
	if err != nil {
		return nil, err
	}
	live := map[string]LiveRun{}
	for _, run := range runs {
		live[run.Rollout] = run
	}
	return collect(ctx, tx, func(row pgx.CollectableRow) (pulse report.Pulse, err error) {
		var changed, due, anyDue, wakes *time.Time
		err = row.Scan(&pulse.Rollout, &pulse.State, &pulse.Counts, &changed, &due, &anyDue, &wakes)
		if run, isLive := live[pulse.Rollout]; isLive {
			pulse.Stalled = plan.Stalled(run.Run, plan.Signs{Changed: orZero(changed), Due: orZero(due), AnyDue: orZero(anyDue), Wakes: orZero(wakes)}, run.Now)
		}
		return pulse, err
	}, `with steps as (select j.run_id, s.deadline, s.finished_at from refit.jobs j join refit.steps s on s.job_id = j.id where j.state = 'running')
		select r.rollout, r.state, `+jobCounts+`,
		       greatest((select at from refit.events where rollout = r.rollout and type <> 'schedule.skipped' order by id desc limit 1),
		                (select max(finished_at) from steps where run_id = r.id)),
		       (select max(deadline) from steps where run_id = r.id and finished_at is null),
		       (select max(deadline) from steps where finished_at is null),
		       (select min(asleep_until) from refit.jobs where run_id = r.id and state = 'pending' and asleep_until is not null)
		from (select * from refit.runs r where coalesce(finished_at > refit.now() - $1::interval, true)
		        and exists (select from refit.rollouts where name = r.rollout)
		        and not exists (select from refit.runs later where later.rollout = r.rollout and later.number > r.number)
		      order by finished_at is not null, state = 'succeeded', id desc limit $2) r`, pulseFor, maxPulses)
}
