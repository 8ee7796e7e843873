package spec

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
)

// Origin knows where each field of a document was written. It keeps a hash of each path,
// because the paths would take more memory than the document.
type Origin struct {
	file string
	// lines is sorted by hash.
	lines []fieldLine
}

type fieldLine struct {
	hash uint64
	line int
}

var pathSeed = maphash.MakeSeed()

func byHash(a, b fieldLine) int { return cmp.Compare(a.hash, b.hash) }

func (d *decoder) origin() Origin {
	lines := make([]fieldLine, 0, len(d.lines))
	for path, line := range d.lines {
		lines = append(lines, fieldLine{hash: maphash.String(pathSeed, path), line: line})
	}
	slices.SortFunc(lines, byHash)
	return Origin{file: d.file, lines: lines}
}

// Fault places a message at a field or, if that was left out, at the nearest
// field around it.
func (o Origin) Fault(field, format string, args ...any) Fault {
	return o.place(field).fault(field, fmt.Sprintf(format, args...))
}

func (o Origin) place(field string) place {
	return place{file: o.file, line: nearestLine(field, o.lineOf)}
}

func (o Origin) lineOf(path string) int {
	i, found := slices.BinarySearchFunc(o.lines, fieldLine{hash: maphash.String(pathSeed, path)}, byHash)
	if !found {
		return 0
	}
	return o.lines[i].line
}

// Fault is Origin.Fault for the document that is being read.
func (d *decoder) Fault(field, format string, args ...any) Fault {
	return d.place(field).fault(field, fmt.Sprintf(format, args...))
}

func (d *decoder) place(field string) place {
	return place{file: d.file, line: nearestLine(field, func(path string) int { return d.lines[path] })}
}

// nearestLine is the line of a field, or of the nearest one around it. lineOf is zero for a field that was not written.
func nearestLine(field string, lineOf func(path string) int) int {
	for lineOf(field) == 0 && field != "" {
		field = field[:max(0, strings.LastIndexAny(field, ".["))]
	}
	return lineOf(field)
}

type place struct {
	file string
	line int
}

func (p place) fault(field, message string) Fault {
	return Fault{File: p.file, Line: p.line, Field: field, Message: shortened(message, maxMessage)}
}
