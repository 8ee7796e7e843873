package control

import (
	"context"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/report"
	"github.com/refit-fleet/refit/store"
)

// Approve records an approval of a rollout's live run. It is a conflict if the run is not running,
// needs no approval, or has another digest. It is forbidden if the approval would not count.
func (c *Controller) Approve(ctx context.Context, who Principal, request store.Approving) (store.Approved, error) {
	commands, err := c.commands(who, Approver)
	if err != nil {
		return store.Approved{}, err
	}
	if request.Expires < 0 {
		return store.Approved{}, Invalidf("an approval cannot expire in the past")
	}
	approved, err := commands.Approve(ctx, request)
	return approved, classify(err)
}

// Reject takes back the principal's own approval or, if they gave none, ends the run. stage may be empty.
func (c *Controller) Reject(ctx context.Context, who Principal, rollout, stage string) (store.Rejected, error) {
	commands, err := c.commands(who, Approver)
	if err != nil {
		return store.Rejected{}, err
	}
	rejected, err := commands.Reject(ctx, rollout, stage)
	return rejected, classify(err)
}

// RejectExactly is Reject for a principal who says whether they mean to take their approval back, or to end the run.
func (c *Controller) RejectExactly(ctx context.Context, who Principal, rollout string, takeBack bool) (store.Rejected, error) {
	commands, err := c.commands(who, Approver)
	if err != nil {
		return store.Rejected{}, err
	}
	rejected, err := commands.RejectExactly(ctx, rollout, takeBack)
	return rejected, classify(err)
}

// ApprovalView is what a run waits to have approved, as one principal sees it.
type ApprovalView struct {
	report.Approval
	// Target is what an approval would be for, and Jobs stand for those that it would let start.
	Target plan.Approval
	Jobs   []plan.ApprovalJob
	// Awaited is set if the run lacks that approval.
	Awaited bool
	// Refusal is why the principal's approval would not count; nil if it would, or if they are no approver.
	Refusal error
}

// Approval says what approving a rollout's live run would mean. It is a conflict if the run is not running.
func (c *Controller) Approval(ctx context.Context, who Principal, rollout string) (view ApprovalView, err error) {
	if err := c.Authorize(ctx, who, Viewer, Run{Rollout: rollout}); err != nil {
		return view, err
	}
	scope, isApprover := who.Scope(Approver)
	view.Approval, err = c.store.Reports().Approval(ctx, rollout, scope)
	if err != nil {
		return view, classify(err)
	}
	view.Target, view.Awaited = view.Facts.Awaited()
	if !view.Awaited {
		view.Jobs = view.Facts.Jobs
		return view, nil
	}
	view.Jobs = view.Facts.Covered(view.Target)
	if isApprover {
		approver := plan.Approver{Person: plan.Person{Actor: who.Name, Subject: who.Subject}, Groups: who.Groups, Scope: scope}
		_, view.Refusal = plan.DecideApproval(view.Facts, approver, "", "")
	}
	return view, nil
}
