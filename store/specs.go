package store

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	"github.com/refit-fleet/refit/internal/spec"
)

// specCache holds the decoded specs of the live runs, by their digests. Its zero value is ready for use.
type specCache struct {
	mu       sync.Mutex
	byDigest map[string]decodedSpec
}

// decodedSpec is shared by all who read the run, so none may change it.
type decodedSpec struct {
	spec.Rollout
	fault error
}

func (c *specCache) get() map[string]decodedSpec {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byDigest
}

// set replaces the whole map, since readers go on using the one that they got.
func (c *specCache) set(specs map[string]decodedSpec) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byDigest = specs
}

// decodeSpec keeps an error with the spec, so that one bad spec does not hide the other runs.
func decodeSpec(text []byte) (decoded decodedSpec) {
	if err := json.Unmarshal(text, &decoded.Rollout); err != nil {
		decoded.fault = fmt.Errorf("read the run's spec: %w", err)
	}
	return decoded
}

// maxCachedSpecs bounds what a process that reads single runs can gather.
const maxCachedSpecs = 1000

// cachedLiveRuns is loadLiveRuns for a caller that comes again and again, and changes no spec.
func (s *Store) cachedLiveRuns(ctx context.Context, db querier, rollouts []string) ([]LiveRun, error) {
	known := s.liveSpecs.get()
	runs, live, err := readLiveRuns(ctx, db, rollouts, known)
	if err != nil {
		return nil, err
	}
	// Only a read of all runs shows which specs are no longer needed.
	if rollouts != nil && len(known) < maxCachedSpecs {
		maps.Copy(live, known)
	}
	s.liveSpecs.set(live)
	return runs, nil
}
