package capi

import (
	"context"
	"time"

	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/version"
)

type nodeReading struct {
	kubelets map[string]version.Version
	err      error
}

// askNodes completes the pools that only the workload cluster can speak for, and
// reports whether there are any.
func (d *Driver) askNodes(ctx context.Context, taken snapshot, model drift.Cluster) bool {
	return withNodes(model, taken.units, func() (map[string]version.Version, error) {
		key := driver.Key(taken.cluster.Namespace, model.Name)
		remembered, _ := d.nodes.Load(key)
		reading, known := remembered.(nodeReading)
		if !known {
			reading.kubelets, reading.err = d.readKubelets(ctx, taken.cluster.Namespace, model.Name)
			d.nodes.Store(key, reading)
			time.AfterFunc(driver.AskEvery/2, func() { d.nodes.Delete(key) })
		}
		return reading.kubelets, reading.err
	})
}

// Kubeconfig is where a management cluster keeps a workload cluster's.
func Kubeconfig(namespace, cluster string) kube.SecretKey {
	return kube.SecretKey{Namespace: namespace, Name: cluster + "-kubeconfig", Key: "value"}
}

func (d *Driver) readKubelets(ctx context.Context, namespace, cluster string) (map[string]version.Version, error) {
	kubelets := map[string]version.Version{}
	return kubelets, d.Visit(ctx, Kubeconfig(namespace, cluster), func(ctx context.Context, workload *kube.Client) error {
		nodes, err := workload.ListNodes(ctx, "")
		for _, node := range nodes {
			kubelets[node.Name] = node.Kubelet
		}
		return err
	})
}
