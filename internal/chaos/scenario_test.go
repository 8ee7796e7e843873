package chaos

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/refit-fleet/refit/internal/chaos/audit"
	"github.com/refit-fleet/refit/internal/sim"
)

const (
	// policyLimit is the maxConcurrency of the OCM source.
	policyLimit = 7
	// Zone b's window is open for this much of each minute.
	openFor   = 48 * time.Second
	freezeFor = 6 * time.Second
	// The Rule spreads over ruleLabel, and the Check selects the clusters that have checkedLabel.
	ruleLabel    = "rack"
	checkedLabel = "check"
)

// scenario is the work that goes on during a chaos run.
type scenario struct {
	audit.Workload
	random *rand.Rand
	// length is the time over which its operations begin.
	length time.Duration
	// operations are what operators do, each at its time from the start.
	operations []operation
	// freezes holds the time from the start at which each freeze begins.
	freezes   []time.Duration
	startedAt time.Time

	// These are the clusters of the sources policies, workloads and synced.
	spokes            []sim.Spoke
	workloads, synced []sim.Workload
}

type operation struct {
	at time.Duration
	do func(*installation)
}

// planScenario spreads overlapping rollouts, aborts, pauses, skips, requests and freezes over a length of time.
func planScenario(random *rand.Rand, length time.Duration) *scenario {
	sc := &scenario{random: random, length: length}
	sc.Workload = audit.Workload{PolicyLimit: policyLimit, RuleSpread: ruleLabel, CheckedLabel: checkedLabel, Closed: sc.closed}
	sc.addWaves()
	sc.addMinors()
	sc.freezes = []time.Duration{3*time.Second + sc.within(length/3), length/2 + sc.within(length/2)}
	return sc
}

// addAll adds the rollouts that each test one promise. A long scenario has them more
// than once, so that more faults meet them.
func (sc *scenario) addAll() *scenario {
	const roundLength = 30 * time.Second
	hasCanary := sc.random.IntN(2) == 0
	for round := range max(1, int(sc.length/roundLength)) {
		at := func() time.Duration { return time.Duration(round)*roundLength + sc.within(roundLength/4) }
		sc.addStaged(at())
		sc.addHarm(at(), hasCanary)
		sc.addChecked(at())
		sc.addRuled(at())
		sc.addSynced(at())
		hasCanary = !hasCanary
	}
	return sc
}

func (sc *scenario) within(span time.Duration) time.Duration {
	return time.Duration(sc.random.Int64N(int64(span)))
}

// add gives a rollout a name of its own, which begins with prefix.
func (sc *scenario) add(prefix string, rollout audit.Rollout) *audit.Rollout {
	number := 0
	for _, other := range sc.Rollouts {
		if strings.HasPrefix(other.Name, prefix+"-") {
			number++
		}
	}
	rollout.Name = fmt.Sprint(prefix, "-", number)
	sc.Rollouts = append(sc.Rollouts, &rollout)
	return &rollout
}

func (sc *scenario) schedule(at time.Duration, do func(*installation)) {
	sc.operations = append(sc.operations, operation{at, do})
}

// runOperations runs each operation at its time, and returns when all have ended.
func (sc *scenario) runOperations(in *installation) {
	var operators sync.WaitGroup
	defer operators.Wait()
	for _, operation := range sc.operations {
		operators.Go(func() {
			sleep(in.t.Context(), operation.at)
			operation.do(in)
		})
	}
}

// closed is the scenario's calendar, written again so that the audit does not rely on Refit's.
func (sc *scenario) closed(labels map[string]string, at time.Time) bool {
	for _, from := range sc.freezes {
		if since := at.Sub(sc.startedAt.Add(from)); since >= 0 && since < freezeFor {
			return true
		}
	}
	return labels["zone"] == "b" && at.Sub(at.Truncate(time.Minute)) >= openFor
}
