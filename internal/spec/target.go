package spec

import (
	"cmp"
	"strings"
)

// The ways to enforce a policy.
const (
	EnforceCopy     = "Copy"
	EnforceOverride = "Override"
)

// Target is where a rollout takes its clusters.
type Target struct {
	Policies []string `json:"policies,omitempty"`
	Enforce  string   `json:"enforce,omitempty"`
	// TALMRules treats a policy with no status as non-compliant, and passes over
	// one that is already set to enforce.
	TALMRules bool `json:"talmRules,omitempty"`
}

func (Target) unsupported() []string {
	return []string{"version", "catalog", "track", "release", "manifestWorks"}
}

// IsZero reports whether no target is given.
func (t Target) IsZero() bool { return len(t.Policies) == 0 }

// Drivers lists the drivers that can move a cluster to the target.
func (t Target) Drivers() []string { return []string{DriverOCM} }

func (t Target) String() string { return "policies " + strings.Join(t.Policies, ", ") }

// NewTarget checks a target that did not come from a file, and fills in its
// defaults. Its error is Faults.
func NewTarget(target Target) (Target, error) {
	d := newDecoder("")
	target.check(d, "target")
	return target, d.faults.Err()
}

func (t *Target) check(d *decoder, path string) {
	if t.IsZero() {
		d.require(path, "must name policies")
		return
	}
	d.each(path+".policies", t.Policies, d.policyName)
	t.Enforce = cmp.Or(t.Enforce, EnforceCopy)
	d.oneOf(path+".enforce", t.Enforce, EnforceCopy, EnforceOverride)
}

// require reports something missing, unless a fault inside path explains it.
func (d *decoder) require(path, message string) {
	for failed := range d.failed {
		if strings.HasPrefix(failed, path+".") {
			return
		}
	}
	d.fail(path, "%s", message)
}
