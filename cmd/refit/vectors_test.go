package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// vector is a question with the answer that a rule requires.
type vector struct {
	ID     string
	Inputs []string
	Query  struct {
		Op, From, Provider, Platform, ControlPlane, To string
		NodeSelector                                   map[string]string
		Conditions                                     []string
	}
	Want      json.RawMessage
	WantError bool
}

// inProcess runs a command line that needs no server, without the cost of a process.
func inProcess(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errs bytes.Buffer
	a := &app{stdin: strings.NewReader(""), stdout: &out, stderr: &errs}
	status = a.execute(t.Context(), append(args, "--state-dir", filepath.Join(os.DevNull, "none")))
	return status, out.String(), errs.String()
}

func (v vector) commandLine(dir string) []string {
	q, input := v.Query, "-f"
	args := map[string][]string{
		"default":        {"versions", "default"},
		"versions":       {"versions", "list"},
		"updates":        {"versions", "updates", q.From},
		"kubeoneUpdates": {"versions", "updates", q.From, "--ignore-incompatibilities"},
		"automatic":      {"versions", "automatic", q.From},
		"automaticNode":  {"versions", "automatic", q.From, "--control-plane", q.ControlPlane},
		"drift":          {"drift"},
	}[q.Op]
	if q.Op == "drift" {
		input = "--objects"
	}
	for flag, values := range map[string][]string{"--provider": {q.Provider}, "--platform": {q.Platform}, "--condition": q.Conditions,
		"--release": {q.To}, "--node-selector": {labels.Set(q.NodeSelector).String()}} {
		for _, value := range values {
			if value != "" {
				args = append(args, flag, value)
			}
		}
	}
	for _, file := range v.Inputs {
		args = append(args, input, filepath.Join(dir, file))
	}
	return append(args, "-o", "json")
}

func (v vector) check(t *testing.T, dir string) {
	status, stdout, stderr := inProcess(t, v.commandLine(dir)...)
	if (status != 0) != v.WantError {
		t.Fatalf("exit status %d\n%s%s", status, stdout, stderr)
	} else if v.WantError {
		return
	}
	if v.Query.Op != "drift" {
		var got, want []string
		if v.Want[0] == '"' {
			v.Want = []byte("[" + string(v.Want) + "]")
		}
		testenv.Must(t, errors.Join(json.Unmarshal([]byte(stdout), &got), json.Unmarshal(v.Want, &want)))
		testenv.Equal(t, got != nil, true)
		testenv.Equal(t, got, want)
		return
	}
	var rows []struct {
		Drifted bool
		Parts   []fleet.Part
	}
	var want struct {
		Machines, Nodes map[string]bool
		OutOfDate       bool
	}
	testenv.Must(t, errors.Join(json.Unmarshal([]byte(stdout), &rows), json.Unmarshal(v.Want, &want)))
	got := map[string]bool{}
	for _, part := range rows[0].Parts {
		if strings.HasPrefix(part.Owner, "RKE2ControlPlane/") || part.Kind == "Node" {
			got[part.Name] = part.Drifted
			testenv.Equal(t, len(part.Reasons) > 0, part.Drifted)
		}
	}
	if v.Query.To != "" {
		want.Machines = want.Nodes
		testenv.Equal(t, rows[0].Drifted, want.OutOfDate)
	}
	testenv.Equal(t, got, want.Machines)
}

func TestDecisionVectors(t *testing.T) {
	t.Parallel()
	suites := []string{"testdata"}
	if upstream := os.Getenv("REFIT_TEST_VECTORS"); upstream != "" {
		for _, suite := range []string{"kkp", "aks", "rke2", "releases"} {
			suites = append(suites, filepath.Join(upstream, suite))
		}
	}
	for _, dir := range suites {
		for line := range bytes.Lines(must(os.ReadFile(filepath.Join(dir, "cases.jsonl")))) {
			var v vector
			testenv.Must(t, json.Unmarshal(line, &v))
			t.Run(v.ID, func(t *testing.T) { v.check(t, dir) })
		}
	}
}

func TestDriftShowsBothValuesAndHidesWhatMayBeSecret(t *testing.T) {
	_, stdout, _ := inProcess(t, "drift", "--objects", "testdata/rke2.yaml", "-o", "json")
	for _, want := range []string{`server config cni is \"canal\", wanted \"cilium\"`, "version is v1.32.9+rke2r1, wanted v1.33.4+rke2r1",
		"template is DevMachineTemplate.infrastructure.cluster.x-k8s.io/small, wanted DevMachineTemplate.infrastructure.cluster.x-k8s.io/large",
		"bootstrap config files is 46 bytes with digest"} {
		if !strings.Contains(stdout, want) || strings.Contains(stdout, "hunter2") {
			t.Errorf("want %s in:\n%s", want, stdout)
		}
	}
}

func TestNodesWithNoClusterCountAsOne(t *testing.T) {
	for selector, want := range map[string]string{"pool": "1.32.9-eks-113cf36  true", "pool=new": "1.33.4-eks-99d6cc0  false"} {
		_, stdout, stderr := inProcess(t, "drift", "--objects", "testdata/nodes.yaml", "--to", "1.33.4", "--node-selector", selector)
		if !strings.Contains(stdout, "objects/nodes  "+want) {
			t.Errorf("got %s%s", stdout, stderr)
		}
	}
}

func TestVersionsPathNamesTheRuleThatBlocksIt(t *testing.T) {
	for args, want := range map[string]string{
		"1.31.2 1.33": "VERSION\n1.32.8\n1.33.4\n",
		"1.31.2 1.33.4 --provider vsphere --condition inTreeProvider": `1.32.8 is ruled out by the incompatibility {provider: vsphere, version: "1.32.*"`,
		"1.33.4 1.32.8": "never goes backwards",
	} {
		_, stdout, stderr := inProcess(t, append([]string{"versions", "path", "-f", "testdata/kubermatic.yaml"}, strings.Fields(args)...)...)
		if !strings.Contains(stdout+stderr, want) {
			t.Errorf("%s: got %s%s", args, stdout, stderr)
		}
	}
}

func TestAKubeconfigAloneSaysWhatIsOutOfDate(t *testing.T) {
	t.Parallel()
	clusters := testenv.NewWorkloads(t, sim.Middle, sim.Workload{Name: "new", Version: "v1.33.4", Pools: []string{""}},
		sim.Workload{Name: "old", ControlPlane: sim.RKE2, Version: "v1.31.9+rke2r1"}, sim.Workload{Name: "near", Version: "v1.32.9"})
	s := newShell(t, "KUBECONFIG="+testenv.Kubeconfig(t, clusters.Hub, "capi"))
	lines := func(text string) []string { return strings.Split(clusters.Expand(text), "; ") }
	testenv.Equal(t, s.rows(0, "cluster version", "get", "clusters"), lines("hub/$F/near 1.32.9; hub/$F/new 1.33.4; hub/$F/old 1.31.9+rke2r1"))
	testenv.Equal(t, s.rows(0, "drifted error", "drift", "--to", "1.33.4"), lines("true null; false null; true null"))
	testenv.Equal(t, s.rows(0, "action steps", "plan", "--all", "-f", testenv.Path("cmd/refit/testdata/catalog.yaml"), "--to", "1.33"),
		lines("upgrade [ control plane to 1.33.4 ]; current []; upgrade [ control plane to 1.32.9+rke2r2, control plane to 1.33.4+rke2r1 ]"))
	clusters.Change("new", func(w *sim.Workload) { w.Frozen = true })
	clusters.Patch("MachineDeployment", "new-md-0", `{"spec": {"template": {"spec": {"infrastructureRef": {"name": "bigger"}}}}}`)
	s.says(0, "/new-md-0, wanted DevMachineTemplate.infrastructure.cluster.x-k8s.io/bigger", "drift")
	testenv.Equal(t, len(must(os.ReadDir(s.state))), 0)
	testenv.Equal(t, s.rows(0, "state upgraded", "run", "near", "--to", "1.33.4"), []string{"succeeded 1"})
}
