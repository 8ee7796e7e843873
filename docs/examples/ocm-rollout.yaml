# Enforce two policies, in order: on a canary, then on eight clusters at a time.
apiVersion: refit.dev/v1
kind: Rollout
metadata:
  name: platform
spec:
  selectors: ["env in (staging, prod)"]
  target:
    policies: [policies/platform, policies/operators]
  strategy:
    canaries: [edge-01]
    maxConcurrency: 8
    maxFailures: 1
    stepTimeout: 1m
  actions:
    before:
      addLabels: {upgrading: "true"}
    after:
      removeLabels: [upgrading]
      addLabels: {platform: "1.33"}
    onFailure:
      removeLabels: [upgrading]
  changeRef: CHG-4711
