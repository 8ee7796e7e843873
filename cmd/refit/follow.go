package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/follow"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/store"
)

func (a *app) follower() follow.Follower {
	return follow.Follower{Caller: a.caller, Log: a.log, RunEnded: a.runEnded}
}

// followToExit is followAndPrint for a command whose exit status is that of its runs.
func (a *app) followToExit(ctx context.Context, wait waitFlags, runs ...control.Run) error {
	ended, err := a.followAndPrint(ctx, wait, runs...)
	if err != nil {
		return err
	}
	return exitForRuns(ended)
}

// followAndPrint shows the progress of runs until they end, and then prints them. After
// a timeout or a signal it still prints them, as they were last seen.
func (a *app) followAndPrint(ctx context.Context, wait waitFlags, runs ...control.Run) ([]store.Status, error) {
	var rollouts []string
	for _, run := range runs {
		rollouts = append(rollouts, run.Rollout)
	}
	var last []store.Status
	err := a.waitFor(ctx, wait, rollouts, func(ctx context.Context) (err error) {
		last, err = a.showProgress(ctx, runs)
		return err
	})
	if len(last) == 0 {
		return nil, err
	}
	printErr := a.printResult(context.WithoutCancel(ctx), last)
	if err != nil {
		return last, err
	}
	return last, printErr
}

func (a *app) showProgress(ctx context.Context, runs []control.Run) ([]store.Status, error) {
	display := newProgress(a.stderr)
	defer display.close()
	start := time.Now()
	return a.follower().Runs(ctx, runs, func(statuses []store.Status) {
		// The worker that this command brings may not have registered yet, which is no cause for alarm.
		if time.Since(start) <= plan.WorkerGrace && slices.ContainsFunc(statuses, lacksWorker) {
			return
		}
		display.show(statuses, time.Now())
	})
}

func lacksWorker(status store.Status) bool {
	return !status.State.Final() && status.ReasonCode == plan.ReasonNoWorker
}

// printResult prints the runs and their missed clusters, and says how to go on with any that is still live.
func (a *app) printResult(ctx context.Context, statuses []store.Status) error {
	full := make([]control.RunStatus, len(statuses))
	var readErr error
	for i, status := range statuses {
		read, err := a.follower().Status(ctx, control.Run{Rollout: status.Rollout, Number: status.Run}, false)
		readErr = cmp.Or(readErr, err)
		full[i] = read
		// What is printed must agree with the exit status.
		full[i].Status = status
	}
	printErr := a.printStatuses(full)
	a.sayMissed(full)
	a.sayNextSteps(full)
	for _, status := range statuses {
		if status.State.Final() {
			continue
		}
		if a.noSchedulerRuns() {
			a.sayf("Run %d of %s is still live: steps under way go on, and no new one starts.\n"+
				"Carry on with the same command or `refit up`, or end it with `refit abort %[2]s`.", status.Run, status.Rollout)
		} else {
			a.sayf("Run %d of %s is still live. Follow it with `refit status %[2]s --watch`, or end it with `refit abort %[2]s`.",
				status.Run, status.Rollout)
		}
	}
	return errors.Join(readErr, printErr)
}
