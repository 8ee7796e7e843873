package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

const (
	renewalsPerLease = 6
	resignTimeout    = time.Second
)

var errLeaseExpired = errors.New("its lease could not be renewed in time")

// shift is a worker's life under one lease. When the lease ends, everything
// that was started under it stops.
type shift struct {
	Config
	channel *queue.Internal
	id      string
	halts   halts
	// leaseEnd is never later than the database's own view of it.
	leaseEnd atomic.Pointer[time.Time]
	expiry   *time.Timer

	served   map[string]*post
	unserved map[string]string // why, as last logged
	posts    sync.WaitGroup
}

// work runs one shift, and returns why it ended.
func work(ctx context.Context, config Config, channel *queue.Internal, nudges <-chan struct{}) error {
	s := &shift{Config: config, channel: channel, id: rand.Text(), served: map[string]*post{}, unserved: map[string]string{}}
	ctx, end := context.WithCancelCause(ctx)
	s.expiry = time.AfterFunc(s.Lease, func() { end(errLeaseExpired) })
	defer func() {
		s.expiry.Stop()
		end(nil)
		s.handOver(context.WithoutCancel(ctx))
	}()
	if err := s.extend(func() error { return s.Store.Enlist(ctx, s.id, s.Lease) }); err != nil {
		return err
	}
	ticker := time.NewTicker(s.Lease / renewalsPerLease)
	defer ticker.Stop()
	for {
		if err := s.checkIn(ctx); errors.Is(err, store.ErrLost) || errors.Is(err, errSourceChanged) {
			return err
		} else if err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot check in with the database; still trying", "error", err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-nudges:
		case <-ticker.C:
			s.fetchOverlooked(ctx)
		}
	}
}

// extend counts the lease from before the request, as the reply may be slow.
func (s *shift) extend(request func() error) error {
	end := time.Now().Add(s.Lease)
	if err := request(); err != nil {
		return err
	}
	s.leaseEnd.Store(&end)
	s.expiry.Reset(time.Until(end))
	return nil
}

// withinLease bounds a write to a hub, so that it cannot be sent after another
// worker may have taken over.
func (s *shift) withinLease(ctx context.Context, write func(context.Context) error) error {
	ctx, cancel := context.WithDeadline(ctx, *s.leaseEnd.Load())
	defer cancel()
	return write(ctx)
}

func (s *shift) checkIn(ctx context.Context) error {
	call, cancel := context.WithTimeout(ctx, s.Lease/2)
	defer cancel()
	sources, err := s.Store.Sources(call)
	if err != nil {
		return err
	}
	if err := s.serve(ctx, sources); err != nil {
		return err
	}
	if err := s.extend(func() error { return s.Store.Renew(call, s.id, s.Lease, slices.Sorted(maps.Keys(s.served))) }); err != nil {
		return err
	}
	halted, err := s.Store.Halts(call)
	s.halts.announce(halted)
	return err
}

var errSourceChanged = errors.New("was changed or deleted")

// serve opens a post for each new source. A source that has changed ends the
// shift: handing its jobs over is the one way in which they change drivers.
func (s *shift) serve(ctx context.Context, sources []store.Source) error {
	stored := map[string]store.Source{}
	for _, source := range sources {
		stored[source.Name()] = source
	}
	for name, post := range s.served {
		if stored[name].Revision != post.source.Revision {
			return fmt.Errorf("source %s %w", name, errSourceChanged)
		}
	}
	for name, source := range stored {
		if s.served[name] != nil || len(s.Sources) > 0 && !slices.Contains(s.Sources, name) {
			continue
		}
		opened, err := s.Drivers.Open(name, source.Spec)
		if err != nil {
			if s.unserved[name] != err.Error() {
				s.Log.Warn("this worker cannot serve a source", "source", name, "error", err)
			}
			s.unserved[name] = err.Error()
			continue
		}
		post := &post{shift: s, source: source, driver: opened, overlooked: newInbox(), log: s.Log.With("source", name)}
		s.served[name] = post
		s.posts.Go(func() { post.serve(ctx) })
	}
	return nil
}

// handOver waits until nothing of the shift can write, then gives up its lease.
func (s *shift) handOver(ctx context.Context) {
	s.posts.Wait()
	ctx, cancel := context.WithTimeout(ctx, resignTimeout)
	defer cancel()
	if err := s.Store.Resign(ctx, s.id); err != nil {
		s.Log.Warn("cannot hand over; the lease will run out instead", "error", err)
	}
	s.channel.Nudge(queue.Schedulers)
}
