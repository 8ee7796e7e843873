package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
)

// RunTurns is when the clusters of one live run are expected to be upgraded.
type RunTurns struct {
	Rollout string
	Run     int
	Jobs    []ExpectedTurn
}

// ExpectedTurn is a job that has a step to take, and a time for it.
type ExpectedTurn struct {
	JobForecast
	Labels map[string]string
}

// ExpectedTurns forecasts every running run. It also returns the time by the database's clock.
func (s *Store) ExpectedTurns(ctx context.Context) (all []RunTurns, at time.Time, err error) {
	rollouts, err := collect(ctx, s.pool, pgx.RowTo[string], `select rollout from refit.runs where finished_at is null and state = 'running' order by id`)
	if err != nil {
		return nil, at, err
	}
	for _, rollout := range rollouts {
		err := s.withPlannedRun(ctx, rollout, func(tx pgx.Tx, run LiveRun) error {
			jobs, rows, _, err := s.forecastRun(ctx, tx, run, nil)
			if err != nil {
				return err
			}
			turns := RunTurns{Rollout: rollout, Run: run.Number}
			for i, job := range jobs {
				if !job.Start.IsZero() && (rows[i].Drifted || job.State != plan.Pending) {
					turns.Jobs = append(turns.Jobs, ExpectedTurn{job, rows[i].Labels})
				}
			}
			all = append(all, turns)
			return nil
		})
		// A run whose spec cannot be read says so in its own status.
		if err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
			return nil, at, err
		}
	}
	at, err = s.Now(ctx)
	return all, at, err
}
