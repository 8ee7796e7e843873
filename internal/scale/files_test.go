package scale

import (
	"fmt"
	"os"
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

const (
	rolloutHeader = "apiVersion: refit.dev/v1\nkind: Rollout\nmetadata: {name: r}\nspec:\n"
	smallRollout  = "---\n{apiVersion: refit.dev/v1, kind: Rollout, metadata: {name: r%d}, spec: {all: true, target: {version: 1.33.4}, dependsOn: [a]}}\n"
	smallNode     = "- {kind: Node, metadata: {name: n%d}}\n"
)

// manyComments fills what one large object leaves of a file.
func manyComments() string { return strings.Repeat("---\n#"+strings.Repeat("a", 1<<10)+"\n", 47<<10) }

// badFiles are each just within one of the limits.
var badFiles = map[string]func() string{
	"4,900,000 words":          func() string { return "[" + strings.Repeat("a,", 4_900_000) + "a]" },
	"499,000 words":            func() string { return "[" + strings.Repeat("a,", 499_000) + "a]" },
	"249,000 keys":             func() string { return "{" + numbered("k%d,", 249_000) + "a}" },
	"249,000 long keys":        func() string { return rolloutHeader + "  {" + numbered("k%064d,", 249_000) + "a}" },
	"keys with anchors":        func() string { return "{" + numbered("&a%[1]d k%020[1]d,", 249_000) + "a}" },
	"explicit keys":            func() string { return "[" + strings.Repeat("?a,", 166_000) + "a]" },
	"empty documents":          func() string { return strings.Repeat("---\n{}\n", 370_000) },
	"documents of no kind":     func() string { return numbered("---\nmetadata:\n  name: c%d\n", 1_600_000) },
	"unknown fields":           func() string { return rolloutHeader + numbered("  field%055d: a\n", 249_000) },
	"repeated clusters":        func() string { return rolloutHeader + "  clusters: [" + strings.Repeat("a,", 499_000) + "a]" },
	"bad selectors":            func() string { return rolloutHeader + "  selectors: [" + strings.Repeat("=,", 499_000) + "=]" },
	"empty stages":             func() string { return rolloutHeader + "  stages: [" + strings.Repeat("{},", 249_000) + "{}]" },
	"JSON pairs":               func() string { return "{" + numbered(`"k%d":1,`, 249_000) + `"k":1}` },
	"one long word":            func() string { return "kind: " + strings.Repeat("a", 16<<20-10) },
	"comments":                 func() string { return strings.Repeat("---\n#\n\n#\n\n#\n", 4_000_000) + "a" },
	"anchors":                  func() string { return numbered("---\n&a%d [[[[]]]]\n", 990_000) + "---\na" },
	"one list of objects":      func() string { return numbered("- metadata:\n    name: c%d\n", 1_600_000) },
	"one JSON list":            func() string { return `{"items":[` + numbered(`{"metadata":{"name":"c%d"}},`, 1_600_000) + "{}]}" },
	"long keys after comments": func() string { return manyComments() + "---\n{" + numbered("k%064d,", 249_000) + "a}" },
	"good events, then a word": func() string {
		return numbered(`{"type":"ADDED","object":{"kind":"Node","metadata":{"name":"n%d"}}}`, 900_000) + `["a"]`
	},
	"good rollouts, then one again": func() string { return numbered(smallRollout, 230_000) + fmt.Sprintf(smallRollout, 0) },
	"good rollouts, then a bad expression": func() string {
		return numbered(smallRollout, 230_000) + "---\n{apiVersion: refit.dev/v1, kind: Check, metadata: {name: c}, spec: {objects: {apiVersion: v1, kind: Pod, cel: '>'}}}"
	},
	"good Nodes, then one changed": func() string { return numbered(smallNode, 710_000) + "- {kind: Node, metadata: {name: n0}, a: b}" },
	"a ring of rollouts": func() string {
		var text strings.Builder
		for i := range 230_000 {
			text.WriteString(strings.Replace(fmt.Sprintf(smallRollout, i), "[a]", fmt.Sprintf("[r%d]", (i+1)%230_000), 1))
		}
		return text.String()
	},
	"Clusters of another group": func() string {
		return numbered("- {apiVersion: a/v1, kind: Cluster, metadata: {name: c%d}}\n", 550_000)
	},
	"a template under long keys": func() string {
		long := strings.Repeat("k", 1000)
		return manyComments() + "---\napiVersion: refit.dev/v1\nkind: Catalog\nspec: {versions: [{machineTemplates: {" + long + ": {" + numbered("k%063d,", 249_000) + "a}}}]}"
	},
	"good large Nodes, then a word": func() string {
		return numbered("- {kind: Node, metadata: {name: n%d}, a: ["+strings.Repeat("{a: b},", 120_000)+"]}\n", 13) + "- a"
	},
}

const maxRefusalMiB = 512

// readers are the commands that read documents and saved objects.
var readers = [][]string{{"validate", "-f"}, {"drift", "--objects"}}

// The peak is the process's own. What wait4 reports would include that of the benchmark, which forked it.
func BenchmarkRefusingAFile(b *testing.B) {
	in := newInstallation(b, "")
	for name, text := range badFiles {
		for _, reader := range readers {
			b.Run(name+"/"+reader[0], func(b *testing.B) {
				file := in.file(text())
				var peak float64
				for b.Loop() {
					peak = max(peak, in.peakOfRefusal(append(reader, file)...))
				}
				b.ReportMetric(peak, "peak-MiB")
				testenv.Must(b, os.Remove(file))
			})
		}
	}
}

// These files are valid, so they are kept whole until apply finds that their Source does not exist.
func BenchmarkRefusingValidRollouts(b *testing.B) {
	const rollout = "---\n{apiVersion: refit.dev/v1, kind: Rollout, metadata: {name: r%%d}, spec: {sources: [x], target: {version: 1.33.4}, %s}}\n"
	in := newInstallation(b, "")
	for name, text := range map[string]string{
		"230,000 small ones":     numbered(fmt.Sprintf(rollout, "all: true"), 230_000),
		"10 of 480,000 clusters": numbered(fmt.Sprintf(rollout, "clusters: ["+numbered("c%d,", 480_000)+"a]"), 10),
	} {
		b.Run(name, func(b *testing.B) {
			file := in.file(text)
			var peak float64
			for b.Loop() {
				peak = max(peak, in.peakOfRefusal("apply", "-f", file))
			}
			b.ReportMetric(peak, "peak-MiB")
		})
	}
}

func (in *installation) peakOfRefusal(args ...string) (peak float64) {
	command := exec.CommandContext(in.b.Context(), in.refit, args...)
	command.Env = append(os.Environ(), in.env...)
	var complaint strings.Builder
	command.Stderr = &complaint
	testenv.Must(in.b, command.Start())
	for ticks := time.Tick(5 * time.Millisecond); ; <-ticks {
		seen, isAlive := peakMiB(command.Process.Pid)
		if !isAlive {
			break
		}
		peak = max(peak, seen)
	}
	_ = command.Wait() // its status is checked next
	status := command.ProcessState.ExitCode()
	said := complaint.String()
	if status != 1 && status != 2 || strings.Contains(said, "goroutine ") || strings.Contains(said, "the limit of") {
		in.b.Fatalf("the file must be refused, and within the limits; got status %d: %.300s", status, said)
	}
	if peak > maxRefusalMiB {
		in.b.Errorf("refusing it took %.0f MiB", peak)
	}
	return peak
}
