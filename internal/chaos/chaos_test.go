package chaos

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/chaos/audit"
	"github.com/refit-fleet/refit/internal/testenv"
)

var (
	seeds     = flag.Int("seeds", 0, "how many full chaos runs to do; with none, one short run is done")
	firstSeed = flag.Int("first-seed", 1, "the seed of the first")
)

const refitPackage = "github.com/refit-fleet/refit/cmd/refit"

func TestNoFaultBreaksAGuarantee(t *testing.T) {
	refit := testenv.Build(t, refitPackage)
	var injected, stepped atomic.Int64
	t.Cleanup(func() { t.Logf("%d faults and %d steps in all", injected.Load(), stepped.Load()) })
	for seed := *firstSeed; seed < *firstSeed+max(1, *seeds); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			faults, length := planFaults(random, *seeds == 0)
			violations, steps := runScenario(t, refit, planScenario(random, length).addAll(), faults, 2*testenv.Timeout)
			for _, violation := range violations {
				t.Errorf("%s: %s", violation.Rule, violation.Detail)
			}
			injected.Add(int64(len(faults)))
			stepped.Add(int64(steps))
		})
	}
}

// runScenario runs a scenario and its faults on a new installation, gives the runs
// some time to finish, and audits the result.
func runScenario(t *testing.T, refit string, sc *scenario, faults []fault, timeout time.Duration) (violations []audit.Violation, steps int) {
	in := newInstallation(t, refit)
	recorder := audit.Record(t.Context(), in.hub.Etcd)
	sc.startFleets(in)
	in.startEndpoints()
	in.startPgBouncer()
	// No worker can take a whole run, so that each fault affects some work.
	in.startRefit(3, "--lease", lease.String(), "--capacity", "4")
	sc.startedAt = time.Now()
	in.apply(sc.setupDocuments())
	in.running.Go(func() { in.removeActionLabels(t.Context()) })
	var running sync.WaitGroup
	running.Go(func() { sc.runOperations(in) })
	in.injectFaults(faults)
	faultsEnded := time.Now()
	during := in.count(`select count(*) from step_history`)
	running.Wait()

	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	for in.count(`select count(*) from run_history where finished_at is null`) != 0 && ctx.Err() == nil {
		sleep(ctx, 250*time.Millisecond)
	}
	runsEnded := time.Now()
	violations, steps = audit.Check(sc.Workload, in.gatherEvidence(ctx, recorder))
	t.Logf("%d faults in %s, with %d steps begun meanwhile; %d steps in all, over %s later, and notified %s after that",
		len(faults), faultsEnded.Sub(sc.startedAt).Round(time.Second), during, steps,
		runsEnded.Sub(faultsEnded).Round(time.Second), time.Since(runsEnded).Round(time.Second))
	if len(violations) > 0 {
		in.logf("%s", strings.Join(in.Lines(`select at, type, rollout, cluster, detail from event_log union all
			select started_at, step, rollout, cluster, jsonb_build_array(outcome, finished_at) from step_history order by 1`), "\n"))
	}
	return violations, steps
}

// count returns the number that a query gives, or -1 if PostgreSQL does not answer.
func (in *installation) count(query string, args ...any) (count int) {
	if in.QueryRow(in.t.Context(), query, args...).Scan(&count) != nil {
		return -1
	}
	return count
}

// gatherEvidence reads the ledger and the hub as of one moment. A worker's sweep may delete a
// template that has gone out of use between the two readings, and then both are made again.
func (in *installation) gatherEvidence(ctx context.Context, recorder *audit.Recorder) audit.Evidence {
	const countStanding = `select count(*) from copied_resources where deleted_at is null`
	for {
		standing := in.count(countStanding)
		evidence := in.readEvidence(ctx, recorder)
		if in.count(countStanding) == standing || ctx.Err() != nil {
			return evidence
		}
	}
}

// readEvidence gives the last notifications until ctx ends to arrive.
func (in *installation) readEvidence(ctx context.Context, recorder *audit.Recorder) audit.Evidence {
	history, err := audit.ReadHistory(in.t.Context(), in.Pool)
	testenv.Must(in.t, err)
	for !history.IsNotified(in.receiver.accepted.all()) && ctx.Err() == nil {
		sleep(ctx, 250*time.Millisecond)
	}
	return audit.Evidence{History: history, Changes: in.allChanges(recorder), Commits: in.git.commits(),
		Passes: in.checkService.passes.all(), Messages: in.receiver.accepted.all()}
}

// allChanges returns every write to the hub. It makes one more write, and waits for it:
// once the recorder has seen that one, it has seen all earlier ones.
func (in *installation) allChanges(recorder *audit.Recorder) (changes []audit.Change) {
	mark := testenv.Unique("mark")
	_, err := in.setLabels(in.t.Context(), "policies", "spoke-00", map[string]any{"last-write": mark})
	testenv.Must(in.t, err)
	testenv.Await(in.t, "the recorder to catch up", func() bool {
		changes, err = recorder.Changes()
		testenv.Must(in.t, err)
		return slices.ContainsFunc(changes, func(change audit.Change) bool { return change.Metadata.Labels["last-write"] == mark })
	})
	return changes
}
