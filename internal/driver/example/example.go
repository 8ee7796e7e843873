// Package example is the smallest complete driver, for a made-up platform. Only its own
// test registers it, to show that a new driver needs no change in any other package.
//
// On this platform a Cluster asks for a version in spec.version, and reports the one
// that it runs in status.version.
package example

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/version"
)

const group = "example.refit.dev"

var (
	clusterResource = kube.NewResource(group, "v1", "clusters", "Cluster")
	clusterKind     = schema.GroupKind{Group: group, Kind: clusterResource.Kind}
	versionPath     = []string{"spec", "version"}
)

// Registration describes the driver to the rest of Refit.
var Registration = driver.Registration{
	DriverInfo: spec.DriverInfo{
		Name:    "example",
		Targets: []spec.TargetKind{spec.TargetVersion},
		HasHub:  true,
	},
	HubKind: clusterKind,
	Rules:   []driver.Rule{{Group: group, Resources: "clusters", Verbs: "get list watch patch"}},
	Open:    driver.OpenOnHub(New),
}

// Driver is the example driver for one hub.
type Driver struct {
	*driver.Hub
	driver.NothingToClean
	clusters *kube.Cache[cluster]
	writer   driver.Writer
}

// cluster is what is kept of a Cluster.
type cluster struct {
	kube.Meta
	model drift.Cluster
}

// basis is what an observation read, and the step that comes next.
type basis struct {
	cluster
	next drift.Step
}

// New starts to watch a hub's clusters.
func New(hub *driver.Hub, _ spec.Source) *Driver {
	clusters := kube.Follow(context.Background(), hub.Client, &hub.Signals, kube.View[cluster]{
		Resource: clusterResource,
		Cluster:  func(object *kube.Object) string { return driver.Key("", object.GetName()) },
		Trim:     trimCluster,
	})
	writer := driver.PatchWriter(func(ctx context.Context, patch driver.Patch) error {
		return clusters.Patch(ctx, "", patch.Object.Name, patch.Body)
	})
	return &Driver{Hub: hub, clusters: clusters, writer: writer}
}

func trimCluster(object *kube.Object, _ *cluster) cluster {
	controlPlane := drift.Unit{
		Kind:    "ControlPlane",
		Name:    object.GetName(),
		Managed: true,
		Version: version.Read(kube.Text(object.Object, versionPath...)),
		Running: []version.Version{version.Read(kube.Text(object.Object, "status", "version"))},
	}
	return cluster{Meta: kube.MetaOf(object), model: drift.Cluster{Name: object.GetName(), Units: []drift.Unit{controlPlane}}}
}

func (c cluster) listed(source string) fleet.Cluster {
	ref := fleet.Ref{Source: source, Name: c.Name, UID: c.UID}
	return fleet.Cluster{Ref: ref, Labels: c.Labels, Version: c.model.Running().String()}
}

// Close implements driver.Driver.
func (d *Driver) Close() {
	d.clusters.Stop()
	d.Client.Close()
}

// Clusters implements driver.Surveyor.
func (d *Driver) Clusters(ctx context.Context) ([]fleet.Cluster, error) {
	if err := d.clusters.Ready(ctx); err != nil {
		return nil, err
	}
	var listed []fleet.Cluster
	for _, c := range d.clusters.All() {
		listed = append(listed, c.listed(d.Source))
	}
	return listed, nil
}

// Refresh implements driver.Surveyor.
func (d *Driver) Refresh(ctx context.Context) error { return d.clusters.Relist(ctx) }

// Survey implements driver.Surveyor.
func (d *Driver) Survey(ctx context.Context, request driver.Request) ([]fleet.Finding, error) {
	if err := driver.RefresherOf(d.Source, d.clusters).Refresh(ctx, request); err != nil {
		return nil, err
	}
	router := catalog.NewRouter(request.Catalog)
	var findings []fleet.Finding
	for _, c := range d.clusters.All() {
		listed := c.listed(d.Source)
		if !request.Selects(listed) {
			continue
		}
		found := c.model.Survey(request.TargetFor(listed.Ref), catalog.Traits{}.Labelled(c.Labels), router, request.Parts)
		found.Cluster = listed
		findings = append(findings, found)
	}
	return findings, nil
}

// Preflight implements driver.Surveyor.
func (d *Driver) Preflight(ctx context.Context, _ driver.Request, _ []fleet.Finding) error {
	return d.Require(ctx, kube.Permissions(clusterResource, "", "patch"))
}

// Observe implements driver.Upgrader.
func (d *Driver) Observe(ctx context.Context, job driver.Job) (fleet.Observation, error) {
	if err := d.clusters.Ready(ctx); err != nil {
		return fleet.Observation{}, err
	}
	c, found := d.clusters.Get("", job.Cluster.Name)
	if !found || c.UID != job.Cluster.UID {
		return driver.Gone(job), nil
	}
	seen, next := c.model.Judge(job.Progress())
	seen.Cluster = c.listed(d.Source)
	seen.Basis = basis{cluster: c, next: next}
	return seen, nil
}

// Reread implements driver.Upgrader.
func (d *Driver) Reread(ctx context.Context, job driver.Job) error {
	return d.clusters.Reread(ctx, "", job.Cluster.Name)
}

// Prepare implements driver.Upgrader. A step on this platform needs no other object.
func (*Driver) Prepare(context.Context, driver.Job, fleet.Observation) error { return nil }

// Step implements driver.Upgrader.
func (d *Driver) Step(ctx context.Context, _ driver.Job, seen fleet.Observation, edits spec.Edits) error {
	read, _ := seen.Basis.(basis)
	return d.writer.Write(ctx, read.change(edits))
}

// change is what the next step writes.
func (b basis) change(edits spec.Edits) driver.Change {
	change := driver.ActionsChange(clusterKind, b.Meta, edits)
	return change.WithRequest(change.Cluster, driver.Field{Path: versionPath, Value: b.next.Version})
}

// Finalize implements driver.Upgrader. A version cannot be taken back, so it only applies the edits.
func (d *Driver) Finalize(ctx context.Context, _ driver.Job, seen fleet.Observation, edits spec.Edits) error {
	read, exists := seen.Basis.(basis)
	if !exists {
		return nil
	}
	return d.writer.Write(ctx, driver.ActionsChange(clusterKind, read.Meta, edits))
}

// RevertedBy implements driver.Upgrader.
func (d *Driver) RevertedBy(ctx context.Context, job driver.Job) string {
	live, err := d.Get(ctx, clusterResource, "", job.Cluster.Name)
	if err != nil {
		return "something put the version back"
	}
	return fmt.Sprintf("spec.version was put back by %s", kube.Manager(live, versionPath...))
}
