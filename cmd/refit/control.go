package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/store"
)

func (a *app) pauseCommand(pause bool) *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "pause (NAME | --all)",
		Short: "Start no new step; those under way finish",
		Long: `Start no new step; those under way finish.

A document's paused, pause NAME and pause --all are three switches, and any one holds.`,
		Example: "  refit pause k8s-1-33\n  refit pause --all",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			name := append(args, "")[0]
			if all == (name != "") {
				return usagef("give the name of a rollout, or --all")
			}
			return a.setPaused(command.Context(), name, pause)
		},
	}
	if !pause {
		command.Use, command.Short, command.Long = "resume (NAME | --all)", "Undo the pause of the same name", ""
		command.Example = "  refit resume k8s-1-33\n  refit resume --all"
	}
	command.Flags().BoolVar(&all, "all", false, "the switch that covers every rollout")
	return command
}

func (a *app) setPaused(ctx context.Context, name string, pause bool) error {
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	if err := db.SetPaused(ctx, osUser(), name, pause); err != nil {
		return err
	}
	subject := "rollout " + name
	if name == "" {
		subject = "all rollouts"
	}
	if pause {
		a.sayf("Paused %s. Steps under way will finish.", subject)
		return nil
	}
	a.sayf("Resumed %s.", subject)
	held, err := db.Paused(ctx)
	for _, rollout := range slices.Sorted(maps.Keys(held)) {
		if name == "" || name == rollout {
			a.sayf("Rollout %s is still %s.", rollout, held[rollout])
		}
	}
	a.warnIfUnattended()
	return err
}

// controlCommand makes a command that starts something and, if no scheduler is
// there to do it or --wait is given, sees it through.
func (a *app) controlCommand(command *cobra.Command, act func(ctx context.Context, db *store.Store, name string, wait *waitFlags) error) *cobra.Command {
	var wait waitFlags
	var asked bool
	command.Args = cobra.ExactArgs(1)
	command.RunE = func(command *cobra.Command, args []string) error {
		db, err := a.openStore(command.Context())
		if err != nil {
			return err
		}
		if wait.local = wait.local || a.unattended(); wait.local || asked || wait.timeout.Duration > 0 {
			return act(command.Context(), db, args[0], &wait)
		}
		return act(command.Context(), db, args[0], nil)
	}
	wait.register(command)
	command.Flags().BoolVar(&asked, "wait", false, "wait until it is over, as is done anyway when no scheduler is up")
	return a.printsRows(command)
}

func (a *app) abortCommand() *cobra.Command {
	return a.controlCommand(&cobra.Command{
		Use:     "abort NAME",
		Short:   "End a rollout's run, withdraw its requests and clean up",
		Example: "  refit abort k8s-1-33 --wait",
	}, func(ctx context.Context, db *store.Store, name string, wait *waitFlags) error {
		number, err := db.Abort(ctx, osUser(), name)
		if err != nil {
			return err
		}
		a.sayf("Aborting run %d of rollout %s.", number, name)
		_, err = a.report(ctx, wait, runRef{name, number})
		return err
	})
}

func (a *app) retryCommand() *cobra.Command {
	return a.controlCommand(&cobra.Command{
		Use:     "retry NAME",
		Short:   "Run again over the clusters that did not get there",
		Example: "  refit retry k8s-1-33 --wait",
	}, func(ctx context.Context, db *store.Store, name string, wait *waitFlags) error {
		number, err := db.Retry(ctx, osUser(), name)
		if err != nil {
			return err
		}
		a.sayf("Started run %d of rollout %s.", number, name)
		ended, err := a.report(ctx, wait, runRef{name, number})
		if err != nil {
			return err
		}
		return exitFor(ended)
	})
}

// report prints a run: once it has ended if there is waiting to do, else as it stands.
func (a *app) report(ctx context.Context, wait *waitFlags, run runRef) (ended []store.Status, err error) {
	if wait != nil {
		return a.seeThrough(ctx, *wait, run)
	}
	statuses, err := a.read(ctx, []runRef{run})
	if err != nil {
		return nil, err
	}
	return nil, a.printStatuses(ctx, statuses)
}

func (a *app) cleanupCommand() *cobra.Command {
	return a.controlCommand(&cobra.Command{
		Use:   "cleanup NAME",
		Short: "Delete what a rollout's finished runs left on their hubs",
		Long: `Delete what a rollout's finished runs left on their hubs, including what
deleteObjects: false kept. It prints what is still there.`,
		Example: "  refit cleanup k8s-1-33 --wait",
	}, a.cleanUp)
}

func (a *app) cleanUp(ctx context.Context, db *store.Store, name string, wait *waitFlags) error {
	tasks, err := db.RequestCleanup(ctx, osUser(), name)
	if err == nil && wait != nil && len(tasks) > 0 {
		err = a.attend(ctx, *wait, []string{name}, func(ctx context.Context) error {
			for {
				if over, err := db.TasksOver(ctx, tasks); over || err != nil {
					return err
				}
				select {
				case <-ctx.Done():
				case <-time.After(followEvery):
				}
			}
		})
	}
	if err != nil {
		return err
	}
	left, err := db.Leftovers(ctx, name)
	switch {
	case err != nil:
		return err
	case len(left) == 0:
		a.sayf("The finished runs of rollout %s have left nothing. A live run cleans up when it ends.", name)
	case wait == nil:
		a.sayf("The workers will delete these:")
	case slices.ContainsFunc(left, func(entry store.Entry) bool { return entry.Fault != driver.ErrInUse.Error() }):
		err = fmt.Errorf("some objects of rollout %s could not be deleted", name)
	}
	return errors.Join(err, printAll(a, []string{"kind", "namespace", "name", "reason"}, nil, left, func(entry store.Entry) []any {
		return []any{entry.Kind, entry.Namespace, entry.Name, entry.Fault}
	}))
}

func (a *app) approveCommand() *cobra.Command {
	var stage, digest string
	command := &cobra.Command{
		Use:   "approve NAME --stage STAGE",
		Short: "Let a stage of a rollout's live run begin",
		Long: `Let a stage of a rollout's live run begin when its turn comes. The approval is recorded
with the run's plan digest, and holds for no other run.`,
		Example: "  refit approve k8s-1-33 --stage first-prod",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if stage == "" {
				return usagef("name the stage with --stage")
			}
			db, err := a.openStore(command.Context())
			if err != nil {
				return err
			}
			run, planned, err := db.Approve(command.Context(), osUser(), args[0], stage, digest)
			if err == nil {
				a.sayf("Approved stage %s of run %d, whose plan is %s.", stage, run, planned)
			}
			return err
		},
	}
	command.Flags().StringVar(&stage, "stage", "", "the stage to approve")
	command.Flags().StringVar(&digest, "digest", "", "refuse unless the run's plan has this digest, as plan or the awaiting_approval event gave it")
	return command
}
