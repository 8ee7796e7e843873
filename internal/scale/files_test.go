package scale

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/testenv"
)

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

const rolloutHeader = "apiVersion: refit.dev/v1\nkind: Rollout\nmetadata: {name: r}\nspec:\n"

// badFiles are each just within one of the limits on values.
var badFiles = map[string]func() string{
	"4,900,000 words":      func() string { return "[" + strings.Repeat("a,", 4_900_000) + "a]" },
	"749,000 words":        func() string { return "[" + strings.Repeat("a,", 749_000) + "a]" },
	"empty documents":      func() string { return strings.Repeat("---\n{}\n", 370_000) },
	"documents of no kind": func() string { return numbered("---\nmetadata:\n  name: c%d\n", 1_600_000) },
	"unknown fields":       func() string { return rolloutHeader + numbered("  field%0160d: a\n", 374_000) },
	"repeated clusters":    func() string { return rolloutHeader + "  clusters: [" + strings.Repeat("a,", 749_000) + "a]" },
	"bad selectors":        func() string { return rolloutHeader + "  selectors: [" + strings.Repeat("=,", 749_000) + "=]" },
	"empty stages":         func() string { return rolloutHeader + "  stages: [" + strings.Repeat("{},", 374_000) + "{}]" },
	"JSON pairs":           func() string { return "{" + numbered(`"k%d":1,`, 374_000) + `"k":1}` },
	// The parser takes a list whole, so this costs as much as a good one of its size.
	"one list of objects": func() string { return numbered("- metadata:\n    name: c%d\n", 1_600_000) },
}

// The peak is the process's own. What wait4 reports would include that of the benchmark, which forked it.
func BenchmarkRefusingAFile(b *testing.B) {
	in := newInstallation(b, "")
	for name, text := range badFiles {
		b.Run(name, func(b *testing.B) {
			file := in.file(text())
			var peak float64
			for b.Loop() {
				command := exec.CommandContext(b.Context(), in.refit, "validate", "-f", file)
				testenv.Must(b, command.Start())
				for ticks := time.Tick(5 * time.Millisecond); ; <-ticks {
					seen, isAlive := peakMiB(command.Process.Pid)
					if !isAlive {
						break
					}
					peak = max(peak, seen)
				}
				_ = command.Wait() // its status is checked next
				testenv.Equal(b, command.ProcessState.ExitCode(), 2)
			}
			b.ReportMetric(peak, "peak-MiB")
		})
	}
}
