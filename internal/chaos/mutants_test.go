package chaos

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/chaos/audit"
	"github.com/refit-fleet/refit/internal/testenv"
)

var withMutants = flag.Bool("mutants", false, "also run the mutants whose flaw must be provoked, which takes minutes")

// mutation replaces every occurrence of some text in a source file.
type mutation struct{ file, old, new string }

// mutant is Refit with one safeguard taken out.
type mutant struct {
	// rule is the one that the audit must then find broken.
	rule string
	// provoke arranges the work and the faults that show the flaw. It is nil if none is needed.
	provoke   func(*scenario) []fault
	mutations []mutation
}

var mutants = map[string]mutant{
	"fencing": {"repeated", stallInMidStep, []mutation{
		{"store/store.go", "if err == nil && tag.RowsAffected() == 0 {", "if false {"},
		{"store/gate.go", " and j.fence = calls.fence", ""},
		{"store/jobs.go", " and j.fence = calls.fence", ""},
		{"store/lease.go", "tag.RowsAffected() < int64(len(leases))", "tag.RowsAffected() < 0"},
		{"store/jobs.go", "args...)...)\n", "args...)...)\nif err == ErrLost { return nil }\n"},
		{"worker/session.go", "func() { end(errLeaseExpired) }", "func() {}"},
		{"worker/session.go", "*s.leaseEnd.Load()", "time.Now().Add(time.Hour)"},
	}},
	"the gate": {"hours", stallIntoAFreeze, []mutation{
		{"store/gate.go", `if verdict.Closed != "" {`, "if false {"},
		{"store/gate.go", "!verdict.Ends.IsZero()", "false"},
	}},
	"the ledger": {"ledger", nil, []mutation{
		{"worker/ledger.go", "entry, err := record(ctx, j.Hold, object)", "_ = record\nentry, err := struct{ID int64; UID string}{}, error(nil)"},
	}},
	// A cluster that has the version counts as upgraded, whatever its health.
	"harm stops the run": {"harm", rollOutHarm, []mutation{
		{"internal/plan/job.go", "return cmp.Or(seen.NotReady, seen.Cluster.Unhealthy)", `return ""`},
	}},
	// The Rules bind documents, and not requests.
	"one door": {"one-door", requestAgainstTheRule, []mutation{
		{"internal/plan/admit.go", "world.Load = world.Load.clone()\n",
			fmt.Sprintf("world.Load = world.Load.clone()\nif run.Spec.ChangeRef == %q { world.Rules = nil }\n", requestChangeRef)},
	}},
}

// dropWork leaves a scenario only its clusters, for a flaw that one rollout shows sooner alone.
func (sc *scenario) dropWork() {
	sc.Rollouts = nil
	sc.operations = nil
	sc.freezes = nil
}

func rollOutHarm(sc *scenario) []fault {
	sc.dropWork()
	sc.addHarm(0, false)
	return nil
}

func requestAgainstTheRule(sc *scenario) []fault {
	sc.dropWork()
	sc.addRuled(0)
	return nil
}

// stallInMidStep has one worker sleep through the end of a job that it held.
func stallInMidStep(sc *scenario) []fault {
	sc.operations = append(sc.operations, operation{0, func(in *installation) {
		restarts := []func(){in.workers[1].stop(syscall.SIGKILL), in.workers[2].stop(syscall.SIGKILL)}
		job := in.awaitPositive(`select coalesce(min(job_id), 0) from steps where name like '%first0' and written and finished_at is null`)
		defer in.workers[0].suspend()()
		for _, restart := range restarts {
			restart()
		}
		in.awaitPositive(fmt.Sprint(`select count(*) from job_history where finished_at < now() - interval '3s' and job_id = `, job))
	}})
	return nil
}

func (in *installation) awaitPositive(query string) (answer int) {
	for answer = in.count(query); answer < 1 && in.t.Context().Err() == nil; answer = in.count(query) {
		sleep(in.t.Context(), 10*time.Millisecond)
	}
	return answer
}

// stallIntoAFreeze has a job that was admitted in hours reach the gate well out of them.
func stallIntoAFreeze(sc *scenario) []fault {
	sc.freezes = nil
	sc.operations = append(sc.operations, operation{0, func(in *installation) {
		in.awaitPositive(`select count(*) from step_history where step like '%first%' and finished_at is null`)
		for _, worker := range in.workers {
			defer worker.suspend()()
		}
		sc.freezes = []time.Duration{time.Since(sc.startedAt), time.Since(sc.startedAt) + freezeFor}
		in.apply(sc.setupDocuments())
		sleep(in.t.Context(), freezeFor/2)
	}})
	return nil
}

// overlay writes the file by which go build compiles other text in place of the project's.
func overlay(t *testing.T, mutations []mutation) string {
	dir := t.TempDir()
	replace := map[string]string{}
	for _, m := range mutations {
		original := testenv.Path(m.file)
		mutated := filepath.Join(dir, strings.ReplaceAll(m.file, "/", "-"))
		text, err := os.ReadFile(mutated)
		if err != nil {
			text, err = os.ReadFile(original)
		}
		testenv.Must(t, err)
		if !strings.Contains(string(text), m.old) {
			t.Fatalf("%s no longer has %q", m.file, m.old)
		}
		testenv.Must(t, os.WriteFile(mutated, []byte(strings.ReplaceAll(string(text), m.old, m.new)), 0o600))
		replace[original] = mutated
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "overlay.json"), text, 0o600))
	return filepath.Join(dir, "overlay.json")
}

func TestTheAuditNoticesABrokenSafeguard(t *testing.T) {
	for name, mutant := range mutants {
		changes := overlay(t, mutant.mutations)
		if mutant.provoke != nil && !*withMutants {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(1, 0))
			var sc *scenario
			var faults []fault
			if mutant.provoke == nil {
				sc = planScenario(random, 5*time.Second)
			} else {
				sc = planScenario(random, 30*time.Second)
				faults = mutant.provoke(sc)
			}
			violations, _ := runScenario(t, testenv.Build(t, "-overlay", changes, refitPackage), sc, faults, 20*time.Second)
			first := slices.IndexFunc(violations, func(v audit.Violation) bool { return v.Rule == mutant.rule })
			if first < 0 {
				t.Fatalf("no violation of %q among %v", mutant.rule, violations)
			}
			t.Logf("%d violations, such as: %s", len(violations), violations[first].Detail)
		})
	}
}
