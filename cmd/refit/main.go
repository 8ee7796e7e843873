// Command refit upgrades fleets of Kubernetes clusters.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"k8s.io/klog/v2"

	"github.com/refit-fleet/refit/internal/embedded"
	"github.com/refit-fleet/refit/internal/spec"
)

// Exit statuses.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitPartial     = 3
	exitStillLive   = 4
	exitInterrupted = 130
)

// exitError ends the command with a status of its own. With no cause, the
// output has said all that there is to say.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

func usagef(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func main() {
	embedded.Keep()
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
	if faults, invalid := errors.AsType[spec.Faults](err); invalid {
		a.sayf("%v", faults)
		return exitUsage
	}
	if message := err.Error(); a.began && a.logFormat == "json" && command.GroupID == groupServe {
		a.log.Error("stopped", "error", message)
	} else if message != "" {
		a.sayf("refit: %s", message)
	}
	if exit, own := errors.AsType[exitError](err); own {
		return exit.status
	}
	if !a.began {
		a.sayf("See `%s --help`.", command.CommandPath())
		return exitUsage
	}
	return exitFailure
}
