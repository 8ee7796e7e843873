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
	firstPause   = 50 * time.Millisecond
	longestPause = 5 * time.Second
)

// backoff spaces out attempts, with jitter so that a batch does not retry in step.
type backoff struct{ next time.Duration }

func newBackoff() *backoff { return &backoff{firstPause} }

func (b *backoff) wait(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(b.next/2 + rand.N(b.next/2)):
	}
	b.next = min(2*b.next, longestPause)
}

// record repeats a store call until it is answered, or the lease ends. Every
// call that it is given may safely be repeated after a lost reply.
func record(ctx context.Context, log *slog.Logger, call func() error) error {
	for pause, told := newBackoff(), false; ; told = true {
		err := call()
		switch {
		case err == nil, errors.Is(err, store.ErrLost):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case !told:
			log.Warn("cannot write to the database; still trying", "error", err)
		}
		pause.wait(ctx)
	}
}

// persevere repeats an attempt until it works, is refused, or has failed for as
// long as patience. It passes each failure that it will retry to failed.
func persevere(ctx context.Context, patience time.Duration, attempt func() error, failed func(error)) error {
	giveUp := time.Now().Add(patience)
	for pause := newBackoff(); ; pause.wait(ctx) {
		err := attempt()
		if err == nil || hopeless(err) || ctx.Err() != nil || time.Now().After(giveUp) {
			return err
		}
		failed(err)
	}
}

func hopeless(err error) bool {
	return driver.Refused(err) || errors.Is(err, store.ErrLost) || errors.Is(err, store.ErrOtherHub) || errors.Is(err, store.ErrNotFound)
}
