package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

const header = "apiVersion: refit.dev/v1\nkind: Rollout\nmetadata: {name: r}\nspec:\n"

const cleanRollout = header + `  selectors: ["env=prod"]
  target: {policies: [ns/p]}
  strategy: {maxConcurrency: "10%", stepTimeout: 2d}
  actions: {after: {addLabels: {version: 1.30, ok: no}}}
  dependsOn: [first]
`

func understood(t *testing.T, text string) string {
	t.Helper()
	set, err := Parse(File{"f.yaml", []byte(text)})
	if err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(set.All())
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func refused(t *testing.T, text string) Faults {
	t.Helper()
	set, err := Parse(File{"f.yaml", []byte(text)})
	faults, invalid := errors.AsType[Faults](err)
	if !invalid || len(set.All()) > 0 {
		t.Fatalf("got %v and %d documents", err, len(set.All()))
	}
	return faults
}

func TestDefaultsAreFilledInAndValuesStayAsWritten(t *testing.T) {
	want := `[{"apiVersion":"refit.dev/v1","kind":"Rollout","metadata":{"name":"r"},"spec":{"selectors":["env=prod"],` +
		`"target":{"policies":["ns/p"],"enforce":"Copy"},` +
		`"strategy":{"maxConcurrency":"10%","mode":"Batch","maxFailures":0,"stepTimeout":"2d","readyTimeout":"10m"},` +
		`"actions":{"after":{"addLabels":{"ok":"no","version":"1.30"}},"deleteObjects":true},` +
		`"dependsOn":[{"name":"first","accept":"succeeded"}],"paused":false}}]`
	if difference := cmp.Diff(want, understood(t, cleanRollout)); difference != "" {
		t.Fatal(difference)
	}
}

func TestFilesAsPeopleSaveThemReadAsCleanOnes(t *testing.T) {
	want := understood(t, cleanRollout)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(cleanRollout)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(cleanRollout, "\n", "\r\n"),
		"BOM":             "\ufeff" + cleanRollout,
		"UTF-16":          string(wide),
		"joined files":    "# nothing\n---\n\ufeff" + cleanRollout + "---\n",
		"its own output":  want,
		"a List":          `{"apiVersion": "v1", "kind": "List", "items": ` + want + `}`,
		"object selector": strings.Replace(cleanRollout, `"env=prod"`, "{matchLabels: {env: prod}}", 1),
		"merge key":       strings.Replace(cleanRollout, `stepTimeout: 2d`, `<<: {stepTimeout: 48h, maxConcurrency: 3}`, 1),
		"saved object":    strings.Replace(cleanRollout, "{name: r}", "{name: r, uid: x, generation: 3}\nstatus: {any: thing}", 1),
	} {
		if got := understood(t, text); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestEveryFaultIsNamedWithItsPlaceAtOnce(t *testing.T) {
	faults := refused(t, header+`  selectors: [""]
  target: {policies: [ns/p, ns/p], enforce: copy}
  strategy:
    maxConcurency: 2
    maxFailures: 1.5
    stepTimeout: 10
  actions:
    before: {addLabels: {refit.dev/step: x, a: "b c"}}
  paused: maybe
  paused: true
  clusters: edge-1
`)
	want := []string{
		"5 spec.selectors[0] would match every cluster",
		"6 spec.target.policies[1] listed twice",
		"6 spec.target.enforce allowed: Copy, Override",
		"8 spec.strategy.maxConcurency allowed here: canaries, canarySoak, maxConcurrency",
		"9 spec.strategy.maxFailures whole number",
		"10 spec.strategy.stepTimeout 90s, 45m",
		"12 spec.actions.before.addLabels.a not a label value",
		"12 spec.actions.before.addLabels.refit.dev/step Refit's own",
		"14 spec.paused given twice, first on line 13",
		"15 spec.clusters must be a list",
	}
	if len(faults) != len(want) {
		t.Fatalf("got:\n%v", faults)
	}
	for i, fault := range faults {
		place := fmt.Sprintf("%d %s ", fault.Line, fault.Field)
		if rest, placed := strings.CutPrefix(want[i], place); !placed || !strings.Contains(fault.Message, rest) || fault.File != "f.yaml" {
			t.Errorf("got %v, want %s", fault, want[i])
		}
	}
}

func TestBadDocumentsAreRefused(t *testing.T) {
	const target = "  target: {policies: [p]}\n"
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for text, want := range map[string]string{
		header + target:                                        "f.yaml:4: spec: selects no cluster",
		header + target + "  selectors: [{}]":                  "would match every cluster",
		header + target + "  selectors:\n  -\n":                "spec.selectors[0]: is empty",
		header + target + "  all: true\n  selectors: [a=b]":    "spec.all: would take every cluster",
		header + target + "  selectors: [env=prod,region=eu]":  `write "env=prod,region=eu" in quotes`,
		header + "  all: true":                                 "spec.target: must name",
		header + target + "  all: true\n  dependsOn: [r]":      "forms a cycle: r -> r",
		cleanRollout + "---\n" + cleanRollout:                  `f.yaml:13: metadata.name: Rollout "r" is already defined at f.yaml:3`,
		strings.Replace(cleanRollout, `"10%"`, "0", 1):         "must be at least 1",
		strings.Replace(cleanRollout, "v1", "v2", 1):           "allowed: refit.dev/v1",
		strings.Replace(cleanRollout, "Rollout", "Rolout", 1):  `f.yaml:2: kind: "Rolout" is not allowed`,
		strings.Replace(cleanRollout, "name: r", "name: R", 1): "not a DNS label",
		header + "\tall: true":                                 "f.yaml:5: not valid YAML",
		header + "  target: {release: 1.0}\n  all: true":       "spec.target.release: \"1.0\" is not a release",
		bomb:                               "aliases expand",
		"a: &a [*a]":                       "aliases expand",
		strings.Repeat("x", MaxFileSize+1): "64 MiB",
	} {
		if got := refused(t, text).Error(); !strings.Contains(got, want) {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestActionsAddThenDeleteThenRemove(t *testing.T) {
	edits := Edits{AddLabels: map[string]string{"new": "1", "same": "1", "brief": "1"},
		DeleteLabels: map[string]string{"brief": "1", "matching": "1", "other": "1"}, RemoveLabels: []string{"any", "absent"}}
	got := edits.LabelChanges(map[string]string{"same": "1", "matching": "1", "other": "2", "any": "3", "theirs": "4"})
	if difference := cmp.Diff(Changes{"new": new("1"), "matching": nil, "any": nil}, got); difference != "" {
		t.Fatal(difference)
	}
}

func TestJSONIsReadAsOtherLanguagesWriteIt(t *testing.T) {
	got, err := ParseRequest([]byte(`{"id": "r", "clusters": ["hub\/a"], "target": {"version": "1.33.4"}, "changeRef": "\ud83d\ude80 a\\/b"}`))
	if err != nil || got.Spec.Clusters[0] != "hub/a" || got.Spec.ChangeRef != `🚀 a\/b` {
		t.Fatalf("got %+v, %v", got.Spec, err)
	}
}

func TestACycleThroughStoredRolloutsIsNamedOnceAtAGivenOne(t *testing.T) {
	waiting := func(name string, needs ...string) Document[Rollout] {
		rollout := NewDocument(KindRollout, name, Rollout{})
		for _, need := range needs {
			rollout.Spec.DependsOn = append(rollout.Spec.DependsOn, Dependency{Name: need})
		}
		return rollout
	}
	stored := []Document[Rollout]{waiting("s", "b"), waiting("b"), waiting("c", "a")}
	given := []Document[Rollout]{waiting("a", "c", "s"), waiting("b", "s"), waiting("c")}
	if got, want := DependencyCycles(given, stored).Error(), "spec.dependsOn: forms a cycle: b -> s -> b"; got != want {
		t.Errorf("got %s", got)
	}
}
