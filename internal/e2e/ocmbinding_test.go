package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// dropPredicates plays an admission webhook that rewrites new Placements.
func dropPredicates(out http.ResponseWriter, r *http.Request, hub http.Handler) {
	var placement map[string]any
	if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/placements") && json.NewDecoder(r.Body).Decode(&placement) == nil {
		delete(kube.Map(placement, "spec"), "predicates")
		body, _ := json.Marshal(placement) // it was JSON just now
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.ContentLength = int64(len(body))
	}
	hub.ServeHTTP(out, r)
}

func TestAPolicyIsNotBoundToAPlacementThatSelectsTheWholeFleet(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old), named("b", old))
	f.kubeconfig = testenv.Proxy(t, f.Hub, dropPredicates)
	f.start()
	f.apply(rollout("r", "\n  clusters: [$F-a]"))
	f.awaitJobReason(f.Full("a"), "something on the hub has changed its predicates")
	bindings, err := f.Hub.Client.List(t.Context(), sim.PlacementBindings, kube.Query{Namespace: f.Name})
	testenv.Must(t, err)
	testenv.Equal(t, len(bindings), 1) // the fleet's own
}

func TestAJobForOneClusterRunsUnderARoleThatCannotGetSetBindings(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	f.kubeconfig = testenv.Kubeconfig(t, f.Hub, "ocm", func(rule map[string]any) {
		if kube.Field[[]any](rule, "resources")[0] == sim.ClusterSetBindings.Resource {
			rule["verbs"] = []any{"list"}
		}
	})
	f.start()
	f.apply(rollout("r", "\n  clusters: [$F-a]"))
	f.awaitEnd("r", plan.RunSucceeded, "")
}
