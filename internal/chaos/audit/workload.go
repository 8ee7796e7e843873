package audit

import "time"

// Each set of actions adds a label to the cluster. Its key is the rollout's name
// followed by one of these.
const (
	Before    = ".before"
	After     = ".after"
	OnFailure = ".failure"
)

// Workload is what Refit was asked to do.
type Workload struct {
	// Rollouts lists every document and request.
	Rollouts []*Rollout
	// PolicyLimit is how many clusters may be enforcing at once, in all runs.
	PolicyLimit int
	// RuleSpread is the label of a Rule. Only one cluster with each value of it may upgrade
	// at a time, whichever rollouts the jobs belong to.
	RuleSpread string
	// CheckedLabel is the label of the clusters that a blocking Check selects.
	CheckedLabel string
	// Closed reports whether no step may start at a time on a cluster with these labels.
	Closed func(labels map[string]string, at time.Time) bool
}

// Rollout is what one document or request asked for. It has either Policies or a Version.
type Rollout struct {
	// Name is the rollout's name.
	Name string
	// Clusters lists the names of its clusters.
	Clusters []string
	// Policies lists its policies in order. No other rollout may use them, because the
	// audit recognises a step by its policy.
	Policies []string
	// Version is the Kubernetes version that it targets.
	Version string
	// Canary is the cluster that must finish before any other starts, if there is one.
	Canary string
	// Concurrency is its maxConcurrency.
	Concurrency int
	// Spread is a label. Only one cluster with each value of it may upgrade at a time.
	Spread string
	// FirstStage lists the clusters that must finish, and then be left for Soak, before any other starts.
	FirstStage []string
	Soak       time.Duration
	// Harmful is set if its version leaves every cluster unhealthy. MaxFailures is its maxFailures.
	Harmful     bool
	MaxFailures int
	// Refused lists its clusters for which the Check never passes.
	Refused []string
	// ThroughGit is set if its source writes versions to Git.
	ThroughGit bool
	// MayBeOvertaken is set if another rollout may take its clusters past its version.
	MayBeOvertaken bool
	// AbortedAt and PausedAt are when those commands returned, and ResumedAt is when
	// that command began. So the run was certainly paused between the last two.
	AbortedAt, PausedAt, ResumedAt time.Time
	// Skipped is the cluster that an operator skipped, and SkippedAt is when that command returned.
	Skipped   string
	SkippedAt time.Time
}
