package ocm

import (
	"testing"

	"github.com/refit-fleet/refit/internal/kube"
)

func TestAPlacementThatMaySelectOtherClustersIsRefused(t *testing.T) {
	requiring := func(label, value string) any {
		selector := map[string]any{"matchLabels": map[string]any{label: value}}
		return map[string]any{"requiredClusterSelector": map[string]any{"labelSelector": selector}}
	}
	ours := requiring(stepLabel, "s")
	for name, c := range map[string]struct {
		predicates         []any
		selected, labelled int64
		refused            bool
	}{
		"as it was made":                    {predicates: []any{ours}},
		"with the labelled cluster":         {predicates: []any{ours}, selected: 1, labelled: 1},
		"with a cluster too many":           {predicates: []any{ours}, selected: 2, labelled: 1, refused: true},
		"no predicate, and no cluster yet":  {refused: true},
		"another step's label":              {predicates: []any{requiring(stepLabel, "t")}, refused: true},
		"a second predicate that widens it": {predicates: []any{ours, requiring("env", "prod")}, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			placement := &kube.Object{Object: map[string]any{
				"spec":   map[string]any{"predicates": c.predicates},
				"status": map[string]any{"numberOfSelectedClusters": c.selected},
			}}
			if err := decisionFault(placement, "s", c.labelled); (err != nil) != c.refused {
				t.Errorf("got %v", err)
			}
		})
	}
}
