package scale

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

const (
	// original is the name of the cluster that a largeHub repeats.
	original = "original"
	sites    = 250
	// machinesInUnit are in its control plane, and as many in its pool.
	machinesInUnit = 5
	copiesInPage   = 100
)

// largeHub is a Cluster API hub whose lists repeat one cluster's objects under many names.
// All else, that cluster's upgrade included, is a real API server's work.
type largeHub struct {
	kubeconfig string
	clusters   int
	lists      atomic.Int64
	// written gets the time of a write, if it has room.
	written chan time.Time
}

func newLargeHub(b *testing.B, clusters int) *largeHub {
	fleet := testenv.NewWorkloads(b, sim.Newest,
		sim.Workload{Name: original, Version: "v1.32.0", Replicas: machinesInUnit, Pools: []string{""}, Labels: map[string]string{"site": "site-0"}})
	h := &largeHub{clusters: clusters, written: make(chan time.Time, 1)}
	h.kubeconfig = testenv.Proxy(b, fleet.Hub, func(out http.ResponseWriter, r *http.Request, hub http.Handler) {
		noteWrite(r, h.written)
		if !testenv.IsList(r) {
			hub.ServeHTTP(out, r)
			return
		}
		h.lists.Add(1)
		h.serveList(out, r, hub, fleet.Name)
	})
	return h
}

// noteWrite sends the time of a write, if the channel has room. A review of permissions writes nothing.
func noteWrite(r *http.Request, written chan<- time.Time) {
	if r.Method == http.MethodGet || strings.HasPrefix(r.URL.Path, "/apis/authorization.k8s.io/") {
		return
	}
	select {
	case written <- time.Now():
	default:
	}
}

// askForList returns the hub's answer, and the list that is in it. That has no metadata if the hub refused.
func askForList(r *http.Request, hub http.Handler) (page list, answer *httptest.ResponseRecorder) {
	r.Header.Del("Accept-Encoding")
	answer = httptest.NewRecorder()
	hub.ServeHTTP(answer, r)
	if answer.Code != http.StatusOK || json.Unmarshal(answer.Body.Bytes(), &page) != nil {
		return list{}, answer
	}
	return page, answer
}

type list struct {
	Metadata map[string]any    `json:"metadata"`
	Items    []json.RawMessage `json:"items"`
}

// serveList answers with one page of copies. Its continue token is the number of the next copy.
func (h *largeHub) serveList(out http.ResponseWriter, r *http.Request, hub http.Handler, namespace string) {
	first, _ := strconv.Atoi(r.URL.Query().Get("continue")) // the first page has none
	r.URL.RawQuery = "fieldSelector=metadata.namespace%3D" + namespace
	originals, answer := askForList(r, hub)
	if originals.Metadata == nil {
		http.Error(out, answer.Body.String(), answer.Code)
		return
	}
	page := list{Metadata: originals.Metadata}
	end := min(first+copiesInPage, h.clusters)
	if end < h.clusters && len(originals.Items) > 0 {
		page.Metadata["continue"] = strconv.Itoa(end)
	}
	for i := first; i < end; i++ {
		rename := strings.NewReplacer()
		if i > 0 {
			rename = strings.NewReplacer(original, fmt.Sprint("copy", i), `"uid":"`, fmt.Sprintf(`"uid":"%d-`, i), "site-0", fmt.Sprint("site-", i%sites))
		}
		for _, item := range originals.Items {
			page.Items = append(page.Items, json.RawMessage(rename.Replace(string(item))))
		}
	}
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(page) // the client sees a failure
}
