package gitops

import (
	"context"
	"errors"
	"strings"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/git"
)

// The ledger's words for what Refit creates on a forge. Both are named after the branch.
const (
	ledgerAPIVersion = "git"
	branchKind       = "Branch"
	requestKind      = "PullRequest"
)

// These keep the branches of a revert, and of its undoing, apart from those that a run's end deletes.
const (
	revertPrefix  = "revert-"
	restorePrefix = "restore-"
)

func installationPrefix(installation string) string { return "refit/" + installation + "/" }

// runPrefix begins the name of every branch of a run.
func runPrefix(owner fleet.Owner) string {
	return installationPrefix(owner.Installation) + owner.Run + "/"
}

func (d *Driver) ledgerEntry(kind, branch string) fleet.Object {
	return fleet.Object{APIVersion: ledgerAPIVersion, Kind: kind, Namespace: d.settings.Endpoint, Name: branch}
}

// WithdrawAll implements driver.Cleaner. It closes a run's pull requests even if the run keeps its
// objects, because one that was merged later would upgrade a cluster outside any run.
func (d *Driver) WithdrawAll(ctx context.Context, owner fleet.Owner) error {
	errs := []error{d.GitDriver.WithdrawAll(ctx, owner)}
	if d.settings.UsesPullRequests() {
		branches, err := d.repository.Branches(ctx, runPrefix(owner))
		errs = append(errs, err)
		for _, branch := range branches {
			errs = append(errs, d.repository.Withdraw(ctx, branch))
		}
		errs = append(errs, d.deleteEndedBranches(ctx, revertPrefix+runPrefix(owner)), d.deleteEndedBranches(ctx, restorePrefix+runPrefix(owner)))
	}
	return errors.Join(errs...)
}

// deleteEndedBranches deletes each branch under a prefix whose request is merged or closed. A job
// does that itself, unless it was interrupted after the merge. The other branches are still needed.
func (d *Driver) deleteEndedBranches(ctx context.Context, prefix string) error {
	branches, err := d.repository.Branches(ctx, prefix)
	errs := []error{err}
	for _, branch := range branches {
		request, err := d.repository.PullRequest(ctx, branch, 0)
		if request.State == git.RequestMerged || request.State == git.RequestClosed {
			err = d.repository.Withdraw(ctx, branch)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Remove implements driver.Cleaner.
func (d *Driver) Remove(ctx context.Context, owner fleet.Owner, object fleet.Object) error {
	if object.APIVersion != ledgerAPIVersion {
		return d.GitDriver.Remove(ctx, owner, object)
	}
	return d.repository.Withdraw(ctx, object.Name)
}

// Owned implements driver.Cleaner.
func (d *Driver) Owned(ctx context.Context, installation string) (map[string][]fleet.Object, error) {
	byRun, err := d.GitDriver.Owned(ctx, installation)
	if err != nil || !d.settings.UsesPullRequests() {
		return byRun, err
	}
	branches, err := d.repository.Branches(ctx, installationPrefix(installation))
	for _, branch := range branches {
		run, _, _ := strings.Cut(strings.TrimPrefix(branch, installationPrefix(installation)), "/")
		object := d.ledgerEntry(branchKind, branch)
		// The ledger may have the branch as deleted, under its name alone, from before it was pushed again.
		object.UID = branch + " (found)"
		byRun[run] = append(byRun[run], object)
	}
	return byRun, err
}
