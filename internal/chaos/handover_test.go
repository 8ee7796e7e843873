package chaos

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// holdInMidStep starts one worker, with its defaults, on a fleet whose clusters never finish.
func holdInMidStep(b *testing.B, clusters, inFlight int) *site {
	s := newSite(b, testenv.Build(b, refitPackage))
	fleet, err := s.hub.StartOCM(b.Context(), "fleet", []sim.Policy{{Name: "platform"}}, testenv.Spokes(clusters, sim.Spoke{Version: "1.32.9", Stuck: true}))
	testenv.Must(b, err)
	b.Cleanup(func() { testenv.Must(b, fleet.Stop()) })
	s.startRefit(1)
	s.insist(testenv.Documents("Source policies {driver: ocm, context: hub}",
		fmt.Sprintf("Rollout r {all: true, target: {policies: [fleet/platform]}, strategy: {maxConcurrency: %d}}", inFlight)), "apply", "-f", "-")
	s.Await("t", `select count(*) > 0 from step_history`)
	s.Await(strconv.Itoa(inFlight), `select count(*) from job_history where reason like '%NonCompliant%' and reason not like '%not begun%'`)
	return s
}

// An operation is one worker's end, until another holds all of its 100 jobs.
func BenchmarkHandOver(b *testing.B) {
	const jobs = 100
	s := holdInMidStep(b, jobs, jobs)
	s.workers = append(s.workers, s.supervise("standby", s.env(s.URL), s.refit, "worker"))
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		b.Run(signal.String(), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				s.Await("2", `select count(*) from workers`)
				attempt := s.count(`select max(attempts) from job_history`)
				b.StartTimer()
				revive := s.workers[0].end(signal)
				s.Await(strconv.Itoa(jobs), `select count(*) from job_history where state = 'running' and attempts > $1`, attempt)
				revive()
				s.workers[0], s.workers[1] = s.workers[1], s.workers[0]
			}
		})
	}
}

// An operation is a minute in which 1,000 jobs wait, of 10,000.
func BenchmarkAWorkerThatWaits(b *testing.B) {
	s := holdInMidStep(b, 10_000, 1000)
	proc := fmt.Sprint("/proc/", s.workers[0].current().ID())
	field := func(file, after string, index int) float64 {
		text, err := os.ReadFile(proc + file)
		testenv.Must(b, err)
		_, rest, _ := strings.Cut(string(text), after)
		value, err := strconv.ParseFloat(strings.Fields(rest)[index], 64)
		testenv.Must(b, err)
		return value
	}
	// Linux counts user and system time in hundredths of a second.
	ticks := func() float64 { return field("/stat", ") ", 11) + field("/stat", ") ", 12) }
	ticksBefore, requestsBefore := ticks(), s.front.requests.Load()
	for b.Loop() {
		idle(b.Context(), time.Minute)
	}
	b.ReportMetric((ticks()-ticksBefore)/b.Elapsed().Seconds(), "%core")
	b.ReportMetric(float64(s.front.requests.Load()-requestsBefore)/float64(b.N), "requests/op")
	b.ReportMetric(field("/status", "VmHWM:", 0)/1024, "peak-MiB")
}
