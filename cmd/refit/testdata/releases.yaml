apiVersion: v1
kind: List
items:
  - apiVersion: release.giantswarm.io/v1alpha1
    kind: Release
    metadata: {name: v2.0.0}
    spec: &second
      components: [{name: azure-operator, version: 1.0.0}, {name: calico, version: 1.0.0}, {name: containerlinux, version: 1.0.0},
                   {name: etcd, version: 1.0.0}, {name: kubernetes, version: 1.33.4}]
  - {apiVersion: release.giantswarm.io/v1alpha1, kind: Release, metadata: {name: v2.0.1}, spec: *second}
  - {apiVersion: v1, kind: Node, metadata: {name: same-components, labels: {release.giantswarm.io/version: 2.0.0}}}
  - {apiVersion: v1, kind: Node, metadata: {name: release-gone, labels: {release.giantswarm.io/version: 1.0.0}}}
