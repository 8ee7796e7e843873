package chaos

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// fault is one injection: on the target with this index, at this time after the start.
type fault struct {
	faultKind
	index int
	at    time.Duration
}

// planFaults returns a seed's faults, and the time of the last. Each kind comes as
// often as its weight says, or once in a short run.
func planFaults(random *rand.Rand, short bool) (faults []fault, length time.Duration) {
	longestGap := 1400 * time.Millisecond
	if short {
		longestGap = 2 * time.Second
	}
	for _, k := range faultKinds {
		if short {
			k.weight = 1
		}
		faults = append(faults, slices.Repeat([]fault{{faultKind: k}}, k.weight)...)
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for i := range faults {
		length += time.Duration(random.Int64N(int64(longestGap)))
		faults[i].at = length
		faults[i].index = random.IntN(faults[i].targets)
	}
	return faults, length
}

// injectFaults returns once every fault has been injected and repaired. Faults overlap,
// but not on one target.
func (in *installation) injectFaults(faults []fault) {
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
			sleep(in.t.Context(), f.at)
			target.Lock()
			defer target.Unlock()
			in.logf("%s (%d)", f.name, f.index)
			repair := f.inject(in, f.index)
			sleep(in.t.Context(), f.duration)
			repair()
		})
	}
}

// logf adds a line to faults.log.
func (in *installation) logf(format string, args ...any) {
	if log, err := os.OpenFile(filepath.Join(in.dir, "faults.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err == nil {
		_, _ = fmt.Fprintln(log, time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
		_ = log.Close()
	}
}
