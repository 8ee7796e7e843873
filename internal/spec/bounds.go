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
	// itemsKey matches a text that ends with the key of a list's items.
	itemsKey = regexp.MustCompile(`[\s{,"]items"?\s*:\s*\z`)
)

// documentBounds bounds the documents of a YAML stream.
func documentBounds(text []byte) iter.Seq[int] {
	return linesWhere(text, func(line, previous []byte) bool {
		followsDirective := bytes.HasPrefix(previous, []byte("%"))
		return startsWithWord(line, "---") && !followsDirective
	})
}

// valueBounds bounds the outputs that were joined with no --- between them.
func valueBounds(text []byte) iter.Seq[int] {
	if flowStart.Match(text) {
		return flowValueBounds(text)
	}
	first := len(text) - len(skipPreamble(text))
	beginsEach := startsWithWord(text[first:], "apiVersion:")
	return func(yield func(int) bool) {
		for at := range linesWhere(text, func(line, _ []byte) bool { return beginsEach && startsWithWord(line, "apiVersion:") }) {
			if (at == 0 || at > first) && !yield(at) {
				return
			}
		}
	}
}

// itemBounds bounds the items of an array, or of an object's field "items". It yields nothing for any other value.
func itemBounds(text []byte) iter.Seq[int] {
	if flowStart.Match(text) {
		return flowItemBounds(text)
	}
	return blockItemBounds(text)
}

// linesWhere yields zero, the start of each line that begins a part, and the end of the text.
func linesWhere(text []byte, begins func(line, previous []byte) bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		var previous []byte
		at := 0
		for line := range bytes.Lines(text) {
			if (at == 0 || begins(line, previous)) && !yield(at) {
				return
			}
			at += len(line)
			previous = line
		}
		yield(at)
	}
}

// blockItemBounds follows a YAML list by the indentation of its dashes.
func blockItemBounds(text []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		items := skipPreamble(text)
		if !isBlockItem(items) {
			items = afterItemsKey(items)
		}
		if !isBlockItem(items) {
			return
		}
		at := len(text) - len(items)
		for line := range bytes.Lines(items) {
			isItem := isBlockItem(line)
			// A badly indented line stays with its item, so that the parser comes to it.
			if !isItem && line[0] > ' ' && line[0] != '#' {
				break
			}
			if isItem && indentation(line) == indentation(items) && !yield(at) {
				return
			}
			at += len(line)
		}
		yield(at)
	}
}

// afterItemsKey returns a YAML object's text from the value of its field "items" on; nil if it has none.
func afterItemsKey(text []byte) []byte {
	for line := range bytes.Lines(text) {
		text = text[len(line):]
		if rest, isKey := bytes.CutPrefix(line, []byte("items:")); isKey && isBlankOrComment(rest) {
			return skipPreamble(text)
		}
	}
	return nil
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
