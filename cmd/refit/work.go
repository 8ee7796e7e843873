package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/names"
	"github.com/refit-fleet/refit/internal/spec"
)

// targetFlags are TARGET on the command line.
type targetFlags struct {
	spec.Target
}

func (t *targetFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&t.Policies, "policy", nil, "policy to comply with, as NAMESPACE/NAME (repeatable, in order)")
	flags.StringVar(&t.Enforce, "enforce", "", "how to enforce policies: Copy (default) or Override")
}

// workFlags are what run and plan are to do: documents, or clusters and a target.
type workFlags struct {
	hubFlags
	files       []string
	target      targetFlags
	name        string
	selectors   []string
	all         bool
	concurrency string
}

// rolloutFlags describe a rollout, as -f does.
var rolloutFlags = []string{"policy", "enforce", "name", "selector", "all", "max-concurrency"}

func (w *workFlags) register(command *cobra.Command) {
	fileFlag(command, &w.files)
	w.hubFlags.register(command)
	w.target.register(command)
	flags := command.Flags()
	flags.StringVar(&w.name, "name", "", "name of the rollout; the default follows from the clusters and the target")
	flags.StringArrayVarP(&w.selectors, "selector", "l", nil, "also take the clusters that match this label selector (repeatable)")
	flags.BoolVar(&w.all, "all", false, "take every cluster")
	flags.StringVar(&w.concurrency, "max-concurrency", "", "how many clusters at a time, as a number or a percentage (default 1)")
}

// loadWork returns the documents that the command line stands for, with each
// rollout bound to its sources.
func (a *app) loadWork(ctx context.Context, command *cobra.Command, work workFlags, args []string) (set spec.Set, book *sourceBook, err error) {
	if len(work.files) == 0 {
		rollout, err := work.rollout(args)
		if err != nil {
			return set, nil, err
		}
		set.Rollouts = append(set.Rollouts, rollout)
	} else {
		for _, flag := range rolloutFlags {
			if command.Flags().Changed(flag) {
				return set, nil, usagef("--%s cannot be used with -f: say it in the document", flag)
			}
		}
		if set, err = a.readDocuments(append(work.files, args...)); err != nil {
			return set, nil, err
		}
	}
	if len(set.Rollouts) == 0 {
		return set, nil, usagef("the documents hold no Rollout; store them with `refit apply`")
	}
	if book, err = a.openSources(ctx, work.hubFlags, set.Sources); err != nil {
		return set, nil, err
	}
	return set, book, book.bind(ctx, set.Rollouts)
}

// rollout is named after its work, so that the same command attaches to the same run.
func (w workFlags) rollout(clusters []string) (none spec.Document[spec.Rollout], err error) {
	rollout := spec.Rollout{Clusters: clusters, All: w.all, Target: w.target.Target}
	if w.target.IsZero() || len(clusters)+len(w.selectors) == 0 && !w.all {
		return none, usagef("give -f FILE, or clusters (by name, -l or --all) and a target (--policy)")
	}
	for _, text := range w.selectors {
		selector, err := spec.ParseSelector(text)
		if err != nil {
			return none, usagef("--selector: %w", err)
		}
		rollout.Selectors = append(rollout.Selectors, selector)
	}
	if w.concurrency != "" {
		rollout.Strategy.MaxConcurrency = new(spec.Amount)
		if err := rollout.Strategy.MaxConcurrency.UnmarshalText([]byte(w.concurrency)); err != nil {
			return none, usagef("--max-concurrency: %w", err)
		}
	}
	if w.name == "" {
		w.name = "adhoc-" + names.Hash(strings.Join(clusters, " "), strings.Join(w.selectors, " "), w.target.String(), w.context)
	}
	return spec.NewRollout(w.name, rollout)
}
