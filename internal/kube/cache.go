package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// View says what a cache watches, and what it keeps of each object.
type View[T any] struct {
	// Resource is the kind of object to watch.
	Resource Resource
	// Query limits the objects by namespace, label or name.
	Query Query
	// Cluster returns the key of the cluster that an object belongs to.
	Cluster func(*Object) string
	// Trim returns only what the driver needs, which keeps a large fleet small in memory.
	// old is the value that it replaces, or nil. It is called with the cache locked.
	Trim func(object *Object, old *T) T
}

// Cache holds the objects of one view, and keeps them current with a watch. It also
// stores what writes and live reads return, and never goes back to an older
// resourceVersion. So a reader sees its own writes. It is safe for concurrent use.
type Cache[T any] struct {
	View[T]
	client  *Client
	signals *Signals
	// Stop ends the watch.
	Stop context.CancelFunc

	// synced is closed once the first list and watch have worked, or either has failed.
	synced     chan struct{}
	markSynced func()
	// getDenied is set once the hub has refused a get. A role may allow only list and watch.
	getDenied atomic.Bool
	// listedAhead is when a list was begun ahead, until the next Relist has used it.
	listedAhead atomic.Pointer[time.Time]

	mu        sync.RWMutex
	objects   map[objectKey]cached[T]
	byCluster map[string]map[objectKey]bool
	// completeUpTo is the resourceVersion up to which the cache is known to be complete.
	completeUpTo string
	// watchErr is set while the watch is broken.
	watchErr error
}

type objectKey struct{ namespace, name string }

type cached[T any] struct {
	value            T
	cluster, version string
}

// Follow starts a cache, which notifies signals of each change to a cluster. It runs
// until ctx ends or Stop is called.
func Follow[T any](ctx context.Context, client *Client, signals *Signals, view View[T]) *Cache[T] {
	ctx, stop := context.WithCancel(ctx)
	synced := make(chan struct{})
	c := &Cache[T]{
		View:       view,
		client:     client,
		signals:    signals,
		Stop:       stop,
		synced:     synced,
		markSynced: sync.OnceFunc(func() { close(synced) }),
		objects:    map[objectKey]cached[T]{},
		byCluster:  map[string]map[objectKey]bool{},
	}
	go c.runReflector(ctx)
	return c
}

// Ready waits for the first list. It fails while the watch is broken, because
// what the cache holds may then be out of date.
func (c *Cache[T]) Ready(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.synced:
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.watchErr
}

// Relist is like Ready, but lists the objects again, so that the cache holds everything
// that was written before the call. If the first list is still running, it waits for that.
// A list that was just made under Ahead also stands in for this one.
func (c *Cache[T]) Relist(ctx context.Context) error {
	if c.useListAhead(ctx) {
		return c.Ready(ctx)
	}
	select {
	case <-c.synced:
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

func (c *Cache[T]) has(namespace, name string) bool {
	_, found := c.Get(namespace, name)
	return found
}

// Of returns the objects of one cluster, sorted by namespace and name.
func (c *Cache[T]) Of(cluster string) []T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.values(slices.Collect(maps.Keys(c.byCluster[cluster])))
}

// All returns every object, sorted by namespace and name.
func (c *Cache[T]) All() []T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.values(slices.Collect(maps.Keys(c.objects)))
}

// Names returns the namespace and name of every object, in no order.
func (c *Cache[T]) Names() []types.NamespacedName {
	c.mu.RLock()
	defer c.mu.RUnlock()
	names := make([]types.NamespacedName, 0, len(c.objects))
	for key := range c.objects {
		names = append(names, types.NamespacedName{Namespace: key.namespace, Name: key.name})
	}
	return names
}

func (c *Cache[T]) values(keys []objectKey) []T {
	slices.SortFunc(keys, compareKeys)
	values := make([]T, len(keys))
	for i, key := range keys {
		values[i] = c.objects[key].value
	}
	return values
}

// Put stores what a write or a live read returned, unless the cache has something newer.
func (c *Cache[T]) Put(object *Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The watch has already delivered anything older. If such an object is not in the
	// cache, it has been deleted, and must not come back.
	if isNewer(object.GetResourceVersion(), c.completeUpTo) {
		c.store(object)
	}
}

// Patch writes a merge patch, and stores the result.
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
	if c.Query.Labels == "" && !c.getDenied.Load() {
		object := &Object{}
		err := doRequest(ctx, c.client.request("GET", c.Resource, namespace).Name(name), &object.Object)
		switch {
		case err == nil:
			c.Put(object)
			return nil
		case Rejected(err):
			c.getDenied.Store(true)
		case !Missing(err):
			return err
		case !c.has(namespace, name):
			return nil
		}
	}
	// A list of the one name also tells as of when the object is absent, and needs no right to get.
	wanted := objectKey{namespace, name}
	_, err := c.reload(ctx, Query{Namespace: namespace, Labels: c.Query.Labels, Name: name},
		func(key objectKey, _ cached[T]) bool { return key == wanted })
	return err
}

// Add reads the objects of a namespace that have some labels, in case the watch has missed one.
func (c *Cache[T]) Add(ctx context.Context, namespace, labels string) error {
	_, err := c.client.Each(ctx, c.Resource, Query{Namespace: namespace, Labels: labels}, c.Put)
	return err
}

// reload lists a query and stores the result. It removes each cached object that the
// list should have covered and did not have. It returns the list's resourceVersion.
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
			c.remove(key, version)
		}
	}
	return version, nil
}

// store adds or replaces an object, unless the cache has a newer version. The caller holds mu.
func (c *Cache[T]) store(object *Object) {
	key := keyOf(object)
	version := object.GetResourceVersion()
	var previous *T
	if old, known := c.objects[key]; known {
		if !isNewer(version, old.version) {
			return
		}
		previous = &old.value
		c.remove(key, version)
	}
	cluster := c.Cluster(object)
	c.objects[key] = cached[T]{value: c.Trim(object, previous), cluster: cluster, version: version}
	if c.byCluster[cluster] == nil {
		c.byCluster[cluster] = map[objectKey]bool{}
	}
	c.byCluster[cluster][key] = true
	c.signals.Notify(cluster)
}

// remove forgets an object that was known to be absent at a resourceVersion, unless
// the cache has a newer version. The caller holds mu.
func (c *Cache[T]) remove(key objectKey, version string) {
	old, known := c.objects[key]
	if !known || old.version != "" && isNewer(old.version, version) {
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

// isNewer compares two resourceVersions. If they cannot be compared, for example because
// one is empty, the first counts as newer.
func isNewer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err != nil || order > 0
}
