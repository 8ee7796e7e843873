// Package report holds what the store reads for the dashboard, the metrics and
// the doctor. It does no I/O.
package report

import (
	"time"

	"github.com/refit-fleet/refit/internal/check"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

// StaleAfter is the age at which an inventory no longer speaks for its clusters.
const StaleAfter = 2 * time.Minute

// Source is how one source stands.
type Source struct {
	Name, Driver string
	// ObservedAt is nil until a worker has listed its clusters.
	ObservedAt *time.Time
	Stale      bool
	// Unfinished are the clusters that are moving or mixed, and Leftovers the objects of finished runs that should be gone.
	Workers, Clusters, Unhealthy, Unfinished, Leftovers int
}

// Cluster is one cluster as last seen.
type Cluster struct {
	ID, Source, Version, Unhealthy string
	// Moving and Mixed are as in fleet.Cluster.
	Moving, Mixed string
	Labels        map[string]string
	ObservedAt    time.Time
	Stale         bool
	// LastJob is the state of its job that is under way, or else that ended last; empty if it has had none.
	LastJob plan.JobState
}

// CheckedClusters are clusters that are alike in all that bears on their readiness for one target.
type CheckedClusters struct {
	// IDs are theirs. Cluster has no ID, and only the labels that a route reads.
	IDs []string
	Cluster
	// CheckedAt is the earliest time at which their checks were asked; nil if no run has asked them.
	CheckedAt *time.Time
	// Findings are the rows that did not pass.
	Findings []check.Row
}

// ClusterFilter narrows the inventory. Empty fields match everything.
type ClusterFilter struct {
	// Text is part of the id, and ID the whole of it.
	Text, ID, Source string
	// Version also takes the versions that begin with it, as 1.33 does 1.33.4.
	Version string
	// Reported, unless it is nil, lists the versions to take, spelt as the clusters report them.
	Reported *[]string
	Labels   spec.Selector
	// Scope is that of the viewer's role; nil for every cluster.
	Scope *plan.Scope
	// Condition is one of Conditions.
	Condition string
}

// Conditions are those that a cluster can be looked for by. One was missed if its last job did not get it there.
var Conditions = []string{"unhealthy", "unfinished", "unknown", "stale", "fresh", "missed"}

// VersionCount counts the clusters of a source that agree in version and in one label.
type VersionCount struct {
	Source, Version string
	// Value is nil for those that lack the label.
	Value    *string
	Stale    bool
	Clusters int
}

// Run is what a run was asked to do, and what its jobs did.
type Run struct {
	Spec   spec.Rollout
	Stages []plan.Stage
	// Opened is the last stage that has been let begin.
	Opened int
	Digest string
	// RetryOf and RetriedBy are the numbers of the runs that it is a retry of, and that retried it; zero for none.
	RetryOf, RetriedBy int
	// Approvers holds, by stage, who approved it.
	Approvers map[string]string
	// Counts cover all its jobs, even if Jobs has only some.
	Counts []StageCount
	// Jobs is in plan order.
	Jobs  []Job
	Spans []Span
	// Kinds are the different sets of labels among the jobs, cut down to the keys that were asked for.
	Kinds []map[string]string
}

// StageCount is how many jobs of a stage are in a state. Relapsed is as in Job.
type StageCount struct {
	Stage    int
	State    plan.JobState
	Relapsed bool
	Jobs     int
}

// JobFilter narrows a run's jobs. Empty fields match everything.
type JobFilter struct {
	Stage string
	State plan.JobState
}

// Job is one cluster's place in a run.
type Job struct {
	ID      int64
	Cluster string
	Stage   int
	State   plan.JobState
	// ReasonCode is empty for a job that went well, or that an older release ended.
	ReasonCode plan.ReasonCode
	Reason     string
	// Relapsed is set if it got to the target, and then failed its stage's soak. Reason is then that of the relapse.
	Relapsed bool
	// Started is set if it took a step, and Moving if it has ended and its cluster has yet to be seen at rest.
	Started, Moving bool
}

// Span is the time that one step took. Until is now for one under way, whose Outcome is empty.
type Span struct {
	Job         int64
	Outcome     string
	From, Until time.Time
}

// ClusterJob is a job as its cluster's history shows it.
type ClusterJob struct {
	Rollout                                  string
	Run                                      int
	State                                    plan.JobState
	Reason, From, To, RequestedBy, ChangeRef string
	At                                       time.Time
	Steps                                    []Step
	Code                                     plan.ReasonCode
	// Relapsed is as in Job. Retriable is set if it is the cluster's present job in a run that is still running.
	Relapsed, Retriable bool
}

// Step is one step of a ClusterJob.
type Step struct {
	Name, Outcome, Window, Override, Detail string
	StartedAt                               time.Time
	FinishedAt                              *time.Time
}

// VersionChange is when a cluster was first seen on a version.
type VersionChange struct {
	Version string
	At      time.Time
}

// Leftover is an object that a finished run has left on its hub.
type Leftover struct {
	Rollout                              string
	Run                                  int
	Source, Kind, Namespace, Name, Fault string
	CreatedAt                            time.Time
	// Kept is set if the rollout asked for it to stay, and InUse if a cluster needs it.
	Kept, InUse bool
}

// RunMetrics is a rollout's latest run, if that is live or has lately ended.
type RunMetrics struct {
	Rollout string
	State   plan.RunState
	Counts  map[plan.JobState]int
	// Stalled is for how long nothing has happened though something should have.
	Stalled time.Duration
	// AwaitingApproval is for how long it has waited for one; zero if it does not.
	AwaitingApproval time.Duration
	// CheckBlocked counts the clusters that a failing check holds back now.
	CheckBlocked int
}

// Metrics is what an installation is monitored by.
type Metrics struct {
	Now       time.Time
	Sources   []Source
	Runs      []RunMetrics
	Notifiers []Notifier
	Paused    bool
	// Unsent are the tasks and events that wait to be handed to NATS.
	Unsent int
}

// Database is a PostgreSQL server as one connection finds it.
type Database struct {
	Version, Role     string
	Writable, Durable bool
}
