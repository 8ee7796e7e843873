package main

import (
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/testenv"
)

// grantsOf names the roles of the chart that allow a verb on a resource, with some values set.
func grantsOf(t *testing.T, values, verb, resource string) (granted []string) {
	t.Helper()
	rendered, err := exec.CommandContext(t.Context(), "helm", "template", testenv.Path(chart), "--set", values).Output()
	testenv.Must(t, err)
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(string(rendered)))
	for {
		var object map[string]any
		err := documents.Decode(&object)
		if errors.Is(err, io.EOF) {
			break
		}
		testenv.Must(t, err)
		for _, rule := range kube.Items(object, "rules") {
			if slices.Contains(kube.Field[[]any](rule, "resources"), any(resource)) && slices.Contains(kube.Field[[]any](rule, "verbs"), any(verb)) {
				granted = append(granted, kube.Text(object, "kind")+" "+kube.Text(object, "metadata", "namespace"))
			}
		}
	}
	return granted
}

// Whoever may patch an App can install any chart, so that right must not cover the whole hub.
func TestTheChartLetsAWorkerPatchAppsOnlyInTheListedNamespaces(t *testing.T) {
	t.Parallel()
	testenv.Equal(t, grantsOf(t, "workers.hub.driver=giantswarm,workers.hub.secretNamespaces={org-a}", "patch", "apps"), []string{"Role org-a"})
}

// Whoever may delete any infrastructure object can delete a cluster's machines and its network.
func TestTheChartLetsAWorkerCreateAndDeleteOnlyTemplates(t *testing.T) {
	t.Parallel()
	const values = "workers.hub.driver=capi,workers.hub.templateResources={ownmachinetemplates}"
	for _, verb := range []string{"create", "delete"} {
		testenv.Equal(t, grantsOf(t, values, verb, "*"), nil)
		testenv.Equal(t, grantsOf(t, values, verb, "awsmachinetemplates"), []string{"ClusterRole "})
		testenv.Equal(t, grantsOf(t, values, verb, "ownmachinetemplates"), []string{"ClusterRole "})
	}
}
