package audit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// lag is how late the witness may hear of a write on a busy machine.
const lag = 2500 * time.Millisecond

// The labels that every rollout's actions add, after its name.
const (
	Before    = ".before"
	After     = ".after"
	OnFailure = ".failure"
)

// Order is what was asked of Refit.
type Order struct {
	Rollouts []Rollout
	// PolicyLimit is how many clusters may be enforcing at once, in all runs.
	PolicyLimit int
	// Closed reports whether no step may start at a time on a cluster with these labels.
	Closed func(labels map[string]string, at time.Time) bool
}

// Rollout is one of a document or a request. It has policies of its own, or a version.
type Rollout struct {
	Name        string
	Clusters    []string
	Policies    []string
	Version     string
	Canary      string
	Concurrency int
	// Spread is a label, of whose values each may have one cluster under way.
	Spread string
	// Overtaken is set if another rollout may take its clusters past its version.
	Overtaken bool
	// AbortedAt and PausedAt are when those commands returned, and ResumedAt when that one began.
	AbortedAt, PausedAt, ResumedAt time.Time
}

// Violation is a broken promise.
type Violation struct{ Rule, Detail string }

type trial struct {
	Order
	Record
	hub      *hub
	rollouts map[string]Rollout
	found    []Violation
}

// Judge returns the violations, and the number of steps that the hub saw.
func Judge(order Order, changes []Change, record Record) (violations []Violation, steps int) {
	t := &trial{Order: order, Record: record, rollouts: map[string]Rollout{}}
	var policies []string
	for _, rollout := range order.Rollouts {
		t.rollouts[rollout.Name], policies = rollout, append(policies, rollout.Policies...)
	}
	t.hub = replay(changes, policies)
	t.matchHistory()
	for i, step := range t.hub.steps {
		t.checkLimits(step, t.hub.steps[:i])
		t.checkOrder(step, t.hub.steps[:i])
		t.checkHours(step)
	}
	t.checkVersions()
	for _, rollout := range order.Rollouts {
		t.checkRun(rollout)
	}
	for _, job := range t.jobs {
		t.checkJob(job)
	}
	t.checkLedger()
	return t.found, len(t.hub.steps)
}

func (t *trial) unless(holds bool, rule, format string, args ...any) {
	if !holds {
		t.found = append(t.found, Violation{rule, fmt.Sprintf(format, args...)})
	}
}

func (s *step) is(row stepRow) bool {
	if s.policy != "" {
		return row.Cluster == s.cluster && strings.HasSuffix(row.Step, "/"+s.policy)
	}
	return row.Cluster == s.cluster && strings.HasSuffix(row.Step, " to "+s.version) && strings.HasPrefix(row.Step, "control plane") == s.isControlPlane()
}

// matchHistory pairs each step on the hub with the latest row that passed the gate before it.
func (t *trial) matchHistory() {
	for _, step := range t.hub.steps {
		for _, row := range t.steps {
			if step.is(row) && !step.at.Before(row.Started) && step.at.Before(row.Finished.Add(lag)) {
				step.rollout = row.Rollout
			}
		}
		t.unless(step.rollout != "", "history", "%s is not in step_history at that time", step)
	}
	for _, row := range t.steps {
		t.unless(row.Outcome != "open", "history", "%s on %s never ended", row.Step, row.Cluster)
		t.unless(row.Outcome != "done" || slices.ContainsFunc(t.hub.steps, func(s *step) bool { return s.is(row) }),
			"history", "%s on %s is done, and the hub never saw it", row.Step, row.Cluster)
	}
}

func (t *trial) checkLimits(next *step, earlier []*step) {
	rollout, own, enforcing := t.rollouts[next.rollout], 1, 1
	for _, other := range earlier {
		t.unless(other.cluster != next.cluster || other.to < next.from || other.to == next.from && other.rollout == next.rollout,
			"one-holder", "%s began during %s", next, other)
		if other.to <= next.from {
			continue
		}
		if other.rollout == next.rollout {
			own++
		}
		if other.policy != "" {
			enforcing++
		}
		label := rollout.Spread
		t.unless(label == "" || t.rollouts[other.rollout].Spread != label || t.hub.labels[other.cluster][label] != t.hub.labels[next.cluster][label],
			"limits", "%s and %s share their %s", next, other, label)
	}
	t.unless(next.rollout == "" || own <= rollout.Concurrency, "limits", "%s made %d under way in %s", next, own, next.rollout)
	t.unless(next.policy == "" || enforcing <= t.PolicyLimit, "limits", "%s made %d under way on the source", next, enforcing)
}

func (t *trial) met(cluster, policy string, before int) bool {
	at := t.hub.compliant[pair{cluster, policy}]
	return at > 0 && at < before
}

func (t *trial) checkOrder(next *step, earlier []*step) {
	rollout := t.rollouts[next.rollout]
	for i, policy := range rollout.Policies {
		t.unless(i >= slices.Index(rollout.Policies, next.policy) || t.met(next.cluster, policy, next.from), "order", "%s came before %s was met", next, policy)
		t.unless(rollout.Canary == "" || next.cluster == rollout.Canary || t.met(rollout.Canary, policy, next.from), "order", "%s came before its canary", next)
	}
	if next.unit != "" && !next.isControlPlane() {
		t.unless(slices.ContainsFunc(earlier, func(s *step) bool {
			return s.cluster == next.cluster && s.isControlPlane() && s.version == next.version
		}),
			"order", "%s came before its control plane", next)
	}
	set := t.hub.set[pair{next.cluster, next.rollout + Before}]
	t.unless(next.rollout == "" || len(set) > 0 && !set[0].After(next.at), "order", "%s came before its before actions", next)
}

func (t *trial) checkHours(next *step) {
	labels, earliest, rollout := t.hub.labels[next.cluster], next.at.Add(-lag), t.rollouts[next.rollout]
	t.unless(!t.Closed(labels, earliest) || !t.Closed(labels, next.at), "hours", "%s is out of hours", next)
	// A step that passed the gate just before a command may be written just after it.
	for _, row := range t.steps {
		if row.Rollout == next.rollout && next.is(row) {
			t.unless(rollout.AbortedAt.IsZero() || row.Started.Before(rollout.AbortedAt), "hours", "%s passed the gate after the abort", next)
			t.unless(!row.Started.After(rollout.PausedAt) || !row.Started.Before(rollout.ResumedAt), "hours", "%s passed the gate during the pause", next)
		}
	}
}

func minor(version string) int {
	number, _ := strconv.Atoi(strings.Split(version+".", ".")[1]) // anything else is minor 0, and so a violation
	return number
}

func (t *trial) checkVersions() {
	for unit, asked := range t.hub.versions {
		for i := 1; i < len(asked); i++ {
			t.unless(minor(asked[i]) == minor(asked[i-1])+1, "versions", "%s went from %s to %s", unit.name, asked[i-1], asked[i])
		}
	}
}

// checkRun holds that faults cost only time: every cluster is healthy, so only an abort may stop a run.
func (t *trial) checkRun(rollout Rollout) {
	runs := slices.DeleteFunc(slices.Clone(t.runs), func(run runRow) bool { return run.Rollout != rollout.Name })
	if t.unless(len(runs) == 1, "lost", "%s has %d runs", rollout.Name, len(runs)); len(runs) != 1 {
		return
	}
	state := runs[0].State
	t.unless(state == "succeeded" || state == "aborted" && !rollout.AbortedAt.IsZero() || state == "partial" && rollout.Overtaken,
		"lost", "%s is %s: %s", rollout.Name, state, runs[0].Reason)
	var clusters []string
	for _, job := range t.jobs {
		if job.Rollout == rollout.Name {
			clusters = append(clusters, job.Cluster)
		}
	}
	t.unless(state == "aborted" && len(clusters) == 0 || slices.Equal(slices.Sorted(slices.Values(clusters)), slices.Sorted(slices.Values(rollout.Clusters))),
		"lost", "%s has jobs for %v", rollout.Name, clusters)
}

func (t *trial) checkJob(job jobRow) {
	rollout, name := t.rollouts[job.Rollout], job.Rollout+" on "+job.Cluster
	arrived := job.State == "upgraded" || job.State == "current"
	t.unless(arrived || job.State == "cancelled" && !rollout.AbortedAt.IsZero() || job.State == "blocked" && rollout.Overtaken,
		"lost", "%s is %s: %s", name, job.State, job.Reason)
	times := map[string]int{}
	for _, action := range []string{Before, After, OnFailure} {
		set := t.hub.set[pair{job.Cluster, job.Rollout + action}]
		times[action] = len(set)
		t.unless(len(set) == 0 || len(set) == 1 && (job.Finished == nil || set[0].Before(job.Finished.Add(lag))),
			"repeated", "%s had its %s actions at %v, and ended at %v", name, action, set, job.Finished)
	}
	stepped := slices.ContainsFunc(t.hub.steps, func(s *step) bool { return s.rollout == job.Rollout && s.cluster == job.Cluster })
	t.unless(arrived == (times[After] > 0), "history", "%s is %s, and had its after actions %d times", name, job.State, times[After])
	t.unless(arrived && times[OnFailure] == 0 || !arrived && (times[OnFailure] > 0 || !stepped), "history", "%s is %s, and had its onFailure actions %d times", name, job.State, times[OnFailure])
	t.unless(job.State != "current" || !stepped, "history", "%s took a step, and is current", name)
	t.unless(!arrived || t.reached(job.Cluster, rollout), "history", "%s is %s, and not at its target", name, job.State)
}

func (t *trial) reached(cluster string, rollout Rollout) bool {
	for unit, machines := range t.hub.machines {
		for _, version := range machines {
			if unit.cluster == cluster && minor(version) < minor(rollout.Version) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(rollout.Policies, func(policy string) bool { return !t.met(cluster, policy, never) })
}

func (t *trial) checkLedger() {
	for _, made := range t.hub.made {
		entry := func(row objectRow) bool { return row.Kind == made.Kind && row.Name == made.Metadata.Name }
		t.unless(slices.ContainsFunc(t.objects, func(row objectRow) bool { return entry(row) && row.Created.Before(made.At) }),
			"ledger", "%s %s was created before it was recorded", made.Kind, made.Metadata.Name)
		inUse := slices.ContainsFunc(t.objects, func(row objectRow) bool { return entry(row) && !row.Deleted && row.Reason == "still in use" })
		t.unless(t.hub.standing[made.Metadata.UID] == inUse, "left-behind", "%s %s: standing is %t, and in use is %t",
			made.Kind, made.Metadata.Name, t.hub.standing[made.Metadata.UID], inUse)
	}
	for cluster, labels := range t.hub.labels {
		t.unless(labels[stepLabel] == "", "left-behind", "%s still has the label %s", cluster, stepLabel)
	}
}
