package worker

import (
	"sync"

	"github.com/refit-fleet/refit/store"
)

// halts tells jobs that their run is ending early. Its zero value is ready for use.
type halts struct {
	mu      sync.Mutex
	runs    map[int64]store.Halt
	changed chan struct{}
}

// announce replaces the list of runs that are ending.
func (h *halts) announce(halted []store.Halt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	runs, news := map[int64]store.Halt{}, false
	for _, halt := range halted {
		runs[halt.Run] = halt
		news = news || h.runs[halt.Run] != halt
	}
	h.runs = runs
	if news && h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

// of returns a run's halt, if it has one, and a channel that closes at the next news.
func (h *halts) of(run int64) (*store.Halt, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.changed == nil {
		h.changed = make(chan struct{})
	}
	if halt, halted := h.runs[run]; halted {
		return &halt, h.changed
	}
	return nil, h.changed
}
