// Package output prints rows as a table, JSON, YAML or CSV, as they arrive.
package output

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Format is a way to print rows. It is a flag value.
type Format string

// The formats.
const (
	Table Format = "table"
	JSON  Format = "json"
	YAML  Format = "yaml"
	CSV   Format = "csv"
)

// Formats lists the formats by name.
var Formats = []string{string(Table), string(JSON), string(YAML), string(CSV)}

// Set implements pflag.Value.
func (f *Format) Set(name string) error {
	if !slices.Contains(Formats, name) {
		return fmt.Errorf("use one of %s", strings.Join(Formats, ", "))
	}
	*f = Format(name)
	return nil
}

func (f *Format) String() string { return string(*f) }

// Type implements pflag.Value.
func (*Format) Type() string { return "format" }

// Structured reports whether the format can hold nested values.
func (f *Format) Structured() bool { return *f == JSON || *f == YAML }

// Rows takes the names of the columns, then each row.
type Rows interface {
	Columns(names ...string) error
	Row(values ...any) error
}

type printer interface {
	Rows
	end() error
}

// Print prints what fill gives it. A table shows only the brief columns, if any are named.
func Print(w io.Writer, format Format, brief []string, fill func(Rows) error) error {
	buffer := bufio.NewWriter(w)
	var rows printer
	switch format {
	case JSON, YAML:
		rows = &objectPrinter{list: list{w: buffer, format: format}}
	case CSV:
		rows = newCSVPrinter(buffer)
	default:
		rows = newTablePrinter(buffer, brief)
	}
	if err := fill(rows); err != nil {
		// Left unclosed, a partial result cannot be taken for a whole one.
		return errors.Join(err, buffer.Flush())
	}
	return errors.Join(rows.end(), buffer.Flush())
}

// List prints values as one JSON or YAML array.
func List[T any](w io.Writer, format Format, values []T) error {
	items := list{w: w, format: format}
	for _, value := range values {
		if err := items.add(value); err != nil {
			return err
		}
	}
	return items.end()
}
