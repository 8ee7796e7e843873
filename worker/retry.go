package worker

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/store"
)

const (
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 5 * time.Second
	// maxRetryAfter bounds the wait that a hub may ask for, so that a job still notices an abort.
	maxRetryAfter = time.Minute
)

// sleep returns after a time, or as soon as ctx ends.
func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// backoff spaces out attempts, with jitter so that the jobs of a batch do not all retry at once.
type backoff struct{ next time.Duration }

func newBackoff() *backoff { return &backoff{firstBackoff} }

func (b *backoff) wait(ctx context.Context) {
	sleep(ctx, b.next/2+rand.N(b.next/2))
	b.next = min(2*b.next, maxBackoff)
}

// waitAfter is wait, but it first waits for as long as a hub asked in its answer.
func (b *backoff) waitAfter(ctx context.Context, failure error) {
	sleep(ctx, min(driver.RetryAfter(failure), maxRetryAfter))
	b.wait(ctx)
}

// retryStore repeats a store call until it works, is refused for good, or ctx ends.
// Every call that it is given may safely be repeated after a lost reply.
func retryStore(ctx context.Context, log *slog.Logger, call func() error) error {
	pause := newBackoff()
	for attempt := 1; ; attempt++ {
		err := call()
		switch {
		case err == nil, errors.Is(err, store.ErrLost), store.IsPermanent(err):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case attempt == 1:
			log.Warn("cannot write to the database; still trying", "error", err)
		}
		pause.wait(ctx)
	}
}

// retryFor repeats an attempt until it works, fails for good, or has failed for as
// long as limit. It passes each failure that it will retry to onRetry.
func retryFor(ctx context.Context, limit time.Duration, attempt func() error, onRetry func(error)) error {
	giveUp := time.Now().Add(limit)
	pause := newBackoff()
	for {
		err := attempt()
		if store.IsOutage(err) {
			// The limit is for a hub. Nothing fails because Refit itself could not write.
			giveUp = time.Now().Add(limit)
		}
		if err == nil || isPermanent(err) || ctx.Err() != nil || time.Now().After(giveUp) {
			return err
		}
		onRetry(err)
		pause.waitAfter(ctx, err)
	}
}

// isPermanent reports whether trying again cannot cure an error of a hub or of the store.
func isPermanent(err error) bool {
	return driver.Refused(err) || store.IsPermanent(err) ||
		errors.Is(err, store.ErrLost) || errors.Is(err, store.ErrOtherHub) || errors.Is(err, store.ErrNotFound)
}
