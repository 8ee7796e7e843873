package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	natsLock = "nats.lock"
	// natsFile holds the running server's URL, token and all, for this user alone.
	natsFile     = "nats.url"
	natsTimeout  = 10 * time.Second
	standbyEvery = 100 * time.Millisecond
)

// NATS is one process's use of a folder's NATS server. One of the processes runs
// the server; when it goes, another does, and the clients follow.
type NATS struct {
	folder Folder
	stop   context.CancelFunc
	ended  chan error
}

// NATS joins the folder's server, or runs it.
func (f Folder) NATS(ctx context.Context) (*NATS, error) {
	hosting, stop := context.WithCancel(context.WithoutCancel(ctx))
	n := &NATS{folder: f, stop: stop, ended: make(chan error, 1)}
	go func() { n.ended <- f.hostNATS(hosting) }()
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
			return nil, errors.Join(fmt.Errorf("reach the embedded NATS server in %s: %w", f, ctx.Err()), n.Close())
		case <-time.After(pollEvery):
		}
	}
}

// URL stands for the server, wherever it is. It works only with Options.
func (n *NATS) URL() string { return "nats://127.0.0.1" }

// Options look the server up in the folder at each connection.
func (n *NATS) Options() []nats.Option {
	return []nats.Option{nats.SetCustomDialer(folderDialer{n.folder}), nats.TokenHandler(func() string {
		token, _ := n.folder.natsServer()
		return token
	})}
}

// Close stops the server, if this process runs it.
func (n *NATS) Close() error {
	n.stop()
	return <-n.ended
}

func (f Folder) natsServer() (token, address string) {
	text, _ := os.ReadFile(f.path(natsFile)) // absent between two hosts; the dial then fails and is retried
	token, address, _ = strings.Cut(strings.TrimPrefix(strings.TrimSpace(string(text)), "nats://"), "@")
	return token, address
}

type folderDialer struct{ folder Folder }

// Dial does not try the address that a killed host left: it may be someone else's by now.
func (d folderDialer) Dial(network, _ string) (net.Conn, error) {
	_, address := d.folder.natsServer()
	if address == "" || !d.folder.held(natsLock, syscall.LOCK_SH) {
		return nil, errors.New("no process is running the embedded NATS server")
	}
	return (&net.Dialer{Timeout: time.Second}).Dial(network, address)
}

// hostNATS stands by until the folder has no server, then runs one until ctx ends.
func (f Folder) hostNATS(ctx context.Context) error {
	for {
		lock, err := f.lock(natsLock, syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return errors.Join(f.serveNATS(ctx), lock.Close())
		} else if !errors.Is(err, errLocked) {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(standbyEvery):
		}
	}
}

func (f Folder) serveNATS(ctx context.Context) error {
	if err := os.RemoveAll(f.path(natsFile)); err != nil {
		return err
	}
	token := rand.Text()
	host, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: token,
		JetStream: true, StoreDir: f.path("nats"), SyncInterval: time.Second, NoSigs: true, NoLog: true})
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
	<-ctx.Done()
	return os.Remove(f.path(natsFile))
}
