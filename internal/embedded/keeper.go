package embedded

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

const (
	keeperVariable = "REFIT_KEEP_POSTGRES"
	// maxSocketDir leaves room for the socket's name in the 104 bytes that macOS allows.
	maxSocketDir = 85
)

// Keep turns this process into the keeper of a folder's PostgreSQL, and then
// exits, if it was started for that. Otherwise it returns at once.
func Keep() {
	folder := os.Getenv(keeperVariable)
	if folder == "" {
		return
	}
	if err := keep(folder, os.NewFile(3, serverLock)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// keep runs the server for as long as the folder has users.
func keep(path string, lock *os.File) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	folder := Folder(path)
	install, err := findPostgres(folder)
	if err != nil {
		return err
	}
	if err := install.prepare(folder, lock); err != nil {
		return err
	}
	sockets := folder.path("postgres")
	if len(sockets) > maxSocketDir {
		if sockets, err = os.MkdirTemp("/tmp", "refit-"); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(sockets) }()
		if err := install.own(sockets); err != nil {
			return err
		}
	}
	// Holding the lock proves that no server lives, whatever a killed one left.
	for _, stale := range []string{filepath.Join(folder.dataDir(), "postmaster.pid"), filepath.Join(sockets, ".s.PGSQL.5432.lock")} {
		if err := os.Remove(stale); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	server := install.command(lock, "postgres", "-D", folder.dataDir(), "-c", `unix_socket_directories="`+sockets+`"`,
		"-c", "listen_addresses=", "-c", "jit=off", "-c", "random_page_cost=1.1", "-c", "max_connections=200")
	if err := server.Start(); err != nil {
		return err
	}
	return serveUsers(folder, server)
}

func serveUsers(folder Folder, server *exec.Cmd) error {
	ended := make(chan error, 1)
	go func() { ended <- server.Wait() }()
	alone := make(chan *os.File, 1)
	go func() {
		lock, _ := folder.lock(usersLock, syscall.LOCK_EX) // if users cannot be counted, stop
		alone <- lock
	}()
	select {
	case err := <-ended:
		return err
	case lock := <-alone:
		// Newcomers wait on the lock, and then start a server of their own.
		return errors.Join(server.Process.Signal(syscall.SIGINT), <-ended, lock.Close())
	}
}
