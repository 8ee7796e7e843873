package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/messages"
)

// Request is an ad-hoc request as a scheduler has read it.
type Request struct {
	Requester string
	// Ticket is the sender's mark on this one sending; it may be empty.
	Ticket  string
	Rollout spec.Document[spec.Rollout]
	// Fault is why it cannot be read, and Refusal why this scheduler would not accept it if it is new.
	Fault, Refusal error
}

// Submit records a request as a rollout and starts its run, or records why not.
// The same request again does nothing. rejected is empty unless it was.
func (s *Store) Submit(ctx context.Context, request Request) (rejected string, err error) {
	err = s.exclusively(ctx, func(tx pgx.Tx) error {
		if err := actAs(ctx, tx, request.Requester); err != nil {
			return err
		}
		fault := request.Fault
		if fault == nil {
			if fault, err = accept(ctx, tx, request); err != nil {
				return err
			}
		}
		if rejected = ""; fault != nil {
			rejected = clean(strings.ReplaceAll(fault.Error(), "\n", "; "))
			if err := logEvent(ctx, tx, "request.rejected", request.Rollout.Name(), map[string]any{"reason": rejected}); err != nil {
				return err
			}
		} else if request.Ticket == "" {
			return nil
		}
		_, err := tx.Exec(ctx, `insert into refit.receipts (request, ticket, rejected) values ($1, $2, $3)`, request.Rollout.Name(), clean(request.Ticket), rejected)
		return err
	})
	return rejected, err
}

func accept(ctx context.Context, tx pgx.Tx, request Request) (fault, err error) {
	rollout := request.Rollout
	var same *bool
	var taken bool
	if err := tx.QueryRow(ctx, `select (select body = $2::jsonb from refit.requests where id = $1),
		exists (select from refit.rollouts where name = $1) or exists (select from refit.runs where rollout = $1)`,
		rollout.Name(), rollout.Spec).Scan(&same, &taken); err != nil {
		return nil, err
	}
	switch {
	case same != nil && *same:
		return fault, nil
	case same != nil:
		return fmt.Errorf("the id %s was used for another request", rollout.Name()), nil
	case taken:
		return fmt.Errorf("the name %s is taken by a rollout", rollout.Name()), nil
	case request.Refusal != nil:
		return request.Refusal, nil
	}
	sources, err := sourcesFor(ctx, tx, rollout.Spec)
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		rollout.Spec.Sources = append(rollout.Spec.Sources, source.Name())
	}
	// A savepoint, so that a request that turns out invalid leaves nothing.
	err = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `insert into refit.requests (id, body) values ($1, $2)`, rollout.Name(), request.Rollout.Spec); err != nil {
			return err
		}
		_, err := putRollout(ctx, tx, rollout, sources, false)
		return err
	})
	if faults, invalid := errors.AsType[spec.Faults](err); invalid {
		return faults, nil
	}
	return nil, err
}

// sourcesFor picks the sources that take a request's target: only those that list
// its clusters if the inventory knows them all, so that an unrelated hub's outage
// does not hold it up.
func sourcesFor(ctx context.Context, tx pgx.Tx, rollout spec.Rollout) ([]spec.Document[spec.Source], error) {
	stored, err := listSources(ctx, tx)
	if err != nil {
		return nil, err
	}
	declared := slices.ContainsFunc(stored, func(source Source) bool { return !source.Implicit })
	var able []spec.Document[spec.Source]
	var names []string
	for _, source := range stored {
		if source.Spec.Takes(rollout.Target) && source.Implicit != declared {
			able, names = append(able, source.Document), append(names, source.Name())
		}
	}
	if len(able) < 2 {
		return able, nil
	}
	var listing []string
	var known int
	err = tx.QueryRow(ctx, `
		select coalesce(array_agg(distinct source), '{}'), count(distinct spelling)
		from refit.clusters, unnest(array[cluster, substring(cluster from '/(.*)'), substring(cluster from '[^/]*$')]) spelling
		where source = any($1) and spelling in (select unnest($2::text[]))`, names, rollout.Clusters).Scan(&listing, &known)
	return slices.DeleteFunc(able, func(source spec.Document[spec.Source]) bool {
		return known == len(rollout.Clusters) && !slices.Contains(listing, source.Name())
	}), err
}

// Answer is the reply to a status request. With a ticket, it is about that one sending of a request.
func (s *Store) Answer(ctx context.Context, rollout, ticket string) (messages.Status, error) {
	answer := messages.Status{Rollout: rollout, State: messages.StateUnknown}
	var rejected *string
	if err := s.pool.QueryRow(ctx, `select (select rejected from refit.receipts where request = $1 and $2 in ('', ticket) order by id desc limit 1)`,
		clean(rollout), clean(ticket)).Scan(&rejected); err != nil {
		return answer, err
	}
	if orZero(rejected) != "" {
		answer.State, answer.Reason = messages.StateRejected, *rejected
	}
	if ticket != "" && (rejected == nil || *rejected != "") {
		return answer, nil
	}
	status, err := s.Status(ctx, clean(rollout), 0)
	if errors.Is(err, ErrNotFound) {
		return answer, nil
	}
	return messages.Status{Rollout: rollout, Run: status.Run, State: string(status.State), Reason: status.Reason}, err
}
