package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/refit-fleet/refit/scheduler"
	"github.com/refit-fleet/refit/store"
	"github.com/refit-fleet/refit/worker"
)

const checkEvery = 2 * time.Second

func (a *app) upCommand() *cobra.Command {
	var schedule scheduler.Config
	var work worker.Config
	command := &cobra.Command{
		Use:     "up",
		Short:   "Run a scheduler and a worker in one process",
		Example: "  refit up &\n  refit apply -f rollout.yaml\n  refit status --watch",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.serve(command.Context(), &schedule, &work)
		},
	}
	schedulerFlags(command, &schedule)
	workerFlags(command, &work)
	return a.makesStreams(command)
}

func (a *app) schedulerCommand() *cobra.Command {
	var schedule scheduler.Config
	command := &cobra.Command{
		Use:     "scheduler",
		Short:   "Admit jobs and dispatch them; run any number",
		Example: "  refit scheduler --database-url postgres://db/refit --nats-url tls://nats:4222",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.serve(command.Context(), &schedule, nil)
		},
	}
	schedulerFlags(command, &schedule)
	return a.makesStreams(command)
}

func schedulerFlags(command *cobra.Command, config *scheduler.Config) {
	command.Flags().BoolVar(&config.AllowOverride, "allow-override", false, "let ad-hoc requests set windows and freezes aside")
}

func (a *app) workerCommand() *cobra.Command {
	var work worker.Config
	command := &cobra.Command{
		Use:     "worker",
		Short:   "Survey, upgrade and clean up; run any number",
		Example: "  refit worker --source eu --database-url postgres://db/refit --nats-url tls://nats:4222",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.serve(command.Context(), nil, &work) },
	}
	workerFlags(command, &work)
	return a.makesStreams(command)
}

func workerFlags(command *cobra.Command, config *worker.Config) {
	command.Flags().StringSliceVar(&config.Sources, "source", nil, "serve only this source (repeatable); the default is all that the kubeconfig reaches")
	command.Flags().IntVar(&config.Capacity, "capacity", 1000, "most jobs of one source at once")
	command.Flags().DurationVar(&config.Lease, "lease", 12*time.Second, "how long after its last sign of life its jobs pass to other workers")
}

func (a *app) makesStreams(command *cobra.Command) *cobra.Command {
	command.Flags().IntVar(&a.nats.Replicas, "nats-replicas", 1, "copies that a NATS cluster keeps of each stream, when it is created")
	return command
}

// serve runs the parts that it is given until ctx ends.
func (a *app) serve(ctx context.Context, schedule *scheduler.Config, work *worker.Config) error {
	if work != nil && work.Capacity < 0 {
		return usagef("--capacity must be at least 1")
	}
	if work != nil && work.Lease != 0 && work.Lease < time.Second {
		return usagef("--lease must be at least 1s")
	}
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	messages, err := a.openQueue(ctx)
	if err != nil {
		return err
	}
	if !a.embedded() && a.nats.URL == "" && (schedule == nil || work == nil) {
		a.log.Warn("no NATS URL is set, so only processes that share this state folder can hear each other")
	}
	if folder, err := a.folder(); err == nil && a.embedded() && schedule != nil && schedule.Rollouts == nil {
		release, err := folder.Attend()
		if err != nil {
			return err
		}
		a.closers = append(a.closers, release)
	}
	parts, running := errgroup.WithContext(ctx)
	parts.Go(func() error { return watchDatabase(running, db) })
	if schedule != nil {
		schedule.Store, schedule.Queue, schedule.Log = db, messages, a.log
		parts.Go(func() error { return scheduler.Run(running, *schedule) })
	}
	if work != nil {
		work.Store, work.Queue, work.Log, work.Drivers = db, messages, a.log, a.drivers()
		parts.Go(func() error { return worker.Run(running, *work) })
	}
	if schedule != nil && work != nil && schedule.Rollouts == nil {
		a.adoptContext(running, db)
	}
	a.log.Info("started", "installation", db.Installation())
	if err := parts.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// watchDatabase outlasts any outage, but not a database that comes back as
// another: what this process labels and claims belongs to the old one.
func watchDatabase(ctx context.Context, db *store.Store) error {
	for ticks := time.Tick(checkEvery); ; {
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

func (a *app) migrateCommand() *cobra.Command {
	return a.makesStreams(&cobra.Command{
		Use:     "migrate",
		Short:   "Bring the database's schema up to date",
		Long:    "Bring the database's schema up to date. Every command does so if it has to; use this one to do it first, as the schema's owner.\nGiven a NATS URL, it also creates the stream in which requests wait.",
		Example: "  refit migrate --database-url postgres://owner@db/refit",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			db, err := a.openStore(command.Context())
			if err != nil {
				return err
			}
			version, err := db.SchemaVersion(command.Context())
			if err != nil {
				return err
			}
			a.sayf("The schema is at version %d.", version)
			if a.nats.URL == "" {
				return nil
			}
			streams, err := a.openQueue(command.Context())
			if err != nil {
				return err
			}
			return streams.EnsureStreams(command.Context())
		},
	})
}
