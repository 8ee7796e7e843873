package embedded

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// usersLock is shared by every process that uses the database. The keeper
	// stops the server when it can have the lock to itself.
	usersLock = "postgres.users.lock"
	// serverLock is held by the keeper and the server for as long as either lives.
	serverLock = "postgres.server.lock"
	serverLog  = "postgres.log"

	role         = "refit"
	startTimeout = 2 * time.Minute
	stopTimeout  = 10 * time.Second
)

// Postgres is one process's use of a folder's database.
type Postgres struct {
	// URL reaches the server over a Unix socket.
	URL    string
	folder Folder
	use    *os.File
}

// HasDatabase reports whether a database was ever made in the folder.
func (f Folder) HasDatabase() bool {
	_, err := os.Stat(f.dataDir())
	return err == nil
}

func (f Folder) dataDir() string { return f.path("postgres", "data") }

// Postgres joins the folder's running server, or starts it. The server stays up
// until the last process that uses it has closed it or died. The program's main
// must call Keep.
func (f Folder) Postgres(ctx context.Context) (*Postgres, error) {
	use, err := f.lock(usersLock, syscall.LOCK_SH)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	address, err := f.awaitServer(ctx)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the embedded PostgreSQL in %s: %w", f, err), use.Close())
	}
	return &Postgres{URL: address, folder: f, use: use}, nil
}

func (f Folder) awaitServer(ctx context.Context) (string, error) {
	var keeperEnded <-chan struct{}
	for {
		if keeperEnded == nil {
			var err error
			if keeperEnded, err = f.startKeeper(); err != nil && !errors.Is(err, errLocked) {
				return "", err
			}
		}
		if address := f.address(); address != "" && answers(ctx, address) {
			return address, nil
		}
		select {
		case <-keeperEnded:
			return "", errors.New(f.logTail())
		case <-ctx.Done():
			return "", fmt.Errorf("%w; see %s", ctx.Err(), f.path(serverLog))
		case <-time.After(pollEvery):
		}
	}
}

// startKeeper runs this program again as the keeper, in a session of its own so
// that it outlives this process and its Ctrl-C.
func (f Folder) startKeeper() (<-chan struct{}, error) {
	lock, err := f.lock(serverLock, syscall.LOCK_EX|syscall.LOCK_NB)
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }() // the keeper has its own copy
	log, err := os.OpenFile(f.path(serverLog), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	keeper := &exec.Cmd{Path: self, Args: []string{"refit-postgres-keeper"}, Stdout: log, Stderr: log, ExtraFiles: []*os.File{lock},
		Env:         []string{keeperVariable + "=" + string(f), "PATH=" + os.Getenv("PATH")},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		_ = keeper.Wait() // its log says why
		close(ended)
	}()
	return ended, nil
}

// pidFile is the lines of postmaster.pid: the first is the process id, the
// fifth the socket's folder.
func (f Folder) pidFile() []string {
	text, _ := os.ReadFile(f.path("postgres", "data", "postmaster.pid")) // absent until the server starts
	return strings.Split(string(text), "\n")
}

func (f Folder) address() string {
	lines := f.pidFile()
	if len(lines) < 5 || lines[4] == "" {
		return ""
	}
	// The port names the socket; it is given so that PGPORT cannot.
	return "postgres://" + role + "@/postgres?" + strings.ReplaceAll(
		url.Values{"host": {lines[4]}, "port": {"5432"}, "sslmode": {"disable"}}.Encode(), "+", "%20")
}

func answers(ctx context.Context, address string) bool {
	conn, err := pgconn.Connect(ctx, address)
	return err == nil && conn.Close(ctx) == nil
}

func (f Folder) logTail() string {
	text, _ := os.ReadFile(f.path(serverLog)) // an empty tail is all that can be said then
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-6):], "\n")
}

// Close ends this process's use. If it was the last, it waits for the server to stop.
func (p *Postgres) Close() error {
	if err := p.use.Close(); err != nil {
		return err
	}
	for giveUp := time.After(stopTimeout); p.folder.held(serverLock, syscall.LOCK_EX) && !p.folder.hasUsers(); {
		select {
		case <-giveUp:
			return fmt.Errorf("the embedded PostgreSQL in %s is still running", p.folder)
		case <-time.After(pollEvery):
		}
	}
	return nil
}

// hasUsers tells the users' shared hold on their lock from the keeper's exclusive one.
func (f Folder) hasUsers() bool {
	return f.held(usersLock, syscall.LOCK_EX) && !f.held(usersLock, syscall.LOCK_SH)
}
