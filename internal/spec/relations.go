package spec

import "strings"

// relations finds the faults between documents. It keeps only their names and dependencies, so
// that it can check more documents than would fit in memory.
type relations struct {
	defined map[Ref]place
	needs   map[string][]Dependency
	// dependents are the rollouts to check for cycles, in the order in which they were added.
	dependents []dependent
}

type place struct {
	file string
	line int
}

// dependent is a rollout that waits for others, and the place where it says so.
type dependent struct {
	name string
	place
}

const dependsOnField = "spec.dependsOn"

func newRelations() *relations {
	return &relations{defined: map[Ref]place{}, needs: map[string][]Dependency{}}
}

// add takes in documents that have one origin, and returns a fault for each whose name is taken.
func (r *relations) add(read Set, origin Origin) (faults Faults) {
	for _, document := range read.All() {
		ref := RefOf(document)
		if earlier, repeated := r.defined[ref]; repeated && ref.Name != "" {
			faults = append(faults, origin.Fault("metadata.name", "%s %q is already defined at %s:%d", ref.Kind, ref.Name, earlier.file, earlier.line))
			continue
		}
		r.defined[ref] = origin.place("metadata.name")
	}
	for _, rollout := range read.Rollouts {
		r.addRollout(rollout)
	}
	return faults
}

func (r *relations) addRollout(rollout Document[Rollout]) {
	if len(rollout.Spec.DependsOn) == 0 {
		delete(r.needs, rollout.Name())
		return
	}
	r.needs[rollout.Name()] = rollout.Spec.DependsOn
	r.dependents = append(r.dependents, dependent{name: rollout.Name(), place: rollout.Origin.place(dependsOnField)})
}

// cycles finds the added rollouts that would wait for themselves.
func (r *relations) cycles() (faults Faults) {
	for _, rollout := range r.dependents {
		if cycle := r.dependencyPath(rollout.name, rollout.name, map[string]bool{}); cycle != nil {
			faults = append(faults, Fault{File: rollout.file, Line: rollout.line, Field: dependsOnField,
				Message: "forms a cycle: " + rollout.name + " -> " + strings.Join(cycle, " -> ")})
		}
	}
	return faults
}

// dependencyPath lists the dependencies that lead from one rollout to goal; nil if none do.
func (r *relations) dependencyPath(goal, from string, seen map[string]bool) []string {
	for _, next := range r.needs[from] {
		if next.Name == goal {
			return []string{goal}
		}
		if seen[next.Name] {
			continue
		}
		seen[next.Name] = true
		if rest := r.dependencyPath(goal, next.Name, seen); rest != nil {
			return append([]string{next.Name}, rest...)
		}
	}
	return nil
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
