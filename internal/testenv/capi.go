package testenv

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/sim"
)

// The generations' definitions have the same names, so each needs a server of its own.
var managementClusters = map[sim.Generation]func() (*sim.Server, error){
	sim.Newest: sharedHub, sim.Middle: managementCluster(sim.Middle), sim.Oldest: managementCluster(sim.Oldest),
}

func managementCluster(generation sim.Generation) func() (*sim.Server, error) {
	return sync.OnceValues(func() (*sim.Server, error) {
		return StartHub(func(ctx context.Context, server *sim.Server) error {
			return errors.Join(server.InstallCAPI(ctx, generation, CRDs()), server.InstallUserCluster(ctx, CRDs()))
		})
	})
}

// Workloads is a simulated Cluster API fleet of one test's own.
type Workloads struct {
	*sim.CAPI
	Hub       *sim.Server
	Resources map[string]kube.Resource
	t         testing.TB
}

// NewWorkloads makes a fleet. Its NodePools have their Nodes on the shared hub.
func NewWorkloads(t testing.TB, generation sim.Generation, workloads ...sim.Workload) *Workloads {
	t.Helper()
	hub, err := managementClusters[generation]()
	Must(t, err)
	fleet, err := hub.StartCAPI(t.Context(), Unique("f"), generation, Hub(t), workloads)
	Must(t, err)
	t.Cleanup(func() { Must(t, fleet.Stop()) })
	return &Workloads{fleet, hub, generation.Resources(), t}
}

// Expand replaces $F in a document with the fleet's name, and $ALL with a selector of every cluster.
func (w *Workloads) Expand(text string) string {
	return strings.NewReplacer("$F", w.Name, "$ALL", "cluster.x-k8s.io/cluster-name").Replace(text)
}

// Get reads one of the fleet's objects.
func (w *Workloads) Get(kind, name string) *kube.Object {
	w.t.Helper()
	object, err := w.Hub.Client.Get(w.t.Context(), w.Resources[kind], w.Name, name)
	Must(w.t, err)
	return object
}

// List reads the fleet's objects of a kind that match a label selector.
func (w *Workloads) List(kind, selector string) []*kube.Object {
	w.t.Helper()
	objects, err := w.Hub.Client.List(w.t.Context(), w.Resources[kind], kube.Query{Namespace: w.Name, Labels: selector})
	Must(w.t, err)
	return objects
}

// Patch writes a merge patch as the field manager argocd.
func (w *Workloads) Patch(kind, name, patch string) {
	w.t.Helper()
	_, err := w.Hub.API.Resource(w.Resources[kind].GroupVersionResource).Namespace(w.Name).Patch(w.t.Context(), name, types.MergePatchType,
		[]byte(patch), metav1.PatchOptions{FieldManager: "argocd"})
	Must(w.t, err)
}

// Moves is what a cluster's units were asked for, in order, with commas between.
func (w *Workloads) Moves(cluster string) string {
	moves, _ := w.Seen(cluster)
	return strings.Join(moves, ", ")
}

// AwaitMoves returns once Moves is want.
func (w *Workloads) AwaitMoves(cluster, want string) {
	w.t.Helper()
	Await(w.t, cluster+" to be asked for "+want, func() bool { return w.Moves(cluster) == want })
}
