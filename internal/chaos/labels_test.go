package chaos

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/chaos/audit"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/sim"
)

func actionsOf(rollout string) string {
	return fmt.Sprintf(`{"before": {"addLabels": {%q: ""}}, "after": {"addLabels": {%q: ""}}, "onFailure": {"addLabels": {%q: ""}}}`,
		rollout+audit.Before, rollout+audit.After, rollout+audit.OnFailure)
}

// removeActionLabels removes each job's labels once it has ended, so that the audit can
// see an action that is applied again.
func (in *installation) removeActionLabels(ctx context.Context) {
	type ended struct{ Rollout, Source, Name string }
	removed := map[ended]bool{}
	for ctx.Err() == nil {
		rows, _ := in.Query(ctx, `select rollout, source, cluster_name from job_history where finished_at is not null`)
		jobs, _ := pgx.CollectRows(rows, pgx.RowToStructByPos[ended]) // Postgres may be down
		for _, job := range jobs {
			if removed[job] {
				continue
			}
			_, err := in.setLabels(ctx, job.Source, job.Name, map[string]any{job.Rollout + audit.Before: nil, job.Rollout + audit.After: nil, job.Rollout + audit.OnFailure: nil})
			removed[job] = err == nil
		}
		sleep(ctx, 300*time.Millisecond)
	}
}

// setLabels relies on each Cluster API source having the name of its namespace.
func (in *installation) setLabels(ctx context.Context, source, cluster string, labels map[string]any) (*kube.Object, error) {
	resource := sim.ManagedClusters
	namespace := ""
	if source != "policies" {
		resource = sim.Newest.Resources()["Cluster"]
		namespace = source
	}
	return in.hub.Client.Patch(ctx, resource, namespace, cluster, map[string]any{"metadata": map[string]any{"labels": labels}})
}
