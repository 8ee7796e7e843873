package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/output"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

// completionTimeout is how long a person will wait after Tab. Tests wait longer.
var completionTimeout = 3 * time.Second

// suggester lists what may come next. A failure has nowhere to be shown, so it lists nothing.
type suggester func(ctx context.Context, command *cobra.Command, args []string) []string

// registerCompletions goes by the names of commands and flags, which mean the same wherever they are used.
func (a *app) registerCompletions(root *cobra.Command) {
	rollouts := a.documentNames(spec.KindRollout)
	forArguments := map[string]suggester{
		"run":      a.clusterNames,
		"plan":     a.clusterNames,
		"submit":   a.clusterNames,
		"why":      firstArgOnly(a.clusterNames),
		"logs":     a.rolloutThenClusters,
		"get":      a.kindThenName(gettableKinds),
		"delete":   a.kindThenName(spec.Kinds),
		"status":   firstArgOnly(rollouts),
		"pause":    firstArgOnly(rollouts),
		"resume":   firstArgOnly(rollouts),
		"approve":  firstArgOnly(rollouts),
		"abort":    firstArgOnly(rollouts),
		"reject":   firstArgOnly(rollouts),
		"retry":    a.rolloutThenClusters,
		"skip":     a.rolloutThenClusters,
		"postpone": a.rolloutThenClusters,
		"add":      a.rolloutThenClusters,
		"notify":   firstArgOnly(a.documentNames(spec.KindNotifier)),
		"cleanup":  firstArgOnly(rollouts),
	}
	forFlags := map[string]suggester{
		"rollout": rollouts,
		"cluster": a.clusterNames,
		"source":  a.documentNames(spec.KindSource),
		"catalog": a.documentNames(spec.KindCatalog),
		"stage":   a.stageNames,
		"soak":    a.stageNames,
		"context": a.contextNames,
		"output":  fixedWords(output.Formats),
		"driver":  fixedWords(spec.HubDriverNames()),
		"enforce": fixedWords([]string{spec.EnforceCopy, spec.EnforceOverride}),
		"state":   fixedWords(plan.JobStates),
		"track":   fixedWords([]string{spec.TrackLatestPatch, spec.TrackAutomatic, spec.TrackDefault}),
	}
	for _, command := range root.Commands() {
		if suggest := forArguments[command.Name()]; suggest != nil {
			command.ValidArgsFunction = a.completion(suggest)
		}
		for _, withFlags := range append(command.Commands(), command) {
			for flag, suggest := range forFlags {
				_ = withFlags.RegisterFlagCompletionFunc(flag, a.completion(suggest)) // it fails for a flag that the command lacks
			}
		}
	}
}

func (a *app) completion(suggest suggester) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		a.noMigrate = true
		// The flags of the command that is being completed were not yet parsed when setUp first ran.
		if a.setUp(command, args) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		found := suggest(ctx, command, args)
		found = slices.DeleteFunc(found, func(word string) bool { return !strings.HasPrefix(word, typed) })
		slices.Sort(found)
		return slices.Compact(found), cobra.ShellCompDirectiveNoFileComp
	}
}

func fixedWords[S ~string](words []S) suggester {
	return func(context.Context, *cobra.Command, []string) []string {
		texts := make([]string, len(words))
		for i, word := range words {
			texts[i] = string(word)
		}
		return texts
	}
}

func firstArgOnly(suggest suggester) suggester {
	return func(ctx context.Context, command *cobra.Command, args []string) []string {
		if len(args) > 0 {
			return nil
		}
		return suggest(ctx, command, args)
	}
}

func (a *app) kindThenName(kinds []string) suggester {
	return func(ctx context.Context, command *cobra.Command, args []string) []string {
		if len(args) == 0 {
			return lowerCase(kinds)
		}
		kind, err := parseKind(args[0], kinds)
		if err != nil || len(args) > 1 {
			return nil
		}
		switch kind {
		case kindCluster:
			return a.clusterNames(ctx, command, nil)
		case kindRun:
			return a.documentNames(spec.KindRollout)(ctx, command, nil)
		}
		return a.documentNames(kind)(ctx, command, nil)
	}
}

func (a *app) rolloutThenClusters(ctx context.Context, command *cobra.Command, args []string) []string {
	if len(args) == 0 {
		return a.documentNames(spec.KindRollout)(ctx, command, nil)
	}
	return a.clusterNames(ctx, command, nil)
}

func (a *app) contextNames(context.Context, *cobra.Command, []string) []string {
	return a.kubeconfig.Contexts()
}

func (a *app) documentNames(kind string) suggester {
	return func(ctx context.Context, _ *cobra.Command, _ []string) []string {
		stored, _ := api.All(ctx, a.caller, api.Stored, api.KindRequest{Kind: kind})
		var names []string
		for _, document := range stored.Items {
			names = append(names, document.Name)
		}
		return names
	}
}

// stageNames lists the stages of the rollout that has been named.
func (a *app) stageNames(ctx context.Context, _ *cobra.Command, args []string) []string {
	rollouts, _ := storedDocuments[spec.Rollout](ctx, a, spec.KindRollout)
	var names []string
	for _, rollout := range rollouts {
		if !slices.Contains(args, rollout.Name()) {
			continue
		}
		for _, stage := range rollout.Spec.Stages {
			names = append(names, stage.Name)
		}
	}
	return names
}

// clusterNames asks a hub only if no inventory has been recorded of it, because that is slower.
func (a *app) clusterNames(ctx context.Context, command *cobra.Command, _ []string) []string {
	query := api.ClusterQuery{Recorded: true}
	query.Context, _ = command.Flags().GetString("context")
	clusters, _ := api.All(ctx, a.caller, api.Clusters, query)
	var names []string
	for _, cluster := range clusters.Items {
		names = append(names, cluster.Name, cluster.ID)
	}
	return names
}
