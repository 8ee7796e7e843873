package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/drivers"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/output"
	"github.com/refit-fleet/refit/internal/spec"
)

type driftFlags struct {
	hubFlags
	target         targetFlags
	selector       []string
	nodeSelector   string
	files, objects []string
}

func (a *app) driftCommand() *cobra.Command {
	var flags driftFlags
	command := &cobra.Command{
		Use:   "drift [TARGET]",
		Short: "Show how each cluster differs from a target; writes nothing",
		Long: `Show how each cluster differs from a target or, with none, from what its own
platform wants. It writes nothing, and needs no database.

What cannot be read is not drift: it is the row's error, and the exit status is 1.`,
		Example: "  refit drift\n  refit drift --to 1.33.4\n  refit drift --objects saved.yaml --to 1.33 -f catalog.yaml\n  refit drift --policy policies/platform -l env=prod -o json",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.drift(command.Context(), flags) },
	}
	flags.register(command)
	flags.target.register(command)
	selectorFlag(command, &flags.selector)
	command.Flags().StringArrayVar(&flags.objects, "objects", nil, "read saved output of kubectl get -o yaml, not a hub (repeatable)")
	command.Flags().StringVar(&flags.nodeSelector, "node-selector", "", "where Nodes are compared, only those that match this label selector")
	fileFlag(command, &flags.files)
	return a.printsRows(command)
}

func (a *app) drift(ctx context.Context, flags driftFlags) (err error) {
	var given spec.Set
	if len(flags.files) > 0 {
		if given, err = a.readDocuments(flags.files); err != nil {
			return err
		}
	}
	request, err := a.driftRequest(ctx, flags, given)
	if err != nil {
		return err
	}
	var findings []fleet.Finding
	if len(flags.objects) > 0 {
		findings, err = a.surveySaved(flags.objects, request)
	} else {
		findings, err = a.surveyHubs(ctx, flags.hubFlags, given, request)
	}
	if err != nil {
		return err
	}
	return a.printDrift(findings)
}

func (a *app) driftRequest(ctx context.Context, flags driftFlags, given spec.Set) (request driver.Request, err error) {
	request = driver.Request{Parts: true}
	if len(given.Rollouts) > 0 {
		return request, usagef("drift takes its target from flags; for a Rollout, use `refit plan`")
	}
	if flags.nodeSelector != "" {
		if request.NodeSelector, err = spec.ParseSelector(flags.nodeSelector); err != nil {
			return request, usagef("--node-selector: %w", err)
		}
	}
	if request.Selects, err = clusterFilter("", flags.selector); err != nil || flags.target.IsZero() {
		return request, err
	}
	if request.Target, err = spec.NewTarget(flags.target.Target); err != nil {
		return request, asFlags(err)
	}
	// An exact version is compared as it is, so no catalog need be chosen for it.
	if _, exact := request.Target.Exact(); exact {
		return request, nil
	}
	if given, err = a.withStored(ctx, given); err == nil {
		// With none, a source that brings its own can still answer; any other says so in each row.
		request.Catalog, err = chooseCatalog(request.Target, given.Catalogs, len(given.Catalogs) == 0)
	}
	request.Releases = given.Releases
	return request, err
}

func (a *app) surveySaved(paths []string, request driver.Request) ([]fleet.Finding, error) {
	files, err := a.readFiles(paths)
	if err != nil {
		return nil, err
	}
	return drivers.SurveySaved(files, request)
}

func (a *app) surveyHubs(ctx context.Context, flags hubFlags, given spec.Set, request driver.Request) (findings []fleet.Finding, err error) {
	book, err := a.openSources(ctx, flags, given.Sources)
	if err != nil {
		return nil, err
	}
	sources, err := book.choose(ctx, request.Target)
	if err != nil {
		return nil, err
	}
	surveyed := false
	for _, source := range sources {
		if !request.Target.IsZero() && !source.Spec.Takes(request.Target) {
			continue
		}
		hub, err := book.connect(ctx, source.Name())
		if err != nil {
			return nil, err
		}
		found, err := hub.Survey(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("source %s: %w", source.Name(), err)
		}
		findings, surveyed = append(findings, found...), true
	}
	if !surveyed {
		return nil, usagef("no Source takes this target")
	}
	return findings, nil
}

func (a *app) printDrift(findings []fleet.Finding) error {
	err := printAll(a, []string{"cluster", "version", "drifted", "error", "parts", "summary"}, []string{"cluster", "version", "drifted", "summary"}, findings, func(found fleet.Finding) []any {
		summary := summarise(found.Parts)
		if found.Unknown != "" {
			summary = "unknown: " + found.Unknown
		} else if len(found.Parts) == 0 {
			summary = "nothing was compared"
			a.sayf("%s has no part to compare: check what was saved, and any --node-selector.", found.Cluster.ID())
		}
		var drifted any = found.Drifted()
		if found.Unknown != "" && !found.Drifted() && a.format == output.Table {
			drifted = "unknown"
		}
		return []any{found.Cluster.ID(), orNil(found.Cluster.Version), drifted, orNil(found.Unknown), append([]fleet.Part{}, found.Parts...), summary}
	})
	if err == nil && slices.ContainsFunc(findings, func(found fleet.Finding) bool { return found.Unknown != "" }) {
		return exitError{status: exitFailure}
	}
	return err
}

const reasonsShown = 3

// summarise gives each reason for drift once, with the first part that has it and how many more do.
func summarise(parts []fleet.Part) string {
	var reasons []string
	sharing := map[string][]string{}
	for _, part := range parts {
		for _, reason := range part.Reasons {
			if sharing[reason] = append(sharing[reason], part.Name); part.Drifted && len(sharing[reason]) == 1 {
				reasons = append(reasons, reason)
			}
		}
	}
	for i, reason := range reasons {
		if names := sharing[reason]; len(names) > 1 {
			reasons[i] = fmt.Sprintf("%s and %d more: %s", names[0], len(names)-1, reason)
		} else if !strings.Contains(reason, names[0]) {
			reasons[i] = names[0] + ": " + reason
		}
	}
	if len(reasons) > reasonsShown {
		reasons = append(reasons[:reasonsShown], fmt.Sprintf("%d more", len(reasons)-reasonsShown))
	}
	return strings.Join(reasons, "; ")
}
