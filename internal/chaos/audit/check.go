package audit

import (
	"fmt"
	"slices"
	"time"
)

// maxLag is how late the recorder may learn of a write on a busy machine.
const maxLag = 2500 * time.Millisecond

// Evidence is what was recorded of a chaos run. Only History comes from Refit.
type Evidence struct {
	History
	// Changes are the writes to the hub, in order.
	Changes []Change
	// Commits are those that Refit pushed, oldest first.
	Commits []Commit
	// Passes are the times that the Check's service let a cluster go on.
	Passes []Pass
	// Messages are the notifications that the receiver accepted.
	Messages []Message
}

// Violation is one case of a broken guarantee.
type Violation struct {
	// Rule is the short name of the guarantee, such as limits or ledger.
	Rule string
	// Detail says what happened.
	Detail string
}

// checker collects the violations of one audit.
type checker struct {
	Workload
	Evidence
	hub        *hub
	rollouts   map[string]Rollout
	violations []Violation
}

// Check compares the workload with the evidence. It returns the violations, and the
// number of steps that the hub saw.
func Check(workload Workload, evidence Evidence) (violations []Violation, steps int) {
	c := &checker{Workload: workload, Evidence: evidence, rollouts: map[string]Rollout{}}
	var policies []string
	for _, rollout := range workload.Rollouts {
		c.rollouts[rollout.Name] = *rollout
		policies = append(policies, rollout.Policies...)
	}
	c.hub = replay(evidence.Changes, policies)
	c.matchCommits()
	c.matchHistory()
	for i, step := range c.hub.steps {
		c.checkLimits(step, c.hub.steps[:i])
		c.checkRule(step, c.hub.steps[:i])
		c.checkOrder(step, c.hub.steps[:i])
		c.checkStage(step)
		c.checkCalendar(step)
		c.checkPassed(step)
		c.checkCommitted(step)
	}
	c.checkVersions()
	for _, rollout := range workload.Rollouts {
		c.checkRun(*rollout)
		c.checkHarm(*rollout)
	}
	for _, job := range c.jobs {
		c.checkJob(job)
	}
	c.checkLedger()
	c.checkNotifications()
	return c.violations, len(c.hub.steps)
}

// require records a violation of a rule unless holds is true.
func (c *checker) require(holds bool, rule, format string, args ...any) {
	if !holds {
		c.violations = append(c.violations, Violation{rule, fmt.Sprintf(format, args...)})
	}
}

// stepsOf lists, in order, the steps that the hub saw of one job.
func (c *checker) stepsOf(rollout, cluster string) []*step {
	return slices.DeleteFunc(slices.Clone(c.hub.steps), func(s *step) bool { return s.rollout != rollout || s.cluster != cluster })
}
