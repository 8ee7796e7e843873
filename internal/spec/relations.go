package spec

import (
	"fmt"
	"slices"
	"strings"
)

const (
	nameField      = "metadata.name"
	dependsOnField = "spec.dependsOn"
)

// relations finds the faults between documents. It keeps only their names and dependencies, so
// that it can check more documents than would fit in memory.
type relations struct {
	defined map[Ref]place
	needs   map[string][]Dependency
	// dependents are the added rollouts that wait for others, in order, and saysSo is where each says so.
	dependents []string
	saysSo     map[string]place
}

func newRelations() *relations {
	return &relations{defined: map[Ref]place{}, needs: map[string][]Dependency{}, saysSo: map[string]place{}}
}

// add takes in documents whose names stand at one place, and returns a fault for each whose name is taken.
func (r *relations) add(read Set, namedAt place) (faults Faults) {
	for _, document := range read.All() {
		ref := RefOf(document)
		if earlier, repeated := r.defined[ref]; repeated && ref.Name != "" {
			message := fmt.Sprintf("%s %q is already defined at %s:%d", ref.Kind, ref.Name, earlier.file, earlier.line)
			faults = append(faults, namedAt.fault(nameField, message))
			continue
		}
		r.defined[ref] = namedAt
	}
	for _, rollout := range read.Rollouts {
		r.addRollout(rollout)
	}
	return faults
}

func (r *relations) addRollout(rollout Document[Rollout]) {
	name := rollout.Name()
	if len(rollout.Spec.DependsOn) == 0 {
		delete(r.needs, name)
		return
	}
	r.needs[name] = rollout.Spec.DependsOn
	r.dependents = append(r.dependents, name)
	r.saysSo[name] = rollout.Origin.place(dependsOnField)
}

// cycles finds the added rollouts that would wait for themselves. It names each cycle once.
func (r *relations) cycles() Faults {
	search := cycleSearch{relations: r, visited: map[string]bool{}, onPath: map[string]int{}}
	for _, name := range r.dependents {
		search.visit(name)
	}
	return search.faults
}

// cycleSearch is a depth-first search that visits each rollout once.
type cycleSearch struct {
	*relations
	visited map[string]bool
	// path leads to the rollout that is being visited, and onPath has the index of each name in it.
	path   []string
	onPath map[string]int
	faults Faults
}

func (s *cycleSearch) visit(name string) {
	if start, closesCycle := s.onPath[name]; closesCycle && !s.faults.Full() {
		s.report(s.path[start:])
	}
	if s.visited[name] || len(s.needs[name]) == 0 {
		return
	}
	s.visited[name] = true
	s.onPath[name] = len(s.path)
	s.path = append(s.path, name)
	for _, need := range s.needs[name] {
		s.visit(need.Name)
	}
	s.path = s.path[:len(s.path)-1]
	delete(s.onPath, name)
}

// report places a cycle at the first of its rollouts that was added, and not merely stored.
func (s *cycleSearch) report(cycle []string) {
	for i, name := range cycle {
		if at, wasAdded := s.saysSo[name]; wasAdded {
			round := slices.Concat(cycle[i:], cycle[:i+1])
			s.faults = append(s.faults, at.fault(dependsOnField, "forms a cycle: "+strings.Join(round, " -> ")))
			return
		}
	}
}

// DependencyCycles finds the rollouts that would wait for themselves, counting
// the stored ones that they do not replace.
func DependencyCycles(rollouts, stored []Document[Rollout]) Faults {
	relations := newRelations()
	for _, rollout := range stored {
		relations.needs[rollout.Name()] = rollout.Spec.DependsOn
	}
	for _, rollout := range rollouts {
		relations.addRollout(rollout)
	}
	return relations.cycles()
}
