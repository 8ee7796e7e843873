package ocm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/names"
	"github.com/refit-fleet/refit/internal/spec"
)

// hubTemplate matches the text of one hub template.
var hubTemplate = regexp.MustCompile(`(?s){{hub.*?hub}}`)

// Preflight implements driver.Surveyor.
func (d *policyDriver) Preflight(ctx context.Context, request driver.Request, findings []fleet.Finding) error {
	faults, err := d.policyFaults(ctx, request, findings)
	if err != nil {
		return err
	}
	needed := kube.Permissions(managedClusters, "", "patch")
	enforcedIn := clustersByPolicyNamespace(findings)
	for _, namespace := range slices.Sorted(maps.Keys(enforcedIn)) {
		needed = append(needed, namespacePermissions(namespace, request.Target)...)
		if err := d.checkSets(ctx, namespace, enforcedIn[namespace]); driver.Refused(err) {
			faults = append(faults, err)
		} else if err != nil {
			return err
		}
	}
	denied, err := d.DeniedPermissions(ctx, needed)
	if err != nil {
		return err
	}
	if denied != "" {
		faults = append(faults, errors.New(denied))
	}
	if len(faults) > 0 {
		return driver.Refusef("%w", errors.Join(faults...))
	}
	return nil
}

func namespacePermissions(namespace string, target spec.Target) []kube.Permission {
	needed := slices.Concat(
		kube.Permissions(placements, namespace, "get", "create", "delete"),
		kube.Permissions(placementBindings, namespace, "get", "create", "delete"),
		kube.Permissions(policies, namespace, "get"))
	if target.Enforce == spec.EnforceCopy {
		needed = append(needed, kube.Permissions(policies, namespace, "create", "delete")...)
	}
	return needed
}

// clustersByPolicyNamespace lists the clusters that may need a Placement in each namespace.
func clustersByPolicyNamespace(findings []fleet.Finding) map[string][]fleet.Cluster {
	byNamespace := map[string][]fleet.Cluster{}
	for _, found := range findings {
		counted := map[string]bool{}
		for _, policy := range found.Goal.Policies {
			if namespace := parsePolicyRef(policy).namespace; !found.AtGoal() && !counted[namespace] {
				counted[namespace] = true
				byNamespace[namespace] = append(byNamespace[namespace], found.Cluster)
			}
		}
	}
	return byNamespace
}

// policyFaults checks each list of policies that some cluster has, and gives each fault once.
func (d *policyDriver) policyFaults(ctx context.Context, request driver.Request, findings []fleet.Finding) (faults []error, err error) {
	checked := map[string]bool{}
	for _, found := range findings {
		list := strings.Join(found.Goal.Policies, " ")
		if checked[list] {
			continue
		}
		checked[list] = true
		more, err := d.listFaults(ctx, request.Target, found.Goal.Policies)
		if err != nil {
			return nil, err
		}
		faults = append(faults, more...)
	}
	unplacing, err := d.unplacingFault(ctx, request, findings)
	return distinct(append(faults, unplacing...)), err
}

func distinct(faults []error) (kept []error) {
	for _, fault := range faults {
		if fault != nil && !slices.ContainsFunc(kept, func(other error) bool { return other.Error() == fault.Error() }) {
			kept = append(kept, fault)
		}
	}
	return kept
}

// listFaults has a nil for each check that passed.
func (d *policyDriver) listFaults(ctx context.Context, target spec.Target, list []string) (faults []error, err error) {
	roots := make([]rootPolicy, len(list))
	for i, name := range list {
		roots[i], err = d.root(ctx, parsePolicyRef(name), rootMaxAge)
		if err != nil {
			return nil, err
		}
	}
	for i, root := range roots {
		faults = append(faults, policyFault(root, target))
		if root.object == nil {
			continue
		}
		needs, err := d.expandSets(ctx, dependencies(root))
		if err != nil {
			return nil, err
		}
		faults = append(faults, orderFault(root, needs, roots[i+1:]))
	}
	return faults, nil
}

// policyFault is why a policy cannot be enforced.
func policyFault(root rootPolicy, target spec.Target) error {
	switch {
	case root.object == nil:
		return fmt.Errorf("policy %s no longer exists", root)
	case isEnforced(root.object):
		return fmt.Errorf("policy %s is already enforced everywhere that it is placed: set its remediationAction to inform", root)
	case target.Enforce == spec.EnforceCopy:
		return copyFault(root)
	}
	return nil
}

// copyFault is why a copy of a policy would not do what the policy does.
func copyFault(root rootPolicy) error {
	for _, definition := range definitions(root.object) {
		if !strings.HasPrefix(kube.Text(definition, "apiVersion"), PolicyGroup+"/") {
			return fmt.Errorf("policy %s holds a %s, which a copy cannot rename: use enforce: Override", root, kube.Text(definition, "kind"))
		}
	}
	for _, template := range hubTemplate.FindAllString(asJSON(definitions(root.object)), -1) {
		// A copy has the policy's namespace, but not its name, labels or annotations.
		if strings.Contains(strings.ReplaceAll(template, ".PolicyMetadata.namespace", ""), "PolicyMetadata") {
			return fmt.Errorf("policy %s has a hub template that reads .PolicyMetadata, which would give a copy other values: use enforce: Override", root)
		}
	}
	if len(runObject(fleet.Owner{}, root.policyRef).replicaName()) > names.MaxLabel {
		return fmt.Errorf("namespace %s leaves no room for the name of a copy: use enforce: Override", root.namespace)
	}
	return nil
}

// unplacingFault names the first policy that the before actions would take off a cluster. Its step
// could never finish, and a cluster that had begun to enforce it would prune.
func (d *policyDriver) unplacingFault(ctx context.Context, request driver.Request, findings []fleet.Finding) (faults []error, err error) {
	since := time.Now()
	for _, found := range findings {
		before := request.Actions.Before
		if found.AtGoal() {
			before = request.Actions.BeforeWithoutStep(request.Target)
		}
		if len(before.LabelChanges(found.Cluster.Labels)) == 0 {
			continue
		}
		edited := editedLabels(found.Cluster.Labels, before)
		for _, name := range found.Goal.Policies {
			policy := parsePolicyRef(name)
			bindings, err := d.bindings(ctx, policy.namespace, since)
			if err != nil {
				return nil, err
			}
			if len(placedBy(bindings, policy, found.Cluster.Labels)) > 0 && len(placedBy(bindings, policy, edited)) == 0 {
				return []error{fmt.Errorf("the before actions would take policy %s off %s: change that label in the after actions", policy, found.Cluster.Name)}, nil
			}
		}
	}
	return nil, nil
}

func editedLabels(current map[string]string, edits spec.Edits) map[string]string {
	edited := maps.Collect(maps.All(current))
	for key, value := range edits.LabelChanges(current) {
		if value == nil {
			delete(edited, key)
		} else {
			edited[key] = *value
		}
	}
	return edited
}
