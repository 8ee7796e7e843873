package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/messages"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

const (
	// parallelTasks is how many surveys, and how many cleanups, a source has at once.
	parallelTasks = 8
	resignTimeout = time.Second
)

// post is a shift's work on one source. It has a lease of its own, so that it can end alone.
type post struct {
	*shift
	lease      string
	retire     context.CancelFunc
	source     store.Source
	driver     driver.Driver
	log        *slog.Logger
	ledger     ledgerMemo
	overlooked inbox

	asking singleflight.Group
	// hub is the identity that the driver was last seen to lead to, if that was the pinned one.
	hub atomic.Pointer[string]

	batches batchCounter
}

func (p *post) serve(ctx context.Context) {
	defer p.driver.Close()
	p.log.Info("serving")
	var consumers sync.WaitGroup
	consume := func(kind messages.Kind, capacity int, handle func(ctx context.Context, task messages.Task, ack func()) error) {
		consumers.Go(func() {
			p.channel.Consume(ctx, kind, p.source.Name(), capacity, p.overlooked[kind], func(task messages.Task, ack func()) {
				if err := handle(ctx, task, ack); err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrLost) {
					p.log.Error("a task ended in error", "kind", kind, "task", task.ID, "error", err)
				}
				if kind != messages.Upgrade {
					p.channel.Nudge(queue.Schedulers)
				}
			})
		})
	}
	consume(messages.Upgrade, p.Capacity, claiming(p, p.Store.ClaimJob, p.upgrade))
	consume(messages.Survey, parallelTasks, claiming(p, p.Store.ClaimTask, p.survey))
	consume(messages.Cleanup, parallelTasks, claiming(p, p.Store.ClaimTask, p.cleanUp))
	consume(messages.Inventory, 1, claiming(p, p.Store.ClaimTask, p.follow))
	consumers.Wait()
}

// handOver gives up the lease, once nothing of the post can write.
func (p *post) handOver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, resignTimeout)
	defer cancel()
	if err := p.Store.Resign(ctx, p.lease); err != nil {
		p.log.Warn("cannot hand over; the lease will run out instead", "error", err)
	}
	p.channel.Nudge(queue.Schedulers)
}

// claiming makes a handler that claims a row, acks its message, and then does the work.
func claiming[T any](p *post, claim func(ctx context.Context, task messages.Task, worker, token string) (T, error),
	do func(context.Context, T) error,
) func(context.Context, messages.Task, func()) error {
	return func(ctx context.Context, task messages.Task, ack func()) error {
		var claimed T
		token := rand.Text()
		err := record(ctx, p.log, func() (err error) {
			claimed, err = claim(ctx, task, p.lease, token)
			return err
		})
		if err == nil || errors.Is(err, store.ErrLost) {
			ack()
		}
		if err != nil {
			return err
		}
		return do(ctx, claimed)
	}
}

// verifyHub asks the hub who it is, and refuses any but the one that the source
// is pinned to. Jobs that ask at once share one request.
func (p *post) verifyHub(ctx context.Context) (string, error) {
	answer, err, _ := p.asking.Do("", func() (any, error) {
		hub, err := p.driver.Identity(ctx)
		if known := p.hub.Load(); err != nil || known != nil && *known == hub {
			return hub, err
		}
		p.doubtHub()
		if err = p.Store.PinHub(ctx, p.source.Name(), hub); err == nil {
			p.hub.Store(&hub)
		}
		return hub, err
	})
	hub, _ := answer.(string)
	return hub, err
}

// knownHub is verifyHub, but asks only if the last answer is in doubt.
func (p *post) knownHub(ctx context.Context) (string, error) {
	if known := p.hub.Load(); known != nil {
		return *known, nil
	}
	return p.verifyHub(ctx)
}

// doubtHub has the hub's identity checked again: after an outage, another may answer at its address.
func (p *post) doubtHub() { p.hub.Store(nil) }

// patiently tries a task's work for as long as its run's readyTimeout, showing
// in status what holds it up. It returns the last failure if it gave up.
func (p *post) patiently(ctx context.Context, task store.Task, attempt func() error) error {
	return persevere(ctx, task.Spec.Strategy.ReadyTimeout.Std(), attempt, func(fault error) {
		_ = p.Store.NoteTaskFault(ctx, task.Hold, fault.Error()) // only a note: the task's end is recorded for sure
	})
}

// finishTask records the end of a task, unless the shift's end cut it short.
func (p *post) finishTask(ctx context.Context, task store.Task, fault error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var text string
	if fault != nil {
		text = fault.Error()
		p.log.Info("a task gave up", "rollout", task.Rollout, "run", task.Run, "error", fault)
	}
	return record(ctx, p.log, func() error { return p.Store.FinishTask(ctx, task.Hold, text) })
}
