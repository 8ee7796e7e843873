package drivers

import (
	"errors"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/capi"
	"github.com/refit-fleet/refit/internal/driver/giantswarm"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// savedSource stands in for a source's name in the ids of saved clusters.
const savedSource = "objects"

// SurveySaved measures the clusters in saved kubectl output. Nodes count as one
// cluster if there is no Cluster, or if the target is a release. The first finding's
// Warnings name what was saved and is not compared.
func SurveySaved(files []spec.File, request driver.Request) ([]fleet.Finding, error) {
	if target := request.Target; !target.IsZero() && !target.IsVersion() && target.Release == "" {
		return nil, errors.New("saved objects can be compared only with a version or a release")
	}
	if spec.AreLarge(files) {
		if err := checkSaved(files, request.Target); err != nil {
			return nil, err
		}
	}
	objects, err := readObjects(files)
	if err != nil {
		return nil, err
	}
	findings, err := surveyObjects(objects, request)
	if len(findings) == 0 {
		return findings, err
	}
	findings[0].Warnings = append(findings[0].Warnings, otherKinds(objects)...)
	if request.Target.Release == "" {
		findings[0].Warnings = append(findings[0].Warnings, otherClusters(objects)...)
	}
	return findings, err
}

var errNothingToCompare = errors.New("the saved objects hold no Cluster and no Node")

// checkSaved looks for a reason to refuse some files, and keeps none of their objects.
func checkSaved(files []spec.File, target spec.Target) error {
	canCompare := target.Release != ""
	faults := eachNewestCopy(files, func(object savedObject) {
		canCompare = canCompare || object.Kind == kube.Nodes.Kind || capi.IsOwnCluster(object.Object)
	})
	if len(faults) == 0 && !canCompare {
		return errNothingToCompare
	}
	return faults.Err()
}

func surveyObjects(objects []savedObject, request driver.Request) ([]fleet.Finding, error) {
	var saved capi.Saved
	var nodes []drift.Node
	var releases []spec.Document[spec.Release]
	sawNode := false
	for _, read := range objects {
		object := read.Object
		saved.Add(object)
		switch object.GetKind() {
		case spec.KindRelease:
			releases = append(releases, giantswarm.ReleaseOf(object))
		case kube.Nodes.Kind:
			sawNode = true
			if request.NodeSelector.IsZero() || request.NodeSelector.Matches(object.GetLabels()) {
				nodes = append(nodes, kube.NodeOf(object, spec.Selector{}))
			}
		}
	}
	found := fleet.Finding{Observation: fleet.Observation{Cluster: fleet.Cluster{Ref: fleet.Ref{Source: savedSource, Name: "nodes"}}}}
	switch {
	case request.Target.Release != "":
		compareWithRelease(&found, nodes, drift.Releases{Prefix: "v", All: spec.Overlay(releases, request.Releases)}, request)
	case saved.HasClusters():
		return saved.Survey(savedSource, request), nil
	case !sawNode:
		return nil, errNothingToCompare
	default:
		compareKubelets(&found, nodes, request)
	}
	return []fleet.Finding{found}, nil
}

func compareWithRelease(found *fleet.Finding, nodes []drift.Node, releases drift.Releases, request driver.Request) {
	rolling := request.Catalog.RollingComponents()
	if len(rolling) == 0 {
		rolling = drift.VintageComponents
	}
	parts, err := releases.Parts(nodes, request.Target.Release, rolling)
	if err != nil {
		found.Unknown = err.Error()
	}
	found.Parts = parts
}

func compareKubelets(found *fleet.Finding, nodes []drift.Node, request driver.Request) {
	oldest := drift.OldestKubelet(nodes)
	for _, node := range drift.Counted(nodes) {
		if !node.Kubelet.Valid() {
			found.Unknown = "Node " + node.Name + " reports no kubelet version"
		}
	}
	if len(nodes) > 0 && len(drift.Counted(nodes)) == 0 {
		found.Unknown = "every Node is left out, the first because " + nodes[0].LeftOut
	}
	found.Cluster.Version = oldest.String()
	target, exact := request.Target.Exact()
	if request.Target.IsZero() {
		found.Unknown = "Nodes alone do not say what they should run: give a target"
	} else if !exact && oldest.Valid() {
		route := catalog.NewRouter(request.Catalog).Route(request.Target, oldest, catalog.Traits{Distribution: oldest.Distribution()})
		target = route.Target
		if !target.Valid() {
			found.Unknown = route.Blocked.Error()
		}
	}
	for _, node := range nodes {
		found.Parts = append(found.Parts, node.Part(target))
	}
}
