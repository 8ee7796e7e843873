package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/refit-fleet/refit/internal/access"
	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/metrics"
	"github.com/refit-fleet/refit/internal/web"
	"github.com/refit-fleet/refit/messages/queue"
)

const (
	// tokenVariable has no flag, because the machine's other users could read a command line.
	tokenVariable = "REFIT_WEB_TOKEN"
	probeTimeout  = 2 * time.Second
)

type dashboardFlags struct {
	address string
	guard   access.Config
	// optional lets the other services run if the address is taken.
	optional bool
}

func (d *dashboardFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&d.address, "listen", "127.0.0.1:8470", "address of the dashboard and the API")
	flags.StringVar(&d.guard.File, "access", "", "file that says who may use the API and the dashboard ($REFIT_ACCESS)")
	flags.StringSliceVar(&d.guard.Hosts, "host", nil, "name that the dashboard answers to, beside localhost and IP addresses (repeatable)")
	flags.BoolVar(&d.guard.ProxyAuthenticates, "proxy-authenticates", false, "let the dashboard listen beyond loopback with no $"+tokenVariable)
}

// listeners are the ports that a process has bound. Either may be nil.
type listeners struct{ dashboard, metrics net.Listener }

func (a *app) listen(ctx context.Context, s services) (listeners, error) {
	var bound listeners
	var err error
	if s.dashboard != nil {
		bound.dashboard, err = a.bindDashboard(ctx, s.dashboard)
		if err != nil {
			return bound, err
		}
	}
	if s.metricsAddress != "" {
		bound.metrics, err = a.bind(ctx, "--metrics-listen", s.metricsAddress)
	}
	return bound, err
}

// bindDashboard returns nil if the dashboard is optional, and its address is taken.
func (a *app) bindDashboard(ctx context.Context, dashboard *dashboardFlags) (net.Listener, error) {
	dashboard.guard.Token = strings.TrimSpace(os.Getenv(tokenVariable))
	if dashboard.guard.Token == "" && os.Getenv(tokenVariable) != "" {
		return nil, usagef("%s holds only spaces: give it at least 16 characters, or unset it", tokenVariable)
	}
	dashboard.guard.File = cmp.Or(dashboard.guard.File, os.Getenv("REFIT_ACCESS"))
	dashboard.guard.PublicURL = a.publicURL
	address, err := net.ResolveTCPAddr("tcp", dashboard.address)
	if err != nil {
		return nil, usagef("--listen %q: %w", dashboard.address, err)
	}
	if err := dashboard.guard.Allows(address); err != nil {
		return nil, usagef("%w", err)
	}
	listener, err := a.bind(ctx, "--listen", address.String())
	if err != nil && dashboard.optional {
		a.log.Warn("running without the dashboard", "error", err)
		return nil, nil
	}
	return listener, err
}

// bind listens on the address that a flag gave.
func (a *app) bind(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s HOST:PORT", err, flag)
	}
	a.onClose(func() { _ = listener.Close() }) // its server may have closed it
	return listener, nil
}

// startHTTP serves on the listeners until ctx ends. The dashboard's port has the
// metrics and the probes too, behind its guard. client is nil if no service needs the queue.
func (a *app) startHTTP(ctx context.Context, group *errgroup.Group, s services, bound listeners, client *queue.Queue) {
	if bound.metrics != nil {
		mux := a.monitoringRoutes(s, client)
		a.log.Info("serving metrics", "url", "http://"+bound.metrics.Addr().String()+"/metrics")
		group.Go(func() error { return a.serveHTTP(ctx, bound.metrics, mux) })
	}
	if bound.dashboard != nil {
		handler := a.dashboardHandler(s, bound.dashboard, client)
		a.log.Info("serving the dashboard", "url", "http://"+bound.dashboard.Addr().String())
		group.Go(func() error { return a.serveHTTP(ctx, bound.dashboard, handler) })
	}
	if bound.dashboard != nil && s.dashboard.guard.File != "" {
		group.Go(func() error {
			access.ShareRoleLabels(ctx, s.dashboard.guard.File, a.store, a.log)
			return nil
		})
	}
}

func (a *app) dashboardHandler(s services, listener net.Listener, client *queue.Queue) http.Handler {
	service := a.service()
	service.Serves = true
	service.Options.AllowOverride = s.scheduler != nil && s.scheduler.AllowOverride
	mux := http.NewServeMux()
	monitoring := access.FleetWide(a.monitoringRoutes(s, client))
	for _, path := range []string{"/metrics", "/healthz", "/readyz"} {
		mux.Handle(path, monitoring)
	}
	mux.Handle("/api/", api.Handler(service, a.log))
	mux.Handle("/", web.New(a.store, a.log))

	guard := s.dashboard.guard
	// The link makes an admin, so it must never reach a log.
	if guard.File == "" && s.scheduler != nil && isTerminal(a.stderr) {
		guard.Link = &access.Link{Secret: rand.Text(), User: osUser()}
		a.sayf("To act from the dashboard, open %s%s", cmp.Or(a.publicURL, "http://"+listener.Addr().String()), guard.Link.Path())
	}
	return access.Guard(guard, a.store, a.log, mux)
}

func (a *app) monitoringRoutes(s services, client *queue.Queue) *http.ServeMux {
	// Only a scheduler reports on the whole installation.
	var readInstallation metrics.ReadMetrics
	if s.scheduler != nil {
		readInstallation = a.store.Reports().Metrics
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics.Handler(buildVersion(), s.worker != nil, readInstallation, a.log))
	mux.Handle("GET /healthz", probe(func(context.Context) error { return nil }))
	mux.Handle("GET /readyz", probe(func(ctx context.Context) error { return a.checkReady(ctx, client) }))
	return mux
}

// checkReady names only what is missing, because anyone may ask. The log has the cause.
func (a *app) checkReady(ctx context.Context, client *queue.Queue) error {
	if a.store.Check(ctx) != nil {
		return errors.New("the database does not answer")
	}
	// Only schedulers and workers have a queue, and they must write.
	if client == nil {
		return nil
	}
	if database, err := a.store.Reports().Database(ctx); err != nil || !database.Writable {
		return errors.New("the database takes no writes")
	}
	if !client.Connected() {
		return errors.New("NATS does not answer")
	}
	// The stream may be missing while there is nothing to send, and is made again when there is.
	_, jetStreamErr := client.ServerVersion(ctx)
	err := cmp.Or(jetStreamErr, client.Internal(a.store.Installation()).Probe(ctx))
	if err != nil && !errors.Is(err, queue.ErrNoStream) {
		return errors.New("NATS stores no messages")
	}
	return nil
}

func probe(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
		defer cancel()
		if err := check(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // this fails only if the client has gone
	}
}

func (a *app) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      time.Minute,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(a.log.Handler(), slog.LevelWarn),
	}
	context.AfterFunc(ctx, func() { _ = server.Close() }) // a client sends a write again, with its key
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
