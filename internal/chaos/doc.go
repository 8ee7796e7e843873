// Package chaos holds the fault suite: Refit's own binary, PostgreSQL, a NATS
// cluster and kube-apiserver, each a process, under seeded faults.
package chaos
