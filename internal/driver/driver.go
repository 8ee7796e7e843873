// Package driver is the contract between a worker and a platform. A driver knows
// its platform, and nothing of the store or the queue.
package driver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// Driver reads and moves the clusters of one source. It is safe for concurrent
// use, and keeps nothing that it could not read again.
type Driver interface {
	Surveyor
	Upgrader
	Cleaner
	// Close ends the driver's watches.
	Close()
}

// Surveyor reads a source. It writes nothing.
type Surveyor interface {
	// Identity names the hub that the driver is talking to now.
	Identity(ctx context.Context) (string, error)
	// Clusters lists the source's clusters from the driver's cache.
	Clusters(ctx context.Context) ([]fleet.Cluster, error)
	// Refresh reads from the hub itself all that Clusters goes by.
	Refresh(ctx context.Context) error
	// Survey measures the selected clusters against a target, as of now. With no
	// target, it measures them against the platform's own wanted state.
	Survey(ctx context.Context, request Request) ([]fleet.Finding, error)
	// Preflight names whatever would keep the findings' steps from being taken.
	Preflight(ctx context.Context, request Request, findings []fleet.Finding) error
	// Inspect connects to a cluster's own API server, for checks. Its error should be made by NoAccess.
	Inspect(ctx context.Context, cluster fleet.Ref) (Workload, error)
}

// Upgrader takes one cluster through its steps. Each write is conditional on the
// observation that it is given, and may be repeated.
type Upgrader interface {
	// Changes signals whenever Observe may give a new answer.
	Changes(cluster fleet.Ref) (changed <-chan struct{}, cancel func())
	// Observe measures a job's cluster, from the driver's cache.
	Observe(ctx context.Context, job Job) (fleet.Observation, error)
	// Reread brings the cache up to date for a job's cluster.
	Reread(ctx context.Context, job Job) error
	// Prepare creates what the next step needs. Nothing that it creates has any
	// effect before Step.
	Prepare(ctx context.Context, job Job, seen fleet.Observation) error
	// Step applies edits and requests the first of seen.Steps, in that order or at once.
	Step(ctx context.Context, job Job, seen fleet.Observation, edits spec.Edits) error
	// Finalize withdraws what it can of the job's request, and applies edits.
	Finalize(ctx context.Context, job Job, seen fleet.Observation, edits spec.Edits) error
	// RevertedBy says who took back the request for the job's step.
	RevertedBy(ctx context.Context, job Job) string
}

// Cleaner removes what runs leave on a hub.
type Cleaner interface {
	// WithdrawAll withdraws any request of a run that still stands.
	WithdrawAll(ctx context.Context, owner fleet.Owner) error
	// Remove deletes an object that the owner created. It returns ErrInUse for
	// one that a cluster still needs.
	Remove(ctx context.Context, owner fleet.Owner, object fleet.Object) error
	// Owned lists an installation's objects on the hub, by run.
	Owned(ctx context.Context, installation string) (map[string][]fleet.Object, error)
}

// Request says what to survey.
type Request struct {
	// Target is zero to measure each cluster against what it wants itself.
	Target spec.Target
	// Actions are the rollout's, so that Preflight can check the permissions that they need.
	Actions spec.Actions
	// Selects picks the clusters to survey.
	Selects func(fleet.Cluster) bool
	// Names, if there are any, spell all the clusters that Selects can pick.
	Names []string
	// Pinned holds the goals, by cluster id, that a retry must keep.
	Pinned map[string]fleet.Goal
	// Catalog is nil if the target has none.
	Catalog *catalog.Catalog
	// Releases replace those of the same names on a hub.
	Releases []spec.Document[spec.Release]
	// NodeSelector, if it is given, picks the Nodes that are parts.
	NodeSelector spec.Selector
	// Parts asks for each part's drift, which a run does not need.
	Parts bool
	// ForRollout is set if the steps will be taken, or planned. A survey that only compares need not find their places in Git.
	ForRollout bool
}

// TargetFor is the request's target, or the version that an earlier run resolved it to for a cluster.
func (r Request) TargetFor(cluster fleet.Ref) spec.Target {
	if pinned := r.Pinned[cluster.ID()].Version; pinned != "" {
		return spec.Target{Version: pinned}
	}
	return r.Target
}

// Job is what a driver needs to know of a job.
type Job struct {
	// Owner is the installation and the run that the job belongs to.
	Owner   fleet.Owner
	Cluster fleet.Ref
	// Target is the rollout's, and Goal is what the survey resolved it to for this cluster.
	Target spec.Target
	Goal   fleet.Goal
	// Alone is set if its run has no other job.
	Alone bool
	// Started is set once the job may have written.
	Started bool
	// Step is the name of the open step; empty for none. Like Tried and Done it comes from
	// the store, so compare it with the String of a fleet.Step and never take it apart.
	Step string
	// Written is set once the open step's request is known to have reached the hub.
	Written bool
	// Tried names every step that passed the gate, and Done those that finished.
	Tried, Done []string
	// Ledger must record each object that the driver creates for the job.
	Ledger Ledger
	// Actions are the edits that the job is about to end with; zero until then.
	Actions spec.Edits
	// Rollout, Run and ChangeRef say what the job belongs to, as history does.
	Rollout   string
	Run       int
	ChangeRef string
	// Attempt counts the times that a worker has claimed the job.
	Attempt int
	// Output takes what the job's programs print. It may be nil.
	Output OutputLog
	// Ending is set once the job has its verdict.
	Ending bool
	// Announce adds an event about the job to history, unless it has the same one already. It is nil outside a worker.
	Announce func(ctx context.Context, event, reason string)
}

// Progress is how far the job has come.
func (j Job) Progress() drift.JobProgress {
	return drift.JobProgress{Goal: j.Goal, Started: j.Started, Step: j.Step, Done: j.Done}
}

// Records keeps the labels and annotations of clusters that have no hub to keep them.
type Records interface {
	// Records returns those of the named clusters of a source, or of all.
	Records(ctx context.Context, source string, clusters ...string) (map[string]fleet.Record, error)
	// Amend adds changes to a cluster's record.
	Amend(ctx context.Context, source, cluster string, changes fleet.Record) error
}

// Ledger records the objects that a driver creates.
type Ledger interface {
	// Ensure records an object and then calls create, which returns its UID. It
	// does neither if the run is known to have the object already.
	Ensure(ctx context.Context, object fleet.Object, create func(context.Context) (uid string, err error)) error
}

// OutputLog stores what a job's programs print.
type OutputLog interface {
	// Append adds a chunk, and may be repeated with the same one. It fails once the job is
	// another worker's. A step must not fail or wait because of it.
	Append(ctx context.Context, chunk fleet.OutputChunk) error
}

// ErrInUse means that an object must stay because a cluster needs it.
var ErrInUse = errors.New(fleet.InUse)

type refusalError struct{ error }

func (r refusalError) Unwrap() error { return r.error }

// Refusef makes an error that trying again will not fix.
func Refusef(format string, args ...any) error { return refusalError{fmt.Errorf(format, args...)} }

// Refused reports whether trying again will not fix err.
func Refused(err error) bool {
	_, refused := errors.AsType[refusalError](err)
	return refused || kube.Rejected(err)
}

// Outdated reports whether a write failed only because its observation was old.
func Outdated(err error) bool { return kube.Outdated(err) }

// RetryAfter is how long a hub that refused a request asked its client to wait; zero if it did not ask.
func RetryAfter(err error) time.Duration { return kube.RetryAfter(err) }
