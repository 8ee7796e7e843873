package kkp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/version"
)

// existing lists the clusters that are neither being created nor being deleted.
func (d *Driver) existing() []cluster {
	return slices.DeleteFunc(d.clusters.All(), func(c cluster) bool { return c.Deleting || c.creating })
}

// Clusters implements driver.Surveyor.
func (d *Driver) Clusters(ctx context.Context) (listed []fleet.Cluster, err error) {
	if err := d.clusters.Ready(ctx); err != nil {
		return nil, err
	}
	for _, c := range d.existing() {
		listed = append(listed, c.listed(d.Source))
	}
	return listed, nil
}

// Refresh implements driver.Surveyor.
func (d *Driver) Refresh(ctx context.Context) error { return d.clusters.Relist(ctx) }

// Survey implements driver.Surveyor.
func (d *Driver) Survey(ctx context.Context, request driver.Request) ([]fleet.Finding, error) {
	err := driver.RefresherOf(d.Source, d.clusters).Refresh(ctx, request)
	if kube.Missing(err) {
		return nil, driver.Refusef("this is not a Kubermatic seed: %w", err)
	}
	if err != nil {
		return nil, err
	}
	rules := request.Catalog
	if request.Target.IsVersion() && request.Target.Catalog == "" {
		own, err := d.seedCatalog(ctx)
		if err != nil {
			return nil, err
		}
		rules = cmp.Or(catalog.New(own), rules)
	}
	selected := slices.DeleteFunc(d.existing(), func(c cluster) bool { return !request.Selects(c.listed(d.Source)) })
	readings, err := driver.MapParallel(ctx, selected, func(c cluster) reading { return d.read(ctx, c) })
	findings := make([]fleet.Finding, len(readings))
	router := catalog.NewRouter(rules)
	for i, read := range readings {
		listed := read.listed(d.Source)
		findings[i] = read.survey(request.TargetFor(listed.Ref), request.Pinned[listed.ID()].NodesStay, rules, router, request.Parts)
		findings[i].Cluster = listed
	}
	return findings, err
}

// survey surveys one cluster. nodesStay is what an earlier run decided, if this is a retry.
func (r reading) survey(target spec.Target, nodesStay bool, rules *catalog.Catalog, router *catalog.Router, parts bool) fleet.Finding {
	oldest := r.model.OldestNode
	if target.Track == spec.TrackAutomatic && rules != nil && oldest.Valid() {
		nodesStay = !rules.MovesNodes(oldest)
	}
	model := r.model
	if nodesStay {
		model = r.withoutNodes()
	}
	found := model.Survey(target, r.traits, router, parts)
	if !nodesStay && (r.held() || slices.ContainsFunc(model.Units, r.farBehind)) {
		found = r.surveyNodesFirst(target, router, found.Parts)
	}
	found.Goal.NodesStay = nodesStay
	// The skew rule may let a job start, or keep it back. A plan shows what the job would see.
	found.NotReady = r.judge(driver.Job{Goal: found.Goal}).NotReady
	goal := version.Read(found.Goal.Version)
	if !goal.Valid() || found.Blocked != "" {
		return found
	}
	found.Blocked = cmp.Or(r.nodesCannotFollow(goal, nodesStay), r.routeHeld(found.Goal))
	if found.Blocked != "" {
		return found
	}
	found.Warnings = append(found.Warnings, r.managedFieldWarnings(found.Goal)...)
	if r.edge && !nodesStay && oldest.Valid() && oldest.Compare(goal) < 0 {
		found.Warnings = append(found.Warnings, edgeWarning)
	}
	return found
}

const edgeWarning = "nothing replaces the nodes of an Edge cluster: upgrade them yourself while the job waits for them, within stepTimeout"

// surveyNodesFirst surveys a cluster whose pools must catch up before its control plane can change.
func (r reading) surveyNodesFirst(target spec.Target, router *catalog.Router, parts []fleet.Part) fleet.Finding {
	found := r.withoutFarBehind().Survey(target, r.traits, router, false)
	if found.Goal.Version != "" {
		found.Goal.Hops = r.withNodesFirst(found.Goal.Hops)
	}
	found.Steps = r.judge(driver.Job{Goal: found.Goal}).Steps
	found.Moving = r.model.Moving() != ""
	found.Parts = parts
	return found
}

// nodesCannotFollow says why no step would take the nodes far enough for a goal; empty if one would.
func (r reading) nodesCannotFollow(goal version.Version, nodesStay bool) string {
	oldest := r.model.OldestNode
	switch {
	case !oldest.Valid():
	case nodesStay && goal.MinorsAbove(oldest) > catalog.NodeSkew:
		return fmt.Sprintf("no automatic rule moves its nodes from %s, which would be more than %d minors behind %s", oldest, catalog.NodeSkew, goal)
	case !nodesStay && len(r.model.Units) == 1 && oldest.Compare(goal) < 0:
		return fmt.Sprintf("its nodes, the oldest on %s, are in no MachineDeployment, so Refit cannot move them", oldest)
	}
	return ""
}

// seedCatalog is the seed's KubermaticConfiguration; nil if there is none, or it leaves its versions to the defaults.
func (d *Driver) seedCatalog(ctx context.Context) (*spec.Document[spec.Catalog], error) {
	found, err := d.List(ctx, configurations, kube.Query{})
	switch {
	case kube.Missing(err) || err == nil && len(found) == 0:
		return nil, nil
	case err != nil:
		return nil, err
	case len(found) > 1:
		return nil, driver.Refusef("the seed has %d KubermaticConfigurations: apply the right one, and name it as the target's catalog", len(found))
	}
	return catalogOf(found[0])
}

// catalogOf reads a KubermaticConfiguration as a catalog; nil if it lists no versions.
func catalogOf(configuration *kube.Object) (*spec.Document[spec.Catalog], error) {
	// Only the versions are parsed, because the rest holds credentials that an error could quote.
	versions := kube.Map(configuration.Object, "spec", "versions")
	text, err := json.Marshal(configurations.New("", configuration.GetName(), map[string]any{"spec": map[string]any{"versions": versions}}))
	if err != nil {
		return nil, err
	}
	set, err := spec.Parse(spec.File{Name: "the seed's KubermaticConfiguration", Data: text})
	if err != nil {
		return nil, driver.Refusef("%s", err.Error())
	}
	own := &set.Catalogs[0]
	if len(own.Spec.Versions) == 0 {
		return nil, nil
	}
	if len(own.Spec.Updates) == 0 {
		// The rules that are compiled in go at most a minor up, which a path does anyway.
		own.Spec.Updates = []spec.UpdateRule{{From: "*", To: "*"}}
	}
	return own, nil
}

// Preflight implements driver.Surveyor.
func (d *Driver) Preflight(ctx context.Context, _ driver.Request, _ []fleet.Finding) error {
	return d.Require(ctx, kube.Permissions(clusters, "", "patch"))
}
