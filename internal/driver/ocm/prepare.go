package ocm

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// Prepare implements driver.Upgrader. It covers all the remaining steps, so that
// the copies are taken at the start of the run.
func (d *policyDriver) Prepare(ctx context.Context, job driver.Job, seen fleet.Observation) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, step := range seen.Steps {
		group.Go(func() error { return d.prepare(ctx, job, parsePolicyRef(step.Unit)) })
	}
	return group.Wait()
}

// prepare creates the binding last, so that cleanup, which goes backwards, deletes it first.
func (d *policyDriver) prepare(ctx context.Context, job driver.Job, policy policyRef) error {
	ensure := func(resource kube.Resource, build func(context.Context) (*kube.Object, error)) error {
		entry := driver.LedgerEntry(resource, policy.namespace, runObject(job.Owner, policy).name)
		return job.Ledger.Ensure(ctx, entry, func(ctx context.Context) (string, error) {
			object, err := build(ctx)
			if err != nil {
				return "", err
			}
			return d.CreateOwned(ctx, job.Owner, resource, object)
		})
	}
	if job.Target.Enforce == spec.EnforceCopy {
		if err := ensure(policies, func(ctx context.Context) (*kube.Object, error) { return d.copyOf(ctx, job.Owner, policy) }); err != nil {
			return err
		}
	}
	if err := ensure(placements, func(context.Context) (*kube.Object, error) { return newPlacement(job.Owner, policy), nil }); err != nil {
		return err
	}
	return ensure(placementBindings, func(ctx context.Context) (*kube.Object, error) {
		return newBinding(job.Owner, policy, job.Target.Enforce), d.checkDecision(ctx, job.Owner, policy)
	})
}

// StepContent implements driver.ContentReader. A run enforces its copy, whatever has become of the policy since.
func (d *policyDriver) StepContent(ctx context.Context, job driver.Job, step fleet.Step) (string, error) {
	if len(job.Target.ManifestWorks) > 0 {
		return "", nil // the goal pins their content, and an edited one is refused
	}
	policy := parsePolicyRef(step.Unit)
	if job.Target.Enforce != spec.EnforceCopy {
		root, err := d.root(ctx, policy, freshRootMaxAge)
		return root.templates, err
	}
	copied, err := d.root(ctx, runObject(job.Owner, policy), rootMaxAge)
	if err != nil {
		return "", err
	}
	if copied.object == nil {
		return "", fmt.Errorf("the run's copy of policy %s cannot be found", policy)
	}
	return copied.object.GetAnnotations()[copiedAnnotation], nil
}

func (d *policyDriver) copyOf(ctx context.Context, owner fleet.Owner, policy policyRef) (*kube.Object, error) {
	root, err := d.root(ctx, policy, freshRootMaxAge)
	if err != nil {
		return nil, err
	}
	if root.object == nil {
		return nil, driver.Refusef("policy %s no longer exists", policy)
	}
	// The policy may have been edited, or placed, since the survey.
	if err := copyFault(root); err != nil {
		return nil, driver.Refusef("%w", err)
	}
	return newCopy(owner, root), nil
}
