package chaos

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// apiProxy forwards Refit's requests to the API server, and can make them fail.
type apiProxy struct {
	upstream  string
	transport http.RoundTripper
	// errorStatus is the status that two requests in three get; zero for none.
	errorStatus atomic.Int64
	// requests counts all requests.
	requests atomic.Int64
	// dropsReplies lets a write reach the API server, and then loses its reply.
	dropsReplies atomic.Bool
	watches      sync.Map // of *context.CancelFunc
	// hubSilence applies to every listener.
	hubSilence silence
}

// apiListener is one process's address for the proxy, so that it can be cut off alone.
type apiListener struct {
	*apiProxy
	kubeconfig string
	ownSilence silence
}

// silence holds requests and replies, and leaves their connections open.
type silence struct{ mu sync.RWMutex }

func (s *silence) begin() (end func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

// wait returns once there is no silence, and reports whether there was one.
func (s *silence) wait() (waited bool) {
	if !s.mu.TryRLock() {
		waited = true
		s.mu.RLock()
	}
	s.mu.RUnlock()
	return waited
}

func (l *apiListener) waitOutSilence() (waited bool) {
	wasCutOff := l.ownSilence.wait()
	wasSilent := l.hubSilence.wait()
	return wasCutOff || wasSilent
}

func newAPIProxy(t testing.TB, hub *sim.Server) *apiProxy {
	transport, err := rest.TransportFor(hub.Config())
	testenv.Must(t, err)
	return &apiProxy{upstream: hub.Config().Host, transport: transport}
}

// listen serves the proxy at a new address, and writes a kubeconfig for it.
func (p *apiProxy) listen(t testing.TB, kubeconfig string) *apiListener {
	l := &apiListener{apiProxy: p, kubeconfig: kubeconfig}
	server := httptest.NewUnstartedServer(l)
	server.EnableHTTP2 = true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	testenv.Must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: hub, contexts: [{name: hub, context: {cluster: hub}}],
		clusters: [{name: hub, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: "", user: {token: none}}]}`, server.URL), 0o600))
	return l
}

const statusFormat = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "injected", "reason": %q, "code": %d}`

func (l *apiListener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A held write is dropped. Delivered seconds late, it could break a window, and Refit does not promise otherwise.
	if l.waitOutSilence() && r.Method != http.MethodGet {
		panic(http.ErrAbortHandler)
	}
	number := l.requests.Add(1)
	if code := int(l.errorStatus.Load()); code != 0 && number%3 != 0 {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(code)
		_, _ = fmt.Fprintf(w, statusFormat, map[int]string{429: "TooManyRequests", 500: "InternalError"}[code], code)
		return
	}
	ctx, expire := context.WithCancel(r.Context())
	defer expire()
	forwarded, _ := http.NewRequestWithContext(ctx, r.Method, l.upstream+r.URL.RequestURI(), r.Body)
	forwarded.Header.Set("Content-Type", r.Header.Get("Content-Type"))
	response, err := l.transport.RoundTrip(forwarded)
	l.waitOutSilence()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer func() { _ = response.Body.Close() }()
	if r.Method != http.MethodGet && l.dropsReplies.Load() {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	if !r.URL.Query().Has("watch") || response.StatusCode != http.StatusOK {
		_, _ = io.Copy(w, response.Body)
		return
	}
	l.watches.Store(&expire, true)
	defer l.watches.Delete(&expire)
	events := bufio.NewReader(response.Body)
	for http.NewResponseController(w).Flush() == nil {
		event, err := events.ReadBytes('\n')
		l.waitOutSilence()
		if err != nil {
			break
		}
		_, _ = w.Write(event)
	}
	if ctx.Err() != nil {
		_, _ = fmt.Fprintf(w, `{"type": "ERROR", "object": `+statusFormat+`}`, "Expired", http.StatusGone)
	}
}

func (p *apiProxy) expireWatches() {
	for expire := range p.watches.Range {
		(*expire.(*context.CancelFunc))()
	}
}

func (p *apiProxy) answerWithError(code int64) (stop func()) {
	p.errorStatus.Store(code)
	return func() { p.errorStatus.Store(0) }
}
