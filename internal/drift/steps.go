package drift

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/version"
)

// Aim resolves a target for a cluster. It returns the version to compare the
// cluster with, even if it is blocked from getting there.
func (c Cluster) Aim(target spec.Target, traits catalog.Traits, router *catalog.Router) (goal fleet.Goal, aim version.Version, blocked error) {
	from := c.Wanted()
	route := router.Route(target, from, traits)
	if route.Blocked != nil {
		return fleet.Goal{}, route.Target, route.Blocked
	}
	goal = fleet.Goal{Version: route.Target.String(), Hops: route.Hops}
	oldest := from
	for _, unit := range c.Units {
		if unit.Version.Valid() && unit.Version.Compare(route.Target) > 0 {
			return fleet.Goal{}, route.Target, fmt.Errorf("%s is on %s, ahead of the target %s, and Refit never goes backwards", unit, unit.Version, route.Target)
		} else if unit.behind(oldest) {
			oldest = unit.Version
		}
	}
	// A pool can take only its control plane's minor, so one that lags catches up
	// before the control plane moves on.
	if lag := from.MinorsAbove(oldest); lag > 1 && !router.AllowsSkips() && c.Topology == nil {
		return fleet.Goal{}, route.Target, fmt.Errorf("a pool is on %s under control plane %s: catching up would skip a minor, which needs a Catalog with allowSkips", oldest, from)
	} else if lag > 0 || len(route.Hops) == 0 {
		goal.Hops = slices.Insert(slices.Clone(route.Hops), 0, router.Hop(oldest, from, traits))
	}
	for _, hop := range route.Hops {
		if kubelet := version.Read(hop.From); version.Read(hop.Version).MinorsAbove(kubelet) > kubelet.KubeletSkew() {
			return fleet.Goal{}, route.Target, fmt.Errorf("going from %s to %s would leave the kubelets more than %d minors behind", hop.From, hop.Version, kubelet.KubeletSkew())
		}
	}
	return goal, route.Target, nil
}

// WholeCluster is Step.Unit for a step that sets a topology's version.
const WholeCluster = -1

// Step moves one unit, or a whole topology, by one hop.
type Step struct {
	Name string
	// Unit is an index into Cluster.Units, or WholeCluster.
	Unit int
	Hop  fleet.Hop
	// Has is the version that the unit has been asked for now.
	Has version.Version
	To  version.Version
	// Requested is set if that is To, or later.
	Requested bool
}

// Steps lists every step of a goal, taken or not: for each hop the control
// plane, then each pool.
func (c Cluster) Steps(goal fleet.Goal) []Step {
	var steps []Step
	for _, hop := range goal.Hops {
		to := version.Read(hop.Version)
		if c.Topology != nil {
			steps = append(steps, Step{"topology to " + hop.Version, WholeCluster, hop, c.Topology.Version, to, c.Topology.Version.Compare(to) >= 0})
			continue
		}
		for i, unit := range c.Units {
			name := unit.String()
			if i == 0 {
				name = "control plane"
			}
			if unit.Version.Valid() {
				steps = append(steps, Step{name + " to " + hop.Version, i, hop, unit.Version, to, !unit.behind(to)})
			}
		}
	}
	return steps
}

// outstanding reports whether a step is yet to be requested, or to show on every machine.
func (c Cluster) outstanding(step Step, last bool) bool {
	if !step.Requested {
		return true
	} else if !last && step.Has.Compare(step.To) > 0 {
		return false // a later step answers for it
	} else if step.Unit != WholeCluster {
		return c.Units[step.Unit].lagging() != ""
	}
	return slices.ContainsFunc(c.Units, func(unit Unit) bool { return unit.behind(step.To) || unit.lagging() != "" })
}

// Work is how far a job has come.
type Work struct {
	Goal    fleet.Goal
	Started bool
	Step    string
	Done    []string
}

// Judge measures a cluster against a job's goal, and returns the next step to take, if any.
func (c Cluster) Judge(work Work) (seen fleet.Observation, next Step) {
	seen.NotReady = c.Obstacle()
	steps := c.Steps(work.Goal)
	var open *Step
	for i, step := range steps {
		if step.Name == work.Step {
			open = &steps[i]
		}
		if !step.Requested && slices.Contains(work.Done, step.Name) {
			seen.Undone = cmp.Or(seen.Undone, step.Name)
		}
		if c.outstanding(step, step.Hop.Version == work.Goal.Version) {
			if seen.Steps = append(seen.Steps, step.Name); len(seen.Steps) == 1 {
				next = step
			}
		}
	}
	seen.Blocked = c.strayed(work, next)
	for _, unit := range c.Units {
		seen.Unknown = cmp.Or(seen.Unknown, unit.Unreadable)
		seen.Failure = cmp.Or(seen.Failure, unit.Failure)
	}
	seen.Failure = cmp.Or(c.Failure, seen.Failure)
	if work.Step != "" {
		c.judgeOpen(&seen, open)
	} else {
		seen.Failure = ""
	}
	if moving := c.Moving(); work.Started && moving != "" {
		seen.Irrevocable = "the request cannot be taken back, so the cluster may still change"
	}
	return seen, next
}

// judgeOpen says how far the open step has come. It is nil if its pool has been deleted.
func (c Cluster) judgeOpen(seen *fleet.Observation, open *Step) {
	if open != nil && !open.Requested {
		return
	}
	// The last step waits for the whole cluster, not only for its own unit.
	if open != nil && open.Unit != WholeCluster {
		seen.Waiting = c.Units[open.Unit].unfinished(open.To)
	}
	if seen.Waiting == "" && (len(seen.Steps) == 0 || open != nil && open.Unit == WholeCluster) {
		seen.Waiting = c.Moving()
	}
	if seen.Progress = fleet.Reached; seen.Waiting != "" {
		seen.Progress = fleet.UnderWay
		if hold := c.hold(); hold != "" {
			seen.Waiting = hold + "; " + seen.Waiting
		}
	}
}

// strayed says how a cluster has left the route that the survey planned.
func (c Cluster) strayed(work Work, next Step) string {
	if goal := version.Read(work.Goal.Version); !work.Started && goal.Valid() && c.Wanted().Compare(goal) > 0 {
		return fmt.Sprintf("%s is ahead of the target %s, and Refit never goes backwards", c.Wanted(), goal)
	}
	if next.Name != "" && next.Has.MinorsAbove(version.Read(next.Hop.From)) < 0 {
		return fmt.Sprintf("%q would now start from %s and skip a minor: the cluster has changed since the survey", next.Name, next.Has)
	}
	return ""
}

func (c Cluster) hold() string {
	hold := c.Hold
	for _, unit := range c.Units {
		hold = cmp.Or(hold, unit.Hold)
	}
	return hold
}

// Obstacle says why no step may start now: a request would wait for a person,
// and fire whenever they came, or the cluster is unwell or still moving.
func (c Cluster) Obstacle() string {
	if obstacle := cmp.Or(c.hold(), c.Failure, c.Unhealthy); obstacle != "" {
		return obstacle
	}
	if moving := c.Moving(); moving != "" {
		return "the cluster has not settled: " + moving
	}
	return ""
}
