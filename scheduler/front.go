package scheduler

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/messages"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

const (
	callTimeout = 10 * time.Second
	// lastCall is how long a scheduler that is stopping has to announce what is left.
	lastCall = time.Second
)

// announce publishes events until ctx ends. It has a loop of its own so that it never delays a release.
func (s *scheduler) announce(ctx context.Context) {
	once := func(ctx context.Context, limit time.Duration) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return s.Store.Announce(ctx, func(events []messages.Event) error { return s.channel.Announce(ctx, events) })
	}
	faults := faultLog{log: s.Log, what: "announcing events"}
	for ctx.Err() == nil {
		faults.note(ctx, once(ctx, passTimeout))
		select {
		case <-ctx.Done():
		case <-time.After(s.Tick):
		}
	}
	_ = once(context.WithoutCancel(ctx), lastCall) // the next scheduler announces what this one could not
}

func (s *scheduler) record(ctx context.Context, requester, ticket string, body []byte) error {
	request := store.Request{Requester: requester, Ticket: ticket}
	request.Rollout, request.Fault = spec.ParseRequest(body)
	if strings.Contains(requester, ".") {
		request.Fault = fmt.Errorf("the subject must be %sREQUESTER, with no dot in the requester", messages.RequestPrefix)
	}
	if request.Rollout.Spec.Override != nil && !s.AllowOverride {
		request.Refusal = errors.New("override: the scheduler was not started with --allow-override")
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	rejected, err := s.Store.Submit(ctx, request)
	switch log := s.Log.With("rollout", request.Rollout.Name(), "requester", requester); {
	case err != nil:
		log.Warn("cannot record a request; it will come again", "error", err)
	case rejected != "":
		log.Info("rejected a request", "reason", rejected)
	default:
		s.channel.Nudge(queue.Schedulers)
	}
	return err
}

func (s *scheduler) answer(ctx context.Context, rollout, ticket string) (messages.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.Store.Answer(ctx, rollout, ticket)
}
