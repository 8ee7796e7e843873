package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
)

// Discover lists the kinds of an API group, each at the newest version that
// serves it. A group that is not served has none.
func (c *Client) Discover(ctx context.Context, group string) (map[string]Resource, error) {
	kinds := map[string]Resource{}
	var served metav1.APIGroup
	if err := receive(ctx, c.raw.Get().AbsPath("/apis", group), &served); Missing(err) {
		return kinds, nil
	} else if err != nil {
		return nil, fmt.Errorf("discover %s: %w", group, err)
	}
	slices.SortFunc(served.Versions, func(a, b metav1.GroupVersionForDiscovery) int {
		return version.CompareKubeAwareVersionStrings(a.Version, b.Version)
	})
	for _, at := range served.Versions {
		var list metav1.APIResourceList
		if err := receive(ctx, c.raw.Get().AbsPath("/apis", at.GroupVersion), &list); err != nil {
			return nil, fmt.Errorf("discover %s: %w", at.GroupVersion, err)
		}
		for _, resource := range list.APIResources {
			if !strings.Contains(resource.Name, "/") {
				kinds[resource.Kind] = NewResource(group, at.Version, resource.Name, resource.Kind)
			}
		}
	}
	return kinds, nil
}
