package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
)

// Actor is whoever gives a command.
type Actor struct {
	// Name is recorded as it is. If it is empty, the record has the database role and then User.
	Name, User string
	// Subject is an OpenID provider's id for them; empty for any other.
	Subject string
	// Groups are theirs if Name is set. Otherwise the database roles that the login belongs to stand for them.
	Groups []string
	// Scope is the clusters that their role reaches. A rollout that they apply never takes another.
	Scope plan.Scope
	// Reason is why they ask. It goes into each event of the command.
	Reason string
}

// Commands changes the installation on behalf of one actor, under the admission lock.
type Commands struct {
	store *Store
	actor Actor
}

// As returns the commands of an actor.
func (s *Store) As(actor Actor) Commands { return Commands{store: s, actor: actor} }

// setActorSQL holds for one transaction. Triggers and column defaults read these settings.
const setActorSQL = `
select set_config('refit.actor', coalesce(nullif($1, ''), session_user || '/' || $2), true),
       set_config('refit.subject', $3, true),
       set_config('refit.reason', $4, true),
       set_config('refit.scope', coalesce($5::jsonb::text, ''), true)`

func (c Commands) setActor(ctx context.Context, tx pgx.Tx) error {
	a := c.actor
	_, err := tx.Exec(ctx, setActorSQL, clean(a.Name), clean(a.User), clean(a.Subject), clean(a.Reason), a.Scope)
	return err
}

func (c Commands) transact(ctx context.Context, work func(pgx.Tx) error) error {
	return c.store.exclusively(ctx, func(tx pgx.Tx) error {
		if err := c.setActor(ctx, tx); err != nil {
			return err
		}
		return work(tx)
	})
}

const selectApproverSQL = `
select current_setting('refit.actor') as actor,
       array(select rolname::text from pg_roles where pg_has_role(session_user, oid, 'member') and rolname !~ '^pg_' order by 1) as groups`

type approverRow struct {
	Actor  string
	Groups []string
}

func (c Commands) approver(ctx context.Context, tx pgx.Tx) (plan.Approver, error) {
	who := plan.Approver{Person: plan.Person{Actor: clean(c.actor.Name), Subject: c.actor.Subject}, Groups: c.actor.Groups, Scope: c.actor.Scope}
	if c.actor.Name != "" {
		return who, nil
	}
	login, err := oneByName[approverRow](ctx, tx, selectApproverSQL)
	who.Actor = login.Actor
	who.Groups = login.Groups
	return who, err
}
