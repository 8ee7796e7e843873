package kube

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// runReflector keeps the cache current. Its errors reach readers through Ready, so
// client-go's own log of them is dropped.
func (c *Cache[T]) runReflector(ctx context.Context) {
	var silent klog.Logger
	source := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: c.list, WatchFuncWithContext: c.watch}, noWatchList{})
	cache.NewReflectorWithOptions(source, &Object{}, watchStore[T]{c}, cache.ReflectorOptions{
		Logger:  &silent,
		Backoff: &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 5 * time.Second},
	}).RunWithContext(klog.NewContext(ctx, silent))
	c.setWatchErr(fmt.Errorf("the watch on %s has ended: %w", c.Resource.GroupResource(), ctx.Err()))
}

// noWatchList opts out of streaming lists, which hold a whole fleet untrimmed.
type noWatchList struct{}

func (noWatchList) IsWatchListSemanticsUnSupported() bool { return true }

// list fills the cache page by page, and tells the reflector only where to watch from.
func (c *Cache[T]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	// After a restore of the hub, resourceVersions start again from an earlier number. So
	// forget the cached ones, or the listed objects would look older than them.
	c.mu.Lock()
	c.completeUpTo = ""
	for key, object := range c.objects {
		object.version = ""
		c.objects[key] = object
	}
	c.mu.Unlock()
	version, err := c.reload(ctx, c.Query, func(objectKey, cached[T]) bool { return true })
	if err != nil {
		c.setWatchErr(err)
		return nil, err
	}
	c.mu.Lock()
	c.completeUpTo = version
	c.mu.Unlock()
	list := &unstructured.UnstructuredList{}
	list.SetResourceVersion(version)
	return list, nil
}

func (c *Cache[T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	selectors := c.Query.options()
	options.LabelSelector = selectors.LabelSelector
	options.FieldSelector = selectors.FieldSelector
	stream, err := c.client.watch(ctx, c.Resource, c.Query.Namespace, options)
	if err != nil {
		c.setWatchErr(fmt.Errorf("watch %s: %w", c.Resource.GroupResource(), err))
		return nil, err
	}
	c.setWatchErr(nil)
	return stream, nil
}

// setWatchErr records whether the watch works, and wakes every waiter when that changes.
func (c *Cache[T]) setWatchErr(err error) {
	c.mu.Lock()
	changed := (c.watchErr == nil) != (err == nil)
	c.watchErr = err
	c.mu.Unlock()
	c.markSynced()
	if changed {
		c.signals.notifyAll()
	}
}

// watchStore is the cache as the reflector writes to it.
type watchStore[T any] struct{ cache *Cache[T] }

func (s watchStore[T]) Add(item any) error { return s.Update(item) }

func (s watchStore[T]) Update(item any) error { return s.apply(item, s.cache.store) }

func (s watchStore[T]) Delete(item any) error {
	return s.apply(item, func(object *Object) { s.cache.remove(keyOf(object), object.GetResourceVersion()) })
}

func (s watchStore[T]) apply(item any, change func(*Object)) error {
	object, ok := item.(*Object)
	if !ok {
		return fmt.Errorf("the watch sent a %T", item)
	}
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.completeUpTo = object.GetResourceVersion()
	change(object)
	return nil
}

// Replace has nothing to do: list has filled the cache.
func (watchStore[T]) Replace([]any, string) error { return nil }

func (watchStore[T]) Resync() error { return nil }
