package capi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/version"
)

var topologyVersionPath = fieldPath{"spec", "topology", "version"}

// basis is what an observation read, and what Prepare made for its next step.
type basis struct {
	snapshot
	judged drift.Cluster
	next   drift.Step
	clones []clone
}

// Observe implements driver.Upgrader.
func (d *Driver) Observe(ctx context.Context, job driver.Job) (fleet.Observation, error) {
	return driver.ObserveAndConfirm(ctx, job, d.observe, d.Reread)
}

func (d *Driver) observe(ctx context.Context, job driver.Job) (fleet.Observation, error) {
	snap, exists, err := d.lookUp(ctx, job.Cluster)
	if err != nil || !exists {
		return driver.Gone(job), err
	}
	if snap.cluster.hasRelease() {
		return fleet.Observation{Cluster: fleet.Cluster{Ref: job.Cluster}, Blocked: "Giant Swarm manages the cluster now", Progress: fleet.UnderWay}, nil
	}
	if _, err := d.markRepairs(ctx, snap, job.Goal, job.Owner); err != nil {
		return fleet.Observation{}, err
	}
	model, polling := d.modelWithNodes(ctx, snap, nil)
	read := &basis{snapshot: snap, judged: model}
	seen, unknown := snap.unknown(d.Source, model, job.Started)
	if !unknown {
		seen, read.next = model.Judge(job.Progress())
		seen.Cluster = snap.listed(d.Source, model)
		if polling && job.Step != "" {
			seen.RecheckIn = driver.PollInterval
		}
	}
	seen.Basis = read
	return seen, nil
}

// Reread implements driver.Upgrader.
func (d *Driver) Reread(ctx context.Context, job driver.Job) error {
	return d.reread(ctx, job.Cluster.Namespace, job.Cluster.Name)
}

// reread covers what Refit writes to. A machine that the cache has yet to hear of only delays a step.
func (d *Driver) reread(ctx context.Context, namespace, name string) error {
	clusters, err := d.clusters.In(ctx, clusterKind, namespace)
	if err != nil {
		return err
	}
	if err := clusters.Reread(ctx, namespace, name); err != nil {
		return err
	}
	cluster, found := clusters.Get(namespace, name)
	if !found {
		return nil
	}
	_, err = d.rereadUnits(ctx, cluster)
	return err
}

// Step implements driver.Upgrader.
func (d *Driver) Step(ctx context.Context, _ driver.Job, seen fleet.Observation, edits spec.Edits) error {
	read, _ := seen.Basis.(*basis)
	err := d.writer.Write(ctx, read.change(edits))
	if read.next.UnitIndex == drift.WholeCluster {
		return tolerateUnfinished(err)
	}
	return err
}

// change is what the next step writes: the topology's version, or one unit's version and templates.
func (b basis) change(edits spec.Edits) driver.Change {
	change := driver.ActionsChange(clusterKind, b.cluster.Meta, edits)
	wanted := version.Read(b.next.Version)
	if b.units[0].provider.Suffix == suffixNone {
		wanted = wanted.WithoutSuffix() // its pools run the same builds
	}
	if b.next.UnitIndex == drift.WholeCluster {
		return change.WithRequest(change.Cluster, driver.Field{Path: topologyVersionPath, Value: "v" + wanted.String()})
	}
	// The version and the templates change in one write, or the machines would roll twice.
	unit := b.units[b.next.UnitIndex]
	fields := []driver.Field{{Path: unit.versionPath, Value: unit.provider.spell(wanted, unit.Version)}}
	for _, template := range b.clones {
		fields = append(fields, driver.Field{Path: append(slices.Clone(template.path), "name"), Value: template.name})
	}
	return change.WithRequest(unit.versioned, fields...)
}

// tolerateUnfinished lets a job try again when the webhook, which reads its own
// cache, has not yet seen the last upgrade end, or could not look.
func tolerateUnfinished(err error) error {
	if kube.Rejected(err) && (strings.Contains(err.Error(), "previous upgrade") || strings.Contains(err.Error(), "failed to check if")) {
		return errors.New(err.Error())
	}
	return err
}

// sendPatch patches a Cluster or a unit through its cache, so that the next observation sees the write.
func (d *Driver) sendPatch(ctx context.Context, patch driver.Patch) error {
	if patch.Object.Kind == clusterKind {
		return d.clusters.Patch(ctx, patch)
	}
	return d.units.Patch(ctx, patch)
}

// Finalize implements driver.Upgrader. Cluster API cannot take a version back, so there is nothing to withdraw.
func (d *Driver) Finalize(ctx context.Context, _ driver.Job, seen fleet.Observation, edits spec.Edits) error {
	read, exists := seen.Basis.(*basis)
	if !exists {
		return nil
	}
	return d.writer.Write(ctx, driver.ActionsChange(clusterKind, read.cluster.Meta, edits))
}

// RevertedBy implements driver.Upgrader.
func (d *Driver) RevertedBy(ctx context.Context, job driver.Job) string {
	seen, _ := d.Observe(ctx, job) // after an error there is no basis
	if read, exists := seen.Basis.(*basis); exists && len(read.units) > 0 {
		for _, step := range read.judged.Steps(job.Goal) {
			if step.String() != job.Step {
				continue
			}
			object := ref{clusterKind, job.Cluster.Name}
			path := topologyVersionPath
			if step.UnitIndex != drift.WholeCluster {
				unit := read.units[step.UnitIndex]
				object = ref{unit.versioned.Kind, unit.versioned.Name}
				path = unit.versionPath
			}
			if live, err := d.get(ctx, job.Cluster.Namespace, object); err == nil {
				return fmt.Sprintf("%s of %s %s was put back to %s by %s", path, object.Kind, object.name, step.Current, kube.Manager(live, path...))
			}
		}
	}
	return "something put the version back"
}

func (d *Driver) get(ctx context.Context, namespace string, object ref) (*kube.Object, error) {
	resource, err := d.Resource(ctx, object.GroupKind)
	if err != nil {
		return nil, err
	}
	return d.Get(ctx, resource, namespace, object.name)
}

// WithdrawAll implements driver.Cleaner. No request of this driver can be withdrawn.
func (*Driver) WithdrawAll(context.Context, fleet.Owner) error { return nil }
