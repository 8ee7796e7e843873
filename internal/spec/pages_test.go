package spec

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

// Each comma counts as a value, even in quotes. So a few objects with many of them make a file
// that is cut into pages, and the same file with another character there is parsed whole.
const (
	filler       = "~"
	fillerLength = 4000
	objectCount  = 220
)

// objects writes each object by a format that takes its number and its filler.
func objects(format, between string) string {
	written := make([]string, objectCount)
	for i := range written {
		written[i] = fmt.Sprintf(format, i, strings.Repeat(filler, fillerLength))
	}
	return strings.Join(written, between)
}

func indented(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

var (
	blockItems = objects("- apiVersion: v1\n  kind: Node\n  metadata:\n    name: n%d\n  text: \"%s\"\n  items:\n  - a\n  script: |+\n    - b\n    # c\n\n", "")
	jsonItems  = objects(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n%d"}, "text": "]}\" # \\%s", "items": [1, 2]}`, ",\n")
	blockList  = "apiVersion: v1\nitems:\n" + blockItems + "kind: List\nmetadata:\n  resourceVersion: \"\"\n"
	jsonList   = "{\n  \"apiVersion\": \"v1\",\n  \"items\": [\n" + indented(jsonItems) + "\n  ],\n  \"kind\": \"List\"\n}\n"
	jsonEvents = objects(`{"type": "ADDED", "object": {"kind": "Node", "metadata": {"name": "n%d"}, "text": "%s"}}`, "\n")
)

var largeFiles = map[string]string{
	"a YAML list":            blockList,
	"with Windows line ends": strings.ReplaceAll(blockList, "\n", "\r\n"),
	"indented, as yq has it": "# saved\n---\napiVersion: v1\nitems: # all\n\n" + indented(blockItems) + "\n# end\nkind: List",
	"after a directive":      "%YAML 1.1\n---\n" + blockList,
	"a YAML array":           blockItems,
	"a list of one kind":     "apiVersion: v1\nitems:\n" + objects("- metadata: {name: n%d}\n  text: '%s'\n", "# next\n") + "kind: NodeList\n",
	"lists as documents":     blockList + "---\n" + blockList,
	"joined YAML lists":      "# saved\n" + blockList + blockList,
	"an object after a list": "kind: List\napiVersion: v1\nitems:\n" + blockItems + "kind: Node\napiVersion: v1\nmetadata: {name: last}\n",
	"lists in a YAML array":  strings.Repeat("- "+strings.TrimSpace(indented(blockList))+"\n", 2),
	"a list in a YAML list":  "apiVersion: v1\nitems:\n- " + strings.TrimSpace(indented(blockList)) + "\n- {kind: Node}\nkind: List\n",
	"joined YAML objects":    objects("apiVersion: v1\nkind: Node\nmetadata: {name: n%d}\ntext: '%s'\n", ""),
	"documents":              objects("kind: Node\nmetadata: {name: n%d}\ntext: '%s'\n", "---\n"),
	"a JSON list":            jsonList,
	"on one line":            strings.ReplaceAll(jsonList, "\n", ""),
	"a JSON array":           "[" + jsonItems + "]",
	"joined JSON lists":      jsonList + jsonList,
	"lists in an array":      "[" + jsonList + "," + jsonList + "]",
	"KYAML": "---\n{\n  apiVersion: \"v1\",\n  items: [" + objects("{\n    # it's [one\n    metadata: {name: \"n%d\"},\n    text: \"%s\",\n  }", ", ") +
		",],\n  kind: \"NodeList\",\n}\n",
	"watch events":             jsonEvents + `{"type": "DELETED", "object": {"kind": "Node", "metadata": {"name": "n7"}}}`,
	"one page of a list":       strings.Replace(blockList, "resourceVersion: \"\"", "continue: more", 1),
	"a list that is cut short": "apiVersion: v1\nitems:\n" + blockItems,
	"a bad item":               strings.Replace(blockList, "name: n200", "name: n200\n    name: again", 1),
}

// describeObjects gives each object with its line, and then each fault.
func describeObjects(t *testing.T, text string) (lines []string) {
	file := File{Name: "f", Data: []byte(text)}
	faults := file.EachObject(func(object *yaml.Node) Faults {
		fields, faults := file.Fields(object)
		if written, is := fields["text"].(string); is {
			fields["text"] = fmt.Sprint(len(written), strings.TrimRight(written, filler+","))
		}
		encoded, err := json.Marshal(fields)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, fmt.Sprintf("%d: %s", object.Line, encoded))
		return faults
	})
	return append(lines, strings.Split(faults.Error(), "\n")...)
}

func TestALargeFileGivesTheSameInPagesAsWhole(t *testing.T) {
	for name, whole := range largeFiles {
		t.Run(name, func(t *testing.T) {
			paged := strings.ReplaceAll(whole, filler, ",")
			want := describeObjects(t, whole)
			if len(pagesOf([]byte(whole))) != 1 || len(pagesOf([]byte(paged))) < 4 || len(want) < objectCount {
				t.Fatalf("the case compares nothing: %.300v", want)
			}
			if diff := cmp.Diff(want, describeObjects(t, paged)); diff != "" {
				t.Errorf("%.3000s", diff)
			}
		})
	}
}

func TestASyntaxFaultInALargeFileHasItsOwnLine(t *testing.T) {
	for name, text := range map[string]string{
		"YAML":             strings.Replace(blockList, "    name: n200", "\tname: @", 1),
		"JSON":             strings.Replace(jsonList, `"n200"`, `@`, 1),
		"a stray line":     strings.Replace(blockList, "    name: n100", "@ warning", 1),
		"after the items":  strings.Replace(blockList, "kind: List", "kind: @", 1),
		"a later document": blockList + "---\nkind: @",
	} {
		faults := File{Name: "f", Data: []byte(strings.ReplaceAll(text, filler, ","))}.EachObject(func(*yaml.Node) Faults { return nil })
		before, _, _ := strings.Cut(text, "@")
		line := 1 + strings.Count(before, "\n")
		if len(faults) != 1 || faults[0].Line != line {
			t.Errorf("%s: want one fault on line %d, got %v", name, line, faults)
		}
	}
}

func TestALargeJSONFileThatIsCutShortSaysSo(t *testing.T) {
	text := strings.ReplaceAll(jsonList[:len(jsonList)-2000], filler, ",")
	if faults := refused(t, text); !strings.Contains(faults.Error(), "cut short") {
		t.Errorf("got %.300v", faults)
	}
}

func TestFaultsBetweenTheDocumentsOfALargeFileAreFound(t *testing.T) {
	rollouts := objects("---\n{apiVersion: refit.dev/v1, kind: Rollout, metadata: {name: r%d, annotations: {a: '%s'}},\n"+
		" spec: {all: true, target: {version: 1.33.4}, dependsOn: [first]}}\n", "")
	text := strings.ReplaceAll(rollouts, filler, ",")
	if set, err := Parse(File{"f.yaml", []byte(text)}); err != nil || len(set.Rollouts) != objectCount {
		t.Fatalf("read %d rollouts: %v", len(set.Rollouts), err)
	}
	for last, want := range map[string]string{
		"r3":    `f.yaml:659: metadata.name: Rollout "r3" is already defined at f.yaml:11`,
		"first": "f.yaml:660: spec.dependsOn: forms a cycle: first -> first",
	} {
		if got := refused(t, strings.Replace(text, "r219", last, 1)).Error(); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestValuesThatAreLeftOutCountTowardsTheLimit(t *testing.T) {
	if faults := refused(t, "{"+strings.Repeat("a,", 251_000)+"a}"); !strings.Contains(faults.Error(), "limit of 500,000") {
		t.Errorf("got %.300v", faults)
	}
}
