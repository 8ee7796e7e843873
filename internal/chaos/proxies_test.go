package chaos

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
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

// cable carries TCP to a Unix socket. While it is cut nothing passes and nothing
// is refused, and what was sent arrives when it is mended, as after a partition.
type cable struct {
	address string
	cut     sync.RWMutex
}

func newCable(t testing.TB, socket string) *cable {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	c := &cable{address: listener.Addr().String()}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := new(net.Dialer).DialContext(t.Context(), "unix", socket); err != nil {
				_ = near.Close()
			} else {
				go c.carry(near, far)
				go c.carry(far, near)
			}
		}
	}()
	return c
}

func (c *cable) carry(from, to net.Conn) {
	defer func() { _ = to.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		count, err := from.Read(buffer)
		c.cut.RLock()
		data := buffer[:count]
		c.cut.RUnlock()
		if _, writeErr := to.Write(data); err != nil || writeErr != nil {
			return
		}
	}
}

// hubFront stands between Refit and the API server.
type hubFront struct {
	kubeconfig, upstream string
	transport            http.RoundTripper
	// refusing is the status that two requests in three get; zero for none.
	refusing, requests atomic.Int64
	dropsReplies       atomic.Bool
	watches            sync.Map // of *context.CancelFunc
}

func newHubFront(t testing.TB, hub *sim.Server, kubeconfig string) *hubFront {
	transport, err := rest.TransportFor(hub.Config())
	testenv.Must(t, err)
	f := &hubFront{kubeconfig: kubeconfig, upstream: hub.Config().Host, transport: transport}
	server := httptest.NewUnstartedServer(f)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	testenv.Must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: hub, contexts: [{name: hub, context: {cluster: hub}}],
		clusters: [{name: hub, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: "", user: {token: none}}]}`, server.URL), 0o600))
	return f
}

const status = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "injected", "reason": %q, "code": %d}`

func (f *hubFront) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if code := int(f.refusing.Load()); f.requests.Add(1)%3 != 0 && code != 0 {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(code)
		_, _ = fmt.Fprintf(w, status, map[int]string{429: "TooManyRequests", 500: "InternalError"}[code], code)
		return
	}
	ctx, expire := context.WithCancel(r.Context())
	defer expire()
	onward, _ := http.NewRequestWithContext(ctx, r.Method, f.upstream+r.URL.RequestURI(), r.Body)
	onward.Header.Set("Content-Type", r.Header.Get("Content-Type"))
	response, err := f.transport.RoundTrip(onward)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer func() { _ = response.Body.Close() }()
	if r.Method != http.MethodGet && f.dropsReplies.Load() {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	if !r.URL.Query().Has("watch") || response.StatusCode != http.StatusOK {
		_, _ = io.Copy(w, response.Body)
		return
	}
	f.watches.Store(&expire, true)
	defer f.watches.Delete(&expire)
	for events := bufio.NewReader(response.Body); http.NewResponseController(w).Flush() == nil; {
		event, err := events.ReadBytes('\n')
		if err != nil {
			break
		}
		_, _ = w.Write(event)
	}
	if ctx.Err() != nil {
		_, _ = fmt.Fprintf(w, `{"type": "ERROR", "object": `+status+`}`, "Expired", http.StatusGone)
	}
}

func (f *hubFront) expireWatches() {
	for expire := range f.watches.Range {
		(*expire.(*context.CancelFunc))()
	}
}
