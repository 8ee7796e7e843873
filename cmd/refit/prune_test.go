package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/refit-fleet/refit/internal/embedded"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestPruneWritesANewArchiveAndRecordsItsDigest(t *testing.T) {
	s, _, file := fleetShell(t, "", testenv.Spokes(1, old)...)
	s.env = append(s.env, "REFIT_DATABASE_URL="+testenv.NewDatabase(t).URL)
	s.expect(0, "run", "--local", "-f", file)
	s.expect(0, "run", "--local", "-f", file)
	path := filepath.Join(s.dir, "old.jsonl")

	s.says(exitUsage, "--archive must name a file", "prune", "--before", "1s")
	s.says(exitUsage, "--before is required", "prune", "--archive", path)
	s.says(exitUsage, "in the future", "prune", "--before", "2999-01-01", "--archive", path)
	s.says(exitUsage, "no such file or directory", "prune", "--before", "1s", "--archive", filepath.Join(s.dir, "none", "old.jsonl"))
	s.says(exitUsage, "names a folder", "prune", "--before", "1s", "--archive", path+"/")
	s.says(exitUsage, "names a folder", "prune", "--before", "1s", "--archive", s.dir)
	s.says(0, "no file was written", "prune", "--before", "1000d", "--archive", path)
	s.says(exitFailure, "database", "prune", "--before", "1s", "--archive", path, "--database-url", "postgres:///none?host="+s.dir)
	testenv.Equal(t, s.rows(0, "run", "get", "runs"), []string{"1", "2"})

	between := s.rows(0, "finished_at", "get", "runs")[1]
	foreseen := s.rows(0, "view rows", "prune", "--before", between, "--archive", path, "--dry-run")
	testenv.Equal(t, foreseen[:3], []string{"run_history 1", "job_history 1", "step_history 2"})
	testenv.Equal(t, s.rows(0, "view rows", "prune", "--before", between, "--archive", path), foreseen)
	testenv.Equal(t, s.rows(0, "run", "get", "runs"), []string{"2"})
	archived := must(os.ReadFile(path))
	testenv.Contains(t, string(archived), `{"view":"job_history","row":{"job_id":1,"rollout":"r","run":1,`)
	testenv.Equal(t, s.rows(0, "digest", "sql", `select detail #>> '{archive,sha256}' as digest from event_log where type = 'history.pruned'`),
		[]string{fmt.Sprintf("%x", sha256.Sum256(archived))})

	s.says(exitUsage, "choose a new name", "prune", "--before", between, "--archive", path)
	testenv.Equal(t, must(os.ReadFile(path)), archived)
}

func TestPruneMakesNoDatabase(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.says(exitUsage, "no database to prune", "prune", "--before", "1d", "--dry-run")
	testenv.Equal(t, embedded.Folder(s.state).HasDatabase(), false)
}
