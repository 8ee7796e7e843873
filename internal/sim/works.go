package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/refit-fleet/refit/internal/kube"
)

const workGroup = "work.open-cluster-management.io"

// What a hub asks its clusters to apply, and the templates for it.
var (
	ManifestWorks = kube.NewResource(workGroup, "v1", "manifestworks", "ManifestWork")
	WorkTemplates = kube.NewResource(workGroup, "v1alpha1", "manifestworkreplicasets", "ManifestWorkReplicaSet")
)

// AddWorkTemplate makes a template whose work is complete once its cluster reports
// phase=done. A cluster then runs the version of the policy of the same name, if there is one.
func (f *OCM) AddWorkTemplate(ctx context.Context, name string) error {
	template := WorkTemplates.New(f.Name, name, fields{"spec": fields{"cascadeDeletionPolicy": "Background", "placementRefs": list{fields{"name": "none"}},
		"manifestWorkTemplate": fields{"workload": fields{"manifests": list{fields{"apiVersion": "v1", "kind": "ConfigMap", "metadata": fields{"name": name}}}}}}})
	template.SetAnnotations(map[string]string{"openshift-cluster-group-upgrades/expectedValues": `[{"manifestIndex": 0, "name": "phase", "value": "done"}]`})
	_, err := f.server.create(ctx, WorkTemplates, template)
	return err
}

// playWorks applies a cluster's works at once; only their feedback says when they are through.
func (f *OCM) playWorks(ctx context.Context, cluster string) error {
	var faults []error
	works := f.works.Of(cluster)
	for _, work := range works {
		name, phase := kube.Text(kube.Items(work.Object, "spec", "workload", "manifests")[0], "metadata", "name"), "working"
		f.mu.Lock()
		spoke := f.spokes[cluster]
		if len(works) > 1 || kube.Text(work.Object, "spec", "deleteOption", "propagationPolicy") != "Orphan" {
			name += " (beside another, or not orphaning)"
		}
		if !slices.Contains(spoke.Enforced, name) {
			spoke.Enforced = append(spoke.Enforced, name)
		}
		if !spoke.Stuck {
			phase, spoke.Version = "done", cmp.Or(f.versions[name], spoke.Version)
		}
		version := spoke.Version
		f.mu.Unlock()
		var conditions list
		for _, holding := range []string{"Applied", "Available", "StatusFeedbackSynced"} {
			conditions = append(conditions, fields{"type": holding, "status": "True", "reason": holding, "message": "",
				"lastTransitionTime": longAgo, "observedGeneration": work.GetGeneration()})
		}
		if object, registered := f.clusters.Get("", cluster); registered {
			faults = append(faults, f.clusters.update(ctx, object, fields{"status": fields{"version": fields{"kubernetes": "v" + version}}}))
		}
		faults = append(faults, f.works.update(ctx, work, fields{"status": fields{"conditions": conditions, "resourceStatus": fields{"manifests": list{fields{
			"resourceMeta": fields{"ordinal": 0}, "conditions": conditions,
			"statusFeedback": fields{"values": list{fields{"name": "phase", "fieldValue": fields{"type": "String", "string": phase}}}}}}}}}))
	}
	return errors.Join(faults...)
}
