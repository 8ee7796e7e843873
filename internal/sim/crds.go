package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/refit-fleet/refit/internal/kube"
)

var definitions = kube.NewResource("apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition")

// kind is a resource that the simulator needs served.
type kind struct {
	kube.Resource
	clusterScoped bool
}

// minimal is a definition that accepts any fields.
func (k kind) minimal() *kube.Object {
	scope := "Namespaced"
	if k.clusterScoped {
		scope = "Cluster"
	}
	definition := definitions.New("", k.GroupResource().String(), fields{"spec": fields{
		"group": k.Group, "scope": scope,
		"names": fields{"kind": k.Kind, "plural": k.Resource.Resource, "singular": strings.ToLower(k.Kind)},
		"versions": list{fields{"name": k.Version, "served": true, "storage": true, "subresources": fields{"status": fields{}},
			"schema": fields{"openAPIV3Schema": fields{"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}},
	}})
	// The API server asks this of any group under k8s.io.
	definition.SetAnnotations(map[string]string{"api-approved.kubernetes.io": "unapproved, simulated"})
	return definition
}

// install serves kinds: by the definitions in the given folders where those have
// one, and otherwise by a minimal one.
func (s *Server) install(ctx context.Context, kinds []kind, folders ...string) error {
	given := map[string]*kube.Object{}
	for _, folder := range folders {
		if err := readDefinitions(folder, given); err != nil {
			return err
		}
	}
	for _, k := range kinds {
		definition := given[k.GroupResource().String()]
		if definition == nil {
			definition = k.minimal()
		}
		if _, err := s.create(ctx, definitions, definition); err != nil {
			return err
		}
	}
	for _, k := range kinds {
		if err := wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			_, err := s.Client.List(ctx, k.Resource, kube.Query{})
			return err == nil, nil
		}); err != nil {
			return fmt.Errorf("wait for %s to be served: %w", k.GroupResource(), err)
		}
	}
	return nil
}

func readDefinitions(folder string, into map[string]*kube.Object) error {
	paths, err := filepath.Glob(filepath.Join(folder, "*.yaml"))
	if err != nil || len(paths) == 0 {
		return errors.Join(fmt.Errorf("%s holds no CRD", folder), err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		for stream := yaml.NewYAMLOrJSONDecoder(strings.NewReader(string(text)), 4096); ; {
			definition := &kube.Object{}
			if err := stream.Decode(&definition.Object); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			into[definition.GetName()] = definition
		}
	}
	return nil
}
