package spec

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize is the largest file that Refit reads, in bytes.
const MaxFileSize = 64 << 20

const (
	// maxAliasedNodes limits what aliases expand to. Each aliasedBytes of a value's text count as one more.
	maxAliasedNodes = 200_000
	aliasedBytes    = 64
	maxDepth        = 100
	// maxValues is more than kubectl fits in the largest file. Each costs the parser about 200 bytes.
	maxValues = 5_000_000
	// maxObjectNodes limits the keys and values of one object. It is several times what a
	// rollout of 100,000 named clusters has, or any object that an API server takes.
	maxObjectNodes = 750_000
)

// File is the content of one input, under the name that faults cite.
type File struct {
	Name string
	Data []byte
}

// eachValue parses a file's YAML documents or JSON values one by one, for as long as visit returns true.
func (f File) eachValue(visit func(*yaml.Node) bool) Faults {
	if len(f.Data) > MaxFileSize {
		return Faults{{File: f.Name, Message: "is larger than the limit of 64 MiB"}}
	}
	if values, _ := countValues(f.Data); values > maxValues {
		return Faults{{File: f.Name, Message: "has more than the limit of 5,000,000 values: split it"}}
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), f.Data)
	if err != nil || !utf8.Valid(text) {
		return Faults{{File: f.Name, Message: "is not text in UTF-8: save it in that encoding"}}
	}
	// Every object has metadata, so the text between two of those is about as large as one object.
	for object := range bytes.SplitSeq(text, []byte("metadata")) {
		if values, keys := countValues(object); values+keys > maxObjectNodes {
			return Faults{{File: f.Name, Message: "has more than the limit of 750,000 keys and values in one document or object: split it"}}
		}
	}
	// Files that were concatenated may each begin with a byte order mark.
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))
	if isJSON(text) {
		return eachJSONValue(f.Name, text, visit)
	}
	return eachYAMLValue(f.Name, text, visit)
}

func eachYAMLValue(file string, text []byte, visit func(*yaml.Node) bool) Faults {
	stream := yaml.NewDecoder(bytes.NewReader(text))
	budget := maxAliasedNodes
	for {
		var document yaml.Node
		err := stream.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return Faults{syntaxFault(file, err)}
		}
		if !expandsWithin(&document, &budget, 0, false) {
			return Faults{{File: file, Line: document.Line,
				Message: "nests deeper than 100 levels, or its aliases expand to more than 200,000 values or 12 MB"}}
		}
		if !visit(document.Content[0]) {
			return nil
		}
	}
}

// countValues estimates the numbers of values and keys from the characters around them. It
// does not parse, so that a file can be refused before the parser spends memory on it.
func countValues(data []byte) (values, keys int) {
	keys = bytes.Count(data, []byte(":"))
	for i, char := range data {
		switch char {
		case '[', '{', ',':
			values++
		case '-', ':', '?':
			// Beyond ASCII there are line breaks too, and in UTF-16 a zero byte follows.
			if i+1 < len(data) && (data[i+1] <= ' ' || data[i+1] >= utf8.RuneSelf) {
				values++
			}
		}
	}
	return values, min(keys, values)
}

// expandsWithin reports whether a node stays within maxDepth, and its aliases within
// budget. It subtracts what they expand to from the budget.
func expandsWithin(node *yaml.Node, budget *int, depth int, aliased bool) bool {
	if aliased {
		*budget -= 1 + len(node.Value)/aliasedBytes
	}
	if *budget < 0 || depth > maxDepth {
		return false
	}
	if node.Kind == yaml.AliasNode {
		return expandsWithin(node.Alias, budget, depth+1, true)
	}
	for _, child := range node.Content {
		if !expandsWithin(child, budget, depth+1, aliased) {
			return false
		}
	}
	return true
}

var syntaxPlace = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// syntaxHints are the usual causes of the YAML library's least helpful messages.
var syntaxHints = map[string]string{
	"cannot start any token":         "indent with spaces, not tabs; remove any ``` fence; quote a value that starts with @ or %",
	"expected <document start>":      "if two outputs are joined here, put a line with --- between them",
	"could not find expected ':'":    "if two outputs are joined here, put a line with --- between them",
	"did not find expected key":      "check the indentation of the block that starts here",
	"mapping values are not allowed": "check the indentation, and that each colon is followed by a plain space, not a no-break one",
}

func syntaxFault(file string, err error) Fault {
	fault := Fault{File: file, Message: "not valid YAML or JSON: " + syntaxPlace.ReplaceAllString(err.Error(), "")}
	if place := syntaxPlace.FindStringSubmatch(err.Error()); place != nil {
		fault.Line, _ = strconv.Atoi(place[1]) // absent is zero
	}
	for symptom, causes := range syntaxHints {
		if strings.Contains(fault.Message, symptom) {
			fault.Message += " (" + causes + ")"
		}
	}
	return fault
}

// member is the value of a mapping's key, its own or one that it merges in. It is nil
// if there is none, and node may be nil too.
func member(node *yaml.Node, key string) *yaml.Node {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		if resolve(pair[0]).Value == key {
			return resolve(pair[1])
		}
		if pair[0].Tag == "!!merge" {
			merged = append(merged, mergeSources(resolve(pair[1]))...)
		}
	}
	for _, source := range merged {
		if value := member(source, key); value != nil {
			return value
		}
	}
	return nil
}

// mergeSources lists what a << key merges in. The first that has a key gives its value.
func mergeSources(value *yaml.Node) []*yaml.Node {
	if value.Kind != yaml.SequenceNode {
		return []*yaml.Node{value}
	}
	sources := make([]*yaml.Node, len(value.Content))
	for i, item := range value.Content {
		sources[i] = resolve(item)
	}
	return sources
}

func scalarMember(node *yaml.Node, key string) string {
	if value := member(node, key); value != nil && !isNull(value) {
		return value.Value
	}
	return ""
}
