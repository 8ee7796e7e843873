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
	// maxValues is more than kubectl fits in the largest file.
	maxValues = 5_000_000
	// These limit the keys and values of one object, and its text. They are more than a rollout
	// of 100,000 named clusters has, or any object that an API server takes.
	maxObjectNodes = 500_000
	maxObjectBytes = 16 << 20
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
	// Files that were concatenated may each begin with a byte order mark.
	if innerMark := []byte("\n\ufeff"); bytes.Contains(text, innerMark) {
		text = bytes.ReplaceAll(text, innerMark, []byte("\n"))
	}
	parser := pageParser{file: f.Name, visit: visit, aliasBudget: maxAliasedNodes}
	for _, page := range pagesOf(text) {
		if faults := parser.parse(page); len(faults) > 0 || parser.stopped {
			return faults
		}
	}
	return nil
}

// AreLarge reports whether the objects of some files would take much memory. A reader should
// then check them all before it keeps any, so that refusing them takes little.
func AreLarge(files []File) bool {
	var nodes, size int
	for _, file := range files {
		nodes += countNodes(file.Data)
		size += len(file.Data)
	}
	return nodes > maxObjectNodes || size > maxObjectBytes
}

// pageParser parses the pages of one file, in order.
type pageParser struct {
	file  string
	visit func(*yaml.Node) bool
	// aliasBudget is what the aliases in the rest of the file may expand to.
	aliasBudget int
	// stopped is set once visit has returned false.
	stopped bool
}

func (p *pageParser) parse(page page) Faults {
	text, fileLine := page.text()
	tooLarge := Faults{{File: p.file, Line: page[len(page)/2].line,
		Message: "has more than the limit of 500,000 keys and values, or 16 MiB, in one document or object: split it"}}
	if isLarge(text) {
		return tooLarge
	}
	overLimit := false
	visit := func(value *yaml.Node) bool {
		// The estimate misses values that are left out, as in {a, b}, so it may be half of the truth.
		overLimit = treeSize(value) > maxObjectNodes
		renumber(value, fileLine)
		p.stopped = overLimit || !p.visit(value)
		return !p.stopped
	}
	var faults Faults
	if isJSON(text) {
		faults = eachJSONValue(p.file, text, visit)
	} else {
		faults = eachYAMLValue(p.file, text, &p.aliasBudget, visit)
	}
	if overLimit {
		return tooLarge
	}
	for i := range faults {
		faults[i].Line = fileLine(faults[i].Line)
	}
	return faults
}

func eachYAMLValue(file string, text []byte, aliasBudget *int, visit func(*yaml.Node) bool) Faults {
	stream := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := stream.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return Faults{syntaxFault(file, err)}
		}
		if !expandsWithin(&document, aliasBudget, 0, false) {
			return Faults{{File: file, Line: document.Line,
				Message: "nests deeper than 100 levels, or its aliases expand to more than 200,000 values or 12 MB"}}
		}
		if !visit(document.Content[0]) {
			return nil
		}
	}
}

func treeSize(node *yaml.Node) int {
	size := 1
	for _, child := range node.Content {
		size += treeSize(child)
	}
	return size
}

// isLarge reports whether a text is too much to be parsed at once.
func isLarge(text []byte) bool {
	return len(text) > maxObjectBytes || countNodes(text) > maxObjectNodes
}

// countNodes counts comments too, because the parser keeps each of them.
func countNodes(text []byte) int {
	values, keys := countValues(text)
	comments := 0
	for line := range bytes.Lines(text) {
		if bytes.IndexByte(line, '#') >= 0 {
			comments++
		}
	}
	return values + keys + comments
}

// countValues estimates the numbers of values and keys from the characters around them. It
// does not parse, so that a file can be refused before the parser spends memory on it.
func countValues(data []byte) (values, keys int) {
	keys = bytes.Count(data, []byte(":")) + bytes.Count(data, []byte("?"))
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
	"could not find expected ':'":    "a colon may be missing; if YAML and JSON are joined here, put a line with --- between them",
	"did not find expected key":      "check the indentation and the quotes of the block after this line",
	"did not find expected ','":      "check the brackets, commas and colons after this line, and that the file was not cut short",
	"unexpected end of stream":       "an earlier quote may not be closed, or the file was cut short",
	"unknown anchor":                 "define it first; in a very large file, do so in the same object",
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
