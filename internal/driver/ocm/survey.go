package ocm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/names"
	"github.com/refit-fleet/refit/internal/spec"
)

const parallelLists = 4

// Survey implements driver.Surveyor.
func (d *policyDriver) Survey(ctx context.Context, request driver.Request) ([]fleet.Finding, error) {
	candidates, err := d.refresh(ctx, request.Target)
	if err != nil {
		return nil, explainUnserved(err)
	}
	selected := slices.DeleteFunc(d.clusters.All(), func(cluster managedCluster) bool {
		return cluster.Deleting || !request.Selects(cluster.listed(d.Source))
	})
	if request.Target.IsZero() {
		return d.surveyEveryPolicy(ctx, selected)
	}
	roots, err := resolve(request.Target, candidates, selected)
	if err != nil {
		return nil, err
	}
	readings := map[string][]reading{}
	for _, root := range roots {
		d.rememberRoot(root)
		replicas := d.policy(root.policyRef).replicas
		for _, cluster := range selected {
			if original, found := replicas.Get(cluster.Name, root.replicaName()); found {
				readings[cluster.Name] = append(readings[cluster.Name], reading{root: root, original: &original})
			} else if root.placedOn[cluster.Name] || slices.Contains(request.Pinned[cluster.listed(d.Source).ID()].Policies, root.String()) {
				readings[cluster.Name] = append(readings[cluster.Name], reading{root: root})
			}
		}
	}
	findings := d.findings(request.Target, selected, readings)
	for i := range findings {
		if len(roots) > 0 && len(findings[i].Goal.Policies) == 0 {
			findings[i].Blocked = "none of the policies is placed on the cluster, so whether it complies is unknown"
			findings[i].Unknown = findings[i].Blocked
		}
	}
	return findings, nil
}

// refresh reads the clusters and the policies' replicas side by side, and returns the roots that each name could mean.
func (d *policyDriver) refresh(ctx context.Context, target spec.Target) ([][]rootPolicy, error) {
	candidates := make([][]rootPolicy, len(target.Policies))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLists)
	group.Go(func() error { return d.clusters.Fresh(ctx) })
	for i, name := range target.Policies {
		group.Go(func() (err error) {
			candidates[i], err = d.rootsCalled(ctx, parsePolicyRef(name))
			for _, root := range candidates[i] {
				if err == nil && len(root.replicaName()) <= names.MaxLabel {
					err = d.policy(root.policyRef).replicas.Fresh(ctx)
				}
			}
			return err
		})
	}
	return candidates, group.Wait()
}

func (d *policyDriver) findings(target spec.Target, selected []managedCluster, readings map[string][]reading) []fleet.Finding {
	findings, now := make([]fleet.Finding, len(selected)), time.Now()
	for i, cluster := range selected {
		job := driver.Job{Cluster: cluster.listed(d.Source).Ref, Target: target}
		findings[i].Observation = judge(job, cluster, readings[cluster.Name], now)
		for _, read := range readings[cluster.Name] {
			findings[i].Goal.Policies = append(findings[i].Goal.Policies, read.root.String())
		}
	}
	return findings
}

// surveyEveryPolicy measures each cluster against all that is placed on it.
func (d *policyDriver) surveyEveryPolicy(ctx context.Context, selected []managedCluster) ([]fleet.Finding, error) {
	readings := map[string][]reading{}
	_, err := d.Each(ctx, policies, kube.Query{Labels: rootPolicyLabel}, func(object *kube.Object) {
		namespace, name, _ := strings.Cut(object.GetName(), ".")
		if d.looksIn(namespace) {
			readings[object.GetNamespace()] = append(readings[object.GetNamespace()],
				reading{root: rootPolicy{policyRef: policyRef{namespace, name}}, original: new(trimReplica(object, nil, time.Now()))})
		}
	})
	return d.findings(spec.Target{}, selected, readings), explainUnserved(err)
}

func (d *policyDriver) looksIn(namespace string) bool {
	return d.namespaces[0] == "" || slices.Contains(d.namespaces, namespace)
}

// resolve finds the roots that a target names, and reports all their faults at once.
func resolve(target spec.Target, candidates [][]rootPolicy, selected []managedCluster) ([]rootPolicy, error) {
	var roots []rootPolicy
	var faults []error
	for i, name := range target.Policies {
		root, err := choose(name, candidates[i], selected)
		switch {
		case err != nil:
			faults = append(faults, err)
		case target.TALMRules && isEnforced(root.object):
		case slices.ContainsFunc(roots, func(other rootPolicy) bool { return other.policyRef == root.policyRef }):
			faults = append(faults, fmt.Errorf("policy %s is listed twice", root))
		default:
			roots = append(roots, root)
		}
	}
	if err := errors.Join(faults...); err != nil {
		return nil, driver.Refusef("%w", err)
	}
	return roots, nil
}

func (d *policyDriver) rootsCalled(ctx context.Context, ref policyRef) (roots []rootPolicy, err error) {
	namespaces := d.namespaces
	if ref.namespace != "" {
		if !d.looksIn(ref.namespace) {
			return nil, driver.Refusef("policy %s is outside the source's namespaces: %s", ref, strings.Join(d.namespaces, ", "))
		}
		namespaces = []string{ref.namespace}
	}
	for _, namespace := range namespaces {
		query := kube.Query{Namespace: namespace, Name: ref.name, Labels: "!" + rootPolicyLabel}
		if _, err := d.Each(ctx, policies, query, func(object *kube.Object) { roots = append(roots, trimRoot(object)) }); err != nil {
			return nil, err
		}
	}
	return roots, nil
}

// choose settles a name that several namespaces have by where the policies are placed.
func choose(name string, candidates []rootPolicy, selected []managedCluster) (rootPolicy, error) {
	var all []string
	for _, root := range candidates {
		all = append(all, root.String())
	}
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(candidates, func(root rootPolicy) bool {
			return !slices.ContainsFunc(selected, func(cluster managedCluster) bool { return root.placedOn[cluster.Name] })
		})
	}
	switch {
	case len(all) == 0:
		return rootPolicy{}, fmt.Errorf("policy %s does not exist on the hub", name)
	case len(candidates) != 1:
		return rootPolicy{}, fmt.Errorf("policy %s could be %s: give its namespace", name, strings.Join(all, " or "))
	case kube.Field[bool](candidates[0].object.Object, "spec", "disabled"):
		return rootPolicy{}, fmt.Errorf("policy %s is disabled", candidates[0])
	case len(candidates[0].replicaName()) > names.MaxLabel:
		return rootPolicy{}, fmt.Errorf("policy %s cannot be placed: its namespace and name exceed 62 characters", candidates[0])
	}
	return candidates[0], nil
}
