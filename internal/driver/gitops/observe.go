package gitops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/git"
)

// Observe implements driver.Upgrader.
func (d *Driver) Observe(ctx context.Context, job driver.Job) (fleet.Observation, error) {
	seen, err := d.GitDriver.Observe(ctx, job)
	if err != nil || seen.Gone {
		return seen, err
	}
	if d.settings.UsesPullRequests() && job.Announce != nil && !job.Ending {
		d.noteOthersActs(ctx, job, &seen)
	}
	if job.Step != "" {
		seen = judgeOpenStep(seen, d.lookUp(ctx, job, seen, job.Step), job.Written)
		if seen.Progress == fleet.UnderWay {
			seen.RecheckIn = cmp.Or(seen.RecheckIn, driver.PollInterval) // no watch covers Git
		}
	}
	if !job.Ending || unfinishedStep(job) == "" {
		return seen, nil
	}
	// The job's verdict has closed its step, and Git may still have to be put right.
	job.Step = unfinishedStep(job)
	onCluster, err := d.GitDriver.Observe(ctx, job)
	if err != nil || onCluster.Gone {
		return onCluster, err
	}
	found := d.lookUp(ctx, job, onCluster, job.Step)
	seen.Standing = found.mayStillSync(onCluster.Progress) || found.revertCameLate(hasBegun(onCluster))
	return seen, nil
}

// hasBegun is a step's progress, if the cluster's own word shows it. One that is unreadable shows none.
func hasBegun(onCluster fleet.Observation) fleet.Progress {
	if onCluster.Unknown != "" {
		return fleet.NotRequested
	}
	return onCluster.Progress
}

// unfinishedStep is the job's open step or, if it has none, its last one if that did not finish.
func unfinishedStep(job driver.Job) string {
	for _, name := range slices.Backward(job.Tried) {
		if job.Step == "" && !slices.Contains(job.Done, name) {
			return name
		}
	}
	return job.Step
}

// stepOf fails if the driver cannot say what the step sets, as when its cluster cannot be read.
func (d *Driver) stepOf(ctx context.Context, job driver.Job, seen fleet.Observation, name string) (step, error) {
	targets, err := d.Targets(ctx, job, seen)
	if err == nil && len(targets[name]) == 0 {
		err = fmt.Errorf("it is not known which version %q sets", name)
	}
	// If the server is down, the last snapshot still has Refit's own reverts.
	_, _ = d.repository.Snapshot(ctx, snapshotAge)
	return step{job: job, name: name, targets: targets[name]}.withReverts(d.repository, d.repository.Cached()), err
}

// lookUp reads what Git says of a step.
func (d *Driver) lookUp(ctx context.Context, job driver.Job, seen fleet.Observation, name string) record {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	s, err := d.stepOf(ctx, job, seen, name)
	if err != nil {
		return record{unreadable: err.Error()}
	}
	found, err := d.read(ctx, s, snapshotAge, requestsAge)
	// That a version is missing decides a job, so it is never taken from an old reading.
	if err == nil && !found.inGit && !job.Ending {
		found, err = d.read(ctx, s, 0, 0)
	}
	if err == nil && job.Ending && d.settings.UsesPullRequests() {
		var revert git.PullRequest
		revert, err = d.repository.PullRequest(ctx, revertPrefix+s.branch(), requestsAge)
		found.revertProposed = revert.State == git.RequestOpen
	}
	found.reverted = s.reverts > 0
	if err != nil {
		found.unreadable = err.Error()
	}
	return found
}

// read returns what it knows even with an error: the last snapshot still names the step's commit.
func (d *Driver) read(ctx context.Context, s step, snapshotMaxAge, requestsMaxAge time.Duration) (found record, err error) {
	if d.settings.UsesPullRequests() {
		// The request is read first, so that the snapshot has any merge that it reports.
		request, err := d.repository.PullRequest(ctx, s.branch(), requestsMaxAge)
		if err != nil {
			return found, err
		}
		found.request = request.URL
		found.commit = request.MergeCommit
		if request.State == git.RequestMerged && !request.ByRefit {
			found.mergedBy = cmp.Or(request.By, "someone else")
		}
	}
	snapshot, err := d.repository.Snapshot(ctx, snapshotMaxAge)
	if known := cmp.Or(snapshot, d.repository.Cached()); known != nil && found.commit == "" {
		found.commit, _ = d.repository.Find(known, s.key())
	}
	if err != nil {
		return found, err
	}
	found.inGit, err = s.isIn(snapshot.Index)
	if err == nil && found.putBack() {
		place, _ := snapshot.Index.Find(s.targets[0]) // isIn has just found it
		found.putBackBy = d.repository.LastChange(snapshot, place.Path)
	}
	return found, err
}

// noteOthersActs announces each of a job's pull requests that someone else has merged or closed, and
// adds what follows from that to seen. A forge that cannot be read changes nothing.
func (d *Driver) noteOthersActs(ctx context.Context, job driver.Job, seen *fleet.Observation) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	targets, _ := d.Targets(ctx, job, *seen) // with none, there is nothing to look for
	for name := range targets {
		branch := step{job: job, name: name}.withReverts(d.repository, d.repository.Cached()).branch()
		isToCome := slices.Contains(fleet.StepNames(seen.Steps), name)
		request, err := d.repository.PullRequest(ctx, branch, requestsAge)
		// The cluster may have been quicker than the listing, and then the job ends without another look.
		if err == nil && request.State == git.RequestOpen && !isToCome {
			request, err = d.repository.PullRequest(ctx, branch, 0)
		}
		if err != nil {
			return
		}
		by := cmp.Or(request.By, "someone else")
		switch {
		case request.State == git.RequestMerged && !request.ByRefit:
			seen.StartedByOther = true
			job.Announce(ctx, "git.merged_by_other", fmt.Sprintf("%s merged the pull request for %q, %s", by, name, request.URL))
		case request.State == git.RequestClosed && isToCome:
			// Refit closes a request only once its job has ended, so even its own account means a person.
			reason := fmt.Sprintf("%s closed the pull request for %q, %s", by, name, request.URL)
			seen.Blocked = cmp.Or(seen.Blocked, reason)
			job.Announce(ctx, "git.closed_by_other", reason)
		}
	}
}

// RevertedBy implements driver.Upgrader.
func (d *Driver) RevertedBy(ctx context.Context, job driver.Job) string {
	seen, err := d.GitDriver.Observe(ctx, job)
	if err != nil {
		return d.GitDriver.RevertedBy(ctx, job)
	}
	_, _ = d.repository.Snapshot(ctx, 0) // a sync may be quicker than Refit's own fetches; lookUp reports any error
	found := d.lookUp(ctx, job, seen, job.Step)
	switch {
	case found.putBack():
		return found.describePutBack()
	case !found.inGit && found.unreadable == "":
		return "put back in Git: the branch has neither the version nor the commit, so its history was rewritten"
	}
	return d.GitDriver.RevertedBy(ctx, job)
}
