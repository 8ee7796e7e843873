package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// isJSON reports whether text begins with a JSON object or array, after which it ends
// or has another. YAML has no such sequence, and reads some of JSON's strings differently.
func isJSON(text []byte) bool {
	stream := json.NewDecoder(bytes.NewReader(text))
	if !beginsJSON(text) || stream.Decode(new(json.RawMessage)) != nil {
		return false
	}
	rest := bytes.TrimSpace(text[stream.InputOffset():])
	return len(rest) == 0 || beginsJSON(rest)
}

func beginsJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) > 0 && (text[0] == '{' || text[0] == '[')
}

// jsonReader makes the YAML library's nodes from JSON, so that one decoder reads both.
type jsonReader struct {
	text   []byte
	tokens *json.Decoder
	// line is the number of the line that has the byte at offset.
	line   int
	offset int64
}

var errTooDeep = errors.New("it nests deeper than 100 levels")

func eachJSONValue(file string, text []byte, visit func(*yaml.Node) bool) Faults {
	r := &jsonReader{text: text, tokens: json.NewDecoder(bytes.NewReader(text)), line: 1}
	r.tokens.UseNumber()
	for len(bytes.TrimSpace(text[r.offset:])) > 0 {
		value, err := r.value(0)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("it ends in the middle of a value, so the file may have been cut short")
		}
		if err != nil {
			return Faults{{File: file, Line: r.line, Message: "not valid JSON: " + err.Error()}}
		}
		if !visit(value) {
			break
		}
	}
	return nil
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.tokens.Token()
	end := r.tokens.InputOffset()
	r.line += bytes.Count(r.text[r.offset:end], []byte("\n"))
	r.offset = end
	return token, err
}

func (r *jsonReader) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	opening, nests := token.(json.Delim)
	if !nests {
		return jsonScalar(token, r.line), nil
	}
	node := &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Style: yaml.FlowStyle, Line: r.line}
	if opening == '[' {
		node = &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Line: r.line}
	}
	// A mapping's content is its keys and values in turn, which is the order of the tokens.
	for r.tokens.More() {
		child, err := r.value(depth + 1)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = r.token() // the closing bracket
	return node, err
}

func jsonScalar(token json.Token, line int) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null", Line: line}
	switch value := token.(type) {
	case string:
		node.Tag = "!!str"
		node.Value = value
		node.Style = yaml.DoubleQuotedStyle
	case bool:
		node.Tag = "!!bool"
		node.Value = strconv.FormatBool(value)
	case json.Number:
		node.Tag = "!!int"
		node.Value = value.String()
		if strings.ContainsAny(node.Value, ".eE") {
			node.Tag = "!!float"
		}
	}
	return node
}
