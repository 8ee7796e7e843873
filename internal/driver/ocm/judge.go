package ocm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/names"
	"github.com/refit-fleet/refit/internal/spec"
)

// settleTime is how long after an edit a Compliant verdict may still be about
// the old spec. A replica has no observedGeneration to say so.
const settleTime = 15 * time.Second

// reading is what the hub says of one policy on one cluster.
type reading struct {
	root rootPolicy
	// original and copied are nil where there is no such replica.
	original, copied *replica
}

func runMark(owner fleet.Owner) string { return owner.Installation + "." + owner.Run + "." }

// stepMark is the value of stepLabel that enforces a policy for a run.
func stepMark(owner fleet.Owner, policy policyRef) string {
	return runMark(owner) + names.Hash(policy.String())
}

// judge measures a cluster against its job's policies.
func judge(job driver.Job, cluster managedCluster, readings []reading, now time.Time) fleet.Observation {
	mark := cluster.Labels[stepLabel]
	seen := fleet.Observation{Cluster: cluster.listed(job.Cluster.Source), Basis: cluster, Parts: []fleet.Part{},
		NotReady: cluster.unusable, Unknown: cluster.unusable, Moving: cluster.unusable != "", Standing: strings.HasPrefix(mark, runMark(job.Owner))}
	if job.Owner.Installation != "" && mark != "" && !strings.HasPrefix(mark, job.Owner.Installation+".") {
		seen.NotReady = fmt.Sprintf("another Refit installation is enforcing a policy here; if it is gone, remove the label %s", stepLabel)
	}
	afterAStep := false
	for _, read := range readings {
		step := read.root.step()
		switch {
		case step == job.Step:
			judgeStep(&seen, job, cluster, read, now)
		case afterAStep && !slices.Contains(job.Done, step) && read.original != nil && read.soakLeft(cluster, now) > 0:
			// An earlier step may be what made it compliant, and it must still prove that it stays so.
			seen.Steps = append(seen.Steps, step)
		default:
			judgePolicy(&seen, job, read, now)
		}
		if slices.Contains(job.Tried, step) {
			afterAStep, seen.Standing = true, seen.Standing || read.stillEnforced(job.Target)
		}
	}
	return seen
}

func (r reading) stillEnforced(target spec.Target) bool {
	if target.Enforce == spec.EnforceCopy {
		return r.copied != nil
	}
	byItsOwner := r.root.object != nil && isEnforced(r.root.object)
	return r.original != nil && r.original.enforced && !byItsOwner
}

func (r reading) soakLeft(cluster managedCluster, now time.Time) time.Duration {
	return r.root.soak - max(0, min(now.Sub(r.original.since), now.Sub(cluster.since)))
}

func (r reading) outdated() bool {
	return r.original != nil && r.root.templates != "" && r.original.templates != r.root.templates
}

// judgePolicy sorts a policy that is not being enforced into met, drifted or unknown.
func judgePolicy(seen *fleet.Observation, job driver.Job, read reading, now time.Time) {
	policy := read.root.policyRef
	part := fleet.Part{Kind: policies.Kind, Name: policy.String(), Owner: managedClusters.Kind + "/" + seen.Cluster.Name, Reasons: []string{}}
	var unknown string
	switch original := read.original; {
	case original == nil:
		unknown = fmt.Sprintf("policy %s has no replica for the cluster", policy)
	case original.verdict == "":
		unknown = original.describe(policy)
		if job.Target.TALMRules {
			seen.Steps, unknown = append(seen.Steps, policy.step()), ""
			part.Reasons = append(part.Reasons, original.describe(policy))
		}
	case original.verdict != compliant:
		seen.Steps = append(seen.Steps, policy.step())
		part.Drifted, part.Reasons = true, append(part.Reasons, original.describe(policy))
	case read.outdated():
		unknown = fmt.Sprintf("policy %s was edited, and the cluster's verdict is on the old templates", policy)
	case now.Before(original.editedAt.Add(settleTime)) && !slices.Contains(job.Done, policy.step()):
		unknown = fmt.Sprintf("policy %s has just changed, and the cluster may not have judged it yet", policy)
		if seen.Unknown == "" && len(seen.Steps) == 0 {
			seen.RecheckIn = original.editedAt.Add(settleTime).Sub(now)
		}
	}
	if unknown != "" {
		part.Reasons = append(part.Reasons, unknown)
		// Behind a step still to take, the policy has time to become known.
		if len(seen.Steps) == 0 {
			seen.Unknown = cmp.Or(seen.Unknown, unknown)
		}
	}
	seen.Parts = append(seen.Parts, part)
}

// judgeStep says how far the policy that the job is enforcing has come.
func judgeStep(seen *fleet.Observation, job driver.Job, cluster managedCluster, read reading, now time.Time) {
	policy := read.root.policyRef
	seen.Waiting = lacking(job.Target, cluster, read)
	if seen.Waiting == "" {
		left := read.soakLeft(cluster, now)
		if left <= 0 {
			seen.Progress = fleet.Reached
			return
		}
		seen.Soaking, seen.RecheckIn = true, left
		seen.Waiting = fmt.Sprintf("policy %s must stay Compliant for %s", policy, spec.Duration(read.root.soak))
	}
	seen.Steps = append(seen.Steps, policy.step())
	if cluster.Labels[stepLabel] == stepMark(job.Owner, policy) {
		seen.Progress = fleet.UnderWay
	}
}

// lacking is what keeps an enforced policy from counting as met. A copy must be
// met, because it has no past to be stale from, and so must the original,
// because that is what the user asked for.
func lacking(target spec.Target, cluster managedCluster, read reading) string {
	policy := read.root.policyRef
	switch {
	case cluster.unusable != "":
		return cluster.unusable
	case read.original == nil:
		return fmt.Sprintf("policy %s has no replica for the cluster", policy)
	case read.copied != nil && read.copied.verdict != compliant:
		return read.copied.describe(policy)
	case read.original.verdict != compliant && !read.stillEnforced(target):
		return read.original.describe(policy) + " (the hub has not begun to enforce it)"
	case read.original.verdict != compliant:
		return read.original.describe(policy)
	case read.outdated():
		return fmt.Sprintf("policy %s was edited, and the cluster's verdict is on the old templates", policy)
	}
	return ""
}
