package ocm

import (
	"context"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/spec"
)

// byTarget sends each call to the way of moving a cluster that its target names.
type byTarget struct{ *policyDriver }

func (b byTarget) way(target spec.Target) driver.Driver {
	if len(target.ManifestWorks) > 0 {
		return workDriver(b)
	}
	return b.policyDriver
}

func (b byTarget) Survey(ctx context.Context, request driver.Request) ([]fleet.Finding, error) {
	return b.way(request.Target).Survey(ctx, request)
}

func (b byTarget) Preflight(ctx context.Context, request driver.Request, findings []fleet.Finding) error {
	return b.way(request.Target).Preflight(ctx, request, findings)
}

func (b byTarget) Observe(ctx context.Context, job driver.Job) (fleet.Observation, error) {
	return b.way(job.Target).Observe(ctx, job)
}

func (b byTarget) Reread(ctx context.Context, job driver.Job) error {
	return b.way(job.Target).Reread(ctx, job)
}

func (b byTarget) Prepare(ctx context.Context, job driver.Job, seen fleet.Observation) error {
	return b.way(job.Target).Prepare(ctx, job, seen)
}

func (b byTarget) Step(ctx context.Context, job driver.Job, seen fleet.Observation, edits spec.Edits) error {
	return b.way(job.Target).Step(ctx, job, seen, edits)
}

func (b byTarget) Settle(ctx context.Context, job driver.Job, seen fleet.Observation, edits spec.Edits) error {
	return b.way(job.Target).Settle(ctx, job, seen, edits)
}

func (b byTarget) Blame(ctx context.Context, job driver.Job) string {
	return b.way(job.Target).Blame(ctx, job)
}
