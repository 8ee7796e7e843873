package ocm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
)

// decisionWait spaces the looks for a new Placement's decision over about 8 s.
var decisionWait = wait.Backoff{Duration: 15 * time.Millisecond, Factor: 2, Steps: 10}

// checkDecision makes sure that the hub reads a Placement as it was meant: one that has lost its
// predicate selects the whole fleet. It waits for the Placement's status, which the hub writes last.
// A PlacementDecision is empty at first, whatever it will come to hold.
func (d *policyDriver) checkDecision(ctx context.Context, owner fleet.Owner, policy policyRef) error {
	ref := runObject(owner, policy)
	var placement *kube.Object
	err := wait.ExponentialBackoffWithContext(ctx, decisionWait, func(ctx context.Context) (decided bool, err error) {
		placement, err = d.Get(ctx, placements, ref.namespace, ref.name)
		return err == nil && len(kube.Items(placement.Object, "status", "conditions")) > 0, err
	})
	if err != nil {
		return fmt.Errorf("the hub has made no decision for Placement %s: %w", ref, err)
	}
	step := stepLabelValue(owner, policy)
	if err := decisionFault(placement, step, d.countLabelled(step)); err != nil {
		return fmt.Errorf("the policy was not bound to Placement %s: %w", ref, err)
	}
	return nil
}

// decisionFault is why a Placement may select more than the clusters that have a step's label.
func decisionFault(placement *kube.Object, step string, labelled int64) error {
	// A cluster is selected if it matches any predicate, or if there is none.
	predicates := kube.Items(placement.Object, "spec", "predicates")
	isWider := func(predicate map[string]any) bool {
		return kube.Text(predicate, "requiredClusterSelector", "labelSelector", "matchLabels", stepLabel) != step
	}
	if len(predicates) == 0 || slices.ContainsFunc(predicates, isWider) {
		return errors.New("something on the hub has changed its predicates, so it may select other clusters")
	}
	if selected := kube.Field[int64](placement.Object, "status", "numberOfSelectedClusters"); selected > labelled {
		return fmt.Errorf("the hub has selected %d clusters for it, and Refit has chosen %d", selected, labelled)
	}
	return nil
}

func (d *policyDriver) countLabelled(step string) (count int64) {
	for _, cluster := range d.clusters.All() {
		if cluster.Labels[stepLabel] == step {
			count++
		}
	}
	return count
}
