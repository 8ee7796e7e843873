package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/follow"
	"github.com/refit-fleet/refit/internal/names"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/messages"
)

type submitFlags struct {
	changeFlags
	id, maxConcurrency string
	target             spec.Target
	sources            []string
	requester          string
	wait               bool
	timeout            durationFlag
}

func (a *app) submitCommand() *cobra.Command {
	var s submitFlags
	command := &cobra.Command{
		Use:   "submit CLUSTER... TARGET",
		Short: "Ask for an ad-hoc job, through NATS or a server",
		Long: `Ask for an ad-hoc job, through NATS or with --server. It needs no database and no kubeconfig.

The request is sent again until a scheduler has accepted or rejected it. The same
request under the same id does nothing more, so a script may repeat it safely.`,
		Example: "  refit submit edge-07 --to 1.33.4 --id chg-4711 --wait",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := a.checkOverride(command, s.override); err != nil {
				return err
			}
			return a.submit(command.Context(), s, args)
		},
	}
	registerTargetFlags(command, &s.target)
	s.register(command)
	flags := command.Flags()
	flags.StringVar(&s.id, "id", "", "the request's id, which names its rollout; the default is new each time")
	flags.StringVar(&s.maxConcurrency, "max-concurrency", "", "how many clusters at a time (default 1)")
	flags.StringSliceVar(&s.sources, "source", nil, "look for the clusters only in this source (repeatable)")
	flags.StringVar(&s.requester, "requester", "", "in NATS, the last token of the subject; the default is the OS user")
	flags.BoolVar(&s.wait, "wait", false, "wait until the run is over, and exit as run does")
	flags.Var(&s.timeout, "timeout", "stop waiting after this long, and exit 4")
	return a.withOutputFlag(command)
}

// request makes the request, and checks it as a scheduler would, so that a mistake in the flags is never sent.
func (s submitFlags) request(clusters []string) (messages.Request, error) {
	request := messages.Request{
		ID:       cmp.Or(s.id, "adhoc-"+strings.ToLower(rand.Text()[:10])),
		Clusters: clusters,
		Sources:  s.sources,
		Target: messages.Target{
			Version:  s.target.Version,
			Track:    s.target.Track,
			Release:  s.target.Release,
			Catalog:  s.target.Catalog,
			Policies: s.target.Policies,
			Enforce:  s.target.Enforce,
		},
		MaxConcurrency: s.maxConcurrency,
		ChangeRef:      s.changeRef,
	}
	if s.override.Reason != "" {
		request.Override = &s.override
	}
	body, err := json.Marshal(request)
	if err != nil {
		return request, err
	}
	_, err = spec.ParseRequest(body)
	return request, withFlagNames(err)
}

func (a *app) submit(ctx context.Context, flags submitFlags, clusters []string) error {
	request, err := flags.request(clusters)
	if err != nil {
		return err
	}
	status, err := a.sendRequest(ctx, flags, request)
	if exit, stopped := errors.AsType[exitError](err); stopped {
		exit.cause = fmt.Errorf("request %s is not over; the same command with --id %[1]s follows it", request.ID)
		return exit
	}
	if err != nil {
		return err
	}
	row := []any{status.Rollout, orNil(status.Run), status.State, status.Reason, orNil(status.ReasonCode)}
	tableColumns := []string{"rollout", "run", "state", "reason"}
	if err := a.printRows(slices.Concat(tableColumns, []string{"reason_code"}), tableColumns, row); err != nil {
		return err
	}
	if status.State == messages.StateRejected {
		return exitError{status: exitFailure, detailed: exitRejected}
	}
	if !flags.wait {
		return nil
	}
	outcome := plan.RunState(status.State)
	// A run that ended in its survey has no cluster to show.
	code := plan.ReasonCode(status.ReasonCode)
	if outcome != plan.RunSucceeded && code != plan.ReasonSurveyFailed && code != plan.ReasonInvalidSelection {
		a.sayf("See each cluster's reason with `refit history --rollout %s`.", status.Rollout)
	}
	return exitForRun(outcome)
}

// requestChannel is a way to send a request, and to ask how it stands.
type requestChannel struct {
	send, status func(context.Context) (messages.Status, error)
}

func (a *app) openRequestChannel(ctx context.Context, flags submitFlags, request messages.Request) (requestChannel, error) {
	if a.server != "" {
		return requestChannel{
			send: func(ctx context.Context) (messages.Status, error) {
				status, err := api.Submit.Call(ctx, a.caller, api.SubmitRequest{Request: request})
				if errors.Is(err, control.ErrRejected) {
					return messages.Status{Rollout: request.ID, State: messages.StateRejected, Reason: err.Error()}, nil
				}
				return status, err
			},
			status: func(ctx context.Context) (messages.Status, error) {
				return api.RequestStatus.Call(ctx, a.caller, api.RequestID{ID: request.ID})
			},
		}, nil
	}
	if a.nats.URL == "" && a.noSchedulerRuns() {
		a.sayf("No scheduler is up, so the request waits for `refit up`.")
	}
	client, err := a.openQueue(ctx)
	requester := cmp.Or(flags.requester, names.Fit(osUser(), names.MaxLabel))
	return requestChannel{
		send:   func(ctx context.Context) (messages.Status, error) { return client.Submit(ctx, requester, request) },
		status: func(ctx context.Context) (messages.Status, error) { return client.Status(ctx, request.ID) },
	}, err
}

// sendRequest returns once the request has been accepted or rejected or, with --wait, once the run has ended.
func (a *app) sendRequest(ctx context.Context, flags submitFlags, request messages.Request) (status messages.Status, err error) {
	channel, err := a.openRequestChannel(ctx, flags, request)
	if err != nil {
		return status, err
	}
	err = a.waitFor(ctx, waitFlags{timeout: flags.timeout}, nil, func(ctx context.Context) (err error) {
		status, err = channel.send(ctx)
		if err != nil || !flags.wait || status.Over() {
			return err
		}
		a.sayf("Accepted as run %d of rollout %s.", status.Run, status.Rollout)
		said := ""
		status, err = follow.Request(ctx, channel.status, func(status messages.Status) {
			if status.State == string(plan.RunRunning) && status.Reason != "" && status.Reason != said {
				said = status.Reason
				a.sayf("It waits: %s.", said)
			}
		})
		return err
	})
	return status, err
}
