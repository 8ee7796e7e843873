package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/doctor"
	"github.com/refit-fleet/refit/internal/driver/drivers"
	"github.com/refit-fleet/refit/internal/embedded"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

func osUser() string {
	if current, err := user.Current(); err == nil && current.Username != "" {
		return current.Username
	}
	return fmt.Sprintf("uid-%d", os.Getuid())
}

// principal is who runs this command. The database checks its role, but nothing checks this name.
func principal() control.Principal { return control.SelfDeclared(osUser()) }

// newCaller opens nothing yet.
func (a *app) newCaller() (api.Caller, error) {
	if a.server == "" {
		return api.Local{Service: a.service(), Who: principal()}, nil
	}
	var err error
	if a.server, err = api.BaseURL(a.server); err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	return &api.Client{URL: a.server, Token: cmp.Or(strings.TrimSpace(os.Getenv(ownTokenVariable)), a.savedSession())}, nil
}

// service carries out operations with this process's database, credentials and programs.
func (a *app) service() *api.Service {
	service := &api.Service{OpenStore: a.openStore, OpenStoreIfExists: a.openStoreIfExists, Drivers: a.drivers(), Checks: a.checkRunner()}
	service.Doctor = doctor.Config{OpenStore: a.openStoreIfExists, EmbeddedDatabase: a.usesEmbeddedDatabase(), StateFolder: a.stateFolder,
		ExpectWorkers: true, Endpoints: a.endpoints}
	if a.nats.URL != "" {
		service.Doctor.OpenQueue = a.openQueue
	}
	return service
}

func (a *app) usesEmbeddedDatabase() bool { return a.databaseURL == "" && a.server == "" }

func (a *app) stateFolder() (embedded.Folder, error) {
	if a.stateDir != "" {
		return embedded.Folder(a.stateDir), nil
	}
	return embedded.DefaultFolder()
}

// hasDatabase reports whether there is a database to read without making one.
func (a *app) hasDatabase() bool {
	if !a.usesEmbeddedDatabase() {
		return true
	}
	folder, err := a.stateFolder()
	return err == nil && folder.HasDatabase()
}

// noSchedulerRuns reports whether it is certain that nothing will happen unless this
// command brings a scheduler. That can be known only of the embedded database.
func (a *app) noSchedulerRuns() bool {
	if !a.usesEmbeddedDatabase() {
		return false
	}
	folder, err := a.stateFolder()
	return err == nil && !folder.HasScheduler()
}

func (a *app) warnIfNoSchedulerRuns() {
	if a.noSchedulerRuns() {
		a.sayf("Runs move only while `refit up`, or `refit run` for their rollout, is running.")
	}
}

// openStore connects once, starting the embedded database if no URL is set.
func (a *app) openStore(ctx context.Context) (*store.Store, error) {
	if a.store != nil {
		return a.store, nil
	}
	url, err := a.startDatabase(ctx)
	if err != nil {
		return nil, control.WithKind(control.ErrUnavailable, err)
	}
	open := store.OpenAsClient
	switch {
	case a.noMigrate:
		open = store.OpenAsIs
	case a.upgradesServices:
		open = store.Open
	}
	opened, err := open(ctx, url)
	if errors.Is(err, store.ErrBehind) {
		return nil, fmt.Errorf("%w; run `refit migrate` or, if it held a record before, restore that", err)
	}
	if err != nil {
		return nil, control.WithKind(control.ErrUnavailable, err)
	}
	a.onClose(opened.Close)
	a.store = opened
	return opened, nil
}

// startDatabase returns the database's URL, having started the server if it is the embedded one.
func (a *app) startDatabase(ctx context.Context) (string, error) {
	if !a.usesEmbeddedDatabase() {
		return a.databaseURL, nil
	}
	folder, err := a.stateFolder()
	if err != nil {
		return "", err
	}
	server, err := folder.Postgres(ctx)
	if err != nil {
		return "", err
	}
	server.KeepRunning(a.log)
	a.closers = append(a.closers, server.Close)
	return server.URL, nil
}

// openStoreIfExists returns nil where openStore would create the embedded database, only to find it empty.
func (a *app) openStoreIfExists(ctx context.Context) (*store.Store, error) {
	if !a.hasDatabase() {
		return nil, nil
	}
	return a.openStore(ctx)
}

// openQueue connects to NATS once, starting the embedded server if no URL is set.
func (a *app) openQueue(ctx context.Context) (*queue.Queue, error) {
	a.queueMu.Lock()
	defer a.queueMu.Unlock()
	if a.queue != nil {
		return a.queue, nil
	}
	config := a.nats
	if config.URL == "" {
		folder, err := a.stateFolder()
		if err != nil {
			return nil, err
		}
		server, err := folder.NATS(ctx)
		if err != nil {
			return nil, err
		}
		a.closers = append(a.closers, server.Close)
		config = queue.Config{URL: server.URL(), Options: server.Options()}
	}
	config.Log = a.log
	opened, err := queue.Connect(config)
	if err != nil {
		return nil, control.WithKind(control.ErrUnavailable, err)
	}
	a.queue = opened
	a.onClose(opened.Close)
	return opened, nil
}

// drivers opens drivers with this process's credentials, and its database if that is open.
func (a *app) drivers() drivers.Opener {
	opener := drivers.Opener{Kubeconfig: a.kubeconfig, Plugins: a.plugins, Endpoints: a.endpoints}
	if a.store != nil {
		opener.Records = a.store
	}
	return opener
}

func (a *app) onClose(closer func()) {
	a.closers = append(a.closers, func() error {
		closer()
		return nil
	})
}

func (a *app) closeAll() {
	for _, closer := range slices.Backward(a.closers) {
		if err := closer(); err != nil {
			a.sayf("refit: %v", err)
		}
	}
}
