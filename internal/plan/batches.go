package plan

import "github.com/refit-fleet/refit/internal/spec"

// Action is what a run would do about the entry: upgrade, current or blocked.
func (e Entry) Action() string {
	switch {
	case e.State != Pending:
		return string(e.State)
	case e.Drifted:
		return "upgrade"
	}
	return string(Current)
}

// Batches is the batch that each entry of a layout would be in if every job took
// as long as the next; zero for one that needs none.
func Batches(rollout spec.Rollout, layout Layout) []int {
	run := Run{Spec: rollout, Stages: layout.Stages}
	batches := make([]int, len(layout.Entries))
	batch := 0
	for stage := range layout.Stages {
		free := 0
		for _, notReady := range []bool{false, true} {
			for i, entry := range layout.Entries {
				if entry.Stage != stage || !entry.Drifted || entry.NotReady != notReady {
					continue
				}
				if free == 0 {
					batch, free = batch+1, run.Concurrency(stage)
				}
				batches[i], free = batch, free-1
			}
		}
	}
	return batches
}
