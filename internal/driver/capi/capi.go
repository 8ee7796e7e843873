// Package capi moves the clusters of a Cluster API management cluster from
// version to version: by the topology's version where there is one, and
// otherwise the control plane first and then each pool.
package capi

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// Driver is the capi driver for one management cluster.
type Driver struct {
	*driver.Hub
	stop     context.CancelFunc
	clusters *driver.Caches[clusterObject]
	units    *driver.Caches[unitObject]
	machines *driver.Caches[machineObject]

	sets *driver.Caches[setObject]
	// hasRelease picks Giant Swarm's clusters in place of all the others.
	hasRelease bool
	// usesGit is set if the steps go to a repository, and only the actions to the hub.
	usesGit     bool
	ignoreNodes spec.Selector
	nodes       sync.Map // driver.Key -> nodeReading
	used        usedTemplates
	writer      driver.Writer
}

// New makes a driver. It watches each kind from the first time that it needs it.
func New(hub *driver.Hub, source spec.Source) *Driver {
	ctx, stop := context.WithCancel(context.Background())
	d := &Driver{
		Hub:         hub,
		stop:        stop,
		usesGit:     source.Git != nil,
		ignoreNodes: source.IgnoreNodes,
		clusters:    driver.NewCaches(ctx, hub, source.Namespaces, (*kube.Object).GetName, trimCluster),
		units:       driver.NewCaches(ctx, hub, source.Namespaces, clusterOf, trimUnit),
		sets:        driver.NewCaches(ctx, hub, source.Namespaces, clusterOf, trimSet),
		machines:    driver.NewCaches(ctx, hub, source.Namespaces, clusterOf, trimMachine),
	}
	d.writer = driver.PatchWriter(d.sendPatch)
	return d
}

// Close implements driver.Driver.
func (d *Driver) Close() {
	d.stop()
	d.Client.Close()
}

// Clusters implements driver.Surveyor.
func (d *Driver) Clusters(ctx context.Context) ([]fleet.Cluster, error) {
	all, err := d.snapshots(ctx)
	clusters := make([]fleet.Cluster, len(all))
	for i, snap := range all {
		clusters[i] = snap.listed(d.Source, snap.model(nil))
	}
	return clusters, err
}

// existing lists the Clusters that are this driver's to move.
func (d *Driver) existing(ctx context.Context) ([]clusterObject, error) {
	clusters, err := d.clusters.All(ctx, clusterKind)
	return slices.DeleteFunc(clusters, func(cluster clusterObject) bool { return cluster.Deleting || cluster.hasRelease() != d.hasRelease }), err
}

func (d *Driver) snapshots(ctx context.Context) ([]snapshot, error) {
	clusters, err := d.existing(ctx)
	if err != nil {
		return nil, err
	}
	return d.snapshotsOf(ctx, clusters)
}

func (d *Driver) snapshotsOf(ctx context.Context, clusters []clusterObject) (all []snapshot, err error) {
	for _, cluster := range clusters {
		snap, err := d.snapshot(ctx, cluster)
		if err != nil {
			return nil, err
		}
		all = append(all, snap)
	}
	return all, nil
}

func (d *Driver) lookUp(ctx context.Context, wanted fleet.Ref) (snap snapshot, exists bool, err error) {
	clusters, err := d.clusters.In(ctx, clusterKind, wanted.Namespace)
	if err != nil {
		return snap, false, err
	}
	cluster, found := clusters.Get(wanted.Namespace, wanted.Name)
	if !found || cluster.UID != wanted.UID || cluster.Deleting {
		return snap, false, nil
	}
	snap, err = d.snapshot(ctx, cluster)
	return snap, true, err
}

// snapshot reads a cluster's objects from the caches. A kind of control plane
// that cannot be read is a fault of its own clusters alone.
func (d *Driver) snapshot(ctx context.Context, cluster clusterObject) (snapshot, error) {
	snap := snapshot{cluster: cluster}
	key := driver.Key(cluster.Namespace, cluster.Meta.Name)
	if cluster.controlPlane.name == "" {
		return snap.noControlPlane(""), nil
	}
	controlPlanes, err := d.units.In(ctx, cluster.controlPlane.GroupKind, cluster.Namespace)
	if driver.Refused(err) {
		return snap.noControlPlane(err.Error()), nil
	}
	if err != nil {
		return snap, err
	}
	controlPlane, found := controlPlanes.Get(cluster.Namespace, cluster.controlPlane.name)
	if !found {
		return snap.noControlPlane("it does not exist"), nil
	}
	snap.units = []unitObject{controlPlane}
	for _, kind := range poolKinds {
		if pools, err := d.units.In(ctx, kind, cluster.Namespace); err == nil {
			snap.units = append(snap.units, slices.DeleteFunc(pools.Of(key), func(pool unitObject) bool { return pool.deleting })...)
		} else if !errors.Is(err, driver.ErrUnserved) {
			return snap, err
		}
	}
	for i := 1; i < len(snap.units); i++ {
		snap.units[i], err = d.withInfrastructure(ctx, snap.units[i])
		if err != nil {
			return snap, err
		}
	}
	machines, err := d.machines.In(ctx, machineKind, cluster.Namespace)
	if err != nil {
		return snap, err
	}
	snap.machines = machines.Of(key)
	snap.sets, err = d.setsOf(ctx, cluster)
	return snap, err
}

// withInfrastructure completes a pool whose infrastructure object names its version.
func (d *Driver) withInfrastructure(ctx context.Context, pool unitObject) (unitObject, error) {
	wanted := pool.template()
	if len(pool.provider.Version) == 0 {
		return pool, nil
	}
	objects, err := d.units.In(ctx, wanted.GroupKind, pool.namespace)
	if driver.Refused(err) {
		return pool.withoutInfrastructure(err.Error()), nil
	}
	if err != nil {
		return pool, err
	}
	infrastructure, found := objects.Get(pool.namespace, wanted.name)
	if !found {
		return pool.withoutInfrastructure("it does not exist"), nil
	}
	return pool.withInfrastructure(infrastructure), nil
}

// setsOf does without MachineSets where they cannot be read. The machines of a
// standalone one still show, as belonging to no pool.
func (d *Driver) setsOf(ctx context.Context, cluster clusterObject) ([]setObject, error) {
	if d.hasRelease {
		return nil, nil
	}
	sets, err := d.sets.In(ctx, machineSetKind, cluster.Namespace)
	if driver.Refused(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return sets.Of(driver.Key(cluster.Namespace, cluster.Meta.Name)), nil
}
