package chaos

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/chaos/audit"
	"github.com/refit-fleet/refit/internal/git/gittest"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// gitServer owns the versions of the source synced. It notes the time of each push, and can fail.
type gitServer struct {
	*gittest.Server
	t testing.TB
	// dropsReplies lets a push reach the repository, and then loses its reply.
	dropsReplies atomic.Bool

	mu sync.Mutex
	// heads holds when each commit was first seen as the branch's head.
	heads map[string]time.Time
}

// startGitServer puts a namespace's manifests into a repository, and applies that to the hub from then on.
func startGitServer(t testing.TB, hub *sim.Server, namespace string) *gitServer {
	files, err := hub.ExportManifests(t.Context(), namespace, sim.Newest.VersionedResources()...)
	testenv.Must(t, err)
	// A scenario may have no cluster there, and Git has no empty folders.
	files[sim.SyncedFolder+"/README"] = "These files are applied to the hub.\n"
	g := &gitServer{Server: gittest.New(t, files), t: t, heads: map[string]time.Time{}}
	g.Intercept(g.intercept)
	syncing, err := hub.StartGitSync(t.Context(), g.Server, gittest.Main)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, syncing.Stop()) })
	return g
}

func (g *gitServer) intercept(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if !gittest.IsPush(r) {
		next.ServeHTTP(w, r)
		return
	}
	// The reply waits until the push has been noted, so that the time is not later than the step's end.
	reply := httptest.NewRecorder()
	next.ServeHTTP(reply, r)
	g.noteHead()
	if g.dropsReplies.Load() {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}

func (g *gitServer) noteHead() {
	g.mu.Lock()
	defer g.mu.Unlock()
	// If this fails, the commit has no time, and the audit reports that.
	head, _ := g.Head(gittest.Main)
	if g.heads[head].IsZero() {
		g.heads[head] = time.Now()
	}
}

func (g *gitServer) stop() (restart func()) {
	g.Stop()
	return func() {
		if err := g.Start(); err != nil {
			g.t.Error(err)
		}
	}
}

func (g *gitServer) commits() []audit.Commit {
	g.mu.Lock()
	defer g.mu.Unlock()
	commits, err := audit.ReadCommits(g.Folder, g.heads)
	testenv.Must(g.t, err)
	return commits
}
