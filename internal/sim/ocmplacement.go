package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/refit-fleet/refit/internal/kube"
)

const (
	// decisionPage is how many clusters one PlacementDecision holds.
	decisionPage = 100
	// decideEvery keeps a large fleet's label changes from each costing a pass over it.
	decideEvery = 250 * time.Millisecond
)

// reconcilePlacements has every cluster look again at what is placed on it, and gives
// each new Placement its first decision at once.
func (f *OCM) reconcilePlacements(ctx context.Context) (time.Duration, error) {
	for _, cluster := range f.clusters.All() {
		f.signals.Notify(cluster.GetName())
	}
	return 0, f.decide(ctx)
}

// followClusters brings the decisions up to date after the clusters have changed.
func (f *OCM) followClusters(ctx context.Context) (time.Duration, error) {
	if !f.clustersChanged.Swap(false) {
		return decideEvery, nil
	}
	err := f.decide(ctx)
	if err != nil {
		f.clustersChanged.Store(true)
	}
	return decideEvery, err
}

func (f *OCM) decide(ctx context.Context) error {
	f.deciding.Lock()
	defer f.deciding.Unlock()
	var faults []error
	clusters := f.clusters.All()
	for _, placement := range f.placements.All() {
		selects := f.selector(placement)
		chosen := list{}
		for _, cluster := range clusters {
			if selects(cluster) {
				chosen = append(chosen, fields{"clusterName": cluster.GetName(), "reason": ""})
			}
		}
		faults = append(faults, f.writeDecisions(ctx, placement.GetName(), chosen), f.writeFirstStatus(ctx, placement, len(chosen)))
	}
	return errors.Join(faults...)
}

// writeFirstStatus writes a status once, though a real hub keeps it current. Each change to a Placement
// costs a pass over the fleet here, and Refit reads only the first status.
func (f *OCM) writeFirstStatus(ctx context.Context, placement *kube.Object, selected int) error {
	if len(kube.Items(placement.Object, "status", "conditions")) > 0 {
		return nil
	}
	configured := fields{"type": "PlacementMisconfigured", "status": "False", "reason": "Succeedconfigured", "message": "",
		"lastTransitionTime": time.Now().UTC().Format(time.RFC3339)}
	return f.placements.update(ctx, placement, fields{"status": fields{"numberOfSelectedClusters": selected, "conditions": list{configured}}})
}

// writeDecisions always writes a first page, and empties any that is no longer needed.
func (f *OCM) writeDecisions(ctx context.Context, placement string, chosen list) error {
	for page := 1; ; page++ {
		name := fmt.Sprintf("%s-decision-%d", placement, page)
		written, exists := f.decided[name]
		if page > 1 && !exists && len(chosen) == 0 {
			return nil
		}
		size := min(len(chosen), decisionPage)
		status := fields{"decisions": chosen[:size]}
		chosen = chosen[size:]
		if written == asJSON(status) {
			continue
		}
		decision := placementDecisions.New(f.Name, name, fields{})
		decision.SetLabels(map[string]string{ocmClusterGroup + "/placement": placement})
		if !exists {
			if _, err := f.server.create(ctx, placementDecisions, decision); err != nil && !apierrors.IsAlreadyExists(err) {
				return err
			}
		}
		if _, err := f.server.patch(ctx, placementDecisions, decision, fields{"status": status}, "status"); err != nil {
			return err
		}
		f.decided[name] = asJSON(status)
	}
}

// selector is the placement controller's rule, in which no predicate means every cluster.
func (f *OCM) selector(placement *kube.Object) func(cluster *kube.Object) bool {
	tolerant := slices.ContainsFunc(kube.Items(placement.Object, "spec", "tolerations"), func(toleration fields) bool {
		return slices.Contains([]string{"", unreachableTaint}, kube.Text(toleration, "key"))
	})
	bound := len(f.setBindings.All()) > 0
	predicates := kube.Items(placement.Object, "spec", "predicates")
	var selectors []labels.Selector
	for _, predicate := range predicates {
		var written metav1.LabelSelector
		if runtime.DefaultUnstructuredConverter.FromUnstructured(kube.Map(predicate, "requiredClusterSelector", "labelSelector"), &written) != nil {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(&written); err == nil {
			selectors = append(selectors, selector)
		}
	}
	return func(cluster *kube.Object) bool {
		tainted := len(kube.Items(cluster.Object, "spec", "taints")) > 0
		if !bound || tainted && !tolerant {
			return false
		}
		return len(predicates) == 0 || slices.ContainsFunc(selectors, func(selector labels.Selector) bool {
			return selector.Matches(labels.Set(cluster.GetLabels()))
		})
	}
}
