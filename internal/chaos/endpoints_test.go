package chaos

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/refit-fleet/refit/internal/chaos/audit"
	"github.com/refit-fleet/refit/internal/testenv"
)

const endpointsFormat = `endpoints:
  - {name: git, url: %q, tokenFile: git-token}
  - {name: receiver, url: %q}
  - {name: checks, url: %q}
`

// startEndpoints starts the services that Refit calls, and lists them in its endpoints file.
func (in *installation) startEndpoints() {
	in.git = startGitServer(in.t, in.hub, "synced")
	in.receiver = &receiver{}
	in.checkService = &checkService{}
	list := fmt.Appendf(nil, endpointsFormat, in.git.URL, in.serve(in.receiver), in.serve(in.checkService))
	in.endpoints = filepath.Join(in.dir, "endpoints.yaml")
	testenv.Must(in.t, os.WriteFile(in.endpoints, list, 0o600))
	testenv.Must(in.t, os.WriteFile(filepath.Join(in.dir, "git-token"), []byte(in.git.Token), 0o600))
}

func (in *installation) serve(handler http.Handler) (url string) {
	server := httptest.NewServer(handler)
	in.t.Cleanup(server.Close)
	return server.URL
}

// record is a list that several goroutines add to.
type record[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (r *record[T]) add(entry T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = append(r.entries, entry)
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.entries)
}

// receiver is the Notifier's webhook. It keeps only the messages that it accepts.
type receiver struct {
	// refuses answers with status 503, and drops closes the connection with no answer.
	refuses, drops atomic.Bool
	accepted       record[audit.Message]
}

func (rc *receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var message audit.Message
	err := json.NewDecoder(r.Body).Decode(&message)
	switch {
	case err != nil || rc.drops.Load():
		panic(http.ErrAbortHandler)
	case rc.refuses.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		rc.accepted.add(message)
	}
}

// checkService answers the Check with the result that a cluster's checkedLabel names.
type checkService struct {
	// isDown makes every result unknown.
	isDown atomic.Bool
	passes record[audit.Pass]
}

func (s *checkService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var question struct {
		Rollout, Name string
		Ahead         bool
		Labels        map[string]string
	}
	err := json.NewDecoder(r.Body).Decode(&question)
	result := question.Labels[checkedLabel]
	switch {
	case err != nil || s.isDown.Load() || result == "unknown":
		w.WriteHeader(http.StatusServiceUnavailable)
	case result == "fail":
		w.WriteHeader(http.StatusForbidden)
	case !question.Ahead:
		// An answer that was given ahead of a job's turn must not let it start.
		s.passes.add(audit.Pass{Rollout: question.Rollout, Cluster: question.Name, At: time.Now()})
	}
}
