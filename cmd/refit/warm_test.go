package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/refit-fleet/refit/internal/testenv"
)

func TestRunReadsTheHubBeforeItsWorkerStarts(t *testing.T) {
	s, fleet, file := fleetShell(t, "", testenv.Spokes(1, old)...)
	var lists testenv.Buffer
	var watches atomic.Int32
	kubeconfig := testenv.Proxy(t, fleet.Hub, func(out http.ResponseWriter, r *http.Request, hub http.Handler) {
		switch {
		case !strings.HasSuffix(r.URL.Path, "/managedclusters"):
		case !testenv.IsList(r):
			watches.Add(1)
		default:
			when := "before"
			if _, err := os.Stat(filepath.Join(s.state, "nats")); err == nil {
				when = "after"
			}
			_, _ = lists.Write([]byte(when + " "))
		}
		hub.ServeHTTP(out, r)
	})
	s.env = append(s.env, "KUBECONFIG="+kubeconfig)
	s.expect(0, "run", "-f", file)
	// A worker that opened a driver of its own would watch again.
	testenv.Equal(t, watches.Load(), 1)
	// The worker starts after NATS does. On a slow machine, its survey lists again.
	if !strings.HasPrefix(lists.String(), "before") {
		t.Errorf("the clusters were listed %q NATS started", lists.String())
	}
}
