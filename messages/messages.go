// Package messages defines the subjects and payloads that Refit sends over NATS.
// It does no I/O.
package messages

// Kind is a kind of task. Each has its own consumer and capacity on each source.
type Kind string

// The kinds of task.
const (
	Survey    Kind = "survey"
	Upgrade   Kind = "upgrade"
	Cleanup   Kind = "cleanup"
	Inventory Kind = "inventory"
)

// Task tells a worker that a row in Postgres is waiting to be claimed. It holds
// ids alone, so a duplicate, a late one or a lost one does no harm. Its form and
// its subject are internal to Refit.
type Task struct {
	Kind   Kind   `json:"kind"`
	Source string `json:"source"`
	ID     int64  `json:"id"`
}
