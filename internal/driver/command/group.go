package command

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/names"
)

// killAfter is how long a program has to heed SIGTERM.
const killAfter = 5 * time.Second

// group is the processes of one job's program, found through a file that holds
// their group's id. They inherit a lock on it, so it tells any worker on this
// machine whether one still lives, and that the id is still theirs.
type group string

func groupOf(job driver.Job) group {
	return group(filepath.Join(os.TempDir(), "refit-program-"+job.Owner.Run+"-"+names.Hash(job.Cluster.ID())))
}

func (g group) create() (*os.File, error) {
	file, err := os.OpenFile(string(g), os.O_CREATE|os.O_EXCL|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (g group) alive() bool {
	file, err := os.Open(string(g))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }() // it was only read
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// end stops whatever is left of the group. running covers a program that has closed what it inherited.
func (g group) end(running func() bool) {
	text, _ := os.ReadFile(string(g)) // absent if no program was started here
	alive := func() bool { return running() || g.alive() }
	if id, err := strconv.Atoi(string(text)); err == nil && id > 1 && g.ours() && alive() {
		// A signal fails only if the group is gone already.
		_ = syscall.Kill(-id, syscall.SIGTERM)
		for giveUp := time.Now().Add(killAfter); alive() && time.Now().Before(giveUp); {
			<-time.After(20 * time.Millisecond)
		}
		_ = syscall.Kill(-id, syscall.SIGKILL)
	}
	_ = os.Remove(string(g))
}

// ours keeps another user's file from directing a signal.
func (g group) ours() bool {
	info, err := os.Lstat(string(g))
	if err != nil {
		return false
	}
	owner, known := info.Sys().(*syscall.Stat_t)
	return known && int(owner.Uid) == os.Geteuid()
}
