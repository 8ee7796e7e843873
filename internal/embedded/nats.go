package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	// natsLock is held by the process that runs the server.
	natsLock = "nats.lock"
	// natsFile holds the running server's URL. That includes the token, so only its owner may read it.
	natsFile    = "nats.url"
	natsTimeout = 10 * time.Second
	// takeoverInterval is how often a process checks whether the server needs a new host.
	takeoverInterval = 100 * time.Millisecond
)

// NATS is one process's use of a folder's NATS server. One of the processes runs
// the server. When that process ends another takes over, and the clients reconnect.
type NATS struct {
	folder Folder
	stop   context.CancelFunc
	ended  chan error
}

// NATS returns when the folder's server accepts connections. If no other process
// runs the server, this one does. The caller must call Close.
func (f Folder) NATS(ctx context.Context) (*NATS, error) {
	hosting, stop := context.WithCancel(context.WithoutCancel(ctx))
	n := &NATS{folder: f, stop: stop, ended: make(chan error, 1)}
	// Once the caller has gone on, nobody is there to be told of a failure, so the host keeps trying.
	var waiting atomic.Bool
	waiting.Store(true)
	defer waiting.Store(false)
	go func() { n.ended <- f.runNATSWhenFree(hosting, waiting.Load) }()
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	for {
		if conn, err := nats.Connect(n.URL(), n.Options()...); err == nil {
			conn.Close()
			return n, nil
		}
		select {
		case err := <-n.ended:
			stop()
			return nil, fmt.Errorf("start the embedded NATS server in %s: %w", f, err)
		case <-ctx.Done():
			return nil, errors.Join(fmt.Errorf("reach the embedded NATS server in %s: %w; if another refit was stopped with Ctrl-Z, resume or end it", f, ctx.Err()), n.Close())
		case <-time.After(pollInterval):
		}
	}
}

// URL returns a placeholder for the server's address, which changes with each
// takeover. It works only together with Options.
func (n *NATS) URL() string { return "nats://127.0.0.1" }

// Options returns client options that read the server's address and token from the
// folder at each connection.
func (n *NATS) Options() []nats.Option {
	return []nats.Option{nats.SetCustomDialer(folderDialer{n.folder}), nats.TokenHandler(func() string {
		token, _ := n.folder.readNATSFile()
		return token
	})}
}

// Close stops the server, if this process runs it.
func (n *NATS) Close() error {
	n.stop()
	return <-n.ended
}

func (f Folder) readNATSFile() (token, address string) {
	text, _ := os.ReadFile(f.path(natsFile)) // absent between two hosts; the dial then fails and is retried
	url := strings.TrimSpace(string(text))
	token, address, _ = strings.Cut(strings.TrimPrefix(url, "nats://"), "@")
	return token, address
}

type folderDialer struct{ folder Folder }

// Dial connects to the address in the folder, but only while some process holds
// natsLock. The port of a killed server may belong to another program by now, and
// that program must not get the token.
func (d folderDialer) Dial(network, _ string) (net.Conn, error) {
	_, address := d.folder.readNATSFile()
	if address == "" || !d.folder.isLocked(natsLock, syscall.LOCK_SH) {
		return nil, errors.New("no process is running the embedded NATS server")
	}
	return (&net.Dialer{Timeout: time.Second}).Dial(network, address)
}

// runNATSWhenFree waits until no other process runs the server, and then runs it until ctx ends.
func (f Folder) runNATSWhenFree(ctx context.Context, givesUp func() bool) error {
	for {
		lock, err := f.lock(natsLock, syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			serveErr := f.keepNATSRunning(ctx, givesUp)
			return errors.Join(serveErr, lock.Close())
		}
		if !errors.Is(err, errLocked) {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(takeoverInterval):
		}
	}
}

// keepNATSRunning runs the server until ctx ends, and starts it again when that may cure
// it. It returns a failure to start only if givesUp says so. The caller must hold natsLock.
func (f Folder) keepNATSRunning(ctx context.Context, givesUp func() bool) error {
	for ctx.Err() == nil {
		err := f.serveNATS(ctx)
		if err == nil {
			continue
		}
		if givesUp() {
			return err
		}
		// Clients log that they have no server, and doctor names the cause.
		select {
		case <-ctx.Done():
		case <-time.After(restartInterval):
		}
	}
	return nil
}

// awaitRestart returns when ctx ends, or the server should be started again. JetStream
// never gets over a write that failed, so a full disk calls for that once there is room.
func (f Folder) awaitRestart(ctx context.Context, host *server.Server) {
	// A stream that is being made looks unhealthy for a moment.
	const failuresBeforeRestart = 2
	var wasHealthy, broken bool
	for failures := 0; ; {
		if host.Healthz(nil).Error == "" {
			wasHealthy = true
			failures = 0
		} else {
			failures++
		}
		full := f.isFull()
		broken = broken || full || wasHealthy && failures >= failuresBeforeRestart
		if broken && !full {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(restartInterval):
		}
	}
}

// serveNATS runs the server until ctx ends, or it needs a restart.
func (f Folder) serveNATS(ctx context.Context) error {
	if err := os.RemoveAll(f.path(natsFile)); err != nil {
		return err
	}
	if f.isFull() {
		return f.CheckRoom()
	}
	token := rand.Text()
	host, err := server.NewServer(&server.Options{
		Host:          "127.0.0.1",
		Port:          server.RANDOM_PORT,
		Authorization: token,
		JetStream:     true,
		StoreDir:      f.path("nats"),
		SyncInterval:  time.Second,
		NoSigs:        true,
		NoLog:         true,
	})
	if err != nil {
		return err
	}
	host.Start()
	defer host.WaitForShutdown()
	defer host.Shutdown()
	if !host.ReadyForConnections(natsTimeout) {
		return fmt.Errorf("it did not start; removing %s loses only requests that no scheduler has seen yet", f.path("nats"))
	}
	if err := os.WriteFile(f.path(natsFile), fmt.Appendf(nil, "nats://%s@%s\n", token, host.Addr()), 0o600); err != nil {
		return err
	}
	f.awaitRestart(ctx, host)
	return os.Remove(f.path(natsFile))
}
