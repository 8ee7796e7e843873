package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// runManual runs the first block of commands under a heading of the manual, as it is written.
func (s *shell) runManual(page, heading string, db testenv.Database) string {
	s.t.Helper()
	text, err := os.ReadFile(testenv.Path(page))
	testenv.Must(s.t, err)
	_, section, _ := strings.Cut(string(text), heading+"\n")
	_, block, found := strings.Cut(section, "```sh\n")
	block, _, _ = strings.Cut(block, "```")
	testenv.Equal(s.t, found, true)
	command := exec.CommandContext(s.t.Context(), "sh", "-ec", `refit() { "$0" "$@"; }`+"\n"+block, os.Args[0])
	command.Dir = s.dir
	command.Env = append(append(os.Environ(), s.env...), "PATH="+filepath.Dir(db.Program("pg_dump"))+":"+os.Getenv("PATH"))
	output, err := command.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s%v\n%s", block, err, output)
	}
	return string(output)
}

// The first installation goes on for a batch after the dump, so the hub is ahead of what is restored.
func TestADumpOfMidRunIsRestoredBesideAnEmptyNATS(t *testing.T) {
	spokes := testenv.Spokes(10, old)
	for _, i := range []int{2, 3, 6, 7} {
		spokes[i].Stuck = true
	}
	s, fleet, file := fleetShell(t, "maxConcurrency: 2", spokes...)
	install := func() (db testenv.Database, start func() []*sim.Process) {
		db = testenv.NewDatabase(t)
		s.env = append(s.env, "REFIT_DATABASE_URL="+db.URL, "REFIT_NATS_URL="+testenv.NATS(t).ClientURL())
		return db, func() []*sim.Process { return []*sim.Process{s.start("scheduler"), s.start("worker")} }
	}
	db, start := install()
	lost := start()
	s.expect(0, "apply", "-f", file)
	fleet.AwaitEnforcing("c03", "c04")
	s.runManual("docs/production.md", "### Back up", db)
	fleet.Unstick("c03", "c04")
	fleet.AwaitEnforcing("c07", "c08")
	for _, process := range lost {
		process.Kill()
	}

	lastLostEvent := db.Text(`select max(id) from event_log`)
	db, start = install()
	s.runManual("docs/production.md", "### Restore", db)
	db.Expect("t", `select id > $1::text::bigint from event_log where type = 'installation.paused'`, lastLostEvent)
	start()
	db.Await("upgraded 4, pending 6", `select state, count(*) from job_history group by 1 order by 1 desc`)
	testenv.Contains(t, s.runManual("docs/production.md", "### Carry on", db), "paused by refit pause --all")
	fleet.Unstick("c07", "c08")
	testenv.Equal(t, s.rows(0, "run state total", "status", "r", "--watch"), []string{"1 succeeded 10"})
	expectEachUpgradedOnce(t, fleet, spokes, 2)
	db.Expect("current, current", `select state from job_history where cluster_name ~ 'c0[56]$'`)
	db.Expect("6 6", `select count(*), count(deleted_at) from copied_resources`)
}
