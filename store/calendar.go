package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/calendar"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

// preparedCalendar spares each gate from parsing the calendar again.
type preparedCalendar struct {
	calendar.Calendar
	revision string
}

// Calendar lists the stored windows and freezes by name.
func (s *Store) Calendar(ctx context.Context) ([]spec.Document[spec.Window], []spec.Document[spec.Freeze], error) {
	return listCalendar(ctx, s.pool)
}

func listCalendar(ctx context.Context, db querier) ([]spec.Document[spec.Window], []spec.Document[spec.Freeze], error) {
	windows, err := listDocuments[spec.Window](ctx, db, spec.KindWindow)
	if err != nil {
		return nil, nil, err
	}
	freezes, err := listDocuments[spec.Freeze](ctx, db, spec.KindFreeze)
	return windows, freezes, err
}

// calendarAt is the calendar of a revision, or of a later one, with the durations that it needs.
func (s *Store) calendarAt(ctx context.Context, db querier, revision string) (world plan.World, err error) {
	prepared := s.calendar.Load()
	if prepared == nil || prepared.revision != revision {
		windows, freezes, err := listCalendar(ctx, db)
		if err != nil {
			return world, err
		}
		prepared = &preparedCalendar{revision: revision}
		if prepared.Calendar, err = calendar.New(windows, freezes); err != nil {
			return world, err
		}
		s.calendar.Store(prepared)
	}
	if world.Calendar = prepared.Calendar; world.Calendar.NeedsDurations() {
		world.Durations, err = loadDurations(ctx, db)
	}
	return world, err
}

// Durations is how long recent steps took.
func (s *Store) Durations(ctx context.Context) (plan.Durations, error) {
	return loadDurations(ctx, s.pool)
}

func loadDurations(ctx context.Context, db querier) (plan.Durations, error) {
	durations := plan.Durations{}
	_, err := collect(ctx, db, func(row pgx.CollectableRow) (estimate plan.Estimate, err error) {
		var source, kind string
		if err = row.Scan(&source, &kind, &estimate.Usual, &estimate.Long); durations[source] == nil {
			durations[source] = map[string]plan.Estimate{}
		}
		durations[source][kind] = estimate
		return estimate, err
	}, `select source, kind, percentile_disc(0.5) within group (order by took), percentile_disc(0.9) within group (order by took)
		from (select source, kind, finished_at - started_at as took from refit.steps where outcome = 'done' order by id desc limit 5000) recent
		group by source, kind`)
	return durations, err
}

// Now is the time by the clock that runs and calendars go by.
func (s *Store) Now(ctx context.Context) (time.Time, error) { return now(ctx, s.pool) }

func now(ctx context.Context, db querier) (at time.Time, err error) {
	err = db.QueryRow(ctx, `select refit.now()`).Scan(&at)
	return at, err
}

// world loads what bears on a run's admission from outside it. A cluster that a
// job left moving counts against spread until it is seen settled.
func (s *Store) world(ctx context.Context, db querier, run LiveRun) (plan.World, error) {
	world, err := s.calendarAt(ctx, db, run.calendar)
	if world.SourceLimits = run.sourceLimits; err != nil || len(run.sourceLimits)+len(run.Spec.Strategy.Spread) == 0 {
		return world, err
	}
	var labels []string
	for _, spread := range run.Spec.Strategy.Spread {
		labels = append(labels, spread.Label)
	}
	err = db.QueryRow(ctx, `
		with slots as (select source, hub_uid || '/' || cluster_uid as lock, labels from refit.jobs where state in ('queued', 'running') and slot),
		left_moving as (
			select distinct on (lock) * from (
				select hub_uid || '/' || cluster_uid as lock, m.cluster, coalesce(c.labels, j.labels) as labels
				from refit.moving m join refit.jobs j on j.id = m.job_id left join refit.clusters c on c.cluster = m.cluster) noted
			where lock not in (select lock from slots) order by lock, cluster),
		moving as (select labels from slots union all select labels from left_moving)
		select (select coalesce(jsonb_object_agg(source, jobs), '{}') from (select source, count(*) as jobs from slots group by 1) counts),
		       (select coalesce(jsonb_object_agg(pair, jobs), '{}') from (
		            select key || '=' || value as pair, count(*) as jobs from moving, jsonb_each_text(labels) where key = any($1) group by 1) counts),
		       (select coalesce(jsonb_object_agg(lock, jsonb_build_object('cluster', cluster, 'labels', labels)), '{}') from left_moving)`,
		labels).Scan(&world.Load.BySource, &world.Load.ByLabel, &world.Load.LeftMoving)
	return world, err
}
