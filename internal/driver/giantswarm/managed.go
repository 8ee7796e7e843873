package giantswarm

import (
	"context"
	"slices"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/capi"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
)

// appTool names the GitOps tool that manages a release chart's version. A cluster chart's version
// is not in Git, so for such an App it names the tool that manages the App itself.
func appTool(object *kube.Object) string {
	if (app{chart: kube.Text(object.Object, "spec", "name")}).hasReleaseChart() {
		return kube.GitOpsTool(object, appVersionPath...)
	}
	return kube.GitOpsTool(object, "spec", "name")
}

// writtenFields lists the fields that a step writes, each with the GitOps tool that manages it.
func (r reading) writtenFields() []driver.ManagedField {
	if vintage(r.ReleaseCluster) {
		return []driver.ManagedField{{Tool: r.GitOpsTool, Kind: clusterKind.Kind, Path: releaseLabelPath}}
	}
	var fields []driver.ManagedField
	if r.app.hasReleaseChart() {
		fields = append(fields, driver.ManagedField{Tool: r.app.gitOpsTool, Kind: appKind.Kind, Path: appVersionPath})
	}
	for _, values := range r.values {
		fields = append(fields, driver.ManagedField{Tool: kube.GitOpsTool(values.configMap, values.path()...), Kind: configMapKind.Kind, Path: values.path()})
	}
	return fields
}

// managedFieldWarnings warns of each field that a step would write, and a GitOps tool put back.
func (d *Driver) managedFieldWarnings(r *reading, found fleet.Finding) []string {
	if d.usesGit || len(found.Steps) == 0 || found.Blocked != "" {
		return nil
	}
	return driver.ManagedFieldWarnings(r.writtenFields(), true)
}

// ManagedFields implements driver.ManagedFieldLister. To read the values would take a request for
// each cluster, so whatever manages a cluster chart's App is taken to manage its values too.
func (d *Driver) ManagedFields(ctx context.Context) (map[string][]driver.ManagedField, error) {
	all, err := d.clusters.All(ctx)
	if err != nil {
		return nil, err
	}
	apps := map[string]app{}
	if slices.ContainsFunc(all, func(c capi.ReleaseCluster) bool { return !vintage(c) }) {
		found, err := d.apps.All(ctx, appKind)
		if unlessLasting(err) != nil {
			return nil, err
		}
		for _, a := range found {
			apps[driver.Key(a.ref.Namespace, a.ref.Name)] = a
		}
	}
	fields := map[string][]driver.ManagedField{}
	for _, c := range all {
		r := reading{ReleaseCluster: c, app: apps[driver.Key(c.Namespace, c.Name)]}
		written := r.writtenFields()
		if len(written) == 0 {
			written = []driver.ManagedField{{Tool: r.app.gitOpsTool, Kind: appKind.Kind}}
		}
		fields[listed(d.Source, c).ID()] = written
	}
	return fields, nil
}
