package store

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/messages"
)

// Announce hands publish the events that have not been announced, oldest first,
// and forgets those that it accepts. One scheduler does so at a time, to keep their order.
func (s *Store) Announce(ctx context.Context, publish func([]messages.Event) error) error {
	for more := true; more; {
		err := s.transact(ctx, func(tx pgx.Tx) error {
			events, err := collect(ctx, tx, s.scanEvent, `
				with sent as (
					delete from refit.unannounced where (select pg_try_advisory_xact_lock(`+admissionLock+` + 1))
					and event_id = any(array(select event_id from refit.unannounced order by event_id limit $1)) returning event_id)
				select id, at, type, coalesce(rollout, ''), coalesce(run, 0), coalesce(cluster, ''), coalesce(actor, ''),
				       case when octet_length(detail::text) <= 65536 then detail else '{"shortened": true}' end
				from refit.events where id = any(array(select event_id from sent)) order by id`, outboxPage)
			if more = len(events) == outboxPage; err != nil || len(events) == 0 {
				return err
			}
			return publish(events)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) scanEvent(row pgx.CollectableRow) (messages.Event, error) {
	var id int64
	event := messages.Event{SpecVersion: "1.0", Source: "refit://" + s.installation, DataContentType: "application/json"}
	data := &event.Data
	err := row.Scan(&id, &event.Time, &event.Type, &data.Rollout, &data.Run, &data.Cluster, &data.Actor, &data.Detail)
	event.ID, event.Time, event.Subject = strconv.FormatInt(id, 10), event.Time.UTC(), data.Rollout
	return event, err
}
