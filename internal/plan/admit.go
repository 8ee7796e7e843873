package plan

import (
	"time"

	"github.com/refit-fleet/refit/internal/spec"
)

// maxConfirming bounds the jobs of a run that are only confirming a current
// cluster. They take no slot, but each may write to the hub.
const maxConfirming = 50

// Candidate is a pending job of the open stage whose cluster no job has locked.
type Candidate struct {
	Job int64
	// Lock identifies the cluster across sources and runs.
	Lock string
}

// Room is how many more jobs a run may have under way.
type Room struct {
	Slots      int
	Confirming int
}

// Batch is the jobs that one decision releases.
type Batch struct {
	Number int
	Jobs   []int64
	// Deadline ends the jobs whatever their step timeout; zero for none.
	Deadline time.Time
	// Confirm are the jobs that showed no drift. They get no slot or batch.
	Confirm []int64
}

// Concurrency is the number of slots in one of the run's stages.
func (r Run) Concurrency(stage int) int {
	if r.Stages[stage].Name == CanaryStage {
		return 1
	}
	return max(1, r.Spec.Strategy.MaxConcurrency.Of(r.Total()))
}

// Room is the most that Admit would release now, so that no more candidates
// than that need be read.
func (r Run) Room() Room {
	room := Room{Slots: max(0, r.Concurrency(r.Stage)-r.Slots), Confirming: max(0, maxConfirming-r.Confirming)}
	if r.Spec.Strategy.Mode == spec.ModeBatch && r.Slots > 0 {
		room.Slots = 0
	}
	return room
}

// Admit picks the jobs to release from the candidates, which are in plan order.
func Admit(run Run, drifted, current []Candidate, now time.Time) Batch {
	room := run.Room()
	locked := map[string]bool{} // two sources may list one cluster
	take := func(candidates []Candidate, limit int) (jobs []int64) {
		for _, candidate := range candidates {
			if len(jobs) < limit && !locked[candidate.Lock] {
				locked[candidate.Lock] = true
				jobs = append(jobs, candidate.Job)
			}
		}
		return jobs
	}
	batch := Batch{Number: run.LastBatch + 1, Jobs: take(drifted, room.Slots), Confirm: take(current, room.Confirming)}
	if run.Spec.Strategy.ShareTimeout {
		batch.Deadline = now.Add(timeShare(run, now))
	}
	return batch
}

// timeShare is what is left of the run's timeout, divided by the batches left.
func timeShare(run Run, now time.Time) time.Duration {
	left := run.Spec.Strategy.Timeout.Std()
	if !run.ReleasedAt.IsZero() {
		left -= now.Sub(run.ReleasedAt)
	}
	batches := 0
	for i, stage := range run.Stages {
		size := run.Concurrency(i)
		batches += (stage.Drifted + size - 1) / size
	}
	return left / time.Duration(max(1, batches-run.LastBatch))
}
