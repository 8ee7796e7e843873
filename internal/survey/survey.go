// Package survey asks a driver what a rollout would do on one source. A run and
// `refit plan` both go through it, so they cannot disagree.
package survey

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

// Request is what to survey.
type Request struct {
	// Rollout gives the target, the selection and the actions.
	Rollout spec.Rollout
	// Catalog is nil if the target has none.
	Catalog *spec.Document[spec.Catalog]
	// Releases replace those of the same names on a hub.
	Releases []spec.Document[spec.Release]
	// RetryGoals, if it is not nil, limits a retry to these clusters and their goals.
	RetryGoals map[fleet.Ref]fleet.Goal
}

// Result is the jobs that a source contributes to a run.
type Result struct {
	// Entries has one for each selected cluster.
	Entries []plan.Entry
	// PreflightErr is what would keep their steps from being taken; nil for nothing.
	PreflightErr error
	// Warnings are the risks that the driver found, each once, with the clusters that it concerns.
	Warnings []string
}

// Run surveys one source. An error means that it should be tried again, unless driver.Refused says otherwise.
func Run(ctx context.Context, source driver.Surveyor, asked Request) (Result, error) {
	request := driver.Request{Target: asked.Rollout.Target, Actions: asked.Rollout.Actions, Selects: plan.Selects(asked.Rollout), Names: plan.OnlyNames(asked.Rollout),
		Catalog: catalog.New(asked.Catalog), Releases: asked.Releases, ForRollout: true}
	// A cluster of the earlier run that the driver no longer finds is reported as gone.
	missing := map[string]fleet.Ref{}
	if asked.RetryGoals != nil {
		request.Pinned = map[string]fleet.Goal{}
		for cluster, goal := range asked.RetryGoals {
			request.Pinned[cluster.ID()] = goal
			missing[cluster.ID()] = cluster
		}
		request.Names = slices.Collect(maps.Keys(missing))
		request.Selects = func(cluster fleet.Cluster) bool { return missing[cluster.ID()].Same(cluster.Ref) }
	}
	findings, err := source.Survey(ctx, request)
	if err != nil {
		return Result{}, err
	}
	result := Result{PreflightErr: source.Preflight(ctx, request, findings), Warnings: warnings(findings)}
	if result.PreflightErr != nil && !driver.Refused(result.PreflightErr) {
		return Result{}, result.PreflightErr
	}
	for _, found := range findings {
		delete(missing, found.Cluster.ID())
		result.Entries = append(result.Entries, plan.NewEntry(found))
	}
	for _, id := range slices.Sorted(maps.Keys(missing)) {
		gone := fleet.Observation{Cluster: fleet.Cluster{Ref: missing[id]}, Gone: true}
		result.Entries = append(result.Entries, plan.NewEntry(fleet.Finding{Observation: gone}))
	}
	return result, nil
}

// warnings gives each distinct warning once, in the order of first appearance.
func warnings(findings []fleet.Finding) []string {
	var texts []string
	clusters := map[string][]string{}
	for _, found := range findings {
		for _, text := range found.Warnings {
			if len(clusters[text]) == 0 {
				texts = append(texts, text)
			}
			clusters[text] = append(clusters[text], found.Cluster.ID())
		}
	}
	for i, text := range texts {
		concerned := clusters[text]
		if len(concerned) == 1 {
			texts[i] = fmt.Sprintf("%s (%s)", text, concerned[0])
		} else {
			texts[i] = fmt.Sprintf("%s (%s and %d more)", text, concerned[0], len(concerned)-1)
		}
	}
	return texts
}
