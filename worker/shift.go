package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

const renewalsPerLease = 6

var errLeaseExpired = errors.New("its lease could not be renewed in time")

// shift is a worker's life for as long as it renews its leases, which it does
// together. When one runs out, everything that the shift started stops.
type shift struct {
	Config
	channel *queue.Internal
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
	s := &shift{Config: config, channel: channel, served: map[string]*post{}, unserved: map[string]string{}}
	ctx, end := context.WithCancelCause(ctx)
	s.expiry = time.AfterFunc(s.Lease, func() { end(errLeaseExpired) })
	defer func() {
		s.expiry.Stop()
		end(nil)
		s.posts.Wait()
	}()
	ticker := time.NewTicker(s.Lease / renewalsPerLease)
	defer ticker.Stop()
	for {
		if err := s.checkIn(ctx); errors.Is(err, store.ErrLost) {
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

// renew counts the leases from before the request, as the reply may be slow.
func (s *shift) renew(ctx context.Context) error {
	var leases []string
	for _, post := range s.served {
		leases = append(leases, post.lease)
	}
	end := time.Now().Add(s.Lease)
	if err := s.Store.Renew(ctx, leases, s.Lease); err != nil {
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
	if err := s.renew(call); err != nil {
		return err
	}
	halted, err := s.Store.Halts(call)
	if err != nil {
		return err
	}
	s.halts.announce(halted)
	sources, err := s.Store.Sources(call)
	if err != nil {
		return err
	}
	s.retireChanged(sources)
	for _, source := range sources {
		if name := source.Name(); s.served[name] == nil && (len(s.Sources) == 0 || slices.Contains(s.Sources, name)) {
			if err := s.openPost(ctx, call, source); err != nil {
				return err
			}
		}
	}
	return nil
}

// retireChanged ends the post of each source that was edited or deleted: handing
// its jobs over is the one way in which they change drivers.
func (s *shift) retireChanged(sources []store.Source) {
	revisions := map[string]string{}
	for _, source := range sources {
		revisions[source.Name()] = source.Revision
	}
	for name, post := range s.served {
		if revisions[name] != post.source.Revision {
			post.log.Info("the source was changed or deleted, so its work is handed over")
			post.retire()
			delete(s.served, name)
		}
	}
}

// openPost starts to serve a source until ctx ends, if this worker can. call bounds the start itself.
func (s *shift) openPost(ctx, call context.Context, source store.Source) error {
	name := source.Name()
	opened, err := s.Drivers.Open(name, source.Spec)
	if err != nil {
		if s.unserved[name] != err.Error() {
			s.Log.Warn("this worker cannot serve a source", "source", name, "error", err)
		}
		s.unserved[name] = err.Error()
		return nil
	}
	post := &post{shift: s, lease: rand.Text(), source: source, driver: opened, overlooked: newInbox(), log: s.Log.With("source", name)}
	if err := s.Store.Enlist(call, post.lease, name, s.Lease); err != nil {
		opened.Close()
		return err
	}
	ctx, post.retire = context.WithCancel(ctx)
	s.served[name] = post
	s.posts.Go(func() {
		post.serve(ctx)
		post.handOver(context.WithoutCancel(ctx))
	})
	return nil
}
