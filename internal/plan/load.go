package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/refit-fleet/refit/internal/spec"
)

// Load counts the clusters under way in all runs: by source, and by LABEL=VALUE
// for the labels that the run spreads over.
type Load struct {
	BySource, ByLabel map[string]int
	// LeftMoving holds, by lock, those in ByLabel that have no slot.
	LeftMoving map[string]Unsettled
}

// Unsettled is a cluster that a job left moving.
type Unsettled struct {
	Cluster string
	Labels  map[string]string
}

// counts reports whether a cluster is in ByLabel already, under its value of a label.
func (l Load) counts(candidate Candidate, label string) bool {
	value, labelled := l.LeftMoving[candidate.Lock].Labels[label]
	return labelled && value == candidate.Labels[label]
}

// beside is how many other clusters are under way with a candidate's value of a label.
func (l Load) beside(candidate Candidate, label string) int {
	count := l.ByLabel[label+"="+candidate.Labels[label]]
	if l.counts(candidate, label) {
		count--
	}
	return count
}

// leftBeside names the first cluster that was left moving with a candidate's value of a label.
func (l Load) leftBeside(candidate Candidate, label string) (cluster string) {
	for lock, left := range l.LeftMoving {
		value, labelled := left.Labels[label]
		if labelled && value == candidate.Labels[label] && lock != candidate.Lock && (cluster == "" || left.Cluster < cluster) {
			cluster = left.Cluster
		}
	}
	return cluster
}

// Add counts a cluster in or, with a negative delta, out.
func (l Load) Add(candidate Candidate, spreads []spec.Spread, delta int) {
	l.BySource[candidate.Source] += delta
	for _, spread := range spreads {
		if value, labelled := candidate.Labels[spread.Label]; labelled && !l.counts(candidate, spread.Label) {
			l.ByLabel[spread.Label+"="+value] += delta
		}
	}
}

func (l Load) clone() Load {
	return Load{maps.Collect(maps.All(l.BySource)), maps.Collect(maps.All(l.ByLabel)), l.LeftMoving}
}

// sourceFull reports whether a candidate would break its source's maxConcurrency.
func (w World) sourceFull(candidate Candidate) bool {
	limit := w.SourceLimits[candidate.Source]
	return limit > 0 && w.Load.BySource[candidate.Source] >= limit
}

// fullSpread is the index of the first spread that a candidate would break; -1 for none.
func (w World) fullSpread(candidate Candidate, spreads []spec.Spread) int {
	return slices.IndexFunc(spreads, func(spread spec.Spread) bool {
		_, labelled := candidate.Labels[spread.Label]
		return labelled && w.Load.beside(candidate, spread.Label) >= spread.Max
	})
}

// crowded reports whether a candidate would break a limit across runs.
func (w World) crowded(candidate Candidate, spreads []spec.Spread) bool {
	return w.sourceFull(candidate) || w.fullSpread(candidate, spreads) >= 0
}

// crowding says which limit a crowded candidate would break.
func (w World) crowding(candidate Candidate, spreads []spec.Spread) string {
	if w.sourceFull(candidate) {
		return fmt.Sprintf("source %s has its maxConcurrency of %d under way", candidate.Source, w.SourceLimits[candidate.Source])
	}
	spread := spreads[w.fullSpread(candidate, spreads)]
	reason := fmt.Sprintf("spread allows %d under way with %s=%s", spread.Max, spread.Label, candidate.Labels[spread.Label])
	if left := w.Load.leftBeside(candidate, spread.Label); left != "" {
		reason += ", and " + left + " was left moving and has not settled"
	}
	return reason
}
