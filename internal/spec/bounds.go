package spec

import (
	"bytes"
	"iter"
	"regexp"
)

// These functions yield the offsets at which a text may be cut into pages, from the start of
// the first part to the end of the last. They know the forms that kubectl, jq and yq write.

var (
	// flowStart matches a document that is JSON, or YAML with JSON's brackets.
	flowStart = regexp.MustCompile(`\A(?:\s|---|[#%].*\n)*[\[{]`)
	firstKey  = regexp.MustCompile(`\A\w+:`)
	// itemsKey matches a text that ends with the key of a list's items.
	itemsKey = regexp.MustCompile(`[\s{,"]items"?\s*:\s*\z`)
)

// documentBounds bounds the documents of a YAML stream.
func documentBounds(text []byte) iter.Seq[int] {
	return linesWhere(text, func(at int) bool {
		if !startsWithWord(text[at:], "---") {
			return false
		}
		// A directive belongs to the document after it.
		previousLine := bytes.LastIndexByte(text[:at-1], '\n') + 1
		return text[previousLine] != '%'
	})
}

// valueBounds bounds the outputs that were joined with no --- between them. In YAML, each begins with the same key.
func valueBounds(text []byte) iter.Seq[int] {
	if flowStart.Match(text) {
		return flowValueBounds(text)
	}
	value := skipPreamble(text)
	first := len(text) - len(value)
	key := string(firstKey.Find(value))
	return linesWhere(text, func(at int) bool { return key != "" && at > first && startsWithWord(text[at:], key) })
}

// itemBounds bounds the items of an array, or of an object's field "items". It yields nothing for any other value.
func itemBounds(text []byte) iter.Seq[int] {
	if flowStart.Match(text) {
		return flowItemBounds(text)
	}
	return blockItemBounds(text)
}

// linesWhere yields zero, the start of each later line that begins a part, and the end of the text.
func linesWhere(text []byte, begins func(at int) bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		at := 0
		for line := range bytes.Lines(text) {
			if (at == 0 || begins(at)) && !yield(at) {
				return
			}
			at += len(line)
		}
		yield(at)
	}
}

// blockItemBounds follows a YAML list by the indentation of its dashes.
func blockItemBounds(text []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		items, fieldIndent := findBlockItems(skipPreamble(text))
		if !isBlockItem(items) {
			return
		}
		itemIndent := indentation(items)
		at := len(text) - len(items)
		for line := range bytes.Lines(items) {
			isField := !isBlockItem(line) && !isBlankOrComment(line) && indentation(line) <= fieldIndent
			// Far from the end, such a line is a mistake. It stays with its item, so that the parser comes to it.
			if isField && len(text)-at <= maxListFields {
				break
			}
			if isBlockItem(line) && indentation(line) == itemIndent && !yield(at) {
				return
			}
			at += len(line)
		}
		yield(at)
	}
}

// findBlockItems returns a YAML value's text from its first item on, and the indentation of the
// fields around the items. Of an array with only one item, it looks into that item.
func findBlockItems(value []byte) (items []byte, fieldIndent int) {
	if isBlockItem(value) {
		dash := indentation(value)
		if bytes.Contains(value, append([]byte("\n"), value[:dash+1]...)) {
			return value, 0
		}
		fieldIndent = dash + len("- ")
	}
	for line := range bytes.Lines(value) {
		value = value[len(line):]
		field := bytes.TrimLeft(line, " -")
		rest, isKey := bytes.CutPrefix(field, []byte("items:"))
		if isKey && len(line)-len(field) == fieldIndent && isBlankOrComment(rest) {
			return skipPreamble(value), fieldIndent
		}
	}
	return nil, 0
}

// skipPreamble returns a text from its first line that has a part of a value.
func skipPreamble(text []byte) []byte {
	for line := range bytes.Lines(text) {
		if !isBlankOrComment(bytes.TrimPrefix(line, []byte("---"))) && line[0] != '%' {
			break
		}
		text = text[len(line):]
	}
	return text
}

func indentation(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " ")) }

func isBlockItem(line []byte) bool { return startsWithWord(line[indentation(line):], "-") }

func isBlankOrComment(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) == 0 || line[0] == '#'
}

func startsWithWord(text []byte, word string) bool {
	rest, starts := bytes.CutPrefix(text, []byte(word))
	return starts && (len(rest) == 0 || rest[0] <= ' ')
}

// flowValueBounds cuts after each bracket that closes a whole value.
func flowValueBounds(text []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		if !yield(0) {
			return
		}
		for at, depth := range punctuation(text) {
			if depth == 0 && !yield(at+1) {
				return
			}
		}
	}
}

// flowItemBounds cuts before each comma between items. A list that is not closed ends with the text.
func flowItemBounds(text []byte) iter.Seq[int] {
	const keyLength = 32 // with room for the spaces around its colon
	return func(yield func(int) bool) {
		listDepth := 0
		for at, depth := range punctuation(text) {
			switch {
			case listDepth == 0:
				if text[at] == '[' && (depth == 1 || depth == 2 && itemsKey.Match(text[max(0, at-keyLength):at])) {
					listDepth = depth
					if !yield(at + 1) {
						return
					}
				}
			case depth < listDepth:
				yield(at)
				return
			case depth == listDepth && text[at] == ',' && !yield(at):
				return
			}
		}
		if listDepth > 0 {
			yield(len(text))
		}
	}
}

// punctuation yields the offset of each bracket and comma that is outside double quotes and
// comments, and the number of brackets that are open after it.
func punctuation(text []byte) iter.Seq2[int, int] {
	return func(yield func(at, depth int) bool) {
		var quoted, escaped, comment bool
		depth := 0
		for at, char := range text {
			switch {
			case escaped:
				escaped = false
			case comment:
				comment = char != '\n'
			case char == '"':
				quoted = !quoted
			case quoted:
				escaped = char == '\\'
			case char == '#':
				comment = at == 0 || text[at-1] <= ' '
			case char == '[' || char == '{' || char == ']' || char == '}' || char == ',':
				depth += depthChange(char)
				if !yield(at, depth) {
					return
				}
			}
		}
	}
}

func depthChange(char byte) int {
	switch char {
	case '[', '{':
		return 1
	case ']', '}':
		return -1
	}
	return 0
}
