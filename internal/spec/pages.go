package spec

import (
	"bytes"
	"iter"
	"slices"

	"go.yaml.in/yaml/v3"
)

// The YAML library parses a document whole, at about 200 bytes for each key and value, and
// kubectl writes a fleet as one document. So a large file is cut into pages that are parsed one
// by one. A long list becomes several short ones, each with a copy of the text around its items.
//
// Cuts are chosen without parsing. In an unusual file one may fall inside a quoted text or a
// bracket. That is then left open, and the parser refuses the page.

const (
	// pageBytes keeps a page of small objects far below the limits on one object.
	pageBytes = 128 << 10
	// maxListFields is the most text that a list may have before or after its items, since each page repeats it.
	maxListFields = 16 << 10
	// maxPagedDepth allows for lists that were gathered in a list.
	maxPagedDepth = 2
)

// excerpt is a stretch of a file's text.
type excerpt struct {
	text []byte
	// line is the number of its first line in the file.
	line int
}

// page is a text that can be parsed alone. Each of its excerpts starts on a new line.
type page []excerpt

// pagesOf cuts a file's text, if it is large. A page is still large if it could not be cut.
func pagesOf(text []byte) []page {
	file := excerpt{text: text, line: 1}
	if !isLarge(text) {
		return []page{{file}}
	}
	var pages []page
	for _, documents := range file.split(documentBounds(text)) {
		if !isLarge(documents.text) {
			pages = append(pages, page{documents})
			continue
		}
		for _, values := range documents.split(valueBounds(documents.text)) {
			pages = append(pages, values.listPages(maxPagedDepth)...)
		}
	}
	return pages
}

// listPages cuts a large list between its items. Anything else is one page.
func (e excerpt) listPages(depth int) []page {
	if depth == 0 || !isLarge(e.text) {
		return []page{{e}}
	}
	parts := e.split(itemBounds(e.text))
	before := parts[0]
	after := parts[len(parts)-1]
	if len(parts) < 3 || max(len(before.text), len(after.text)) > maxListFields {
		return []page{{e}}
	}
	var pages []page
	for i, items := range parts[1 : len(parts)-1] {
		if i > 0 {
			items.text = bytes.TrimPrefix(items.text, []byte(","))
		}
		for _, inner := range items.listPages(depth - 1) {
			pages = append(pages, slices.Concat(page{before}, inner, page{after}))
		}
	}
	return pages
}

// split cuts at the first and the last of some rising offsets, and at as few of the others as keep the parts within pageBytes.
func (e excerpt) split(bounds iter.Seq[int]) []excerpt {
	var cuts []int
	for bound := range bounds {
		if last := len(cuts) - 1; last > 0 && bound-cuts[last-1] <= pageBytes {
			cuts = cuts[:last]
		}
		cuts = append(cuts, bound)
	}
	var parts []excerpt
	start := 0
	line := e.line
	for _, end := range append(cuts, len(e.text)) {
		part := excerpt{text: e.text[start:end], line: line}
		parts = append(parts, part)
		line += part.lineBreaks()
		start = end
	}
	return parts
}

func (e excerpt) lineBreaks() int { return bytes.Count(e.text, []byte("\n")) }

func (e excerpt) endsMidLine() bool { return len(e.text) > 0 && e.text[len(e.text)-1] != '\n' }

// text joins the page's excerpts. It also returns what gives the file's number for a line of that text.
func (p page) text() (text []byte, fileLine func(int) int) {
	pieces := make([][]byte, 0, 2*len(p))
	firstLines := make([]int, len(p))
	line := 1
	for i, part := range p {
		firstLines[i] = line
		pieces = append(pieces, part.text)
		line += part.lineBreaks()
		if part.endsMidLine() && i < len(p)-1 {
			pieces = append(pieces, []byte("\n"))
			line++
		}
	}
	fileLine = func(line int) int {
		for i, first := range slices.Backward(firstLines) {
			if first <= line {
				return p[i].line + line - first
			}
		}
		return 0 // the line is not known
	}
	if len(pieces) == 1 {
		return pieces[0], fileLine
	}
	return slices.Concat(pieces...), fileLine
}

// renumber gives a node, and all that it holds, the numbers of their lines in the file.
func renumber(node *yaml.Node, fileLine func(int) int) {
	node.Line = fileLine(node.Line)
	for _, child := range node.Content {
		renumber(child, fileLine)
	}
}
