package queue

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// fetchTimeout is how long one fetch waits for messages.
	fetchTimeout = 5 * time.Second
	// fetchRetryDelay is the first wait after a failure. It doubles up to three times.
	fetchRetryDelay = 250 * time.Millisecond
	// maxFetch is small enough that workers share a large batch, and large enough
	// that a small batch needs only one round trip.
	maxFetch = 64
)

var errNoAnswer = errors.New("the consumer does not answer, and may have no leader")

// consume passes a consumer's messages to handlers until ctx ends. It asks only for as many
// as there are free slots, because the server redelivers a message that waits in a buffer.
func (q *Queue) consume(ctx context.Context, handlers *pool, open func() (jetstream.Consumer, error), handle func(jetstream.Msg)) {
	q.keepFetching(ctx, open, func(consumer jetstream.Consumer) error {
		free, err := handlers.waitForFreeSlots(ctx)
		if err != nil {
			return err
		}
		return fetch(ctx, consumer, min(maxFetch, free), func(fetched <-chan jetstream.Msg) {
			for message := range fetched {
				handlers.start(func() { handle(message) })
			}
		})
	})
}

// keepFetching repeats fetchOnce until ctx ends. After any error it calls open
// again, because the server may have come back with no streams.
func (q *Queue) keepFetching(ctx context.Context, open func() (jetstream.Consumer, error), fetchOnce func(jetstream.Consumer) error) {
	for failures := 0; ctx.Err() == nil; failures++ {
		consumer, err := open()
		for err == nil {
			err = fetchOnce(consumer)
			if err == nil {
				failures = 0
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(fetchRetryDelay << min(failures, 3)):
			// Warn once for each outage, and not at all for a brief one.
			if failures == 2 {
				q.log.Warn("cannot take messages from NATS; still trying", "error", err)
			}
		}
	}
}

// fetch asks for up to count messages. receive must read them until the channel closes.
func fetch(ctx context.Context, consumer jetstream.Consumer, count int, receive func(<-chan jetstream.Msg)) error {
	fetchCtx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	batch, err := consumer.Fetch(count, jetstream.FetchContext(fetchCtx))
	if err != nil {
		return err
	}
	receive(batch.Messages())
	// A healthy consumer with no messages says so just before the deadline.
	if errors.Is(batch.Error(), context.DeadlineExceeded) {
		return errNoAnswer
	}
	return batch.Error()
}
