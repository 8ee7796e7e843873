package chaos

import (
	"fmt"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/chaos/audit"
	"github.com/refit-fleet/refit/internal/sim"
)

// This file plans the rollouts that compete for the same clusters.

const (
	spokeCount    = 14
	workloadCount = 4
)

// waveFates are what operators do to the waves, in turn, a while after they have applied them.
var waveFates = []func(*installation, *audit.Rollout){skipLast, abort, pauseAndResume, leaveAlone}

func names(prefix string, numbers []int) (all []string) {
	for _, number := range numbers {
		all = append(all, fmt.Sprintf("%s%02d", prefix, number))
	}
	return all
}

// addWaves adds rollouts and requests of policies.
func (sc *scenario) addWaves() {
	for i := range spokeCount {
		sc.spokes = append(sc.spokes, sim.Spoke{Name: fmt.Sprintf("spoke-%02d", i), Version: "1.32.9", Delay: time.Duration(3+i%5) * 120 * time.Millisecond,
			Labels: map[string]string{"pair": fmt.Sprint(i / 2), "zone": []string{"a", "a", "a", "b"}[i%4]}})
	}
	waves := max(3, int(sc.length/(12*time.Second)))
	for i := range waves {
		wave := sc.add("wave", audit.Rollout{Clusters: names("spoke-", sc.random.Perm(spokeCount)[:9]), Concurrency: 2 + sc.random.IntN(3),
			Policies: []string{fmt.Sprint("first", i), fmt.Sprint("second", i)}, Spread: "pair"})
		wave.Canary = wave.Clusters[0]
		target := fmt.Sprintf("{policies: [fleet/%s], enforce: %s}", strings.Join(wave.Policies, ", fleet/"), []string{"Copy", "Override"}[sc.random.IntN(2)])
		document := document(wave, "policies", target, "mode: "+[]string{"Batch", "Rolling"}[sc.random.IntN(2)])
		fateAfter := 2*time.Second + sc.within(10*time.Second)
		sc.schedule(sc.length*time.Duration(i)/time.Duration(waves+1), func(in *installation) {
			in.apply(document)
			sleep(in.t.Context(), fateAfter)
			waveFates[i%len(waveFates)](in, wave)
		})

		asked := sc.add("asked", audit.Rollout{Clusters: names("spoke-", sc.random.Perm(spokeCount)[:2]), Concurrency: 1, Policies: []string{fmt.Sprint("hotfix", i)}})
		sc.schedule(sc.within(sc.length), func(in *installation) { in.submit(asked) })
	}
}

// addMinors adds two rollouts of versions, of which the second may overtake the first.
func (sc *scenario) addMinors() {
	for i := range workloadCount {
		sc.workloads = append(sc.workloads, sim.Workload{Name: fmt.Sprintf("workload-%02d", i), Version: "v1.30.9", Pinned: true, Pools: []string{""}, Delay: 400 * time.Millisecond})
	}
	for i, version := range []string{"1.32.9", "1.33.9"} {
		rollout := sc.add("minor", audit.Rollout{Clusters: names("workload-", sc.random.Perm(workloadCount)), Concurrency: 2, Version: version, MayBeOvertaken: i == 0})
		document := document(rollout, "workloads", "{catalog: images, version: "+version+"}", "mode: Rolling")
		sc.schedule(time.Duration(i)*sc.within(sc.length/2), func(in *installation) { in.apply(document) })
	}
}

func leaveAlone(*installation, *audit.Rollout) {}

func abort(in *installation, rollout *audit.Rollout) {
	in.runUntilOK("", "abort", rollout.Name)
	rollout.AbortedAt = time.Now()
}

func pauseAndResume(in *installation, rollout *audit.Rollout) {
	in.runUntilOK("", "pause", rollout.Name)
	rollout.PausedAt = time.Now()
	sleep(in.t.Context(), 4*time.Second)
	rollout.ResumedAt = time.Now()
	in.runUntilOK("", "resume", rollout.Name)
}

// skipLast skips the cluster that is the most likely to have steps left.
func skipLast(in *installation, rollout *audit.Rollout) {
	rollout.Skipped = rollout.Clusters[len(rollout.Clusters)-1]
	in.runUntilOK("", "skip", rollout.Name, rollout.Skipped)
	rollout.SkippedAt = time.Now()
}
