package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/chaos/audit"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/messages"
	"github.com/refit-fleet/refit/messages/queue"
)

const (
	spokeCount, workloadCount = 14, 4
	policyLimit               = 7
	// Zone b's window is open for this much of each minute.
	openFor   = 48 * time.Second
	freezeFor = 6 * time.Second
)

// night is the work that goes on during a storm.
type night struct {
	audit.Order
	// errands are what operators do, each at its time from the start.
	errands []errand
	freezes []time.Duration
	began   time.Time
}

type errand struct {
	at time.Duration
	do func(*site)
}

func names(prefix string, numbers []int) (all []string) {
	for _, number := range numbers {
		all = append(all, fmt.Sprintf("%s%02d", prefix, number))
	}
	return all
}

func actionsOf(rollout string) string {
	return fmt.Sprintf(`{"before": {"addLabels": {%q: ""}}, "after": {"addLabels": {%q: ""}}, "onFailure": {"addLabels": {%q: ""}}}`,
		rollout+audit.Before, rollout+audit.After, rollout+audit.OnFailure)
}

// planNight spreads overlapping rollouts, aborts, pauses, requests and freezes over a storm's length.
func planNight(random *rand.Rand, length time.Duration) *night {
	waves := max(3, int(length/(9*time.Second)))
	n := &night{Order: audit.Order{PolicyLimit: policyLimit, Rollouts: make([]audit.Rollout, 2*waves+2)}}
	n.Closed = n.closed
	within := func(span time.Duration) time.Duration { return time.Duration(random.Int64N(int64(span))) }
	for i := range waves {
		at, wave := length*time.Duration(i)/time.Duration(waves), &n.Rollouts[i]
		*wave = audit.Rollout{Name: fmt.Sprint("wave-", i), Clusters: names("spoke-", random.Perm(spokeCount)[:9]), Concurrency: 2 + random.IntN(3),
			Policies: []string{fmt.Sprint("first", i), fmt.Sprint("second", i)}, Spread: "pair"}
		wave.Canary = wave.Clusters[0]
		document := document(wave, "policies", fmt.Sprintf("{policies: [fleet/%s], enforce: %s}", strings.Join(wave.Policies, ", fleet/"), []string{"Copy", "Override"}[random.IntN(2)]),
			fmt.Sprintf("canaries: [%s], spread: [{label: pair, max: 1}], mode: %s", wave.Canary, []string{"Batch", "Rolling"}[random.IntN(2)]))
		n.errands = append(n.errands, errand{at, waveErrand(wave, document, i%3, 2*time.Second+within(10*time.Second))})

		asked := &n.Rollouts[waves+i]
		*asked = audit.Rollout{Name: fmt.Sprint("asked-", i), Clusters: names("spoke-", random.Perm(spokeCount)[:2]), Concurrency: 1, Policies: []string{fmt.Sprint("hotfix", i)}}
		n.errands = append(n.errands, errand{within(length), func(s *site) { s.request(*asked) }})
	}
	for i, version := range []string{"1.32.9", "1.33.9"} {
		rollout := &n.Rollouts[2*waves+i]
		*rollout = audit.Rollout{Name: fmt.Sprint("minor-", i), Clusters: names("workload-", random.Perm(workloadCount)), Concurrency: 2, Version: version, Overtaken: i == 0}
		document := document(rollout, "versions", "{version: "+version+"}", "mode: Rolling")
		n.errands = append(n.errands, errand{time.Duration(i) * within(length/2), func(s *site) { s.insist(document, "apply", "-f", "-") }})
	}
	n.freezes = []time.Duration{3*time.Second + within(length/3), length/2 + within(length/2)}
	return n
}

func document(rollout *audit.Rollout, source, target, strategy string) string {
	return fmt.Sprintf(`{apiVersion: refit.dev/v1, kind: Rollout, metadata: {name: %s}, spec: {sources: [%s], clusters: [%s], target: %s,
		strategy: {maxConcurrency: %d, %s}, actions: %s}}`,
		rollout.Name, source, strings.Join(rollout.Clusters, ", "), target, rollout.Concurrency, strategy, actionsOf(rollout.Name))
}

// waveErrand applies a rollout and, after a while, leaves it alone, aborts it or pauses it.
func waveErrand(wave *audit.Rollout, document string, fate int, after time.Duration) func(*site) {
	return func(s *site) {
		s.insist(document, "apply", "-f", "-")
		switch idle(s.t.Context(), after); fate {
		case 1:
			s.insist("", "abort", wave.Name)
			wave.AbortedAt = time.Now()
		case 2:
			s.insist("", "pause", wave.Name)
			wave.PausedAt = time.Now()
			idle(s.t.Context(), 4*time.Second)
			wave.ResumedAt = time.Now()
			s.insist("", "resume", wave.Name)
		}
	}
}

func (s *site) request(asked audit.Rollout) {
	var request messages.Request
	err := json.Unmarshal(fmt.Appendf(nil, `{"id": %q, "clusters": ["%s"], "target": {"policies": ["fleet/%s"]}, "actions": %s}`,
		asked.Name, strings.Join(asked.Clusters, `", "`), asked.Policies[0], actionsOf(asked.Name)), &request)
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*testenv.Patience)
	defer cancel()
	for ; ctx.Err() == nil && err == nil; idle(ctx, time.Second) {
		if client, down := queue.Connect(queue.Config{URL: s.natsURL, Replicas: 3, Log: slog.New(slog.DiscardHandler)}); down == nil {
			_, err = client.Submit(ctx, "chaos", request)
			client.Close()
			break
		}
	}
	if err != nil {
		s.t.Errorf("request %s: %v", asked.Name, err)
	}
}

func (n *night) closed(labels map[string]string, at time.Time) bool {
	for _, from := range n.freezes {
		if since := at.Sub(n.began.Add(from)); since >= 0 && since < freezeFor {
			return true
		}
	}
	return labels["zone"] == "b" && at.Sub(at.Truncate(time.Minute)) >= openFor
}

// startFleets makes the clusters that the night's rollouts name.
func (n *night) startFleets(s *site) {
	var policies []sim.Policy
	for _, rollout := range n.Rollouts {
		for _, name := range rollout.Policies {
			policies = append(policies, sim.Policy{Name: name})
		}
	}
	spokes, workloads := make([]sim.Spoke, spokeCount), make([]sim.Workload, workloadCount)
	for i := range spokes {
		spokes[i] = sim.Spoke{Name: fmt.Sprintf("spoke-%02d", i), Version: "1.32.9", Delay: time.Duration(3+i%5) * 120 * time.Millisecond,
			Labels: map[string]string{"pair": fmt.Sprint(i / 2), "zone": []string{"a", "a", "a", "b"}[i%4]}}
	}
	for i := range workloads {
		workloads[i] = sim.Workload{Name: fmt.Sprintf("workload-%02d", i), Version: "v1.30.9", Pinned: true, Pools: []string{""}, Delay: 400 * time.Millisecond}
	}
	ocm, err := s.hub.StartOCM(s.t.Context(), "fleet", policies, spokes)
	testenv.Must(s.t, err)
	capi, err := s.hub.StartCAPI(s.t.Context(), "workloads", sim.Newest, s.hub, workloads)
	testenv.Must(s.t, err)
	s.t.Cleanup(func() { testenv.Must(s.t, errors.Join(ocm.Stop(), capi.Stop())) })
}

func (n *night) setting() string {
	var versions []string
	for minor := 30; minor <= 33; minor++ {
		patch, _ := json.Marshal(sim.ImagePatch(fmt.Sprintf("v1.%d.9", minor)))
		versions = append(versions, fmt.Sprintf("{version: 1.%d.9, machineTemplates: {DevMachineTemplate: %s}}", minor, patch))
	}
	documents := []string{
		fmt.Sprintf("Source policies {driver: ocm, context: hub, maxConcurrency: %d}", policyLimit),
		"Source versions {driver: capi, context: hub}",
		"Catalog stable {versions: [" + strings.Join(versions, ", ") + "]}",
		"Window others {always: true}",
		fmt.Sprintf(`Window zone-b {selector: zone=b, cron: "* * * * *", duration: %s}`, openFor),
	}
	for i, from := range n.freezes {
		documents = append(documents, fmt.Sprintf("Freeze freeze-%d {from: %q, until: %q}", i,
			n.began.Add(from).Format(time.RFC3339Nano), n.began.Add(from+freezeFor).Format(time.RFC3339Nano)))
	}
	return testenv.Documents(documents...)
}

// work returns once the operators have done their part.
func (n *night) work(s *site) {
	var operators sync.WaitGroup
	defer operators.Wait()
	for _, errand := range n.errands {
		operators.Go(func() {
			idle(s.t.Context(), errand.at)
			errand.do(s)
		})
	}
}

// tidy takes each job's labels off once it has ended, so that an action that is repeated shows.
func (s *site) tidy(ctx context.Context) {
	type ended struct{ Rollout, Source, Name string }
	for tidied := map[ended]bool{}; ctx.Err() == nil; idle(ctx, 300*time.Millisecond) {
		rows, _ := s.Query(ctx, `select rollout, source, cluster_name from job_history where finished_at is not null`)
		jobs, _ := pgx.CollectRows(rows, pgx.RowToStructByPos[ended]) // Postgres may be down
		for _, job := range jobs {
			if tidied[job] {
				continue
			}
			_, err := s.setLabels(ctx, job.Source, job.Name, map[string]any{job.Rollout + audit.Before: nil, job.Rollout + audit.After: nil, job.Rollout + audit.OnFailure: nil})
			tidied[job] = err == nil
		}
	}
}

func (s *site) setLabels(ctx context.Context, source, cluster string, labels map[string]any) (*kube.Object, error) {
	resource, namespace := sim.ManagedClusters, ""
	if source == "versions" {
		resource, namespace = sim.Newest.Resources()["Cluster"], "workloads"
	}
	return s.hub.Client.Patch(ctx, resource, namespace, cluster, map[string]any{"metadata": map[string]any{"labels": labels}})
}
