package spec

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// EachObject passes the objects of a YAML or JSON file to read, and gathers its faults with the
// file's own. It opens what kubectl and the API server put them in: lists, watch events, and
// outputs that were joined. What holds only some of the objects, or only a part of each, is a fault.
func (f File) EachObject(read func(*yaml.Node) Faults) Faults {
	var faults Faults
	readObject := func(object *yaml.Node) bool {
		faults = append(faults, read(object)...)
		return !faults.Full()
	}
	// A later watch event may replace an object. Parsed objects are too large to keep
	// until that is known, so those from the first event on are read in a second pass.
	deferred := deferredObjects{lastEvents: map[IdentityKey]int{}}
	readAtOnce := 0
	fileFaults := f.unwrap(func(object *yaml.Node, event string) bool {
		if event == "" && len(deferred.stands) == 0 {
			readAtOnce++
			return readObject(object)
		}
		deferred.add(object, event)
		return true
	})
	if len(deferred.stands) == 0 {
		return append(faults, fileFaults...)
	}
	toRead := append(make([]bool, readAtOnce), deferred.stands...)
	_ = f.unwrap(func(object *yaml.Node, _ string) bool { // the first pass has its faults
		wanted := toRead[0]
		toRead = toRead[1:]
		return !wanted || readObject(object)
	})
	return append(faults, fileFaults...)
}

// deferredObjects works out which objects no later watch event replaces or deletes.
type deferredObjects struct {
	// stands has the answer for each object that was added.
	stands []bool
	// lastEvents has the index in stands of each watched object's last event.
	lastEvents map[IdentityKey]int
}

func (d *deferredObjects) add(object *yaml.Node, event string) {
	if event != "" {
		key := IdentityOf(object).Key()
		if earlier, seen := d.lastEvents[key]; seen {
			d.stands[earlier] = false
		}
		d.lastEvents[key] = len(d.stands)
	}
	d.stands = append(d.stands, event != "DELETED")
}

// objectVisitor gets an object, and the type of the watch event that held it, if one did.
type objectVisitor func(object *yaml.Node, event string) bool

// unwrap visits a file's objects for as long as visit returns true, and returns the faults of what is around them.
func (f File) unwrap(visit objectVisitor) Faults {
	u := unwrapper{file: f.Name, visit: visit}
	syntaxFaults := f.eachValue(func(value *yaml.Node) bool {
		for _, part := range splitJoined(resolve(value)) {
			u.add(part, "")
		}
		return !u.done()
	})
	return append(u.faults, syntaxFaults...)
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

// unwrapper takes the objects of one file out of their lists and events.
type unwrapper struct {
	file  string
	visit objectVisitor
	// stopped is set once visit has returned false.
	stopped bool
	faults  Faults
}

func (u *unwrapper) done() bool { return u.stopped || u.faults.Full() }

// addFaults leaves out repeats, since each page of a long list has the list's own fields.
func (u *unwrapper) addFaults(faults ...Fault) {
	for _, fault := range faults {
		if !slices.Contains(u.faults, fault) {
			u.faults = append(u.faults, fault)
		}
	}
}

// add unwraps a value. event is the type of the watch event that it is in, if any.
func (u *unwrapper) add(node *yaml.Node, event string) {
	node = resolve(node)
	kind := scalarMember(node, "kind")
	apiVersion := scalarMember(node, "apiVersion")
	switch {
	case isNull(node) || u.done():
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			u.add(item, event)
		}
	case kind == "Status" && apiVersion == "v1":
		u.refuse(node, "this is the API server's answer %q, and no object: save the objects again", scalarMember(node, "message"))
	case strings.HasPrefix(apiVersion, "meta.k8s.io/") && (kind == "Table" || strings.HasPrefix(kind, "PartialObjectMetadata")):
		u.refuse(node, "a %s has only a part of each object: save them with `kubectl get -o yaml`", kind)
	case isWatchEvent(node):
		u.addEvent(node)
	case isList(node):
		u.addList(node, event)
	default:
		u.stopped = !u.visit(node, event)
	}
}

func (u *unwrapper) refuse(node *yaml.Node, format string, args ...any) {
	d := newDecoder(u.file)
	d.entries(node, "") // records the line of each key
	u.addFaults(d.Fault("kind", format, args...))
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

// maxListType limits a list's apiVersion and kind, which each of its items may get. An API server allows less.
const maxListType = 400

func (u *unwrapper) addList(node *yaml.Node, event string) {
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
	if len(list.APIVersion)+len(list.Kind) > maxListType {
		u.refuse(node, "with the apiVersion, it is longer than the limit of %d characters", maxListType)
		return
	}
	items := member(node, "items")
	if items != nil && !isNull(items) && d.expect(items, yaml.SequenceNode, "items") {
		for _, item := range items.Content {
			u.add(list.withKind(resolve(item)), event)
		}
	}
	u.addFaults(d.faults...)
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

func (u *unwrapper) addEvent(node *yaml.Node) {
	d := newDecoder(u.file)
	var event watchEvent
	d.decode(node, &event, "")
	d.oneOf("type", event.Type, "ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR")
	u.addFaults(d.faults...)
	if len(d.faults) == 0 && event.Type != "BOOKMARK" {
		u.add(member(node, "object"), event.Type)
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

// IdentityKey stands for an Identity in a map of very many, in less memory.
type IdentityKey [sha256.Size]byte

// Key is the same for equal identities only.
func (i Identity) Key() IdentityKey {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", i.Group, i.Kind, i.Namespace, i.Name))
}

// String has the form KIND NAME, or KIND NAMESPACE/NAME.
func (i Identity) String() string {
	if i.Namespace == "" {
		return i.Kind + " " + i.Name
	}
	return i.Kind + " " + i.Namespace + "/" + i.Name
}
