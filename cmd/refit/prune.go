package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/archive"
	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/store"
)

func (a *app) pruneCommand() *cobra.Command {
	var before, path string
	var dryRun bool
	command := &cobra.Command{
		Use:   "prune --before TIME --archive FILE",
		Short: "Write old history to a file, and then delete it",
		Long: `Write old history to a new file, as JSON Lines, and then delete it from the database.

A run goes whole or not at all. Each rollout's last run stays, and so does any run that has
left something on a hub. It needs the database itself, as the role that owns the schema.`,
		Example: "  refit prune --before 365d --dry-run\n  refit prune --before 365d --archive history-2026.jsonl",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			limit, err := parsePruneTime(before, time.Now())
			if err != nil {
				return err
			}
			if a.server != "" {
				return usagef("prune needs the database itself, and not a server: pass --database-url")
			}
			if !a.hasDatabase() {
				folder, _ := a.stateFolder() // with none, there is no database either
				return usagef("there is no database to prune in %q: pass --database-url, or another --state-dir", folder)
			}
			if dryRun {
				return a.showPrunable(command.Context(), limit)
			}
			return a.prune(command.Context(), limit, path)
		},
	}
	command.Flags().StringVar(&before, "before", "", "only what had ended by then: 365d, 2026-01-31 (UTC) or an RFC 3339 time")
	command.Flags().StringVar(&path, "archive", "", "the file to write; it must not exist")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "count the rows that would go, and change nothing")
	return a.withReasonFlag(a.withOutputFlag(command))
}

func parsePruneTime(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, usagef("--before is required, as in --before 365d")
	}
	before, err := parsePastTime("--before", text, now)
	if err == nil && before.After(now) {
		return before, usagef("--before %s is in the future", text)
	}
	return before, err
}

func (a *app) prune(ctx context.Context, before time.Time, path string) (err error) {
	if path == "" || path == "-" {
		return usagef("--archive must name a file: nothing is deleted without one")
	}
	file, err := archive.Create(path)
	if errors.Is(err, fs.ErrExist) {
		return usagef("--archive %s exists, and may be the only copy of older history: choose a new name", path)
	}
	if err != nil {
		return usagef("--archive: %v", err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	pruned, err := control.New(db, control.Options{}).Prune(ctx, principal().Because(a.because.Reason), before, file)
	if err != nil && file.Finished() {
		return fmt.Errorf("%w; %s is whole, and its rows were deleted only if event_log has a new history.pruned", err, path)
	}
	if err != nil {
		return fmt.Errorf("%w; nothing was deleted", err)
	}
	if file.Finished() {
		a.sayf("These rows are now in %s. Older history that Refit still needs, such as each rollout's last run, stays.", path)
	} else {
		a.sayf("Nothing from before %s can be pruned, so no file was written.", before.UTC().Format(time.RFC3339))
	}
	return a.printPruned(pruned)
}

func (a *app) showPrunable(ctx context.Context, before time.Time) error {
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	prunable, err := control.New(db, control.Options{}).Prunable(ctx, principal(), before)
	if err != nil {
		return err
	}
	a.sayf("These rows would be archived and deleted. Nothing was changed.")
	return a.printPruned(prunable)
}

func (a *app) printPruned(pruned []store.Pruned) error {
	return printItems(a, []string{"view", "rows"}, nil, pruned, func(view store.Pruned) []any { return []any{view.View, view.Rows} })
}
