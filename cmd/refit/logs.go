package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/store"
)

func (a *app) logsCommand() *cobra.Command {
	var request api.OutputRequest
	command := &cobra.Command{
		Use:   "logs NAME CLUSTER",
		Short: "Print what a rollout's program printed for one cluster",
		Long: `Print what the program of a command source printed for one cluster of a rollout.

The first and the last 256 KiB of each run of the program are kept. For rows, query
the view program_output with refit sql.`,
		Example: "  refit logs k8s-1-33 payments-prod --follow\n  refit logs k8s-1-33 payments-prod --run 2",
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			request.Rollout = args[0]
			request.Cluster = args[1]
			err := a.logs(command.Context(), request)
			// Ctrl-C is the usual way to stop following, so it gets no message.
			if err != nil && command.Context().Err() != nil {
				return exitError{status: exitInterrupted}
			}
			return err
		},
	}
	command.Flags().BoolVarP(&request.Follow, "follow", "f", false, "go on printing until the cluster's job ends")
	command.Flags().IntVar(&request.Run, "run", 0, "the run's number; without it, the latest run that has the cluster")
	return command
}

func (a *app) logs(ctx context.Context, request api.OutputRequest) (err error) {
	printer := &logPrinter{app: a}
	if request.Follow {
		err = a.follower().Output(ctx, request, printer.printAll)
	} else {
		stored, readErr := api.Output.Call(ctx, a.caller, request)
		err = errors.Join(readErr, printer.printAll(stored))
	}
	if err != nil {
		return err
	}
	if printer.last.ID == 0 {
		a.sayf("No program has printed anything for %s in run %d of %s.", printer.job.Cluster, printer.job.Run, request.Rollout)
	}
	return printer.endLine()
}

// logPrinter prints a job's output piece by piece. It names each run of the program on standard error.
type logPrinter struct {
	app  *app
	job  store.JobRef
	last store.StoredOutput
	// inLine is set while what has been printed does not end with a newline.
	inLine bool
}

func (p *logPrinter) printAll(output control.Output) error {
	p.job = output.Job
	for _, piece := range output.Pieces {
		if err := p.print(piece); err != nil {
			return err
		}
	}
	return nil
}

func (p *logPrinter) print(piece store.StoredOutput) error {
	expected := p.last.NextByte
	if piece.Step != p.last.Step || piece.Attempt != p.last.Attempt {
		if err := p.endLine(); err != nil {
			return err
		}
		p.app.sayf("Run %d, %s, attempt %d: %s", p.job.Run, p.job.Cluster, piece.Attempt, piece.Step)
		expected = 0
	}
	p.last = piece
	if piece.FirstByte <= expected {
		return p.write(piece.Text)
	}
	if err := p.endLine(); err != nil {
		return err
	}
	return p.write(fmt.Sprintf("[%d bytes are left out]\n%s", piece.FirstByte-expected, piece.Text))
}

func (p *logPrinter) endLine() error {
	if !p.inLine {
		return nil
	}
	return p.write("\n")
}

func (p *logPrinter) write(text string) error {
	if text != "" {
		p.inLine = !strings.HasSuffix(text, "\n")
	}
	_, err := io.WriteString(p.app.stdout, text)
	return err
}
