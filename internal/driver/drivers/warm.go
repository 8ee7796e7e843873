package drivers

import (
	"context"
	"reflect"
	"sync"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// Warmer opens drivers before their worker has started, so that their caches fill while its
// database is made. It is safe for concurrent use. The caller must call Close.
type Warmer struct {
	mu sync.Mutex
	// waiting holds, by source, the drivers that no worker has taken yet.
	waiting map[string]warmDriver
}

type warmDriver struct {
	driver.Driver
	source spec.Source
}

// Warm starts to read what the survey of a request will need of a hub. Any failure is left for
// that survey to report. A source with no hub, or one that Git owns, is not read ahead.
func (w *Warmer) Warm(ctx context.Context, opener Opener, source spec.Document[spec.Source], request driver.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, isOpen := w.waiting[source.Name()]; isOpen || !source.Spec.HasHub() || source.Spec.Git != nil {
		return
	}
	opened, err := opener.Open(source.Name(), source.Spec)
	if err != nil {
		return
	}
	if w.waiting == nil {
		w.waiting = map[string]warmDriver{}
	}
	w.waiting[source.Name()] = warmDriver{Driver: opened, source: source.Spec}
	request.Selects = func(fleet.Cluster) bool { return false }
	go func() { _, _ = opened.Survey(kube.Ahead(ctx), request) }()
}

// Before returns an opener that hands out each warm driver once, and otherwise uses another.
func (w *Warmer) Before(opener Opener) WarmOpener { return WarmOpener{warmer: w, otherwise: opener} }

// take returns nil if the source has no warm driver, or has been changed since.
func (w *Warmer) take(name string, source spec.Source) driver.Driver {
	w.mu.Lock()
	defer w.mu.Unlock()
	warm, isOpen := w.waiting[name]
	if !isOpen || !reflect.DeepEqual(warm.source, source) {
		return nil
	}
	delete(w.waiting, name)
	return warm.Driver
}

// Close closes the drivers that were not taken.
func (w *Warmer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, warm := range w.waiting {
		warm.Close()
	}
	w.waiting = nil
}

// WarmOpener is an Opener that prefers the drivers of a Warmer.
type WarmOpener struct {
	warmer    *Warmer
	otherwise Opener
}

// Open is as Opener's.
func (o WarmOpener) Open(name string, source spec.Source) (driver.Driver, error) {
	if warm := o.warmer.take(name, source); warm != nil {
		return warm, nil
	}
	return o.otherwise.Open(name, source)
}
