package drivers

import (
	"fmt"
	"hash/maphash"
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
	savedCopy
}

// savedCopy is what tells two copies of one object apart.
type savedCopy struct {
	file                 string
	line                 int
	uid, resourceVersion string
	digest               uint64
}

func newSavedObject(file string, node *yaml.Node, fields map[string]any) savedObject {
	object := &kube.Object{Object: fields}
	saved := savedCopy{file: file, line: node.Line, uid: string(object.GetUID()), resourceVersion: object.GetResourceVersion(), digest: digestOf(fields)}
	return savedObject{Object: object, Identity: spec.IdentityOf(node), savedCopy: saved}
}

var digestSeed = maphash.MakeSeed()

// digestOf hashes an object's fields, whatever their order. Unlike printing them, it allocates nothing.
func digestOf(value any) (digest uint64) {
	type entry struct {
		key    string
		index  int
		digest uint64
	}
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			digest += maphash.Comparable(digestSeed, entry{key: key, digest: digestOf(field)})
		}
	case []any:
		digest = 1 // an empty list is not an empty object
		for i, item := range value {
			digest += maphash.Comparable(digestSeed, entry{index: i, digest: digestOf(item)})
		}
	default:
		digest = maphash.Comparable(digestSeed, value)
	}
	return digest
}

func (o savedObject) fault(format string, args ...any) spec.Fault {
	return spec.Fault{File: o.file, Line: o.line, Message: o.String() + " " + fmt.Sprintf(format, args...)}
}

func (o savedObject) isCompared() bool { return slices.Contains(comparedKinds[o.Group], o.Kind) }

// readObjects reads the objects of all the files. One that was saved more than once is returned once.
func readObjects(files []spec.File) ([]savedObject, error) {
	var objects []savedObject
	places := map[spec.Identity]int{}
	faults := eachNewestCopy(files, func(object savedObject) {
		if place, repeated := places[object.Identity]; repeated && object.Name != "" {
			objects[place] = object
			return
		}
		places[object.Identity] = len(objects)
		objects = append(objects, object)
	})
	return objects, faults.Err()
}

// eachNewestCopy passes keep the first copy of each object, and each later one that has a higher resourceVersion.
func eachNewestCopy(files []spec.File, keep func(savedObject)) (faults spec.Faults) {
	newest := map[spec.IdentityKey]*savedCopy{}
	for _, file := range files {
		faults = append(faults, file.EachObject(func(node *yaml.Node) spec.Faults {
			object, faults := readObject(file, node)
			if len(faults) > 0 {
				return faults
			}
			key := object.Key()
			if earlier := newest[key]; earlier != nil && object.Name != "" {
				if replaces, conflicts := object.replaces(*earlier); !replaces {
					return conflicts
				}
			}
			newest[key] = new(object.savedCopy)
			keep(object)
			return nil
		})...)
	}
	return faults
}

func readObject(file spec.File, node *yaml.Node) (savedObject, spec.Faults) {
	fields, faults := file.Fields(node)
	object := newSavedObject(file.Name, node, fields)
	switch {
	case len(faults) > 0:
	case object.Kind == "":
		faults = spec.Faults{{File: file.Name, Line: node.Line, Message: "is not a Kubernetes object: it has no kind"}}
	case object.GetAPIVersion() == "" && !object.isCompared():
		faults = spec.Faults{object.fault("has no apiVersion")}
	case object.isCompared() && object.Name == "" && object.GetGenerateName() == "":
		faults = spec.Faults{{File: file.Name, Line: node.Line, Message: "this " + object.Kind + " has no name"}}
	}
	return object, faults
}

// replaces reports whether this copy is newer than an earlier one. It is a fault if that cannot be told.
func (o savedObject) replaces(earlier savedCopy) (bool, spec.Faults) {
	order, err := resourceversion.CompareResourceVersion(o.resourceVersion, earlier.resourceVersion)
	switch {
	case o.uid != earlier.uid && o.uid != "" && earlier.uid != "":
		return false, spec.Faults{o.fault("has another uid than the one at %s:%d: give the objects of one API server at a time", earlier.file, earlier.line)}
	case err != nil && o.digest != earlier.digest:
		return false, spec.Faults{o.fault("differs from its copy at %s:%d, and no resourceVersion says which is newer: remove one", earlier.file, earlier.line)}
	}
	return err == nil && order > 0, nil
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
