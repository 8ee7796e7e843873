// Package embedded runs a private PostgreSQL and an in-process NATS server out of
// a state folder, for users who have no server of their own.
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

const pollInterval = 10 * time.Millisecond

// Folder is the path of a state folder.
type Folder string

// DefaultFolder returns the user's state folder. Root's is outside its home folder,
// because the unprivileged user that runs PostgreSQL could not enter that.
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

// checkOwner keeps root from leaving files, in a folder that another user has used, which that user could not open.
func (f Folder) checkOwner() error {
	for _, name := range []string{usersLock, natsLock} {
		if info, err := os.Stat(f.path(name)); err == nil && os.Geteuid() == 0 && ownerOf(info) != 0 {
			return fmt.Errorf("the state folder %s is in use by uid %d, and root would spoil it: run this as that user, or set REFIT_STATE_DIR", f, ownerOf(info))
		}
	}
	return nil
}

// minRoom is the least free space with which the servers are likely to get anything done.
const minRoom = 1 << 20

// CheckRoom writes a file into the folder, and returns the error if that fails.
func (f Folder) CheckRoom() error {
	probe, err := os.CreateTemp(string(f), "probe")
	if err != nil {
		return fmt.Errorf("state folder: %w", err)
	}
	_, err = probe.Write(make([]byte, minRoom))
	if err := errors.Join(err, probe.Close(), os.Remove(probe.Name())); err != nil {
		return fmt.Errorf("state folder: %w", err)
	}
	return nil
}

// isFull is cheap enough to be asked every second, which CheckRoom is not.
func (f Folder) isFull() bool {
	var disk syscall.Statfs_t
	if syscall.Statfs(string(f), &disk) != nil {
		return false
	}
	return float64(disk.Bavail)*float64(disk.Bsize) < minRoom && f.CheckRoom() != nil
}

var errLocked = errors.New("locked by another process")

// lock takes a file lock, which lasts until the file is closed. how is as for
// flock. With LOCK_NB, it returns errLocked if it would have to wait.
func (f Folder) lock(name string, how int) (*os.File, error) {
	if err := f.checkOwner(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(string(f), 0o711); err != nil {
		return nil, fmt.Errorf("state folder: %w", err)
	}
	file, err := os.OpenFile(f.path(name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("state folder: %w", err)
	}
	err = syscall.Flock(int(file.Fd()), how)
	for errors.Is(err, syscall.EINTR) {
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

// isLocked reports whether a lock of this kind would have to wait.
func (f Folder) isLocked(name string, how int) bool {
	file, err := f.lock(name, how|syscall.LOCK_NB)
	if err == nil {
		_ = file.Close() // nothing was written
	}
	return errors.Is(err, errLocked)
}

// schedulerLock is shared by every process whose scheduler serves all rollouts.
const schedulerLock = "scheduler.lock"

// RegisterScheduler records that this process runs a scheduler for all of the folder's
// rollouts. The record lasts until release is called or the process dies.
func (f Folder) RegisterScheduler() (release func() error, err error) {
	file, err := f.lock(schedulerLock, syscall.LOCK_SH)
	return file.Close, err
}

// HasScheduler reports whether any process runs a scheduler for all of the folder's rollouts.
func (f Folder) HasScheduler() bool { return f.isLocked(schedulerLock, syscall.LOCK_EX) }
