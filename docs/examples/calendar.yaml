# Each region upgrades on its own Saturday night, and production stands still over the year's end.
apiVersion: refit.dev/v1
kind: Window
metadata: {name: eu-weekend}
spec:
  selector: "region=eu"
  cron: "0 22 * * SAT"
  duration: 6h
  timeZone: Europe/Berlin
  finishBy: true
---
apiVersion: refit.dev/v1
kind: Window
metadata: {name: us-second-saturday}
spec:
  selector: "region=us"
  cron: "0 22 * * SAT"
  weeksOfMonth: [2]
  duration: 6h
  timeZone: America/New_York
---
apiVersion: refit.dev/v1
kind: Window
metadata: {name: elsewhere}
spec:
  always: true
---
apiVersion: refit.dev/v1
kind: Freeze
metadata: {name: year-end}
spec:
  selector: "env=prod"
  from: 2026-12-18
  until: 2027-01-04
  reason: peak trading
  allow: {changes: [patch]}
