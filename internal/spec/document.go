// Package spec reads and checks the documents that users write. It does no I/O.
package spec

import (
	"cmp"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// APIVersion is the apiVersion of Refit's own documents.
const APIVersion = "refit.dev/v1"

// The kinds of document.
const (
	KindSource   = "Source"
	KindCatalog  = "Catalog"
	KindRelease  = "Release"
	KindWindow   = "Window"
	KindFreeze   = "Freeze"
	KindCheck    = "Check"
	KindRule     = "Rule"
	KindNotifier = "Notifier"
	KindRollout  = "Rollout"
)

// Kinds lists the kinds of document that are stored.
var Kinds = []string{KindSource, KindCatalog, KindRelease, KindWindow, KindFreeze, KindCheck, KindRule, KindNotifier, KindRollout}

// Document is a named spec as Refit understands it, with defaults filled in.
type Document[S any] struct {
	// APIVersion is refit.dev/v1, except in a Release.
	APIVersion string `json:"apiVersion"`
	// Kind is one of Kinds.
	Kind string `json:"kind"`
	// Metadata names the document.
	Metadata Metadata `json:"metadata"`
	// Spec is the document's content.
	Spec S `json:"spec"`
	// Origin knows where each field was written. It is not stored.
	Origin Origin `json:"-"`
}

// Metadata names a document.
type Metadata struct {
	// Name is unique among the documents of one kind.
	Name string `json:"name"`
	// Labels is kept for people and their tools. Refit decides nothing by it.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations is kept in the same way.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// NewDocument wraps a spec that did not come from a file.
func NewDocument[S any](kind, name string, spec S) Document[S] {
	return Document[S]{APIVersion: kindVersion(kind), Kind: kind, Metadata: Metadata{Name: name}, Spec: spec}
}

func kindVersion(kind string) string {
	if kind == KindRelease {
		return releaseAPIVersion
	}
	return APIVersion
}

// Name is the document's name.
func (d Document[S]) Name() string { return d.Metadata.Name }

// KindName is the document's kind.
func (d Document[S]) KindName() string { return d.Kind }

// Named is a document of any kind.
type Named interface {
	Name() string
	KindName() string
}

// Ref names a stored document.
type Ref struct {
	// Kind is one of Kinds.
	Kind string `json:"kind"`
	// Name is unique within it.
	Name string `json:"name"`
}

// RefOf names a document.
func RefOf(document Named) Ref { return Ref{Kind: document.KindName(), Name: document.Name()} }

// Set is documents read together.
type Set struct {
	Sources   []Document[Source]
	Catalogs  []Document[Catalog]
	Releases  []Document[Release]
	Windows   []Document[Window]
	Freezes   []Document[Freeze]
	Checks    []Document[Check]
	Rules     []Document[Rule]
	Notifiers []Document[Notifier]
	Rollouts  []Document[Rollout]
	// Warnings name what was accepted, but does not do what its author may think.
	Warnings Faults `json:"-"`
}

// All lists the documents, each kind before those that refer to it.
func (s Set) All() []Named {
	return slices.Concat(asNamed(s.Sources), asNamed(s.Catalogs), asNamed(s.Releases), asNamed(s.Windows), asNamed(s.Freezes),
		asNamed(s.Checks), asNamed(s.Rules), asNamed(s.Notifiers), asNamed(s.Rollouts))
}

// IsEmpty reports whether the set has no document.
func (s Set) IsEmpty() bool {
	return len(s.Sources)+len(s.Catalogs)+len(s.Releases)+len(s.Windows)+len(s.Freezes)+
		len(s.Checks)+len(s.Rules)+len(s.Notifiers)+len(s.Rollouts) == 0
}

func asNamed[T Named](items []T) []Named {
	all := make([]Named, len(items))
	for i, item := range items {
		all[i] = item
	}
	return all
}

// Overlay is what stored would be after given had been applied.
func Overlay[S any](stored, given []Document[S]) []Document[S] {
	replaced := func(old Document[S]) bool {
		return slices.ContainsFunc(given, func(next Document[S]) bool { return next.Name() == old.Name() })
	}
	kept := slices.DeleteFunc(slices.Clone(stored), replaced)
	return append(kept, given...)
}

// Parse reads files as one set. Its error is Faults.
func Parse(files ...File) (Set, error) { return ParseWith(noFaults, files...) }

func noFaults(Set) Faults { return nil }

// ParseWith is Parse with one more check. That gets each valid document once, as a set of its own.
func ParseWith(check func(Set) Faults, files ...File) (Set, error) {
	var set Set
	if AreLarge(files) {
		rollouts := 0
		faults := eachDocument(files, func(document Set) Faults {
			rollouts += len(document.Rollouts)
			return check(document)
		})
		if len(faults) > 0 {
			return Set{}, faults
		}
		check = noFaults
		// Rollouts are the largest documents, and a slice that grows is held twice.
		set.Rollouts = slices.Grow(set.Rollouts, rollouts)
	}
	faults := eachDocument(files, func(document Set) Faults {
		set.add(document)
		return check(document)
	})
	if len(faults) > 0 {
		return Set{}, faults
	}
	return set, nil
}

// eachDocument visits each valid document, and returns the faults in and between them all.
func eachDocument(files []File, visit func(Set) Faults) Faults {
	var faults Faults
	relations := newRelations()
	for _, file := range files {
		faults = append(faults, file.EachObject(func(object *yaml.Node) Faults {
			var read Set
			d := newDecoder(file.Name)
			d.document(object, &read)
			slices.SortStableFunc(d.faults, func(a, b Fault) int { return cmp.Compare(a.Line, b.Line) })
			read.Warnings = d.warnings
			if len(d.faults) == 0 {
				d.faults = visit(read)
			}
			return append(d.faults, relations.add(read, d.place(nameField))...)
		})...)
	}
	return append(faults, relations.cycles()...)
}

func (s *Set) add(more Set) {
	s.Sources = append(s.Sources, more.Sources...)
	s.Catalogs = append(s.Catalogs, more.Catalogs...)
	s.Releases = append(s.Releases, more.Releases...)
	s.Windows = append(s.Windows, more.Windows...)
	s.Freezes = append(s.Freezes, more.Freezes...)
	s.Checks = append(s.Checks, more.Checks...)
	s.Rules = append(s.Rules, more.Rules...)
	s.Notifiers = append(s.Notifiers, more.Notifiers...)
	s.Rollouts = append(s.Rollouts, more.Rollouts...)
	s.Warnings = append(s.Warnings, more.Warnings...)
}

type kindReader struct {
	apiVersion string
	read       func(d *decoder, node *yaml.Node, set *Set)
}

var kindReaders = map[string]kindReader{
	KindSource: {APIVersion, func(d *decoder, node *yaml.Node, set *Set) {
		set.Sources = append(set.Sources, readOwn(d, node, (*Source).check))
	}},
	KindRollout: {APIVersion, func(d *decoder, node *yaml.Node, set *Set) {
		set.Rollouts = append(set.Rollouts, readOwn(d, node, (*Rollout).check))
	}},
	KindCatalog: {APIVersion, func(d *decoder, node *yaml.Node, set *Set) {
		set.Catalogs = append(set.Catalogs, readOwn(d, node, (*Catalog).check))
	}},
	KindWindow: {APIVersion, func(d *decoder, node *yaml.Node, set *Set) {
		set.Windows = append(set.Windows, readOwn(d, node, (*Window).check))
	}},
	KindFreeze: {APIVersion, func(d *decoder, node *yaml.Node, set *Set) {
		set.Freezes = append(set.Freezes, readOwn(d, node, (*Freeze).check))
	}},
	KindCheck: {APIVersion, func(d *decoder, node *yaml.Node, set *Set) {
		set.Checks = append(set.Checks, readOwn(d, node, (*Check).check))
	}},
	KindRule: {APIVersion, func(d *decoder, node *yaml.Node, set *Set) {
		set.Rules = append(set.Rules, readOwn(d, node, (*Rule).check))
	}},
	KindNotifier: {APIVersion, func(d *decoder, node *yaml.Node, set *Set) {
		set.Notifiers = append(set.Notifiers, readOwn(d, node, (*Notifier).check))
	}},
	KindRelease: {releaseAPIVersion, func(d *decoder, node *yaml.Node, set *Set) {
		set.Releases = append(set.Releases, readRelease(d, node))
	}},
	"KubermaticConfiguration": {"kubermatic.k8c.io/v1", func(d *decoder, node *yaml.Node, set *Set) {
		catalog := readKubermatic(d, node)
		checkKubermatic(d, node, catalog.Spec)
		set.Catalogs = append(set.Catalogs, catalog)
	}},
	"ClusterGroupUpgrade": {"ran.openshift.io/v1alpha1", func(d *decoder, node *yaml.Node, set *Set) {
		set.Rollouts = append(set.Rollouts, readGroupUpgrade(d, node))
	}},
}

func (d *decoder) document(node *yaml.Node, set *Set) {
	d.lines[""] = node.Line
	if node.Kind != yaml.MappingNode {
		d.fail("", "a document must be an object with apiVersion, kind, metadata and spec")
		return
	}
	d.entries(node, "") // records the line of each key, for faults in kind and apiVersion
	kind := scalarMember(node, "kind")
	reader, known := kindReaders[kind]
	if !known {
		d.oneOf("kind", kind, slices.Sorted(maps.Keys(kindReaders))...)
		return
	}
	d.oneOf("apiVersion", scalarMember(node, "apiVersion"), reader.apiVersion)
	reader.read(d, node, set)
}

// envelope is a document as written. Server-set metadata and status are read
// past, so that saved kubectl output is accepted.
type envelope[S any] struct {
	// APIVersion is the version of the document's form.
	APIVersion string `json:"apiVersion"`
	// Kind says what sort of document this is.
	Kind string `json:"kind"`
	// Metadata names the document.
	Metadata objectMeta `json:"metadata"`
	// Spec is the document's content.
	Spec S `json:"spec"`
	// Status is ignored, so that saved kubectl output is accepted.
	Status ignored `json:"status"`
}

// objectMeta is metadata as written, with the fields that an API server would add.
type objectMeta struct {
	// Name is a DNS label. Applying a document replaces the stored one of the same kind and name.
	Name string `json:"name"`
	// Namespace must be left out of Refit's own documents. It is part of a ClusterGroupUpgrade's name.
	Namespace string `json:"namespace"`
	// Labels is stored with the document, and has no effect on what Refit does.
	Labels map[string]string `json:"labels"`
	// Annotations is stored with the document, and has an effect only in a ClusterGroupUpgrade.
	Annotations map[string]string `json:"annotations"`
	// UID is ignored.
	UID ignored `json:"uid"`
	// ResourceVersion is ignored.
	ResourceVersion ignored `json:"resourceVersion"`
	// Generation is ignored.
	Generation ignored `json:"generation"`
	// GenerateName is ignored.
	GenerateName ignored `json:"generateName"`
	// SelfLink is ignored.
	SelfLink ignored `json:"selfLink"`
	// CreationTimestamp is ignored.
	CreationTimestamp ignored `json:"creationTimestamp"`
	// DeletionTimestamp is ignored.
	DeletionTimestamp ignored `json:"deletionTimestamp"`
	// DeletionGracePeriodSeconds is ignored.
	DeletionGracePeriodSeconds ignored `json:"deletionGracePeriodSeconds"`
	// OwnerReferences is ignored.
	OwnerReferences ignored `json:"ownerReferences"`
	// Finalizers is ignored.
	Finalizers ignored `json:"finalizers"`
	// ManagedFields is ignored.
	ManagedFields ignored `json:"managedFields"`
}

// readOwn reads a document of one of OwnKinds.
func readOwn[S any](d *decoder, node *yaml.Node, check func(*S, *decoder)) Document[S] {
	var written envelope[S]
	d.decode(node, &written, "")
	d.name("metadata.name", written.Metadata.Name)
	if written.Metadata.Namespace != "" {
		d.fail("metadata.namespace", "Refit's documents have no namespace: remove it")
	}
	check(&written.Spec, d)
	document := NewDocument(written.Kind, written.Metadata.Name, written.Spec)
	document.Metadata = written.Metadata.keptMetadata(document.Name())
	document.Origin = d.origin()
	return document
}
