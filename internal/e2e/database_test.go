package e2e

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/testenv"
)

// fillDisk has every table refuse writes, with the error that Postgres gives for a full disk.
const fillDisk = `
	create function refit.full() returns trigger language plpgsql as $$
	begin raise disk_full using message = 'could not extend file: No space left on device'; end $$;
	do $$ declare name text; begin
		for name in select tablename from pg_tables where schemaname = 'refit' loop
			execute format('create trigger disk before insert or update on refit.%I for each row execute function refit.full()', name);
		end loop;
	end $$`

func TestAFullDiskIsNamedStartsNothingAndIsOutlasted(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck), named("b", old))
	var log testenv.Buffer
	f.log = slog.New(slog.NewTextHandler(&log, nil))
	t.Cleanup(func() { t.Log(log.String()) })
	f.start()
	f.apply(rollout("r", labelActions))
	f.AwaitEnforcing("a")
	testenv.Await(t, "the disk to fill", func() bool {
		_, deadlocked := f.Exec(t.Context(), fillDisk)
		return deadlocked == nil
	})
	f.Unstick("a")
	// A renewal is due just as the lease ends, so either the worker's timer or the database may be first to say so.
	testenv.Await(t, "the worker to stop", func() bool {
		return strings.Contains(log.String(), "could not be renewed") || strings.Contains(log.String(), "the lease was lost")
	})
	_, err := f.tryApply(rollout("other", ""))
	testenv.Equal(t, []bool{strings.Contains(err.Error(), "No space left"), strings.Contains(log.String(), "No space left")}, []bool{true, true})
	f.expectLabels("b", "")

	f.Do(`create or replace function refit.full() returns trigger language plpgsql as 'begin return new; end'`)
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect("done 2", `select outcome, count(*) from step_history group by 1`)
	f.Expect("r", `select rollout from run_history`)
	f.expectNothingLeft()
}
