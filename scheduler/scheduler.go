// Package scheduler starts runs, admits their jobs, relays the outbox and
// re-dispatches lost work. It holds no Kubernetes credentials and no state, so
// any number may run at once.
//
// The package serves Refit's own commands. Other programs should use messages/queue.
package scheduler

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/refit-fleet/refit/internal/endpoint"
	"github.com/refit-fleet/refit/internal/metrics"
	"github.com/refit-fleet/refit/messages"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

const (
	defaultTick       = 500 * time.Millisecond
	defaultRedispatch = 5 * time.Second
	passTimeout       = 2 * time.Minute
)

// Config is what a scheduler needs. Store and Queue are required.
type Config struct {
	Store *store.Store
	Queue *queue.Queue
	// Log is slog's default logger unless it is set.
	Log *slog.Logger
	// Rollouts limits the scheduler to the runs of these, with no ticks and no requests; nil means all.
	Rollouts []string
	// AllowOverride lets ad-hoc requests set the calendar aside.
	AllowOverride bool
	// Endpoints has the addresses that Notifiers name. With none, their messages wait.
	Endpoints endpoint.File
	// PublicURL is the dashboard's address, for the links in messages. With none they have no link.
	PublicURL string
	// AcceptRequests, if it is not nil, leaves ad-hoc requests waiting in their stream
	// until it is closed. Nothing else waits for it.
	AcceptRequests <-chan struct{}
	// RunEnded, if it is not nil, is sent to when this scheduler has ended a run, unless that would block.
	RunEnded chan<- struct{}
	// Tick is how often it looks for work when nothing wakes it. The default is
	// half a second; each look costs the database a few statements.
	Tick time.Duration
	// Redispatch is the first wait before an unclaimed task is sent again. The default
	// is five seconds, and the wait doubles up to sixteen times that.
	Redispatch time.Duration
}

type scheduler struct {
	Config
	channel     *queue.Internal
	recoveredAt time.Time
}

// Run schedules until ctx ends. Once started, it outlasts any outage of Postgres or NATS.
func Run(ctx context.Context, config Config) error {
	config.Log = cmp.Or(config.Log, slog.Default())
	config.Tick = cmp.Or(config.Tick, defaultTick)
	config.Redispatch = cmp.Or(config.Redispatch, defaultRedispatch)
	s := &scheduler{Config: config, channel: config.Queue.Internal(config.Store.Installation())}
	if err := errors.Join(s.channel.EnsureTasks(ctx), s.channel.EnsureStreams(ctx)); err != nil {
		return err
	}
	wakeups, err := s.channel.Wakeups(ctx, queue.Schedulers)
	if err != nil {
		return err
	}
	if err := s.answerStatusRequests(ctx); err != nil {
		return err
	}
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { s.announce(ctx) })
	loops.Go(func() { s.keepForecasts(ctx) })
	loops.Go(func() { s.notify(ctx) })
	loops.Go(func() { s.housekeep(ctx) })
	if s.Rollouts == nil {
		loops.Go(func() { s.takeRequests(ctx) })
	}
	ticker := time.NewTicker(s.Tick)
	defer ticker.Stop()
	faults := faultLog{log: s.Log, what: "scheduling"}
	for {
		began := time.Now()
		err := s.pass(ctx)
		metrics.Passes.Observe(time.Since(began).Seconds())
		if err != nil {
			metrics.PassErrors.Inc()
		}
		faults.note(ctx, err)
		select {
		case <-ctx.Done():
			return nil
		case <-wakeups:
		case <-ticker.C:
		}
	}
}

// pass does all that can be done now, and then sends out the work that it queued.
// Its error includes those of single runs, which held up nothing else.
func (s *scheduler) pass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	// Recovery reads every job under way, so wake-ups do not make it more frequent.
	full := time.Since(s.recoveredAt) >= s.Tick/2
	if full {
		s.recoveredAt = time.Now()
	}
	var result passResult
	err := s.Store.Schedule(ctx, func(db *store.Pass) error {
		p := &pass{db: db, rollouts: s.Rollouts, failed: map[int64]bool{}, soakChecked: map[int64]bool{}}
		err := s.schedule(ctx, p, full)
		result = p.passResult
		return err
	})
	if err != nil {
		return err
	}
	for _, entry := range result.logs {
		s.Log.Info(entry.message, entry.attributes...)
	}
	if result.anyEnded {
		select {
		case s.RunEnded <- struct{}{}:
		default:
		}
	}
	if result.wakeWorkers || full && result.anyStopping {
		s.channel.Wake(queue.Workers)
	}
	if full || len(result.logs) > 0 {
		err = s.Store.RelayTasks(ctx, s.Rollouts, func(tasks []messages.Task) error { return s.channel.Publish(ctx, tasks) })
	}
	return errors.Join(append(result.failures, err)...)
}

// schedule is the transaction of a pass. Only a full pass recovers lost work and looks at schedules.
func (s *scheduler) schedule(ctx context.Context, p *pass, full bool) error {
	if full {
		_, err := p.isolate(ctx, "recover lost work", func() error { return p.db.Recover(ctx, s.Rollouts, s.Redispatch) })
		if err != nil {
			return err
		}
	}
	if err := p.db.Wake(ctx); err != nil {
		return err
	}
	for {
		if err := p.advanceAll(ctx); err != nil {
			return err
		}
		if !full || s.Rollouts != nil {
			return nil
		}
		// Only once the runs have done all that they can is it known which give way to a tick.
		changed, err := p.handleTicks(ctx)
		if err != nil || !changed {
			return err
		}
	}
}

// faultLog tells of a fault when it begins and when it ends, not at every try.
type faultLog struct {
	log        *slog.Logger
	what, last string
}

func (f *faultLog) note(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil:
	case err != nil && err.Error() != f.last:
		f.last = err.Error()
		f.log.Error(f.what+" failed; still trying", "error", err)
	case err == nil && f.last != "":
		f.last = ""
		f.log.Info(f.what + " works again")
	}
}
