package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/spec"
)

type driftFlags struct {
	hubFlags
	target   targetFlags
	selector string
}

func (a *app) driftCommand() *cobra.Command {
	var flags driftFlags
	command := &cobra.Command{
		Use:   "drift [TARGET]",
		Short: "Show how each cluster differs from a target; writes nothing",
		Long: `Show how each cluster differs from a target or, with none, from what its own
platform wants. It writes nothing, and needs no database.

What cannot be read is not drift: it is the row's error, and the exit status is 1.`,
		Example: "  refit drift\n  refit drift --policy policies/platform -l env=prod -o json",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.drift(command.Context(), flags) },
	}
	flags.register(command)
	flags.target.register(command)
	command.Flags().StringVarP(&flags.selector, "selector", "l", "", "only the clusters that match this label selector")
	return a.printsRows(command)
}

func (a *app) drift(ctx context.Context, flags driftFlags) error {
	request := driver.Request{Target: flags.target.Target}
	var err error
	if request.Selects, err = clusterFilter("", flags.selector); err != nil {
		return err
	}
	if !request.Target.IsZero() {
		if request.Target, err = spec.NewTarget(request.Target); err != nil {
			return err
		}
	}
	findings, err := a.surveyHubs(ctx, flags.hubFlags, request)
	if err != nil {
		return err
	}
	return a.printDrift(findings)
}

func (a *app) surveyHubs(ctx context.Context, flags hubFlags, request driver.Request) (findings []fleet.Finding, err error) {
	book, err := a.openSources(ctx, flags, nil)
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
	fault := func(found fleet.Finding) string { return cmp.Or(found.Unknown, found.Blocked) }
	err := printAll(a, []string{"cluster", "version", "drifted", "error", "parts"}, nil, findings, func(found fleet.Finding) []any {
		var parts any = append([]fleet.Part{}, found.Parts...)
		if !a.format.Structured() {
			parts = summarise(found.Parts)
		}
		return []any{found.Cluster.ID(), orNil(found.Cluster.Version), found.Drifted(), orNil(fault(found)), parts}
	})
	if err == nil && slices.ContainsFunc(findings, func(found fleet.Finding) bool { return fault(found) != "" }) {
		return exitError{status: exitFailure}
	}
	return err
}

// summarise gives each reason for drift once, with how many parts share it.
func summarise(parts []fleet.Part) string {
	var reasons []string
	counts := map[string]int{}
	for _, part := range parts {
		for _, reason := range part.Reasons {
			if counts[reason]++; part.Drifted && counts[reason] == 1 {
				reasons = append(reasons, reason)
			}
		}
	}
	for i, reason := range reasons {
		if counts[reason] > 1 {
			reasons[i] = fmt.Sprintf("%s (x%d)", reason, counts[reason])
		}
	}
	return strings.Join(reasons, "; ")
}
