package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/testenv"
)

func TestRunReadsTheHubBeforeItsWorkerStarts(t *testing.T) {
	s, fleet, file := fleetShell(t, "", testenv.Spokes(1, old)...)
	var lists testenv.Buffer
	kubeconfig := testenv.Proxy(t, fleet.Hub, func(out http.ResponseWriter, r *http.Request, hub http.Handler) {
		if testenv.IsList(r) && strings.HasSuffix(r.URL.Path, "/managedclusters") {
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
	// The worker starts after NATS does. On a slow machine, its survey lists again.
	if !strings.HasPrefix(lists.String(), "before") {
		t.Errorf("the clusters were listed %q NATS started", lists.String())
	}
}
