package spec

import (
	"fmt"
	"strings"
)

// Fault is one thing wrong with a document, and where it is.
type Fault struct {
	// File is empty for a document that did not come from a file.
	File string `json:"file,omitempty"`
	// Line counts from 1, and is zero if it is not known.
	Line int `json:"line,omitempty"`
	// Field is a path such as spec.stages[0].name. It is empty for a fault of the whole file.
	Field string `json:"field,omitempty"`
	// Message says what is wrong.
	Message string `json:"message"`
}

// String has the form FILE:LINE: FIELD: MESSAGE, without the parts that are not known.
func (f Fault) String() string {
	var parts []string
	switch {
	case f.File != "" && f.Line > 0:
		parts = append(parts, fmt.Sprintf("%s:%d", f.File, f.Line))
	case f.File != "":
		parts = append(parts, f.File)
	}
	if f.Field != "" {
		parts = append(parts, f.Field)
	}
	return strings.Join(append(parts, f.Message), ": ")
}

// Faults is the error for invalid documents: everything wrong with them at once.
type Faults []Fault

const (
	maxFaultsShown = 100
	// maxFaults is how many are looked for. A file of nothing but faults would cost more for them than for its text.
	maxFaults = 1000
	// maxMessage limits a message, which may quote a value of any length.
	maxMessage = 2000
)

// shortened takes the middle out of a text that is longer than limit.
func shortened(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit/2]+"..."+text[len(text)-limit/2:], "")
}

// Full reports whether there are so many faults that a reader should look for no more.
func (f Faults) Full() bool { return len(f) >= maxFaults }

// Error gives one fault on each line.
func (f Faults) Error() string {
	var lines []string
	for _, fault := range f[:min(len(f), maxFaultsShown)] {
		lines = append(lines, fault.String())
	}
	if f.Full() {
		lines = append(lines, "and many more")
	} else if len(f) > maxFaultsShown {
		lines = append(lines, fmt.Sprintf("and %d more", len(f)-maxFaultsShown))
	}
	return strings.Join(lines, "\n")
}

// Err is f as an error, or nil if there is no fault.
func (f Faults) Err() error {
	if len(f) == 0 {
		return nil
	}
	return f
}
