package spec

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/refit-fleet/refit/internal/names"
)

// Source is one place where clusters are listed, and the driver that upgrades them.
type Source struct {
	// Driver names the platform that lists and upgrades the clusters.
	Driver string `json:"driver"`
	// Context is the hub's context in the worker's kubeconfig. Default: the current context, or
	// else the cluster that the worker runs in.
	Context string `json:"context,omitempty"`
	// Namespaces limits where on the hub the driver looks. Each one costs its own watches. Default:
	// every namespace.
	Namespaces []string `json:"namespaces,omitempty"`
	// MaxConcurrency is how many of the source's clusters may be under way, in all runs together.
	// Default: no limit.
	MaxConcurrency *int `json:"maxConcurrency,omitempty"`
	// IgnoreNodes selects, by their labels, the Nodes that count neither for versions nor for health.
	// A Node that has a Cluster API Machine always counts. Default: only virtual and stopped Nodes
	// are left out.
	IgnoreNodes Selector `json:"ignoreNodes,omitzero"`
	// Git is the repository that steps are written to, in place of the hub. The clusters are still
	// watched. Default: steps are written to the hub.
	Git *Git `json:"git,omitempty"`
	// Command is the program that upgrades a cluster. Only a driver that runs a program takes it.
	Command *Command `json:"command,omitempty"`
	// Clusters lists the clusters of a source that has no hub. The worker polls each of them.
	Clusters []ListedCluster `json:"clusters,omitempty"`
}

// Command is the operator's program that takes a cluster to a version.
type Command struct {
	// Program is the name of a file in the worker's --plugin-dir. It runs once for each hop, with no
	// shell.
	Program string `json:"program"`
	// Args are passed to the program as they are written. The cluster and the version are in its
	// environment. Default: none.
	Args []string `json:"args,omitempty"`
	// Idempotent lets a worker that takes a step over run the program again, perhaps while the first
	// copy still runs. With false, that worker only waits for the step. Default: false.
	Idempotent bool `json:"idempotent,omitempty"`
	// MinorOnly compares versions by their minor, for a cloud that picks the patch itself. Default:
	// false.
	MinorOnly bool `json:"minorOnly,omitempty"`
}

// ListedCluster is a cluster that has no hub.
type ListedCluster struct {
	// Context is the cluster's context in the worker's kubeconfig.
	Context string `json:"context"`
	// Name is the DNS label by which Refit knows the cluster. Default: made from the context.
	Name string `json:"name"`
	// Labels are what selectors and windows match. Actions edit Refit's own copy of them. Default:
	// none.
	Labels map[string]string `json:"labels,omitempty"`
}

// Takes reports whether the source's driver can move clusters to target.
func (s Source) Takes(target Target) bool {
	info, _ := lookupDriver(s.Driver)
	return info.Takes(target)
}

// HasHub reports whether the source's clusters are listed by the API server of its
// context. A source whose driver is not known, or not chosen yet, is taken to have a hub.
func (s Source) HasHub() bool {
	info, known := lookupDriver(s.Driver)
	return !known || info.HasHub
}

// TakesGit reports whether the source's driver can write through Git.
func (s Source) TakesGit() bool {
	info, _ := lookupDriver(s.Driver)
	return info.TakesGit
}

var programName = regexp.MustCompile(`^\w[\w.+-]*$`)

// check validates the source by what its driver declares in its DriverInfo.
func (s *Source) check(d *decoder) {
	d.oneOf("spec.driver", s.Driver, DriverNames()...)
	if s.MaxConcurrency != nil && *s.MaxConcurrency < 1 {
		d.fail("spec.maxConcurrency", "must be at least 1")
	}
	d.each("spec.namespaces", s.Namespaces, d.name)
	info, known := lookupDriver(s.Driver)
	if !known {
		return
	}
	if !s.fieldsSuit(info) {
		d.fail("spec.driver", "must be %s to go with spec.command and spec.clusters", strings.Join(driverNames(s.fieldsSuit), " or "))
		return
	}
	switch {
	case !info.HasHub && (s.Context != "" || len(s.Namespaces) > 0):
		d.fail("spec", "the %s driver takes no context or namespaces: give each of its clusters a context", s.Driver)
	case !info.HasNamespaces && len(s.Namespaces) > 0:
		d.fail("spec.namespaces", "cannot go with the %s driver, whose clusters have none", s.Driver)
	}
	switch {
	case s.Git != nil && !info.TakesGit:
		d.fail("spec.git", "goes only with the drivers %s", strings.Join(driverNames(func(info DriverInfo) bool { return info.TakesGit }), ", "))
	case s.Git != nil:
		s.Git.check(d)
	case info.TakesGit && !info.HasHub:
		d.require("spec.git", "is required: the "+s.Driver+" driver writes each step to a repository")
	}
	if !info.ReadsNodes && !s.IgnoreNodes.IsZero() {
		d.fail("spec.ignoreNodes", "cannot go with the %s driver, which reads no Nodes", s.Driver)
	}
	if info.RunsProgram && (s.Command == nil || !programName.MatchString(s.Command.Program)) {
		d.fail("spec.command.program", "must be the name of a file in the worker's --plugin-dir, with no folder or arguments")
	}
	if !info.HasHub {
		s.checkClusters(d)
	}
}

// fieldsSuit reports whether a driver can use the command and the clusters, if they are given.
func (s *Source) fieldsSuit(info DriverInfo) bool {
	commandSuits := s.Command == nil || info.RunsProgram
	clustersSuit := len(s.Clusters) == 0 || !info.HasHub
	return commandSuits && clustersSuit
}

func (s *Source) checkClusters(d *decoder) {
	if len(s.Clusters) == 0 {
		d.fail("spec.clusters", "must list at least one cluster")
	}
	seen := map[string]bool{}
	for i := range s.Clusters {
		cluster := &s.Clusters[i]
		path := index("spec.clusters", i)
		if cluster.Context == "" {
			d.fail(path+".context", "is required")
		}
		cluster.Name = cmp.Or(cluster.Name, names.Fit(cluster.Context, names.MaxLabel))
		d.name(path+".name", cluster.Name)
		if seen[cluster.Name] {
			d.fail(path, "%q is listed twice", cluster.Name)
		}
		seen[cluster.Name] = true
		for _, key := range slices.Sorted(maps.Keys(cluster.Labels)) {
			d.labelKey(join(path+".labels", key), key)
			d.labelValue(join(path+".labels", key), cluster.Labels[key])
		}
	}
}
