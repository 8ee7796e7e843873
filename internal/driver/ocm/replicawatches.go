package ocm

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/kube"
)

// replicaWatches follows the replicas of one policy, at a cost that follows the number of clusters
// asked about. The first few clusters get a watch each, and the others share one of the whole fleet.
// A cluster never changes its watch, so what is known of its replica never goes back in time.
type replicaWatches struct {
	policy policyRef
	start  func(kube.Query) *kube.Cache[replica]

	mu        sync.Mutex
	byCluster map[string]*kube.Cache[replica]
	// fleetWide is nil until it is needed.
	fleetWide *kube.Cache[replica]
}

// of returns the cache that has a cluster's replica, which is in that cluster's namespace.
func (w *replicaWatches) of(cluster string) *kube.Cache[replica] {
	w.mu.Lock()
	defer w.mu.Unlock()
	if own := w.byCluster[cluster]; own != nil {
		return own
	}
	if w.fleetWide != nil || len(w.byCluster) >= driver.MaxRereads {
		return w.startFleetWide()
	}
	w.byCluster[cluster] = w.startIn(cluster)
	return w.byCluster[cluster]
}

// watchFleet starts the watch of the whole fleet, and returns every cache.
func (w *replicaWatches) watchFleet() []*kube.Cache[replica] {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.AppendSeq([]*kube.Cache[replica]{w.startFleetWide()}, maps.Values(w.byCluster))
}

// startFleetWide starts it only once. The caller holds mu.
func (w *replicaWatches) startFleetWide() *kube.Cache[replica] {
	if w.fleetWide == nil {
		w.fleetWide = w.startIn("")
	}
	return w.fleetWide
}

func (w *replicaWatches) startIn(namespace string) *kube.Cache[replica] {
	return w.start(kube.Query{Namespace: namespace, Labels: rootPolicyLabel + "=" + w.policy.replicaName()})
}

// get returns nil if the cluster has no replica.
func (w *replicaWatches) get(ctx context.Context, cluster string) (*replica, error) {
	cache := w.of(cluster)
	err := cache.Ready(ctx)
	if found, exists := cache.Get(cluster, w.policy.replicaName()); exists {
		return &found, err
	}
	return nil, err
}

// reread reads one cluster's replica from the hub.
func (w *replicaWatches) reread(ctx context.Context, cluster string) error {
	return w.of(cluster).Reread(ctx, cluster, w.policy.replicaName())
}

// relist reads every replica from the hub.
func (w *replicaWatches) relist(ctx context.Context) error {
	for _, cache := range w.watchFleet() {
		if err := cache.Relist(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (w *replicaWatches) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, own := range w.byCluster {
		own.Stop()
	}
	if w.fleetWide != nil {
		w.fleetWide.Stop()
	}
}
