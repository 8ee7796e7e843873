package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/driver/drivers"
	"github.com/refit-fleet/refit/internal/report"
	"github.com/refit-fleet/refit/internal/sources"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/store"
)

// sourceTimeout bounds all the checks of one source, so that a silent hub does not hide the next.
const sourceTimeout = 45 * time.Second

// checkSources checks each source's hub, permissions and workers. db is nil if there is no usable database.
func checkSources(ctx context.Context, config Config, db *store.Store) []Finding {
	var findings []Finding
	stored, reports, err := readSources(ctx, db)
	if err != nil {
		findings = append(findings, failed("sources", err.Error(), "use the role that the workers use"))
	}
	if db != nil {
		config.Sources.Drivers.Records = db
	}
	resolver := sources.New(config.Sources, stored)
	defer resolver.Close()

	selected, problems := selectSources(ctx, config, resolver)
	findings = append(findings, problems...)
	for _, source := range selected {
		findings = append(findings, checkSource(ctx, config, resolver, source)...)
		i := slices.IndexFunc(reports, func(r report.Source) bool { return r.Name == source.Name() })
		if i >= 0 && config.ExpectWorkers {
			findings = append(findings, judgeWorkers(reports[i]))
		}
	}
	return findings
}

// readSources returns whichever of the two it could read, even with an error.
func readSources(ctx context.Context, db *store.Store) ([]store.Source, []report.Source, error) {
	if db == nil {
		return nil, nil, nil
	}
	stored, storedErr := db.Sources(ctx)
	reports, reportsErr := db.Reports().Sources(ctx)
	return stored, reports, errors.Join(storedErr, reportsErr)
}

// selectSources picks the sources that were named, or else those that a run would
// use. With no kubeconfig at all, a run could use none, so it picks every one.
func selectSources(ctx context.Context, config Config, resolver *sources.Resolver) (selected []store.Source, problems []Finding) {
	all := resolver.All()
	if len(config.Only) > 0 {
		for _, name := range config.Only {
			if !resolver.Has(name) {
				problems = append(problems, failed("source "+name, "there is no such Source", "apply one, or give its file with -f"))
			}
		}
		selected = slices.DeleteFunc(all, func(source store.Source) bool { return !slices.Contains(config.Only, source.Name()) })
		return selected, problems
	}
	kubeconfig := config.Sources.Drivers.Kubeconfig
	noKubeconfig := kubeconfig.Path == "" && config.Sources.Context == "" && len(kubeconfig.Contexts()) == 0
	if noKubeconfig && len(all) > 0 {
		return all, nil
	}
	selected, err := resolver.Choose(ctx, spec.Target{})
	if err != nil {
		return nil, []Finding{failed("sources", err.Error(), "check the kubeconfig and its context, or apply a Source")}
	}
	return selected, nil
}

func checkSource(ctx context.Context, config Config, resolver *sources.Resolver, source store.Source) []Finding {
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	check := "source " + source.Name()
	opened, err := resolver.Connect(ctx, source.Name())
	if err != nil {
		// With a shared database, the source's worker may be elsewhere, and have credentials that this process lacks.
		mustReach := len(config.Only) > 0 || config.EmbeddedDatabase
		return []Finding{judgeConnectError(check, source.Spec, err, mustReach)}
	}
	clusters, listErr := opened.Clusters(ctx)
	findings := []Finding{judgeListing(check, source.Spec, len(clusters), listErr)}
	for _, diagnosis := range config.Sources.Drivers.Diagnose(ctx, source.Spec, clusters) {
		finding := Finding{Check: check + " " + diagnosis.Subject, Result: OK, Detail: diagnosis.Detail, Fix: diagnosis.Fix}
		if diagnosis.Failed {
			finding.Result = Failed
		}
		findings = append(findings, finding)
	}
	if listErr == nil {
		findings = append(findings, checkManagedFields(ctx, check+" versions", source.Spec, opened)...)
	}
	if !source.Spec.HasHub() {
		return findings
	}
	denials, err := config.Sources.Drivers.Denials(ctx, source.Spec, clusters)
	if listErr != nil && len(denials) == 0 {
		// The permissions do not explain the failure, and to call them fine beside it would mislead.
		return findings
	}
	return append(findings, judgePermissions(check+" permissions", source.Spec, denials, err)...)
}

func judgeConnectError(check string, source spec.Source, err error, mustReach bool) Finding {
	detail := err.Error()
	if failure, named := errors.AsType[*sources.Error](err); named {
		detail = failure.Cause.Error() // the check already names the source
	}
	switch {
	case errors.Is(err, drivers.ErrNoCredentials) && mustReach:
		return failed(check, detail, "add the context to the kubeconfig")
	case errors.Is(err, drivers.ErrNoCredentials):
		return warning(check, detail, "add the context to the kubeconfig, or run `refit doctor` where this source's worker runs")
	case errors.Is(err, store.ErrOtherHub):
		return failed(check, detail, "point the context back or, if the hub is meant to be new, delete the source")
	}
	return failed(check, detail, "check the context's address and credentials, and "+bindRoleAdvice(source))
}

func judgeListing(check string, source spec.Source, clusters int, err error) Finding {
	if err != nil && !source.HasHub() {
		return failed(check, err.Error(), "check the Source, and the program or the files from which it lists its clusters")
	}
	if err != nil {
		return failed(check, err.Error(), "check that the hub runs this driver's platform, and "+bindRoleAdvice(source))
	}
	detail := fmt.Sprintf("the %s driver lists %d clusters", source.Driver, clusters)
	if clusters == 0 {
		return warning(check, detail, "check the Source's driver and namespaces")
	}
	return passed(check, detail)
}

func bindRoleAdvice(source spec.Source) string {
	return fmt.Sprintf("bind its user to the role refit-%s in deploy/helm/refit/rbac/%[1]s.yaml", source.Driver)
}

// judgePermissions takes what is denied by the purpose that needs it. The empty purpose is what every run needs.
func judgePermissions(check string, source spec.Source, denials map[string]string, err error) []Finding {
	if err != nil {
		return []Finding{failed(check, err.Error(), "let its user create selfsubjectaccessreviews, as the group system:authenticated usually may")}
	}
	if len(denials) == 0 {
		return []Finding{passed(check, "it has all that the driver can need")}
	}
	var findings []Finding
	for _, purpose := range slices.Sorted(maps.Keys(denials)) {
		if purpose == "" {
			findings = append(findings, failed(check, denials[purpose], bindRoleAdvice(source)))
			continue
		}
		findings = append(findings, warning(check, denials[purpose], "this is only for "+purpose+"; if you need that, "+bindRoleAdvice(source)))
	}
	return findings
}

func judgeWorkers(source report.Source) Finding {
	check := "source " + source.Name + " workers"
	switch {
	case source.Workers == 0:
		return warning(check, "none serves it", "start `refit worker --source "+source.Name+"` where its clusters can be reached")
	case source.Stale:
		return warning(check, "its inventory is stale", "check that a scheduler runs, and see the worker's log")
	case source.Leftovers > 0:
		return warning(check, fmt.Sprintf("%d objects of finished runs are still on the hub", source.Leftovers),
			"the view copied_resources gives each one's reason")
	}
	return passed(check, fmt.Sprintf("%d serving", source.Workers))
}
