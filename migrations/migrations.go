// Package migrations holds the schema as numbered, forward-only SQL. A released
// file is never edited.
package migrations

import (
	"embed"
	"io/fs"
)

// Files are the migrations.
//
//go:embed *.sql
var Files embed.FS

// Names lists the files in the order in which they are applied. A schema's version is how many it has.
func Names() []string {
	names, _ := fs.Glob(Files, "*.sql") // the pattern is well formed
	return names
}
