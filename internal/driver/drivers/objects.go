package drivers

import (
	"fmt"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

const clusterAPIGroup = "cluster.x-k8s.io"

// comparedKinds lists the kinds that a comparison reads, in the groups whose kinds are all known.
// A provider's group may have any kind of control plane, machine or config.
var comparedKinds = map[string][]string{
	"":              {kube.Nodes.Kind, spec.KindRelease},
	clusterAPIGroup: {"Cluster", "ClusterClass", "Machine", "MachineDeployment", "MachinePool", "MachineSet"},
}

// savedObject is an object from a file, and where it was written.
type savedObject struct {
	*kube.Object
	spec.Identity
	file string
	line int
}

func (o savedObject) fault(format string, args ...any) spec.Fault {
	return spec.Fault{File: o.file, Line: o.line, Message: o.String() + " " + fmt.Sprintf(format, args...)}
}

func (o savedObject) isCompared() bool { return slices.Contains(comparedKinds[o.Group], o.Kind) }

// readObjects reads the objects of all the files. One that was saved more than once is returned once.
func readObjects(files []spec.File) ([]savedObject, error) {
	var objects []savedObject
	var faults spec.Faults
	for _, file := range files {
		read, broken := readFile(file)
		objects = append(objects, read...)
		faults = append(faults, broken...)
	}
	objects, conflicts := newestCopies(objects)
	return objects, append(faults, conflicts...).Err()
}

func readFile(file spec.File) (objects []savedObject, faults spec.Faults) {
	faults = file.EachObject(func(node *yaml.Node) spec.Faults {
		fields, invalid := file.Fields(node)
		object := savedObject{Object: &kube.Object{Object: fields}, Identity: spec.IdentityOf(node), file: file.Name, line: node.Line}
		switch {
		case len(invalid) > 0:
			return invalid
		case object.Kind == "":
			return spec.Faults{{File: file.Name, Line: node.Line, Message: "is not a Kubernetes object: it has no kind"}}
		case object.GetAPIVersion() == "" && !object.isCompared():
			return spec.Faults{object.fault("has no apiVersion")}
		case object.isCompared() && object.Name == "" && object.GetGenerateName() == "":
			return spec.Faults{{File: file.Name, Line: node.Line, Message: "this " + object.Kind + " has no name"}}
		}
		objects = append(objects, object)
		return nil
	})
	return objects, faults
}

// newestCopies keeps, of each object, the copy with the highest resourceVersion.
func newestCopies(objects []savedObject) (kept []savedObject, faults spec.Faults) {
	places := map[spec.Identity]int{}
	for _, object := range objects {
		place, repeated := places[object.Identity]
		if !repeated || object.Name == "" {
			places[object.Identity] = len(kept)
			kept = append(kept, object)
			continue
		}
		earlier := kept[place]
		order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), earlier.GetResourceVersion())
		switch {
		case object.GetUID() != earlier.GetUID() && object.GetUID() != "" && earlier.GetUID() != "":
			faults = append(faults, object.fault("has another uid than the one at %s:%d: give the objects of one API server at a time", earlier.file, earlier.line))
		case err != nil && !reflect.DeepEqual(object.Object, earlier.Object):
			faults = append(faults, object.fault("differs from its copy at %s:%d, and no resourceVersion says which is newer: remove one", earlier.file, earlier.line))
		case err == nil && order > 0:
			kept[place] = object
		}
	}
	return kept, faults
}

// otherKinds names the first object of each kind that no comparison reads.
func otherKinds(objects []savedObject) (warnings []string) {
	named := map[string]bool{}
	for _, object := range objects {
		if comparedKinds[object.Group] != nil && !object.isCompared() && !named[object.Kind] {
			named[object.Kind] = true
			warnings = append(warnings, object.fault("is not compared, nor is any other %s", object.Kind).String())
		}
	}
	return warnings
}

// otherClusters names the clusters, and the parts of clusters, that a comparison with a version leaves out.
func otherClusters(objects []savedObject) (warnings []string) {
	saved := map[spec.Identity]bool{}
	for _, object := range objects {
		saved[object.Identity] = true
	}
	for _, object := range objects {
		cluster := spec.Identity{Group: clusterAPIGroup, Kind: "Cluster", Namespace: object.Namespace, Name: kube.Text(object.Object.Object, "spec", "clusterName")}
		switch {
		case object.Kind == "ManagedCluster" || object.Kind == cluster.Kind && object.Group != clusterAPIGroup:
			warnings = append(warnings, object.fault("is not compared: only Cluster API's clusters can be, so use its hub or save its Nodes").String())
		case object.Kind == cluster.Kind && object.GetLabels()[drift.ReleaseLabel] != "":
			warnings = append(warnings, object.fault("is not compared: it follows a Giant Swarm release, so save its Nodes and give --release").String())
		case object.Group == clusterAPIGroup && cluster.Name != "" && !saved[cluster]:
			saved[cluster] = true // one warning for each missing Cluster is enough
			warnings = append(warnings, object.fault("is not compared: its Cluster %s was not saved", cluster.Name).String())
		}
	}
	return warnings
}
