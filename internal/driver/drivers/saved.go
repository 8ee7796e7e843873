package drivers

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/capi"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/version"
)

// savedSource stands in for a source's name in the ids of saved clusters.
const savedSource = "objects"

// SurveySaved measures the clusters in saved kubectl output. Nodes with no
// Cluster count as one cluster; nodeSelector, if it is given, picks among them.
func SurveySaved(files []spec.File, request driver.Request, nodeSelector spec.Selector) ([]fleet.Finding, error) {
	var saved capi.Saved
	var nodes []*kube.Object
	err := eachObject(files, func(object *kube.Object) {
		saved.Add(object)
		if object.GetKind() == kube.Nodes.Kind {
			nodes = append(nodes, object)
		}
	})
	switch {
	case err != nil:
		return nil, err
	case !request.Target.IsZero() && !request.Target.IsVersion():
		return nil, errors.New("saved objects can be compared only with a version")
	case saved.HasClusters():
		return saved.Survey(savedSource, request), nil
	case len(nodes) == 0:
		return nil, errors.New("the saved objects hold no Cluster and no Node")
	}
	nodes = slices.DeleteFunc(nodes, func(node *kube.Object) bool { return !nodeSelector.IsZero() && !nodeSelector.Matches(node.GetLabels()) })
	return []fleet.Finding{surveyNodes(nodes, request)}, nil
}

func eachObject(files []spec.File, visit func(*kube.Object)) error {
	var faults spec.Faults
	for _, file := range files {
		written, broken := file.Objects()
		for _, node := range written {
			// By way of JSON, so that values have the types that an API server's would.
			var fields map[string]any
			object := &kube.Object{}
			decodeErr := node.Decode(&fields)
			text, err := json.Marshal(fields)
			if err = cmp.Or(decodeErr, err, utiljson.Unmarshal(text, &object.Object)); err != nil || object.GetKind() == "" {
				faults = append(faults, spec.Fault{File: file.Name, Line: node.Line, Message: cmp.Or(err, errNoKind).Error()})
				continue
			}
			visit(object)
		}
		faults = append(faults, broken...)
	}
	return faults.Err()
}

var errNoKind = errors.New("is not a Kubernetes object: it has no kind")

func surveyNodes(nodes []*kube.Object, request driver.Request) (found fleet.Finding) {
	found.Cluster.Ref = fleet.Ref{Source: savedSource, Name: "nodes"}
	kubelets := make([]version.Version, len(nodes))
	var oldest version.Version
	for i, node := range nodes {
		if kubelets[i] = kube.Kubelet(node); !kubelets[i].Valid() {
			found.Unknown = "Node " + node.GetName() + " reports no kubelet version"
		} else if !oldest.Valid() || kubelets[i].Compare(oldest) < 0 {
			oldest = kubelets[i]
		}
	}
	found.Cluster.Version = oldest.String()
	target, exact := request.Target.Exact()
	if request.Target.IsZero() {
		found.Unknown = "Nodes alone do not say what they should run: give a target"
	} else if !exact && oldest.Valid() {
		route := catalog.NewRouter(request.Catalog).Route(request.Target, oldest, catalog.Traits{Distribution: oldest.Distribution()})
		if target = route.Target; !target.Valid() {
			found.Unknown = route.Blocked.Error()
		}
	}
	for i, node := range nodes {
		found.Parts = append(found.Parts, drift.NodePart(node.GetName(), kubelets[i], target))
	}
	return found
}
