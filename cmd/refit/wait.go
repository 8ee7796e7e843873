package main

import (
	"context"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/scheduler"
	"github.com/refit-fleet/refit/worker"
)

// waitFlags say how a command waits for what it has started.
type waitFlags struct {
	// local runs a scheduler and a worker in this process meanwhile.
	local bool
	// timeout is zero for no limit.
	timeout durationFlag
}

func (w *waitFlags) register(command *cobra.Command) {
	command.Flags().BoolVar(&w.local, "local", false, "bring a scheduler and a worker, as is done anyway with the embedded database")
	command.Flags().Var(&w.timeout, "timeout", "stop waiting after this long, and exit 4")
}

// durationFlag takes a duration as documents write it, days included.
type durationFlag struct{ spec.Duration }

// Set implements pflag.Value.
func (d *durationFlag) Set(text string) error { return d.UnmarshalText([]byte(text)) }

// Type implements pflag.Value.
func (*durationFlag) Type() string { return "duration" }

// String is empty for zero, so that the help shows no default.
func (d *durationFlag) String() string {
	if d.Duration == 0 {
		return ""
	}
	return d.Duration.String()
}

// waitFor calls await under the command's timeout and, if wait.local, beside a scheduler
// and a worker for the given rollouts. A timeout or a signal becomes its exit status.
func (a *app) waitFor(ctx context.Context, wait waitFlags, rollouts []string, await func(context.Context) error) error {
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if wait.timeout.Duration > 0 {
		timer := time.AfterFunc(wait.timeout.Std(), func() { stop(exitError{status: exitStillLive}) })
		defer timer.Stop()
	}
	var serving sync.WaitGroup
	if wait.local {
		a.runEnded = make(chan struct{}, 1)
		serving.Go(func() {
			// If the services fail, nothing is left to wait for, and their error is the command's.
			err := a.serveRollouts(waiting, rollouts)
			stop(err)
		})
	}
	err := await(waiting)
	if err != nil && waiting.Err() != nil {
		err = context.Cause(waiting)
	}
	stop(nil)
	serving.Wait()
	if err != nil && ctx.Err() != nil {
		return exitError{status: exitInterrupted}
	}
	return err
}

// serveRollouts runs a scheduler and a worker for these rollouts and what they depend
// on, so that a run that someone left on purpose is not taken up by accident.
func (a *app) serveRollouts(ctx context.Context, rollouts []string) error {
	stored, err := a.store.Rollouts(ctx)
	if err != nil {
		return err
	}
	rollouts = plan.WithDependencies(rollouts, stored)
	return a.serve(ctx, services{
		scheduler: &scheduler.Config{Rollouts: rollouts, RunEnded: a.runEnded},
		worker:    &worker.Config{Rollouts: rollouts},
	})
}
