package main

import (
	"context"
	"errors"
	"slices"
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
	flags.StringVar(&t.Version, "to", "", "version to be on: exact or, with a catalog, a range such as 1.33")
	flags.StringVar(&t.Track, "track", "", "what to follow in the catalog: latestPatch, automatic or default")
	flags.StringVar(&t.Release, "release", "", "Giant Swarm release to be on")
	flags.StringVar(&t.Catalog, "catalog", "", "name of the catalog, if there are several")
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
var rolloutFlags = []string{"to", "track", "release", "catalog", "policy", "enforce", "name", "selector", "all", "max-concurrency"}

func (w *workFlags) register(command *cobra.Command) {
	fileFlag(command, &w.files)
	w.hubFlags.register(command)
	w.target.register(command)
	flags := command.Flags()
	flags.StringVar(&w.name, "name", "", "name of the rollout; the default follows from the clusters and the target")
	selectorFlag(command, &w.selectors)
	flags.BoolVar(&w.all, "all", false, "take every cluster")
	flags.StringVar(&w.concurrency, "max-concurrency", "", "how many clusters at a time, as a number or a percentage (default 1)")
}

// loadWork returns the documents that the command line stands for, with each
// rollout bound to its sources.
func (a *app) loadWork(ctx context.Context, command *cobra.Command, work workFlags, args []string) (set spec.Set, book *sourceBook, err error) {
	if len(work.files) > 0 {
		if set, err = a.readDocuments(work.files); err != nil {
			return set, nil, err
		}
	}
	if flag := slices.IndexFunc(rolloutFlags, command.Flags().Changed); len(set.Rollouts) > 0 && flag >= 0 {
		return set, nil, usagef("--%s cannot be used with a file that holds a Rollout: say it in the document", rolloutFlags[flag])
	} else if flag >= 0 || len(work.files) == 0 {
		rollout, err := work.rollout(args)
		if err != nil {
			return set, nil, asFlags(err)
		}
		set.Rollouts = append(set.Rollouts, rollout)
	} else if len(args) > 0 { // as a shell expands -f *.yaml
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
		return none, usagef("give -f FILE, or clusters (by name, -l or --all) and a target (--to, --track, --release or --policy)")
	}
	if rollout.Selectors, err = parseSelectors(w.selectors); err != nil {
		return none, err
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

var flagFor = strings.NewReplacer("spec.target.catalog", "--catalog", "spec.target.version", "--to", "target.version", "--to",
	"spec.target.track", "--track", "target.track", "--track", "spec.target.enforce", "--enforce", "target.enforce", "--enforce",
	"spec.target.policies", "--policy", "target.policies", "--policy", "spec.strategy.maxConcurrency", "--max-concurrency",
	"spec.target.release", "--release", "target.release", "--release", "metadata.name", "--name", "spec.all", "--all", "spec.", "")

// asFlags names the flags, not the fields, in faults that no file holds.
func asFlags(err error) error {
	faults, invalid := errors.AsType[spec.Faults](err)
	for i := 0; invalid && i < len(faults); i++ {
		if faults[i].File == "" {
			faults[i].Field, _, _ = strings.Cut(flagFor.Replace(faults[i].Field), "[")
		}
	}
	return err
}
