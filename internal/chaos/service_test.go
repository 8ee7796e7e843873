package chaos

import (
	"context"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// service is a process that is started again whenever it ends, as Kubernetes would.
type service struct {
	name, log string
	// down is held while the process must not be restarted.
	down    sync.Mutex
	mu      sync.Mutex
	process *sim.Process
}

// supervise starts a service, and keeps it running until the test ends.
func (in *installation) supervise(name string, env []string, program string, args ...string) *service {
	svc := &service{name: name, log: filepath.Join(in.dir, name+".log")}
	start := func() (err error) {
		svc.down.Lock()
		defer svc.down.Unlock()
		svc.mu.Lock()
		defer svc.mu.Unlock()
		svc.process, err = sim.StartProcess(svc.log, env, program, args...)
		return err
	}
	testenv.Must(in.t, start())
	in.running.Go(func() {
		ctx := in.t.Context()
		for {
			release := context.AfterFunc(ctx, svc.current().Kill)
			svc.current().Wait()
			release()
			sleep(ctx, 300*time.Millisecond)
			if ctx.Err() != nil {
				break
			}
			if err := start(); err != nil {
				in.t.Error(err)
			}
		}
		if _, trace, crashed := strings.Cut(svc.current().Output(), "\ngoroutine "); crashed && program == in.refit {
			in.t.Errorf("%s crashed:\n%s", name, trace)
		}
	})
	return svc
}

func (svc *service) current() *sim.Process {
	svc.mu.Lock()
	defer svc.mu.Unlock()
	return svc.process
}

// stop ends the process with a signal, and keeps it down until restart is called.
func (svc *service) stop(signal syscall.Signal) (restart func()) {
	svc.down.Lock()
	_ = svc.current().Signal(signal) // it may have ended already
	svc.current().Wait()
	return svc.down.Unlock
}

// suspend sends SIGSTOP to the process, and resume sends SIGCONT.
func (svc *service) suspend() (resume func()) {
	process := svc.current()
	_ = process.Signal(syscall.SIGSTOP) // it may have ended already
	return func() { _ = process.Signal(syscall.SIGCONT) }
}
