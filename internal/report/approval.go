package report

import (
	"time"

	"github.com/refit-fleet/refit/internal/check"
	"github.com/refit-fleet/refit/internal/plan"
)

// Approval is what somebody should see before they approve a run.
type Approval struct {
	// Facts has one job for each set of jobs that are alike in their routes and in all that an approval goes by.
	Facts plan.ApprovalFacts
	// Routes describes each of those sets, by the id of that job.
	Routes map[int64]Route
	// Changes are those of the run's plan, and its differences from LastApproved: the last earlier run that was approved, or zero.
	Changes      []Change
	LastApproved int
}

// Route is the way of some clusters, and what their checks have said of it.
type Route struct {
	Clusters []string
	From, To string
	Steps    []string
	// Checked is set once its checks have been asked. Findings are the rows that did not pass.
	Checked  bool
	Findings []check.Row
}

// Change is one difference from what was approved. Actor may be empty.
type Change struct {
	At          time.Time
	Actor, Text string
}
