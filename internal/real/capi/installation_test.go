//go:build real

package capi_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/real/capi/witness"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// installation is a scheduler and a worker of the refit on PATH, with only the documented role.
type installation struct {
	testenv.Database
	t        *testing.T
	env      []string
	clusters []string
	worker   *sim.Process
}

func install(t *testing.T, clusters ...*cluster) *installation {
	t.Helper()
	return installWith(t, nil, "", clusters...)
}

// installWith adds variables to the environment, and fields to the Source.
func installWith(t *testing.T, env []string, sourceFields string, clusters ...*cluster) *installation {
	t.Helper()
	s := &installation{Database: testenv.NewDatabase(t), t: t}
	s.env = []string{
		"REFIT_DATABASE_URL=" + s.URL,
		"REFIT_NATS_URL=" + testenv.NATS(t).ClientURL(),
		"KUBECONFIG=" + testenv.Kubeconfig(t, clusters[0].management.Hub, "capi", allowOwnTemplates),
		"KUBERNETES_SERVICE_HOST=",
	}
	s.env = append(s.env, env...)
	for _, c := range clusters {
		s.clusters = append(s.clusters, c.Name)
	}
	s.refit(0, "migrate")
	s.apply("Source hub {driver: capi, context: hub, namespaces: [" + strings.Join(s.clusters, ", ") + "]" + sourceFields + "}")
	s.start("scheduler")
	s.worker = s.start("worker")
	return s
}

func (s *installation) start(args ...string) *sim.Process {
	s.t.Helper()
	process, err := sim.StartProcess(filepath.Join(s.t.TempDir(), "output"), s.env, "refit", args...)
	testenv.Must(s.t, err)
	s.t.Cleanup(func() {
		process.Kill()
		if s.t.Failed() {
			output := process.Output()
			s.t.Logf("refit %s:\n%s", args[0], output[max(0, len(output)-2500):])
		}
	})
	return process
}

// refit runs a command that must end with a status, and returns its output.
func (s *installation) refit(status int, args ...string) string {
	s.t.Helper()
	return s.finish(s.start(args...), status)
}

func (s *installation) finish(process *sim.Process, status int) string {
	s.t.Helper()
	watchdog := time.AfterFunc(patience, process.Kill)
	defer watchdog.Stop()
	got := process.Wait()
	if got != status {
		s.t.Fatalf("refit ended with %d, want %d; its jobs are: %s", got, status, s.Text(`select cluster_name, state, reason from job_history`))
	}
	return process.Output()
}

func (s *installation) write(documents ...string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "documents.yaml")
	testenv.Must(s.t, os.WriteFile(path, []byte(testenv.Documents(documents...)), 0o600))
	return path
}

func (s *installation) apply(documents ...string) {
	s.t.Helper()
	s.refit(0, "apply", "-f", s.write(documents...))
}

// rollout takes all the installation's clusters to a version.
type rollout struct {
	to string
	// strategy is the fields of spec.strategy. The default is a stepTimeout that no healthy step reaches, even on a busy machine.
	strategy string
}

// file writes the rollout, with the action that shows the witness the end of each job.
func (s *installation) file(r rollout) string {
	s.t.Helper()
	return s.write(fmt.Sprintf(`Rollout upgrade {all: true, target: {version: %s}, strategy: {%s}, actions: {after: {addLabels: {%s: v%[1]s}}}}`,
		r.to, cmp.Or(r.strategy, "stepTimeout: "+patience.String()), witness.DoneLabel))
}

// The exit statuses of refit run.
const (
	succeeded = 0
	failed    = 1
	partial   = 3
)

func (s *installation) startRun(r rollout) *sim.Process {
	s.t.Helper()
	return s.start("run", "-f", s.file(r))
}

func (s *installation) run(status int, r rollout) {
	s.t.Helper()
	s.finish(s.startRun(r), status)
}

// expectJob fails the test unless a cluster's latest job ended in a state, with a reason that has some parts.
func (s *installation) expectJob(c *cluster, state string, reasonParts ...string) {
	s.t.Helper()
	const latest = ` from job_history where cluster_name = $1 order by run desc limit 1`
	reason := s.Text(`select reason`+latest, c.Name)
	got := s.Text(`select state`+latest, c.Name)
	if got != state {
		s.t.Fatalf("the job is %s, want %s: %s", got, state, reason)
	}
	testenv.Contains(s.t, reason, reasonParts...)
}

// awaitReason returns once the running job says some things. It fails the test if the run ends first.
func (s *installation) awaitReason(run *sim.Process, parts ...string) {
	s.t.Helper()
	await(s.t, "the job to say "+strings.Join(parts, " and "), func() bool {
		testenv.Must(s.t, run.Failure())
		reason := s.Text(`select reason from job_history where state = 'running'`)
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(reason, part) })
	})
}

// abort ends a run whose step would never finish, so that no test depends on the length of a timeout.
func (s *installation) abort(run *sim.Process) {
	s.t.Helper()
	s.refit(0, "abort", "upgrade")
	s.finish(run, failed)
}

// replaceWorkerAt kills the worker with SIGKILL once the witness has seen an event, and starts another.
func (s *installation) replaceWorkerAt(c *cluster, event string) {
	s.t.Helper()
	await(s.t, event, func() bool {
		s.Expect("", `select state, reason from job_history where finished_at is not null`)
		return slices.Contains(c.report().Events, event)
	})
	s.worker.Kill()
	s.worker = s.start("worker")
}

// allowOwnTemplates adds the played provider's templates to the role, as a user of a provider that it does not list would.
func allowOwnTemplates(rule map[string]any) {
	if resources := kube.Field[[]any](rule, "resources"); slices.Contains(resources, "awsmachinetemplates") {
		rule["resources"] = append(resources, "simmachinetemplates")
	}
}
