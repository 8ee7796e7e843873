apiVersion: v1
kind: List
items:
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    metadata: {name: lab}
    spec: {controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: RKE2ControlPlane, name: lab}}
  - apiVersion: controlplane.cluster.x-k8s.io/v1beta2
    kind: RKE2ControlPlane
    metadata: {name: lab}
    spec:
      version: v1.33.4+rke2r1
      serverConfig: {cni: cilium, tlsSan: [], etcd: {exposeMetrics: false}}
      machineTemplate: {spec: {infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DevMachineTemplate, name: large}}}
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Machine
    metadata: &member
      name: behind
      labels: {cluster.x-k8s.io/cluster-name: lab, cluster.x-k8s.io/control-plane: ""}
      ownerReferences: [{kind: RKE2ControlPlane, name: lab}]
      annotations: {controlplane.cluster.x-k8s.io/rke2-server-configuration: '{"cni": "canal"}'}
    spec:
      version: v1.32.9+rke2r1
      infrastructureRef: {kind: DevMachine, name: behind}
      bootstrap: {configRef: {kind: RKE2Config, name: behind}}
  - apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: DevMachine
    metadata:
      name: behind
      annotations:
        cluster.x-k8s.io/cloned-from-name: small
        cluster.x-k8s.io/cloned-from-groupkind: DevMachineTemplate.infrastructure.cluster.x-k8s.io
  - apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
    kind: RKE2Config
    metadata: {name: behind}
    spec: {files: [{path: /etc/password, content: hunter2}]}
  # Defaults that were filled in with nothing, and objects that were not saved, are no drift.
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Machine
    metadata:
      <<: *member
      name: empty-defaults
      annotations: {controlplane.cluster.x-k8s.io/rke2-server-configuration: '{"cni": "cilium"}'}
    spec: {version: v1.33.4+rke2r1, infrastructureRef: {kind: DevMachine, name: not-saved}}
  # Nor is a new default that the provider itself discounts.
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Machine
    metadata: {<<: *member, name: vouched-for}
    spec: {version: v1.33.4+rke2r1}
    status: {conditions: [{type: UpToDate, status: "True"}]}
