package scheduler

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/messages"
	"github.com/refit-fleet/refit/store"
)

type memoryArchive struct {
	bytes.Buffer
	failure error
}

func (a *memoryArchive) Finish() (any, error) { return "memory", a.failure }

// everyHistoryRow leaves out cluster_states, which is no history.
const everyHistoryRow = `select jsonb_build_object('view', name, 'row', fields) from (` + everyView + `
	union all select 'check_history', to_jsonb(v) from check_history v union all select 'program_output', to_jsonb(v) from program_output v
	) v (name, fields) where name <> 'cluster_states' and fields ->> 'type' is distinct from 'history.pruned'`

// newOldInstallation has run the rollout r three times, and the rollouts gone and left and two requests once.
func newOldInstallation(t *testing.T) *fixture {
	f := newFixture(t, "2027-01-04 00:00", clusters("hub/a", "hub/b"))
	runs := []func(){
		func() {
			f.apply(`Rollout r {all: true, target: {version: 1.33.1}, stages: [{name: all, approveBefore: true}]}`)
			f.runUntilIdle()
			f.approve("r", "all")
		},
		func() { f.apply(`Rollout r {all: true, target: {version: 1.33.2}}`) },
		func() { f.apply(`Rollout r {all: true, target: {version: 1.33.3}}`) },
		func() { f.apply(`Rollout gone {all: true, target: {version: 1.33.4}}`) },
		func() { f.apply(`Rollout left {all: true, target: {version: 1.33.5}}`) },
		func() { f.request("chg-1", "a", "1.33.6") },
		func() { f.request("chg-2", "a", "1.33.6") },
	}
	for _, start := range runs {
		start()
		f.advanceTo(f.now.Add(6 * stepDuration).Format("2006-01-02 15:04"))
	}
	testenv.Must(t, errors.Join(f.store.Delete(t.Context(), "tester", "Rollout", "gone"), f.store.Delete(t.Context(), "tester", "Rollout", "left")))
	f.Do(`insert into ledger (run_id, source, hub_uid, api_version, kind, resource, namespace, name, kept, deleted_at)
		select id, 'hub', 'hub', 'v1', 'ConfigMap', 'configmaps', 'fleet', 'copy', true, case when rollout <> 'left' then refit.now() end from runs;
		insert into output_chunks (job_id, step, attempt, first_byte, next_byte, text) select id, 's', 1, 0, 4, E'a\n"b' from jobs;
		insert into check_states (job_id, phase) select id, 'before' from jobs;
		insert into check_baselines select id, '{}' from jobs;
		insert into check_results (job_id, phase, evaluation, from_version, to_version, check_name, result, object, message, advice, blocks)
		select id, 'before', 0, '', '', 'nodes', 'pass', '', '', '', false from jobs;
		insert into settlements (job_id, version) select id, '1.33.1' from jobs;
		insert into relapses (run_id, stage, job_id) select run_id, 0, id from jobs;
		insert into approval_withdrawals (approval_id) select id from stage_approvals`)
	f.advanceTo("2027-02-01 00:00")
	testenv.Must(t, f.store.Housekeep(t.Context(), housekeepingAge))
	f.apply(`Rollout live {all: true, target: {version: 1.33.7}}`)
	f.runUntilIdle()
	testenv.Must(t, f.store.Announce(t.Context(), func([]messages.Event) error { return nil }))
	return f
}

func (f *fixture) prune(before string, archive store.Archive) error {
	_, err := f.store.As(store.Actor{Name: "ops", Reason: "retention"}).Prune(f.t.Context(), at(before), archive)
	return err
}

func TestPruningArchivesExactlyWhatItDeletesAndKeepsWhatIsNeeded(t *testing.T) {
	f := newOldInstallation(t)
	before := f.Lines(everyHistoryRow)
	var archive memoryArchive
	testenv.Must(t, f.prune("2027-01-20 00:00", &archive))

	archived := f.Lines(`select line::jsonb from unnest($1::text[]) line`, slices.Collect(strings.Lines(archive.String())))
	testenv.Equal(t, slices.Sorted(slices.Values(slices.Concat(archived, f.Lines(everyHistoryRow)))), slices.Sorted(slices.Values(before)))
	f.Expect("chg-2 1, left 1, live 1, r 3", `select rollout, run from run_history order by 1, 2`)
	f.Expect("chg-2 1, left 1, live 1, r 3", `select distinct rollout, run from event_log where run is not null order by 1, 2`)
	f.Expect("hub/a 1.33.6, hub/b 1.33.5", `select cluster, version from version_history order by 1`)
	f.Expect(`ops retention memory {"rows": 4, "view": "run_history"}`,
		`select actor, actor_reason, detail ->> 'archive', detail -> 'deleted' -> 0 from event_log where type = 'history.pruned'`)

	testenv.Equal(t, f.request("chg-1", "a", "1.33.6"), "rejected")
	f.advanceTo("2027-02-02 00:00")
	f.apply(`Rollout r {all: true, target: {version: 1.33.8}}`)
	f.advanceTo("2027-02-03 00:00")
	f.Expect("live 1 succeeded, r 4 succeeded", `select rollout, run, state from run_history where started_at >= '2027-02-01' order by 1`)

	testenv.Must(t, f.prune("2027-02-03 00:00", new(memoryArchive)))
	f.Expect("2", `select count(*) from event_log where type = 'history.pruned'`)
	_, err := f.Exec(t.Context(), `delete from events`)
	testenv.Contains(t, err.Error(), "append-only")
}

func TestNothingIsPrunedIfTheArchiveFailsOrTheRoleIsNotTheOwner(t *testing.T) {
	f := newOldInstallation(t)
	before := f.Lines(everyView + ` order by 1, 2`)
	full := errors.New("the disk is full")
	testenv.Equal(t, errors.Is(f.prune("2027-01-20 00:00", &memoryArchive{failure: full}), full), true)

	role := testenv.Unique("pruner")
	f.Do(`create role ` + role + ` login; call refit.grant_operator('` + role + `')`)
	operator := testenv.OpenDatabase(t, f.URL+"&user="+role)
	_, err := operator.Exec(t.Context(), `set refit.pruning = 'on'; delete from events`)
	testenv.Contains(t, err.Error(), "append-only")
	f.store = connect(t, operator).Store
	testenv.Equal(t, errors.Is(f.prune("2027-01-20 00:00", new(memoryArchive)), store.ErrNotOwner), true)
	testenv.Equal(t, f.Lines(everyView+` order by 1, 2`), before)
}
