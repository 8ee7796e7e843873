package spec

import (
	"cmp"
	"slices"
	"strings"
)

// BindSources names the sources that a rollout runs on: those that it lists, or
// else the only one that takes its target. Its error is Faults.
func BindSources(rollout Document[Rollout], sources []Document[Source]) ([]string, error) {
	target := rollout.Spec.Target
	var known, suitable []string
	for _, source := range sources {
		known = append(known, source.Name())
		if source.Spec.Takes(target) {
			suitable = append(suitable, source.Name())
		}
	}
	var faults Faults
	fail := func(path, format string, args ...any) {
		faults = append(faults, rollout.Origin.Fault(path, format, args...))
	}
	drivers := strings.Join(target.Drivers(), " or ")
	for i, name := range rollout.Spec.Sources {
		switch {
		case !slices.Contains(known, name):
			fail(index("spec.sources", i), "there is no Source %q; there are: %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		case !slices.Contains(suitable, name):
			fail(index("spec.sources", i), "Source %q cannot take this target, which needs driver %s", name, drivers)
		}
	}
	if len(rollout.Spec.Sources) > 0 {
		return rollout.Spec.Sources, faults.Err()
	}
	if len(suitable) == 0 {
		fail("spec.target", "no Source takes this target: add one with driver %s", drivers)
	} else if len(suitable) > 1 {
		fail("spec.sources", "is required, or --source, because several Sources take this target: %s", strings.Join(suitable, ", "))
	}
	return suitable, faults.Err()
}

// BindCatalog picks the catalog that a target uses: the one that it names, or
// else the only one. It is nil if there is none and none is needed; optional says
// that the sources have their own. Its error is Faults.
func BindCatalog(target Target, origin Origin, catalogs []Document[Catalog], optional bool) (bound *Document[Catalog], err error) {
	usesCatalog := target.IsVersion() || target.Release != ""
	useOnlyOne := target.Catalog == "" && len(catalogs) == 1
	var known []string
	for i, catalog := range catalogs {
		known = append(known, catalog.Name())
		if usesCatalog && (useOnlyOne || catalog.Name() == target.Catalog) {
			bound = &catalogs[i]
		}
	}
	names := strings.Join(known, ", ")
	_, exact := target.Exact()
	switch {
	case bound != nil:
		return bound, nil
	case target.Catalog != "":
		return nil, Faults{origin.Fault("spec.target.catalog", "there is no Catalog %q; there are: [%s]", target.Catalog, names)}
	case optional || !target.IsVersion():
		// The target can be resolved without one.
	case len(catalogs) > 1:
		return nil, Faults{origin.Fault("spec.target.catalog", "is required, because there are several Catalogs: %s", names)}
	case !exact:
		return nil, Faults{origin.Fault("spec.target", "%s needs a Catalog to choose from: apply one, or give an exact version such as 1.33.4", target)}
	}
	return nil, nil
}

// SourcesHaveCatalogs reports whether each of the named sources has a catalog of its own.
func SourcesHaveCatalogs(names []string, sources []Document[Source]) bool {
	return !slices.ContainsFunc(sources, func(source Document[Source]) bool {
		info, _ := lookupDriver(source.Spec.Driver)
		return slices.Contains(names, source.Name()) && !info.HasCatalog
	})
}
