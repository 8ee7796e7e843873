package runner

import (
	"errors"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestABadQueryExpressionOrEndpointIsRefusedWithItsPlace(t *testing.T) {
	r := withEndpoints(t, `{name: m, url: "https://m.example"}, {name: repo, url: "file:///srv/repo"}`)
	query := func(text string) string { return `prometheus: {endpoint: m, max: 1, query: '` + text + `'}` }
	expression := func(text string) string { return `objects: {apiVersion: v1, kind: Pod, cel: '` + text + `'}` }
	for fields, want := range map[string]string{
		query(`sum(rate(errors[5m])`):                                    "prometheus.query: is not valid PromQL: unclosed left parenthesis",
		query(`rate(errors)`):                                            "prometheus.query: is not valid PromQL: 1:6: parse error: expected type range vector",
		query(`errors[5m]`):                                              "prometheus.query: gives a range vector",
		query(`errors{a="${cluster}"}`):                                  "prometheus.query: has ${cluster}, which is not a variable",
		query(`errors{a="${labels.}"}`):                                  "prometheus.query: has ${labels.}, which is not a variable",
		query(`errors{a="$name"}`):                                       `prometheus.query: has "$name", which looks like a variable`,
		query(`errors{a=~"{{ .name }}"}`):                                `prometheus.query: has "{{ .name }}", which looks like a variable`,
		query(`errors{a="${name"}`):                                      "prometheus.query: has a variable with no closing brace",
		query(`errors > ${labels.limit}`):                                "prometheus.query: has a variable outside quotes",
		query(`errors{a=${name}}`):                                       "prometheus.query: has a variable outside quotes",
		query(`{"${name}"}`):                                             `prometheus.query: has ${name} in "${name}": a variable can stand only for the value`,
		query(`errors{a=~"[${name}]"}`):                                  `prometheus.query: has ${name} in "[${name}]": the regular expression`,
		query("errors{a=~`\\${name}`}"):                                  "prometheus.query: has ${name} in `\\${name}`: the regular expression",
		query(`label_replace(up, "a", "$1${name}", "b", "")`):            `prometheus.query: has ${name} in "$1${name}": write the group`,
		`prometheus: {endpoint: m, empty: true, query: "1"}`:             "prometheus.query: gives a scalar",
		`prometheus: {endpoint: m, empty: true, query: a, alive: "b +"}`: "prometheus.alive: is not valid PromQL",
		`prometheus: {endpoint: n, max: 1, query: a}`:                    `prometheus.endpoint: the --endpoints file has no endpoint "n"; it has: [m, repo]`,
		`http: {endpoint: repo}`:                                         "http.endpoint: endpoint repo: its URL is not http or https",
		`http: {endpoint: m, path: /../admin}`:                           "http.path: must stay under",
		expression(`self.status.ready >`):                                "objects.cel: is not valid CEL: 1:20: Syntax error",
		expression(`object.ready`):                                       "objects.cel: is not valid CEL: 1:1: undeclared reference to 'object'",
		expression(`size(self.spec)`):                                    "objects.cel: must be true or false, but its type is int",
		expression(`self.kind.matches("(")`):                             "objects.cel: is not valid CEL",
	} {
		t.Run(want, func(t *testing.T) {
			faults, warnings := r.Validate(spec.Set{Checks: parseChecks(t, "c {"+fields+"}")})
			testenv.Contains(t, faults.Error(), "checks.yaml:4: spec."+want)
			testenv.Equal(t, []int{len(faults), len(warnings)}, []int{1, 0})
		})
	}
}

func TestWithNoEndpointsFileANameIsOnlyWarnedOf(t *testing.T) {
	faults, warnings := Runner{}.Validate(spec.Set{Checks: parseChecks(t, `a {http: {endpoint: e, path: /may-upgrade}}`, `b {builtin: [drain]}`)})
	testenv.Must(t, faults.Err())
	testenv.Equal(t, warnings.Error(), "checks.yaml:4: spec.http.endpoint: was not verified, because this process has no --endpoints file")
}

func TestEachDocumentIsJudgedOnceHoweverLargeItsFile(t *testing.T) {
	good := testenv.Documents(`Check a {http: {endpoint: e}}`)
	bad := testenv.Documents(`Check b {objects: {apiVersion: v1, kind: Pod, cel: ">"}}`)
	for name, padding := range map[string]string{"small": "", "large": strings.Repeat("\n---\n#"+strings.Repeat(",", 300_000), 2)} {
		t.Run(name, func(t *testing.T) {
			file := spec.File{Name: "good.yaml", Data: []byte(good + padding)}
			testenv.Equal(t, spec.AreLarge([]spec.File{file}), name == "large")
			set, unverified, err := Runner{}.Parse(file)
			testenv.Must(t, err)
			testenv.Equal(t, []int{len(set.Checks), len(unverified)}, []int{1, 1})

			_, _, err = Runner{}.Parse(file, spec.File{Name: "bad.yaml", Data: []byte(bad)})
			faults, _ := errors.AsType[spec.Faults](err)
			testenv.Equal(t, len(faults), 1)
			testenv.Contains(t, faults.Error(), "spec.objects.cel: is not valid CEL")
		})
	}
}
