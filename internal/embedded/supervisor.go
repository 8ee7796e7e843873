package embedded

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	// supervisorVariable holds the state folder in the supervisor's environment.
	supervisorVariable = "REFIT_KEEP_POSTGRES"
	// maxSocketDir leaves room for the socket's name in the 104 bytes that macOS allows.
	maxSocketDir = 85
)

// RunSupervisorIfRequested must be the first call in main. Usually it returns at once. In a process that
// was started as the supervisor of a folder's PostgreSQL, it runs the server and
// then exits.
//
// The supervisor is a process of its own so that the server can outlive the command
// that started it, and still stop when its last user has gone.
func RunSupervisorIfRequested() {
	folder := os.Getenv(supervisorVariable)
	if folder == "" {
		return
	}
	lock := os.NewFile(3, serverLock) // the first of startSupervisor's ExtraFiles
	if err := supervise(folder, lock); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// supervise runs the server for as long as the folder has users. lock is the server lock.
func supervise(path string, lock *os.File) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	folder := Folder(path)
	install, err := findPostgres(folder)
	if err != nil {
		return err
	}
	if err := install.initDatabase(folder, lock); err != nil {
		return err
	}
	sockets := folder.path("postgres")
	// In a URL, a comma would divide two hosts.
	if len(sockets) > maxSocketDir || strings.ContainsAny(sockets, `,"`) {
		sockets, err = folder.shortSocketDir(install)
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(sockets) }()
		if err := install.chown(sockets); err != nil {
			return err
		}
	}
	// This process holds the server lock, so no server is running. A killed one may
	// have left these files, and its process id may have been used again.
	for _, stale := range []string{filepath.Join(folder.dataDir(), "postmaster.pid"), filepath.Join(sockets, ".s.PGSQL.5432.lock")} {
		if err := os.Remove(stale); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	server := install.command(lock, "postgres", "-D", folder.dataDir(), "-c", `unix_socket_directories="`+sockets+`"`,
		"-c", "listen_addresses=", "-c", "jit=off", "-c", "random_page_cost=1.1", "-c", "max_connections=200", "-c", "log_checkpoints=off")
	if err := server.Start(); err != nil {
		return err
	}
	return stopWhenUnused(folder, server)
}

// socketsFile holds the path that shortSocketDir last chose.
const socketsFile = "postgres.sockets"

// shortSocketDir makes a folder in /tmp. It takes the same one again if it safely
// can, so that a server which is restarted keeps the URL that its users have.
func (f Folder) shortSocketDir(install installation) (string, error) {
	text, _ := os.ReadFile(f.path(socketsFile)) // absent at the first start
	last := string(text)
	if filepath.Dir(last) == "/tmp" && (os.Mkdir(last, 0o700) == nil || install.ownsFolder(last)) {
		return last, nil
	}
	made, err := os.MkdirTemp("/tmp", "refit-")
	if err != nil {
		return "", err
	}
	return made, os.WriteFile(f.path(socketsFile), []byte(made), 0o600)
}

// stopWhenUnused stops the server when the folder has no more users. It also returns
// if the server ends by itself.
func stopWhenUnused(folder Folder, server *exec.Cmd) error {
	ended := make(chan error, 1)
	go func() { ended <- server.Wait() }()
	unused := make(chan *os.File, 1)
	go func() {
		lock, _ := folder.lock(usersLock, syscall.LOCK_EX) // if users cannot be counted, stop
		unused <- lock
	}()
	for {
		select {
		case err := <-ended:
			return err
		case lock := <-unused:
			// The lock is held until the server has stopped. A new user waits for it, and
			// then starts another server.
			signalErr := server.Process.Signal(syscall.SIGINT)
			exitErr := <-ended
			return errors.Join(signalErr, exitErr, lock.Close())
		case <-time.After(restartInterval):
			// After a SIGTERM the server refuses new connections, and would wait for ever for
			// the pooled ones to close. SIGINT closes them, so that it can be started again.
			if folder.serverIsStopping() {
				_ = server.Process.Signal(syscall.SIGINT) // it may have ended meanwhile
			}
		}
	}
}

// serverIsStopping reads the server's status, which is the eighth line of postmaster.pid.
func (f Folder) serverIsStopping() bool {
	lines := f.readPIDFile()
	return len(lines) >= 8 && strings.TrimSpace(lines[7]) == "stopping"
}
