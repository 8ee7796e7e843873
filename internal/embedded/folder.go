// Package embedded runs a private PostgreSQL and an in-process NATS server out of
// a state folder, for whoever has neither.
//
// Processes that share a folder find each other through file locks, which the
// kernel releases when a process dies, however it dies.
package embedded

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const pollEvery = 10 * time.Millisecond

// Folder is the path of a state folder.
type Folder string

// DefaultFolder is the user's state folder. Root's is outside its home, which
// the unprivileged user that runs PostgreSQL could not enter.
func DefaultFolder() (Folder, error) {
	if os.Geteuid() == 0 {
		return "/var/lib/refit", nil
	}
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return Folder(filepath.Join(state, "refit")), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w: set REFIT_STATE_DIR", err)
	}
	return Folder(filepath.Join(home, ".local", "state", "refit")), nil
}

func (f Folder) path(name ...string) string {
	return filepath.Join(append([]string{string(f)}, name...)...)
}

var errLocked = errors.New("locked by another process")

// lock takes a file lock, which lasts until the file is closed.
func (f Folder) lock(name string, how int) (*os.File, error) {
	if err := os.MkdirAll(string(f), 0o711); err != nil {
		return nil, fmt.Errorf("state folder: %w", err)
	}
	file, err := os.OpenFile(f.path(name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("state folder: %w", err)
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(file.Fd()), how)
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = errLocked
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// held reports whether a lock of this kind would have to wait.
func (f Folder) held(name string, how int) bool {
	file, err := f.lock(name, how|syscall.LOCK_NB)
	if err == nil {
		_ = file.Close() // nothing was written
	}
	return errors.Is(err, errLocked)
}

const attendedLock = "scheduler.lock"

// Attend marks the folder as having a scheduler for all its rollouts, until release is called.
func (f Folder) Attend() (release func() error, err error) {
	file, err := f.lock(attendedLock, syscall.LOCK_SH)
	return file.Close, err
}

// Attended reports whether some process has called Attend.
func (f Folder) Attended() bool { return f.held(attendedLock, syscall.LOCK_EX) }
