package ocm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/names"
	"github.com/refit-fleet/refit/internal/spec"
)

// deletionTimeout is how long a job keeps its slot while its last work is being deleted.
const deletionTimeout = time.Minute

// workDriver is the driver for a target of ManifestWorks. No cluster counts as
// done already: each gets every work, one after the other.
type workDriver struct{ *policyDriver }

func applyStep(template string) fleet.Step { return fleet.Step{Kind: fleet.StepApply, Unit: template} }

func workName(owner fleet.Owner, template string) string {
	return names.Suffixed("refit-"+parsePolicyRef(template).name, names.Hash(runLabelPrefix(owner), template), names.MaxLabel)
}

func (d workDriver) Survey(ctx context.Context, request driver.Request) (findings []fleet.Finding, err error) {
	if err := driver.RefresherOf(d.Source, d.clusters).Refresh(ctx, request); err != nil {
		return nil, explainUnserved(err)
	}
	goal := fleet.Goal{Works: map[string]string{}}
	var warnings []string
	for _, template := range request.Target.ManifestWorks {
		object, err := d.template(ctx, parsePolicyRef(template))
		if err != nil {
			return nil, err
		}
		goal.Works[template] = digest(object)
		if kube.Text(object.Object, "spec", "deleteOption", "propagationPolicy") != "Orphan" {
			warnings = append(warnings, fmt.Sprintf("ManifestWorkReplicaSet %s has a deleteOption that does not orphan all its objects, "+
				"so the cluster deletes them when the step is over: to keep them, remove it or set propagationPolicy: Orphan", template))
		}
	}
	for _, cluster := range d.clusters.All() {
		if listed := cluster.listed(d.Source); !cluster.Deleting && request.Selects(listed) {
			found := fleet.Finding{Goal: goal, Warnings: warnings, Observation: fleet.Observation{Cluster: listed, NotReady: cluster.unusable}}
			for _, template := range request.Target.ManifestWorks {
				found.Steps = append(found.Steps, applyStep(template))
			}
			findings = append(findings, found)
		}
	}
	return findings, nil
}

func digest(template *kube.Object) string { return names.Hash(asJSON(template.Object)) }

func (d workDriver) Preflight(ctx context.Context, _ driver.Request, _ []fleet.Finding) error {
	return d.Require(ctx, slices.Concat(kube.Permissions(managedClusters, "", "patch"),
		kube.Permissions(manifestWorks, "", "get", "list", "watch", "create", "delete")))
}

func (d workDriver) Observe(ctx context.Context, job driver.Job) (fleet.Observation, error) {
	if err := errors.Join(d.clusters.Ready(ctx), d.works().Ready(ctx)); err != nil {
		return fleet.Observation{}, err
	}
	cluster, found := d.clusters.Get("", job.Cluster.Name)
	if !found || cluster.UID != job.Cluster.UID || cluster.Deleting {
		return driver.Gone(job), nil
	}
	seen := fleet.Observation{Cluster: cluster.listed(d.Source), Basis: cluster, NotReady: cluster.unusable, Moving: cluster.unusable != ""}
	for _, template := range job.Target.ManifestWorks {
		step := applyStep(template).String()
		existing, exists := d.works().Get(cluster.Name, workName(job.Owner, template))
		unmet := cmp.Or(cluster.unusable, existing.unmet)
		seen.Standing = seen.Standing || exists // the agent applies a work again for as long as it exists
		open := step == job.Step && exists && !existing.Deleting
		switch {
		case slices.Contains(job.Done, step):
			continue
		case open && unmet == "":
			seen.Progress = fleet.Reached
			continue
		case open:
			seen.Progress = fleet.UnderWay
			seen.Waiting = "ManifestWork " + existing.Name + ": " + unmet
		}
		seen.Steps = append(seen.Steps, applyStep(template))
		if slices.Contains(job.Tried, step) && job.Step == "" || step == job.Step {
			seen.Irrevocable = "what its ManifestWork has applied may stay on the cluster"
		}
	}
	return seen, nil
}

func (d workDriver) Reread(ctx context.Context, job driver.Job) error {
	faults := []error{d.clusters.Reread(ctx, "", job.Cluster.Name)}
	for _, template := range job.Target.ManifestWorks {
		faults = append(faults, d.works().Reread(ctx, job.Cluster.Name, workName(job.Owner, template)))
	}
	return errors.Join(faults...)
}

// deleteWorks deletes those of a job's works whose step it picks, and reports whether any is still there.
func (d workDriver) deleteWorks(ctx context.Context, job driver.Job, picks func(step string) bool) (left bool, err error) {
	for _, template := range job.Target.ManifestWorks {
		if existing, exists := d.works().Get(job.Cluster.Name, workName(job.Owner, template)); exists && picks(applyStep(template).String()) {
			left = true
			if !existing.Deleting {
				err = errors.Join(err, d.Delete(ctx, manifestWorks, existing.Namespace, existing.Name, existing.UID))
			}
		}
	}
	return left, err
}

// Prepare sees the last work gone, since the next may manage the same objects.
func (d workDriver) Prepare(ctx context.Context, job driver.Job, _ fleet.Observation) error {
	changed, cancel := d.Changes(job.Cluster)
	defer cancel()
	for deadline := time.After(deletionTimeout); ; {
		if left, err := d.deleteWorks(ctx, job, func(step string) bool { return slices.Contains(job.Done, step) }); err != nil || !left {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-deadline:
			return errors.New("its last ManifestWork is still being deleted")
		case <-changed:
		}
	}
}

func (d workDriver) Step(ctx context.Context, job driver.Job, seen fleet.Observation, edits spec.Edits) error {
	template := seen.Steps[0].Unit
	object, err := d.template(ctx, parsePolicyRef(template))
	if err != nil {
		return err
	}
	if digest(object) != job.Goal.Works[template] {
		return driver.Refusef("ManifestWorkReplicaSet %s has been edited since the run was planned", template)
	}
	object.SetNamespace(job.Cluster.Name)
	object.SetName(workName(job.Owner, template))
	cluster, _ := seen.Basis.(managedCluster)
	if err := d.writer.Write(ctx, driver.ActionsChange(clusterKind, cluster.Meta, edits)); err != nil {
		return err
	}
	if err := job.Ledger.Ensure(ctx, driver.LedgerEntry(manifestWorks, object.GetNamespace(), object.GetName()), func(ctx context.Context) (string, error) {
		return d.CreateOwned(ctx, job.Owner, manifestWorks, object)
	}); err != nil {
		return err
	}
	return d.works().Reread(ctx, object.GetNamespace(), object.GetName())
}

// Finalize deletes the job's works, which the cluster would otherwise go on enforcing.
func (d workDriver) Finalize(ctx context.Context, job driver.Job, seen fleet.Observation, edits spec.Edits) error {
	if _, err := d.deleteWorks(ctx, job, func(string) bool { return true }); err != nil {
		return err
	}
	return d.policyDriver.Finalize(ctx, job, seen, edits)
}

func (workDriver) RevertedBy(context.Context, driver.Job) string {
	return "something deleted its ManifestWork"
}
