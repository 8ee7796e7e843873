# The versions on offer. With no update rules, a cluster moves one minor at a time.
apiVersion: refit.dev/v1
kind: Catalog
metadata: {name: stable}
spec:
  versions:
    - {version: 1.31.9, retired: true}
    - 1.32.9
    - 1.32.9+rke2r1
    - {version: 1.33.4, default: true}
    - {version: 1.33.4+rke2r1, default: true}
