package ocm

import (
	"context"
	"sync"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/kube"
)

// idleWatch is how long the replicas of a policy are watched after the last look at them.
const idleWatch = 5 * time.Minute

// watchedPolicy is the replicas of one policy or copy and, once read, its root.
type watchedPolicy struct {
	replicas *replicaWatches
	idle     *time.Timer

	mu     sync.Mutex
	root   rootPolicy
	readAt time.Time
}

// policy returns what is known of a policy, and keeps that for idleWatch. The roots are never
// watched: each lists every cluster in its status, so each event would grow with the fleet.
func (d *policyDriver) policy(ref policyRef) *watchedPolicy {
	d.mu.Lock()
	defer d.mu.Unlock()
	if watched := d.watched[ref]; watched != nil && watched.idle.Stop() {
		watched.idle.Reset(idleWatch)
		return watched
	}
	watched := &watchedPolicy{replicas: d.watchReplicas(ref)}
	watched.idle = time.AfterFunc(idleWatch, func() {
		watched.replicas.stop()
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.watched[ref] == watched {
			delete(d.watched, ref)
		}
	})
	d.watched[ref] = watched
	return watched
}

// replicasFor returns a policy's replicas, watched as widely as a job's run needs.
func (d *policyDriver) replicasFor(job driver.Job, policy policyRef) *replicaWatches {
	replicas := d.policy(policy).replicas
	if job.Alone {
		replicas.watchAlone(job.Cluster.Name)
	}
	return replicas
}

// root returns a policy's root as read no longer than maxAge ago.
func (d *policyDriver) root(ctx context.Context, ref policyRef, maxAge time.Duration) (rootPolicy, error) {
	watched := d.policy(ref)
	watched.mu.Lock()
	defer watched.mu.Unlock()
	if time.Since(watched.readAt) <= maxAge {
		return watched.root, nil
	}
	root, err := d.readRoot(ctx, ref)
	if err == nil {
		watched.root = root
		watched.readAt = time.Now()
	}
	return root, err
}

func (d *policyDriver) readRoot(ctx context.Context, ref policyRef) (rootPolicy, error) {
	object, err := d.Get(ctx, policies, ref.namespace, ref.name)
	switch {
	case kube.Missing(err):
		return rootPolicy{policyRef: ref}, nil
	case err != nil:
		return rootPolicy{}, err
	}
	return trimRoot(object), nil
}

func (d *policyDriver) rememberRoot(root rootPolicy) {
	watched := d.policy(root.policyRef)
	watched.mu.Lock()
	defer watched.mu.Unlock()
	watched.root = root
	watched.readAt = time.Now()
}
