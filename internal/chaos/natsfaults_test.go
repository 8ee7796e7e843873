package chaos

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// wipe kills NATS nodes, and deletes their storage.
func (in *installation) wipe(nodes ...*service) (restart func()) {
	var restarts []func()
	for _, node := range nodes {
		restarts = append(restarts, node.stop(syscall.SIGKILL))
		if err := os.RemoveAll(filepath.Join(in.dir, node.name)); err != nil {
			in.t.Error(err)
		}
	}
	return func() {
		for _, restart := range restarts {
			restart()
		}
	}
}

// startInterfering runs interfere on a new NATS connection until stop is called. If
// NATS is down, it may have no effect.
func (in *installation) startInterfering(interfere func(context.Context, *nats.Conn)) (stop func()) {
	conn, err := nats.Connect(in.natsURL, nats.RetryOnFailedConnect(true), nats.ReconnectWait(100*time.Millisecond))
	if err != nil {
		in.t.Error(err)
		return func() {}
	}
	ctx, cancel := context.WithCancel(in.t.Context())
	go interfere(ctx, conn)
	return func() {
		cancel()
		time.AfterFunc(2*lease, conn.Close)
	}
}

// duplicate sends each task and request again at once, and again after a lease.
func duplicate(ctx context.Context, conn *nats.Conn) {
	for _, subject := range []string{"refit.internal.*.tasks.>", "refit.requests.>"} {
		_, _ = conn.Subscribe(subject, func(original *nats.Msg) {
			if original.Header.Get("Copy") == "" && ctx.Err() == nil {
				send := func() {
					_ = conn.PublishMsg(&nats.Msg{Subject: original.Subject, Data: original.Data, Header: nats.Header{"Copy": {"yes"}}})
				}
				send()
				time.AfterFunc(lease, send)
			}
		})
	}
}

// delay takes messages from Refit's own consumers, and has them come again after a lease.
func delay(ctx context.Context, conn *nats.Conn) {
	js, _ := jetstream.New(conn)
	for name := range js.StreamNames(ctx).Name() {
		stream, err := js.Stream(ctx, name)
		if err != nil {
			continue
		}
		for durable := range stream.ConsumerNames(ctx).Name() {
			consumer, err := stream.Consumer(ctx, durable)
			if err != nil {
				continue
			}
			consuming, err := consumer.Consume(func(message jetstream.Msg) { _ = message.NakWithDelay(lease) })
			if err == nil {
				context.AfterFunc(ctx, consuming.Stop)
			}
		}
	}
}
