package ocm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// How old a root policy may be: normally, and when a replica disagrees with it.
const (
	rootMaxAge      = 30 * time.Second
	freshRootMaxAge = time.Second
)

// recheckEvery is how often a step looks again when nothing signals.
const recheckEvery = 2 * time.Second

// Observe implements driver.Upgrader.
func (d *policyDriver) Observe(ctx context.Context, job driver.Job) (fleet.Observation, error) {
	if err := d.clusters.Ready(ctx); err != nil {
		return fleet.Observation{}, err
	}
	cluster, found := d.clusters.Get("", job.Cluster.Name)
	if !found || cluster.UID != job.Cluster.UID || cluster.Deleting {
		return fleet.Observation{Cluster: fleet.Cluster{Ref: job.Cluster}, Gone: true, Basis: cluster}, nil
	}
	var readings []reading
	for _, name := range allPolicies(job.Goal) {
		read, err := d.read(ctx, job, parsePolicyRef(name))
		if err != nil {
			return fleet.Observation{}, err
		}
		placement, err := d.placementAtJob(ctx, job, read, cluster)
		if err != nil {
			return fleet.Observation{}, err
		}
		if placement != notPlaced {
			readings = append(readings, read)
		}
	}
	seen := judge(job, cluster, readings, time.Now())
	if job.Step != "" && !seen.Soaking {
		seen.RecheckIn = recheckEvery // no event tells of a change to a root, or of the end of settleTime
	}
	if seen.WithdrawFirst && cluster.unusable != "" {
		// The cluster cannot confirm the withdrawal, and a label that marks it as failed must not wait for that.
		unplaces, err := d.actionsMayUnplace(ctx, job, cluster)
		if err != nil {
			return fleet.Observation{}, err
		}
		seen.WithdrawFirst = unplaces
	}
	return seen, nil
}

// actionsMayUnplace looks at every binding beside the job's policies, since a policy also
// prunes when one that it depends on is taken away.
func (d *policyDriver) actionsMayUnplace(ctx context.Context, job driver.Job, cluster managedCluster) (bool, error) {
	if len(job.Actions.LabelChanges(cluster.Labels)) == 0 {
		return false, nil
	}
	edited := editedLabels(cluster.Labels, job.Actions)
	for _, name := range allPolicies(job.Goal) {
		bindings, err := d.bindings(ctx, parsePolicyRef(name).namespace, time.Now().Add(-bindingsMaxAge))
		if err != nil {
			return false, err
		}
		for _, b := range bindings {
			if b.placement.selects(cluster.Labels) != notPlaced && b.placement.selects(edited) != isPlaced {
				return true, nil
			}
		}
	}
	return false, nil
}

func allPolicies(goal fleet.Goal) []string {
	if len(goal.AllPolicies) > 0 {
		return goal.AllPolicies
	}
	return goal.Policies
}

// placementAtJob never lets go of a policy that the survey found placed, or that the job has tried to enforce.
func (d *policyDriver) placementAtJob(ctx context.Context, job driver.Job, read reading, cluster managedCluster) (placed, error) {
	if read.original != nil || slices.Contains(job.Goal.Policies, read.root.String()) || slices.Contains(job.Tried, read.root.step().String()) {
		return isPlaced, nil
	}
	bindings, err := d.bindings(ctx, read.root.namespace, time.Now().Add(-bindingsMaxAge))
	if err != nil {
		return notPlaced, err
	}
	return judgePlacement(read.root, bindings, cluster, time.Now()), nil
}

func (d *policyDriver) read(ctx context.Context, job driver.Job, policy policyRef) (read reading, err error) {
	read.original, err = d.replicasFor(job, policy).get(ctx, job.Cluster.Name)
	if err != nil {
		return read, err
	}
	if slices.Contains(job.Tried, policy.step().String()) && job.Target.Enforce == spec.EnforceCopy {
		copied := runObject(job.Owner, policy)
		read.copied, err = d.replicasFor(job, copied).get(ctx, job.Cluster.Name)
		if err != nil {
			return read, err
		}
		read.copyRoot, err = d.root(ctx, copied, rootMaxAge)
		if err != nil {
			return read, err
		}
	}
	read.root, err = d.root(ctx, policy, rootMaxAge)
	if err == nil && read.outdated() {
		read.root, err = d.root(ctx, policy, freshRootMaxAge)
	}
	return read, err
}

// Reread implements driver.Upgrader.
func (d *policyDriver) Reread(ctx context.Context, job driver.Job) error {
	for _, name := range allPolicies(job.Goal) {
		if err := d.replicasFor(job, parsePolicyRef(name)).reread(ctx, job.Cluster.Name); err != nil {
			return err
		}
	}
	return d.clusters.Reread(ctx, "", job.Cluster.Name)
}

// Step implements driver.Upgrader.
func (d *policyDriver) Step(ctx context.Context, job driver.Job, seen fleet.Observation, edits spec.Edits) error {
	cluster, _ := seen.Basis.(managedCluster)
	return d.writer.Write(ctx, enforceChange(job.Owner, cluster, parsePolicyRef(seen.Steps[0].Unit), edits))
}

// enforceChange sets the label that makes the run's Placement for a policy select the cluster.
func enforceChange(owner fleet.Owner, cluster managedCluster, policy policyRef, edits spec.Edits) driver.Change {
	change := driver.ActionsChange(clusterKind, cluster.Meta, edits)
	return change.WithRequest(change.Cluster, driver.Field{Path: stepLabelPath, Value: stepLabelValue(owner, policy)})
}

// Finalize implements driver.Upgrader.
func (d *policyDriver) Finalize(ctx context.Context, job driver.Job, seen fleet.Observation, edits spec.Edits) error {
	cluster, _ := seen.Basis.(managedCluster)
	if cluster.UID != job.Cluster.UID {
		return nil
	}
	return d.writer.Write(ctx, withdrawChange(job.Owner, cluster.Meta, edits))
}

// withdrawChange applies edits, and removes the step label if it is the run's own.
func withdrawChange(owner fleet.Owner, cluster kube.Meta, edits spec.Edits) driver.Change {
	change := driver.ActionsChange(clusterKind, cluster, edits)
	if strings.HasPrefix(cluster.Labels[stepLabel], runLabelPrefix(owner)) {
		change.Labels[stepLabel] = nil
	}
	return change
}

// sendPatch patches a ManagedCluster through the cache, so that the next observation sees the write.
func (d *policyDriver) sendPatch(ctx context.Context, patch driver.Patch) error {
	return d.clusters.Patch(ctx, "", patch.Object.Name, patch.Body)
}

// RevertedBy implements driver.Upgrader.
func (d *policyDriver) RevertedBy(ctx context.Context, job driver.Job) string {
	manager := "something"
	if object, err := d.Get(ctx, managedClusters, "", job.Cluster.Name); err == nil {
		manager = kube.Manager(object, stepLabelPath...)
	}
	return fmt.Sprintf("the label %s was taken off or changed by %s", stepLabel, manager)
}

// WithdrawAll implements driver.Cleaner.
func (d *policyDriver) WithdrawAll(ctx context.Context, owner fleet.Owner) error {
	labelled, err := d.List(ctx, managedClusters, kube.Query{Labels: stepLabel})
	faults := []error{err}
	for _, object := range labelled {
		faults = append(faults, d.writer.Write(ctx, withdrawChange(owner, kube.MetaOf(object), spec.Edits{})))
	}
	return errors.Join(faults...)
}

// Owned implements driver.Cleaner.
func (d *policyDriver) Owned(ctx context.Context, installation string) (map[string][]fleet.Object, error) {
	byRun := map[string][]fleet.Object{}
	for _, namespace := range d.namespaces {
		for _, resource := range []kube.Resource{policies, placements, placementBindings} {
			// A replica may carry its root's labels, but it is the hub's to delete.
			query := kube.Query{Namespace: namespace, Labels: "!" + rootPolicyLabel}
			if err := d.CollectOwned(ctx, installation, resource, query, byRun); err != nil {
				return nil, err
			}
		}
	}
	// A hub without the kind, or the right to list it, has had none from Refit.
	if err := d.CollectOwned(ctx, installation, manifestWorks, kube.Query{}, byRun); err != nil && !kube.Missing(err) && !kube.Rejected(err) {
		return nil, err
	}
	return byRun, nil
}

// Remove implements driver.Cleaner.
func (d *policyDriver) Remove(ctx context.Context, owner fleet.Owner, object fleet.Object) error {
	return d.RemoveOwned(ctx, owner, object)
}
