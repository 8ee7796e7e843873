package kube

import (
	"maps"

	"github.com/refit-fleet/refit/internal/spec"
)

// Meta is the metadata that a driver keeps of an object that it may write to.
type Meta struct {
	Namespace, Name, UID string
	ResourceVersion      string
	Labels, Annotations  map[string]string
	Deleting             bool
}

// MetaOf trims an object to its Meta.
func MetaOf(object *Object) Meta {
	annotations := object.GetAnnotations()
	// The largest by far, and only its presence matters to an action.
	if _, applied := annotations[lastApplied]; applied {
		annotations[lastApplied] = ""
	}
	return Meta{object.GetNamespace(), object.GetName(), string(object.GetUID()), object.GetResourceVersion(),
		object.GetLabels(), annotations, object.GetDeletionTimestamp() != nil}
}

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Patch is the merge patch that applies edits and the driver's own label
// changes, on condition that the object is still as it was read. It names only
// what changes; changed is false if nothing does.
func (m Meta) Patch(edits spec.Edits, own spec.Changes) (patch map[string]any, changed bool) {
	metadata := map[string]any{"resourceVersion": m.ResourceVersion}
	labels := edits.LabelChanges(m.Labels)
	maps.Copy(labels, own)
	if len(labels) > 0 {
		metadata["labels"] = labels
	}
	if annotations := edits.AnnotationChanges(m.Annotations); len(annotations) > 0 {
		metadata["annotations"] = annotations
	}
	return map[string]any{"metadata": metadata}, len(metadata) > 1
}
