package scale

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

const hubSource = `Source hub {driver: capi, context: hub}`

// Each site has a Window and a Freeze of its own.
func BenchmarkPlanUnder500CalendarDocuments(b *testing.B) {
	documents := []string{hubSource, `Rollout r {all: true, target: {version: 1.33.4}, strategy: {maxConcurrency: 10}}`}
	for i := range sites {
		from := time.Now().AddDate(0, 0, 1+i%20)
		documents = append(documents,
			fmt.Sprintf(`Window w%d {selector: site=site-%[1]d, cron: "0 %d * * %d", duration: 3h, timeZone: Europe/Berlin}`, i, i%24, i%7),
			fmt.Sprintf(`Freeze f%d {selector: site=site-%[1]d, from: %s, until: %s}`, i, from.Format(time.DateOnly), from.AddDate(0, 0, 4).Format(time.DateOnly)))
	}
	for _, clusters := range []int{300, 3000} {
		b.Run(fmt.Sprint(clusters), func(b *testing.B) {
			in := newInstallation(b, newLargeHub(b, clusters).kubeconfig)
			file := in.file(testenv.Documents(documents...))
			var used time.Duration
			for b.Loop() {
				output, ended := in.run(0, "plan", "-f", file)
				testenv.Contains(b, output, fmt.Sprint("copy", clusters-1))
				used += ended.UserTime() + ended.SystemTime()
			}
			b.ReportMetric(used.Seconds()/float64(b.N), "cpu-s/op")
		})
	}
}

// The time runs from the start of refit submit. The lists are counted until the run has ended.
func BenchmarkAJobForOneClusterOf3000(b *testing.B) {
	hub := newLargeHub(b, 3000)
	in := newInstallation(b, hub.kubeconfig)
	in.apply(hubSource)
	in.startScheduler()
	in.start("worker")
	in.Await("3000", `select count(*) from cluster_states`)
	listsBefore := hub.lists.Load()
	var slowest time.Duration
	for patch := 1; b.Loop(); patch++ {
		began := time.Now()
		in.run(0, "submit", original, "--to", fmt.Sprint("1.32.", patch), "--wait")
		slowest = max(slowest, (<-hub.written).Sub(began))
	}
	b.ReportMetric(float64(slowest.Milliseconds()), "first-write-ms")
	b.ReportMetric(float64(hub.lists.Load()-listsBefore), "lists")
}

// Each iteration takes another cluster.
func BenchmarkAPolicyJobForOneClusterOf3000(b *testing.B) {
	fleet := testenv.NewFleet(b, []sim.Policy{{Name: "platform"}}, testenv.Spokes(3000, sim.Spoke{Version: "1.32.9"})...)
	var lists, namedLists atomic.Int64
	written := make(chan time.Time, 1)
	in := newInstallation(b, testenv.Proxy(b, fleet.Hub, func(out http.ResponseWriter, r *http.Request, hub http.Handler) {
		noteWrite(r, written)
		if testenv.IsSearch(r) {
			lists.Add(1)
		} else if testenv.IsList(r) {
			namedLists.Add(1)
		}
		hub.ServeHTTP(out, r)
	}))
	in.apply(`Source hub {driver: ocm, context: hub}`)
	in.startScheduler()
	in.start("worker")
	in.Await("3000", `select count(*) from cluster_states`)
	lists.Store(0)
	namedLists.Store(0)
	var slowest time.Duration
	for i := 1; b.Loop(); i++ {
		began := time.Now()
		in.run(0, "submit", fleet.Full(fmt.Sprintf("c%02d", i)), "--policy", fleet.Name+"/platform", "--wait")
		slowest = max(slowest, (<-written).Sub(began))
	}
	b.ReportMetric(float64(slowest.Milliseconds()), "first-write-ms")
	b.ReportMetric(float64(lists.Load()), "lists")
	b.ReportMetric(float64(namedLists.Load())/float64(b.N), "lists-of-one-name/op")
}

// One iteration is the survey of a rollout of all the clusters.
func BenchmarkAWorkerWith100000Machines(b *testing.B) {
	in := newInstallation(b, newLargeHub(b, 10_000).kubeconfig)
	in.apply(hubSource)
	in.startScheduler()
	worker := in.start("worker")
	in.Await("10000", `select count(*) from cluster_states where version = '1.32.0' and healthy`)
	for b.Loop() {
		name := testenv.Unique("r")
		in.apply(`Rollout ` + name + ` {all: true, paused: true, target: {version: 1.33.4}}`)
		in.Await("running 10000", `select state, pending from run_history where rollout = $1`, name)
	}
	reportPeak(b, worker)
}
