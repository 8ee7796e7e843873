package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	lease = 4 * time.Second
	// pastLock outlasts the time for which a stalled scheduler keeps the admission lock.
	pastLock = 9 * time.Second
)

// kind is a sort of fault. It strikes one of some like targets, and returns how it is healed.
type kind struct {
	name    string
	target  string
	targets int
	weight  int
	lasts   time.Duration
	strike  func(s *site, i int) (heal func())
}

var kinds = []kind{
	{"SIGKILL a worker", "worker", 3, 4, time.Second, func(s *site, i int) func() { return s.workers[i].end(syscall.SIGKILL) }},
	{"SIGTERM a worker", "worker", 3, 1, time.Second, func(s *site, i int) func() { return s.workers[i].end(syscall.SIGTERM) }},
	{"SIGSTOP a worker", "worker", 3, 3, lease + 3*time.Second, func(s *site, i int) func() { return s.workers[i].freeze() }},
	{"cut a worker off from Postgres", "worker", 3, 2, lease + 2*time.Second, func(s *site, i int) func() {
		s.cables[i].cut.Lock()
		return s.cables[i].cut.Unlock
	}},
	{"SIGKILL a scheduler", "scheduler", 2, 3, time.Second, func(s *site, i int) func() { return s.schedulers[i].end(syscall.SIGKILL) }},
	{"SIGSTOP a scheduler", "scheduler", 2, 2, pastLock, func(s *site, i int) func() { return s.schedulers[i].freeze() }},
	{"crash Postgres", "postgres", 1, 2, 500 * time.Millisecond, func(s *site, _ int) func() { return s.crashPostgres() }},
	{"lose a NATS node", "nats", 1, 2, 3 * time.Second, func(s *site, _ int) func() { return s.wipe(s.nats[s.front.requests.Load()%3]) }},
	{"wipe NATS", "nats", 1, 1, 500 * time.Millisecond, func(s *site, _ int) func() { return s.wipe(s.nats...) }},
	{"duplicate messages", "duplicates", 1, 2, 4 * time.Second, func(s *site, _ int) func() { return s.meddle(duplicate) }},
	{"delay messages", "delays", 1, 2, 3 * time.Second, func(s *site, _ int) func() { return s.meddle(delay) }},
	{"restart the API server", "hub", 1, 1, 0, func(s *site, _ int) func() {
		s.hub.Crash()
		return func() {
			if err := s.hub.Restart(context.Background()); err != nil {
				s.t.Error(err)
			}
		}
	}},
	{"answer 429", "front", 1, 2, 3 * time.Second, func(s *site, _ int) func() { return s.front.refuse(http.StatusTooManyRequests) }},
	{"answer 500", "front", 1, 2, 2 * time.Second, func(s *site, _ int) func() { return s.front.refuse(http.StatusInternalServerError) }},
	{"drop replies to writes", "replies", 1, 4, 2 * time.Second, func(s *site, _ int) func() {
		s.front.dropsReplies.Store(true)
		return func() { s.front.dropsReplies.Store(false) }
	}},
	{"expire watches", "watches", 1, 3, 0, func(s *site, _ int) func() {
		s.front.expireWatches()
		return func() {}
	}},
}

// fault is one of a kind, on one target, at a time from the storm's start.
type fault struct {
	kind
	index int
	at    time.Duration
}

// shuffled is a seed's faults: each kind as often as its weight, or once if the storm is short.
func shuffled(random *rand.Rand, short bool) (faults []fault, length time.Duration) {
	for _, k := range kinds {
		if short {
			k.weight = 1
		}
		faults = append(faults, slices.Repeat([]fault{{kind: k}}, k.weight)...)
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for i := range faults {
		length += time.Duration(random.Int64N(int64(3 * time.Second)))
		faults[i].at, faults[i].index = length, random.IntN(faults[i].targets)
	}
	return faults, length
}

// unleash returns once every fault has struck and healed. They overlap, but not on one target.
func (s *site) unleash(faults []fault) {
	var all sync.WaitGroup
	defer all.Wait()
	targets := map[string]*sync.Mutex{}
	for _, f := range faults {
		name := fmt.Sprint(f.target, f.index)
		if targets[name] == nil {
			targets[name] = new(sync.Mutex)
		}
		target := targets[name]
		all.Go(func() {
			idle(s.t.Context(), f.at)
			target.Lock()
			defer target.Unlock()
			s.note("%s (%d)", f.name, f.index)
			heal := f.strike(s, f.index)
			idle(s.t.Context(), f.lasts)
			heal()
		})
	}
}

// note adds to the storm's own log.
func (s *site) note(format string, args ...any) {
	if log, err := os.OpenFile(filepath.Join(s.dir, "storm.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err == nil {
		_, _ = fmt.Fprintln(log, time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
		_ = log.Close()
	}
}

func (s *service) freeze() (thaw func()) {
	process := s.current()
	_ = process.Signal(syscall.SIGSTOP) // it may be between two lives
	return func() { _ = process.Signal(syscall.SIGCONT) }
}

func (f *hubFront) refuse(code int64) (stop func()) {
	f.refusing.Store(code)
	return func() { f.refusing.Store(0) }
}

// wipe kills NATS nodes, and deletes their storage.
func (s *site) wipe(nodes ...*service) (restart func()) {
	var revivals []func()
	for _, node := range nodes {
		revivals = append(revivals, node.end(syscall.SIGKILL))
		if err := os.RemoveAll(filepath.Join(s.dir, node.name)); err != nil {
			s.t.Error(err)
		}
	}
	return func() {
		for _, revive := range revivals {
			revive()
		}
	}
}

// meddle has a client interfere with messages until it is stopped. It may find NATS down, and do nothing.
func (s *site) meddle(interfere func(context.Context, *nats.Conn)) (stop func()) {
	conn, err := nats.Connect(s.natsURL, nats.RetryOnFailedConnect(true), nats.ReconnectWait(100*time.Millisecond))
	if err != nil {
		s.t.Error(err)
		return func() {}
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	go interfere(ctx, conn)
	return func() {
		cancel()
		time.AfterFunc(2*lease, conn.Close)
	}
}

// duplicate sends each task and request again at once, and again after a lease.
func duplicate(ctx context.Context, conn *nats.Conn) {
	for _, subject := range []string{"refit.internal.*.tasks.>", "refit.requests.>"} {
		_, _ = conn.Subscribe(subject, func(original *nats.Msg) {
			if original.Header.Get("Copy") == "" && ctx.Err() == nil {
				send := func() {
					_ = conn.PublishMsg(&nats.Msg{Subject: original.Subject, Data: original.Data, Header: nats.Header{"Copy": {"yes"}}})
				}
				send()
				time.AfterFunc(lease, send)
			}
		})
	}
}

// delay takes messages from Refit's own consumers, and has them come again after a lease.
func delay(ctx context.Context, conn *nats.Conn) {
	js, _ := jetstream.New(conn)
	for name := range js.StreamNames(ctx).Name() {
		stream, err := js.Stream(ctx, name)
		if err != nil {
			continue
		}
		for durable := range stream.ConsumerNames(ctx).Name() {
			if consumer, err := stream.Consumer(ctx, durable); err == nil {
				if taking, err := consumer.Consume(func(message jetstream.Msg) { _ = message.NakWithDelay(lease) }); err == nil {
					context.AfterFunc(ctx, taking.Stop)
				}
			}
		}
	}
}
