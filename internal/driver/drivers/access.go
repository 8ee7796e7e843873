package drivers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// maxNamespacesChecked bounds the access reviews on a hub that has a namespace for each cluster.
const maxNamespacesChecked = 5

// Denials describes what a source's user may not do on its hub. The key is the
// OnlyFor of the rules that are denied, so the empty key is what every run needs.
func (o Opener) Denials(ctx context.Context, source spec.Source, clusters []fleet.Cluster) (map[string]string, error) {
	registration, err := lookup(source.Driver)
	if err != nil {
		return nil, err
	}
	client, err := o.connect(source.Context)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	needed := map[string][]kube.Permission{}
	for _, rule := range registration.Rules {
		resources, err := resourcesOf(ctx, client, rule)
		if err != nil {
			return nil, err
		}
		permissions := permissionsOf(rule, resources, namespacesOf(rule.Scope, source, clusters))
		needed[rule.OnlyFor] = append(needed[rule.OnlyFor], permissions...)
	}
	denials := map[string]string{}
	for purpose, permissions := range needed {
		denied, err := client.DeniedPermissions(ctx, permissions)
		if err != nil {
			return nil, fmt.Errorf("ask the hub: %w", err)
		}
		if denied != "" {
			denials[purpose] = denied
		}
	}
	return denials, nil
}

// resourcesOf lists a rule's resources, and asks the hub what * stands for.
func resourcesOf(ctx context.Context, client *kube.Client, rule driver.Rule) ([]string, error) {
	suffix, isPattern := strings.CutPrefix(rule.Resources, "*")
	if !isPattern {
		return strings.Fields(rule.Resources), nil
	}
	kinds, err := client.Discover(ctx, rule.Group)
	if err != nil {
		return nil, err
	}
	var resources []string
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		if resource := kinds[kind].Resource; strings.HasSuffix(resource, suffix) {
			resources = append(resources, resource)
		}
	}
	return resources, nil
}

func permissionsOf(rule driver.Rule, resources, namespaces []string) []kube.Permission {
	var permissions []kube.Permission
	for _, namespace := range namespaces {
		for _, entry := range resources {
			plural, name, _ := strings.Cut(entry, "/")
			resource := kube.NewResource(rule.Group, "", plural, "")
			for verb := range strings.FieldsSeq(rule.Verbs) {
				permissions = append(permissions, kube.Permission{Verb: verb, Resource: resource, Namespace: namespace, Name: name})
			}
		}
	}
	return permissions
}

// namespacesOf lists the namespaces in which to check a rule. The empty name is the whole hub.
func namespacesOf(scope driver.Scope, source spec.Source, clusters []fleet.Cluster) []string {
	switch {
	case scope == driver.ClusterNamespaces:
		var namespaces []string
		for _, cluster := range clusters {
			if len(namespaces) < maxNamespacesChecked && !slices.Contains(namespaces, cluster.Namespace) {
				namespaces = append(namespaces, cluster.Namespace)
			}
		}
		return namespaces
	case scope == driver.SourceNamespaces && len(source.Namespaces) > 0:
		return source.Namespaces
	default:
		return []string{""}
	}
}
