package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/output"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/store"
)

func (a *app) validateCommand() *cobra.Command {
	var files []string
	command := &cobra.Command{
		Use:   "validate -f FILE...",
		Short: "Check documents, and print them as understood",
		Example: `  refit validate -f rollouts/
  refit validate -f cgu.yaml -o yaml    # a ClusterGroupUpgrade as a Rollout`,
		RunE: func(_ *cobra.Command, args []string) error {
			set, err := a.readDocuments(append(files, args...))
			if err != nil {
				return err
			}
			if a.format.Structured() {
				return output.List(a.stdout, a.format, set.All())
			}
			return printAll(a, []string{"kind", "name", "result"}, nil, set.All(), func(document spec.Named) []any {
				return []any{document.KindName(), document.Name(), "valid"}
			})
		},
	}
	fileFlag(command, &files)
	return a.printsRows(command)
}

func (a *app) applyCommand() *cobra.Command {
	var files []string
	var hub hubFlags
	command := &cobra.Command{
		Use:   "apply -f FILE...",
		Short: "Store documents, and start the runs that they call for",
		Long: `Store documents: all of them or, if any is invalid, none.

A new rollout starts a run. Applying it again starts another only if its target
or its selection has changed. A scheduler and a worker carry the run out.`,
		Example: `  refit apply -f sources.yaml -f rollout.yaml
  kubectl get clustergroupupgrades -A -o yaml | refit apply -f -`,
		RunE: func(command *cobra.Command, args []string) error {
			set, err := a.readDocuments(append(files, args...))
			if err != nil {
				return err
			}
			return a.apply(command.Context(), set, hub)
		},
	}
	fileFlag(command, &files)
	hub.register(command)
	return a.printsRows(command)
}

func (a *app) apply(ctx context.Context, set spec.Set, hub hubFlags) error {
	book, err := a.openSources(ctx, hub, set.Sources)
	if err != nil {
		return err
	}
	if err := book.bind(ctx, set.Rollouts); err != nil {
		return err
	}
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	results, err := db.Apply(ctx, store.Submission{Set: set, Implicit: book.made, User: osUser()})
	if err != nil {
		return err
	}
	if len(set.Rollouts) > 0 {
		defer a.warnIfUnattended()
	}
	return printAll(a, []string{"kind", "name", "result", "run", "started"}, nil, results, func(result store.Applied) []any {
		return []any{result.Kind, result.Name, result.Result, orNil(result.Run), result.Started}
	})
}

func (a *app) warnIfUnattended() {
	if a.unattended() {
		a.sayf("Runs move only while `refit up`, or `refit run` for their rollout, is running.")
	}
}

// kindOf reads a kind in either number and any case, as kubectl does.
func kindOf(text string, kinds ...string) (string, error) {
	for _, kind := range kinds {
		if strings.EqualFold(text, kind) || strings.EqualFold(text, kind+"s") {
			return kind, nil
		}
	}
	return "", usagef("%q is not a kind; use one of: %s", text, strings.ToLower(strings.Join(kinds, ", ")))
}

func (a *app) deleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "delete KIND NAME",
		Short:   "Forget a document; its history stays",
		Example: "  refit delete rollout k8s-1-33\n  refit delete source old-hub",
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			kind, err := kindOf(args[0], spec.Kinds...)
			if err != nil {
				return err
			}
			db, err := a.openStore(ctx)
			if err != nil {
				return err
			}
			if err = db.Delete(ctx, osUser(), kind, args[1]); err == nil {
				a.sayf("Deleted %s %s.", strings.ToLower(kind), args[1])
			}
			return err
		},
	}
}
