apiVersion: v2
name: refit
description: Upgrades fleets of Kubernetes clusters in safe batches, and keeps the record
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
