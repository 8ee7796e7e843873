package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/refit-fleet/refit/messages"
)

// taskMaxAge lets old messages go. The schedulers send again any task that is still wanted.
const taskMaxAge = time.Hour

// Internal carries the messages between the schedulers and the workers of one
// installation. It is not for other programs.
type Internal struct {
	*Queue
	// stream is the name of the installation's task stream.
	stream string
	// prefix begins each of the installation's subjects.
	prefix string
}

// Internal returns the queue of one installation. Its subjects hold the
// installation's id, so that two installations never take each other's tasks.
func (q *Queue) Internal(installation string) *Internal {
	return &Internal{Queue: q, stream: "REFIT_TASKS_" + installation, prefix: "refit.internal." + installation + "."}
}

func (q *Internal) taskSubject(kind messages.Kind, source string) string {
	return q.prefix + "tasks." + string(kind) + "." + source
}

// EnsureTasks creates the task stream if it does not exist.
func (q *Internal) EnsureTasks(ctx context.Context) error {
	return q.ensureStream(ctx, jetstream.StreamConfig{
		Name:      q.stream,
		Subjects:  []string{q.prefix + "tasks.>"},
		Retention: jetstream.WorkQueuePolicy,
		MaxAge:    taskMaxAge,
	})
}

// Publish stores tasks in the stream. After an error, send all of them again.
func (q *Internal) Publish(ctx context.Context, tasks []messages.Task) error {
	batch := make([]*nats.Msg, len(tasks))
	for i, task := range tasks {
		body, err := json.Marshal(task)
		if err != nil {
			return err
		}
		batch[i] = &nats.Msg{Subject: q.taskSubject(task.Kind, task.Source), Data: body}
	}
	if err := q.publishAll(ctx, batch); err != nil {
		// The server may have lost the stream. Create it for the caller's next try.
		return errors.Join(fmt.Errorf("publish tasks: %w", err), q.EnsureTasks(ctx))
	}
	return nil
}

// ErrNoStream means that the task stream does not exist.
var ErrNoStream = errors.New("no scheduler or worker has made its stream")

// Probe stores a message that no worker takes, and so shows whether tasks can be sent. It expires as they do.
func (q *Internal) Probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := q.js.Publish(ctx, q.prefix+"tasks.probe", nil, jetstream.WithRetryAttempts(0))
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		return ErrNoStream
	}
	return err
}

// returnDelay is how long a task that was handed back waits before it is delivered again.
const returnDelay = 500 * time.Millisecond

// Delivery is one task, as a worker receives it.
type Delivery struct {
	Task messages.Task
	// message is nil if the task did not come through NATS.
	message jetstream.Msg
}

// Ack says that the task is claimed, or needs no work. If the ack is lost, the task
// comes again and finds nothing to claim.
func (d Delivery) Ack() {
	if d.message != nil {
		_ = d.message.Ack()
	}
}

// Return hands the task back for another worker. If that is lost, it comes again later.
func (d Delivery) Return() {
	if d.message != nil {
		_ = d.message.NakWithDelay(returnDelay)
	}
}

// Receive runs handle for each task of one kind and source, at most capacity at
// once. It returns when ctx has ended and every handler has returned.
//
// handle must call Ack or Return before it starts on the work.
//
// undelivered carries tasks that the caller found in PostgreSQL because NATS did
// not deliver them. They share the same capacity. Those that do not fit are
// dropped, so the caller must offer them again.
func (q *Internal) Receive(ctx context.Context, kind messages.Kind, source string, capacity int, undelivered <-chan []messages.Task, handle func(Delivery)) {
	handlers := newPool(capacity)
	defer handlers.Wait()
	handlers.Go(func() { handleUndelivered(ctx, handlers, undelivered, handle) })

	open := func() (jetstream.Consumer, error) { return q.openTaskConsumer(ctx, kind, source) }
	q.consume(ctx, handlers, open, func(message jetstream.Msg) {
		delivery := Delivery{message: message}
		err := json.Unmarshal(message.Data(), &delivery.Task)
		if err != nil || delivery.Task.Kind != kind || delivery.Task.Source != source {
			q.log.Warn("dropped a message that is not a task", "subject", message.Subject())
			delivery.Ack()
			return
		}
		handle(delivery)
	})
}

// Consume is Receive for a handler that never hands a task back.
func (q *Internal) Consume(ctx context.Context, kind messages.Kind, source string, capacity int, undelivered <-chan []messages.Task,
	handle func(task messages.Task, ack func()),
) {
	q.Receive(ctx, kind, source, capacity, undelivered, func(delivery Delivery) { handle(delivery.Task, delivery.Ack) })
}

// openTaskConsumer returns the durable consumer that all workers of a source share
// for one kind of task. It creates the stream and the consumer if they are missing.
func (q *Internal) openTaskConsumer(ctx context.Context, kind messages.Kind, source string) (jetstream.Consumer, error) {
	if err := q.EnsureTasks(ctx); err != nil {
		return nil, err
	}
	return q.js.CreateOrUpdateConsumer(ctx, q.stream, jetstream.ConsumerConfig{
		Durable:       string(kind) + "_" + source,
		FilterSubject: q.taskSubject(kind, source),
		AckPolicy:     jetstream.AckExplicitPolicy,
		MaxAckPending: -1, // each worker's capacity is the limit
	})
}

// handleUndelivered starts each task from undelivered that finds a free slot, until ctx ends.
func handleUndelivered(ctx context.Context, handlers *pool, undelivered <-chan []messages.Task, handle func(Delivery)) {
	for {
		select {
		case <-ctx.Done():
			return
		case tasks := <-undelivered:
			for _, task := range tasks {
				handlers.tryStart(func() { handle(Delivery{Task: task}) })
			}
		}
	}
}
