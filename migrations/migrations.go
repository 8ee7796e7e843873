// Package migrations holds Refit's schema as numbered, forward-only SQL files.
// A file that has been released is never edited.
package migrations

import "embed"

// Files are the migrations, applied in the order of their names.
//
//go:embed *.sql
var Files embed.FS
