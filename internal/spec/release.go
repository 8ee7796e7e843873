package spec

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// releaseAPIVersion is the apiVersion of Giant Swarm's Release objects.
const releaseAPIVersion = "release.giantswarm.io/v1alpha1"

// ReleaseActive is the state of a release that is on offer.
const ReleaseActive = "active"

// Release is what Refit reads of a Giant Swarm Release: a bundle of component versions.
type Release struct {
	// State must be active for a route to lead to the release.
	State string `json:"state,omitempty"`
	// Components decide which nodes a move to the release replaces, and when it has finished.
	Components []Component `json:"components"`
}

func (Release) ignoresUnknownFields() {}

// Component is one part of a release.
type Component struct {
	// Name is such as kubernetes or flatcar.
	Name string `json:"name"`
	// Version is the component's version in this release.
	Version string `json:"version"`
}

func (Component) ignoresUnknownFields() {}

// Component is the version of one component; empty if the release lacks it.
func (r Release) Component(name string) string {
	if i := slices.IndexFunc(r.Components, func(c Component) bool { return c.Name == name }); i >= 0 {
		return r.Components[i].Version
	}
	return ""
}

func readRelease(d *decoder, node *yaml.Node) Document[Release] {
	var written envelope[Release]
	d.decode(node, &written, "")
	if written.Metadata.Name == "" {
		d.fail("metadata.name", "is required")
	}
	d.foreignEnum("spec.state", written.Spec.State, "no route leads to this release", ReleaseActive, "deprecated", "preview", "wip")
	for i, component := range written.Spec.Components {
		if component.Name == "" || component.Version == "" {
			d.warn(index("spec.components", i), "lacks its name or its version, so no Node is compared with it")
		}
	}
	document := NewDocument(KindRelease, written.Metadata.Name, written.Spec)
	document.Metadata = written.Metadata.keptMetadata(document.Name())
	document.Origin = d.origin()
	return document
}
