package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// View says what a cache follows, and what it keeps.
type View[T any] struct {
	Resource Resource
	Query    Query
	// Cluster is the key of the cluster that an object belongs to.
	Cluster func(*Object) string
	// Trim keeps what the driver needs. old is the value that it replaces, or nil.
	Trim func(object *Object, old *T) T
}

// Cache follows the objects of one view through a watch. It also takes what
// writes and live reads return, and never goes back to an older version, so a
// reader sees its own writes.
type Cache[T any] struct {
	View[T]
	client  *Client
	signals *Signals
	// Stop ends the watch.
	Stop context.CancelFunc

	answered     chan struct{}
	markAnswered func()

	mu        sync.RWMutex
	objects   map[objectKey]cached[T]
	byCluster map[string]map[objectKey]bool
	// watched is the resourceVersion up to which the cache is known to be complete.
	watched string
	fault   error
}

type objectKey struct{ namespace, name string }

type cached[T any] struct {
	value            T
	cluster, version string
}

// Follow starts a cache. It runs until ctx ends or Stop is called.
func Follow[T any](ctx context.Context, client *Client, signals *Signals, view View[T]) *Cache[T] {
	ctx, stop := context.WithCancel(ctx)
	answered := make(chan struct{})
	c := &Cache[T]{View: view, client: client, signals: signals, Stop: stop,
		answered: answered, markAnswered: sync.OnceFunc(func() { close(answered) }),
		objects: map[objectKey]cached[T]{}, byCluster: map[string]map[objectKey]bool{}}
	go c.reflect(ctx)
	return c
}

// Ready waits for the first list. It fails while the watch is broken, because
// what the cache holds may then be out of date.
func (c *Cache[T]) Ready(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.answered:
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.fault
}

// Fresh is Ready, and makes sure that the cache holds everything written
// before the call.
func (c *Cache[T]) Fresh(ctx context.Context) error {
	select {
	case <-c.answered:
		if _, err := c.reload(ctx, c.Query, func(objectKey, cached[T]) bool { return true }); err != nil {
			return err
		}
	default:
	}
	return c.Ready(ctx)
}

// Get returns one object.
func (c *Cache[T]) Get(namespace, name string) (value T, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	object, found := c.objects[objectKey{namespace, name}]
	return object.value, found
}

// Of returns the objects of one cluster, by name.
func (c *Cache[T]) Of(cluster string) []T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.values(slices.Collect(maps.Keys(c.byCluster[cluster])))
}

// All returns every object, by namespace and name.
func (c *Cache[T]) All() []T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.values(slices.Collect(maps.Keys(c.objects)))
}

func (c *Cache[T]) values(keys []objectKey) []T {
	slices.SortFunc(keys, compareKeys)
	values := make([]T, len(keys))
	for i, key := range keys {
		values[i] = c.objects[key].value
	}
	return values
}

// Put takes in what a write or a live read returned.
func (c *Cache[T]) Put(object *Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// What the watch has passed is in the cache already, or has been deleted since.
	if newer(object.GetResourceVersion(), c.watched) {
		c.store(object)
	}
}

// Patch writes a merge patch, and takes in the result.
func (c *Cache[T]) Patch(ctx context.Context, namespace, name string, patch map[string]any) error {
	patched, err := c.client.Patch(ctx, c.Resource, namespace, name, patch)
	if err != nil {
		return fmt.Errorf("patch %s %s: %w", c.Resource.Kind, name, err)
	}
	c.Put(patched)
	return nil
}

// Reread replaces one object with what the server has now.
func (c *Cache[T]) Reread(ctx context.Context, namespace, name string) error {
	wanted := objectKey{namespace, name}
	_, err := c.reload(ctx, Query{Namespace: namespace, Labels: c.Query.Labels, Name: name},
		func(key objectKey, _ cached[T]) bool { return key == wanted })
	return err
}

// reload lists a query, and drops the covered objects that the list lacks.
func (c *Cache[T]) reload(ctx context.Context, query Query, covered func(objectKey, cached[T]) bool) (string, error) {
	listed := map[objectKey]bool{}
	version, err := c.client.Each(ctx, c.Resource, query, func(object *Object) {
		listed[keyOf(object)] = true
		c.Put(object)
	})
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, object := range c.objects {
		if !listed[key] && covered(key, object) {
			c.drop(key, version)
		}
	}
	return version, nil
}

func (c *Cache[T]) store(object *Object) {
	key, version := keyOf(object), object.GetResourceVersion()
	var previous *T
	if old, known := c.objects[key]; known {
		if !newer(version, old.version) {
			return
		}
		previous = &old.value
		c.drop(key, version)
	}
	cluster := c.Cluster(object)
	c.objects[key] = cached[T]{c.Trim(object, previous), cluster, version}
	if c.byCluster[cluster] == nil {
		c.byCluster[cluster] = map[objectKey]bool{}
	}
	c.byCluster[cluster][key] = true
	c.signals.Notify(cluster)
}

// drop forgets an object that was known to be absent at a resourceVersion.
func (c *Cache[T]) drop(key objectKey, version string) {
	old, known := c.objects[key]
	if !known || old.version != "" && newer(old.version, version) {
		return
	}
	delete(c.objects, key)
	delete(c.byCluster[old.cluster], key)
	if len(c.byCluster[old.cluster]) == 0 {
		delete(c.byCluster, old.cluster)
	}
	c.signals.Notify(old.cluster)
}

func keyOf(object *Object) objectKey { return objectKey{object.GetNamespace(), object.GetName()} }

func compareKeys(a, b objectKey) int {
	return slices.Compare([]string{a.namespace, a.name}, []string{b.namespace, b.name})
}

func newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err != nil || order > 0
}
