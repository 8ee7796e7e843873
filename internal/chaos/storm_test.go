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
	seeds     = flag.Int("seeds", 0, "how many full storms to run; with none, one short one is run")
	firstSeed = flag.Int("first-seed", 1, "the seed of the first")
)

const refitPackage = "github.com/refit-fleet/refit/cmd/refit"

func TestStorms(t *testing.T) {
	refit := testenv.Build(t, refitPackage)
	var injected, stepped atomic.Int64
	t.Cleanup(func() { t.Logf("%d faults and %d steps in all", injected.Load(), stepped.Load()) })
	for seed := *firstSeed; seed < *firstSeed+max(1, *seeds); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			faults, length := shuffled(random, *seeds == 0)
			violations, steps := weather(t, refit, planNight(random, length), faults, 2*testenv.Patience)
			for _, violation := range violations {
				t.Errorf("%s: %s", violation.Rule, violation.Detail)
			}
			injected.Add(int64(len(faults)))
			stepped.Add(int64(steps))
		})
	}
}

// weather takes an installation through a night's work and its faults, lets it finish, and has it judged.
func weather(t *testing.T, refit string, n *night, faults []fault, patience time.Duration) (violations []audit.Violation, steps int) {
	s := newSite(t, refit)
	witness := audit.Watch(t.Context(), s.hub.Etcd)
	n.startFleets(s)
	// No worker can take a whole run, so that each fault finds work to strike at.
	s.startRefit(3, "--lease", lease.String(), "--capacity", "4")
	n.began = time.Now()
	s.insist(n.setting(), "apply", "-f", "-")
	s.running.Go(func() { s.tidy(t.Context()) })
	var storm sync.WaitGroup
	storm.Go(func() { n.work(s) })
	storm.Go(func() { s.unleash(faults) })
	storm.Wait()
	calm, during := time.Now(), s.count(`select count(*) from step_history`)

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for s.count(`select count(*) from run_history where finished_at is null`) != 0 && ctx.Err() == nil {
		idle(ctx, 250*time.Millisecond)
	}
	record, err := audit.ReadRecord(t.Context(), s.Pool)
	testenv.Must(t, err)
	violations, steps = audit.Judge(n.Order, s.catchUp(witness), record)
	t.Logf("%d faults in %s, with %d steps begun meanwhile; %d steps in all, over %s later",
		len(faults), calm.Sub(n.began).Round(time.Second), during, steps, time.Since(calm).Round(time.Second))
	if len(violations) > 0 {
		s.note("%s", strings.Join(s.Lines(`select at, type, rollout, cluster, detail from event_log union all
			select started_at, step, rollout, cluster, jsonb_build_array(outcome, finished_at) from step_history order by 1`), "\n"))
	}
	return violations, steps
}

// count is -1 while Postgres does not answer.
func (s *site) count(query string) (count int) {
	if s.QueryRow(s.t.Context(), query).Scan(&count) != nil {
		return -1
	}
	return count
}

// catchUp makes a write of its own: once the witness has seen that, it has seen all before it.
func (s *site) catchUp(witness *audit.Witness) (changes []audit.Change) {
	_, err := s.setLabels(s.t.Context(), "policies", "spoke-00", map[string]any{"dawn": "yes"})
	testenv.Must(s.t, err)
	testenv.Await(s.t, "the witness to catch up", func() bool {
		changes, err = witness.Changes()
		testenv.Must(s.t, err)
		return slices.ContainsFunc(changes, func(change audit.Change) bool { return change.Metadata.Labels["dawn"] != "" })
	})
	return changes
}
