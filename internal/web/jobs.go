package web

import (
	"cmp"
	"context"
	"fmt"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/report"
	"github.com/refit-fleet/refit/store"
)

func runTitle(status store.Status) string {
	return fmt.Sprintf("%s run %d", status.Rollout, status.Run)
}

// jobs lists the jobs that one count of a run's page stands for.
func (d *dashboard) jobs(ctx context.Context, r request) (page, error) {
	if r.query.Has("group") {
		return d.jobsOfGroup(ctx, r)
	}
	status, err := d.status(ctx, r)
	if err != nil {
		return page{}, err
	}
	filter := report.JobFilter{Stage: r.query.Get("stage"), State: plan.JobState(r.query.Get("state"))}
	listed, err := readPage(r, rowsPerPage, func(offset, limit int) ([]member, int, error) {
		jobs, total, err := d.reports.JobPage(ctx, status.Rollout, status.Run, filter, offset, limit)
		if err != nil || len(jobs) == 0 {
			return nil, total, err
		}
		record, err := d.readJobs(ctx, status, jobs)
		return jobMembers(record), total, err
	})
	return newMembersPage("runs", runPath(status.Rollout, status.Run), runTitle(status), listed), err
}

func (d *dashboard) jobsOfGroup(ctx context.Context, r request) (page, error) {
	record, err := d.readRun(ctx, r)
	if err != nil {
		return page{}, err
	}
	status := record.status
	listed := findMembers(r.query.Get("group"), groupJobs(status, record.Jobs, record.forecasts).all())
	return r.membersPage("runs", runPath(status.Rollout, status.Run), runTitle(status), listed), nil
}

func jobMembers(record runRecord) (listed []member) {
	for _, job := range record.Jobs {
		shown := shownState(job.State, job.Relapsed)
		listed = append(listed, member{Cluster: job.Cluster, Badge: string(shown), Text: cmp.Or(record.forecasts[job.Cluster].Reason, job.Reason)})
	}
	return listed
}
