package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/control"
)

func (a *app) runCommand() *cobra.Command {
	var flags rolloutFlags
	var wait waitFlags
	command := &cobra.Command{
		Use:   "run (-f FILE... | CLUSTER... TARGET)",
		Short: "Run a rollout to its end, with live progress",
		Long: `Apply documents, run their rollouts to the end, and print the result.

It attaches to a rollout's live run, or starts a new one if the last is over.
Ctrl-C leaves the run as it is; the same command carries on.

Exit status: 0 succeeded, 1 failed or aborted, 2 invalid, 3 partial, 4 --timeout passed.`,
		Example: `  refit run -f rollout.yaml
  refit run -f cluster-group-upgrade.yaml --context hub
  refit run edge-07 edge-08 --to 1.33.4`,
		RunE: func(command *cobra.Command, args []string) error {
			set, err := a.readRollouts(command, flags, args)
			if err != nil {
				return err
			}
			return a.run(command.Context(), set, flags.source, wait)
		},
	}
	a.registerRolloutFlags(command, &flags)
	wait.register(command)
	return a.withReasonFlag(a.withOutputFlag(command))
}

func (a *app) run(ctx context.Context, given documents, source api.SourceChoice, wait waitFlags) error {
	if a.usesEmbeddedDatabase() {
		wait.local = true
	}
	request := api.ApplyRequest{Documents: given.forRequest(), SourceChoice: source}
	request.Rerun = true
	if wait.local {
		request.OwnWorker = &a.warmer
		defer a.warmer.Close()
	}
	results, err := a.storeDocuments(ctx, request)
	if err != nil {
		return err
	}
	var runs []control.Run
	for _, result := range results {
		if result.Run == 0 {
			continue
		}
		runs = append(runs, control.Run{Rollout: result.Name, Number: result.Run})
		if !result.Started {
			a.sayf("Attached to run %d of rollout %s.", result.Run, result.Name)
		}
	}
	return a.followToExit(ctx, wait, runs...)
}
