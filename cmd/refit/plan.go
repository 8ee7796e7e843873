package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/survey"
)

func (a *app) planCommand() *cobra.Command {
	var work workFlags
	command := &cobra.Command{
		Use:   "plan (-f FILE... | CLUSTER... TARGET)",
		Short: "Show what run would do; writes nothing",
		Long: `Show what run would do: each cluster's stage, batch and steps. It writes nothing,
and needs no database. It exits 1 if the run could not start.`,
		Example: "  refit plan -f rollout.yaml\n  refit plan -l env=prod --policy policies/platform --max-concurrency 10%",
		RunE: func(command *cobra.Command, args []string) error {
			set, book, err := a.loadWork(command.Context(), command, work, args)
			if err != nil {
				return err
			}
			return a.plan(command.Context(), set, book)
		},
	}
	work.register(command)
	return a.printsRows(command)
}

func (a *app) plan(ctx context.Context, set spec.Set, book *sourceBook) error {
	var rows [][]any
	var obstacles []error
	catalogs, err := a.catalogs(ctx, set.Catalogs)
	if err != nil {
		return err
	}
	for _, rollout := range set.Rollouts {
		order := survey.Order{Rollout: rollout.Spec}
		if order.Catalog, err = spec.BindCatalog(rollout.Spec.Target, rollout.Origin, catalogs); err != nil {
			return asFlags(err)
		}
		var entries []plan.Entry
		for _, source := range rollout.Spec.Sources {
			hub, err := book.connect(ctx, source)
			if err != nil {
				return err
			}
			result, err := survey.Take(ctx, hub, order)
			if err != nil {
				return fmt.Errorf("rollout %s, source %s: %w", rollout.Name(), source, err)
			}
			if result.Obstacle != nil {
				obstacles = append(obstacles, fmt.Errorf("rollout %s could not start on source %s: %w", rollout.Name(), source, result.Obstacle))
			}
			entries = append(entries, result.Entries...)
		}
		layout, err := plan.Arrange(rollout.Spec, entries, false)
		if err != nil {
			return fmt.Errorf("rollout %s: %w", rollout.Name(), err)
		}
		for _, warning := range plan.Warnings(rollout.Spec, layout) {
			a.sayf("%s: %s", rollout.Name(), warning)
		}
		if a.store != nil {
			if last, err := a.store.Status(ctx, rollout.Name(), 0); err == nil && !last.State.Final() {
				a.sayf("%s: run %d is live, and `refit run` would attach to it; this is the plan for a new one", rollout.Name(), last.Run)
			}
		}
		for i, batch := range plan.Batches(rollout.Spec, layout) {
			entry := layout.Entries[i]
			rows = append(rows, []any{rollout.Name(), entry.ID(), layout.Stages[entry.Stage].Name, orNil(batch), entry.Action(),
				orNil(entry.From), orNil(entry.Goal.Version), append([]string{}, entry.Steps...), entry.Reason})
		}
	}
	columns := []string{"rollout", "cluster", "stage", "batch", "action", "from", "to", "steps", "reason"}
	brief := columns
	if len(set.Rollouts) == 1 {
		brief = columns[1:]
	}
	return errors.Join(append(obstacles, printAll(a, columns, brief, rows, func(row []any) []any { return row }))...)
}
