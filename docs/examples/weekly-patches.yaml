# Hands-off patching: every Monday, take each cluster to its minor's newest patch in the Catalog.
apiVersion: refit.dev/v1
kind: Rollout
metadata: {name: weekly-patches}
spec:
  all: true
  target: {track: latestPatch}
  schedule: {cron: "0 9 * * MON", timeZone: Europe/Berlin}
  strategy:
    maxConcurrency: "10%"
    mode: Rolling
    maxFailures: "5%"
    spread: [{label: pair, max: 1}]
  stages:
    - {name: staging, selector: "env=staging", soak: 24h}
    - {name: first-prod, size: "5%", maxConcurrency: 2, maxFailures: 0, soak: 2h}
