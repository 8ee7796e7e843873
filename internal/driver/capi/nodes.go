package capi

import (
	"context"
	"time"

	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/version"
)

const (
	// nodesEvery is how often a workload cluster is asked, while a job needs its Nodes.
	nodesEvery   = 5 * time.Second
	nodesTimeout = 10 * time.Second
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
			time.AfterFunc(nodesEvery/2, func() { d.nodes.Delete(key) })
		}
		return reading.kubelets, reading.err
	})
}

func (d *Driver) readKubelets(ctx context.Context, namespace, cluster string) (map[string]version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, nodesTimeout)
	defer cancel()
	workload, err := d.Workload(ctx, kube.SecretKey{Namespace: namespace, Name: cluster + "-kubeconfig", Key: "value"})
	if err != nil {
		return nil, err
	}
	defer workload.Close()
	kubelets := map[string]version.Version{}
	_, err = workload.Each(ctx, kube.Nodes, kube.Query{}, func(node *kube.Object) { kubelets[node.GetName()] = kube.Kubelet(node) })
	return kubelets, err
}
