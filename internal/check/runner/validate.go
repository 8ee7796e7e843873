package runner

import (
	"errors"

	"github.com/refit-fleet/refit/internal/endpoint"
	"github.com/refit-fleet/refit/internal/spec"
)

// Parse is spec.Parse and Validate together, so that a large file is judged before it is kept.
// It returns Validate's warnings beside the documents.
func (r Runner) Parse(files ...spec.File) (set spec.Set, unverified spec.Faults, err error) {
	set, err = spec.ParseWith(func(document spec.Set) spec.Faults {
		faults, warnings := r.Validate(document)
		if !unverified.Full() {
			unverified = append(unverified, warnings...)
		}
		return faults
	}, files...)
	return set, unverified, err
}

// Validate judges what spec.Parse leaves out: the queries, expressions, paths and endpoint names
// in some documents. It sends nothing and reads no secret. With no endpoints file it cannot judge an
// endpoint's name, and gives a warning that says so.
func (r Runner) Validate(set spec.Set) (faults, warnings spec.Faults) {
	add := func(origin spec.Origin, field fieldResult) {
		switch {
		case errors.Is(field.err, endpoint.ErrNoFile):
			warnings = append(warnings, origin.Fault(field.path, "was not verified, because %v", endpoint.ErrNoFile))
		case field.err != nil:
			faults = append(faults, origin.Fault(field.path, "%v", field.err))
		}
	}
	for _, document := range set.Checks {
		for _, field := range r.validateFields(document.Spec) {
			add(document.Origin, field)
		}
	}
	for _, document := range set.Notifiers {
		add(document.Origin, fieldResult{"spec.endpoint", r.validateEndpoint(document.Spec.Endpoint)})
	}
	return faults, warnings
}

// fieldResult is what is wrong with one field. Its error is nil if nothing is.
type fieldResult struct {
	path string
	err  error
}

func (r Runner) validateFields(c spec.Check) []fieldResult {
	switch {
	case c.Prometheus != nil:
		results := []fieldResult{
			{"spec.prometheus.endpoint", r.validateEndpoint(c.Prometheus.Endpoint)},
			{"spec.prometheus.query", validateQuery(c.Prometheus.Query, c.Prometheus.Empty)},
		}
		if c.Prometheus.Alive != "" {
			results = append(results, fieldResult{"spec.prometheus.alive", validateQuery(c.Prometheus.Alive, true)})
		}
		return results
	case c.HTTP != nil:
		return []fieldResult{
			{"spec.http.endpoint", r.validateEndpoint(c.HTTP.Endpoint)},
			{"spec.http.path", endpoint.ValidatePath(c.HTTP.Path)},
		}
	case c.Objects != nil:
		_, err := compileExpression(c.Objects.CEL)
		return []fieldResult{{"spec.objects.cel", err}}
	}
	return nil
}

func (r Runner) validateEndpoint(name string) error {
	found, err := r.Endpoints.Find(name)
	if err != nil {
		return err
	}
	return found.RequireHTTP()
}
