package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// asRefit makes the test binary be refit itself, race detector and all.
const asRefit = "REFIT_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asRefit) != "" {
		// On a busy disk, the embedded database can take longer to start than a person would wait.
		completionTimeout = testenv.Timeout
		main()
	}
	testenv.Main(m)
}

// shell runs refit as a user would, in processes of its own.
type shell struct {
	t     *testing.T
	env   []string
	state string
	dir   string
	// server is nil unless the test is one of TestThroughAServer's.
	server *testServer
}

// newShell has a state folder of its own, and none of the caller's settings.
func newShell(t *testing.T, env ...string) *shell {
	t.Helper()
	state, err := testenv.SharedDir()
	testenv.Must(t, err)
	dir := t.TempDir()
	base := []string{asRefit + "=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0", "REFIT_STATE_DIR=" + state, "KUBECONFIG=" + filepath.Join(dir, "none"),
		"REFIT_DATABASE_URL=", "REFIT_NATS_URL=", "REFIT_NATS_CREDS=", "KUBERNETES_SERVICE_HOST="}
	base = append(base, "REFIT_SERVER=", "REFIT_TOKEN=", "REFIT_ACCESS=", "XDG_CONFIG_HOME="+filepath.Join(dir, ".config"))
	s := &shell{t: t, env: append(base, env...), state: state, dir: dir}
	if strings.HasPrefix(t.Name(), "TestThroughAServer/") {
		s.server = &testServer{}
	}
	return s
}

func (s *shell) file(name, text string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	testenv.Must(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// expect runs refit to its end, and returns its two outputs.
func (s *shell) expect(status int, args ...string) (stdout, stderr string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*testenv.Timeout)
	defer cancel()
	var out, errs strings.Builder
	command := exec.CommandContext(ctx, os.Args[0], args...)
	command.Env = append(os.Environ(), s.envFor(args)...)
	command.Stdout = &out
	command.Stderr = &errs
	if err := command.Run(); !errors.As(err, new(*exec.ExitError)) {
		testenv.Must(s.t, err)
	}
	if got := command.ProcessState.ExitCode(); got != status {
		s.t.Fatalf("refit %s exited %d, want %d\n%s%s", strings.Join(args, " "), got, status, &out, &errs)
	}
	return out.String(), errs.String()
}

// says expects refit to print something, on either output.
func (s *shell) says(status int, want string, args ...string) {
	s.t.Helper()
	if stdout, stderr := s.expect(status, args...); !strings.Contains(stdout+stderr, want) {
		s.t.Fatalf("refit %s did not say %q:\n%s%s", strings.Join(args, " "), want, stdout, stderr)
	}
}

// rows gives some columns of each row that refit prints as JSON, with spaces between.
func (s *shell) rows(status int, columns string, args ...string) []string {
	s.t.Helper()
	stdout, _ := s.expect(status, append(args, "-o", "json")...)
	var objects []map[string]json.RawMessage
	testenv.Must(s.t, json.Unmarshal([]byte(stdout), &objects))
	var lines []string
	for _, object := range objects {
		var cells []string
		for column := range strings.FieldsSeq(columns) {
			cells = append(cells, strings.Join(strings.Fields(strings.ReplaceAll(string(object[column]), `"`, "")), " "))
		}
		lines = append(lines, strings.Join(cells, " "))
	}
	return lines
}

func (s *shell) start(args ...string) *sim.Process {
	s.t.Helper()
	process, err := sim.StartProcess(filepath.Join(s.dir, testenv.Unique("log")), s.envFor(args), os.Args[0], args...)
	testenv.Must(s.t, err)
	s.t.Cleanup(func() {
		process.Kill()
		if output := process.Output(); s.t.Failed() || strings.Contains(output, "DATA RACE") {
			s.t.Errorf("refit %s:\n%s", strings.Join(args, " "), output[max(0, len(output)-4000):])
		}
	})
	return process
}

func (s *shell) databaseRuns() bool {
	_, err := os.Stat(filepath.Join(s.state, "postgres", "data", "postmaster.pid"))
	return err == nil
}

var (
	twoPolicies = []sim.Policy{{Name: "platform", Version: "1.33.4"}, {Name: "operators"}}
	old         = sim.Spoke{Version: "1.32.9"}
	stuck       = sim.Spoke{Version: "1.32.9", Stuck: true}
)

// fleetShell is a shell whose current context is a fleet's hub, with a rollout r in a file.
func fleetShell(t *testing.T, strategy string, spokes ...sim.Spoke) (s *shell, fleet *testenv.Fleet, file string) {
	t.Helper()
	t.Parallel()
	fleet = testenv.NewFleet(t, twoPolicies, spokes...)
	s = newShell(t, "KUBECONFIG="+testenv.Kubeconfig(t, fleet.Hub, "ocm"))
	return s, fleet, s.file("rollout.yaml", fleet.Expand(`apiVersion: refit.dev/v1
kind: Rollout
metadata: {name: r}
spec:
  selectors: [$ALL]
  target: {policies: [$F/platform, $F/operators]}
  strategy: {`+strategy+`}
  actions:
    before: {addLabels: {upgrading: "true"}}
    after: {addLabels: {done: "true"}, removeLabels: [upgrading]}
`))
}

// inProcess runs a command line that needs no server, without the cost of a process.
func inProcess(t testing.TB, args ...string) (status int, stdout, stderr string) {
	var out, errs bytes.Buffer
	a := &app{stdin: strings.NewReader(""), stdout: &out, stderr: &errs}
	status = a.execute(t.Context(), append(args, "--state-dir", filepath.Join(os.DevNull, "none")))
	return status, out.String(), errs.String()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
