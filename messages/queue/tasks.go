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

const (
	publishTimeout = 3 * time.Second
	// Postgres re-dispatches whatever is still wanted, so old messages may go.
	taskMaxAge = time.Hour
)

// Internal is the channel between the schedulers and workers of one
// installation. It is not for other programs.
type Internal struct {
	*Queue
	stream, prefix string
}

// Internal opens an installation's channel. Its subjects hold the installation's
// id, so that two databases never take each other's tasks.
func (q *Queue) Internal(installation string) *Internal {
	return &Internal{Queue: q, stream: "REFIT_TASKS_" + installation, prefix: "refit.internal." + installation + "."}
}

func (q *Internal) taskSubject(kind messages.Kind, source string) string {
	return q.prefix + "tasks." + string(kind) + "." + source
}

// EnsureTasks creates the task stream if it is not there.
func (q *Internal) EnsureTasks(ctx context.Context) error {
	return q.ensureStream(ctx, jetstream.StreamConfig{Name: q.stream, Subjects: []string{q.prefix + "tasks.>"},
		Retention: jetstream.WorkQueuePolicy, MaxAge: taskMaxAge})
}

// ensureStream leaves an existing stream as its operator has tuned it.
func (q *Queue) ensureStream(ctx context.Context, config jetstream.StreamConfig) error {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	config.Storage, config.Replicas = jetstream.FileStorage, q.replicas
	if _, err := q.js.CreateStream(ctx, config); err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return fmt.Errorf("create JetStream stream %s: %w", config.Name, err)
	}
	return nil
}

// Publish stores tasks in the stream. After an error, send them all again.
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
		return errors.Join(fmt.Errorf("publish tasks: %w", err), q.EnsureTasks(ctx))
	}
	return nil
}

func (q *Queue) publishAll(ctx context.Context, batch []*nats.Msg) error {
	if !q.conn.IsConnected() {
		return nats.ErrDisconnected
	}
	futures := make([]jetstream.PubAckFuture, len(batch))
	for i, message := range batch {
		var err error
		if futures[i], err = q.js.PublishMsgAsync(message); err != nil {
			return err
		}
	}
	for _, future := range futures {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Consume runs handle for each task of one kind and source, at most capacity at
// once, until ctx ends and they have returned. handle calls ack as soon as the
// task is claimed or known to need nothing. Those that come by overlooked, and not
// by NATS, are handled as far as there is room.
func (q *Internal) Consume(ctx context.Context, kind messages.Kind, source string, capacity int, overlooked <-chan []messages.Task,
	handle func(task messages.Task, ack func()),
) {
	work := newCrew(capacity)
	defer work.Wait()
	work.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case tasks := <-overlooked:
				for _, task := range tasks {
					work.startIfIdle(func() { handle(task, func() {}) })
				}
			}
		}
	})
	config := jetstream.ConsumerConfig{Durable: string(kind) + "_" + source, FilterSubject: q.taskSubject(kind, source),
		AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1}
	q.consume(ctx, work, func() (jetstream.Consumer, error) {
		if err := q.EnsureTasks(ctx); err != nil {
			return nil, err
		}
		return q.js.CreateOrUpdateConsumer(ctx, q.stream, config)
	}, func(message jetstream.Msg) {
		ack := func() { _ = message.Ack() } // unacked, it comes again and finds nothing to claim
		var task messages.Task
		if err := json.Unmarshal(message.Data(), &task); err != nil || task.Kind != kind || task.Source != source {
			q.log.Warn("dropped a message that is not a task", "subject", message.Subject())
			ack()
			return
		}
		handle(task, ack)
	})
}
