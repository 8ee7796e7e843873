package control

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/store"
)

// History streams the rows of job_history that match, oldest first. A viewer of only some clusters must name one of them.
func (c *Controller) History(ctx context.Context, who Principal, filter store.HistoryFilter, sink store.RowSink) error {
	if err := who.Require(Viewer); err != nil {
		return err
	}
	for _, state := range filter.States {
		if !slices.Contains(plan.JobStates, plan.JobState(state)) {
			return Invalidf("--state %q: use one of %v", state, plan.JobStates)
		}
	}
	if scope, _ := who.Scope(Viewer); scope == nil || filter.Cluster == "" {
		if err := who.RequireEverywhere(Viewer, "history with no cluster named"); err != nil {
			return err
		}
		return classify(c.store.History(ctx, filter, sink))
	}
	found, err := c.store.Locate(ctx, filter.Cluster)
	if err != nil {
		return classify(err)
	}
	if err := c.AuthorizeCluster(ctx, who, Viewer, found.Cluster); err != nil {
		return err
	}
	filter.Cluster = found.Cluster
	return classify(c.store.History(ctx, filter, sink))
}

// Runs streams the rows of run_history, oldest first: those of one rollout or, with no name, all.
func (c *Controller) Runs(ctx context.Context, who Principal, rollout string, sink store.RowSink) error {
	var err error
	if rollout == "" {
		err = who.RequireEverywhere(Viewer, "listing the runs of all rollouts")
	} else {
		// A name with no run is an error, and not an empty list.
		_, err = c.Status(ctx, who, Run{Rollout: rollout}, true)
	}
	if err != nil {
		return err
	}
	return classify(c.store.Runs(ctx, rollout, sink))
}

// Query streams the result of one read-only statement. It can read all that the database role can, so it is for admins.
func (c *Controller) Query(ctx context.Context, who Principal, sql string, sink store.RowSink) error {
	if err := who.RequireEverywhere(Admin, "a query in SQL"); err != nil {
		return err
	}
	return c.store.Query(ctx, sql, sink)
}

// Prune archives the history from before a time, and then deletes it.
func (c *Controller) Prune(ctx context.Context, who Principal, before time.Time, archive store.Archive) ([]store.Pruned, error) {
	if err := who.RequireEverywhere(Admin, "pruning history"); err != nil {
		return nil, err
	}
	commands, err := c.commands(who, Admin)
	if err != nil {
		return nil, err
	}
	pruned, err := commands.Prune(ctx, before, archive)
	if errors.Is(err, store.ErrNotOwner) {
		return nil, WithKind(ErrForbidden, err)
	}
	return pruned, classify(err)
}

// Prunable counts the history that Prune would delete.
func (c *Controller) Prunable(ctx context.Context, who Principal, before time.Time) ([]store.Pruned, error) {
	if err := who.RequireEverywhere(Admin, "pruning history"); err != nil {
		return nil, err
	}
	prunable, err := c.store.Prunable(ctx, before)
	return prunable, classify(err)
}
