package queue

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/refit-fleet/refit/messages"
)

const (
	askEvery    = 200 * time.Millisecond
	resendEvery = 10 * time.Second
)

var (
	token     = regexp.MustCompile(`^[\w@=+-]{1,128}$`)
	rolloutID = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
)

// Submit asks for an ad-hoc job, and sends the request again until a scheduler
// has accepted or rejected it. A rejection is a Status, not an error. If ctx ends
// first, the request may still be waiting in the stream.
func (q *Queue) Submit(ctx context.Context, requester string, request messages.Request) (messages.Status, error) {
	if !token.MatchString(requester) {
		return messages.Status{}, fmt.Errorf("the requester %q may hold only letters, digits and _-@=+", requester)
	}
	body, err := json.Marshal(request)
	if err = errors.Join(err, checkID(request.ID)); err != nil {
		return messages.Status{}, err
	}
	header := nats.Header{messages.TicketHeader: {rand.Text()}}
	var sentAt time.Time
	return poll(ctx, func() (messages.Status, bool, error) {
		if time.Since(sentAt) > resendEvery {
			if err := q.send(ctx, &nats.Msg{Subject: messages.RequestPrefix + requester, Header: header, Data: body}); err != nil {
				return messages.Status{}, errors.Is(err, nats.ErrMaxPayload), err
			}
			sentAt = time.Now()
		}
		status, err := q.ask(ctx, request.ID, header)
		return status, err == nil && status.State != messages.StateUnknown, err
	})
}

func (q *Queue) send(ctx context.Context, message *nats.Msg) error {
	sendCtx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	_, err := q.js.PublishMsg(sendCtx, message)
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		err = errors.Join(err, q.EnsureStreams(ctx))
	}
	return err
}

// Status asks a scheduler how a rollout's latest run stands.
func (q *Queue) Status(ctx context.Context, rollout string) (messages.Status, error) {
	if err := checkID(rollout); err != nil {
		return messages.Status{}, err
	}
	return q.ask(ctx, rollout, nil)
}

// Wait returns once a rollout's latest run is over, outlasting any outage.
func (q *Queue) Wait(ctx context.Context, rollout string) (messages.Status, error) {
	if err := checkID(rollout); err != nil {
		return messages.Status{}, err
	}
	return poll(ctx, func() (messages.Status, bool, error) {
		status, err := q.ask(ctx, rollout, nil)
		return status, status.Over(), err
	})
}

// Events calls handle for each event of a rollout, from the oldest that the
// stream still has, until it returns false or ctx ends.
func (q *Queue) Events(ctx context.Context, rollout string, handle func(messages.Event) bool) error {
	if err := checkID(rollout); err != nil {
		return err
	}
	consumer, err := q.js.OrderedConsumer(ctx, eventStream, jetstream.OrderedConsumerConfig{FilterSubjects: []string{messages.EventPrefix + rollout + ".>"}})
	if err != nil {
		return err
	}
	stream, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer stream.Stop()
	for {
		message, err := stream.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		var event messages.Event
		if err := json.Unmarshal(message.Data(), &event); err != nil || !handle(event) {
			return err
		}
	}
}

func checkID(id string) error {
	if !rolloutID.MatchString(id) {
		return fmt.Errorf("the id %q is not a DNS label: use at most 63 lower-case letters, digits and inner dashes", id)
	}
	return nil
}

func (q *Queue) ask(ctx context.Context, rollout string, header nats.Header) (status messages.Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	reply, err := q.conn.RequestMsgWithContext(ctx, &nats.Msg{Subject: messages.StatusPrefix + rollout, Header: header})
	if err != nil {
		return status, fmt.Errorf("no scheduler answers: %w", err)
	}
	err = json.Unmarshal(reply.Data, &status)
	return status, err
}

// poll tries until it is done. If ctx ends first, it returns the last answer and the last failure.
func poll(ctx context.Context, try func() (status messages.Status, done bool, err error)) (last messages.Status, _ error) {
	for {
		status, done, err := try()
		if done {
			return status, err
		} else if err == nil {
			last = status
		}
		select {
		case <-ctx.Done():
			return last, errors.Join(ctx.Err(), err)
		case <-time.After(askEvery):
		}
	}
}
