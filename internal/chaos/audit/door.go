package audit

import (
	"slices"
	"time"
)

// Pass is one answer of the Check's service that let a job go on.
type Pass struct {
	// Rollout and Cluster name the job.
	Rollout, Cluster string
	// At is when the service answered.
	At time.Time
}

// checkRule checks a step against the Rule's spread. It does not look at the step's
// rollout, because the Rule binds every job.
func (c *checker) checkRule(next *step, earlier []*step) {
	value, isBound := c.hub.labels[next.cluster][c.RuleSpread]
	if !isBound {
		return
	}
	for _, other := range earlier {
		overlaps := other.to > next.from
		c.require(!overlaps || c.hub.labels[other.cluster][c.RuleSpread] != value,
			"one-door", "%s and %s share their %s, which the Rule forbids", next, other, c.RuleSpread)
	}
}

// checkPassed checks that a cluster which the Check selects took a step only after its job had passed.
func (c *checker) checkPassed(next *step) {
	if _, isChecked := c.hub.labels[next.cluster][c.CheckedLabel]; !isChecked {
		return
	}
	passed := slices.ContainsFunc(c.Passes, func(pass Pass) bool {
		return pass.Rollout == next.rollout && pass.Cluster == next.cluster && pass.At.Before(next.writtenAt())
	})
	c.require(passed, "checks", "%s came before its Check had passed", next)
}
