package main

import (
	"cmp"
	"encoding/json"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/migrations"
)

// stamped is the version that make dist gives a binary.
var stamped string

func buildInfo() (module, commit string) {
	info, known := debug.ReadBuildInfo()
	if !known {
		return "", ""
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			commit = setting.Value
		}
	}
	return info.Main.Version, commit
}

func release() string {
	module, _ := buildInfo()
	return cmp.Or(stamped, module, "(devel)")
}

func (a *app) versionCommand() *cobra.Command {
	return a.printsRows(&cobra.Command{
		Use:     "version",
		Short:   "Say which Refit this is, and which schema it needs",
		Example: "  refit version -o json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, commit := buildInfo()
			row := []any{release(), orNil(commit), len(migrations.Names()), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return printAll(a, []string{"version", "commit", "schema", "go", "platform"}, []string{"version", "schema", "go", "platform"},
				[][]any{row}, func(row []any) []any { return row })
		},
	})
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "schema [KIND]",
		Short:     "Print the JSON Schema of one kind of document, or of all, for an editor",
		Example:   "  refit schema > refit.schema.json",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: lowerCase(spec.OwnKinds),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			var kind string
			if len(args) > 0 {
				if kind, err = kindOf(args[0], spec.OwnKinds...); err != nil {
					return err
				}
			}
			encoder := json.NewEncoder(a.stdout)
			encoder.SetIndent("", "  ")
			return encoder.Encode(spec.Schema(kind))
		},
	}
}
