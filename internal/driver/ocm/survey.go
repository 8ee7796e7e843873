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
	findings, err := d.survey(ctx, request)
	// A job can wait for a verdict that is on its way. A report of drift has only this chance.
	for pause := time.Second; err == nil && request.Parts && pause < settleTime && slices.ContainsFunc(findings, awaitsVerdict); pause *= 2 {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
		findings, err = d.survey(ctx, request)
	}
	return findings, err
}

func awaitsVerdict(found fleet.Finding) bool { return found.RecheckIn > 0 }

func (d *policyDriver) survey(ctx context.Context, request driver.Request) ([]fleet.Finding, error) {
	began := time.Now()
	candidates, err := d.refresh(ctx, request)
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
	for _, root := range roots {
		d.rememberRoot(root)
	}
	findings := make([]fleet.Finding, len(selected))
	for i, cluster := range selected {
		findings[i], err = d.surveyCluster(ctx, request, roots, cluster, began)
		if err != nil {
			return nil, err
		}
	}
	return findings, nil
}

// surveyCluster goes by bindings that were read no earlier than since.
func (d *policyDriver) surveyCluster(ctx context.Context, request driver.Request, roots []rootPolicy, cluster managedCluster, since time.Time) (found fleet.Finding, err error) {
	ref := cluster.listed(d.Source).Ref
	found.Content = map[string]string{}
	var readings []reading
	var all []string
	for _, root := range roots {
		all = append(all, root.String())
		read := reading{root: root}
		read.original, err = d.policy(root.policyRef).replicas.get(ctx, cluster.Name)
		if err != nil {
			return found, err
		}
		placement := isPlaced
		if read.original == nil && !slices.Contains(request.Pinned[ref.ID()].Policies, root.String()) {
			bindings, err := d.bindings(ctx, root.namespace, since)
			if err != nil {
				return found, err
			}
			placement = judgePlacement(root, bindings, cluster, time.Now())
		}
		if placement != notPlaced {
			readings = append(readings, read)
			found.Content[root.step().String()] = root.templates
		}
		if placement == isPlaced {
			found.Goal.Policies = append(found.Goal.Policies, root.String())
		}
	}
	if len(found.Goal.Policies) < len(all) {
		found.Goal.AllPolicies = all
	}
	found.Observation = judge(driver.Job{Cluster: ref, Target: request.Target, Goal: found.Goal}, cluster, readings, time.Now())
	if !request.Parts {
		found.Warnings, err = d.warnings(ctx, request.Target, found, readings, since)
	}
	return found, err
}

// refresh reads the clusters and the policies' replicas side by side, and returns the roots that each name could mean.
func (d *policyDriver) refresh(ctx context.Context, request driver.Request) ([][]rootPolicy, error) {
	target := request.Target
	candidates := make([][]rootPolicy, len(target.Policies))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLists)
	group.Go(func() error { return driver.RefresherOf(d.Source, d.clusters).Refresh(ctx, request) })
	for i, name := range target.Policies {
		group.Go(func() (err error) {
			candidates[i], err = d.rootsNamed(ctx, parsePolicyRef(name))
			for _, root := range candidates[i] {
				if err == nil && len(root.replicaName()) <= names.MaxLabel {
					err = d.refreshReplicas(ctx, root.policyRef, request)
				}
			}
			return err
		})
	}
	return candidates, group.Wait()
}

func (d *policyDriver) refreshReplicas(ctx context.Context, policy policyRef, request driver.Request) error {
	replicas := d.policy(policy).replicas
	refresher := driver.Refresher{
		Cached: driver.RefresherOf(d.Source, d.clusters).Cached,
		Reread: func(ctx context.Context, cluster fleet.Ref) error {
			if len(request.Names) == 1 {
				replicas.watchAlone(cluster.Name)
			}
			// A first list that is still running could bring back a replica that has been deleted since.
			if err := replicas.of(cluster.Name).Ready(ctx); err != nil {
				return err
			}
			return replicas.reread(ctx, cluster.Name)
		},
		Relist: replicas.relist,
	}
	return refresher.Refresh(ctx, request)
}

// surveyEveryPolicy measures each cluster against all that is placed on it.
func (d *policyDriver) surveyEveryPolicy(ctx context.Context, selected []managedCluster) ([]fleet.Finding, error) {
	readings := map[string][]reading{}
	_, err := d.Each(ctx, policies, kube.Query{Labels: rootPolicyLabel}, func(object *kube.Object) {
		namespace, name, _ := strings.Cut(object.GetName(), ".")
		if d.coversNamespace(namespace) {
			readings[object.GetNamespace()] = append(readings[object.GetNamespace()],
				reading{root: rootPolicy{policyRef: policyRef{namespace, name}}, original: new(trimReplica(object, nil, time.Now()))})
		}
	})
	if err != nil {
		return nil, explainUnserved(err)
	}
	findings := make([]fleet.Finding, len(selected))
	roots := map[policyRef]rootPolicy{}
	for i, cluster := range selected {
		if err := d.addRoots(ctx, cluster, readings[cluster.Name], roots); err != nil {
			return nil, err
		}
		findings[i].Observation = judge(driver.Job{Cluster: cluster.listed(d.Source).Ref}, cluster, readings[cluster.Name], time.Now())
	}
	return findings, nil
}

// addRoots gives its root to each replica that may have been edited since its verdict, and keeps
// the roots in known. A root is as large as the fleet, so the others do without.
func (d *policyDriver) addRoots(ctx context.Context, cluster managedCluster, readings []reading, known map[policyRef]rootPolicy) error {
	for i, read := range readings {
		if !read.original.openEdit(read.root, cluster, time.Now()).open() {
			continue
		}
		ref := read.root.policyRef
		if _, have := known[ref]; !have {
			root, err := d.readRoot(ctx, ref)
			if err != nil {
				return err
			}
			known[ref] = root
		}
		readings[i].root = known[ref]
	}
	return nil
}

func (d *policyDriver) coversNamespace(namespace string) bool {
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

func (d *policyDriver) rootsNamed(ctx context.Context, ref policyRef) (roots []rootPolicy, err error) {
	namespaces := d.namespaces
	if ref.namespace != "" {
		if !d.coversNamespace(ref.namespace) {
			return nil, driver.Refusef("policy %s is outside the source's namespaces: %s", ref, strings.Join(d.namespaces, ", "))
		}
		namespaces = []string{ref.namespace}
	}
	for _, namespace := range namespaces {
		found, err := d.rootsIn(ctx, namespace, ref.name)
		if err != nil {
			return nil, err
		}
		roots = append(roots, found...)
	}
	return roots, nil
}

// rootsIn searches every namespace if it is given none.
func (d *policyDriver) rootsIn(ctx context.Context, namespace, name string) (roots []rootPolicy, err error) {
	if namespace != "" {
		object, err := d.Get(ctx, policies, namespace, name)
		if err == nil && object.GetLabels()[rootPolicyLabel] == "" {
			return []rootPolicy{trimRoot(object)}, nil
		}
	}
	// Unlike a get, a list tells a missing policy from a hub that serves no policies.
	query := kube.Query{Namespace: namespace, Name: name, Labels: "!" + rootPolicyLabel}
	_, err = d.Each(ctx, policies, query, func(object *kube.Object) { roots = append(roots, trimRoot(object)) })
	return roots, err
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
