package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/messages"
	"github.com/refit-fleet/refit/store"
)

// SubmitRequest is one sending of an ad-hoc request.
type SubmitRequest struct {
	// Body is the JSON form of a messages.Request, as it arrived.
	Body []byte
	// Ticket identifies this sending to RequestStatus. It may be empty.
	Ticket string
	// Malformed is what was wrong with the message that carried the body, or nil. The
	// request is then rejected, so that its sender can learn why from RequestStatus.
	Malformed error
	// RecordsRefusal has a missing right recorded as a rejection, and not returned as ErrForbidden.
	RecordsRefusal bool
}

// Submit records an ad-hoc request as a rollout, and starts its run. The same request
// again does nothing. One that cannot run is recorded as rejected, and the error is
// ErrRejected. Even with an error, rollout is the request's id if it had a usable one.
func (c *Controller) Submit(ctx context.Context, who Principal, request SubmitRequest) (rollout string, err error) {
	submission, err := c.prepareSubmission(ctx, who, request)
	rollout = submission.Request.Rollout.Name()
	if err != nil {
		return rollout, err
	}
	reason, err := submission.By.Submit(ctx, submission.Request)
	if err != nil {
		// This is not classified: nothing was recorded, so the request must be sent again.
		return rollout, err
	}
	return rollout, rejection(reason)
}

// Sending is a request and its sender.
type Sending struct {
	Who Principal
	SubmitRequest
}

// Submitted is what Submit returns.
type Submitted struct {
	Rollout string
	Err     error
}

// SubmitAll is Submit for several requests, in order and in one commit. After an error, none is recorded.
func (c *Controller) SubmitAll(ctx context.Context, sendings []Sending) ([]Submitted, error) {
	submissions := make([]store.AuthoredRequest, len(sendings))
	for i, sending := range sendings {
		var err error
		if submissions[i], err = c.prepareSubmission(ctx, sending.Who, sending.SubmitRequest); err != nil {
			return nil, err
		}
	}
	reasons, err := c.store.SubmitAll(ctx, submissions)
	if err != nil {
		return nil, err
	}
	results := make([]Submitted, len(sendings))
	for i, reason := range reasons {
		results[i] = Submitted{Rollout: submissions[i].Request.Rollout.Name(), Err: rejection(reason)}
	}
	return results, nil
}

func rejection(reason string) error {
	if reason == "" {
		return nil
	}
	return errorf(ErrRejected, "%s", reason)
}

// prepareSubmission parses and authorises a request.
func (c *Controller) prepareSubmission(ctx context.Context, who Principal, request SubmitRequest) (submission store.AuthoredRequest, err error) {
	parsed, fault := spec.ParseRequest(request.Body)
	submission.Request = store.Request{Ticket: request.Ticket, Rollout: parsed, Fault: cmp.Or(request.Malformed, fault)}
	submission.By, err = c.commands(who, Operator)
	if err != nil || submission.Request.Fault != nil {
		return submission, err
	}
	err = c.authorizeRequest(ctx, who, parsed)
	// Through NATS, the record is the only way to answer. Elsewhere a refusal must change nothing.
	if errors.Is(err, ErrForbidden) && request.RecordsRefusal {
		submission.Request.Refusal = refusalOfRequest(parsed.Spec, err)
		return submission, nil
	}
	return submission, err
}

func (c *Controller) authorizeRequest(ctx context.Context, who Principal, request spec.Document[spec.Rollout]) (err error) {
	if scope, _ := who.Scope(Operator); scope != nil {
		request.Spec.Sources, err = c.store.RequestSources(ctx, request.Spec)
		if err := cmp.Or(err, c.authorizeSelection(ctx, who, request)); err != nil {
			return err
		}
	}
	if c.options.AllowOverride {
		return nil
	}
	return c.authorizeOverride(ctx, who, request.Spec)
}

// refusalOfRequest speaks of the scheduler's flag, which is the only right that a NATS requester can be given.
func refusalOfRequest(request spec.Rollout, refusal error) error {
	if request.Override != nil {
		return errors.New("override: the scheduler was not started with --allow-override")
	}
	return fmt.Errorf("actions: %w; a scheduler that is started with --allow-override takes it", refusal)
}

// RequestStatus says what became of an ad-hoc request or, for any other rollout, how
// its latest run stands. With a ticket, it answers for that one sending. An unknown
// name is not an error: its state is messages.StateUnknown.
func (c *Controller) RequestStatus(ctx context.Context, who Principal, rollout, ticket string) (messages.Status, error) {
	if err := c.Authorize(ctx, who, Viewer, Run{Rollout: rollout}); err != nil {
		return messages.Status{}, err
	}
	return c.store.RequestStatus(ctx, rollout, ticket)
}
