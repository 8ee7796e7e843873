package spec

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// EachObject passes the objects of a YAML or JSON file to read, and gathers its faults with the
// file's own. It opens what kubectl and the API server put them in: lists, watch events, and
// outputs that were joined. What holds only some of the objects, or only a part of each, is a fault.
func (f File) EachObject(read func(*yaml.Node) Faults) Faults {
	u := unwrapper{file: f.Name, watched: map[Identity]int{}}
	var faults Faults
	readAll := func() {
		for _, object := range u.objects {
			if object != nil && !faults.Full() {
				faults = append(faults, read(object)...)
			}
		}
		u.objects = nil
	}
	syntaxFaults := f.eachValue(func(value *yaml.Node) bool {
		for _, part := range splitJoined(resolve(value)) {
			u.add(part)
		}
		// A parsed object is large, so it is kept only while a later watch event could replace it.
		if len(u.watched) == 0 {
			readAll()
		}
		return !faults.Full() && !u.faults.Full()
	})
	readAll()
	return slices.Concat(faults, u.faults, syntaxFaults)
}

// splitJoined undoes the joining of YAML outputs with no --- between them, which the
// parser takes for one mapping. It splits wherever the first key comes again, provided
// that each part is then whole. Any other repeated key is left for the reader to refuse.
func splitJoined(node *yaml.Node) []*yaml.Node {
	if node.Kind != yaml.MappingNode || node.Style&yaml.FlowStyle != 0 {
		return []*yaml.Node{node}
	}
	var parts []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Value == node.Content[0].Value {
			parts = append(parts, &yaml.Node{Kind: yaml.MappingNode, Tag: node.Tag, Line: pair[0].Line})
		}
		last := parts[len(parts)-1]
		last.Content = append(last.Content, pair...)
	}
	incomplete := func(part *yaml.Node) bool {
		return !isWatchEvent(part) && (member(part, "apiVersion") == nil || member(part, "kind") == nil)
	}
	if len(parts) < 2 || slices.ContainsFunc(parts, incomplete) {
		return []*yaml.Node{node}
	}
	return parts
}

// unwrapper collects the objects of one file.
type unwrapper struct {
	file string
	// objects has a nil for each that a later watch event replaced or deleted.
	objects []*yaml.Node
	faults  Faults
	// watched is where in objects the last event for each object put it.
	watched map[Identity]int
}

func (u *unwrapper) add(node *yaml.Node) {
	node = resolve(node)
	kind := scalarMember(node, "kind")
	apiVersion := scalarMember(node, "apiVersion")
	switch {
	case isNull(node) || u.faults.Full():
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			u.add(item)
		}
	case kind == "Status" && apiVersion == "v1":
		u.refuse(node, "this is the API server's answer %q, and no object: save the objects again", scalarMember(node, "message"))
	case strings.HasPrefix(apiVersion, "meta.k8s.io/") && (kind == "Table" || strings.HasPrefix(kind, "PartialObjectMetadata")):
		u.refuse(node, "a %s has only a part of each object: save them with `kubectl get -o yaml`", kind)
	case isWatchEvent(node):
		u.addEvent(node)
	case isList(node):
		u.addList(node)
	default:
		u.objects = append(u.objects, node)
	}
}

func (u *unwrapper) refuse(node *yaml.Node, format string, args ...any) {
	d := newDecoder(u.file)
	d.entries(node, "") // records the line of each key
	u.faults = append(u.faults, d.Fault("kind", format, args...))
}

// isList tells a list from an object whose own kind ends in List, which has a name and no items.
func isList(node *yaml.Node) bool {
	kind := scalarMember(node, "kind")
	if member(node, "items") != nil {
		return kind == "" || strings.HasSuffix(kind, "List")
	}
	return kind == "List" || strings.HasSuffix(kind, "List") && IdentityOf(node).Name == ""
}

// objectList is a List, or a list of one kind such as a NodeList.
type objectList struct {
	// APIVersion is also that of the items, in a list of one kind.
	APIVersion string `json:"apiVersion"`
	// Kind is List, or the items' kind followed by List.
	Kind string `json:"kind"`
	// Metadata says whether the list is whole.
	Metadata listMeta `json:"metadata"`
	// Items is read apart, one object at a time.
	Items ignored `json:"items"`
}

type listMeta struct {
	// Continue is set on each page of a list but the last.
	Continue string `json:"continue"`
}

func (listMeta) ignoresUnknownFields() {}

func (u *unwrapper) addList(node *yaml.Node) {
	d := newDecoder(u.file)
	var list objectList
	d.decode(node, &list, "")
	if list.Kind == "" {
		// kubectl writes the kind after the items.
		d.fail("kind", "is missing from this list, so the file may have been cut short")
	}
	if list.Metadata.Continue != "" {
		d.fail("metadata.continue", "this is one page of a longer list: save all of it with `kubectl get -o yaml`")
	}
	items := member(node, "items")
	if items != nil && !isNull(items) && d.expect(items, yaml.SequenceNode, "items") {
		for _, item := range items.Content {
			u.add(list.withKind(resolve(item)))
		}
	}
	u.faults = append(u.faults, d.faults...)
}

// withKind gives an item the kind and apiVersion that the API server writes only on its list.
func (l objectList) withKind(item *yaml.Node) *yaml.Node {
	kind := strings.TrimSuffix(l.Kind, "List")
	if kind == "" || item.Kind != yaml.MappingNode {
		return item
	}
	text := func(value string) *yaml.Node {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Style: yaml.DoubleQuotedStyle, Line: item.Line}
	}
	// The item is copied, because an alias may share it with another list.
	typed := *item
	typed.Content = slices.Clone(item.Content)
	if member(item, "kind") == nil {
		typed.Content = append(typed.Content, text("kind"), text(kind))
	}
	if member(item, "apiVersion") == nil {
		typed.Content = append(typed.Content, text("apiVersion"), text(l.APIVersion))
	}
	return &typed
}

func isWatchEvent(node *yaml.Node) bool {
	kind := scalarMember(node, "kind")
	return (kind == "" || kind == "WatchEvent") && member(node, "type") != nil && member(node, "object") != nil
}

// watchEvent is one change, as the API server or `kubectl get --output-watch-events` reports it.
type watchEvent struct {
	// APIVersion is usually left out.
	APIVersion ignored `json:"apiVersion"`
	// Kind is usually left out.
	Kind ignored `json:"kind"`
	// Type says what happened to the object.
	Type string `json:"type"`
	// Object is read apart. In an ERROR it is a Status.
	Object ignored `json:"object"`
}

// addEvent leaves each watched object as its last event has it.
func (u *unwrapper) addEvent(node *yaml.Node) {
	d := newDecoder(u.file)
	var event watchEvent
	d.decode(node, &event, "")
	d.oneOf("type", event.Type, "ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR")
	u.faults = append(u.faults, d.faults...)
	if len(d.faults) > 0 || event.Type == "BOOKMARK" {
		return
	}
	first := len(u.objects)
	u.add(member(node, "object"))
	for i := first; i < len(u.objects); i++ {
		if u.objects[i] == nil {
			continue
		}
		identity := IdentityOf(u.objects[i])
		if earlier, seen := u.watched[identity]; seen && earlier != i {
			u.objects[earlier] = nil
		}
		u.watched[identity] = i
		if event.Type == "DELETED" {
			u.objects[i] = nil
		}
	}
}

// Identity is what no two objects on one API server share.
type Identity struct {
	Group, Kind, Namespace, Name string
}

// IdentityOf reads the identity of one of a file's objects.
func IdentityOf(object *yaml.Node) Identity {
	group, _, hasGroup := strings.Cut(scalarMember(object, "apiVersion"), "/")
	if !hasGroup {
		group = ""
	}
	metadata := member(object, "metadata")
	return Identity{Group: group, Kind: scalarMember(object, "kind"), Namespace: scalarMember(metadata, "namespace"), Name: scalarMember(metadata, "name")}
}

// String has the form KIND NAME, or KIND NAMESPACE/NAME.
func (i Identity) String() string {
	if i.Namespace == "" {
		return i.Kind + " " + i.Name
	}
	return i.Kind + " " + i.Namespace + "/" + i.Name
}
