package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/output"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/version"
)

// question is what a verb of versions is asked.
type question struct {
	*catalog.Catalog
	traits catalog.Traits
	// from is the first argument, if the verb has one.
	from version.Version
	args []string
}

func (a *app) versionsCommand() *cobra.Command {
	var files []string
	var name, controlPlane string
	var traits catalog.Traits
	parent := &cobra.Command{
		Use:   "versions",
		Short: "Ask a catalog what is on offer, and how to get there",
		Long: `Ask a catalog what is on offer, and how to get there. The catalog is a Catalog or a
KubermaticConfiguration: from -f, which needs no database, or else the stored one.`,
		Example: `  refit versions list -f catalog.yaml
  refit versions updates 1.32.9 -f kubermatic.yaml --provider aws --condition externalCloudProvider
  refit versions path 1.31.9 1.33`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("give one of list, default, updates, automatic or path")
		},
	}
	verb := func(use, short string, answer func(question) ([]version.Version, error)) *cobra.Command {
		command := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " ")),
			RunE: func(command *cobra.Command, args []string) error {
				asked, err := a.ask(command.Context(), files, name, traits, args)
				if err != nil {
					return err
				}
				versions, err := answer(asked)
				if err != nil {
					return err
				}
				return a.printVersions(versions)
			}}
		fileFlag(command, &files)
		flags := command.Flags()
		flags.StringVar(&name, "catalog", "", "name of the catalog, if there are several")
		flags.StringVar(&traits.Provider, "provider", "", "the cluster's cloud provider")
		flags.StringSliceVar(&traits.Conditions, "condition", nil, "a condition that the cluster is in (repeatable)")
		flags.StringVar(&traits.Platform, "platform", spec.Platforms[0], strings.Join(spec.Platforms, ", "))
		parent.AddCommand(a.printsRows(command))
		return command
	}
	verb("list", "The versions that a new cluster may have", func(q question) ([]version.Version, error) { return q.Offered(q.traits), nil })
	verb("default", "The default version", func(q question) ([]version.Version, error) { return one(q.Default(q.traits)) })
	verb("updates FROM", "The versions that one update may lead to", func(q question) ([]version.Version, error) {
		return q.Updates(q.from, q.traits)
	}).Flags().BoolVar(&traits.AnyProvider, "ignore-incompatibilities", false, "leave the provider incompatibilities out of it")
	verb("automatic FROM", "The version that the automatic rules lead to, if any", func(q question) ([]version.Version, error) {
		if controlPlane != "" {
			return one(q.AutomaticNode(q.from, controlPlane, q.traits))
		}
		return one(q.Automatic(q.from, q.traits))
	}).Flags().StringVar(&controlPlane, "control-plane", "", "answer for nodes, under a control plane of this version")
	verb("path FROM TO", "The shortest legal route to a version or a range", question.path)
	return parent
}

func one(v version.Version, err error) ([]version.Version, error) {
	if !v.Valid() {
		return nil, err
	}
	return []version.Version{v}, err
}

func (q question) path() (path []version.Version, err error) {
	target, err := spec.NewTarget(spec.Target{Version: q.args[1]})
	if err != nil {
		return nil, err
	}
	route := catalog.NewRouter(q.Catalog).Route(target, q.from, q.traits)
	for _, hop := range route.Hops {
		path = append(path, version.Read(hop.Version))
	}
	return path, route.Blocked
}

func (a *app) ask(ctx context.Context, files []string, name string, traits catalog.Traits, args []string) (asked question, err error) {
	asked = question{traits: traits, args: args}
	if !slices.Contains(spec.Platforms, traits.Platform) {
		return asked, usagef("--platform %q: use one of %s", traits.Platform, strings.Join(spec.Platforms, ", "))
	}
	if len(args) > 0 {
		if asked.from, err = version.Parse(args[0]); err != nil {
			return asked, usagef("%w", err)
		}
	}
	var given spec.Set
	if len(files) > 0 {
		given, err = a.readDocuments(files)
	} else {
		given, err = a.withStored(ctx, given)
	}
	if err != nil {
		return asked, err
	}
	if len(given.Catalogs) == 0 {
		return asked, usagef("there is no catalog: give a Catalog or a KubermaticConfiguration with -f, or apply one")
	}
	if asked.Catalog, err = chooseCatalog(spec.Target{Track: spec.TrackDefault, Catalog: name}, given.Catalogs, false); err == nil {
		asked.traits.Distribution = asked.DistributionFor(asked.from)
	}
	return asked, err
}

// chooseCatalog binds a target that came from flags.
func chooseCatalog(target spec.Target, catalogs []spec.Document[spec.Catalog], optional bool) (*catalog.Catalog, error) {
	bound, err := spec.BindCatalog(target, spec.Origin{}, catalogs, optional)
	return catalog.New(bound), asFlags(err)
}

func (a *app) printVersions(versions []version.Version) error {
	texts := make([]string, len(versions))
	for i, v := range versions {
		texts[i] = v.String()
	}
	if a.format.Structured() {
		return output.List(a.stdout, a.format, texts)
	}
	return printAll(a, []string{"version"}, nil, texts, func(text string) []any { return []any{text} })
}

// withStored adds the stored catalogs and releases, if there is a database, that the given ones do not replace.
func (a *app) withStored(ctx context.Context, given spec.Set) (spec.Set, error) {
	if !a.hasDatabase() {
		return given, nil
	}
	db, err := a.openStore(ctx)
	if err != nil {
		return given, err
	}
	catalogs, catalogsErr := db.Catalogs(ctx)
	releases, err := db.Releases(ctx)
	given.Catalogs, given.Releases = spec.Overlay(catalogs, given.Catalogs), spec.Overlay(releases, given.Releases)
	return given, cmp.Or(catalogsErr, err)
}
