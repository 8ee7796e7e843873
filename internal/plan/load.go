package plan

import (
	"fmt"
	"maps"

	"github.com/refit-fleet/refit/internal/spec"
)

// Load counts the clusters under way in all runs: by source, and by LABEL=VALUE
// for the labels that the run spreads over.
type Load struct {
	BySource, ByLabel map[string]int
	// LeftMoving holds, by lock, the labels under which ByLabel already counts
	// those of the run's clusters that a job left moving.
	LeftMoving map[string]map[string]string
}

// counts reports whether a cluster is in ByLabel already, under its value of a label.
func (l Load) counts(candidate Candidate, label string) bool {
	value, labelled := l.LeftMoving[candidate.Lock][label]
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

// crowded says which limit across runs a candidate would break; empty for none.
func (w World) crowded(candidate Candidate, spreads []spec.Spread) string {
	if limit := w.SourceLimits[candidate.Source]; limit > 0 && w.Load.BySource[candidate.Source] >= limit {
		return fmt.Sprintf("source %s has its maxConcurrency of %d under way", candidate.Source, limit)
	}
	for _, spread := range spreads {
		if value, labelled := candidate.Labels[spread.Label]; labelled && w.Load.beside(candidate, spread.Label) >= spread.Max {
			return fmt.Sprintf("spread allows %d under way with %s=%s", spread.Max, spread.Label, value)
		}
	}
	return ""
}
