package worker

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

// job is a claimed job at work. It loops: observe the cluster, ask plan.Next what
// to do, and do it. A takeover starts the same loop from what the store recorded.
type job struct {
	store.Job
	worker *sourceWorker
	store  *store.Store
	driver driver.Upgrader
	log    *slog.Logger
	output *outputLog
	// clusterChanged and runChanged wake the job when its next decision may differ.
	clusterChanged, runChanged <-chan struct{}
	backoff                    *backoff

	claimedAt time.Time
	// cacheStale is set while the driver's cache may lack a write of this job's:
	// one by an earlier holder, or one whose reply was lost.
	cacheStale bool
	// writeErr is why the open step's request has not been accepted yet.
	writeErr error
	// unreachableSince is when the hub stopped answering; zero while it answers.
	unreachableSince time.Time
	// gateCloses is when the calendar would no longer let the open step start; zero for never.
	gateCloses time.Time
	// recordedWait is what the store was last told that the job waits for, at recordedAt.
	recordedWait string
	recordedAt   time.Time
	// actions are the edits that the job is ending with.
	actions spec.Edits
	// checkRecord is nil until it is needed, and again once it is out of date.
	checkRecord *plan.CheckRecord
	checkAnswer checkAnswer
	// announced holds the reasons of the events that announce has recorded, in order.
	announced []string
	// ahead is set if no worker holds the job, and only its pull request is being opened.
	ahead bool
	// done is set once the job has ended or gone back to pending.
	done bool
}

// upgrade runs a claimed job until it ends, goes back to pending, or is lost to another worker.
func (w *sourceWorker) upgrade(ctx context.Context, claimed store.Job) error {
	changes, stopChanges := w.driver.Changes(claimed.Cluster)
	defer stopChanges()
	leaveBatch := w.batches.join(&claimed)
	defer func() {
		if leaveBatch() {
			w.channel.Wake(queue.Schedulers)
		}
	}()
	j := &job{
		Job:            claimed,
		worker:         w,
		store:          w.Store,
		driver:         w.driver,
		log:            w.log.With("rollout", claimed.Rollout, "run", claimed.Run, "cluster", claimed.Cluster.ID(), "job", claimed.ID),
		clusterChanged: changes,
		backoff:        newBackoff(),
		claimedAt:      time.Now(),
		recordedAt:     time.Now(),
		cacheStale:     claimed.Started || claimed.Verdict != "",
	}
	j.output = &outputLog{store: w.Store, hold: claimed.Hold, log: j.log}
	err := j.run(ctx)
	if store.IsPermanent(err) {
		return j.failOnDatabaseError(ctx, err)
	}
	return err
}

func (j *job) run(ctx context.Context) error {
	if j.Verdict != "" {
		return j.finish(ctx) // an earlier holder has judged it
	}
	for !j.done {
		if err := j.reconcile(ctx); err != nil {
			return err
		}
	}
	return nil
}

// reconcile observes the cluster, decides, and takes one action.
func (j *job) reconcile(ctx context.Context) error {
	stopping, runChanged := j.worker.stopping.get(j.RunID)
	j.runChanged = runChanged
	j.noteStopping(stopping)
	if j.worker.stopping.timesSteered(j.RunID) > j.Steered {
		if err := j.refresh(ctx); err != nil {
			return err
		}
	}
	seen, decision := j.decide(ctx)
	if decision.MayRestOnStaleData() {
		// Somebody may have given the job more time, or skipped it, a moment ago.
		if err := j.refresh(ctx); err != nil {
			return err
		}
		j.cacheStale = true
		seen, decision = j.decide(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if j.HasChecks {
		stale, err := j.applyChecks(ctx, &seen, &decision)
		if stale || err != nil {
			return err
		}
	}
	return j.act(ctx, seen, decision)
}

func (j *job) act(ctx context.Context, seen fleet.Observation, decision plan.JobDecision) error {
	switch decision.Action {
	case plan.TakeStep:
		j.StepKinds[decision.Step] = decision.StepKind
		return j.takeStep(ctx, seen, decision.Step)
	case plan.NoteWritten:
		return j.noteWritten(ctx)
	case plan.CloseStep:
		return j.closeStep(ctx, seen)
	case plan.Defer:
		return j.deferUntilReady(ctx, seen, decision.Reason)
	case plan.AwaitHealth:
		return j.awaitHealth(ctx, decision.Reason)
	case plan.AwaitSlot:
		return j.yield(ctx, store.Yielding{Drifted: true})
	case plan.Reverted:
		reverted := j.forDriver()
		reverted.Step = decision.Step
		return j.fail(ctx, seen, plan.ReasonStepReverted, decision.Step+": "+j.driver.RevertedBy(ctx, reverted))
	case plan.Conclude:
		return j.conclude(ctx, seen, decision.Verdict, decision.Reason)
	default:
		return j.wait(ctx, seen, decision.Reason)
	}
}

// refresh takes in what people have done to the job and its run.
func (j *job) refresh(ctx context.Context) error {
	return j.record(ctx, func() error { return j.store.RefreshJob(ctx, &j.Job) })
}

// noteStopping takes in that the job's run is ending early, unless run is nil.
func (j *job) noteStopping(run *store.StoppingRun) {
	if run == nil {
		return
	}
	j.Stopping = true
	j.Withdraw = j.Withdraw || run.Withdraw
	j.StopReason = run.Reason
}

func (j *job) decide(ctx context.Context) (fleet.Observation, plan.JobDecision) {
	facts := j.Job.Job
	seen, err := j.observe(ctx)
	if err == nil {
		j.unreachableSince = time.Time{}
	} else {
		// A step is observed before it times out, so the hub gets readyTimeout to come back.
		j.unreachableSince = cmp.Or(j.unreachableSince, time.Now())
		if backBy := j.unreachableSince.Add(j.ReadyTimeout); backBy.After(facts.Deadline) {
			facts.Deadline = backBy
		}
		// What cannot be read is neither success nor drift. A step may still be going on.
		seen = drift.Unreadable("cannot read the hub: "+err.Error(), j.Started)
		seen.RecheckIn = maxBackoff
	}
	if j.writeErr != nil && seen.Progress == fleet.NotRequested {
		seen.Waiting = j.writeErr.Error()
	}
	return seen, plan.Next(facts, seen, time.Now())
}

// observe reads the cluster from the driver's cache, which it first brings up to date if that may be stale.
func (j *job) observe(ctx context.Context) (fleet.Observation, error) {
	if !j.cacheStale {
		if _, err := j.worker.knownHub(ctx); err != nil {
			return fleet.Observation{}, err
		}
		return j.driver.Observe(ctx, j.forDriver())
	}
	// On another hub, every cluster would look removed.
	if _, err := j.worker.verifyHub(ctx); err != nil {
		return fleet.Observation{}, err
	}
	if err := j.driver.Reread(ctx, j.forDriver()); err != nil {
		return fleet.Observation{}, err
	}
	j.cacheStale = false
	return j.driver.Observe(ctx, j.forDriver())
}

func (j *job) forDriver() driver.Job {
	return driver.Job{Owner: j.Owner, Cluster: j.Cluster, Target: j.Spec.Target, Goal: j.Goal, Alone: j.Alone,
		Started: j.Started, Step: j.Step, Done: j.Done, Tried: j.Tried,
		Written: j.Written, Ledger: j, Actions: j.actions,
		Rollout: j.Rollout, Run: j.Run, ChangeRef: j.Spec.ChangeRef, Attempt: j.Fence, Output: j.output,
		Ending: j.Verdict != "", Announce: j.announce}
}

// announce implements driver.Job.Announce. An event that cannot be recorded is tried again at the next call.
func (j *job) announce(ctx context.Context, event, reason string) {
	if slices.Contains(j.announced, reason) || j.ID == 0 {
		return
	}
	if err := j.store.AnnounceOnce(ctx, j.ID, event, reason); err != nil {
		j.log.Warn("cannot record an event", "event", event, "error", err)
		return
	}
	j.announced = append(j.announced, reason)
}

// record makes a store call, and repeats it through any outage.
func (j *job) record(ctx context.Context, call func() error) error {
	return retryStore(ctx, j.log, call)
}

// recordInGroup is record for a call that each job of a batch makes.
func (j *job) recordInGroup(ctx context.Context, call func() error) error {
	j.worker.batches.awaitGroupCommit(ctx, &j.Job)
	return j.record(ctx, call)
}
