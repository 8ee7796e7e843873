package e2e

import (
	"slices"
	"testing"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestACacheOfOneNameFollowsOnlyThatObject(t *testing.T) {
	t.Parallel()
	fleet := testenv.NewFleet(t, onePolicy)
	client := fleet.Hub.Client
	follow := func(name string) *kube.Cache[string] {
		cache := kube.Follow(t.Context(), client, &kube.Signals{}, kube.View[string]{
			Resource: sim.ClusterSetBindings,
			Query:    kube.Query{Namespace: fleet.Name, Name: name},
			Cluster:  (*kube.Object).GetName,
			Trim:     func(object *kube.Object, _ *string) string { return object.GetName() },
		})
		testenv.Must(t, cache.Ready(t.Context()))
		return cache
	}
	existing := follow("global")
	coming := follow("new")
	testenv.Equal(t, existing.All(), []string{"global"})
	testenv.Equal(t, coming.All(), []string{})

	binding := sim.ClusterSetBindings.New(fleet.Name, "new", map[string]any{"spec": map[string]any{"clusterSet": "new"}})
	_, err := client.Create(t.Context(), sim.ClusterSetBindings, binding)
	testenv.Must(t, err)
	testenv.Await(t, "the new object", func() bool { return len(coming.All()) == 1 })
	testenv.Equal(t, coming.All(), []string{"new"})
	// A watch is in order, so the first cache has been offered the new object once it has seen this deletion.
	global, err := client.Get(t.Context(), sim.ClusterSetBindings, fleet.Name, "global")
	testenv.Must(t, err)
	testenv.Must(t, client.Delete(t.Context(), sim.ClusterSetBindings, fleet.Name, "global", string(global.GetUID())))
	testenv.Await(t, "the deletion", func() bool { return !slices.Contains(existing.All(), "global") })
	testenv.Equal(t, existing.All(), []string{})
}
