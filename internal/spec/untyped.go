package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Fields reads one of the file's Objects into the types that an API server's would have.
// Keys, dates, labels and annotations are text as they were written, quoted or not.
func (f File) Fields(object *yaml.Node) (map[string]any, Faults) {
	r := untypedReader{file: f.Name}
	fields := r.mapping(object, "")
	return fields, r.faults
}

// untypedReader keeps no path for each field as decoder does, because saved objects may have millions.
type untypedReader struct {
	file string
	// plainYAML reads each single value as the YAML library does, and not as kubectl does.
	plainYAML bool
	faults    Faults
}

func (r *untypedReader) fail(node *yaml.Node, format string, args ...any) {
	if !r.faults.Full() {
		r.faults = append(r.faults, place{file: r.file, line: node.Line}.fault("", fmt.Sprintf(format, args...)))
	}
}

// value reads what is written under a key.
func (r *untypedReader) value(node *yaml.Node, key string) any {
	node = resolve(node)
	switch node.Kind {
	case yaml.MappingNode:
		return r.mapping(node, key)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = r.value(item, "")
		}
		return items
	default:
		return r.scalar(node)
	}
}

func (r *untypedReader) mapping(node *yaml.Node, under string) map[string]any {
	fields := make(map[string]any, len(node.Content)/2)
	if node.Kind != yaml.MappingNode {
		r.fail(node, "must be %s, not %s", nodeKindNames[yaml.MappingNode], nodeKindNames[node.Kind])
		return fields
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key := resolve(pair[0])
		value := resolve(pair[1])
		_, repeated := fields[key.Value]
		switch {
		case key.Tag == "!!merge":
			merged = append(merged, mergeSources(value)...)
		case key.Kind != yaml.ScalarNode:
			r.fail(key, "a key must be a single value; if this is a template, fill it in first")
		case repeated:
			r.fail(key, "%s is given twice", key.Value)
		case !r.plainYAML && (under == "labels" || under == "annotations") && value.Kind == yaml.ScalarNode && !isNull(value):
			fields[key.Value] = value.Value
		default:
			fields[key.Value] = r.value(value, key.Value)
		}
	}
	for _, source := range merged {
		inherited := r.mapping(source, under)
		maps.Copy(inherited, fields)
		fields = inherited
	}
	return fields
}

// olderBooleans are the words that kubectl reads as true or false, and the YAML library as text.
var olderBooleans = map[string]bool{"yes": true, "on": true, "no": false, "off": false}

func (r *untypedReader) scalar(node *yaml.Node) any {
	if r.plainYAML {
		return decodeScalar[any](r, node)
	}
	switch node.Tag {
	case "!!null":
		return nil
	case "!!bool":
		return decodeScalar[bool](r, node)
	case "!!int":
		var whole int64
		if node.Decode(&whole) == nil {
			return whole
		}
		return decodeScalar[float64](r, node) // as an API server reads one that is too large
	case "!!float":
		return decodeScalar[float64](r, node)
	}
	if truth, isBoolean := olderBooleans[strings.ToLower(node.Value)]; isBoolean && node.Style == 0 {
		return truth
	}
	return node.Value
}

func decodeScalar[T any](r *untypedReader, node *yaml.Node) (value T) {
	if node.Decode(&value) != nil {
		r.fail(node, "%q cannot be read as %T", node.Value, value)
	}
	return value
}
