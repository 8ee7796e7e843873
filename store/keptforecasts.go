package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/refit-fleet/refit/internal/plan"
)

// A forecast simulates every job of its run. For a large run a scheduler keeps one, so that status and why need not.
const (
	// keptFrom is the size of run from which that is done.
	keptFrom = 1001
	// forecastRenewal is how often one is made again although nothing has happened.
	forecastRenewal = 10 * time.Minute
	// forecastLife is how long readers use one. After that no scheduler can be running.
	forecastLife = 2 * forecastRenewal
)

// hasKeptForecast reports whether the run is of the kind for which schedulers keep one.
func (r LiveRun) hasKeptForecast() bool { return r.Total() >= keptFrom && r.State == plan.RunRunning }

const selectKeptForecastSQL = `
select run_ends, starts[place] as starts, ends[place] as ends
from refit.forecasts, lateral (select case when $2 > 0 then array_position(jobs, $2::bigint) end as place) job
where run_id = $1 and made_at > refit.now() - $3::interval`

type keptForecastRow struct{ RunEnds, Starts, Ends *time.Time }

// keptForecast reads when a run is expected to end and, unless job is zero, when that job is.
func keptForecast(ctx context.Context, db querier, run LiveRun, job int64) (row keptForecastRow, found bool, err error) {
	if !run.hasKeptForecast() {
		return row, false, nil
	}
	row, err = oneByName[keptForecastRow](ctx, db, selectKeptForecastSQL, run.ID, job, forecastLife)
	return row, err == nil, orElse(err, nil)
}

const selectWholeForecastSQL = `select run_ends, jobs, starts, ends from refit.forecasts where run_id = $1 and made_at > refit.now() - $2::interval`

type wholeForecastRow struct {
	RunEnds      *time.Time
	Jobs         []int64
	Starts, Ends []pgtype.Timestamptz
}

// keptExpectations has an expectation for each row. They are zero if no forecast is kept, or after an error.
func keptExpectations(ctx context.Context, db querier, run LiveRun, rows []unfinishedJobRow) (expected plan.RunForecast, found bool, err error) {
	expected.Jobs = make([]plan.Expectation, len(rows))
	if !run.hasKeptForecast() {
		return expected, false, nil
	}
	kept, err := oneByName[wholeForecastRow](ctx, db, selectWholeForecastSQL, run.ID, forecastLife)
	if err != nil {
		return expected, false, orElse(err, nil)
	}
	places := make(map[int64]int, len(rows))
	for i, row := range rows {
		places[row.Job] = i
	}
	for i, job := range kept.Jobs {
		if place, wanted := places[job]; wanted {
			expected.Jobs[place] = plan.Expectation{Start: kept.Starts[i].Time, End: kept.Ends[i].Time}
		}
	}
	expected.End = orZero(kept.RunEnds)
	return expected, true, nil
}

// selectDueForecastsSQL also deletes the forecasts of the runs that have ended.
const selectDueForecastsSQL = `
with ended as (
    delete from refit.forecasts f where exists (select from refit.runs where id = f.run_id and finished_at is not null)
)
select r.rollout
from refit.runs r
left join refit.forecasts f on f.run_id = r.id
where r.finished_at is null and r.state = 'running' and ($1::text[] is null or r.rollout = any($1))
  and (select sum((stage ->> 'clusters')::int) from jsonb_array_elements(r.stages) stage) >= $2
  and (f.run_id is null or f.made_at < refit.now() - $3::interval or f.last_event < (select max(id) from refit.events))
order by f.made_at nulls first`

const upsertForecastSQL = `
insert into refit.forecasts (run_id, made_at, last_event, run_ends, jobs, starts, ends)
values ($1, $2, $3, $4, $5, $6, $7)
on conflict (run_id) do update
set made_at = excluded.made_at, last_event = excluded.last_event, run_ends = excluded.run_ends,
    jobs = excluded.jobs, starts = excluded.starts, ends = excluded.ends`

// KeepForecasts makes the forecast of each large run that has none, or an outdated one. rollouts is nil for all.
func (s *Store) KeepForecasts(ctx context.Context, rollouts []string) error {
	due, err := collect(ctx, s.pool, pgx.RowTo[string], selectDueForecastsSQL, rollouts, keptFrom, forecastRenewal)
	for _, rollout := range due {
		err = errors.Join(err, s.keepForecast(ctx, rollout))
	}
	return err
}

func (s *Store) keepForecast(ctx context.Context, rollout string) error {
	var run LiveRun
	var world plan.World
	var rows []unfinishedJobRow
	var lastEvent int64
	err := s.withPlannedRun(ctx, rollout, func(tx pgx.Tx, live LiveRun) (err error) {
		run = live
		if err := tx.QueryRow(ctx, `select max(id) from refit.events`).Scan(&lastEvent); err != nil {
			return err
		}
		world, rows, err = s.unfinishedJobs(ctx, tx, run, jobChoice{})
		return err
	})
	if err != nil || len(rows) == 0 {
		return err
	}
	expected := expect(run, world, rows)
	jobs := convertEach(rows, func(row unfinishedJobRow) int64 { return row.Job })
	starts := convertEach(expected.Jobs, func(job plan.Expectation) *time.Time { return orNil(job.Start) })
	ends := convertEach(expected.Jobs, func(job plan.Expectation) *time.Time { return orNil(job.End) })
	_, err = s.pool.Exec(ctx, upsertForecastSQL, run.ID, run.Now, lastEvent, orNil(expected.End), jobs, starts, ends)
	return err
}
