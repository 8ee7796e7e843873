package kube

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
)

func TestInsideAPodAKubeconfigWithACurrentContextComesFirst(t *testing.T) {
	inPod := func() (*rest.Config, error) { return &rest.Config{Host: "https://pod.example"}, nil }
	const contexts = `apiVersion: v1, kind: Config, contexts: [{name: hub, context: {cluster: hub}}], clusters: [{name: hub, cluster: {server: "https://hub.example"}}]`
	for text, want := range map[string]string{
		"{current-context: hub, " + contexts + "}": "https://hub.example",
		"{" + contexts + "}":                       "https://pod.example",
		"":                                         "https://pod.example",
	} {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv("KUBECONFIG", path)
		if config, err := (Kubeconfig{}).config("", inPod); err != nil || config.Host != want {
			t.Errorf("with %q got %v, %v; want %s", text, config, err, want)
		}
	}
}
