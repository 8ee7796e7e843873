package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/output"
	"github.com/refit-fleet/refit/internal/spec"
)

var historyTableColumns = []string{"rollout", "run", "cluster", "stage", "batch", "state", "from_version", "to_version", "finished_at", "reason"}

func (a *app) historyCommand() *cobra.Command {
	var filter api.HistoryRequest
	var since string
	command := &cobra.Command{
		Use:     "history",
		Short:   "List jobs, oldest first",
		Long:    "List the rows of job_history, oldest first. A table shows the main columns, the other formats all of them.",
		Example: "  refit history --cluster edge-07\n  refit history --state failed,timed_out --since 7d -o csv",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.history(command.Context(), filter, since)
		},
	}
	flags := command.Flags()
	flags.StringVar(&filter.Cluster, "cluster", "", "only this cluster, by id or name")
	flags.StringVar(&filter.Rollout, "rollout", "", "only this rollout")
	flags.StringSliceVar(&filter.States, "state", nil, "only jobs in these states")
	flags.StringVar(&since, "since", "", "only jobs that had not finished by then: 7d, 2027-01-31 (UTC) or an RFC 3339 time")
	return a.withOutputFlag(command)
}

func (a *app) history(ctx context.Context, filter api.HistoryRequest, since string) (err error) {
	filter.Since, err = parsePastTime("--since", since, time.Now())
	if err != nil {
		return err
	}
	err = a.printStream(historyTableColumns, func(rows output.Rows) error { return api.History.Stream(ctx, a.caller, filter, rows) })
	if err == nil {
		a.warnOfUnknownNames(ctx, filter)
	}
	return err
}

// warnOfUnknownNames keeps a misspelt name from reading as a clean record.
func (a *app) warnOfUnknownNames(ctx context.Context, filter api.HistoryRequest) {
	if filter.Cluster != "" {
		if _, err := api.Why.Call(ctx, a.caller, api.WhyRequest{Cluster: filter.Cluster}); errors.Is(err, control.ErrNotFound) {
			a.sayf("Warning: no cluster is known as %s; see `refit get clusters`.", filter.Cluster)
		}
	}
	if filter.Rollout != "" {
		if _, err := a.follower().Status(ctx, control.Run{Rollout: filter.Rollout}, true); errors.Is(err, control.ErrNotFound) {
			a.sayf("Warning: no rollout named %s has run; see `refit get runs`.", filter.Rollout)
		}
	}
}

// parsePastTime reads a flag's time, or a duration that reaches back from now. It is zero for no text.
func parsePastTime(flag, text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	var ago spec.Duration
	if err := ago.UnmarshalText([]byte(text)); err == nil {
		return now.Add(-ago.Std()), nil
	}
	if at, err := parseTime(text); err == nil {
		return at, nil
	}
	return time.Time{}, usagef("%s %q: use a duration such as 7d or 12h, a date such as 2026-01-31, or an RFC 3339 time", flag, text)
}

func (a *app) sqlCommand() *cobra.Command {
	return a.withOutputFlag(&cobra.Command{
		Use:   "sql QUERY",
		Short: "Run one read-only query",
		Long: `Run one read-only query. The views of schema refit need no prefix: job_history,
step_history, run_history, check_history, approvals, cluster_states, version_history,
copied_resources, event_log, program_output. With --server it needs the role admin.`,
		Example: `  refit sql "select state, count(*) from job_history group by state"
  refit sql "select * from copied_resources where deleted_at is null" -o json`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.printStream(nil, func(rows output.Rows) error {
				return api.Query.Stream(command.Context(), a.caller, api.QueryRequest{SQL: args[0]}, rows)
			})
		},
	})
}
