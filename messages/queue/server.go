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

// This file is the schedulers' side of the public subjects. client.go is the other side.

const (
	// requestRetryDelay is how long a request that could not be recorded waits for its next try.
	requestRetryDelay = 2 * time.Second
	// schedulerGroup names the durable consumer and the queue group that all
	// schedulers share, so that only one of them gets each message.
	schedulerGroup = "schedulers"
)

// PublishEvents stores events in their stream. After an error, send all of them again.
func (q *Internal) PublishEvents(ctx context.Context, events []messages.Event) error {
	batch := make([]*nats.Msg, len(events))
	for i, event := range events {
		body, err := json.Marshal(event)
		if err != nil {
			return err
		}
		batch[i] = &nats.Msg{Subject: event.NATSSubject(), Data: body, Header: nats.Header{"Content-Type": {"application/cloudevents+json"}}}
	}
	if err := q.publishAll(ctx, batch); err != nil {
		// The server may have lost the stream. Create it for the caller's next try.
		return errors.Join(fmt.Errorf("publish events: %w", err), q.EnsureStreams(ctx))
	}
	return nil
}

// ReceivedRequest is an ad-hoc request as it arrived.
type ReceivedRequest struct {
	// Requester is the end of its subject, and Ticket its header, if it has one.
	Requester, Ticket string
	// Body has not been parsed.
	Body []byte
}

// ConsumeRequests is ConsumeRequestBatches for a caller that takes one request at a time.
func (q *Internal) ConsumeRequests(ctx context.Context, record func(requester, ticket string, body []byte) error) {
	q.ConsumeRequestBatches(ctx, func(batch []ReceivedRequest) (failures []error) {
		for _, request := range batch {
			failures = append(failures, record(request.Requester, request.Ticket, request.Body))
		}
		return failures
	})
}

// ConsumeRequestBatches passes the ad-hoc requests that are waiting to record, in order, until ctx ends.
// record returns an error or nil for each. One that fails comes again later, and does not delay
// the others. A request may also come twice, so record must be idempotent.
func (q *Internal) ConsumeRequestBatches(ctx context.Context, record func([]ReceivedRequest) []error) {
	open := func() (jetstream.Consumer, error) { return q.openRequestConsumer(ctx) }
	q.keepFetching(ctx, open, func(consumer jetstream.Consumer) error {
		return fetch(ctx, consumer, maxFetch, func(fetched <-chan jetstream.Msg) {
			for first := range fetched {
				batch := []jetstream.Msg{first}
				for range len(fetched) {
					batch = append(batch, <-fetched)
				}
				settleRequests(batch, record)
			}
		})
	})
}

func settleRequests(batch []jetstream.Msg, record func([]ReceivedRequest) []error) {
	requests := make([]ReceivedRequest, len(batch))
	for i, message := range batch {
		requester := strings.TrimPrefix(message.Subject(), messages.RequestPrefix)
		requests[i] = ReceivedRequest{Requester: requester, Ticket: message.Headers().Get(messages.TicketHeader), Body: message.Data()}
	}
	// If the ack or the nak is lost, the request comes again, which does no harm.
	for i, failure := range record(requests) {
		if failure == nil {
			_ = batch[i].Ack()
		} else {
			_ = batch[i].NakWithDelay(requestRetryDelay)
		}
	}
}

func (q *Internal) openRequestConsumer(ctx context.Context) (jetstream.Consumer, error) {
	if err := q.EnsureStreams(ctx); err != nil {
		return nil, err
	}
	return q.js.CreateOrUpdateConsumer(ctx, requestStream, jetstream.ConsumerConfig{
		Durable:       schedulerGroup,
		AckPolicy:     jetstream.AckExplicitPolicy,
		MaxAckPending: -1, // requests that wait for a retry must not block new ones
	})
}

// ServeStatus subscribes to status requests and returns. It replies to them in
// the background until ctx ends. If answer fails it sends no reply, because any
// reply would state something that is not known. The client then asks again.
func (q *Internal) ServeStatus(ctx context.Context, answer func(rollout, ticket string) (messages.Status, error)) error {
	subscription, err := q.conn.QueueSubscribe(messages.StatusPrefix+"*", schedulerGroup, func(message *nats.Msg) {
		if isReservedSubject(message.Reply) {
			return
		}
		rollout := strings.TrimPrefix(message.Subject, messages.StatusPrefix)
		status, err := answer(rollout, message.Header.Get(messages.TicketHeader))
		if err != nil {
			return
		}
		body, err := json.Marshal(status)
		if err != nil {
			return
		}
		_ = message.Respond(body) // if it is lost, the client asks again
	})
	if err != nil {
		return fmt.Errorf("subscribe to status requests: %w", err)
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() }) // it fails only once the connection is closed
	return nil
}

// isReservedSubject reports whether a subject belongs to Refit or to the server's
// API. A reply is published with the scheduler's permissions, so a client must not
// be able to direct one there.
func isReservedSubject(subject string) bool {
	return strings.HasPrefix(subject, "$") || strings.HasPrefix(subject, "refit.")
}
