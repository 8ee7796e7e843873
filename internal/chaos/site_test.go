package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/embedded"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// idle lets time pass, which in a storm is the point.
func idle(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// service is a process that is started again whenever it ends, as Kubernetes would.
type service struct {
	name, log string
	// down is held for as long as it must stay so.
	down    sync.Mutex
	mu      sync.Mutex
	process *sim.Process
}

func (s *site) supervise(name string, env []string, program string, args ...string) *service {
	svc := &service{name: name, log: filepath.Join(s.dir, name+".log")}
	start := func() (err error) {
		svc.down.Lock()
		defer svc.down.Unlock()
		svc.mu.Lock()
		defer svc.mu.Unlock()
		svc.process, err = sim.StartProcess(svc.log, env, program, args...)
		return err
	}
	testenv.Must(s.t, start())
	s.running.Go(func() {
		for ctx := s.t.Context(); ; {
			release := context.AfterFunc(ctx, svc.current().Kill)
			svc.current().Wait()
			release()
			if idle(ctx, 300*time.Millisecond); ctx.Err() != nil {
				break
			} else if err := start(); err != nil {
				s.t.Error(err)
			}
		}
		if _, trace, crashed := strings.Cut(svc.current().Output(), "\ngoroutine "); crashed && program == s.refit {
			s.t.Errorf("%s crashed:\n%s", name, trace)
		}
	})
	return svc
}

func (s *service) current() *sim.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process
}

// end ends the process with a signal, and keeps it down until revive is called.
func (s *service) end(signal syscall.Signal) (revive func()) {
	s.down.Lock()
	_ = s.current().Signal(signal) // it may be between two lives
	s.current().Wait()
	return s.down.Unlock
}

// site is a production installation on loopback.
type site struct {
	testenv.Database
	t          testing.TB
	dir, refit string
	running    sync.WaitGroup

	folder   embedded.Folder
	postgres *embedded.Postgres
	natsURL  string
	nats     []*service
	hub      *sim.Server
	front    *hubFront

	schedulers, workers []*service
	cables              []*cable
}

func newSite(t testing.TB, refit string) *site {
	dir, err := testenv.SharedDir()
	testenv.Must(t, errors.Join(err, os.Chmod(dir, 0o711)))
	s := &site{t: t, dir: dir, refit: refit, folder: embedded.Folder(filepath.Join(dir, "state"))}
	s.postgres, err = s.folder.Postgres(t.Context())
	testenv.Must(t, err)
	t.Cleanup(func() { _ = s.postgres.Close() })
	s.Database = testenv.OpenDatabase(t, s.postgres.URL)
	s.startNATS()
	s.hub, err = sim.StartServer(t.Context(), dir)
	testenv.Must(t, err)
	t.Cleanup(s.hub.Stop)
	testenv.Must(t, errors.Join(s.hub.InstallOCM(t.Context(), testenv.CRDs()), s.hub.InstallCAPI(t.Context(), sim.Newest, "")))
	s.front = newHubFront(t, s.hub, filepath.Join(dir, "front.kubeconfig"))
	t.Cleanup(func() {
		s.running.Wait()
		s.keepLogs()
	})
	return s
}

func (s *site) startNATS() {
	program := testenv.Build(s.t, "github.com/nats-io/nats-server/v2")
	ports, err := sim.FreePorts(6)
	testenv.Must(s.t, err)
	var urls []string
	for _, port := range ports {
		urls = append(urls, fmt.Sprintf("nats://127.0.0.1:%d", port))
	}
	s.natsURL = strings.Join(urls[:3], ",")
	for i := range 3 {
		name := fmt.Sprint("nats-", i)
		s.nats = append(s.nats, s.supervise(name, nil, program, "--name", name, "--addr", "127.0.0.1", "--port", strconv.Itoa(ports[i]), "--jetstream",
			"--store_dir", filepath.Join(s.dir, name), "--cluster_name", "chaos", "--cluster", urls[3+i], "--routes", strings.Join(urls[3:], ",")))
	}
}

func (s *site) env(database string) []string {
	return []string{"REFIT_DATABASE_URL=" + database, "REFIT_NATS_URL=" + s.natsURL, "KUBECONFIG=" + s.front.kubeconfig, "KUBERNETES_SERVICE_HOST="}
}

// startRefit starts two schedulers, and workers that each reach Postgres over a cable of their own.
func (s *site) startRefit(workers int, workerFlags ...string) {
	s.insist("", "migrate", "--nats-replicas", "3")
	direct, err := url.Parse(s.URL)
	testenv.Must(s.t, err)
	for i := range 2 {
		s.schedulers = append(s.schedulers, s.supervise(fmt.Sprint("scheduler-", i), s.env(s.URL), s.refit, "scheduler", "--nats-replicas", "3"))
	}
	for i := range workers {
		s.cables = append(s.cables, newCable(s.t, filepath.Join(direct.Query().Get("host"), ".s.PGSQL.5432")))
		s.workers = append(s.workers, s.supervise(fmt.Sprint("worker-", i), s.env("postgres://refit@"+s.cables[i].address+"/postgres?sslmode=disable"),
			s.refit, append([]string{"worker", "--nats-replicas", "3"}, workerFlags...)...))
	}
}

// insist repeats a command until it works, as an operator would.
func (s *site) insist(input string, args ...string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), testenv.Patience)
	defer cancel()
	for {
		command := exec.CommandContext(s.t.Context(), s.refit, args...)
		command.Env, command.Stdin = s.env(s.URL), strings.NewReader(input)
		output, err := command.CombinedOutput()
		if err == nil || args[0] == "abort" && strings.Contains(string(output), "no live run") {
			return
		} else if idle(ctx, 300*time.Millisecond); ctx.Err() != nil || command.ProcessState.ExitCode() == 2 {
			s.t.Errorf("refit %s: %v\n%s", strings.Join(args, " "), err, output)
			return
		}
	}
}

// crashPostgres kills the server with no checkpoint, and returns how to start it again.
func (s *site) crashPostgres() (restart func()) {
	text, err := os.ReadFile(filepath.Join(string(s.folder), "postgres", "data", "postmaster.pid"))
	line, _, _ := strings.Cut(string(text), "\n")
	pid, parseErr := strconv.Atoi(line)
	if err = errors.Join(err, parseErr); err == nil {
		err = errors.Join(syscall.Kill(pid, syscall.SIGKILL), s.postgres.Close())
	}
	return func() {
		started, startErr := s.folder.Postgres(context.Background())
		if err = errors.Join(err, startErr); err != nil {
			s.t.Error(err)
		} else {
			s.postgres = started
		}
	}
}

// keepLogs saves what a failure needs, as the site's own folder goes with the test binary.
func (s *site) keepLogs() {
	if !s.t.Failed() {
		return
	}
	kept, err := os.MkdirTemp("", "refit-chaos-")
	logs, _ := filepath.Glob(filepath.Join(s.dir, "*.log"))
	for _, log := range logs {
		err = errors.Join(err, os.Link(log, filepath.Join(kept, filepath.Base(log))))
	}
	s.t.Logf("the logs are in %s %v", kept, err)
}
