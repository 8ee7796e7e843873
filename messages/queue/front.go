package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/refit-fleet/refit/messages"
)

const (
	requestStream = "REFIT_REQUESTS"
	eventStream   = "REFIT_EVENTS"
	// event_log keeps them for good.
	eventMaxAge   = 7 * 24 * time.Hour
	requestRetry  = 2 * time.Second
	schedulerTeam = "schedulers"
)

// EnsureStreams creates the streams of requests and of events if they are not there.
func (q *Queue) EnsureStreams(ctx context.Context) error {
	return errors.Join(
		q.ensureStream(ctx, jetstream.StreamConfig{Name: requestStream, Subjects: []string{messages.RequestPrefix + ">"}, Retention: jetstream.WorkQueuePolicy}),
		q.ensureStream(ctx, jetstream.StreamConfig{Name: eventStream, Subjects: []string{messages.EventPrefix + ">"}, MaxAge: eventMaxAge}))
}

// Announce stores events in their stream. After an error, send them all again.
func (q *Internal) Announce(ctx context.Context, events []messages.Event) error {
	batch := make([]*nats.Msg, len(events))
	for i, event := range events {
		body, err := json.Marshal(event)
		if err != nil {
			return err
		}
		batch[i] = &nats.Msg{Subject: event.NATSSubject(), Data: body, Header: nats.Header{"Content-Type": {"application/cloudevents+json"}}}
	}
	if err := q.publishAll(ctx, batch); err != nil {
		return errors.Join(fmt.Errorf("announce events: %w", err), q.EnsureStreams(ctx))
	}
	return nil
}

// TakeRequests hands each request to record, one at a time, until ctx ends. One
// that record fails on comes again later, and holds up no other.
func (q *Internal) TakeRequests(ctx context.Context, record func(requester, ticket string, body []byte) error) {
	work := newCrew(1)
	defer work.Wait()
	q.consume(ctx, work, func() (jetstream.Consumer, error) {
		if err := q.EnsureStreams(ctx); err != nil {
			return nil, err
		}
		return q.js.CreateOrUpdateConsumer(ctx, requestStream, jetstream.ConsumerConfig{Durable: schedulerTeam, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1})
	}, func(message jetstream.Msg) {
		// If either answer is lost, the request comes again, which does no harm.
		if record(strings.TrimPrefix(message.Subject(), messages.RequestPrefix), message.Headers().Get(messages.TicketHeader), message.Data()) != nil {
			_ = message.NakWithDelay(requestRetry)
		} else {
			_ = message.Ack()
		}
	})
}

// AnswerStatus replies to status requests until ctx ends. It stays silent when
// answer fails, since any reply would be a claim.
func (q *Internal) AnswerStatus(ctx context.Context, answer func(rollout, ticket string) (messages.Status, error)) error {
	subscription, err := q.conn.QueueSubscribe(messages.StatusPrefix+"*", schedulerTeam, func(message *nats.Msg) {
		// The answer goes out with the scheduler's rights, so an asker may not aim it at a stream or the server's API.
		if strings.HasPrefix(message.Reply, "$") || strings.HasPrefix(message.Reply, "refit.") {
			return
		}
		status, err := answer(strings.TrimPrefix(message.Subject, messages.StatusPrefix), message.Header.Get(messages.TicketHeader))
		if body, marshalErr := json.Marshal(status); err == nil && marshalErr == nil {
			_ = message.Respond(body) // the asker times out, and asks again
		}
	})
	if err != nil {
		return fmt.Errorf("subscribe to status requests: %w", err)
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() }) // it fails only once the connection is closed
	return nil
}
