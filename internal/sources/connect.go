package sources

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/drivers"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/store"
)

// Error is a failure to reach or read one source.
type Error struct {
	Source string
	// Cause does not repeat the source's name.
	Cause error
}

func (e *Error) Error() string { return "source " + e.Source + ": " + e.Cause.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// rewrap makes an Error of one that has already been wrapped with its source's name.
func rewrap(source string, err error) error {
	return &Error{Source: source, Cause: cmp.Or(errors.Unwrap(err), err)}
}

// Connect opens a source's driver, and checks that it leads to the hub that the
// source is pinned to. The driver stays open until Close. The error is an *Error.
func (r *Resolver) Connect(ctx context.Context, name string) (driver.Driver, error) {
	i := r.index(name)
	if i < 0 {
		return nil, &Error{Source: name, Cause: store.ErrNotFound}
	}
	source := r.all[i]
	opened, err := r.config.Drivers.Open(name, source.Spec)
	if err != nil {
		return nil, rewrap(name, err)
	}
	r.opened = append(r.opened, opened)
	hub, err := opened.Identity(ctx)
	if err != nil {
		return nil, &Error{Source: name, Cause: err}
	}
	if err := source.Accepts(hub); err != nil {
		return nil, rewrap(name, err)
	}
	return opened, nil
}

// Probe checks that this process can reach the sources of some bound rollouts. It
// is cheaper than Connect, because it reads no cluster.
func (r *Resolver) Probe(ctx context.Context, rollouts []spec.Document[spec.Rollout]) error {
	var used []string
	for _, rollout := range rollouts {
		used = append(used, rollout.Spec.Sources...)
	}
	for _, source := range r.all {
		if !slices.Contains(used, source.Name()) {
			continue
		}
		hub, err := r.config.Drivers.Identity(ctx, source.Spec)
		if err != nil {
			return &Error{Source: source.Name(), Cause: err}
		}
		if err := source.Accepts(hub); err != nil {
			return rewrap(source.Name(), err)
		}
	}
	return nil
}

// Warm has a warmer read ahead the hubs of some bound rollouts.
func (r *Resolver) Warm(ctx context.Context, warmer *drivers.Warmer, rollouts []spec.Document[spec.Rollout]) {
	for _, rollout := range rollouts {
		for _, source := range r.all {
			if slices.Contains(rollout.Spec.Sources, source.Name()) {
				warmer.Warm(ctx, r.config.Drivers, source.Document, driver.Request{Target: rollout.Spec.Target, Names: plan.OnlyNames(rollout.Spec)})
			}
		}
	}
}

// Listing is the clusters of one source.
type Listing struct {
	Clusters   []fleet.Cluster
	ObservedAt time.Time
	// FromInventory is set if they were not read from the hub, but are as a worker last recorded them.
	FromInventory bool
}

// ListRecorded is ListClusters for a caller that prefers the inventory, which is quicker than the hub.
func (r *Resolver) ListRecorded(ctx context.Context, db *store.Store, name string) (Listing, error) {
	if db != nil {
		if clusters, observedAt, err := db.Inventory(ctx, name); err == nil && len(clusters) > 0 {
			return Listing{Clusters: clusters, ObservedAt: observedAt}, nil
		}
	}
	return r.ListClusters(ctx, nil, name)
}

// ListClusters reads a source's clusters from its hub. If this process has no
// credentials for it, they come from the inventory in db, which may be nil.
func (r *Resolver) ListClusters(ctx context.Context, db *store.Store, name string) (Listing, error) {
	opened, err := r.Connect(ctx, name)
	if errors.Is(err, drivers.ErrNoCredentials) && db != nil {
		clusters, observedAt, inventoryErr := db.Inventory(ctx, name)
		if inventoryErr == nil && !observedAt.IsZero() {
			return Listing{Clusters: clusters, ObservedAt: observedAt, FromInventory: true}, nil
		}
	}
	if err != nil {
		return Listing{}, err
	}
	clusters, err := opened.Clusters(ctx)
	if err != nil {
		return Listing{}, &Error{Source: name, Cause: err}
	}
	return Listing{Clusters: clusters, ObservedAt: time.Now()}, nil
}
