package driver

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
)

// MaxRereads is the most clusters that a survey reads by name. For more, a list is cheaper.
const MaxRereads = 20

// Refresher brings a driver's caches up to date before a survey, at a cost that follows
// the number of clusters that the survey takes.
type Refresher struct {
	// Cached lists the clusters that the caches hold.
	Cached func(context.Context) ([]fleet.Ref, error)
	// Reread reads one cluster from the hub.
	Reread func(context.Context, fleet.Ref) error
	// Relist reads all of them.
	Relist func(context.Context) error
}

// RefresherOf is the Refresher of a cache that holds one object for each cluster, under the cluster's name.
func RefresherOf[T any](source string, clusters *kube.Cache[T]) Refresher {
	return Refresher{
		Cached: func(ctx context.Context) (refs []fleet.Ref, err error) {
			if err := clusters.Ready(ctx); err != nil {
				return nil, err
			}
			for _, name := range clusters.Names() {
				refs = append(refs, fleet.Ref{Source: source, Namespace: name.Namespace, Name: name.Name})
			}
			return refs, nil
		},
		Reread: func(ctx context.Context, cluster fleet.Ref) error {
			return clusters.Reread(ctx, cluster.Namespace, cluster.Name)
		},
		Relist: clusters.Relist,
	}
}

// Refresh rereads the clusters of a request that names a few. For any other it lists the
// hub, because only the hub knows which clusters have a label now, or have just come.
func (r Refresher) Refresh(ctx context.Context, request Request) error {
	if !request.NamesFew() {
		return r.Relist(ctx)
	}
	cached, err := r.Cached(ctx)
	if err != nil {
		return err
	}
	named, all := findNamed(request.Names, cached)
	if !all {
		return r.Relist(ctx)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, cluster := range named {
		group.Go(func() error { return r.Reread(ctx, cluster) })
	}
	return group.Wait()
}

// NamesFew reports whether a request takes its clusters by name, and so few that each can be read alone.
func (r Request) NamesFew() bool { return len(r.Names) > 0 && len(r.Names) <= MaxRereads }

// findNamed returns the clusters that names spell, and whether each name spells exactly one.
func findNamed(names []string, clusters []fleet.Ref) (named []fleet.Ref, all bool) {
	matches := map[string]int{}
	for _, cluster := range clusters {
		for _, spelling := range cluster.Spellings() {
			if slices.Contains(names, spelling) {
				matches[spelling]++
				named = append(named, cluster)
			}
		}
	}
	return named, !slices.ContainsFunc(names, func(name string) bool { return matches[name] != 1 })
}
