package scale

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/internal/testenv/harness"
	"github.com/refit-fleet/refit/worker"
)

// startStandIn runs a worker in this process, for clusters whose steps never end.
func (in *installation) startStandIn(clusters []fleet.Cluster) {
	log := testenv.Log(in.b)
	db, messages := harness.Connect(in.b, in.URL, in.natsURL, log)
	drivers := testenv.NewFakeDriver(time.Now(), []string{"control plane", "workers"}, time.Hour, clusters)
	harness.Background(in.b, func(ctx context.Context) error {
		return worker.Run(ctx, worker.Config{Store: db, Queue: messages, Log: log, Drivers: drivers})
	})
}

// The rollout names 10,000 clusters, which makes its spec 690 KB.
func BenchmarkASchedulerWhoseLargeRunAwaitsApproval(b *testing.B) {
	in := newInstallation(b, "")
	clusters := make([]fleet.Cluster, 10_000)
	names := make([]string, len(clusters))
	for i := range clusters {
		clusters[i] = fleet.Cluster{Ref: fleet.Ref{Source: "hub", Name: fmt.Sprintf("c%060d", i)}, Version: "1.32.9"}
		names[i] = clusters[i].ID()
	}
	in.startStandIn(clusters)
	scheduler := in.startScheduler()
	in.apply(`Source hub {driver: capi}`,
		`Rollout r {clusters: [`+strings.Join(names, ", ")+`], target: {version: 1.33.4}, stages: [{name: all, approveBefore: true}]}`)
	in.Await("t 1", `select asked, (select count(*) from forecasts) from runs`)
	in.measureIdle(b, scheduler)
}

// One iteration sends 10,000 requests that are rejected, and then waits for a good one to be accepted.
func BenchmarkARequestBehind10000BadOnes(b *testing.B) {
	for name, bad := range map[string]string{
		"malformed":      `{"id": "bad-%d"`,
		"unknown source": `{"id": "bad-%d", "sources": ["none"], "clusters": ["a"], "target": {"version": "1.33.4"}}`,
	} {
		b.Run(name, func(b *testing.B) {
			in := newInstallation(b, "")
			in.apply(`Source hub {driver: capi}`)
			in.startScheduler()
			conn, err := nats.Connect(in.natsURL)
			testenv.Must(b, err)
			defer conn.Close()
			for b.Loop() {
				for i := range 10_000 {
					_, err := conn.Request("refit.requests.ci", fmt.Appendf(nil, bad, i), testenv.Timeout)
					testenv.Must(b, err)
				}
				in.run(0, "submit", "a", "--to", "1.33.4", "--requester", "ci")
			}
			in.Expect(fmt.Sprint(10_000*b.N), `select count(*) from event_log where type = 'request.rejected'`)
		})
	}
}
