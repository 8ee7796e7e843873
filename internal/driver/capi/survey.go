package capi

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
)

// Survey implements driver.Surveyor.
func (d *Driver) Survey(ctx context.Context, request driver.Request) ([]fleet.Finding, error) {
	selected, err := d.selectFresh(ctx, request)
	if err != nil {
		return nil, err
	}
	findings, err := d.surveySnapshots(ctx, request, selected)
	if err != nil || len(selected) > driver.MaxRereads {
		return findings, err
	}
	// The pools of a few clusters came from the cache. That is enough to find drift, but not to rule it out.
	for i, found := range findings {
		if !found.AtGoal() {
			continue
		}
		snap, err := d.withEveryPool(ctx, selected[i].cluster)
		if err != nil {
			return nil, err
		}
		again, err := d.surveySnapshots(ctx, request, []snapshot{snap})
		if err != nil {
			return nil, err
		}
		findings[i] = again[0]
	}
	return findings, nil
}

func (d *Driver) surveySnapshots(ctx context.Context, request driver.Request, selected []snapshot) (_ []fleet.Finding, err error) {
	if err := d.addClasses(ctx, selected); err != nil {
		return nil, err
	}
	var known details
	if request.Parts {
		known, err = d.readDetails(ctx, selected)
		if err != nil {
			return nil, err
		}
	}
	models, err := driver.MapParallel(ctx, selected, func(snap snapshot) drift.Cluster {
		model, _ := d.modelWithNodes(ctx, snap, known)
		return model
	})
	if err != nil {
		return nil, err
	}
	findings := make([]fleet.Finding, len(selected))
	router := catalog.NewRouter(request.Catalog)
	for i, snap := range selected {
		findings[i] = snap.survey(d.Source, models[i], request, router)
		repairs, err := d.markRepairs(ctx, snap, findings[i].Goal, fleet.Owner{})
		if err != nil {
			return nil, err
		}
		if repairs {
			models[i], _ = d.modelWithNodes(ctx, snap, known)
			findings[i] = snap.survey(d.Source, models[i], request, router)
		}
		findings[i].Warnings = append(findings[i].Warnings, d.managedFieldWarnings(snap, models[i], findings[i])...)
		findings[i].Basis = &basis{snapshot: snap, judged: models[i]}
	}
	return findings, nil
}

// readDetails lists the kinds that machines refer to. One that may not be read is unknown, and so no drift.
func (d *Driver) readDetails(ctx context.Context, selected []snapshot) (details, error) {
	kinds := map[schema.GroupKind]bool{}
	for _, snap := range selected {
		for _, machine := range snap.machines {
			kinds[machine.infrastructure.GroupKind] = machine.infrastructure.Group != ""
			kinds[machine.bootstrap.GroupKind] = machine.bootstrap.Kind == rke2Config
		}
	}
	known := details{}
	for kind, needed := range kinds {
		if !needed {
			continue
		}
		resource, err := d.Resource(ctx, kind)
		for _, namespace := range d.clusters.Namespaces() {
			if err == nil {
				_, err = d.Each(ctx, resource, kube.Query{Namespace: namespace}, known.add)
			}
		}
		if err != nil && !driver.Refused(err) {
			return nil, err
		}
	}
	return known, nil
}

// Preflight implements driver.Surveyor.
func (d *Driver) Preflight(ctx context.Context, request driver.Request, findings []fleet.Finding) error {
	verbs := map[schema.GroupKind][]string{}
	if request.Actions.Edits() {
		verbs[clusterKind] = []string{"patch"}
	}
	for _, found := range findings {
		if read, surveyed := found.Basis.(*basis); surveyed && found.Blocked == "" && !d.usesGit {
			read.addVerbs(found.Goal, verbs)
		}
	}
	var needed []kube.Permission
	for _, kind := range slices.SortedFunc(maps.Keys(verbs), func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) }) {
		resource, err := d.Resource(ctx, kind)
		if err != nil {
			return err
		}
		for _, namespace := range d.clusters.Namespaces() {
			needed = append(needed, kube.Permissions(resource, namespace, verbs[kind]...)...)
		}
	}
	return d.Require(ctx, needed)
}

// addVerbs adds what the steps of a goal will do to each kind.
func (b basis) addVerbs(goal fleet.Goal, verbs map[schema.GroupKind][]string) {
	for _, step := range b.judged.Steps(goal) {
		if step.Requested {
			continue
		}
		if step.UnitIndex == drift.WholeCluster {
			verbs[clusterKind] = []string{"patch"}
			continue
		}
		verbs[b.units[step.UnitIndex].versioned.Kind] = []string{"patch"}
		for _, wanted := range b.templatePatches(step) {
			if wanted.onlyIfSet == nil {
				verbs[wanted.original.GroupKind] = []string{"get", "create", "delete"}
			}
		}
	}
}
