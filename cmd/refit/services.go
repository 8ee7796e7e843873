package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/migrations"
	"github.com/refit-fleet/refit/scheduler"
	"github.com/refit-fleet/refit/worker"
)

// service makes a command run some parts, and gives it their flags.
func (a *app) service(p parts, command *cobra.Command) *cobra.Command {
	flags := command.Flags()
	flags.StringVar(&p.metrics, "metrics-listen", "", "address for /metrics, /healthz and /readyz, which ask for no token")
	if p.schedule != nil {
		flags.BoolVar(&p.schedule.AllowOverride, "allow-override", false, "let ad-hoc requests set windows and freezes aside")
	}
	if p.work != nil {
		flags.StringSliceVar(&p.work.Sources, "source", nil, "serve only this source (repeatable); the default is all that the kubeconfig reaches")
		flags.IntVar(&p.work.Capacity, "capacity", 1000, "most jobs of one source at once")
		flags.DurationVar(&p.work.Lease, "lease", 12*time.Second, "how long after its last sign of life its jobs pass to other workers")
	}
	if p.dashboard != nil {
		p.dashboard.register(command)
	}
	if p.needsQueue() {
		a.makesStreams(command)
		flags.BoolVar(&a.asIs, "no-migrate", false, "refuse a database that lacks a migration, or is empty")
	}
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error {
		if p.dashboard != nil {
			p.dashboard.optional = p.needsQueue() && !flags.Changed("listen")
		}
		a.asIs = a.asIs || !p.needsQueue() && !a.embedded()
		return a.serve(command.Context(), p)
	}
	return command
}

func (a *app) upCommand() *cobra.Command {
	return a.service(parts{schedule: &scheduler.Config{}, work: &worker.Config{}, dashboard: &dashboardFlags{}}, &cobra.Command{
		Use:     "up",
		Short:   "Run a scheduler, a worker and the dashboard in one process",
		Example: "  refit up &\n  refit apply -f rollout.yaml\n  refit status --watch",
	})
}

func (a *app) schedulerCommand() *cobra.Command {
	return a.service(parts{schedule: &scheduler.Config{}}, &cobra.Command{
		Use:     "scheduler",
		Short:   "Admit jobs and dispatch them; run any number",
		Example: "  refit scheduler --database-url postgres://db/refit --nats-url tls://nats:4222",
	})
}

func (a *app) workerCommand() *cobra.Command {
	return a.service(parts{work: &worker.Config{}}, &cobra.Command{
		Use:     "worker",
		Short:   "Survey, upgrade and clean up; run any number",
		Example: "  refit worker --source eu --database-url postgres://db/refit --nats-url tls://nats:4222",
	})
}

func (a *app) webCommand() *cobra.Command {
	return a.service(parts{dashboard: &dashboardFlags{}}, &cobra.Command{
		Use:   "web",
		Short: "Serve the dashboard, which only reads",
		Long: `Serve the dashboard. It only reads, and needs only the database.

To listen beyond loopback it needs a token in $` + tokenVariable + `, which viewers give as
the password, or --proxy-authenticates.`,
		Example: "  refit web\n  " + tokenVariable + "=... refit web --listen :8470 --host refit.example",
	})
}

func (a *app) makesStreams(command *cobra.Command) *cobra.Command {
	command.Flags().IntVar(&a.nats.Replicas, "nats-replicas", 1, "copies that a NATS cluster keeps of each stream, when it is created")
	return command
}

func (a *app) migrateCommand() *cobra.Command {
	return a.makesStreams(&cobra.Command{
		Use:   "migrate",
		Short: "Bring the database's schema up to date",
		Long: `Bring the database's schema up to date. Other commands do so if they have to; use this one to
do it first, as the schema's owner. Given a NATS URL, it also creates the stream in which requests wait.`,
		Example: "  refit migrate --database-url postgres://owner@db/refit",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if _, err := a.openStore(command.Context()); err != nil {
				return err
			}
			if a.sayf("The schema is at version %d.", len(migrations.Names())); a.nats.URL == "" {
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
