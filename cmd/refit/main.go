// Command refit upgrades fleets of Kubernetes clusters.
//
// This package has only flags, wiring and printing. What a command asks for is an
// operation of internal/api, which is carried out here or by a server.
package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/refit-fleet/refit/internal/embedded"
	"github.com/refit-fleet/refit/internal/spec"
)

func main() {
	embedded.RunSupervisorIfRequested()
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200) // the heap is small, and decoding events makes much garbage
	}
	// client-go logs in a form of its own, and what matters of it reaches Refit as errors.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(a.execute(ctx, os.Args[1:]))
}

// execute runs one command line, and returns its exit status.
func (a *app) execute(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	a.closeAll()
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		// Whatever was under way has not failed, so it is not named.
		err = exitError{status: exitInterrupted, cause: errors.New("interrupted")}
	}
	a.printError(command, err)
	if !a.parsed {
		a.sayf("See `%s --help`.", command.CommandPath())
		return exitUsage
	}
	if a.detailedExitCodes {
		return detailedExitStatus(err)
	}
	return exitStatus(err)
}

func (a *app) printError(command *cobra.Command, err error) {
	if faults, invalid := errors.AsType[spec.Faults](err); invalid {
		// Each fault starts with its file and line, where an editor looks for them.
		a.sayf("%v", faults)
		return
	}
	if a.parsed && a.logFormat == "json" && command.GroupID == groupServe {
		a.log.Error("stopped", "error", err.Error())
		return
	}
	if message := err.Error(); message != "" {
		a.sayf("refit: %s", message)
	}
}
