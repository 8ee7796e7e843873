package store

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/messages"
)

// Request is an ad-hoc request that has been parsed.
type Request struct {
	// Requester is who asks, for Store.Submit.
	Requester string
	// Ticket identifies this one sending of the request. It may be empty.
	Ticket string
	// Rollout is what the request asks for, named by its id.
	Rollout spec.Document[spec.Rollout]
	// Fault is why the request could not be parsed, or nil.
	Fault error
	// Refusal is why the request is rejected if it is new, or nil. It does not
	// apply to the repeat of a request that was accepted.
	Refusal error
}

// Submit records a request as a rollout and starts its run, or records why it is
// rejected. The same request again does nothing. rejected is the reason, or empty.
func (c Commands) Submit(ctx context.Context, request Request) (rejected string, err error) {
	err = c.transact(ctx, func(tx pgx.Tx) (err error) {
		rejected, err = recordRequest(ctx, tx, request)
		return err
	})
	return rejected, err
}

// AuthoredRequest is a request, with the commands of whoever makes it.
type AuthoredRequest struct {
	By      Commands
	Request Request
}

// SubmitAll is Submit for several requests, in order and in one commit.
func (s *Store) SubmitAll(ctx context.Context, submissions []AuthoredRequest) (rejected []string, err error) {
	rejected = make([]string, len(submissions))
	err = s.exclusively(ctx, func(tx pgx.Tx) (err error) {
		for i, submission := range submissions {
			if err := submission.By.setActor(ctx, tx); err != nil {
				return err
			}
			if rejected[i], err = recordRequest(ctx, tx, submission.Request); err != nil {
				return err
			}
		}
		return nil
	})
	return rejected, err
}

func recordRequest(ctx context.Context, tx pgx.Tx, request Request) (rejected string, err error) {
	rejection, err := acceptRequest(ctx, tx, request)
	if err != nil {
		return "", err
	}
	if rejection != nil {
		rejected = clean(strings.ReplaceAll(rejection.Error(), "\n", "; "))
	}
	return rejected, recordReceipt(ctx, tx, request, rejected)
}

const receiptInsertSQL = `
insert into refit.receipts (request, ticket, rejected)
values ($1, $2, $3)`

func recordReceipt(ctx context.Context, tx pgx.Tx, request Request, rejected string) error {
	id := request.Rollout.Name()
	if rejected == "" && request.Ticket == "" {
		// The run is all the answer that such a sender can ask for.
		return nil
	}
	if rejected != "" {
		if err := logEvent(ctx, tx, "request.rejected", id, map[string]any{"reason": rejected}); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, receiptInsertSQL, id, clean(request.Ticket), rejected)
	return err
}

// requestIDFactsSQL says what is known about the id $1, for a request whose body is $2.
const requestIDFactsSQL = `
select $1::text as name,
       exists (select from refit.requests where id = $1) as used,
       exists (select from refit.requests where id = $1 and body in ($2::jsonb, refit.request_digest($2::jsonb))) as same,
       exists (select from refit.requests where id = $1) and not exists (select from refit.runs where rollout = $1) as pruned,
       exists (select from refit.rollouts where name = $1)
           or exists (select from refit.runs where rollout = $1) as name_taken`

// acceptRequest starts the run of a request that is new and valid. A rejection is the
// request's own fault, and final. After an error the request should be tried again.
func acceptRequest(ctx context.Context, tx pgx.Tx, request Request) (rejection, err error) {
	if request.Fault != nil {
		return request.Fault, nil
	}
	id, err := oneByName[plan.RequestID](ctx, tx, requestIDFactsSQL, request.Rollout.Name(), request.Rollout.Spec)
	if err != nil {
		return nil, err
	}
	start, rejection := plan.DecideRequest(id, request.Refusal)
	if !start {
		return rejection, nil
	}
	// This is a savepoint, so that a request that turns out to be invalid does not use up its id.
	err = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		return startRequest(ctx, tx, request.Rollout)
	})
	if faults, invalid := errors.AsType[spec.Faults](err); invalid {
		return faults, nil
	}
	return nil, err
}

const requestInsertSQL = `
insert into refit.requests (id, body)
values ($1, $2)`

func startRequest(ctx context.Context, tx pgx.Tx, rollout spec.Document[spec.Rollout]) error {
	// The body is stored without its sources, so that a repeat matches it even if they have changed.
	if _, err := tx.Exec(ctx, requestInsertSQL, rollout.Name(), rollout.Spec); err != nil {
		return err
	}
	sources, err := sourcesForRequest(ctx, tx, rollout.Spec)
	if err != nil {
		return err
	}
	if len(rollout.Spec.Sources) == 0 {
		rollout.Spec.Sources = sourceNames(sources)
	}
	_, err = putRollout(ctx, tx, rollout, sources, false)
	return err
}

// clusterListingsSQL finds which of the sources $1 have each of the clusters $2 in
// their inventory. A cluster may be named by its full id (SOURCE/NAMESPACE/NAME), by
// the id without its source, or by its name alone, so each id is tried in all three ways.
const clusterListingsSQL = `
select spelling as cluster, array_agg(distinct c.source) as sources
from refit.clusters c,
     unnest(array[c.cluster, substring(c.cluster from '/(.*)'), substring(c.cluster from '[^/]*$')]) as spelling
where c.source = any($1)
  and spelling in (select unnest($2::text[]))
group by spelling`

type clusterListing struct {
	Cluster string
	Sources []string
}

// RequestSources names the sources in which a request's clusters would be looked for.
func (s *Store) RequestSources(ctx context.Context, rollout spec.Rollout) ([]string, error) {
	if len(rollout.Sources) > 0 {
		return rollout.Sources, nil
	}
	sources, err := sourcesForRequest(ctx, s.pool, rollout)
	return sourceNames(sources), err
}

// sourcesForRequest finds the sources in which a request's clusters are looked for. For one that names its own, it lists all.
func sourcesForRequest(ctx context.Context, tx querier, rollout spec.Rollout) ([]spec.Document[spec.Source], error) {
	stored, err := listSources(ctx, tx)
	if err != nil || len(rollout.Sources) > 0 {
		return Documents(stored), err
	}
	var declared, implicit []spec.Document[spec.Source]
	for _, source := range stored {
		if source.Implicit {
			implicit = append(implicit, source.Document)
		} else {
			declared = append(declared, source.Document)
		}
	}
	sources := plan.SourcesForRequest(rollout.Target, declared, implicit)
	if len(sources) < 2 {
		// There is nothing to narrow, so the inventory need not be read.
		return sources, nil
	}
	listings, err := allByName[clusterListing](ctx, tx, clusterListingsSQL, sourceNames(sources), rollout.Clusters)
	if err != nil {
		return nil, err
	}
	listedBy := map[string][]string{}
	for _, listing := range listings {
		listedBy[listing.Cluster] = listing.Sources
	}
	return plan.NarrowSources(sources, rollout.Clusters, listedBy), nil
}

func sourceNames(sources []spec.Document[spec.Source]) []string {
	var names []string
	for _, source := range sources {
		names = append(names, source.Name())
	}
	return names
}

// receiptLatestSQL reads the newest receipt of request $1: for the ticket $2 or, if that is empty, for any.
const receiptLatestSQL = `
select true as recorded, rejected
from refit.receipts
where request = $1
  and ($2 = '' or ticket = $2)
order by id desc
limit 1`

// RequestStatus is the reply to a status request. With a ticket, it is about that one sending of a request.
func (s *Store) RequestStatus(ctx context.Context, rollout, ticket string) (messages.Status, error) {
	answer := messages.Status{Rollout: rollout, State: messages.StateUnknown}
	receipt, err := oneByName[plan.RequestReceipt](ctx, s.pool, receiptLatestSQL, clean(rollout), clean(ticket))
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return answer, err
	}
	if receipt.Rejected != "" {
		answer.State = messages.StateRejected
		answer.Reason = receipt.Rejected
	}
	if !plan.AnswersWithRun(ticket, receipt) {
		return answer, nil
	}
	status, err := s.Status(ctx, clean(rollout), 0)
	if errors.Is(err, ErrNotFound) {
		return answer, nil
	}
	return messages.Status{Rollout: rollout, Run: status.Run, State: string(status.State), Reason: status.Reason, ReasonCode: string(status.ReasonCode)}, err
}
