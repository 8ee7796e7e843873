package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/refit-fleet/refit/internal/kube"
)

func isEnforced(policy *kube.Object) bool {
	return strings.EqualFold(kube.Text(policy.Object, "spec", "remediationAction"), "enforce")
}

// reconcilePlacements gives each new Placement its first decision, and has every
// cluster look again at what is placed on it.
func (f *OCM) reconcilePlacements(ctx context.Context) (time.Duration, error) {
	var faults []error
	for _, placement := range f.placements.All() {
		if kube.Map(placement.Object, "status") != nil {
			continue
		}
		chosen := list{}
		for _, cluster := range f.clusters.All() {
			if f.selects(placement, cluster, false) {
				chosen = append(chosen, fields{"clusterName": cluster.GetName(), "reason": ""})
			}
		}
		decision := placementDecisions.New(f.Name, placement.GetName()+"-decision-1", fields{"status": fields{"decisions": chosen}})
		decision.SetLabels(map[string]string{ocmClusterGroup + "/placement": placement.GetName()})
		if _, err := f.server.create(ctx, placementDecisions, decision); err != nil && !apierrors.IsAlreadyExists(err) {
			faults = append(faults, err)
			continue
		}
		faults = append(faults, f.placements.update(ctx, placement, fields{"status": fields{"numberOfSelectedClusters": len(chosen)}}))
	}
	for _, cluster := range f.clusters.All() {
		f.signals.Notify(cluster.GetName())
	}
	return 0, errors.Join(faults...)
}

// selects is the placement controller's rule, in which no predicate means every cluster.
func (f *OCM) selects(placement, cluster *kube.Object, unreachable bool) bool {
	tolerant := slices.ContainsFunc(kube.Items(placement.Object, "spec", "tolerations"), func(toleration fields) bool {
		return slices.Contains([]string{"", ocmClusterGroup + "/unreachable"}, kube.Text(toleration, "key"))
	})
	if len(f.setBindings.All()) == 0 || unreachable && !tolerant {
		return false
	}
	predicates := kube.Items(placement.Object, "spec", "predicates")
	return len(predicates) == 0 || slices.ContainsFunc(predicates, func(predicate fields) bool {
		var written metav1.LabelSelector
		if runtime.DefaultUnstructuredConverter.FromUnstructured(kube.Map(predicate, "requiredClusterSelector", "labelSelector"), &written) != nil {
			return false
		}
		selector, err := metav1.LabelSelectorAsSelector(&written)
		return err == nil && selector.Matches(labels.Set(cluster.GetLabels()))
	})
}

// placed is the propagator's rule: the spec of each replica that a cluster should have.
func (f *OCM) placed(cluster *kube.Object, unreachable bool) map[string]fields {
	bound, overridden := map[string]bool{}, map[string]bool{}
	for _, binding := range f.bindings.All() {
		placement, found := f.placements.Get(f.Name, kube.Text(binding.Object, "placementRef", "name"))
		if !found || !f.selects(placement, cluster, unreachable) {
			continue
		}
		for _, subject := range kube.Items(binding.Object, "subjects") {
			name := kube.Text(subject, "name")
			bound[name] = bound[name] || kube.Text(binding.Object, "subFilter") != "restricted"
			overridden[name] = overridden[name] || kube.Text(binding.Object, "bindingOverrides", "remediationAction") != ""
		}
	}
	specs := map[string]fields{}
	for _, root := range f.roots.All() {
		if name := root.GetName(); bound[name] && !kube.Field[bool](root.Object, "spec", "disabled") {
			spec := maps.Clone(kube.Map(root.Object, "spec"))
			if overridden[name] {
				spec["remediationAction"] = "enforce"
			}
			specs[f.Name+"."+name] = spec
		}
	}
	return specs
}

func (f *OCM) reconcileCluster(ctx context.Context, name string) (time.Duration, error) {
	cluster, registered := f.clusters.Get("", name)
	f.mu.Lock()
	unplaced, offline, paused := f.spokes[name].Unplaced, f.spokes[name].Offline, f.pausedHub
	f.mu.Unlock()
	var wanted map[string]fields
	if registered && !unplaced {
		wanted = f.placed(cluster, offline)
	}
	if !paused {
		if err := f.propagate(ctx, name, wanted); err != nil {
			return 0, err
		}
	}
	if !registered {
		return 0, nil
	}
	again, err := f.playSpoke(ctx, cluster)
	return again, errors.Join(err, f.playWorks(ctx, name))
}

func (f *OCM) propagate(ctx context.Context, cluster string, wanted map[string]fields) error {
	var faults []error
	for _, replica := range f.replicas.Of(cluster) {
		if spec, kept := wanted[replica.GetName()]; kept {
			faults = append(faults, f.replicas.update(ctx, replica, fields{"spec": spec}))
			delete(wanted, replica.GetName())
		} else {
			faults = append(faults, f.replicas.remove(ctx, replica))
		}
	}
	for name, spec := range wanted {
		replica := Policies.New(cluster, name, fields{"spec": spec})
		replica.SetLabels(map[string]string{FleetLabel: f.Name, rootPolicyLabel: name})
		faults = append(faults, f.replicas.create(ctx, replica))
	}
	return errors.Join(faults...)
}
