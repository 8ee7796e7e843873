package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/names"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/messages"
	"github.com/refit-fleet/refit/store"
)

type submitFlags struct {
	request   messages.Request
	target    targetFlags
	override  messages.Override
	requester string
	wait      bool
	timeout   durationFlag
}

func (a *app) submitCommand() *cobra.Command {
	var s submitFlags
	command := &cobra.Command{
		Use:   "submit CLUSTER... TARGET",
		Short: "Ask for an ad-hoc job through NATS",
		Long: `Ask for an ad-hoc job through NATS. It needs no database and no kubeconfig.

The request is sent again until a scheduler has accepted or rejected it. The same
request under the same id does nothing more, so a script may repeat it safely.`,
		Example: "  refit submit edge-07 --to 1.33.4 --id chg-4711 --wait",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			s.request.Clusters = args
			return a.submit(command.Context(), s)
		},
	}
	s.target.register(command)
	flags := command.Flags()
	flags.StringVar(&s.request.ID, "id", "", "the request's id, which names its rollout; the default is new each time")
	flags.StringVar(&s.request.MaxConcurrency, "max-concurrency", "", "how many clusters at a time (default 1)")
	flags.StringVar(&s.request.ChangeRef, "change-ref", "", "free text, kept in history")
	flags.StringVar(&s.override.Reason, "override", "", "the reason for setting the calendar aside")
	flags.StringSliceVar(&s.override.Bypass, "bypass", []string{spec.BypassWindow}, "with --override, what to set aside: window, freeze")
	flags.StringVar(&s.requester, "requester", "", "the last token of the subject; the default is the OS user")
	flags.BoolVar(&s.wait, "wait", false, "wait until the run is over, and exit as run does")
	flags.Var(&s.timeout, "timeout", "stop waiting after this long, and exit 4")
	return a.printsRows(command)
}

func (s submitFlags) build() (messages.Request, error) {
	request, target := s.request, s.target.Target
	request.ID = cmp.Or(request.ID, "adhoc-"+strings.ToLower(rand.Text()[:10]))
	request.Target = messages.Target{Version: target.Version, Track: target.Track, Release: target.Release, Catalog: target.Catalog,
		Policies: target.Policies, Enforce: target.Enforce}
	if s.override.Reason != "" {
		request.Override = &s.override
	}
	body, err := json.Marshal(request)
	if err == nil {
		_, err = spec.ParseRequest(body)
	}
	return request, asFlags(err)
}

func (a *app) submit(ctx context.Context, flags submitFlags) error {
	request, err := flags.build()
	if err != nil {
		return err
	}
	if a.nats.URL == "" && a.unattended() {
		a.sayf("No scheduler is up, so the request waits for `refit up`.")
	}
	client, err := a.openQueue(ctx)
	if err != nil {
		return err
	}
	var status messages.Status
	err = a.attend(ctx, waitFlags{timeout: flags.timeout}, nil, func(ctx context.Context) (err error) {
		if status, err = client.Submit(ctx, cmp.Or(flags.requester, names.Fit(osUser(), names.MaxLabel)), request); err == nil && flags.wait && !status.Over() {
			a.sayf("Accepted as run %d of rollout %s.", status.Run, status.Rollout)
			status, err = client.Wait(ctx, request.ID)
		}
		return err
	})
	if exit, stopped := errors.AsType[exitError](err); stopped {
		return exitError{exit.status, fmt.Errorf("request %s is not over; the same command with --id %[1]s follows it", request.ID)}
	} else if err != nil {
		return err
	}
	if err := printAll(a, []string{"rollout", "run", "state", "reason"}, nil, []messages.Status{status}, func(s messages.Status) []any {
		return []any{s.Rollout, orNil(s.Run), s.State, s.Reason}
	}); err != nil || status.State != messages.StateRejected && !flags.wait {
		return err
	}
	if status.State != messages.StateRejected && status.State != string(plan.RunSucceeded) {
		a.sayf("See each cluster's reason with `refit history --rollout %s`.", status.Rollout)
	}
	return exitFor([]store.Status{{State: plan.RunState(status.State)}})
}
