package doctor

import (
	"context"

	"github.com/refit-fleet/refit/internal/check/runner"
	"github.com/refit-fleet/refit/internal/endpoint"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/store"
)

// checkChecks names each stored Check that could not run with this list of endpoints. It runs none.
// db is nil if there is no usable database.
func checkChecks(ctx context.Context, db *store.Store, endpoints endpoint.File) []Finding {
	if db == nil {
		return nil
	}
	checks, err := db.Checks(ctx)
	if err != nil {
		return []Finding{failed("checks", err.Error(), "use the role that the workers use")}
	}
	return judgeChecks(checks, endpoints)
}

func judgeChecks(checks []spec.Document[spec.Check], endpoints endpoint.File) (findings []Finding) {
	for _, check := range checks {
		name := "check " + check.Name()
		faults, unverified := runner.Runner{Endpoints: endpoints}.Validate(spec.Set{Checks: []spec.Document[spec.Check]{check}})
		for _, fault := range faults {
			findings = append(findings, failed(name, fault.String(), "correct the Check, or the --endpoints file"))
		}
		for _, fault := range unverified {
			findings = append(findings, warning(name, fault.String(), "give doctor the workers' --endpoints file"))
		}
	}
	return findings
}
