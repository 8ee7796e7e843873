// Package e2e tests whole runs: a scheduler and a worker in the test's process,
// on real PostgreSQL, NATS and kube-apiserver.
package e2e
