package testenv

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// FakeDriver is a fleet with no hub, whose steps take an exact time on a clock
// that the test sets. It stands in for a driver where the subject is the calendar
// or Refit's own speed. Every version is reached in the same steps.
type FakeDriver struct {
	steps        []string
	stepDuration time.Duration
	signals      kube.Signals

	mu       sync.Mutex
	now      time.Time
	clusters map[string]*fakeCluster
	// bySource has each source's clusters, in order of id.
	bySource map[string][]*fakeCluster
	// A cluster is unhealthy for brokenReason once it has finished breakingStep.
	breakingStep, brokenReason string
	// repairStep may start on a cluster that is unhealthy.
	repairStep string
}

// fakeCluster is one cluster.
type fakeCluster struct {
	fleet.Cluster
	// ends is when each step that was requested ends, by "VERSION STEP".
	ends   map[string]time.Time
	starts []time.Time
	// failure is the platform's verdict on any step that it is asked for.
	failure string
	moving  bool
	broken  bool
}

// NewFakeDriver makes a fleet at a time. The clusters need a source, a name and a version.
func NewFakeDriver(now time.Time, steps []string, stepDuration time.Duration, clusters []fleet.Cluster) *FakeDriver {
	d := &FakeDriver{steps: steps, stepDuration: stepDuration, now: now, clusters: map[string]*fakeCluster{}}
	for _, cluster := range clusters {
		cluster.UID = cmp.Or(cluster.UID, cluster.ID())
		d.clusters[cluster.ID()] = &fakeCluster{Cluster: cluster, ends: map[string]time.Time{}}
	}
	d.bySource = map[string][]*fakeCluster{}
	for _, id := range slices.Sorted(maps.Keys(d.clusters)) {
		cluster := d.clusters[id]
		d.bySource[cluster.Source] = append(d.bySource[cluster.Source], cluster)
	}
	return d
}

// SetTime moves the clock.
func (d *FakeDriver) SetTime(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.now = now
	for id := range d.clusters {
		d.signals.Notify(id)
	}
}

// SetUnhealthy says what is wrong with a cluster from now on; nothing if reason is empty.
func (d *FakeDriver) SetUnhealthy(id, reason string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clusters[id].Unhealthy = reason
	d.signals.Notify(id)
}

// SetRoute replaces the steps by which every version is reached.
func (d *FakeDriver) SetRoute(steps []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.steps = steps
}

// BreakAfterStep makes each cluster unhealthy as it finishes a step, as a bad version would.
func (d *FakeDriver) BreakAfterStep(step, reason string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.breakingStep = step
	d.brokenReason = reason
}

// MoveWhileUnhealthy lets a step start on an unhealthy cluster, as the step of a pool that cannot heal does.
func (d *FakeDriver) MoveWhileUnhealthy(step string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.repairStep = step
}

// SetMoving says whether a request that cannot be taken back is at work on a cluster.
func (d *FakeDriver) SetMoving(id string, moving bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clusters[id].moving = moving
}

// SetFailure has a cluster's steps fail for a reason, once their time is up.
func (d *FakeDriver) SetFailure(id, reason string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clusters[id].failure = reason
}

// SetLabels replaces a cluster's labels.
func (d *FakeDriver) SetLabels(id string, labels map[string]string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clusters[id].Labels = labels
}

// Starts is when each step was requested, by cluster.
func (d *FakeDriver) Starts() map[string][]time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	starts := map[string][]time.Time{}
	for id, cluster := range d.clusters {
		starts[id] = slices.Clone(cluster.starts)
	}
	return starts
}

// Open implements worker.Opener. A source is its own hub, unless its context names another.
func (d *FakeDriver) Open(source string, given spec.Source) (driver.Driver, error) {
	return fakeSource{d, source, cmp.Or(given.Context, source)}, nil
}

func (d *FakeDriver) observe(id, version, open string) fleet.Observation {
	d.mu.Lock()
	defer d.mu.Unlock()
	cluster := d.clusters[id]
	breaksAt, breakRequested := cluster.ends[version+" "+d.breakingStep]
	if breakRequested && !breaksAt.After(d.now) && !cluster.broken {
		cluster.Unhealthy = d.brokenReason
		cluster.broken = true
	}
	seen := fleet.Observation{NotReady: cluster.Unhealthy, Moving: cluster.moving}
	if seen.Moving {
		seen.Irrevocable = "it is still moving"
	}
	for _, step := range d.steps {
		end, requested := cluster.ends[version+" "+step]
		progress := fleet.Reached
		if cluster.Version != version && (!requested || end.After(d.now) || cluster.failure != "") {
			seen.Steps = append(seen.Steps, fleet.Step{Kind: fleet.StepKind(step)})
			progress = fleet.NotRequested
			if requested {
				progress = fleet.UnderWay
			}
		}
		if step == open {
			seen.Progress = progress
			if requested && !end.After(d.now) {
				seen.Failure = cluster.failure
			}
		}
	}
	if len(seen.Steps) == 0 {
		cluster.Version = version
	} else if seen.Steps[0].String() == d.repairStep {
		seen.NotReady = ""
	}
	seen.Cluster = cluster.Cluster
	return seen
}

type fakeSource struct {
	*FakeDriver
	source, hub string
}

func (s fakeSource) Identity(context.Context) (string, error) { return s.hub, nil }

func (s fakeSource) Clusters(context.Context) (clusters []fleet.Cluster, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cluster := range s.bySource[s.source] {
		clusters = append(clusters, cluster.Cluster)
	}
	return clusters, nil
}

func (s fakeSource) Survey(ctx context.Context, request driver.Request) (findings []fleet.Finding, _ error) {
	clusters, err := s.Clusters(ctx)
	for _, cluster := range clusters {
		if to := request.Target.Version; request.Selects(cluster) {
			findings = append(findings, fleet.Finding{Observation: s.observe(cluster.ID(), to, ""),
				Goal: fleet.Goal{Version: to, Hops: []fleet.Hop{{From: cluster.Version, Version: to}}}})
		}
	}
	return findings, err
}

func (s fakeSource) Changes(cluster fleet.Ref) (<-chan struct{}, func()) {
	return s.signals.Subscribe(cluster.ID())
}

func (s fakeSource) Observe(_ context.Context, job driver.Job) (fleet.Observation, error) {
	return s.observe(job.Cluster.ID(), job.Goal.Version, job.Step), nil
}

func (s fakeSource) Step(_ context.Context, job driver.Job, seen fleet.Observation, _ spec.Edits) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	cluster := s.clusters[job.Cluster.ID()]
	cluster.ends[job.Goal.Version+" "+seen.Steps[0].String()] = s.now.Add(s.stepDuration)
	cluster.starts = append(cluster.starts, s.now)
	return nil
}

// With no hub there is nothing to check, cache, create, withdraw or clean.

func (fakeSource) Preflight(context.Context, driver.Request, []fleet.Finding) error { return nil }
func (fakeSource) Refresh(context.Context) error                                    { return nil }
func (fakeSource) Reread(context.Context, driver.Job) error                         { return nil }
func (fakeSource) RevertedBy(context.Context, driver.Job) string                    { return "" }
func (fakeSource) WithdrawAll(context.Context, fleet.Owner) error                   { return nil }
func (fakeSource) Remove(context.Context, fleet.Owner, fleet.Object) error          { return nil }
func (fakeSource) Close()                                                           {}

func (fakeSource) Prepare(context.Context, driver.Job, fleet.Observation) error {
	return nil
}

func (fakeSource) Finalize(context.Context, driver.Job, fleet.Observation, spec.Edits) error {
	return nil
}

func (fakeSource) Inspect(context.Context, fleet.Ref) (driver.Workload, error) {
	return driver.Workload{}, driver.Refusef("a fake cluster has no API server")
}

func (fakeSource) Owned(context.Context, string) (map[string][]fleet.Object, error) {
	return map[string][]fleet.Object{}, nil
}
