package ocm

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
)

// globalSet is the cluster set that every hub has, of all its clusters.
const globalSet = "global"

// checkSets makes sure that a Placement in the namespace can select the clusters.
func (d *policyDriver) checkSets(ctx context.Context, namespace string, clusters []fleet.Cluster) error {
	if len(clusters) == 1 && d.usualSetIsBound(ctx, namespace, clusters[0]) {
		return nil
	}
	sets, err := d.boundSets(ctx, namespace)
	if err != nil {
		return err
	}
	if len(sets) == 0 {
		return driver.Refusef("namespace %s has no ManagedClusterSetBinding, so no Placement there can select a cluster: bind a cluster set to it", namespace)
	}
	bound := slices.Collect(maps.Values(sets))
	outside := slices.DeleteFunc(slices.Clone(clusters), func(cluster fleet.Cluster) bool {
		return slices.ContainsFunc(bound, func(members labels.Selector) bool { return mayHold(members, cluster) })
	})
	if len(outside) > 0 {
		return driver.Refusef("no ManagedClusterSetBinding in namespace %s covers %s (%d clusters in all): bind their cluster set to it",
			namespace, outside[0].Name, len(outside))
	}
	return nil
}

// mayHold gives a set that cannot be read the benefit of the doubt. The step's own timeout then tells.
func mayHold(members labels.Selector, cluster fleet.Cluster) bool {
	return members == nil || members.Matches(labels.Set(cluster.Labels))
}

// usualSetIsBound asks for the global set and the cluster's own by name, because a binding has the name
// of its set. It leaves every error to the list that follows.
func (d *policyDriver) usualSetIsBound(ctx context.Context, namespace string, cluster fleet.Cluster) bool {
	return slices.ContainsFunc([]string{globalSet, cluster.Labels[clusterSetLabel]}, func(name string) bool {
		setBinding, err := d.Get(ctx, clusterSetBindings, namespace, name)
		if err != nil {
			return false
		}
		members, err := d.setMembers(ctx, boundSet(setBinding))
		return err == nil && mayHold(members, cluster)
	})
}

func boundSet(setBinding *kube.Object) string {
	return kube.Text(setBinding.Object, "spec", "clusterSet")
}

// boundSets gives the members of each cluster set that is bound to a namespace.
func (d *policyDriver) boundSets(ctx context.Context, namespace string) (map[string]labels.Selector, error) {
	setBindings, err := d.List(ctx, clusterSetBindings, kube.Query{Namespace: namespace})
	if err != nil {
		return nil, err
	}
	sets := map[string]labels.Selector{}
	for _, setBinding := range setBindings {
		name := boundSet(setBinding)
		sets[name], err = d.setMembers(ctx, name)
		if err != nil {
			return nil, err
		}
	}
	return sets, nil
}

// setMembers is nil without the right to read sets, which is optional.
func (d *policyDriver) setMembers(ctx context.Context, name string) (labels.Selector, error) {
	set, err := d.Get(ctx, clusterSets, "", name)
	switch {
	case err == nil:
		return membership(set), nil
	case kube.Rejected(err):
		return nil, nil
	case kube.Missing(err):
		return labels.Nothing(), nil
	}
	return nil, err
}
