package command

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/program"
	"github.com/refit-fleet/refit/internal/fleet"
)

const (
	// chunkSize is how many bytes of output are stored in one write.
	chunkSize = 16 << 10
	// copyEvery is how often new output is stored.
	copyEvery = 500 * time.Millisecond
	// lastCopyTimeout is the longest that the end of a program's step waits for one more chunk to be stored.
	lastCopyTimeout = 2 * time.Second
)

// outputCopier stores a program's output while it runs, in a goroutine of its own.
type outputCopier struct {
	file program.Output
	// log belongs to the job's present claim, so it changes if this worker claims the job again.
	log atomic.Pointer[driver.OutputLog]
	// chunk is the last that was read. One that was not stored is sent again unchanged,
	// because the write may have arrived all the same.
	chunk  fleet.OutputChunk
	stored bool

	cancel        context.CancelFunc
	closing, done chan struct{}
	// progress holds a signal once a chunk has been stored.
	progress chan struct{}
}

func startCopying(file program.Output, step string, job driver.Job) *outputCopier {
	ctx, cancel := context.WithCancel(context.Background())
	c := &outputCopier{file: file, chunk: fleet.OutputChunk{Step: step, Attempt: job.Attempt}, stored: true,
		cancel: cancel, closing: make(chan struct{}), done: make(chan struct{}), progress: make(chan struct{}, 1)}
	c.log.Store(&job.Output)
	go c.run(ctx)
	return c
}

func (c *outputCopier) run(ctx context.Context) {
	defer close(c.done)
	for {
		select {
		case <-c.closing:
			c.copyNew(ctx, true)
			return
		case <-time.After(copyEvery):
			c.copyNew(ctx, false)
		}
	}
}

// copyNew stores what has been printed so far. After a failure, the next call tries again.
func (c *outputCopier) copyNew(ctx context.Context, complete bool) {
	log := *c.log.Load()
	size := c.file.Size()
	for log != nil && (!c.stored || c.readChunk(size, complete)) {
		c.stored = log.Append(ctx, c.chunk) == nil
		if !c.stored {
			return
		}
		select {
		case c.progress <- struct{}{}:
		default:
		}
	}
}

// readChunk reports whether there was more to read below size. It passes over what would not be kept.
func (c *outputCopier) readChunk(size int64, complete bool) bool {
	from := c.chunk.NextByte
	if tailStart := size - fleet.OutputTail; from >= fleet.OutputHead && tailStart > from+chunkSize {
		from = max(from, c.file.Boundary(tailStart))
	}
	if from >= size {
		return false
	}
	text, next := c.file.Text(from, chunkSize, complete)
	if next == from {
		return false
	}
	c.chunk.FirstByte = from
	c.chunk.NextByte = next
	c.chunk.Text = text
	return true
}

// close stores the rest of the output, for as long as the database keeps taking it. The last
// lines usually say why a program failed. It may be called only once.
func (c *outputCopier) close() {
	defer c.cancel()
	close(c.closing)
	for {
		select {
		case <-c.progress:
		case <-c.done:
			return
		case <-time.After(lastCopyTimeout):
			return
		}
	}
}
