// Package doctor checks that the database, NATS and each source can be used from this
// process, and says how to fix what cannot. It changes no record and no hub. Each check goes on
// without the ones before it, so that one fault does not hide the next.
package doctor

import (
	"context"
	"slices"

	"github.com/refit-fleet/refit/internal/embedded"
	"github.com/refit-fleet/refit/internal/endpoint"
	"github.com/refit-fleet/refit/internal/sources"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

// Result is how a check came out.
type Result string

// The results of a check.
const (
	OK      Result = "ok"
	Warning Result = "warning"
	Failed  Result = "failed"
)

// Finding is the result of one check.
type Finding struct {
	// Check names what was checked, as in "source eu permissions".
	Check  string `json:"check"`
	Result Result `json:"result"`
	// Detail is what was found.
	Detail string `json:"detail"`
	// Fix is what to do about it. It is empty if the result is OK.
	Fix string `json:"fix,omitempty"`
}

func passed(check, detail string) Finding {
	return Finding{Check: check, Result: OK, Detail: detail}
}

func warning(check, detail, fix string) Finding {
	return Finding{Check: check, Result: Warning, Detail: detail, Fix: fix}
}

func failed(check, detail, fix string) Finding {
	return Finding{Check: check, Result: Failed, Detail: detail, Fix: fix}
}

// Config is the installation to check, as this process is set up to reach it.
type Config struct {
	// OpenStore opens the database without migrating it. It returns nil if the
	// database is embedded, and has not been created yet.
	OpenStore func(context.Context) (*store.Store, error)
	// EmbeddedDatabase is set if no database URL is given.
	EmbeddedDatabase bool
	// StateFolder finds the folder of the embedded servers.
	StateFolder func() (embedded.Folder, error)
	// OpenQueue connects to NATS. It is nil if no NATS URL is given.
	OpenQueue func(context.Context) (*queue.Queue, error)
	// ExpectWorkers is unset where no service is running, and each command brings its own worker.
	ExpectWorkers bool
	// Endpoints is the operator's list of what Refit may call.
	Endpoints endpoint.File
	// Sources says how sources are found. Its drivers are given the database, if that opens.
	Sources sources.Config
	// Only, if it is not empty, names the sources to check.
	Only []string
}

// Run makes every check, and returns the findings in the order in which to fix them.
func Run(ctx context.Context, config Config) []Finding {
	db, database := checkDatabase(ctx, config)
	return slices.Concat(checkStateFolder(config), []Finding{database}, checkNATS(ctx, config, db), checkEndpoints(config.Endpoints),
		checkChecks(ctx, db, config.Endpoints), checkNotifiers(ctx, db, config.Endpoints), checkSources(ctx, config, db))
}

// AnyFailed reports whether a check failed. A warning is not a failure.
func AnyFailed(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(finding Finding) bool { return finding.Result == Failed })
}
