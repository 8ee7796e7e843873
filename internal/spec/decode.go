package spec

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decoder fills a struct from YAML by its json tags. Unlike the YAML library's
// own, it goes on after a fault, names the field and what is allowed there, and
// remembers each field's line for the checks that follow.
type decoder struct {
	file   string
	lines  map[string]int
	faults Faults
	failed map[string]bool
	// warnings are about what is accepted, but does not do what its author may think.
	warnings Faults
}

// objectDecoder is a value that may be written as an object as well as a string.
type objectDecoder interface {
	decodeObject(d *decoder, node *yaml.Node, path string)
}

// lenient is a struct that reads a few fields of another project's object.
type lenient interface {
	ignoresUnknownFields()
}

// ignored accepts any value.
type ignored struct{}

func newDecoder(file string) *decoder {
	return &decoder{file: file, lines: map[string]int{}, failed: map[string]bool{}}
}

// fail records a fault. Only a field's first is kept, because later ones follow from it.
func (d *decoder) fail(path, format string, args ...any) {
	if !d.failed[path] && !d.faults.Full() {
		d.failed[path] = true
		d.faults = append(d.faults, d.Fault(path, format, args...))
	}
}

func (d *decoder) warn(path, format string, args ...any) {
	if !d.warnings.Full() {
		d.warnings = append(d.warnings, d.Fault(path, format, args...))
	}
}

// maxRecordedLines limits the memory of a decoder. A fault in a field past it gets the line of the field around it.
const maxRecordedLines = 150_000

func (d *decoder) recordLine(path string, line int) {
	if len(d.lines) < maxRecordedLines {
		d.lines[path] = line
	}
}

func (d *decoder) decode(node *yaml.Node, into any, path string) {
	d.value(node, reflect.ValueOf(into).Elem(), path)
}

func (d *decoder) value(node *yaml.Node, into reflect.Value, path string) {
	if d.faults.Full() {
		return
	}
	if d.lines[path] == 0 {
		d.recordLine(path, node.Line)
	}
	node = resolve(node)
	if isNull(node) && into.Type() == reflect.TypeFor[Selector]() && !strings.HasSuffix(path, "]") {
		d.fail(path, "%v", errEmptySelector)
	}
	if isNull(node) || into.Type() == reflect.TypeFor[ignored]() {
		return
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	if object, ok := into.Addr().Interface().(objectDecoder); ok && node.Kind == yaml.MappingNode {
		object.decodeObject(d, node, path)
		return
	}
	if text, ok := into.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if d.expect(node, yaml.ScalarNode, path) {
			if err := text.UnmarshalText([]byte(node.Value)); err != nil {
				d.fail(path, "%v", err)
			}
		}
		return
	}
	switch into.Kind() {
	case reflect.Struct:
		d.object(node, into, path)
	case reflect.Map:
		d.dictionary(node, into, path)
	case reflect.Slice:
		d.list(node, into, path)
	case reflect.Interface:
		// The library's own decoding compares every pair of an object's keys.
		reader := untypedReader{file: d.file, plainYAML: true}
		if untyped := reader.value(node, ""); untyped != nil {
			into.Set(reflect.ValueOf(untyped))
		}
		for _, fault := range reader.faults {
			d.fail(path, "line %d: %s", fault.Line, fault.Message)
		}
	default:
		d.scalar(node, into, path)
	}
}

var nodeKindNames = map[yaml.Kind]string{
	yaml.ScalarNode:   "a single value",
	yaml.SequenceNode: "a list",
	yaml.MappingNode:  "an object of keys and values",
}

func (d *decoder) expect(node *yaml.Node, kind yaml.Kind, path string) bool {
	if node.Kind != kind {
		d.fail(path, "must be %s, not %s", nodeKindNames[kind], nodeKindNames[node.Kind])
	}
	return node.Kind == kind
}

func (d *decoder) scalar(node *yaml.Node, into reflect.Value, path string) {
	if !d.expect(node, yaml.ScalarNode, path) {
		return
	}
	switch into.Kind() {
	case reflect.Bool:
		if node.Decode(into.Addr().Interface()) != nil {
			d.fail(path, "must be true or false, without quotes; found %q", node.Value)
		}
	case reflect.Int:
		number, err := strconv.ParseInt(node.Value, 10, 32)
		if err != nil {
			d.fail(path, "must be a whole number; found %q", node.Value)
			return
		}
		into.SetInt(number)
	case reflect.Float64:
		number, err := strconv.ParseFloat(node.Value, 64)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			d.fail(path, "must be a number such as 0.1; found %q", node.Value)
			return
		}
		into.SetFloat(number)
	default:
		into.SetString(node.Value)
		if strings.ContainsRune(node.Value, 0) {
			d.fail(path, "must not contain a NUL character")
		}
	}
}

func (d *decoder) list(node *yaml.Node, into reflect.Value, path string) {
	if !d.expect(node, yaml.SequenceNode, path) {
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		d.value(item, into.Index(i), index(path, i))
		if into.Type().Elem() == reflect.TypeFor[Selector]() && i > 0 && joinedByComma(node.Content[i-1], item) {
			d.fail(index(path, i), `is a selector of its own, which widens the choice: write "%s,%s" in quotes if both must hold, or put a space after the comma`,
				node.Content[i-1].Value, item.Value)
		}
		if isNull(resolve(item)) {
			d.fail(index(path, i), "is empty: give it a value or remove it")
		}
	}
}

// joinedByComma reports whether only a comma stands between two unquoted items, as in
// [env=prod,tier=a]. YAML reads that as two selectors, and its author meant one.
func joinedByComma(before, after *yaml.Node) bool {
	return before.Kind == yaml.ScalarNode && before.Style == 0 && after.Line == before.Line && after.Column == before.Column+len(before.Value)+1
}

func (d *decoder) dictionary(node *yaml.Node, into reflect.Value, path string) {
	if !d.expect(node, yaml.MappingNode, path) {
		return
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, entry := range d.entries(node, path) {
		if strings.ContainsRune(entry.key, 0) {
			d.fail(path, "a key must not contain a NUL character")
		}
		item := reflect.New(into.Type().Elem()).Elem()
		d.value(entry.value, item, join(path, entry.key))
		into.SetMapIndex(reflect.ValueOf(entry.key), item)
	}
}

func (d *decoder) object(node *yaml.Node, into reflect.Value, path string) {
	if !d.expect(node, yaml.MappingNode, path) {
		return
	}
	allowed := fieldNames(into.Type())
	_, isLenient := into.Interface().(lenient)
	for _, entry := range d.entries(node, path) {
		i := slices.Index(allowed, entry.key)
		switch {
		case i >= 0:
			d.value(entry.value, into.Field(i), join(path, entry.key))
		case !isLenient:
			d.fail(join(path, entry.key), "unknown field; allowed here: %s", strings.Join(allowed, ", "))
		case spelling(entry.key, allowed) != "":
			d.fail(join(path, entry.key), "must be spelt %s", spelling(entry.key, allowed))
		}
	}
}

const unsupportedMessage = "is not supported by this version of Refit"

// entry is one key of a mapping, with its value.
type entry struct {
	key   string
	value *yaml.Node
}

// entries lists a mapping's keys, followed by those that it merges in with <<.
func (d *decoder) entries(node *yaml.Node, path string) []entry {
	var merged []entry
	own := make([]entry, 0, len(node.Content)/2)
	lines := make(map[string]int, cap(own))
	for pair := range slices.Chunk(node.Content, 2) {
		key := resolve(pair[0])
		value := pair[1]
		if key.Tag == "!!merge" {
			merged = append(merged, d.mergedEntries(resolve(value), path)...)
			continue
		}
		at := join(path, key.Value)
		d.recordLine(at, key.Line)
		if first, repeated := lines[key.Value]; repeated {
			d.fail(at, "is given twice, first on line %d", first)
			continue
		}
		lines[key.Value] = key.Line
		own = append(own, entry{key.Value, value})
	}
	for _, inherited := range merged {
		if line, overridden := lines[inherited.key]; overridden {
			d.recordLine(join(path, inherited.key), line)
			continue
		}
		lines[inherited.key] = inherited.value.Line
		own = append(own, inherited)
	}
	return own
}

func (d *decoder) mergedEntries(node *yaml.Node, path string) []entry {
	if node.Kind != yaml.SequenceNode {
		if !d.expect(node, yaml.MappingNode, join(path, "<<")) {
			return nil
		}
		return d.entries(node, path)
	}
	var all []entry
	for _, item := range node.Content {
		all = append(all, d.mergedEntries(resolve(item), path)...)
	}
	return all
}

func fieldNames(object reflect.Type) []string {
	names := make([]string, object.NumField())
	for i := range names {
		names[i], _, _ = strings.Cut(object.Field(i).Tag.Get("json"), ",")
	}
	return names
}

// resolve follows an alias.
func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// Each field repeats the path to it, so a path with a very long key is shortened.
const (
	maxParentPath = 100
	// maxKeyInPath is more than a label's key may have.
	maxKeyInPath = 320
)

func join(path, key string) string {
	key = shortened(key, maxKeyInPath)
	if path == "" {
		return key
	}
	return shortened(path, maxParentPath) + "." + key
}

func index(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }
