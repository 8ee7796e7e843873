package worker

import (
	"context"
	"sync"
	"time"

	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/store"
)

const (
	// groupCommitInterval is how often the jobs of a busy batch write their records.
	groupCommitInterval = 40 * time.Millisecond
	// busyBatch is how many jobs of a batch must still be at work on their clusters for the others to group their commits.
	busyBatch = 5
)

// runCounter counts jobs by run. Its zero value is ready for use.
type runCounter struct {
	mu    sync.Mutex
	byRun map[int64]int
}

// add returns the new count.
func (c *runCounter) add(run int64, delta int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byRun == nil {
		c.byRun = map[int64]int{}
	}
	c.byRun[run] += delta
	if c.byRun[run] == 0 {
		delete(c.byRun, run)
	}
	return c.byRun[run]
}

func (c *runCounter) get(run int64) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byRun[run]
}

// batchCounter makes use of the fact that nothing follows a batch until its last job
// has ended. Its zero value is ready for use.
type batchCounter struct {
	// grouping are those of held that wait for a group commit.
	held, grouping runCounter
}

func isInBatch(job *store.Job) bool { return job.HasSlot && job.Spec.Strategy.Mode == spec.ModeBatch }

// join counts a job in. leave counts it out, and reports whether its end may make room for another.
func (b *batchCounter) join(job *store.Job) (leave func() bool) {
	if !isInBatch(job) {
		return func() bool { return true }
	}
	run := job.RunID
	b.held.add(run, 1)
	return func() bool { return b.held.add(run, -1) == 0 }
}

// awaitGroupCommit holds a job's record back for a moment, so that it shares a commit with
// those of others. A batch that still has several jobs at work ends no later for it.
func (b *batchCounter) awaitGroupCommit(ctx context.Context, job *store.Job) {
	if !isInBatch(job) {
		return
	}
	atWork := b.held.get(job.RunID) - b.grouping.add(job.RunID, 1)
	defer b.grouping.add(job.RunID, -1)
	if atWork >= busyBatch {
		next := time.Now().Truncate(groupCommitInterval).Add(groupCommitInterval)
		sleep(ctx, time.Until(next))
	}
}
