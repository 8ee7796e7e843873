apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: a, labels: {pool: old}}, status: {nodeInfo: {kubeletVersion: v1.32.9-eks-113cf36}}}
  - {apiVersion: v1, kind: Node, metadata: {name: b, labels: {pool: new}}, status: {nodeInfo: {kubeletVersion: v1.33.4-eks-99d6cc0}}}
