package spec

import "slices"

// The drivers.
const (
	DriverOCM  = "ocm"
	DriverCAPI = "capi"
)

// Drivers lists the drivers that a Source may name.
var Drivers = []string{DriverOCM, DriverCAPI}

var unsupportedDrivers = []string{"kkp", "giantswarm", "command"}

// Source is one place where clusters are listed, and the driver that upgrades them.
type Source struct {
	Driver     string   `json:"driver"`
	Context    string   `json:"context,omitempty"`
	Namespaces []string `json:"namespaces,omitempty"`
	// MaxConcurrency limits its jobs under way across all runs.
	MaxConcurrency *int `json:"maxConcurrency,omitempty"`
}

// Takes reports whether the source's driver can move clusters to target.
func (s Source) Takes(target Target) bool {
	return slices.Contains(target.Drivers(), s.Driver)
}

func (s *Source) check(d *decoder) {
	if slices.Contains(unsupportedDrivers, s.Driver) {
		d.fail("spec.driver", "%s %s", s.Driver, unsupportedMessage)
	}
	d.oneOf("spec.driver", s.Driver, Drivers...)
	if s.MaxConcurrency != nil && *s.MaxConcurrency < 1 {
		d.fail("spec.maxConcurrency", "must be at least 1")
	}
	d.each("spec.namespaces", s.Namespaces, d.name)
}
