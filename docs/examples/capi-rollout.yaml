# Take a mixed kubeadm and RKE2 fleet to the newest 1.33, each cluster by its own route.
apiVersion: refit.dev/v1
kind: Catalog
metadata:
  name: stable
spec:
  versions:
    - {version: 1.31.9, retired: true}
    - {version: 1.31.9+rke2r1, retired: true}
    - 1.32.9
    - 1.32.9+rke2r1
    - {version: 1.33.4, default: true}
    - {version: 1.33.4+rke2r1, default: true}
---
apiVersion: refit.dev/v1
kind: Rollout
metadata:
  name: k8s-1-33
spec:
  selectors: ["env in (staging, prod)"]
  target:
    version: 1.33
  strategy:
    canaries: [edge-01]
    maxConcurrency: 10
    maxFailures: 1
    stepTimeout: 1m
    readyTimeout: 30s
  actions:
    before:
      addLabels: {upgrading: "true"}
    after:
      removeLabels: [upgrading]
    onFailure:
      removeLabels: [upgrading]
  changeRef: CHG-4711
