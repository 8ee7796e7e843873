package api

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/access"
	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/doctor"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/internal/testenv/harness"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/scheduler"
	"github.com/refit-fleet/refit/store"
	"github.com/refit-fleet/refit/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// fixture is a server on a database of its own. It has a token for each role, one for each
// role on the clusters of team a, such as viewer-a, and one named stranger that has no role.
type fixture struct {
	testenv.Database
	t       testing.TB
	store   *store.Store
	queue   *queue.Queue
	service *Service
	handler http.Handler
	site    *httptest.Server
}

func tokenOf(name string) string { return "the-secret-token-of-" + name }

func writeAccessFile(t testing.TB) string {
	folder := t.TempDir()
	var tokens, roles []string
	names := []string{"stranger"}
	for _, role := range control.Roles {
		names = append(names, string(role), string(role)+"-a")
		roles = append(roles, fmt.Sprintf("{role: %s, groups: [%[1]s]}, {role: %[1]s, groups: [%[1]s-a], selector: team=a}", role))
	}
	for _, name := range names {
		testenv.Must(t, os.WriteFile(filepath.Join(folder, name), []byte(tokenOf(name)), 0o600))
		tokens = append(tokens, fmt.Sprintf("{name: %s, tokenFile: %[1]s, groups: [%[1]s]}", name))
	}
	path := filepath.Join(folder, "access.yaml")
	testenv.Must(t, os.WriteFile(path, fmt.Appendf(nil, "{tokens: [%s], roles: [%s]}", strings.Join(tokens, ", "), strings.Join(roles, ", ")), 0o600))
	return path
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{Database: harness.NewDatabase(t), t: t}
	log := testenv.Log(t)
	f.store, f.queue = harness.Connect(t, f.URL, testenv.NATS(t).ClientURL(), log)
	open := func(context.Context) (*store.Store, error) { return f.store, nil }
	f.service = &Service{OpenStore: open, OpenStoreIfExists: open, Serves: true}
	f.service.Doctor = doctor.Config{OpenStore: open, OpenQueue: func(context.Context) (*queue.Queue, error) { return f.queue, nil }}
	f.handler = access.Guard(access.Config{File: writeAccessFile(t), Rate: 1e6}, f.store, log, Handler(f.service, log))
	f.site = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f.handler.ServeHTTP(w, r) }))
	t.Cleanup(f.site.Close)
	return f
}

func (f *fixture) startScheduler() (stop func()) {
	log := testenv.Log(f.t)
	return harness.Background(f.t, func(ctx context.Context) error {
		return scheduler.Run(ctx, scheduler.Config{Store: f.store, Queue: f.queue, Log: log})
	})
}

func (f *fixture) startWorker(config worker.Config) (stop func()) {
	config.Store, config.Queue, config.Log = f.store, f.queue, testenv.Log(f.t)
	return harness.Background(f.t, func(ctx context.Context) error { return worker.Run(ctx, config) })
}

// as has no token for the empty name.
func (f *fixture) as(name string) *Client {
	if name == "" {
		return &Client{URL: f.site.URL}
	}
	return &Client{URL: f.site.URL, Token: tokenOf(name)}
}

func (f *fixture) apply(documents ...string) { harness.Apply(f.t, f.store, "tester", documents...) }

func given(documents ...string) Documents {
	return Documents{Files: []File{{Name: "test.yaml", Text: testenv.Documents(documents...)}}}
}

// send takes headers as pairs.
func (f *fixture) send(name, method, path, body string, headers ...string) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequestWithContext(f.t.Context(), method, f.site.URL+Prefix+path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+tokenOf(name))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	f.handler.ServeHTTP(reply, request)
	return reply
}

func errorOf[T any](_ T, err error) error { return err }
