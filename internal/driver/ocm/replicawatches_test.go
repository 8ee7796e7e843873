package ocm

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/refit-fleet/refit/internal/kube"
)

// recordingWatches notes the namespace of each watch that is started.
func recordingWatches(started *[]string) *replicaWatches {
	return &replicaWatches{byCluster: map[string]*kube.Cache[replica]{}, start: func(query kube.Query) *kube.Cache[replica] {
		*started = append(*started, query.Namespace)
		return &kube.Cache[replica]{}
	}}
}

func TestAfterManyRunsOfOneClusterTheFleetSharesAWatch(t *testing.T) {
	var started, want []string
	watches := recordingWatches(&started)
	for i := range 1000 {
		cluster := fmt.Sprint("c", i)
		watches.watchAlone(cluster)
		watches.watchAlone(cluster)
		watches.of(cluster)
		if i < maxOwnWatches {
			want = append(want, cluster)
		}
	}
	if diff := cmp.Diff(append(want, ""), started); diff != "" {
		t.Error(diff)
	}
}

func TestAClusterKeepsItsWatchWhenTheFleetGetsOne(t *testing.T) {
	var started []string
	watches := recordingWatches(&started)
	watches.watchAlone("a")
	own := watches.of("a")
	caches := watches.ofFleet()
	watches.watchAlone("b")
	if watches.of("a") != own || watches.of("b") != caches[0] || caches[1] != own {
		t.Errorf("the clusters have the wrong caches, after watches in %q", started)
	}
}
