package capi

import (
	"fmt"
	"testing"

	"github.com/refit-fleet/refit/internal/catalog"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

type fields = map[string]any

// savedFleet has clusters on twenty versions, each with 3 machines in its control plane and 7 in a pool.
func savedFleet(clusters int) *Saved {
	var saved Saved
	add := func(group, kind, name string, metadata, spec, status fields) {
		metadata["name"] = name
		saved.Add(&kube.Object{Object: fields{"apiVersion": group + "/v1beta2", "kind": kind, "metadata": metadata, "spec": spec, "status": status}})
	}
	for i := range clusters {
		name, running := fmt.Sprint("c", i), fmt.Sprintf("v1.%d.%d", 30+i%4, i%5)
		whole := func(count int64) fields {
			return fields{"replicas": count, "readyReplicas": count, "upToDateReplicas": count}
		}
		add(Group, "Cluster", name, fields{}, fields{"controlPlaneRef": fields{"kind": "KubeadmControlPlane", "name": name}}, nil)
		status := whole(3)
		status["version"] = running
		add("controlplane."+Group, "KubeadmControlPlane", name, fields{}, fields{"version": running}, status)
		add(Group, "MachineDeployment", name, fields{}, fields{"clusterName": name, "template": fields{"spec": fields{"version": running}}}, whole(7))
		for m := range 10 {
			metadata := fields{"labels": fields{clusterLabel: name, Group + "/deployment-name": name}}
			if m < 3 {
				metadata = fields{"labels": fields{clusterLabel: name, Group + "/control-plane": ""},
					"ownerReferences": []any{fields{"kind": "KubeadmControlPlane", "name": name}}}
			}
			add(Group, "Machine", fmt.Sprint(name, "-", m), metadata, fields{"version": running}, fields{"nodeInfo": fields{"kubeletVersion": running}})
		}
	}
	return &saved
}

func BenchmarkDriftAndPaths(b *testing.B) {
	var written spec.Catalog
	for i := range 50 {
		written.Versions = append(written.Versions, spec.CatalogEntry{Version: fmt.Sprintf("1.%d.%d", 30+i/10, i%10)})
	}
	request := driver.Request{Target: spec.Target{Version: "1.34"}, Parts: true, Selects: func(fleet.Cluster) bool { return true },
		Catalog: catalog.New(new(spec.NewDocument(spec.KindCatalog, "c", written)))}
	for _, clusters := range []int{1000, 10000} {
		b.Run(fmt.Sprint(clusters, "-clusters"), func(b *testing.B) {
			saved := savedFleet(clusters)
			b.ReportAllocs()
			for b.Loop() {
				if findings := saved.Survey("hub", request); len(findings) != clusters || len(findings[0].Steps) != 8 || len(findings[0].Parts) != 12 {
					b.Fatalf("got %d findings, the first %+v", len(findings), findings[0])
				}
			}
		})
	}
}
