package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/doctor"
	"github.com/refit-fleet/refit/internal/output"
)

func (a *app) doctorCommand() *cobra.Command {
	var request api.DoctorRequest
	var files []string
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the database, NATS and each source, and say how to fix what is wrong",
		Long: `Check the database, NATS, the --endpoints file, and each source's hub and permissions, and
say how to fix what is wrong. It changes nothing. Run it where a worker runs, with the
worker's settings. With --server it checks what the server reaches.

It exits 1 if a check failed, and 0 if there are only warnings.`,
		Example: "  refit doctor\n  refit doctor --source eu\n  refit doctor -f sources.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.doctor(command.Context(), request, files)
		},
	}
	registerSourceFlags(command, &request.SourceChoice)
	a.registerFileFlag(command, &files)
	return a.withOutputFlag(command)
}

func (a *app) doctor(ctx context.Context, request api.DoctorRequest, files []string) error {
	given, err := a.readOptionalDocuments(files)
	if err != nil {
		return err
	}
	request.Documents = given.forRequest()
	a.noMigrate = true
	if local, isLocal := a.caller.(api.Local); isLocal {
		local.Doctor.ExpectWorkers = !a.noSchedulerRuns()
		// The embedded NATS is there to be tried only while a scheduler runs.
		if a.usesEmbeddedDatabase() && local.Doctor.ExpectWorkers {
			local.Doctor.OpenQueue = a.openQueue
		}
	}
	diagnosis, err := api.Doctor.Call(ctx, a.caller, request)
	// After an interrupt, every remaining check has failed for that reason alone.
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	findings := diagnosis.Findings
	if err := a.printFindings(findings); err != nil {
		return err
	}
	if doctor.AnyFailed(findings) {
		return exitError{status: exitFailure}
	}
	return nil
}

func (a *app) printFindings(findings []doctor.Finding) error {
	if a.format != output.Table {
		return printItems(a, []string{"check", "result", "detail", "fix"}, nil, findings, func(finding doctor.Finding) []any {
			return []any{finding.Check, string(finding.Result), finding.Detail, finding.Fix}
		})
	}
	// Each fix gets a line of its own, because a table would push it off the screen.
	var text strings.Builder
	for _, finding := range findings {
		fmt.Fprintf(&text, "%-8s %s: %s\n", finding.Result, finding.Check, output.Sanitize(finding.Detail))
		if finding.Fix != "" {
			fmt.Fprintf(&text, "%8s %s\n", "fix:", output.Sanitize(finding.Fix))
		}
	}
	_, err := fmt.Fprint(a.stdout, text.String())
	return err
}
