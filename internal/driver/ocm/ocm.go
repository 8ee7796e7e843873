// Package ocm moves the clusters of an Open Cluster Management hub by enforcing
// policies on them, or by applying ManifestWorks, one at a time.
//
// For each run and policy it creates a Placement that selects one label, a
// binding and, with enforce: Copy, an enforced copy. Starting, advancing and
// withdrawing are then each one patch of that label on the ManagedCluster.
package ocm

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

const (
	// ClusterGroup is the API group of ManagedClusters.
	ClusterGroup = "cluster.open-cluster-management.io"
	// PolicyGroup is the API group of Policies.
	PolicyGroup = "policy.open-cluster-management.io"

	rootPolicyLabel = PolicyGroup + "/root-policy"
	// stepLabel is the label that a run's Placements select.
	stepLabel = spec.LabelPrefix + "step"
)

var (
	managedClusters    = kube.NewResource(ClusterGroup, "v1", "managedclusters", "ManagedCluster")
	clusterSets        = kube.NewResource(ClusterGroup, "v1beta2", "managedclustersets", "ManagedClusterSet")
	clusterSetBindings = kube.NewResource(ClusterGroup, "v1beta2", "managedclustersetbindings", "ManagedClusterSetBinding")
	placements         = kube.NewResource(ClusterGroup, "v1beta1", "placements", "Placement")
	policies           = kube.NewResource(PolicyGroup, "v1", "policies", "Policy")
	placementBindings  = kube.NewResource(PolicyGroup, "v1", "placementbindings", "PlacementBinding")
	policySets         = kube.NewResource(PolicyGroup, "v1beta1", "policysets", "PolicySet")
)

var (
	clusterKind   = schema.GroupKind{Group: ClusterGroup, Kind: managedClusters.Kind}
	stepLabelPath = []string{"metadata", "labels", stepLabel}
)

// policyDriver is the driver for a target of policies, and holds what every target shares.
type policyDriver struct {
	*driver.Hub
	// namespaces are where policies are looked for; one empty name for everywhere.
	namespaces    []string
	watchReplicas func(policyRef) *replicaWatches
	stop          context.CancelFunc
	clusters      *kube.Cache[managedCluster]
	writer        driver.Writer

	works         func() *kube.Cache[work]
	bindingsCache bindingsCache

	mu      sync.Mutex
	watched map[policyRef]*watchedPolicy
}

// New starts to watch a hub's clusters.
func New(hub *driver.Hub, source spec.Source) driver.Driver {
	ctx, stop := context.WithCancel(context.Background())
	d := &policyDriver{Hub: hub, namespaces: source.Namespaces, stop: stop, watched: map[policyRef]*watchedPolicy{}}
	if len(d.namespaces) == 0 {
		d.namespaces = []string{""}
	}
	d.watchReplicas = func(policy policyRef) *replicaWatches { return newReplicaWatches(ctx, hub, policy) }
	d.clusters = kube.Follow(ctx, hub.Client, &hub.Signals, kube.View[managedCluster]{
		Resource: managedClusters,
		Cluster:  func(object *kube.Object) string { return driver.Key("", object.GetName()) },
		Trim: func(object *kube.Object, old *managedCluster) managedCluster {
			return trimCluster(object, old, time.Now())
		},
	})
	d.works = sync.OnceValue(func() *kube.Cache[work] {
		return kube.Follow(ctx, hub.Client, &hub.Signals, kube.View[work]{Resource: manifestWorks, Query: kube.Query{Labels: driver.RunLabel},
			Cluster: func(object *kube.Object) string { return driver.Key("", object.GetNamespace()) }, Trim: trimWork})
	})
	d.writer = driver.PatchWriter(d.sendPatch)
	return byTarget{d}
}

// Close implements driver.Driver.
func (d *policyDriver) Close() {
	d.stop()
	d.Client.Close()
}

// Refresh implements driver.Surveyor.
func (d *policyDriver) Refresh(ctx context.Context) error {
	return explainUnserved(d.clusters.Relist(ctx))
}

// Clusters implements driver.Surveyor.
func (d *policyDriver) Clusters(ctx context.Context) ([]fleet.Cluster, error) {
	if err := d.clusters.Ready(ctx); err != nil {
		return nil, explainUnserved(err)
	}
	var clusters []fleet.Cluster
	for _, cluster := range d.clusters.All() {
		if !cluster.Deleting {
			clusters = append(clusters, cluster.listed(d.Source))
		}
	}
	return clusters, nil
}

func explainUnserved(err error) error {
	if kube.Missing(err) {
		return driver.Refusef("this is not an Open Cluster Management hub with the policy framework: %w", err)
	}
	return err
}
