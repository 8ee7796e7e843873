package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/refit-fleet/refit/internal/report"
	"github.com/refit-fleet/refit/internal/version"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

const (
	databaseCheck  = "database"
	natsCheck      = "nats"
	schedulerCheck = "scheduler"

	// oldestNATS is the oldest server that Refit supports.
	oldestNATS = "2.10.23"
)

// checkStateFolder has a finding only if the embedded servers could not write.
func checkStateFolder(config Config) []Finding {
	if !config.EmbeddedDatabase {
		return nil
	}
	folder, err := config.StateFolder()
	if err != nil || !folder.HasDatabase() {
		return nil
	}
	if err := folder.CheckRoom(); err != nil {
		return []Finding{failed("state folder", err.Error(), "free some space there; Refit then carries on by itself")}
	}
	return nil
}

// checkDatabase also returns the store, or nil if it could not be opened.
func checkDatabase(ctx context.Context, config Config) (*store.Store, Finding) {
	db, err := config.OpenStore(ctx)
	switch {
	case errors.Is(err, store.ErrBehind):
		return nil, failed(databaseCheck, err.Error(), "run `refit migrate`")
	case err != nil && config.EmbeddedDatabase:
		return nil, failed(databaseCheck, err.Error(), "see postgres.log in the state folder")
	case err != nil:
		return nil, failed(databaseCheck, err.Error(), "check REFIT_DATABASE_URL, and that the server lets this machine and role in")
	case db == nil:
		return nil, checkDatabaseCanBeCreated(config)
	}
	server, err := db.Reports().Database(ctx)
	if err != nil {
		return db, failed(databaseCheck, err.Error(), "grant the role the use of schema refit")
	}
	return db, judgeDatabase(server, db.Installation())
}

func checkDatabaseCanBeCreated(config Config) Finding {
	folder, err := config.StateFolder()
	if err == nil {
		err = folder.CheckPostgres()
	}
	if err != nil {
		return failed(databaseCheck, err.Error(), "runs need a database; drift, plan and get clusters work without one")
	}
	return passed(databaseCheck, "embedded; the first run will create it in "+string(folder))
}

func judgeDatabase(server report.Database, installation string) Finding {
	detail := fmt.Sprintf("PostgreSQL %s as role %s, installation %s", server.Version, server.Role, installation)
	switch {
	case !server.Writable:
		return warning(databaseCheck, detail+", which cannot write",
			"give schedulers and workers the primary server, and the role that owns schema refit")
	case !server.Durable:
		return warning(databaseCheck, detail+"; a crash could lose the record of a step", "turn fsync and synchronous_commit on")
	}
	return passed(databaseCheck, detail)
}

// checkNATS also checks that a scheduler answers, if NATS itself works.
func checkNATS(ctx context.Context, config Config, db *store.Store) []Finding {
	if config.OpenQueue == nil && config.EmbeddedDatabase {
		return []Finding{passed(natsCheck, "embedded; it starts with the first command that needs it")}
	}
	if config.OpenQueue == nil {
		return []Finding{warning(natsCheck, "no URL is set, so only processes that share a state folder hear each other", "set REFIT_NATS_URL")}
	}
	client, err := config.OpenQueue(ctx)
	if err != nil {
		return []Finding{failed(natsCheck, err.Error(), "check REFIT_NATS_URL, REFIT_NATS_CREDS and REFIT_NATS_CA")}
	}
	server, err := client.ServerVersion(ctx)
	if err != nil {
		return []Finding{failed(natsCheck, "JetStream does not answer: "+err.Error(),
			"enable JetStream on the server and in this user's account, and let the user publish to $JS.API.>")}
	}
	if version.Read(server).CompareRelease(version.Read(oldestNATS)) < 0 {
		return []Finding{failed(natsCheck, "the server is NATS "+server, "upgrade it to "+oldestNATS+" or later")}
	}
	nats := passed(natsCheck, "NATS "+server+" with JetStream")
	if db != nil {
		if err := client.Internal(db.Installation()).Probe(ctx); err != nil && !errors.Is(err, queue.ErrNoStream) {
			nats = failed(natsCheck, "it stores no message: "+err.Error(), "give the server and this account room, and see the server's log")
		}
	}
	// A scheduler answers for any name, whether there is such a rollout or not.
	if _, err := client.Status(ctx, "refit-doctor"); err != nil {
		return []Finding{nats, warning(schedulerCheck, err.Error(), "start `refit scheduler` or `refit up`")}
	}
	return []Finding{nats, passed(schedulerCheck, "one answers")}
}
