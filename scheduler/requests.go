package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/messages"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

// requestTimeout bounds the handling of one batch of messages, since the next waits for it.
const requestTimeout = 10 * time.Second

func (s *scheduler) controller() *control.Controller {
	return control.New(s.Store, control.Options{AllowOverride: s.AllowOverride})
}

// takeRequests handles the ad-hoc requests that arrive through NATS, until ctx ends.
func (s *scheduler) takeRequests(ctx context.Context) {
	if s.AcceptRequests != nil {
		select {
		case <-ctx.Done():
			return
		case <-s.AcceptRequests:
		}
	}
	s.channel.ConsumeRequestBatches(ctx, func(batch []queue.ReceivedRequest) []error { return s.recordRequests(ctx, batch) })
}

// recordRequests returns an error for each request that must be delivered again, and nil for each other.
func (s *scheduler) recordRequests(ctx context.Context, batch []queue.ReceivedRequest) []error {
	err := s.recordTogether(ctx, batch)
	if err == nil {
		return make([]error, len(batch))
	}
	if len(batch) == 1 || store.IsOutage(err) || errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
		s.Log.Warn("cannot record a request; it will come again", "requester", batch[0].Requester, "error", err)
		return slices.Repeat([]error{err}, len(batch))
	}
	// One request that the database refuses must not hold up the others.
	var failures []error
	for alone := range slices.Chunk(batch, 1) {
		failures = append(failures, s.recordRequests(ctx, alone)...)
	}
	return failures
}

func (s *scheduler) recordTogether(ctx context.Context, batch []queue.ReceivedRequest) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	sendings := make([]control.Sending, len(batch))
	for i, received := range batch {
		sendings[i] = sendingOf(received)
	}
	results, err := s.controller().SubmitAll(ctx, sendings)
	for i, result := range results {
		if result.Err != nil {
			s.Log.Info("rejected a request", "rollout", result.Rollout, "requester", batch[i].Requester, "reason", result.Err.Error())
		}
	}
	if slices.ContainsFunc(results, func(result control.Submitted) bool { return result.Err == nil }) {
		s.channel.Wake(queue.Schedulers)
	}
	return err
}

func sendingOf(received queue.ReceivedRequest) control.Sending {
	request := control.SubmitRequest{Body: received.Body, Ticket: received.Ticket, RecordsRefusal: true}
	if strings.Contains(received.Requester, ".") {
		request.Malformed = fmt.Errorf("the subject must be %sREQUESTER, with no dot in the requester", messages.RequestPrefix)
	}
	// NATS may limit who can publish under a name, but Refit cannot see whether it does.
	return control.Sending{Who: control.Requester(received.Requester), SubmitRequest: request}
}

// answerStatusRequests starts to reply to status requests, which do not say who asks. It stops when ctx ends.
func (s *scheduler) answerStatusRequests(ctx context.Context) error {
	return s.channel.ServeStatus(ctx, func(rollout, ticket string) (messages.Status, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return s.controller().RequestStatus(ctx, control.Reader(), rollout, ticket)
	})
}
