package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/output"
	"github.com/refit-fleet/refit/internal/version"
	"github.com/refit-fleet/refit/store"
)

// The results of a check.
const (
	resultOK      = "ok"
	resultWarning = "warning"
	resultFailed  = "failed"
)

const oldestNATS = "2.10.23"

// finding is the result of one check, and what to do about it.
type finding struct{ check, result, detail, fix string }

func (a *app) doctorCommand() *cobra.Command {
	var hub hubFlags
	var files, only []string
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the database, NATS and each source, and say how to fix what is wrong",
		Long: `Check the database, NATS, and each source's hub and permissions, and say how to fix what
is wrong. It changes nothing. Run it where a worker runs, with the worker's settings.

It exits 1 if a check failed, and 0 if there are only warnings.`,
		Example: "  refit doctor\n  refit doctor --source eu\n  refit doctor -f sources.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			a.asIs = true
			findings := append([]finding{a.checkDatabase(ctx)}, a.checkNATS(ctx)...)
			sources, err := a.checkSources(ctx, hub, files, only)
			if err != nil {
				return err
			}
			return a.printFindings(append(findings, sources...))
		},
	}
	hub.register(command)
	fileFlag(command, &files)
	command.Flags().StringSliceVar(&only, "source", nil, "check only this source (repeatable)")
	return a.printsRows(command)
}

func (a *app) printFindings(findings []finding) (err error) {
	for i, f := range findings {
		findings[i].detail = strings.TrimPrefix(f.detail, f.check+": ")
	}
	if a.format == output.Table {
		// A table would push each fix off the screen.
		var text strings.Builder
		for _, f := range findings {
			if fmt.Fprintf(&text, "%-8s %s: %s\n", f.result, f.check, output.Plain(f.detail)); f.fix != "" {
				fmt.Fprintf(&text, "%8s %s\n", "fix:", output.Plain(f.fix))
			}
		}
		_, err = fmt.Fprint(a.stdout, text.String())
	} else {
		err = printAll(a, []string{"check", "result", "detail", "fix"}, nil, findings, func(f finding) []any { return []any{f.check, f.result, f.detail, f.fix} })
	}
	if err == nil && slices.ContainsFunc(findings, func(f finding) bool { return f.result == resultFailed }) {
		return exitError{status: exitFailure}
	}
	return err
}

func (a *app) checkDatabase(ctx context.Context) finding {
	const check = "database"
	if !a.hasDatabase() {
		folder, err := a.folder()
		if err == nil {
			err = folder.CanRunPostgres()
		}
		if err != nil {
			return finding{check, resultFailed, err.Error(), "runs need a database; drift, plan and get clusters work without one"}
		}
		return finding{check, resultOK, "embedded; the first run will create it in " + string(folder), ""}
	}
	db, err := a.openStore(ctx)
	switch {
	case errors.Is(err, store.ErrBehind):
		return finding{check, resultFailed, err.Error(), "run `refit migrate`"}
	case err != nil && a.embedded():
		return finding{check, resultFailed, err.Error(), "see postgres.log in the state folder"}
	case err != nil:
		return finding{check, resultFailed, err.Error(), "check REFIT_DATABASE_URL, and that the server lets this machine and role in"}
	}
	server, err := db.Reports().Database(ctx)
	switch detail := fmt.Sprintf("PostgreSQL %s as role %s, installation %s", server.Version, server.Role, db.Installation()); {
	case err != nil:
		return finding{check, resultFailed, err.Error(), "grant the role the use of schema refit"}
	case !server.Writable:
		return finding{check, resultWarning, detail + ", which cannot write", "give schedulers and workers the primary server, and the role that owns schema refit"}
	case !server.Durable:
		return finding{check, resultWarning, detail + "; a crash could lose the record of a step", "turn fsync and synchronous_commit on"}
	default:
		return finding{check, resultOK, detail, ""}
	}
}

func (a *app) checkNATS(ctx context.Context) []finding {
	const check = "nats"
	if a.nats.URL == "" && a.embedded() {
		return []finding{{check, resultOK, "embedded", ""}}
	} else if a.nats.URL == "" {
		return []finding{{check, resultWarning, "no URL is set, so only processes that share a state folder hear each other", "set REFIT_NATS_URL"}}
	}
	messages, err := a.openQueue(ctx)
	if err != nil {
		return []finding{{check, resultFailed, err.Error(), "check REFIT_NATS_URL, REFIT_NATS_CREDS and REFIT_NATS_CA"}}
	}
	server, err := messages.ServerVersion(ctx)
	if err != nil {
		return []finding{{check, resultFailed, "JetStream does not answer: " + err.Error(), "enable JetStream on the server and in this user's account, and let the user publish to $JS.API.>"}}
	} else if version.Read(server).CompareRelease(version.Read(oldestNATS)) < 0 {
		return []finding{{check, resultFailed, "the server is NATS " + server, "upgrade it to " + oldestNATS + " or later"}}
	}
	scheduler := finding{"scheduler", resultOK, "one answers", ""}
	if _, err := messages.Status(ctx, "refit-doctor"); err != nil {
		scheduler = finding{"scheduler", resultWarning, err.Error(), "start `refit scheduler` or `refit up`"}
	}
	return []finding{{check, resultOK, "NATS " + server + " with JetStream", ""}, scheduler}
}
