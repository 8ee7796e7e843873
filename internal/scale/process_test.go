package scale

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// installation runs refit's commands on a database and a NATS server of their own.
type installation struct {
	testenv.Database
	b                   *testing.B
	refit, dir, natsURL string
	env                 []string
}

func newInstallation(b *testing.B, kubeconfig string) *installation {
	in := &installation{Database: testenv.NewDatabase(b), b: b, dir: b.TempDir(), natsURL: testenv.NATS(b).ClientURL(),
		refit: testenv.Build(b, "github.com/refit-fleet/refit/cmd/refit")}
	in.env = []string{"REFIT_DATABASE_URL=" + in.URL, "REFIT_NATS_URL=" + in.natsURL, "KUBECONFIG=" + kubeconfig, "KUBERNETES_SERVICE_HOST=", "REFIT_SERVER="}
	in.run(0, "migrate")
	return in
}

func (in *installation) file(text string) string {
	path := filepath.Join(in.dir, testenv.Unique("file")+".yaml")
	testenv.Must(in.b, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// run runs a command to its end, and expects an exit status.
func (in *installation) run(status int, args ...string) (output string, ended *os.ProcessState) {
	in.b.Helper()
	command := exec.CommandContext(in.b.Context(), in.refit, args...)
	command.Env = in.env
	text, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != status {
		in.b.Fatalf("refit %s: %v\n%.2000s", strings.Join(args, " "), err, text)
	}
	return string(text), command.ProcessState
}

func (in *installation) apply(documents ...string) {
	in.run(0, "apply", "-f", in.file(testenv.Documents(documents...)))
}

func (in *installation) start(args ...string) *sim.Process {
	process, err := sim.StartProcess(filepath.Join(in.dir, testenv.Unique("log")), in.env, in.refit, args...)
	testenv.Must(in.b, err)
	in.b.Cleanup(process.Kill)
	return process
}

// procField reads a number from a file of Linux's /proc: the one with this index after some text.
func procField(pid int, file, after string, index int) (value float64, found bool) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // then nothing is found
	_, rest, found := strings.Cut(string(text), after)
	if !found {
		return 0, false
	}
	value, err := strconv.ParseFloat(strings.Fields(rest)[index], 64)
	return value, err == nil
}

// cpuSeconds adds up user and system time, which Linux counts in hundredths of a second.
func cpuSeconds(b *testing.B, pids ...int) (seconds float64) {
	for _, pid := range pids {
		user, found := procField(pid, "stat", ") ", 11)
		system, _ := procField(pid, "stat", ") ", 12)
		testenv.Equal(b, found, true)
		seconds += (user + system) / 100
	}
	return seconds
}

func peakMiB(pid int) (peak float64, isAlive bool) {
	peak, isAlive = procField(pid, "status", "VmHWM:", 0)
	return peak / 1024, isAlive
}

func reportPeak(b *testing.B, process *sim.Process) {
	peak, isAlive := peakMiB(process.ID())
	testenv.Equal(b, isAlive, true)
	b.ReportMetric(peak, "peak-MiB")
}

// startScheduler names the scheduler to PostgreSQL, so that measureIdle can find its connections.
func (in *installation) startScheduler() *sim.Process {
	return in.start("scheduler", "--database-url", in.URL+"&application_name=scheduler")
}

// measureIdle reports the share of a core that a scheduler takes, and that PostgreSQL takes for it.
func (in *installation) measureIdle(b *testing.B, scheduler *sim.Process) {
	var backends []int
	testenv.Must(b, in.QueryRow(b.Context(),
		`select array_agg(pid) from pg_stat_activity where application_name = 'scheduler' and datname = current_database()`).Scan(&backends))
	ownBefore := cpuSeconds(b, scheduler.ID())
	databaseBefore := cpuSeconds(b, backends...)
	for b.Loop() {
		<-time.After(30 * time.Second)
	}
	b.ReportMetric(100*(cpuSeconds(b, scheduler.ID())-ownBefore)/b.Elapsed().Seconds(), "%core")
	b.ReportMetric(100*(cpuSeconds(b, backends...)-databaseBefore)/b.Elapsed().Seconds(), "database-%core")
	reportPeak(b, scheduler)
}
