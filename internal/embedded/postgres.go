package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// usersLock is shared by every process that uses the database. The supervisor
	// stops the server when it can take the lock exclusively.
	usersLock = "postgres.users.lock"
	// serverLock is held by the supervisor and the server for as long as either lives.
	serverLock = "postgres.server.lock"

	role         = "refit"
	startTimeout = 2 * time.Minute
	stopTimeout  = 10 * time.Second
	// restartInterval is how often a user looks whether the server has died.
	restartInterval = time.Second
)

// Postgres is one process's use of a folder's database.
type Postgres struct {
	// URL reaches the server over a Unix socket.
	URL    string
	folder Folder
	// usersLock is this process's share of the lock of that name.
	usersLock *os.File
	// stopRestarting is nil unless KeepRunning has been called.
	stopRestarting func()
}

// HasDatabase reports whether a database was ever made in the folder.
func (f Folder) HasDatabase() bool {
	_, err := os.Stat(f.dataDir())
	return err == nil
}

func (f Folder) dataDir() string { return f.path("postgres", "data") }

// Postgres returns when the folder's server accepts connections, and starts it if it
// is not running. The server stays up until the last process that uses it has called
// Close or died. The program's main must call RunSupervisorIfRequested.
func (f Folder) Postgres(ctx context.Context) (*Postgres, error) {
	lock, err := f.lock(usersLock, syscall.LOCK_SH)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	address, err := f.waitForServer(ctx)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the embedded PostgreSQL in %s: %w", f, err), lock.Close())
	}
	return &Postgres{URL: address, folder: f, usersLock: lock}, nil
}

// KeepRunning starts the server again whenever it has died, until Close. Its URL stays the same.
func (p *Postgres) KeepRunning(log *slog.Logger) {
	ctx, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	p.stopRestarting = func() {
		stop()
		watching.Wait()
	}
	watching.Go(func() { p.restartWhenDead(ctx, log) })
}

// restartWhenDead also reports the recovery as a warning, so that whoever saw the errors sees that they are over.
func (p *Postgres) restartWhenDead(ctx context.Context, log *slog.Logger) {
	isDown := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(restartInterval):
		}
		switch {
		case !p.folder.isLocked(serverLock, syscall.LOCK_EX):
			isDown = true
			log.Warn("the embedded PostgreSQL has stopped; starting it again", "log", p.folder.path(serverLog))
			if _, err := p.folder.startSupervisor(); err != nil && !errors.Is(err, errLocked) {
				log.Error("cannot start the embedded PostgreSQL", "error", err)
			}
		case isDown && acceptsConnections(ctx, p.URL):
			isDown = false
			log.Warn("the embedded PostgreSQL is running again")
		}
	}
}

// waitForServer returns the server's URL. It starts a supervisor as soon as no other
// process has one.
func (f Folder) waitForServer(ctx context.Context) (string, error) {
	var supervisorEnded <-chan struct{}
	for {
		if supervisorEnded == nil {
			ended, err := f.startSupervisor()
			if err != nil && !errors.Is(err, errLocked) {
				return "", err
			}
			supervisorEnded = ended
		}
		if address := f.serverURL(); address != "" && acceptsConnections(ctx, address) {
			return address, nil
		}
		select {
		case <-supervisorEnded:
			// A full disk leaves the log empty.
			return "", cmp.Or(f.CheckRoom(), errors.New(f.logTail()))
		case <-ctx.Done():
			return "", fmt.Errorf("%w; see %s", ctx.Err(), f.path(serverLog))
		case <-time.After(pollInterval):
		}
	}
}

// startSupervisor runs this program again as the supervisor, and returns a channel that
// closes when it ends. The supervisor has its own session, so that it survives this
// process and its Ctrl-C. If there is one already, the error is errLocked.
func (f Folder) startSupervisor() (<-chan struct{}, error) {
	lock, err := f.lock(serverLock, syscall.LOCK_EX|syscall.LOCK_NB)
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }() // the supervisor has its own copy
	log, err := f.openLog()
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	supervisor := &exec.Cmd{
		Path:        self,
		Args:        []string{"refit-postgres-supervisor"},
		Stdout:      log,
		Stderr:      log,
		ExtraFiles:  []*os.File{lock},
		Env:         []string{supervisorVariable + "=" + string(f), "PATH=" + os.Getenv("PATH")},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := supervisor.Start(); err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		_ = supervisor.Wait() // its log says why
		close(ended)
	}()
	return ended, nil
}

// readPIDFile returns the lines of postmaster.pid. The fifth is the socket's folder.
func (f Folder) readPIDFile() []string {
	text, _ := os.ReadFile(f.path("postgres", "data", "postmaster.pid")) // absent until the server starts
	return strings.Split(string(text), "\n")
}

// serverURL returns the URL of the server, or nothing if it has no socket yet.
func (f Folder) serverURL() string {
	lines := f.readPIDFile()
	if len(lines) < 5 || lines[4] == "" {
		return ""
	}
	// The port is part of the socket's name. It is given here so that PGPORT cannot change it.
	query := url.Values{"host": {lines[4]}, "port": {"5432"}, "sslmode": {"disable"}}.Encode()
	// PostgreSQL's own clients do not read a plus sign as a space.
	return "postgres://" + role + "@/postgres?" + strings.ReplaceAll(query, "+", "%20")
}

func acceptsConnections(ctx context.Context, address string) bool {
	conn, err := pgconn.Connect(ctx, address)
	return err == nil && conn.Close(ctx) == nil
}

// Close ends this process's use. If it was the last, it waits for the server to stop.
func (p *Postgres) Close() error {
	if p.stopRestarting != nil {
		p.stopRestarting()
	}
	if err := p.usersLock.Close(); err != nil {
		return err
	}
	timeout := time.After(stopTimeout)
	for p.folder.isLocked(serverLock, syscall.LOCK_EX) && !p.folder.hasUsers() {
		select {
		case <-timeout:
			return fmt.Errorf("the embedded PostgreSQL in %s is still running", p.folder)
		case <-time.After(pollInterval):
		}
	}
	return nil
}

// hasUsers reports whether usersLock is held in shared mode. An exclusive hold is
// the supervisor's, which is stopping the server.
func (f Folder) hasUsers() bool {
	return f.isLocked(usersLock, syscall.LOCK_EX) && !f.isLocked(usersLock, syscall.LOCK_SH)
}
