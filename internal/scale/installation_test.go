package scale

import (
	_ "embed"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

const (
	sources          = 10
	clustersInSource = 10_000
)

//go:embed testdata/year.sql
var yearOfHistory string

func largeFleet() (clusters []fleet.Cluster) {
	for i := range sources * clustersInSource {
		name := fmt.Sprintf("edge-%06d", i)
		clusters = append(clusters, fleet.Cluster{Ref: fleet.Ref{Source: fmt.Sprint("hub-", i%sources), Namespace: "fleet", Name: name},
			Version: []string{"1.32.12", "1.32.12", "1.32.11"}[i%3],
			Labels: map[string]string{"env": []string{"staging", "prod", "prod", "prod", "prod"}[i/10%5], "region": []string{"eu", "us", "ap"}[i%3],
				"site": fmt.Sprint("site-", i/4), "cluster.x-k8s.io/cluster-name": name}})
	}
	return clusters
}

// await is Await for what takes minutes.
func (in *installation) await(want, query string) {
	for ticks := time.Tick(time.Second); in.Text(query) != want; {
		<-ticks
	}
}

// The installation has a year of history, and one run of all its clusters with 1,000 steps under way.
func BenchmarkAnInstallationOf100000Clusters(b *testing.B) {
	in := newInstallation(b, "")
	in.startStandIn(largeFleet())
	scheduler := in.startScheduler()
	for i := range sources {
		in.apply(fmt.Sprintf(`Source hub-%d {driver: capi}`, i))
	}
	in.await("100000", `select count(*) from clusters`)
	in.Do(yearOfHistory)
	in.Do(`vacuum analyze`)
	b.Log("the database holds", in.Text(`select pg_size_pretty(pg_database_size(current_database()))`))
	b.Run("scheduler with no run", func(b *testing.B) { in.measureIdle(b, scheduler) })

	began := time.Now()
	in.apply(`Window eu-nights {selector: "region=eu,env=prod", cron: "0 23 * * *", duration: 6h, timeZone: Europe/Berlin}`, `Window elsewhere {always: true}`,
		`Rollout r {sources: [hub-0, hub-1, hub-2, hub-3, hub-4, hub-5, hub-6, hub-7, hub-8, hub-9], all: true, target: {version: 1.33.4},
			strategy: {maxConcurrency: 1000, mode: Rolling, stepTimeout: 2h}, stages: [{name: staging, selector: env=staging}, {name: production, approveBefore: true}]}`)
	in.await("1000", `select count(*) from steps where finished_at is null and written`)
	b.Log("the first 1,000 steps had begun after", time.Since(began).Round(time.Second))
	in.await("1", `select count(*) from forecasts`)
	in.Do(`vacuum analyze jobs`) // as autovacuum would, soon
	b.Run("scheduler whose run waits", func(b *testing.B) { in.measureIdle(b, scheduler) })

	for name, args := range map[string][]string{"status": {"status"}, "status r": {"status", "r"}, "why": {"why", "edge-099999"}, "history": {"history", "--cluster", "edge-000007"}} {
		b.Run(name, func(b *testing.B) { measureSlowest(b, func() { in.run(0, args...) }) })
	}
	in.measurePages(b)
}

func measureSlowest(b *testing.B, operation func()) {
	var slowest time.Duration
	for b.Loop() {
		began := time.Now()
		operation()
		slowest = max(slowest, time.Since(began))
	}
	b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ms")
}

var pages = map[string]string{"fleet": "/", "runs": "/runs", "run": "/runs/r/1", "ended run": "/runs/monthly/12", "jobs": "/runs/r/1/jobs?state=pending",
	"approval": "/runs/r/1/approval", "clusters": "/clusters", "clusters by label": "/clusters?label=env%3Dprod", "cluster": "/clusters/edge-099999",
	"calendar": "/calendar", "feed": "/calendar.ics", "leftovers": "/leftovers", "readiness": "/readiness?to=1.33"}

func (in *installation) measurePages(b *testing.B) {
	ports, err := sim.FreePorts(1)
	testenv.Must(b, err)
	address := fmt.Sprint("127.0.0.1:", ports[0])
	in.start("web", "--listen", address)
	get := func(path string) error {
		request, _ := http.NewRequestWithContext(b.Context(), http.MethodGet, "http://"+address+path, nil)
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = reply.Body.Close() }()
		if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: status %d: %w", path, reply.StatusCode, err)
		}
		return nil
	}
	testenv.Await(b, "the dashboard", func() bool { return get("/healthz") == nil })
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		b.Run("page "+name, func(b *testing.B) { measureSlowest(b, func() { testenv.Must(b, get(pages[name])) }) })
	}
}
