package chaos

import (
	"context"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// lease is the workers' --lease.
	lease = 4 * time.Second
	// longerThanAdmissionLock outlasts the time for which a stalled scheduler keeps the admission lock.
	longerThanAdmissionLock = 9 * time.Second
	// longerThanHandOver outlasts the two failed requests after which a worker hands a source over.
	longerThanHandOver = lease + 3*time.Second
)

// faultKind is one way to break an installation.
type faultKind struct {
	name string
	// target names what it breaks. Two faults never affect the same target at once.
	target string
	// targets is how many of those the installation has.
	targets int
	// weight is how many times a full chaos run injects it.
	weight int
	// duration is the time until it is repaired.
	duration time.Duration
	// inject breaks target number i.
	inject func(in *installation, i int) (repair func())
}

// faultKinds have weights that add up to 100. Those that halt all work are few, because
// a fault tests little unless steps are under way.
var faultKinds = []faultKind{
	{
		name: "SIGKILL a worker", target: "worker", targets: 3, weight: 6, duration: time.Second,
		inject: func(in *installation, i int) func() { return in.workers[i].stop(syscall.SIGKILL) },
	},
	{
		name: "SIGTERM a worker", target: "worker", targets: 3, weight: 2, duration: time.Second,
		inject: func(in *installation, i int) func() { return in.workers[i].stop(syscall.SIGTERM) },
	},
	{
		name: "SIGSTOP a worker", target: "worker", targets: 3, weight: 3, duration: lease + 3*time.Second,
		inject: func(in *installation, i int) func() { return in.workers[i].suspend() },
	},
	{
		name: "cut a worker off from Postgres", target: "worker", targets: 3, weight: 2, duration: lease + 2*time.Second,
		inject: func(in *installation, i int) func() {
			in.databaseProxies[i].partition.Lock()
			return in.databaseProxies[i].partition.Unlock
		},
	},
	{
		name: "cut a worker off from its hub", target: "worker", targets: 3, weight: 3, duration: longerThanHandOver,
		inject: func(in *installation, i int) func() { return in.apiListeners[i].ownSilence.begin() },
	},
	{
		name: "SIGKILL a scheduler", target: "scheduler", targets: 2, weight: 6, duration: time.Second,
		inject: func(in *installation, i int) func() { return in.schedulers[i].stop(syscall.SIGKILL) },
	},
	{
		name: "SIGSTOP a scheduler", target: "scheduler", targets: 2, weight: 2, duration: longerThanAdmissionLock,
		inject: func(in *installation, i int) func() { return in.schedulers[i].suspend() },
	},
	{
		name: "crash Postgres", target: "postgres", targets: 1, weight: 2, duration: 500 * time.Millisecond,
		inject: func(in *installation, _ int) func() { return in.crashPostgres() },
	},
	{
		name: "SIGKILL PgBouncer", target: "pgbouncer", targets: 1, weight: 5, duration: time.Second,
		inject: func(in *installation, _ int) func() { return in.pgBouncer.stop(syscall.SIGKILL) },
	},
	{
		name: "lose a NATS node", target: "nats", targets: 1, weight: 2, duration: 3 * time.Second,
		inject: func(in *installation, _ int) func() { return in.wipe(in.nats[in.apiProxy.requests.Load()%3]) },
	},
	{
		name: "wipe NATS", target: "nats", targets: 1, weight: 1, duration: 500 * time.Millisecond,
		inject: func(in *installation, _ int) func() { return in.wipe(in.nats...) },
	},
	{
		name: "duplicate messages", target: "duplicates", targets: 1, weight: 5, duration: 4 * time.Second,
		inject: func(in *installation, _ int) func() { return in.startInterfering(duplicate) },
	},
	{
		name: "delay messages", target: "delays", targets: 1, weight: 2, duration: 3 * time.Second,
		inject: func(in *installation, _ int) func() { return in.startInterfering(delay) },
	},
	{
		name: "restart the API server", target: "hub", targets: 1, weight: 1, duration: 0,
		inject: func(in *installation, _ int) func() {
			in.hub.Crash()
			return func() {
				if err := in.hub.Restart(context.Background()); err != nil {
					in.t.Error(err)
				}
			}
		},
	},
	{
		name: "silence the hub", target: "hub", targets: 1, weight: 2, duration: lease + time.Second,
		inject: func(in *installation, _ int) func() { return in.apiProxy.hubSilence.begin() },
	},
	{
		name: "answer 429", target: "answers", targets: 1, weight: 2, duration: 3 * time.Second,
		inject: func(in *installation, _ int) func() { return in.apiProxy.answerWithError(http.StatusTooManyRequests) },
	},
	{
		name: "answer 500", target: "answers", targets: 1, weight: 2, duration: 2 * time.Second,
		inject: func(in *installation, _ int) func() {
			return in.apiProxy.answerWithError(http.StatusInternalServerError)
		},
	},
	{
		name: "drop replies to writes", target: "replies", targets: 1, weight: 8, duration: 2 * time.Second,
		inject: func(in *installation, _ int) func() { return switchOn(&in.apiProxy.dropsReplies) },
	},
	{
		name: "expire watches", target: "watches", targets: 1, weight: 9, duration: 0,
		inject: func(in *installation, _ int) func() {
			in.apiProxy.expireWatches()
			return func() {}
		},
	},
	{
		name: "stop the Git server", target: "git", targets: 1, weight: 6, duration: 1500 * time.Millisecond,
		inject: func(in *installation, _ int) func() { return in.git.stop() },
	},
	{
		name: "drop replies to pushes", target: "pushes", targets: 1, weight: 9, duration: 3 * time.Second,
		inject: func(in *installation, _ int) func() { return switchOn(&in.git.dropsReplies) },
	},
	{
		name: "refuse notifications", target: "receiver", targets: 1, weight: 7, duration: 2 * time.Second,
		inject: func(in *installation, _ int) func() { return switchOn(&in.receiver.refuses) },
	},
	{
		name: "drop notifications", target: "receiver", targets: 1, weight: 7, duration: 2 * time.Second,
		inject: func(in *installation, _ int) func() { return switchOn(&in.receiver.drops) },
	},
	{
		name: "break the Check's service", target: "checks", targets: 1, weight: 6, duration: 2 * time.Second,
		inject: func(in *installation, _ int) func() { return switchOn(&in.checkService.isDown) },
	},
}

func switchOn(fault *atomic.Bool) (switchOff func()) {
	fault.Store(true)
	return func() { fault.Store(false) }
}
