package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/fleet"
)

// Entry is an object in the ledger that is not known to be gone.
type Entry struct {
	ID    int64
	Owner fleet.Owner
	fleet.Object
	// Fault is why the last attempt did not delete it.
	Fault string
}

// The update changes no value; it is there to return an entry that exists already.
const insertLedgerEntrySQL = `
insert into refit.ledger (run_id, source, hub_uid, api_version, kind, resource, namespace, name, kept)
select j.run_id, j.source, j.hub_uid, $3, $4, $5, $6, $7, not (r.settings -> 'actions' ->> 'deleteObjects')::boolean
from refit.jobs j
join refit.runs r on r.id = j.run_id
where j.id = $1 and j.fence = $2 and refit.under_live_lease(j.state, j.worker_id)
on conflict (run_id, source, kind, namespace, name) where deleted_at is null do update set name = excluded.name
returning id, api_version, kind, resource, namespace, name, coalesce(uid, '') as uid`

// RecordObject enters an object that a job is about to create. The entry has a
// UID if the run has created the object already.
func (s *Store) RecordObject(ctx context.Context, hold Hold, object fleet.Object) (Entry, error) {
	entry, err := collectOne(ctx, s.pool, pgx.RowToStructByNameLax[Entry], insertLedgerEntrySQL,
		hold.ID, hold.Fence, object.APIVersion, object.Kind, object.Resource, object.Namespace, object.Name)
	return entry, orElse(err, ErrLost)
}

// NoteCreated records an object's UID.
func (s *Store) NoteCreated(ctx context.Context, entry int64, uid string) error {
	_, err := s.pool.Exec(ctx, `update refit.ledger set uid = $2 where id = $1 and deleted_at is null`, entry, uid)
	return err
}

// NoteDeleted records that an object is gone.
func (s *Store) NoteDeleted(ctx context.Context, entry int64) error {
	_, err := s.pool.Exec(ctx, `update refit.ledger set deleted_at = refit.now(), fault = '' where id = $1 and deleted_at is null`, entry)
	return err
}

// NoteUndeleted records why an object is still there.
func (s *Store) NoteUndeleted(ctx context.Context, entry int64, fault string) error {
	_, err := s.pool.Exec(ctx, `update refit.ledger set fault = $2 where id = $1 and deleted_at is null`, entry, clean(fault))
	return err
}

const selectDeletableSQL = `
select l.id, l.api_version, l.kind, l.resource, l.namespace, l.name, coalesce(l.uid, '') as uid, l.fault,
       jsonb_build_object('Installation', $1::text, 'Run', r.key) as owner
from refit.ledger l
join refit.runs r on r.id = l.run_id
where l.deleted_at is null and l.source = $2 and l.hub_uid = $3 and not l.kept
  and (r.id = $4 or $4 = 0 and r.finished_at is not null)
order by l.id desc`

// Deletable lists, newest first, what one run has left on a source's hub or,
// if run is zero, what all finished runs have.
func (s *Store) Deletable(ctx context.Context, source, hub string, run int64) ([]Entry, error) {
	return allByName[Entry](ctx, s.pool, selectDeletableSQL, s.installation, source, hub, run)
}

const selectRolloutLeftoversSQL = `
select l.id, l.api_version, l.kind, l.resource, l.namespace, l.name, coalesce(l.uid, '') as uid, l.fault,
       jsonb_build_object('Installation', $1::text, 'Run', r.key) as owner
from refit.ledger l
join refit.runs r on r.id = l.run_id
where l.deleted_at is null and r.rollout = $2 and r.finished_at is not null
order by l.id desc`

// Leftovers lists what a rollout's finished runs have left on their hubs.
func (s *Store) Leftovers(ctx context.Context, rollout string) ([]Entry, error) {
	return allByName[Entry](ctx, s.pool, selectRolloutLeftoversSQL, s.installation, rollout)
}

const insertOrphanSQL = `
insert into refit.ledger (run_id, source, hub_uid, api_version, kind, resource, namespace, name, uid, kept)
select r.id, $2, $3, $4, $5, $6, $7, $8, $9, false
from refit.runs r
where r.key = $1 and r.finished_at is not null
  and not exists (
      select from refit.ledger
      where run_id = r.id and (uid = $9 or deleted_at is null and (kind, namespace, name) = ($5, $7, $8)))
on conflict do nothing`

// AdoptOrphans enters the objects of a finished run that the ledger lacks, such
// as one that a stalled worker created after the cleanup.
func (s *Store) AdoptOrphans(ctx context.Context, source, hub, runKey string, objects []fleet.Object) error {
	var batch pgx.Batch
	for _, object := range objects {
		batch.Queue(insertOrphanSQL, runKey, source, hub, object.APIVersion, object.Kind, object.Resource, object.Namespace, object.Name, object.UID)
	}
	return s.pool.SendBatch(ctx, &batch).Close()
}
