package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestAListMadeAheadStandsInForOneOtherOnly(t *testing.T) {
	t.Parallel()
	var lists atomic.Int32
	kubeconfig := testenv.Proxy(t, testenv.Hub(t), func(out http.ResponseWriter, r *http.Request, hub http.Handler) {
		if testenv.IsList(r) {
			lists.Add(1)
		}
		hub.ServeHTTP(out, r)
	})
	client, err := driver.Environment{Kubeconfig: kube.Kubeconfig{Path: kubeconfig}}.Connect("")
	testenv.Must(t, err)
	defer client.Close()
	cache := kube.Follow(t.Context(), client, new(kube.Signals), kube.View[string]{
		Resource: kube.NewResource("rbac.authorization.k8s.io", "v1", "roles", "Role"),
		Cluster:  (*kube.Object).GetName,
		Trim:     func(object *kube.Object, _ *string) string { return object.GetName() },
	})
	defer cache.Stop()
	// A list stands in for three seconds only, which connecting must not use up.
	testenv.Must(t, cache.Ready(t.Context()))
	testenv.Must(t, cache.Relist(kube.Ahead(t.Context())))
	ahead := lists.Load()
	testenv.Must(t, cache.Relist(t.Context()))
	testenv.Equal(t, lists.Load(), ahead)
	testenv.Must(t, cache.Relist(t.Context()))
	testenv.Equal(t, lists.Load(), ahead+1)
}
