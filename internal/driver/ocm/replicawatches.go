package ocm

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/kube"
)

// maxOwnWatches is the most clusters that have a watch of their own on one policy.
const maxOwnWatches = 20

// replicaWatches follows the replicas of one policy. Usually one watch covers the fleet, so that
// an edit is seen on every cluster, also before its job starts. A run of one cluster has no use
// for that, and watches only its own replica. A cluster keeps its first watch, and so what that has seen.
type replicaWatches struct {
	policy policyRef
	start  func(kube.Query) *kube.Cache[replica]
	// stop ends every watch, also one that is started later.
	stop context.CancelFunc

	mu        sync.Mutex
	byCluster map[string]*kube.Cache[replica]
	// fleetWide is nil until it is needed.
	fleetWide *kube.Cache[replica]
}

// newReplicaWatches starts no watch yet.
func newReplicaWatches(ctx context.Context, hub *driver.Hub, policy policyRef) *replicaWatches {
	ctx, stop := context.WithCancel(ctx)
	start := func(query kube.Query) *kube.Cache[replica] {
		return kube.Follow(ctx, hub.Client, &hub.Signals, kube.View[replica]{
			Resource: policies,
			Query:    query,
			Cluster:  func(object *kube.Object) string { return driver.Key("", object.GetNamespace()) },
			Trim:     func(object *kube.Object, old *replica) replica { return trimReplica(object, old, time.Now()) },
		})
	}
	return &replicaWatches{policy: policy, start: start, stop: stop, byCluster: map[string]*kube.Cache[replica]{}}
}

// watchAlone gives a cluster a watch of its own, unless it has a watch already or too many others do.
func (w *replicaWatches) watchAlone(cluster string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fleetWide == nil && w.byCluster[cluster] == nil && len(w.byCluster) < maxOwnWatches {
		// A replica is in the namespace of its cluster.
		w.byCluster[cluster] = w.start(kube.Query{Namespace: cluster, Name: w.policy.replicaName()})
	}
}

// of returns the cache that has a cluster's replica.
func (w *replicaWatches) of(cluster string) *kube.Cache[replica] {
	w.mu.Lock()
	defer w.mu.Unlock()
	if own := w.byCluster[cluster]; own != nil {
		return own
	}
	return w.startFleetWide()
}

// ofFleet returns the caches that together have every replica.
func (w *replicaWatches) ofFleet() []*kube.Cache[replica] {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.AppendSeq([]*kube.Cache[replica]{w.startFleetWide()}, maps.Values(w.byCluster))
}

// startFleetWide starts it only once. The caller holds mu.
func (w *replicaWatches) startFleetWide() *kube.Cache[replica] {
	if w.fleetWide == nil {
		w.fleetWide = w.start(kube.Query{Labels: rootPolicyLabel + "=" + w.policy.replicaName()})
	}
	return w.fleetWide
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
	for _, cache := range w.ofFleet() {
		if err := cache.Relist(ctx); err != nil {
			return err
		}
	}
	return nil
}
