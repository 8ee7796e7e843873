apiVersion: kubermatic.k8c.io/v1
kind: KubermaticConfiguration
metadata: {name: kubermatic, namespace: kubermatic}
spec:
  ingress: {domain: example.com}
  versions:
    default: v1.33.4
    versions: [v1.31.2, v1.31.7, v1.32.3, v1.32.8, v1.33.4]
    updates:
      - {from: "< 1.31.7", to: 1.31.7, automaticNodeUpdate: true}
      - {from: 1.31.*, to: 1.32.*}
      - {from: 1.32.*, to: 1.33.*}
    providerIncompatibilities:
      - {provider: vsphere, version: 1.32.*, condition: inTreeProvider, operation: UPGRADE}
