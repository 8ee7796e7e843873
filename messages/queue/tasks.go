package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/refit-fleet/refit/messages"
)

const (
	publishTimeout = 3 * time.Second
	fetchWait      = 5 * time.Second
	fetchRetry     = 250 * time.Millisecond
	// maxFetch lets workers share a large batch, and take a small one in a single trip.
	maxFetch = 64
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
// task is claimed or known to need nothing.
func (q *Internal) Consume(ctx context.Context, kind messages.Kind, source string, capacity int, handle func(task messages.Task, ack func())) {
	config := jetstream.ConsumerConfig{Durable: string(kind) + "_" + source, FilterSubject: q.taskSubject(kind, source),
		AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1}
	q.consume(ctx, capacity, func() (jetstream.Consumer, error) {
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

// consume asks only for as many messages as it can start on, because one that
// waits in a buffer is redelivered. After any error it makes the consumer anew:
// the server may have come back empty.
func (q *Queue) consume(ctx context.Context, capacity int, open func() (jetstream.Consumer, error), handle func(jetstream.Msg)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	busy := make(chan struct{}, capacity)
	start := func(message jetstream.Msg) {
		busy <- struct{}{}
		handlers.Go(func() {
			defer func() { <-busy }()
			handle(message)
		})
	}
	for failures := 0; ctx.Err() == nil; failures++ {
		consumer, err := open()
		for err == nil {
			if err = fetch(ctx, consumer, busy, start); err == nil {
				failures = 0
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(fetchRetry << min(failures, 3)):
			if failures == 2 {
				q.log.Warn("cannot take messages from NATS; still trying", "error", err)
			}
		}
	}
}

func fetch(ctx context.Context, consumer jetstream.Consumer, busy chan struct{}, start func(jetstream.Msg)) error {
	select {
	case busy <- struct{}{}:
		<-busy
	case <-ctx.Done():
		return ctx.Err()
	}
	fetchCtx, cancel := context.WithTimeout(ctx, fetchWait)
	defer cancel()
	batch, err := consumer.Fetch(min(maxFetch, cap(busy)-len(busy)), jetstream.FetchContext(fetchCtx))
	if err != nil {
		return err
	}
	for message := range batch.Messages() {
		start(message)
	}
	if errors.Is(batch.Error(), context.DeadlineExceeded) {
		return ctx.Err()
	}
	return batch.Error()
}
