package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/driver/drivers"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/output"
	"github.com/refit-fleet/refit/internal/preview"
	"github.com/refit-fleet/refit/internal/spec"
)

// maxReasonsShown is how many reasons a cluster's summary gives.
const maxReasonsShown = 3

type driftFlags struct {
	api.DriftRequest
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
		Example: `  refit drift
  refit drift --to 1.33.4
  refit drift --objects saved.yaml --to 1.33 -f catalog.yaml
  refit drift --policy policies/platform -l env=prod -o json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.drift(command.Context(), flags)
		},
	}
	registerSourceFlags(command, &flags.SourceChoice)
	registerTargetFlags(command, &flags.Target)
	registerSelectorFlag(command, &flags.Selectors)
	command.Flags().StringArrayVar(&flags.objects, "objects", nil, "read saved output of kubectl get -o yaml, not a hub (repeatable)")
	command.Flags().StringVar(&flags.NodeSelector, "node-selector", "", "where Nodes are compared, only those that match this label selector")
	a.registerFileFlag(command, &flags.files)
	return a.withOutputFlag(command)
}

func (a *app) drift(ctx context.Context, flags driftFlags) error {
	given, err := a.readOptionalDocuments(flags.files)
	if err != nil {
		return err
	}
	if len(given.Rollouts) > 0 {
		return usagef("drift takes its target from flags; for a Rollout, use `refit plan`")
	}
	flags.Documents = given.forRequest()
	var drifts api.Drifts
	if len(flags.objects) > 0 {
		drifts, err = a.driftOfSaved(ctx, flags, given.Set)
	} else {
		drifts, err = api.Drift.Call(ctx, a.caller, flags.DriftRequest)
	}
	if err != nil {
		return withFlagNames(err)
	}
	return a.printDrift(drifts.Clusters)
}

// driftOfSaved reads saved objects in place of a hub.
func (a *app) driftOfSaved(ctx context.Context, flags driftFlags, given spec.Set) (api.Drifts, error) {
	request, err := flags.ForDrivers()
	if err != nil {
		return api.Drifts{}, err
	}
	if preview.NeedsCatalog(request.Target) {
		catalogs, catalogsErr := storedDocuments[spec.Catalog](ctx, a, spec.KindCatalog)
		releases, releasesErr := storedDocuments[spec.Release](ctx, a, spec.KindRelease)
		given.Catalogs = spec.Overlay(catalogs, given.Catalogs)
		given.Releases = spec.Overlay(releases, given.Releases)
		request, err = preview.WithCatalog(ctx, nil, given, request)
		if err := cmp.Or(catalogsErr, releasesErr, err); err != nil {
			return api.Drifts{}, err
		}
	}
	files, err := a.readFiles(flags.objects)
	if err != nil {
		return api.Drifts{}, err
	}
	restore := collectEagerly()
	findings, err := drivers.SurveySaved(files, request)
	restore()
	for _, found := range findings {
		for _, warning := range found.Warnings {
			a.sayf("Warning: %s", warning)
		}
	}
	return api.DescribeDrift(findings), err
}

func (a *app) printDrift(clusters []api.ClusterDrift) error {
	columns := []string{"cluster", "version", "drifted", "error", "parts", "summary"}
	tableColumns := []string{"cluster", "version", "drifted", "summary"}
	if err := printItems(a, columns, tableColumns, clusters, a.driftRow); err != nil {
		return err
	}
	if slices.ContainsFunc(clusters, func(found api.ClusterDrift) bool { return found.Unknown != "" }) {
		return exitError{status: exitFailure}
	}
	if slices.ContainsFunc(clusters, func(found api.ClusterDrift) bool { return found.Drifted }) {
		return exitError{detailed: exitFound}
	}
	return nil
}

func (a *app) driftRow(found api.ClusterDrift) []any {
	var summary string
	switch {
	case found.Unknown != "":
		summary = "unknown: " + found.Unknown
	case len(found.Parts) == 0:
		summary = "nothing was compared"
		a.sayf("%s has no part to compare: check what was saved, and any --node-selector.", found.Cluster)
	default:
		summary = summariseDrift(found.Parts)
	}
	// A table has no error column, so "false" there would read as up to date.
	var drifted any = found.Drifted
	if found.Unknown != "" && !found.Drifted && a.format == output.Table {
		drifted = "unknown"
	}
	return []any{found.Cluster, orNil(found.Version), drifted, orNil(found.Unknown), orEmpty(found.Parts), summary}
}

// summariseDrift gives each reason for drift once, with the first part that has it and how many more do.
func summariseDrift(parts []fleet.Part) string {
	var reasons []string
	partsByReason := map[string][]string{}
	for _, part := range parts {
		for _, reason := range part.Reasons {
			if part.Drifted && len(partsByReason[reason]) == 0 {
				reasons = append(reasons, reason)
			}
			partsByReason[reason] = append(partsByReason[reason], part.Name)
		}
	}
	var phrases []string
	for _, reason := range reasons[:min(len(reasons), maxReasonsShown)] {
		phrases = append(phrases, withPartNames(reason, partsByReason[reason]))
	}
	if len(reasons) > maxReasonsShown {
		phrases = append(phrases, fmt.Sprintf("%d more", len(reasons)-maxReasonsShown))
	}
	return strings.Join(phrases, "; ")
}

func withPartNames(reason string, names []string) string {
	if len(names) > 1 {
		return fmt.Sprintf("%s and %d more: %s", names[0], len(names)-1, reason)
	}
	if strings.Contains(reason, names[0]) {
		return reason // the name is not printed twice
	}
	return names[0] + ": " + reason
}
