package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/refit-fleet/refit/internal/driver/drivers"
	"github.com/refit-fleet/refit/internal/embedded"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

func (a *app) embedded() bool { return a.databaseURL == "" }

func (a *app) folder() (embedded.Folder, error) {
	if a.stateDir != "" {
		return embedded.Folder(a.stateDir), nil
	}
	return embedded.DefaultFolder()
}

// hasDatabase reports whether there is a database to read without making one.
func (a *app) hasDatabase() bool {
	folder, err := a.folder()
	return !a.embedded() || err == nil && folder.HasDatabase()
}

// unattended reports whether nothing will happen unless this command brings a scheduler.
func (a *app) unattended() bool {
	folder, err := a.folder()
	return a.embedded() && err == nil && !folder.Attended()
}

// openStore connects once, starting the embedded database if no URL is set.
func (a *app) openStore(ctx context.Context) (*store.Store, error) {
	if a.store != nil {
		return a.store, nil
	}
	url := a.databaseURL
	if a.embedded() {
		folder, err := a.folder()
		if err != nil {
			return nil, err
		}
		server, err := folder.Postgres(ctx)
		if err != nil {
			return nil, err
		}
		a.closers, url = append(a.closers, server.Close), server.URL
	}
	open := store.Open
	if a.asIs {
		open = store.OpenAsIs
	}
	opened, err := open(ctx, url)
	if errors.Is(err, store.ErrBehind) {
		return nil, fmt.Errorf("%w; run `refit migrate` or, if it held a record before, restore that", err)
	} else if err != nil {
		return nil, err
	}
	a.store = opened
	a.onClose(opened.Close)
	return opened, nil
}

// existingStore is nil if there is no database, or it cannot be opened.
func (a *app) existingStore(ctx context.Context) (db *store.Store) {
	if a.hasDatabase() {
		db, _ = a.openStore(ctx)
	}
	return db
}

func (a *app) openQueue(ctx context.Context) (*queue.Queue, error) {
	config := a.nats
	config.Log = a.log
	if config.URL == "" {
		folder, err := a.folder()
		if err != nil {
			return nil, err
		}
		server, err := folder.NATS(ctx)
		if err != nil {
			return nil, err
		}
		a.closers = append(a.closers, server.Close)
		config = queue.Config{URL: server.URL(), Options: server.Options(), Log: a.log}
	}
	opened, err := queue.Connect(config)
	if err != nil {
		return nil, err
	}
	a.onClose(opened.Close)
	return opened, nil
}

func (a *app) drivers() drivers.Opener {
	opener := drivers.Opener{Kubeconfig: a.kubeconfig, Plugins: a.plugins}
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
