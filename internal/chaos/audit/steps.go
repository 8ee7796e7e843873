package audit

import (
	"slices"
	"strconv"
	"strings"
)

// matches reports whether a row of step_history describes the step, ignoring its time.
func (s *step) matches(row stepRow) bool {
	if s.policy != "" {
		return row.Cluster == s.cluster && strings.HasSuffix(row.Step, "/"+s.policy)
	}
	return row.Cluster == s.cluster && strings.HasSuffix(row.Step, " to "+s.version) && strings.HasPrefix(row.Step, "control plane") == s.isControlPlane()
}

// matchHistory pairs each step on the hub with the latest row that passed the gate before it.
func (c *checker) matchHistory() {
	for _, step := range c.hub.steps {
		for _, row := range c.steps {
			if step.matches(row) && !step.writtenAt().Before(row.Started) && step.writtenAt().Before(row.Finished.Add(maxLag)) {
				step.rollout = row.Rollout
			}
		}
		c.require(step.rollout != "", "history", "%s is not in step_history at that time", step)
	}
	for _, row := range c.steps {
		c.require(row.Outcome != "open", "history", "%s on %s never ended", row.Step, row.Cluster)
		c.require(row.Outcome != "done" || slices.ContainsFunc(c.hub.steps, func(s *step) bool { return s.matches(row) }),
			"history", "%s on %s is done, and the hub never saw it", row.Step, row.Cluster)
	}
}

// checkLimits checks a step against those that were still running when it began.
func (c *checker) checkLimits(next *step, earlier []*step) {
	rollout := c.rollouts[next.rollout]
	// Both counts include the step itself.
	inRollout := 1
	enforcing := 1
	for _, other := range earlier {
		c.require(other.cluster != next.cluster || other.to < next.from || other.to == next.from && other.rollout == next.rollout,
			"one-holder", "%s began during %s", next, other)
		if other.to <= next.from {
			continue
		}
		if other.rollout == next.rollout {
			inRollout++
		}
		if other.policy != "" {
			enforcing++
		}
		label := rollout.Spread
		c.require(label == "" || c.rollouts[other.rollout].Spread != label || c.hub.labels[other.cluster][label] != c.hub.labels[next.cluster][label],
			"limits", "%s and %s share their %s", next, other, label)
	}
	c.require(next.rollout == "" || inRollout <= rollout.Concurrency, "limits", "%s made %d under way in %s", next, inRollout, next.rollout)
	c.require(next.policy == "" || enforcing <= c.PolicyLimit, "limits", "%s made %d under way on the source", next, enforcing)
}

// wasCompliant reports whether a cluster had met a policy before the change with this index.
func (c *checker) wasCompliant(cluster, policy string, before int) bool {
	at := c.hub.compliant[clusterKey{cluster, policy}]
	return at > 0 && at < before
}

// checkOrder checks that a step came after the earlier policies, the canary, the
// control plane and the before actions.
func (c *checker) checkOrder(next *step, earlier []*step) {
	rollout := c.rollouts[next.rollout]
	for i, policy := range rollout.Policies {
		c.require(i >= slices.Index(rollout.Policies, next.policy) || c.wasCompliant(next.cluster, policy, next.from), "order", "%s came before %s was met", next, policy)
		c.require(rollout.Canary == "" || next.cluster == rollout.Canary || c.wasCompliant(rollout.Canary, policy, next.from), "order", "%s came before its canary", next)
	}
	if next.unit != "" && !next.isControlPlane() {
		c.require(slices.ContainsFunc(earlier, func(s *step) bool {
			return s.cluster == next.cluster && s.isControlPlane() && s.version == next.version
		}),
			"order", "%s came before its control plane", next)
	}
	addedAt := c.hub.labelAddedAt[clusterKey{next.cluster, next.rollout + Before}]
	c.require(next.rollout == "" || len(addedAt) > 0 && !addedAt[0].After(next.at), "order", "%s came before its before actions", next)
}

// checkCalendar checks that a step began in a window, and not in a freeze, in a pause
// or after an abort or a skip.
func (c *checker) checkCalendar(next *step) {
	labels := c.hub.labels[next.cluster]
	rollout := c.rollouts[next.rollout]
	latest := next.writtenAt()
	earliest := latest.Add(-maxLag)
	c.require(!c.Closed(labels, earliest) || !c.Closed(labels, latest), "hours", "%s is out of hours", next)
	// A step that passed the gate just before a command may be written just after it.
	for _, row := range c.steps {
		if row.Rollout == next.rollout && next.matches(row) {
			c.require(rollout.AbortedAt.IsZero() || row.Started.Before(rollout.AbortedAt), "hours", "%s passed the gate after the abort", next)
			c.require(!row.Started.After(rollout.PausedAt) || !row.Started.Before(rollout.ResumedAt), "hours", "%s passed the gate during the pause", next)
			c.require(next.cluster != rollout.Skipped || row.Started.Before(rollout.SkippedAt), "steering", "%s passed the gate after the skip", next)
		}
	}
}

// checkStage checks that a step outside the first stage came after that stage and its soak.
func (c *checker) checkStage(next *step) {
	rollout := c.rollouts[next.rollout]
	if slices.Contains(rollout.FirstStage, next.cluster) {
		return
	}
	for _, cluster := range rollout.FirstStage {
		steps := c.stepsOf(rollout.Name, cluster)
		if len(steps) == 0 || steps[len(steps)-1].to > next.from {
			c.require(false, "stages", "%s came before %s had finished", next, cluster)
			continue
		}
		soaked := next.writtenAt().Sub(steps[len(steps)-1].endedAt)
		c.require(soaked >= rollout.Soak-maxLag, "stages", "%s came when %s had soaked for %s of %s", next, cluster, soaked, rollout.Soak)
	}
}

func minor(version string) int {
	number, _ := strconv.Atoi(strings.Split(version+".", ".")[1]) // anything else is minor 0, and so a violation
	return number
}

// checkVersions checks that each control plane and pool went up one minor at a time.
func (c *checker) checkVersions() {
	for unit, asked := range c.hub.versions {
		for i := 1; i < len(asked); i++ {
			c.require(minor(asked[i]) == minor(asked[i-1])+1, "versions", "%s went from %s to %s", unit.name, asked[i-1], asked[i])
		}
	}
}
