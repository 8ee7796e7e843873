package capi

import (
	"context"

	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// ReleaseClusters is the clusters that Giant Swarm manages, as Cluster API shows them.
// The capi driver itself leaves them alone: Helm would overwrite its patches.
type ReleaseClusters struct{ driver *Driver }

// NewReleaseClusters watches a management cluster's Giant Swarm clusters.
func NewReleaseClusters(hub *driver.Hub, source spec.Source) ReleaseClusters {
	d := New(hub, source)
	d.hasRelease = true
	return ReleaseClusters{d}
}

// ReleaseCluster is one such cluster.
type ReleaseCluster struct {
	kube.Meta
	// Infrastructure is the kind of its infrastructure.
	Infrastructure string
	// Model has no units, and Unreadable says why, if there is no control plane to read.
	Model      drift.Cluster
	Unreadable string
	// Upgrading is the condition that a vintage cluster reports.
	Upgrading kube.Condition
	// GitOpsTool manages its release label; empty if none does.
	GitOpsTool string
}

func (s snapshot) releaseCluster() ReleaseCluster {
	return ReleaseCluster{
		Meta:           s.cluster.Meta,
		Infrastructure: s.cluster.infrastructure,
		Model:          s.model(nil),
		Unreadable:     s.unreadable,
		Upgrading:      s.cluster.upgrading,
		GitOpsTool:     s.cluster.gitOpsTool,
	}
}

func releaseClusters(snaps []snapshot) (clusters []ReleaseCluster) {
	for _, snap := range snaps {
		clusters = append(clusters, snap.releaseCluster())
	}
	return clusters
}

// All lists the clusters from the caches.
func (r ReleaseClusters) All(ctx context.Context) ([]ReleaseCluster, error) {
	all, err := r.driver.snapshots(ctx)
	return releaseClusters(all), err
}

// Selected lists the clusters that a request selects, as of now.
func (r ReleaseClusters) Selected(ctx context.Context, request driver.Request) ([]ReleaseCluster, error) {
	selected, err := r.driver.selectFresh(ctx, request)
	return releaseClusters(selected), err
}

// Refresh lists all that the caches hold again.
func (r ReleaseClusters) Refresh(ctx context.Context) error { return r.driver.Refresh(ctx) }

// One reads a cluster from the caches, and asks the Nodes of any pool that has no Machines.
func (r ReleaseClusters) One(ctx context.Context, cluster fleet.Ref) (releaseCluster ReleaseCluster, exists bool, err error) {
	snap, exists, err := r.driver.lookUp(ctx, cluster)
	if exists && err == nil {
		releaseCluster = snap.releaseCluster()
		releaseCluster.Model, _ = r.driver.modelWithNodes(ctx, snap, nil)
	}
	return releaseCluster, exists, err
}

// IgnoreNodes is the Source's selector of the Nodes that do not count.
func (r ReleaseClusters) IgnoreNodes() spec.Selector { return r.driver.ignoreNodes }

// Reread brings the caches up to date for a cluster.
func (r ReleaseClusters) Reread(ctx context.Context, cluster fleet.Ref) error {
	return r.driver.reread(ctx, cluster.Namespace, cluster.Name)
}

// Patch sends a patch of a Cluster.
func (r ReleaseClusters) Patch(ctx context.Context, patch driver.Patch) error {
	return r.driver.clusters.Patch(ctx, patch)
}

// Live reads a Cluster from the hub.
func (r ReleaseClusters) Live(ctx context.Context, cluster fleet.Ref) (*kube.Object, error) {
	return r.driver.get(ctx, cluster.Namespace, ref{clusterKind, cluster.Name})
}

// Close ends the watches.
func (r ReleaseClusters) Close() { r.driver.Close() }
