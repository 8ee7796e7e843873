package web

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/refit-fleet/refit/internal/check"
	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/report"
)

type approvalPage struct {
	runRow
	// View is nil if the run is not running, so that there is nothing to approve.
	View           *control.ApprovalView
	Override       string
	Clusters       int
	Routes, Checks groupList
	Buttons        []button
}

// readApproval has no view for a run that is not running.
func (d *dashboard) readApproval(ctx context.Context, r request) (content approvalPage, err error) {
	status, err := d.status(ctx, r)
	content.runRow = newRunRow(status, r.now)
	if err != nil || status.State != plan.RunRunning {
		return content, err
	}
	view, err := d.control.Approval(ctx, r.who, status.Rollout)
	content.View = &view
	return content, err
}

func (d *dashboard) approval(ctx context.Context, r request) (page, error) {
	content, err := d.readApproval(ctx, r)
	if err != nil {
		return page{}, err
	}
	if view := content.View; view != nil {
		routes, checks := groupApproval(content.Link, *view)
		content.Routes = r.shown(routes)
		content.Checks = r.shown(checks)
		for _, job := range view.Jobs {
			content.Clusters += len(view.Routes[job.Job].Clusters)
		}
		content.Override = describeOverride(view.Facts.Run.Spec.Override, r.now)
		content.Buttons = r.approvalButtons(*view)
	}
	return page{fmt.Sprintf("Approval of %s, run %d", content.Rollout, content.Run), "runs", content}, nil
}

func (r request) approvalButtons(view control.ApprovalView) []button {
	run := control.Run{Rollout: view.Facts.Run.Rollout, Number: view.Facts.Number}
	allowed := r.who.Require(control.Approver) == nil
	isOwn := func(approval plan.Approval) bool {
		return approval.Is(plan.Person{Actor: r.who.Name, Subject: r.who.Subject})
	}
	hasApproved := slices.ContainsFunc(view.Facts.Run.Approvals, isOwn)
	var buttons []button
	switch {
	case hasApproved && !view.Awaited:
		return r.buttons(run, allowed, nil, "take-back")
	case !view.Awaited:
		return nil
	case hasApproved:
		buttons = r.buttons(run, allowed, nil, "approve", "take-back")
	default:
		buttons = r.buttons(run, allowed, nil, "approve", "reject")
	}
	// The form approves what the page shows, and nothing that the run has come to wait for since.
	approve := &buttons[0]
	approve.Fields.Set("digest", view.Facts.Digest)
	approve.Command += " --digest " + view.Facts.Digest
	approve.Fields.Set("stage", view.Target.Stage)
	if view.Target.WholeRun {
		approve.Fields.Set("whole-run", "yes")
	} else {
		approve.Command += " --stage " + view.Target.Stage
	}
	return buttons
}

// groupApproval groups the clusters to be approved by their routes, and by what their checks say.
func groupApproval(runLink string, view control.ApprovalView) (routes, checks []*group) {
	link := runLink + "/approval/clusters?group="
	byRoute := newGrouping(link, "routes")
	byCheck := newGrouping(link, "checks")
	for _, job := range view.Jobs {
		route := view.Routes[job.Job]
		if !job.Drifted {
			byRoute.addAll(group{Badge: "current", Title: "Stage " + job.StageName + ": at the target already"}, route.Clusters, "")
			continue
		}
		title := "Stage " + job.StageName
		if route.To != "" {
			title += ": " + cmp.Or(route.From, "unknown") + " → " + route.To
		}
		byRoute.addAll(group{Badge: "pending", Title: title}, route.Clusters, strings.Join(route.Steps, "; "))
		addChecks(byCheck, route)
	}
	return byRoute.largestFirst(), worstFirst(byCheck.largestFirst())
}

func addChecks(groups *grouping, route report.Route) {
	addFindings(groups, route.Clusters, route.Findings)
	if !route.Checked {
		groups.addAll(group{Badge: "unchecked", Title: "No check has looked at them"}, route.Clusters, "")
	} else if len(route.Findings) == 0 {
		groups.addAll(group{Badge: "ready", Title: "Their checks passed"}, route.Clusters, "")
	}
}

func addFindings(groups *grouping, clusters []string, findings []check.Row) {
	for _, row := range check.MergeRepeats(findings) {
		like := group{Badge: string(row.Result), Title: "Check " + row.Check, Advice: row.Advice}
		groups.addAll(like, clusters, strings.TrimPrefix(row.Object+": "+row.Message, ": "))
	}
}

// approvalClusters lists the clusters that one count of an approval page stands for.
func (d *dashboard) approvalClusters(ctx context.Context, r request) (page, error) {
	content, err := d.readApproval(ctx, r)
	if err != nil {
		return page{}, err
	}
	var listed []member
	if content.View != nil {
		routes, checks := groupApproval(content.Link, *content.View)
		listed = findMembers(r.query.Get("group"), slices.Concat(routes, checks))
		for i := 0; !r.query.Has("group") && i < len(routes); i++ {
			listed = append(listed, routes[i].Members...)
		}
	}
	return r.membersPage("runs", content.Link+"/approval", fmt.Sprintf("the approval of %s run %d", content.Rollout, content.Run), listed), nil
}
