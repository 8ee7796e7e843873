apiVersion: refit.dev/v1
kind: Catalog
metadata: {name: stable}
spec:
  versions:
    - {version: 1.31.9+rke2r1, retired: true}
    - 1.32.9+rke2r1
    - 1.32.9+rke2r2
    - 1.33.4+rke2r1
    - {version: 1.32.9, defaultFor: [windows]}
    - {version: 1.33.4, default: true, platforms: [linux]}
    - 1.36.0
