package plan

import (
	"fmt"

	"github.com/refit-fleet/refit/internal/spec"
)

// Warnings are what a plan's rows do not make plain.
func Warnings(rollout spec.Rollout, layout Layout) (warnings []string) {
	for _, dependency := range rollout.DependsOn {
		warnings = append(warnings, "it starts only once rollout "+dependency.Name+" has ended well")
	}
	for _, entry := range layout.Entries {
		switch {
		case layout.Stages[entry.Stage].Name != CanaryStage:
		case entry.State.Final() || entry.NotReady:
			warnings = append(warnings, fmt.Sprintf("canary %s would end the run unless this changes: %s", entry.ID(), entry.Reason))
		case !entry.Drifted:
			warnings = append(warnings, fmt.Sprintf("canary %s is at the target already, so it passes without trying anything", entry.ID()))
		}
	}
	return warnings
}
