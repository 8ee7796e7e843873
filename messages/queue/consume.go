package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	fetchWait  = 5 * time.Second
	fetchRetry = 250 * time.Millisecond
	// maxFetch lets workers share a large batch, and take a small one in a single trip.
	maxFetch = 64
)

// crew runs so many handlers at once.
type crew struct {
	sync.WaitGroup
	busy chan struct{}
}

func newCrew(capacity int) *crew { return &crew{busy: make(chan struct{}, capacity)} }

func (c *crew) run(handle func()) {
	c.Go(func() {
		defer func() { <-c.busy }()
		handle()
	})
}

func (c *crew) start(handle func()) {
	c.busy <- struct{}{}
	c.run(handle)
}

func (c *crew) startIfIdle(handle func()) {
	select {
	case c.busy <- struct{}{}:
		c.run(handle)
	default:
	}
}

// awaitRoom is how many more could start, once any could.
func (c *crew) awaitRoom(ctx context.Context) (int, error) {
	select {
	case c.busy <- struct{}{}:
		<-c.busy
		return max(1, cap(c.busy)-len(c.busy)), nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// consume asks only for as many messages as it can start on, because one that
// waits in a buffer is redelivered. After any error it makes the consumer anew:
// the server may have come back empty.
func (q *Queue) consume(ctx context.Context, work *crew, open func() (jetstream.Consumer, error), handle func(jetstream.Msg)) {
	for failures := 0; ctx.Err() == nil; failures++ {
		consumer, err := open()
		for err == nil {
			if err = fetch(ctx, consumer, work, handle); err == nil {
				failures = 0
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(fetchRetry << min(failures, 3)):
			if failures == 2 {
				q.log.Warn("cannot take messages from NATS; still trying", "error", err)
			}
		}
	}
}

var errSilent = errors.New("the consumer does not answer, and may have no leader")

func fetch(ctx context.Context, consumer jetstream.Consumer, work *crew, handle func(jetstream.Msg)) error {
	room, err := work.awaitRoom(ctx)
	if err != nil {
		return err
	}
	fetchCtx, cancel := context.WithTimeout(ctx, fetchWait)
	defer cancel()
	batch, err := consumer.Fetch(min(maxFetch, room), jetstream.FetchContext(fetchCtx))
	if err != nil {
		return err
	}
	for message := range batch.Messages() {
		work.start(func() { handle(message) })
	}
	// A consumer that has nothing says so just before the deadline.
	if errors.Is(batch.Error(), context.DeadlineExceeded) {
		return errSilent
	}
	return batch.Error()
}
