package main

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/sources"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/scheduler"
	"github.com/refit-fleet/refit/store"
	"github.com/refit-fleet/refit/worker"
)

const databaseCheckInterval = 2 * time.Second

// services are what one process runs. Any may be nil.
type services struct {
	scheduler *scheduler.Config
	worker    *worker.Config
	dashboard *dashboardFlags
	// metricsAddress is where the metrics and the probes are served, or empty.
	metricsAddress string
}

func (s services) needQueue() bool { return s.scheduler != nil || s.worker != nil }

// scheduleAll is false for the scheduler that a command brings for its own rollouts.
func (s services) scheduleAll() bool { return s.scheduler != nil && s.scheduler.Rollouts == nil }

func (s services) validate() error {
	if s.worker == nil {
		return nil
	}
	if s.worker.Capacity < 0 {
		return usagef("--capacity must be at least 1")
	}
	if s.worker.Lease != 0 && s.worker.Lease < time.Second {
		return usagef("--lease must be at least 1s")
	}
	return nil
}

// serve runs the services until ctx ends, or one of them fails.
func (a *app) serve(ctx context.Context, s services) error {
	if err := s.validate(); err != nil {
		return err
	}
	// The ports are bound first, so that a wrong address starts no server.
	bound, err := a.listen(ctx, s)
	if err != nil {
		return err
	}
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	client, err := a.openQueueFor(ctx, s)
	if err != nil {
		return err
	}
	if err := a.markSchedulerRunning(s); err != nil {
		return err
	}

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return watchDatabase(running, db) })
	a.startHTTP(running, group, s, bound, client)
	// A request that is already waiting would be rejected if it were taken before its source is made.
	sourceMade := make(chan struct{})
	if s.scheduler != nil {
		config := *s.scheduler
		config.Store = db
		config.Queue = client
		config.Log = a.log
		config.AcceptRequests = sourceMade
		config.Endpoints = a.endpoints
		config.PublicURL = a.publicURL
		if a.publicURL == "" && bound.dashboard != nil {
			config.PublicURL = "http://" + bound.dashboard.Addr().String()
		}
		group.Go(func() error { return scheduler.Run(running, config) })
	}
	if s.worker != nil {
		config := *s.worker
		config.Store = db
		config.Queue = client
		config.Log = a.log
		config.Drivers = a.warmer.Before(a.drivers())
		config.Checks = a.checkRunner()
		group.Go(func() error { return worker.Run(running, config) })
	}
	if s.scheduleAll() && s.worker != nil {
		a.adoptContext(running)
	}
	close(sourceMade)
	a.log.Info("started", "installation", db.Installation(), "version", buildVersion())

	err = group.Wait()
	if ctx.Err() == nil {
		return err
	}
	// A service that is told to stop has not failed, whatever it was doing.
	return nil
}

// openQueueFor returns nil if none of the services needs the queue.
func (a *app) openQueueFor(ctx context.Context, s services) (*queue.Queue, error) {
	if !s.needQueue() {
		return nil, nil
	}
	client, err := a.openQueue(ctx)
	if err != nil {
		return nil, err
	}
	needsPeer := s.scheduler == nil || s.worker == nil
	if needsPeer && a.nats.URL == "" && !a.usesEmbeddedDatabase() {
		a.log.Warn("no NATS URL is set, so only processes that share this state folder can hear each other")
	}
	return client, nil
}

// markSchedulerRunning lets the other commands that share the embedded database see
// that they need not bring a scheduler. The mark lasts until this process ends.
func (a *app) markSchedulerRunning(s services) error {
	if !s.scheduleAll() || !a.usesEmbeddedDatabase() {
		return nil
	}
	folder, err := a.stateFolder()
	if err != nil {
		return err
	}
	unmark, err := folder.RegisterScheduler()
	if err != nil {
		return err
	}
	a.closers = append(a.closers, unmark)
	return nil
}

// adoptContext makes the current context a source if there is none. Having no usable context is not a failure.
func (a *app) adoptContext(ctx context.Context) {
	resolver, err := sources.Load(ctx, sources.Config{Drivers: a.drivers()}, a.store)
	if err == nil {
		err = resolver.AdoptContext(ctx, control.New(a.store, control.Options{}), principal())
	}
	if err != nil {
		a.log.Info("there is no source yet", "reason", err)
	}
}

// watchDatabase fails if the database comes back from an outage as another
// installation's: what this process labels and claims belongs to the old one.
func watchDatabase(ctx context.Context, db *store.Store) error {
	ticks := time.Tick(databaseCheckInterval)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
			if err := db.Check(ctx); errors.Is(err, store.ErrReplaced) {
				return err
			}
		}
	}
}
