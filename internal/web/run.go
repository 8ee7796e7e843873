package web

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/refit-fleet/refit/internal/calendar"
	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/report"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/store"
)

const (
	// denseFrom is the number of jobs from which cells are drawn small.
	denseFrom = 400
	// A run with more jobs than maxDrawn is drawn from a sample of about sampleSize.
	maxDrawn   = 12_000
	sampleSize = 2500
)

// samplingOf is how many of a run's jobs each one of its sample stands for; 1 if all are drawn.
func samplingOf(status store.Status) int {
	total, _ := status.Total()
	if total <= maxDrawn {
		return 1
	}
	return total / sampleSize
}

// runRecord is all that is read for a run's pages.
type runRecord struct {
	report.Run
	status      store.Status
	times       calendar.Calendar
	forecasts   map[string]store.JobForecast
	expectedEnd time.Time
}

// status reads the run that the path names, if the viewer may see it.
func (d *dashboard) status(ctx context.Context, r request) (store.Status, error) {
	number, err := strconv.ParseUint(r.path("run"), 10, 31)
	if err != nil && r.path("run") != "" {
		return store.Status{}, fmt.Errorf("run %q: %w", r.path("run"), store.ErrNotFound)
	}
	status, err := d.control.Status(ctx, r.who, control.Run{Rollout: r.path("rollout"), Number: int(number)}, true)
	return status.Status, err
}

// readRun reads the run that the path names, with all its jobs or a sample.
func (d *dashboard) readRun(ctx context.Context, r request) (runRecord, error) {
	status, err := d.status(ctx, r)
	if err != nil {
		return runRecord{}, err
	}
	var sample []int64
	if oneIn := samplingOf(status); oneIn > 1 {
		if sample, err = d.reports.Sample(ctx, status.Rollout, status.Run, oneIn); err != nil {
			return runRecord{}, err
		}
	}
	return d.readJobs(ctx, status, sample)
}

// readJobs reads a run with the given jobs or, if that is nil, with all.
func (d *dashboard) readJobs(ctx context.Context, status store.Status, jobs []int64) (record runRecord, err error) {
	record.status = status
	record.times, _, err = d.readCalendar(ctx)
	if err != nil {
		return record, err
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		record.Run, err = d.reports.RunWithJobs(ctx, record.status.Rollout, record.status.Run, record.times.LabelKeys(), jobs)
		return err
	})
	if !record.status.State.Final() {
		reads.Go(func() error {
			all, end, err := d.store.ForecastJobs(ctx, record.status.Rollout, jobs)
			record.forecasts = make(map[string]store.JobForecast, len(all))
			for _, forecast := range all {
				record.forecasts[forecast.Cluster] = forecast
			}
			record.expectedEnd = end
			return err
		})
	}
	err = reads.Wait()
	return record, err
}

type runPage struct {
	runRow
	Spec               spec.Rollout
	Digest             string
	RetryOf, RetriedBy int
	Now, ExpectedEnd   time.Time
	// Pace is that of the open stage while there is one, and otherwise the strategy's.
	Pace     pace
	Override string
	NextStep string
	// NeedsApproval is set if the run waits for one, and MayNeedApproval if it has or may come to need any.
	NeedsApproval, MayNeedApproval bool
	Buttons                        []button
	Stages                         []stageView
	Dense                          bool
	// OneIn is more than 1 if the page is drawn from a sample.
	OneIn                               int
	Failures, Changing, UnderWay, Waits groupList
	Timeline                            []chart
}

type pace struct {
	MaxConcurrency, MaxFailures *spec.Amount
}

func paceOf(stage spec.Stage, strategy spec.Strategy) pace {
	return pace{cmp.Or(stage.MaxConcurrency, strategy.MaxConcurrency), cmp.Or(stage.MaxFailures, &strategy.MaxFailures)}
}

func (d *dashboard) run(ctx context.Context, r request) (page, error) {
	record, err := d.readRun(ctx, r)
	if err != nil {
		return page{}, err
	}
	status := record.status
	causes := groupJobs(status, record.Jobs, record.forecasts)
	content := runPage{
		runRow: newRunRow(status, r.now), Spec: record.Spec, Digest: record.Digest, RetryOf: record.RetryOf, RetriedBy: record.RetriedBy,
		Now: r.now, ExpectedEnd: record.expectedEnd, Pace: paceOf(spec.Stage{}, record.Spec.Strategy), Dense: len(record.Jobs) >= denseFrom,
		Override: describeOverride(record.Spec.Override, r.now), NeedsApproval: status.AwaitsApproval, OneIn: samplingOf(status),
		Failures: r.shown(causes.failures), Changing: r.shown(causes.changing), UnderWay: r.shown(causes.underWay), Waits: r.shown(causes.waits),
	}
	if len(record.Stages) > 0 && len(record.Jobs) > 0 {
		content.Stages = stageViews(record)
		content.Timeline = timeline(status, record.Run, record.forecasts, record.times, r.now)
	}
	for _, stage := range content.Stages {
		if stage.Current {
			content.Pace = stage.Pace
		}
		content.MayNeedApproval = content.MayNeedApproval || stage.ApproveBefore
	}
	content.MayNeedApproval = status.State == plan.RunRunning && (content.MayNeedApproval || len(record.Approvers) > 0)
	err = d.offerActions(ctx, r, &content)
	return page{fmt.Sprintf("%s, run %d", status.Rollout, status.Run), "runs", content}, err
}

// offerActions adds what to do next, and the buttons for it. Only a rollout's latest run can be acted on.
func (d *dashboard) offerActions(ctx context.Context, r request, content *runPage) error {
	if content.State.Final() {
		latest, err := d.store.Status(ctx, content.Rollout, 0)
		if err != nil || latest.Run != content.Run {
			return err
		}
	}
	run := control.Run{Rollout: content.Rollout, Number: content.Run}
	allowed := d.control.Authorize(ctx, r.who, control.Operator, run) == nil
	content.Buttons = r.buttons(run, allowed, nil, runOperations(content.Status)...)
	if content.State.Final() || content.ReasonCode == plan.ReasonNoWorker {
		content.NextStep = plan.NextStep(content.ReasonCode, content.Rollout)
	}
	running := content.State == plan.RunRunning
	for _, own := range content.Failures.Groups {
		var retriable []string
		if running && own.Badge != string(plan.Removed) {
			retriable = own.clusters()
			own.Buttons = r.buttons(run, allowed, retriable, "retry")
		}
		own.Advice = plan.NextStep(plan.ReasonCode(own.Code), content.Rollout, retriable...)
	}
	for _, own := range content.Waits.Groups {
		if running && needsMending(plan.ReasonCode(own.Code)) {
			own.Buttons = r.buttons(run, allowed, own.clusters(), "postpone", "skip")
		}
	}
	return nil
}

func runOperations(status store.Status) []string {
	switch {
	case status.State == plan.RunSucceeded || status.State == plan.RunCleaning:
		return nil
	case status.State.Final():
		return []string{"retry"}
	case status.State == plan.RunStopping:
		return []string{"abort"}
	case status.Paused:
		return []string{"resume", "abort"}
	}
	return []string{"pause", "abort"}
}

func describeOverride(override *spec.Override, now time.Time) string {
	switch {
	case override == nil:
		return ""
	case override.Until == "":
		return "It may set the calendar aside: " + override.Reason
	case now.Before(override.Ends()):
		return "It may set the calendar aside until " + when(override.Ends().UTC()) + ": " + override.Reason
	}
	return "Its override ended at " + when(override.Ends().UTC()) + ", and the calendar applies again. The reason was: " + override.Reason
}

type stageView struct {
	spec.Stage
	Pace     pace
	Approver string
	Current  bool
	Jobs     []report.Job
	// Link lists its jobs. Bar sums up cells that may be too many to see at once.
	Link string
	Bar  bar
	// Start is expected only of a stage that has not begun. Either may be zero.
	Start, End time.Time
}

func stageViews(record runRecord) []stageView {
	views := make([]stageView, len(record.Stages))
	counts := make([]map[plan.JobState]int, len(views))
	for i, stage := range record.Stages {
		settings := record.Spec.Stage(stage.Name)
		counts[i] = map[plan.JobState]int{}
		views[i] = stageView{Stage: settings, Pace: paceOf(settings, record.Spec.Strategy), Approver: record.Approvers[stage.Name],
			Current: i == record.Opened && record.status.State == plan.RunRunning,
			Link:    runPath(record.status.Rollout, record.status.Run) + "/jobs?stage=" + url.QueryEscape(stage.Name)}
	}
	for _, job := range record.Jobs {
		view := &views[job.Stage]
		forecast := record.forecasts[job.Cluster]
		view.Jobs = append(view.Jobs, job)
		if job.Stage > record.Opened && !forecast.Start.IsZero() && (view.Start.IsZero() || forecast.Start.Before(view.Start)) {
			view.Start = forecast.Start
		}
		if forecast.End.After(view.End) {
			view.End = forecast.End
		}
	}
	for _, count := range record.Counts {
		counts[count.Stage][shownState(count.State, count.Relapsed)] += count.Jobs
	}
	for i := range views {
		views[i].Bar = stateBar(counts[i], views[i].Link+"&")
	}
	return views
}
