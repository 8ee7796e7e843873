package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/store"
)

func TestTheExitStatusFollowsFromTheKindOfError(t *testing.T) {
	runs := func(states ...plan.RunState) error {
		var ended []store.Status
		for _, state := range states {
			ended = append(ended, store.Status{State: state})
		}
		return exitForRuns(ended)
	}
	for name, c := range map[string]struct {
		err  error
		want int
	}{
		"invalid input":                   {control.Invalidf("no"), 2},
		"an invalid document":             {fmt.Errorf("reading: %w", spec.Faults{{Message: "no"}}), 2},
		"wrong usage":                     {usagef("no"), 2},
		"an unknown name":                 {control.ErrNotFound, 1},
		"a conflict":                      {control.ErrConflict, 1},
		"a failure that sounds invalid":   {errors.New("invalid"), 1},
		"a partial run beside a good one": {runs(plan.RunPartial, plan.RunSucceeded), 3},
		"a failed run beside a partial":   {runs(plan.RunFailed, plan.RunPartial), 1},
		"an aborted run":                  {runs(plan.RunSucceeded, plan.RunAborted), 1},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Equal(t, c.err != nil, true)
			testenv.Equal(t, exitStatus(c.err), c.want)
		})
	}
	testenv.Must(t, runs(plan.RunSucceeded, plan.RunSucceeded))
}

func TestAFaultInTheFlagsNamesTheFlag(t *testing.T) {
	for name, c := range map[string]struct {
		fault spec.Fault
		want  string
	}{
		"a field of a rollout":      {spec.Fault{Field: "spec.target.version"}, "--to"},
		"a field of a request":      {spec.Fault{Field: "target.version"}, "--to"},
		"one of a repeated flag":    {spec.Fault{Field: "spec.target.policies[1]"}, "--policy"},
		"a field that has no flag":  {spec.Fault{Field: "spec.clusters[0]"}, "clusters"},
		"a field that is in a file": {spec.Fault{File: "r.yaml", Field: "spec.target.version"}, "spec.target.version"},
	} {
		t.Run(name, func(t *testing.T) {
			faults, _ := errors.AsType[spec.Faults](withFlagNames(spec.Faults{c.fault}))
			testenv.Equal(t, faults[0].Field, c.want)
		})
	}
}

func TestACommandThatIsInterruptedWhileItStartsSaysSo(t *testing.T) {
	t.Parallel()
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	var stderr strings.Builder
	a := &app{stdout: io.Discard, stderr: &stderr}
	status := a.execute(interrupted, []string{"status", "--detailed-exit-codes", "--database-url", testenv.NewDatabase(t).URL})
	testenv.Equal(t, status, exitInterrupted)
	testenv.Equal(t, stderr.String(), "refit: interrupted\n")
}
