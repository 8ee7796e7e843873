package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/refit-fleet/refit/internal/spec"
)

// This file decides what a command such as apply, abort or retry does. The store
// reads the facts and carries the decision out, in one transaction.

// ConflictError refuses a command that is valid in itself, but does not fit the
// present state of a rollout, run or source.
type ConflictError struct {
	// Reason is the whole message, for a person to read.
	Reason string
}

func (e *ConflictError) Error() string { return e.Reason }

func conflictf(format string, args ...any) error {
	return &ConflictError{Reason: fmt.Sprintf(format, args...)}
}

// What applying a document did to the stored one. `refit apply` prints these words.
const (
	DocumentCreated    = "created"
	DocumentConfigured = "configured"
	DocumentUnchanged  = "unchanged"
)

// ApplyResult says what applying a document does, given whether one of its kind
// and name exists, and whether that one is the same.
func ApplyResult(exists, same bool) string {
	switch {
	case !exists:
		return DocumentCreated
	case same:
		return DocumentUnchanged
	}
	return DocumentConfigured
}

// StoredSource is what is stored under the name of a Source that is being applied.
type StoredSource struct {
	// Spec is nil if nothing is stored.
	Spec *spec.Source
	// Same is set if applying the Source would store exactly what is there.
	Same bool
}

// SourceChange is what applying a Source does.
type SourceChange struct {
	// Result is DocumentCreated, DocumentConfigured or DocumentUnchanged.
	Result string
	// Reconnect makes the workers that serve the source open its driver again.
	Reconnect bool
}

// DecideApplySource decides what applying a Source does. Its error is spec.Faults.
func DecideApplySource(next spec.Document[spec.Source], stored StoredSource) (SourceChange, error) {
	change := SourceChange{Result: ApplyResult(stored.Spec != nil, stored.Same)}
	if change.Result != DocumentConfigured {
		return change, nil
	}
	if stored.Spec.Driver != next.Spec.Driver {
		fault := next.Origin.Fault("spec.driver", "cannot change from %s: delete the source first, or use another name", stored.Spec.Driver)
		return change, spec.Faults{fault}
	}
	// Only schedulers read maxConcurrency, so changing it must not interrupt the workers.
	previous := *stored.Spec
	previous.MaxConcurrency = next.Spec.MaxConcurrency
	change.Reconnect = !sameJSON(previous, next.Spec)
	return change, nil
}

// sameJSON compares two specs in the form in which they are stored, where empty and absent are the same.
func sameJSON[T any](a, b T) bool {
	// A spec holds nothing that JSON cannot encode.
	left, _ := json.Marshal(a)
	right, _ := json.Marshal(b)
	return bytes.Equal(left, right)
}

// StoredRollout is what is stored under the name of a Rollout that is being applied.
type StoredRollout struct {
	// Spec is nil if nothing is stored.
	Spec *spec.Rollout
	// Same is set if applying the Rollout would store exactly what is there.
	Same bool
	// LiveRun is the number of the rollout's live run, or zero.
	LiveRun int
}

// RolloutChange is what applying a Rollout does.
type RolloutChange struct {
	// Result is DocumentCreated, DocumentConfigured or DocumentUnchanged.
	Result string
	// KeepNextTick is set if the schedule has not changed, so that a tick that is due is not lost.
	KeepNextTick bool
	// UpdateLiveRun passes the new limits and the pause switch to the live run.
	UpdateLiveRun bool
	// StartRun starts a new run.
	StartRun bool
}

// DecideApplyRollout decides what applying a Rollout does. A rollout with no
// schedule starts a run when it is new, or when its clusters or target have
// changed. With rerun, any rollout that has no live run starts one. The error is spec.Faults.
func DecideApplyRollout(next spec.Document[spec.Rollout], stored StoredRollout, rerun bool) (RolloutChange, error) {
	exists := stored.Spec != nil
	change := RolloutChange{Result: ApplyResult(exists, stored.Same)}
	if exists && next.Spec.Schedule != nil {
		change.KeepNextTick = sameJSON(stored.Spec.Schedule, next.Spec.Schedule)
	}
	if stored.LiveRun == 0 {
		newWork := !exists || !stored.Spec.SameWork(next.Spec)
		change.StartRun = rerun || (newWork && next.Spec.Schedule == nil)
		return change, nil
	}
	if change.Result != DocumentConfigured {
		return change, nil
	}
	var faults spec.Faults
	for _, field := range stored.Spec.FrozenChanges(next.Spec) {
		faults = append(faults, next.Origin.Fault(field,
			"cannot change while run %d is live (only paused, maxConcurrency, maxFailures, soaks and timeouts can): wait for it, or run `refit abort %s`",
			stored.LiveRun, next.Name()))
	}
	change.UpdateLiveRun = len(faults) == 0
	return change, faults.Err()
}

// CheckDeleteRollout refuses to delete a rollout that has a live run.
func CheckDeleteRollout(name string, hasLiveRun bool) error {
	if hasLiveRun {
		return conflictf("rollout %s has a live run: wait for it, or run `refit abort %[1]s`", name)
	}
	return nil
}

// CheckDeleteSource refuses to delete a source that the live runs of some rollouts use.
func CheckDeleteSource(name string, liveRollouts []string) error {
	if len(liveRollouts) > 0 {
		return conflictf("source %s is in use: abort or wait for %s", name, strings.Join(liveRollouts, ", "))
	}
	return nil
}

// LatestRun is the newest run of a rollout, which is the one that abort, retry and approve act on.
type LatestRun struct {
	ID      int64
	Rollout string
	Number  int
	State   RunState
	// Spec is the run's own copy, which the stored rollout may no longer match.
	Spec spec.Rollout
	// Stages and Digest are empty until the run has been planned.
	Stages []Stage
	Digest string
	// RetryOf is the id of the run whose missed clusters this one takes, or nil.
	RetryOf *int64
}

// DecideAbort reports whether aborting a run stops it. A run that is already
// ending keeps its outcome, and aborting it only withdraws the steps under way.
func DecideAbort(run LatestRun) (stop bool, err error) {
	if run.State.Final() {
		return false, conflictf("rollout %s has no live run: run %d ended %s", run.Rollout, run.Number, run.State)
	}
	return run.State.CanBecome(RunStopping), nil
}

// RetryRun is the run that a retry starts.
type RetryRun struct {
	Spec spec.Rollout
	// RetryOf is the id of the run whose missed clusters it takes. If it is nil, the spec selects the clusters.
	RetryOf *int64
}

// DecideRetry decides what retrying a rollout runs, given how the last run's jobs
// ended and the rollout as it is stored now. The sources and the target are the
// last run's, and the rest of the spec is the stored one. anyReverted is set if a
// cluster that reached the target has gone back since.
func DecideRetry(last LatestRun, verdicts []JobState, anyReverted bool, stored spec.Rollout) (RetryRun, error) {
	if !last.State.Final() {
		return RetryRun{}, conflictf("run %d of rollout %s is still %s", last.Number, last.Rollout, last.State)
	}
	retry := RetryRun{Spec: stored}
	retry.Spec.Sources = last.Spec.Sources
	retry.Spec.Target = last.Spec.Target
	if last.Digest == "" {
		// A run that was never planned tried no cluster, so the retry takes those that it would have.
		retry.RetryOf = last.RetryOf
		return retry, nil
	}
	missed := func(verdict JobState) bool { return !verdict.Arrived() && verdict != Removed }
	if !anyReverted && !slices.ContainsFunc(verdicts, missed) {
		return RetryRun{}, conflictf("run %d of rollout %s left no cluster behind", last.Number, last.Rollout)
	}
	retry.RetryOf = &last.ID
	return retry, nil
}

// CheckApprovable refuses to approve or reject a run that is not running.
func CheckApprovable(run LatestRun) error {
	if run.State != RunRunning {
		return conflictf("run %d of rollout %s is %s, and only a running one has a plan to approve", run.Number, run.Rollout, run.State)
	}
	return nil
}

// RequestID is what is known about the id of an ad-hoc request.
type RequestID struct {
	Name string
	// Used is set if a request was ever accepted under the id, and Same if it asked for the same thing.
	Used, Same bool
	// NameTaken is set if a rollout has this name, or history holds a run under it.
	NameTaken bool
	// Pruned is set if the id was used, and history no longer holds its run.
	Pruned bool
}

// DecideRequest reports whether an ad-hoc request starts a run, or else why it is
// rejected. The repeat of an accepted request does neither. A refusal applies only to
// a new request, because another scheduler may already have accepted this one.
func DecideRequest(id RequestID, refusal error) (start bool, rejection error) {
	switch {
	case id.Same && id.Pruned:
		return false, conflictf("the request %s has run already, and its history has been pruned", id.Name)
	case id.Used && id.Same:
		return false, nil
	case id.Used:
		return false, conflictf("the id %s was used for another request", id.Name)
	case id.NameTaken:
		return false, conflictf("the name %s is taken by a rollout", id.Name)
	case refusal != nil:
		return false, refusal
	}
	return true, nil
}

// SourcesForRequest lists the sources that take an ad-hoc request's target. Those
// that were made from a kubeconfig context count only while none has been declared.
func SourcesForRequest(target spec.Target, declared, implicit []spec.Document[spec.Source]) []spec.Document[spec.Source] {
	candidates := declared
	if len(declared) == 0 {
		candidates = implicit
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(source spec.Document[spec.Source]) bool {
		return !source.Spec.Takes(target)
	})
}

// NarrowSources keeps only the sources that list one of a request's clusters, so that
// an outage of an unrelated hub does not delay it. listedBy gives the sources whose
// inventory has each cluster. A cluster that is in no inventory could be anywhere, so
// then all the sources are kept.
func NarrowSources(sources []spec.Document[spec.Source], clusters []string, listedBy map[string][]string) []spec.Document[spec.Source] {
	needed := map[string]bool{}
	for _, cluster := range clusters {
		if len(listedBy[cluster]) == 0 {
			return sources
		}
		for _, source := range listedBy[cluster] {
			needed[source] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(sources), func(source spec.Document[spec.Source]) bool {
		return !needed[source.Name()]
	})
}

// RequestReceipt is what became of one sending of an ad-hoc request.
type RequestReceipt struct {
	// Recorded is unset if no scheduler has recorded the sending.
	Recorded bool
	// Rejected is the reason, if it was rejected.
	Rejected string
}

// AnswersWithRun reports whether a status request is answered with the rollout's
// latest run, if there is one. A sender that gives its ticket hears of a run only once
// its own sending was accepted, since the run could be another request's under the same id.
func AnswersWithRun(ticket string, receipt RequestReceipt) bool {
	return ticket == "" || (receipt.Recorded && receipt.Rejected == "")
}

// WithDependencies lists the named rollouts, followed by all that they depend on, directly or not.
func WithDependencies(names []string, stored []spec.Document[spec.Rollout]) []string {
	dependencies := map[string][]spec.Dependency{}
	for _, rollout := range stored {
		dependencies[rollout.Name()] = rollout.Spec.DependsOn
	}
	all := slices.Clone(names)
	// The list grows as it is walked, so that each dependency's own are added too.
	for i := 0; i < len(all); i++ {
		for _, dependency := range dependencies[all[i]] {
			if !slices.Contains(all, dependency.Name) {
				all = append(all, dependency.Name)
			}
		}
	}
	return all
}
