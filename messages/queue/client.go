package queue

import (
	"cmp"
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
	// pollInterval is the time between two status requests.
	pollInterval = 200 * time.Millisecond
	// resendInterval is how long Submit waits before it sends a request again, in
	// case NATS has lost it.
	resendInterval = 10 * time.Second
	// slowSubmit is how long Submit waits before it logs what it is waiting for.
	slowSubmit = 5 * time.Second
)

var errNotReached = errors.New("it waits in the stream for a scheduler")

var (
	// validRequester matches a name that is exactly one token of a subject.
	validRequester = regexp.MustCompile(`^[\w@=+-]{1,128}$`)
	// validID matches a DNS label.
	validID = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
)

// Submit asks for an ad-hoc job, and sends the request again until a scheduler
// has accepted or rejected it. A rejection is a Status, not an error. If ctx ends
// first, the request may still be waiting in the stream.
func (q *Queue) Submit(ctx context.Context, requester string, request messages.Request) (messages.Status, error) {
	if !validRequester.MatchString(requester) {
		return messages.Status{}, fmt.Errorf("the requester %q may hold only letters, digits and _-@=+", requester)
	}
	if err := checkID(request.ID); err != nil {
		return messages.Status{}, err
	}
	body, err := json.Marshal(request)
	if err != nil {
		return messages.Status{}, err
	}
	header := nats.Header{messages.TicketHeader: {rand.Text()}}
	var sentAt time.Time
	attempt := func() (messages.Status, bool, error) {
		if time.Since(sentAt) > resendInterval {
			err := q.publishRequest(ctx, &nats.Msg{Subject: messages.RequestPrefix + requester, Header: header, Data: body})
			if err != nil {
				permanent := errors.Is(err, nats.ErrMaxPayload)
				return messages.Status{}, permanent, err
			}
			sentAt = time.Now()
		}
		status, err := q.requestStatus(ctx, request.ID, header)
		recorded := err == nil && status.State != messages.StateUnknown
		return status, recorded, err
	}
	began := time.Now()
	warned := false
	return poll(ctx, func() (messages.Status, bool, error) {
		status, done, err := attempt()
		if !done && !warned && time.Since(began) > slowSubmit {
			warned = true
			q.log.Warn("the request is not recorded yet; still trying", "request", request.ID, "cause", cmp.Or(err, errNotReached))
		}
		return status, done, err
	})
}

// publishRequest stores a request. If the stream is missing, it creates the stream
// for the next try.
func (q *Queue) publishRequest(ctx context.Context, message *nats.Msg) error {
	sendCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := q.js.PublishMsg(sendCtx, message)
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		err = errors.Join(err, q.EnsureStreams(ctx))
	}
	if err != nil {
		return fmt.Errorf("NATS does not take the request: %w", err)
	}
	return nil
}

// Status asks a scheduler for the state of a rollout's latest run. It asks once, and
// fails if no scheduler answers.
func (q *Queue) Status(ctx context.Context, rollout string) (messages.Status, error) {
	if err := checkID(rollout); err != nil {
		return messages.Status{}, err
	}
	return q.requestStatus(ctx, rollout, nil)
}

// Wait returns when a rollout's latest run has ended. It keeps asking through any
// outage, until ctx ends.
func (q *Queue) Wait(ctx context.Context, rollout string) (messages.Status, error) {
	if err := checkID(rollout); err != nil {
		return messages.Status{}, err
	}
	return poll(ctx, func() (messages.Status, bool, error) {
		status, err := q.requestStatus(ctx, rollout, nil)
		return status, status.Over(), err
	})
}

// Events calls handle for each event of a rollout, starting with the oldest that the
// stream still has, until handle returns false or ctx ends. It reads the stream
// directly, so it works only in Refit's own NATS account.
func (q *Queue) Events(ctx context.Context, rollout string, handle func(messages.Event) bool) error {
	if err := checkID(rollout); err != nil {
		return err
	}
	subject := messages.EventPrefix + rollout + ".>"
	consumer, err := q.js.OrderedConsumer(ctx, eventStream, jetstream.OrderedConsumerConfig{FilterSubjects: []string{subject}})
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
		if err := json.Unmarshal(message.Data(), &event); err != nil {
			return err
		}
		if !handle(event) {
			return nil
		}
	}
}

func checkID(id string) error {
	if !validID.MatchString(id) {
		return fmt.Errorf("the id %q is not a DNS label: use at most 63 lower-case letters, digits and inner dashes", id)
	}
	return nil
}

func (q *Queue) requestStatus(ctx context.Context, rollout string, header nats.Header) (status messages.Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := q.conn.RequestMsgWithContext(ctx, &nats.Msg{Subject: messages.StatusPrefix + rollout, Header: header})
	if err != nil {
		return status, fmt.Errorf("no scheduler answers: %w", err)
	}
	err = json.Unmarshal(reply.Data, &status)
	return status, err
}

// poll calls try until it reports that it is done. If ctx ends first, poll returns the
// last status that it got, and the context's error joined to that of the last try.
func poll(ctx context.Context, try func() (status messages.Status, done bool, err error)) (last messages.Status, _ error) {
	for {
		status, done, err := try()
		if done {
			return status, err
		}
		if err == nil {
			last = status
		}
		select {
		case <-ctx.Done():
			return last, errors.Join(ctx.Err(), err)
		case <-time.After(pollInterval):
		}
	}
}
