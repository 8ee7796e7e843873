package capi

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
)

// Refresh implements driver.Surveyor.
func (d *Driver) Refresh(ctx context.Context) error {
	if err := d.relistClusters(ctx); err != nil {
		return err
	}
	return d.relistParts(ctx)
}

// selectFresh reads the clusters that a request selects. If they are few, it asks the
// hub only for what a step would write to, and takes their machines from the cache.
func (d *Driver) selectFresh(ctx context.Context, request driver.Request) ([]snapshot, error) {
	refresher := driver.Refresher{Cached: d.cachedRefs, Reread: d.rereadCluster, Relist: d.relistClusters}
	if err := refresher.Refresh(ctx, request); err != nil {
		return nil, err
	}
	selected, err := d.existing(ctx)
	if err != nil {
		return nil, err
	}
	selected = slices.DeleteFunc(selected, func(cluster clusterObject) bool {
		return !request.Selects(fleet.Cluster{Ref: cluster.ref(d.Source), Labels: cluster.Labels})
	})
	if err := d.refreshParts(ctx, selected); err != nil {
		return nil, err
	}
	return d.snapshotsOf(ctx, selected)
}

func (d *Driver) cachedRefs(ctx context.Context) ([]fleet.Ref, error) {
	clusters, err := d.existing(ctx)
	refs := make([]fleet.Ref, len(clusters))
	for i, cluster := range clusters {
		refs[i] = cluster.ref(d.Source)
	}
	return refs, explainUnserved(err)
}

func (d *Driver) rereadCluster(ctx context.Context, cluster fleet.Ref) error {
	clusters, err := d.clusters.In(ctx, clusterKind, cluster.Namespace)
	if err != nil {
		return err
	}
	return clusters.Reread(ctx, cluster.Namespace, cluster.Name)
}

func (d *Driver) relistClusters(ctx context.Context) error {
	return explainUnserved(d.clusters.Refresh(ctx, clusterKind))
}

func explainUnserved(err error) error {
	if errors.Is(err, driver.ErrUnserved) {
		return driver.Refusef("this is not a Cluster API management cluster: %s is not served", clusterKind)
	}
	return err
}

func (d *Driver) refreshParts(ctx context.Context, clusters []clusterObject) error {
	if len(clusters) > driver.MaxRereads {
		return d.relistParts(ctx)
	}
	for _, cluster := range clusters {
		whole, err := d.rereadUnits(ctx, cluster)
		if err != nil {
			return err
		}
		if !whole {
			// What the cache lacks may be new, and the survey would block the cluster for it.
			return d.relistParts(ctx)
		}
	}
	return nil
}

// rereadUnits reads a cluster's control plane and pools. whole is unset if the cache has no control plane for it.
func (d *Driver) rereadUnits(ctx context.Context, cluster clusterObject) (whole bool, err error) {
	snap, err := d.snapshot(ctx, cluster)
	if err != nil {
		return false, err
	}
	for _, unit := range snap.units {
		units, err := d.units.In(ctx, unit.versioned.Kind, cluster.Namespace)
		if err != nil {
			return false, err
		}
		if err := units.Reread(ctx, cluster.Namespace, unit.versioned.Name); err != nil {
			return false, err
		}
	}
	return len(snap.units) > 0, nil
}

// withEveryPool asks the hub for one cluster's pools, and then reads the cluster from the caches.
func (d *Driver) withEveryPool(ctx context.Context, cluster clusterObject) (snapshot, error) {
	for _, kind := range poolKinds {
		pools, err := d.units.In(ctx, kind, cluster.Namespace)
		if err == nil && len(validation.IsValidLabelValue(cluster.Meta.Name)) == 0 {
			err = pools.Add(ctx, cluster.Namespace, clusterLabel+"="+cluster.Meta.Name)
		}
		if err != nil && !errors.Is(err, driver.ErrUnserved) {
			return snapshot{}, err
		}
	}
	return d.snapshot(ctx, cluster)
}

// relistParts lists the machines, control planes and pools of all clusters.
func (d *Driver) relistParts(ctx context.Context) error {
	if err := d.machines.Refresh(ctx, machineKind); err != nil {
		return explainUnserved(err)
	}
	if !d.hasRelease {
		if err := d.sets.Refresh(ctx, machineSetKind); err != nil && !driver.Refused(err) {
			return err
		}
	}
	clusters, err := d.clusters.All(ctx, clusterKind)
	if err != nil {
		return err
	}
	for _, kind := range unitKinds(clusters) {
		// After a refusal, snapshot says what that means for each cluster.
		if err := d.units.Refresh(ctx, kind); err != nil && !driver.Refused(err) {
			return err
		}
	}
	return nil
}

// unitKinds lists the kinds that may hold the versions of some clusters.
func unitKinds(clusters []clusterObject) []schema.GroupKind {
	kinds := slices.Clone(poolKinds)
	for _, cluster := range clusters {
		if kind := cluster.controlPlane.GroupKind; !kind.Empty() && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	for _, row := range providers.Pools {
		if len(row.Version) > 0 && slices.ContainsFunc(kinds, row.sharesProvider) {
			kinds = append(kinds, schema.GroupKind{Group: infrastructureGroup, Kind: row.Kind})
		}
	}
	return kinds
}
