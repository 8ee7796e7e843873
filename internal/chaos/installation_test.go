package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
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

// sleep lets time pass. Faults and operations are scheduled by the clock, so there is
// no event to wait for.
func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// installation is Refit and its servers, laid out as in production but on loopback.
type installation struct {
	testenv.Database
	t          testing.TB
	dir, refit string
	running    sync.WaitGroup

	folder   embedded.Folder
	postgres *embedded.Postgres
	natsURL  string
	nats     []*service
	hub      *sim.Server
	apiProxy *apiProxy
	// kubeconfig is that of the commands and the schedulers.
	kubeconfig string

	// A benchmark has none of these.
	pgBouncer        *service
	pgBouncerAddress string
	endpoints        string
	git              *gitServer
	receiver         *receiver
	checkService     *checkService

	schedulers, workers []*service
	// databaseProxies holds each worker's connection to PostgreSQL.
	databaseProxies []*tcpProxy
	// apiListeners holds each worker's address for the hub.
	apiListeners []*apiListener
}

func newInstallation(t testing.TB, refit string) *installation {
	dir, err := testenv.SharedDir()
	testenv.Must(t, errors.Join(err, os.Chmod(dir, 0o711)))
	in := &installation{t: t, dir: dir, refit: refit, folder: embedded.Folder(filepath.Join(dir, "state"))}
	in.postgres, err = in.folder.Postgres(t.Context())
	testenv.Must(t, err)
	t.Cleanup(func() { _ = in.postgres.Close() })
	in.Database = testenv.OpenDatabase(t, in.postgres.URL)
	in.startNATS()
	in.hub, err = sim.StartServer(t.Context(), dir)
	testenv.Must(t, err)
	t.Cleanup(in.hub.Stop)
	testenv.Must(t, errors.Join(in.hub.InstallOCM(t.Context(), testenv.CRDs()), in.hub.InstallCAPI(t.Context(), sim.Newest, "")))
	in.apiProxy = newAPIProxy(t, in.hub)
	in.kubeconfig = in.apiProxy.listen(t, filepath.Join(dir, "proxy.kubeconfig")).kubeconfig
	t.Cleanup(func() {
		in.running.Wait()
		in.keepLogs()
	})
	return in
}

func (in *installation) startNATS() {
	program := testenv.Build(in.t, "github.com/nats-io/nats-server/v2")
	ports, err := sim.FreePorts(6)
	testenv.Must(in.t, err)
	var urls []string
	for _, port := range ports {
		urls = append(urls, fmt.Sprintf("nats://127.0.0.1:%d", port))
	}
	in.natsURL = strings.Join(urls[:3], ",")
	for i := range 3 {
		name := fmt.Sprint("nats-", i)
		in.nats = append(in.nats, in.supervise(name, nil, program, "--name", name, "--addr", "127.0.0.1", "--port", strconv.Itoa(ports[i]), "--jetstream",
			"--store_dir", filepath.Join(in.dir, name), "--cluster_name", "chaos", "--cluster", urls[3+i], "--routes", strings.Join(urls[3:], ",")))
	}
}

func (in *installation) env(database, kubeconfig string) []string {
	return []string{"REFIT_DATABASE_URL=" + database, "REFIT_NATS_URL=" + in.natsURL, "REFIT_ENDPOINTS=" + in.endpoints,
		"KUBECONFIG=" + kubeconfig, "KUBERNETES_SERVICE_HOST="}
}

func databaseURL(address string) string {
	return "postgres://refit@" + address + "/postgres?sslmode=disable"
}

// proxyToPostgres gives the server's Unix socket a TCP address.
func (in *installation) proxyToPostgres() *tcpProxy {
	direct, err := url.Parse(in.URL)
	testenv.Must(in.t, err)
	return newTCPProxy(in.t, "unix", filepath.Join(direct.Query().Get("host"), ".s.PGSQL.5432"))
}

// startRefit starts two schedulers and some workers. If there is a PgBouncer, the last of each goes through it.
func (in *installation) startRefit(workers int, workerFlags ...string) {
	in.runUntilOK("", "migrate", "--nats-replicas", "3")
	hasPgBouncer := in.pgBouncer != nil
	in.startScheduler(false)
	in.startScheduler(hasPgBouncer)
	for i := range workers {
		in.startWorker(hasPgBouncer && i == workers-1, workerFlags...)
	}
}

func (in *installation) startScheduler(pooled bool) {
	database := in.URL
	if pooled {
		database = databaseURL(in.pgBouncerAddress)
	}
	name := fmt.Sprint("scheduler-", len(in.schedulers))
	in.schedulers = append(in.schedulers, in.supervise(name, in.env(database, in.kubeconfig), in.refit, "scheduler", "--nats-replicas", "3"))
}

// startWorker gives the worker proxies of its own, so that a fault can cut it off from PostgreSQL or from the hub.
func (in *installation) startWorker(pooled bool, flags ...string) {
	var database *tcpProxy
	if pooled {
		database = newTCPProxy(in.t, "tcp", in.pgBouncerAddress)
	} else {
		database = in.proxyToPostgres()
	}
	name := fmt.Sprint("worker-", len(in.workers))
	hub := in.apiProxy.listen(in.t, filepath.Join(in.dir, name+".kubeconfig"))
	in.databaseProxies = append(in.databaseProxies, database)
	in.apiListeners = append(in.apiListeners, hub)
	args := append([]string{"worker", "--nats-replicas", "3"}, flags...)
	in.workers = append(in.workers, in.supervise(name, in.env(databaseURL(database.address), hub.kubeconfig), in.refit, args...))
}

// crashPostgres kills the server with no checkpoint, and returns how to start it again.
func (in *installation) crashPostgres() (restart func()) {
	text, err := os.ReadFile(filepath.Join(string(in.folder), "postgres", "data", "postmaster.pid"))
	line, _, _ := strings.Cut(string(text), "\n")
	pid, parseErr := strconv.Atoi(line)
	err = errors.Join(err, parseErr)
	if err == nil {
		err = errors.Join(syscall.Kill(pid, syscall.SIGKILL), in.postgres.Close())
	}
	return func() {
		started, startErr := in.folder.Postgres(context.Background())
		if err := errors.Join(err, startErr); err != nil {
			in.t.Error(err)
		} else {
			in.postgres = started
		}
	}
}

// keepLogs saves the logs of a failed test, because the installation's folder is
// deleted when the test binary ends.
func (in *installation) keepLogs() {
	if !in.t.Failed() {
		return
	}
	kept, err := os.MkdirTemp("", "refit-chaos-")
	logs, _ := filepath.Glob(filepath.Join(in.dir, "*.log"))
	for _, log := range logs {
		err = errors.Join(err, os.Link(log, filepath.Join(kept, filepath.Base(log))))
	}
	in.t.Logf("the logs are in %s %v", kept, err)
}
