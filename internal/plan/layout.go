package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/spec"
)

// Stage is an ordered part of a run, as fixed when the run was planned.
type Stage struct {
	Name     string `json:"name"`
	Clusters int    `json:"clusters"`
	Drifted  int    `json:"drifted"`
}

// Layout is a run's stages, and its jobs in the order of release.
type Layout struct {
	Stages  []Stage
	Entries []Entry
}

// Selects returns the test for whether a rollout takes a cluster.
func Selects(rollout spec.Rollout) func(fleet.Cluster) bool {
	listed := map[string]bool{}
	for _, name := range rollout.Clusters {
		listed[name] = true
	}
	return func(cluster fleet.Cluster) bool {
		return rollout.All ||
			slices.ContainsFunc(cluster.Spellings(), func(name string) bool { return listed[name] }) ||
			slices.ContainsFunc(rollout.Selectors, func(s spec.Selector) bool { return s.Matches(cluster.Labels) })
	}
}

// OnlyNames returns the clusters of a rollout that takes no others than those that it names. For any other it is nil.
func OnlyNames(rollout spec.Rollout) []string {
	if rollout.All || len(rollout.Selectors) > 0 {
		return nil
	}
	return rollout.Clusters
}

// Arrange gives each entry its stage and place. A retry has only some of the
// clusters that the rollout names, so it passes over the others.
func Arrange(rollout spec.Rollout, entries []Entry, retry bool) (Layout, error) {
	entries = interleaveSources(rollout.Sources, entries)
	index := newNameIndex(entries, retry)
	listed := index.find(rollout.Clusters, "cluster %q is not in any of the rollout's sources")
	canaries := index.find(rollout.Strategy.Canaries, "canary %q is not among the selected clusters")
	named := make([][]int, len(rollout.Stages))
	for i, stage := range rollout.Stages {
		named[i] = index.find(stage.Clusters, "cluster %q of stage "+stage.Name+" is not among the selected clusters")
	}
	if err := errors.Join(index.errs...); err != nil {
		return Layout{}, err
	}
	if len(entries) == 0 {
		return Layout{}, errors.New("the rollout selects no cluster")
	}
	order := listed
	for i := range entries {
		order = append(order, i)
	}
	builder := layoutBuilder{entries: entries, placed: make([]bool, len(entries))}
	builder.addStage(spec.Stage{Name: spec.CanaryStage}, canaries)
	for i, stage := range rollout.Stages {
		members := named[i]
		for _, j := range order {
			if stage.Selector.Matches(entries[j].Labels) || stage.Selector.IsZero() && len(stage.Clusters) == 0 {
				members = append(members, j)
			}
		}
		builder.addStage(stage, members)
	}
	builder.addStage(spec.Stage{Name: spec.RestStage}, order)
	return builder.Layout, nil
}

type layoutBuilder struct {
	Layout
	entries []Entry
	placed  []bool
}

// addStage makes a stage of the members that no earlier stage took, while it has
// room. One that has none is left out, unless it asks for an approval.
func (b *layoutBuilder) addStage(settings spec.Stage, members []int) {
	stage := Stage{Name: settings.Name}
	room := len(b.entries)
	if settings.Size != nil {
		room = max(1, settings.Size.Of(len(b.entries)))
	}
	for _, i := range members {
		if b.placed[i] || stage.Drifted == room {
			continue
		}
		b.placed[i] = true
		entry := b.entries[i]
		entry.Stage = len(b.Stages)
		b.Entries = append(b.Entries, entry)
		stage.Clusters++
		if entry.Drifted {
			stage.Drifted++
		}
	}
	if stage.Clusters > 0 || settings.ApproveBefore {
		b.Stages = append(b.Stages, stage)
	}
}

// interleaveSources sorts each source's clusters by name, then takes one from each
// source in turn, so that a batch does not fall on a single hub.
func interleaveSources(sources []string, entries []Entry) []Entry {
	bySource := make([][]Entry, max(1, len(sources)))
	for _, entry := range entries {
		i := max(0, slices.Index(sources, entry.Source))
		bySource[i] = append(bySource[i], entry)
	}
	for _, ofSource := range bySource {
		slices.SortFunc(ofSource, func(a, b Entry) int {
			return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace))
		})
	}
	interleaved := make([]Entry, 0, len(entries))
	for i := 0; len(interleaved) < len(entries); i++ {
		for _, ofSource := range bySource {
			if i < len(ofSource) {
				interleaved = append(interleaved, ofSource[i])
			}
		}
	}
	return interleaved
}

// nameIndex finds entries by the names that users give them.
type nameIndex struct {
	entries     []Entry
	byName      map[string][]int
	skipMissing bool
	errs        []error
}

func newNameIndex(entries []Entry, skipMissing bool) *nameIndex {
	index := &nameIndex{entries: entries, byName: map[string][]int{}, skipMissing: skipMissing}
	for i, entry := range entries {
		for _, name := range entry.Spellings() {
			index.byName[name] = append(index.byName[name], i)
		}
	}
	return index
}

func (n *nameIndex) find(names []string, missingFormat string) []int {
	var found []int
	for _, name := range names {
		matches := n.byName[name]
		switch {
		case len(matches) == 1:
			found = append(found, matches[0])
		case len(matches) > 1:
			var ids []string
			for _, i := range matches {
				ids = append(ids, n.entries[i].ID())
			}
			n.errs = append(n.errs, fmt.Errorf("%q could be %s: give the full id", name, strings.Join(ids, " or ")))
		case !n.skipMissing:
			n.errs = append(n.errs, fmt.Errorf(missingFormat, name))
		}
	}
	return found
}
