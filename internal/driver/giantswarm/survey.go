package giantswarm

import (
	"cmp"
	"context"
	"slices"

	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/capi"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/version"
)

// ReleaseOf keeps what Refit reads of a Release.
func ReleaseOf(object *kube.Object) spec.Document[spec.Release] {
	release := spec.Release{State: kube.Text(object.Object, "spec", "state")}
	for _, component := range kube.Items(object.Object, "spec", "components") {
		release.Components = append(release.Components, spec.Component{Name: kube.Text(component, "name"), Version: kube.Text(component, "version")})
	}
	return spec.NewDocument(spec.KindRelease, object.GetName(), release)
}

// Clusters implements driver.Surveyor.
func (d *Driver) Clusters(ctx context.Context) (clusters []fleet.Cluster, err error) {
	all, err := d.clusters.All(ctx)
	for _, c := range all {
		clusters = append(clusters, listed(d.Source, c))
	}
	return clusters, err
}

// Refresh implements driver.Surveyor.
func (d *Driver) Refresh(ctx context.Context) error { return d.clusters.Refresh(ctx) }

// refreshApps reads the Apps of some clusters from the hub.
func (d *Driver) refreshApps(ctx context.Context, clusters []capi.ReleaseCluster) error {
	clusters = slices.DeleteFunc(slices.Clone(clusters), vintage)
	if len(clusters) > driver.MaxRereads {
		return unlessLasting(d.apps.Refresh(ctx, appKind))
	}
	for _, c := range clusters {
		if err := d.rereadApp(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// Survey implements driver.Surveyor.
func (d *Driver) Survey(ctx context.Context, request driver.Request) ([]fleet.Finding, error) {
	var known []spec.Document[spec.Release]
	_, err := d.Each(ctx, releases, kube.Query{}, func(object *kube.Object) { known = append(known, ReleaseOf(object)) })
	if kube.Missing(err) {
		return nil, driver.Refusef("this is not a Giant Swarm management cluster: %w", err)
	}
	if err != nil {
		return nil, err
	}
	known = spec.Overlay(known, request.Releases)
	selected, err := d.clusters.Selected(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := d.refreshApps(ctx, selected); err != nil {
		return nil, err
	}
	return driver.MapParallel(ctx, selected, func(c capi.ReleaseCluster) fleet.Finding {
		// Unlike All, One also asks the Nodes of a pool that has no Machines.
		if whole, exists, err := d.clusters.One(ctx, listed(d.Source, c).Ref); exists && err == nil {
			c = whole
		}
		read := d.read(ctx, c, request.NodeSelector.String())
		found := read.survey(request, drift.Releases{Prefix: read.prefix(), All: known})
		found.Cluster = listed(d.Source, c)
		found.Warnings = append(found.Warnings, d.managedFieldWarnings(read, found)...)
		found.Basis = read
		return found
	})
}

func (r *reading) survey(request driver.Request, known drift.Releases) (found fleet.Finding) {
	if r.unreadable != "" {
		found.Unknown = r.unreadable
		found.Blocked = r.unreadable
		return found
	}
	to := cmp.Or(request.Target.Release, r.wanted.String())
	hops, blocked := known.Route(r.wanted, version.Read(to))
	if blocked == nil {
		found.Goal = fleet.Goal{Version: to, Hops: hops}
	}
	found.Observation = r.judge(driver.Job{Goal: found.Goal})
	if blocked != nil {
		found.Blocked = blocked.Error()
	}
	if request.Parts {
		parts, err := r.parts(to, known, request.Catalog.RollingComponents())
		if err != nil {
			found.Unknown = err.Error()
		}
		found.Parts = parts
	}
	return found
}

// parts says which Nodes a move to a release would replace.
func (r *reading) parts(to string, known drift.Releases, rolling []string) ([]fleet.Part, error) {
	nodes, err := r.nodes()
	if err != nil {
		return nil, err
	}
	defaults := drift.VintageComponents
	if !vintage(r.ReleaseCluster) {
		// Today's Nodes name no release. They are on the one last rendered.
		defaults = drift.TodaysComponents
		nodes = slices.Clone(nodes)
		for i := range nodes {
			nodes[i].Release = r.Labels[drift.ReleaseLabel]
		}
		// A managed cluster's releases have no operating system.
		target, _ := known.Find(to) // Parts reports one that is missing
		defaults = slices.DeleteFunc(slices.Clone(defaults), func(component string) bool { return target.Component(component) == "" })
	}
	if len(rolling) == 0 {
		rolling = defaults
	}
	parts, err := known.Parts(nodes, to, rolling)
	if err != nil {
		return nil, err
	}
	running := listed("", r.ReleaseCluster).Version
	if !version.Read(running).Is(version.Read(to)) {
		parts = append(parts, fleet.Part{Kind: "Cluster", Name: r.Name, Drifted: true, Reasons: []string{"release is " + cmp.Or(running, "not recorded") + ", wanted " + to}})
	}
	return parts, nil
}

// Preflight implements driver.Surveyor.
func (d *Driver) Preflight(ctx context.Context, request driver.Request, findings []fleet.Finding) error {
	clusters, err := d.Resource(ctx, clusterKind)
	if err != nil {
		return err
	}
	needed := kube.Permissions(releases, "", "get")
	needPatch := func(resource kube.Resource, namespace string) {
		permission := kube.Permission{Verb: "patch", Resource: resource, Namespace: namespace}
		if !slices.Contains(needed, permission) {
			needed = append(needed, permission)
		}
	}
	for _, found := range findings {
		read, _ := found.Basis.(*reading)
		if vintage(read.ReleaseCluster) && !d.usesGit || request.Actions.Edits() {
			needPatch(clusters, read.Namespace)
		}
		if len(found.Steps) == 0 || found.Blocked != "" || d.usesGit {
			continue
		}
		for _, values := range read.values {
			needPatch(configMaps, values.configMap.GetNamespace())
		}
		if read.app.hasReleaseChart() {
			apps, err := d.Resource(ctx, appKind)
			if err != nil {
				return err
			}
			needPatch(apps, read.Namespace)
		}
	}
	return d.Require(ctx, needed)
}
