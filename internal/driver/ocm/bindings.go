package ocm

import (
	"context"
	"sync"
	"time"

	"github.com/refit-fleet/refit/internal/kube"
)

// bindingsMaxAge is how old a namespace's bindings may be when a job goes by them.
const bindingsMaxAge = 5 * time.Second

// bindingsCache holds each namespace's bindings as they were last read. They are not
// watched, because most runs never need them. Its zero value is ready for use.
type bindingsCache struct {
	mu          sync.Mutex
	byNamespace map[string]cachedBindings
}

type cachedBindings struct {
	bindings []binding
	readAt   time.Time
}

// bindings returns the bindings that place a namespace's policies, as read no earlier than since.
func (d *policyDriver) bindings(ctx context.Context, namespace string, since time.Time) ([]binding, error) {
	cache := &d.bindingsCache
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cached, known := cache.byNamespace[namespace]; known && !cached.readAt.Before(since) {
		return cached.bindings, nil
	}
	readAt := time.Now()
	bindings, err := d.readBindings(ctx, namespace)
	if err != nil {
		return nil, err
	}
	if cache.byNamespace == nil {
		cache.byNamespace = map[string]cachedBindings{}
	}
	cache.byNamespace[namespace] = cachedBindings{bindings, readAt}
	return bindings, nil
}

func (d *policyDriver) readBindings(ctx context.Context, namespace string) (bindings []binding, err error) {
	sets, err := d.boundSets(ctx, namespace)
	if err != nil {
		return nil, err
	}
	byName := map[string]*kube.Object{}
	if _, err := d.Each(ctx, placements, kube.Query{Namespace: namespace}, func(object *kube.Object) { byName[object.GetName()] = object }); err != nil {
		return nil, err
	}
	objects, err := d.List(ctx, placementBindings, kube.Query{Namespace: namespace})
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if kube.Text(object.Object, "subFilter") == "restricted" {
			continue // it only overrides what another binding has placed
		}
		b := binding{name: object.GetName(), changedAt: kube.SpecWrittenAt(object)}
		kind := kube.Text(object.Object, "placementRef", "kind")
		name := kube.Text(object.Object, "placementRef", "name")
		switch {
		case kind != placements.Kind:
			b.placement = unknownPlacement(kind + " " + namespace + "/" + name)
		case byName[name] != nil:
			b.placement = trimPlacement(byName[name], sets)
			b.changedAt = later(b.changedAt, kube.SpecWrittenAt(byName[name]))
		}
		if err := d.addSubjects(ctx, &b, object); err != nil {
			return nil, err
		}
		bindings = append(bindings, b)
	}
	return bindings, nil
}

func (d *policyDriver) addSubjects(ctx context.Context, b *binding, object *kube.Object) error {
	for _, subject := range kube.Items(object.Object, "subjects") {
		name := kube.Text(subject, "name")
		if kube.Text(subject, "kind") != policySets.Kind {
			b.policies = append(b.policies, name)
			continue
		}
		members, err := d.policySet(ctx, policyRef{object.GetNamespace(), name})
		if err != nil && !kube.Rejected(err) {
			return err
		}
		b.policies = append(b.policies, members...)
		b.anyPolicy = b.anyPolicy || err != nil
	}
	return nil
}

// policySet lists the names in a PolicySet. One that does not exist has none.
func (d *policyDriver) policySet(ctx context.Context, ref policyRef) (members []string, err error) {
	set, err := d.Get(ctx, policySets, ref.namespace, ref.name)
	if kube.Missing(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, member := range kube.Field[[]any](set.Object, "spec", "policies") {
		name, _ := member.(string)
		members = append(members, name)
	}
	return members, nil
}
