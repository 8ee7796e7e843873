// Package giantswarm moves Giant Swarm's clusters from release to release: a
// vintage one by its label, and one of today's by its App or the App's values.
package giantswarm

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/capi"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/version"
)

// ReleaseGroup is the API group of Releases.
const ReleaseGroup = "release.giantswarm.io"

var (
	releases   = kube.NewResource(ReleaseGroup, "v1alpha1", "releases", spec.KindRelease)
	configMaps = kube.NewResource("", "v1", "configmaps", "ConfigMap")
	appKind    = schema.GroupKind{Group: "application.giantswarm.io", Kind: "App"}

	clusterKind   = schema.GroupKind{Group: capi.Group, Kind: "Cluster"}
	configMapKind = schema.GroupKind{Kind: configMaps.Kind}
)

// Driver is the giantswarm driver for one management cluster.
type Driver struct {
	*driver.Hub
	driver.NothingToClean
	stop     context.CancelFunc
	clusters capi.ReleaseClusters
	apps     *driver.Caches[app]
	writer   driver.Writer
	// usesGit is set if the steps go to a repository, and only the actions to the hub.
	usesGit bool
}

// New makes a driver. It watches each kind from the first time that it needs it.
func New(hub *driver.Hub, source spec.Source) *Driver {
	ctx, stop := context.WithCancel(context.Background())
	d := &Driver{
		Hub:      hub,
		stop:     stop,
		usesGit:  source.Git != nil,
		clusters: capi.NewReleaseClusters(hub, source),
		apps:     driver.NewCaches(ctx, hub, source.Namespaces, (*kube.Object).GetName, trimApp),
	}
	d.writer = driver.PatchWriter(d.sendPatch)
	return d
}

// Close implements driver.Driver.
func (d *Driver) Close() {
	d.stop()
	d.clusters.Close()
}

// read gets the values live: a watch would have to hold every ConfigMap of the hub.
func (d *Driver) read(ctx context.Context, c capi.ReleaseCluster, nodeSelector string) *reading {
	r := &reading{ReleaseCluster: c, wanted: version.Read(c.Labels[drift.ReleaseLabel])}
	r.nodes = sync.OnceValues(func() (nodes []drift.Node, err error) {
		err = d.WithWorkload(ctx, capi.Kubeconfig(c.Namespace, c.Name), func(ctx context.Context, workload *kube.Client) (err error) {
			nodes, err = workload.ListNodes(ctx, nodeSelector, d.clusters.IgnoreNodes())
			return err
		})
		return nodes, err
	})
	if vintage(c) {
		r.checkWanted()
	} else if err := d.readApp(ctx, r); err != nil {
		r.setUnreadable(err)
	}
	return r
}

func (d *Driver) readApp(ctx context.Context, r *reading) error {
	apps, err := d.apps.In(ctx, appKind, r.Namespace)
	if err != nil {
		return err
	}
	all, err := d.apps.All(ctx, appKind)
	if err != nil {
		return err
	}
	own, exists := apps.Get(r.Namespace, r.Name)
	if !exists {
		// No step can start without an App, but drift can still be measured.
		own.configMaps = []configMapName{{r.Namespace, r.Name + "-userconfig"}}
	}
	r.readChart(own, all, func(namespace, name string) (*kube.Object, error) { return d.Get(ctx, configMaps, namespace, name) })
	return nil
}

// Observe implements driver.Upgrader.
func (d *Driver) Observe(ctx context.Context, job driver.Job) (fleet.Observation, error) {
	return driver.ObserveAndConfirm(ctx, job, d.observe, d.Reread)
}

func (d *Driver) observe(ctx context.Context, job driver.Job) (fleet.Observation, error) {
	c, exists, err := d.clusters.One(ctx, job.Cluster)
	if err != nil || !exists {
		return driver.Gone(job), err
	}
	read := d.read(ctx, c, "")
	seen := read.judge(job)
	seen.Cluster = listed(d.Source, c)
	seen.Basis = read
	if job.Step != "" && !vintage(c) {
		seen.RecheckIn = driver.PollInterval // no watch covers the values or the Nodes
	}
	return seen, nil
}

// Reread implements driver.Upgrader.
func (d *Driver) Reread(ctx context.Context, job driver.Job) error {
	if err := d.clusters.Reread(ctx, job.Cluster); err != nil {
		return err
	}
	c, exists, err := d.clusters.One(ctx, job.Cluster)
	if err != nil || !exists || vintage(c) {
		return err
	}
	return d.rereadApp(ctx, c)
}

func (d *Driver) rereadApp(ctx context.Context, c capi.ReleaseCluster) error {
	apps, err := d.apps.In(ctx, appKind, c.Namespace)
	if err == nil {
		err = apps.Reread(ctx, c.Namespace, c.Name)
	}
	return unlessLasting(err)
}

// unlessLasting drops an error about Apps that trying again would not fix. Each
// cluster that needs its App then reports it, and the vintage ones are not held up.
func unlessLasting(err error) error {
	if kube.Missing(err) || driver.Refused(err) {
		return nil
	}
	return err
}

// Inspect implements driver.Surveyor.
func (d *Driver) Inspect(ctx context.Context, cluster fleet.Ref) (driver.Workload, error) {
	return d.clusters.Inspect(ctx, cluster)
}
