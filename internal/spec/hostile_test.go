package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func laughs() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 30 {
		text += fmt.Sprintf("a%d: &a%[1]d [%s*a%d]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8), i)
	}
	return text
}

// bombs are made when they are wanted, as some are large.
var bombs = map[string]struct {
	make func() string
	says string
}{
	"aliases of aliases": {laughs, "aliases expand"},
	"aliases of a long value": {func() string {
		return header + "  changeRef: &a " + strings.Repeat("x", 1<<20) + "\n  clusters: [" + strings.Repeat("*a, ", 50_000) + "*a]"
	}, "aliases expand"},
	"merges of merges": {func() string {
		return strings.NewReplacer("[x, x, x, x, x, x, x, x, x]", "{x: x}", "[", "{<<: [", "]", "]}").Replace(laughs())
	}, "aliases expand"},
	"deep lists":                   {func() string { return strings.Repeat("[", 1<<18) }, "depth"},
	"deep blocks":                  {func() string { return strings.Repeat("- ", 1<<18) }, "depth"},
	"deep but within the parser's": {func() string { return strings.Repeat(`{"a":`, 5000) + "1" + strings.Repeat("}", 5000) }, "deeper than 100"},
	"many small values":            {func() string { return "[" + strings.Repeat("1,", 30<<20) + "1]" }, "5,000,000 values"},
	"many empty keys":              {func() string { return strings.Repeat("?\n", 6<<20) }, "5,000,000 values"},
	"many values after tabs":       {func() string { return strings.Repeat("a:\tb\n", 6<<20) }, "5,000,000 values"},
	"many values in UTF-16":        {func() string { return "\xff\xfe" + strings.Repeat("-\x00\n\x00", 6<<20) }, "5,000,000 values"},
	"one long list":                {func() string { return "[" + strings.Repeat("a,", 4_900_000) + "a]" }, "and many more"},
	"one long list in an object":   {func() string { return "clusters: [" + strings.Repeat("metadata,", 4_900_000) + "a]" }, "500,000 keys and values"},
	"many comments":                {func() string { return "a: b\n" + strings.Repeat("#\n\n", 6<<20) }, "500,000 keys and values"},
	"one large object":             {func() string { return "spec:\n" + strings.Repeat("  a: b\n", 510_000) }, "500,000 keys and values"},
	"many fields under a long key": {func() string {
		return `{"apiVersion": "refit.dev/v1", "kind": "Catalog", "spec": {"versions": [{"machineTemplates": {"` + strings.Repeat("k", 1<<20) + `": {` + strings.Repeat(`"a": 1,`, 500) + `"a": 1}}}]}}`
	}, "given twice"},
	"a key many times in a template": {func() string {
		return `{"apiVersion": "refit.dev/v1", "kind": "Catalog", "spec": {"versions": [{"machineTemplates": {"T": {"x": {` + strings.Repeat(`"a": 1,`, 3000) + `"a": 1}}}}]}}`
	}, "given twice"},
	"a long kind for many items": {func() string {
		return "kind: " + strings.Repeat("k", 1<<19) + "List\nitems:\n" + strings.Repeat("- {}\n", 1000)
	}, "400 characters"},
	"a long cycle": {func() string {
		var text strings.Builder
		for i := range 2000 {
			fmt.Fprintf(&text, "---\n{apiVersion: refit.dev/v1, kind: Rollout, metadata: {name: r%d}, spec: {all: true, target: {version: 1.33.4}, dependsOn: [r%d]}}\n", i, (i+1)%2000)
		}
		return text.String()
	}, "forms a cycle: r0 -> r1 -> r2"},
	"many bad documents": {func() string { return strings.Repeat("---\nmetadata: a\n", 2_000_000) }, "and many more"},
	"oversized":          {func() string { return strings.Repeat("x", MaxFileSize+1) }, "64 MiB"},
}

func TestBombsAreRefusedInLittleMemory(t *testing.T) {
	for name, bomb := range bombs {
		file := File{"f.yaml", []byte(bomb.make())}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Parse(file)
		runtime.ReadMemStats(&after)
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || !strings.Contains(err.Error(), bomb.says) || used > 128 {
			t.Errorf("%s took %d MiB, and got %.200v", name, used, err)
		}
	}
}

func BenchmarkRefusals(b *testing.B) {
	for name, bomb := range bombs {
		b.Run(name, func(b *testing.B) {
			file := File{"f.yaml", []byte(bomb.make())}
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Parse(file); err == nil {
					b.Fatal("it was accepted")
				}
			}
		})
	}
}

// What is accepted is stored as JSON, and must mean the same when it is read back or applied again.
func FuzzDocuments(f *testing.F) {
	f.Add(cleanRollout)
	examples, _ := filepath.Glob("../../docs/examples/*.yaml")
	for _, path := range append(examples, "../../cmd/refit/testdata/catalog.yaml", "../../cmd/refit/testdata/kubermatic.yaml") {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			f.Add(document)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, err := Parse(File{"f.yaml", []byte(text)})
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f.yaml") {
				t.Fatalf("the fault has no place: %v", err)
			}
			return
		}
		stored := asJSON(t, set)
		var loaded Set
		if err := json.Unmarshal([]byte(stored), &loaded); err != nil || asJSON(t, loaded) != stored {
			t.Fatalf("stored %s\nloaded %s\n%v", stored, asJSON(t, loaded), err)
		}
		if printed := asJSON(t, set.All()); understood(t, printed) != printed {
			t.Fatalf("printed %s\nread as %s", printed, understood(t, printed))
		}
	})
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil || strings.Contains(strings.ReplaceAll(string(text), `\\`, ""), `\u0000`) {
		t.Fatalf("Postgres could not store %s: %v", text, err)
	}
	return string(text)
}

func FuzzRequests(f *testing.F) {
	f.Add(`{"id": "chg-1", "clusters": ["edge-7"], "target": {"version": "1.33.4"}, "maxConcurrency": "10%", "changeRef": "x\/\ud83d\ude00"}`)
	f.Add(`{"id": "a", "clusters": ["s/n/c"], "target": {"policies": ["a/b"]}, "actions": {"after": {"addLabels": {"a": "b"}}},
		"override": {"reason": "r", "bypass": ["window"], "until": "2027-01-02"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		document, err := ParseRequest([]byte(text))
		if strings.ContainsAny(document.Name(), ".*> \t\r\n") {
			t.Fatalf("%q would not stay one token of a subject", document.Name())
		} else if err != nil {
			return
		}
		var plain struct {
			ChangeRef string `json:"changeRef"`
		}
		if err := json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &plain); err == nil && plain.ChangeRef != document.Spec.ChangeRef {
			t.Fatalf("JSON has %q, and Refit read %q", plain.ChangeRef, document.Spec.ChangeRef)
		}
		if printed := asJSON(t, []Named{document}); understood(t, printed) != printed {
			t.Fatalf("printed %s\nread as %s", printed, understood(t, printed))
		}
	})
}
