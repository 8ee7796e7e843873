package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/refit-fleet/refit/internal/kube"
)

type (
	fields = map[string]any
	list   = []any
)

// FleetLabel marks the objects of one simulated fleet, so that several can share a server.
const FleetLabel = "sim.refit.dev/fleet"

const retryAfter = 50 * time.Millisecond

var namespaces = kube.NewResource("", "v1", "namespaces", "Namespace")

// create makes an object, and gives it the status that it was built with.
func (s *Server) create(ctx context.Context, resource kube.Resource, object *kube.Object) (*kube.Object, error) {
	status := kube.Map(object.Object, "status")
	delete(object.Object, "status")
	created, err := s.API.Resource(resource.GroupVersionResource).Namespace(object.GetNamespace()).Create(ctx, object,
		metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		return nil, fmt.Errorf("create %s %s: %w", resource.Kind, object.GetName(), err)
	}
	if status == nil || resource == definitions {
		return created, nil
	}
	return s.patch(ctx, resource, created, fields{"status": status}, "status")
}

func (s *Server) createNamespace(ctx context.Context, name string) error {
	if _, err := s.create(ctx, namespaces, namespaces.New("", name, fields{})); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func (s *Server) patch(ctx context.Context, resource kube.Resource, object *kube.Object, patch fields, subresource ...string) (*kube.Object, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return s.API.Resource(resource.GroupVersionResource).Namespace(object.GetNamespace()).Patch(ctx, object.GetName(), types.MergePatchType, body,
		metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}, subresource...)
}

// mirror is a controller's cache of whole objects. Its writes go through to it.
type mirror struct {
	*kube.Cache[*kube.Object]
	server *Server
}

func (s *Server) mirror(ctx context.Context, signals *kube.Signals, resource kube.Resource, query kube.Query, key func(*kube.Object) string) mirror {
	return mirror{kube.Follow(ctx, s.Client, signals, kube.View[*kube.Object]{Resource: resource, Query: query, Cluster: key,
		Trim: func(object *kube.Object, _ **kube.Object) *kube.Object {
			object.SetManagedFields(nil)
			return object
		}}), s}
}

func (m mirror) keep(object *kube.Object, err error) error {
	if err == nil {
		m.Put(object)
	}
	return err
}

func (m mirror) create(ctx context.Context, object *kube.Object) error {
	return m.keep(m.server.create(ctx, m.Resource, object))
}

// update patches an object, or its status, unless it has those values already.
func (m mirror) update(ctx context.Context, object *kube.Object, patch fields) error {
	if holds(object.Object, patch) {
		return nil
	}
	if _, status := patch["status"]; status {
		return m.keep(m.server.patch(ctx, m.Resource, object, patch, "status"))
	}
	return m.keep(m.server.patch(ctx, m.Resource, object, patch))
}

func (m mirror) remove(ctx context.Context, object *kube.Object) error {
	return errors.Join(m.server.Client.Delete(ctx, m.Resource, object.GetNamespace(), object.GetName(), string(object.GetUID())),
		m.Reread(ctx, object.GetNamespace(), object.GetName()))
}

// holds reports whether a merge patch would change nothing.
func holds(object, patch fields) bool {
	for key, wanted := range patch {
		if nested, isObject := wanted.(fields); isObject {
			if !holds(kube.Map(object, key), nested) {
				return false
			}
		} else if asJSON(object[key]) != asJSON(wanted) {
			return false
		}
	}
	return true
}

func asJSON(value any) string {
	text, _ := json.Marshal(value) // everything here came from JSON or is bound for it
	return string(text)
}

// controllers are the loops of one simulated fleet.
type controllers struct {
	signals kube.Signals
	loops   sync.WaitGroup
	spawn   func(func(context.Context))
	stop    context.CancelFunc

	faultMu sync.Mutex
	fault   error
}

func (c *controllers) start(ctx context.Context) context.Context {
	ctx, c.stop = context.WithCancel(ctx)
	c.spawn = func(loop func(context.Context)) { c.loops.Go(func() { loop(ctx) }) }
	return ctx
}

// Stop ends the fleet's controllers. It returns the first write of theirs that
// the server found invalid, which is a fault in the simulator.
func (c *controllers) Stop() error {
	c.stop()
	c.loops.Wait()
	return c.fault
}

// control runs reconcile after each signal on key, and when it asks to be run again.
func (c *controllers) control(key string, reconcile func(context.Context) (again time.Duration, err error)) {
	changed, cancel := c.signals.Subscribe(key)
	c.spawn(func(ctx context.Context) {
		defer cancel()
		for ctx.Err() == nil {
			again, err := reconcile(ctx)
			if err != nil {
				again = retryAfter
				c.noteFault(err)
			}
			var timer <-chan time.Time
			if again > 0 {
				timer = time.After(again)
			}
			select {
			case <-ctx.Done():
			case <-changed:
			case <-timer:
			}
		}
	})
}

// pollEvery is the pace of the controllers that play a single cluster.
const pollEvery = 200 * time.Millisecond

// poll runs play at that pace, except while frozen.
func (c *controllers) poll(key string, frozen *atomic.Bool, play func(context.Context) error) {
	c.control(key, func(ctx context.Context) (time.Duration, error) {
		if frozen.Load() {
			return pollEvery, nil
		}
		return pollEvery, play(ctx)
	})
}

func (c *controllers) noteFault(err error) {
	c.faultMu.Lock()
	defer c.faultMu.Unlock()
	if c.fault == nil && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) {
		c.fault = err
	}
}
