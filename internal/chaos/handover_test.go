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

// startWithStuckSteps starts one worker, with its defaults, on a fleet whose clusters never finish.
func startWithStuckSteps(b *testing.B, clusters, inFlight int) *installation {
	in := newInstallation(b, testenv.Build(b, refitPackage))
	fleet, err := in.hub.StartOCM(b.Context(), "fleet", []sim.Policy{{Name: "platform"}}, testenv.Spokes(clusters, sim.Spoke{Version: "1.32.9", Stuck: true}))
	testenv.Must(b, err)
	b.Cleanup(func() { testenv.Must(b, fleet.Stop()) })
	in.startRefit(1)
	in.runUntilOK(testenv.Documents("Source policies {driver: ocm, context: hub}",
		fmt.Sprintf("Rollout r {all: true, target: {policies: [fleet/platform]}, strategy: {maxConcurrency: %d}}", inFlight)), "apply", "-f", "-")
	in.Await("t", `select count(*) > 0 from step_history`)
	in.Await(strconv.Itoa(inFlight), `select count(*) from job_history where reason like '%NonCompliant%' and reason not like '%not begun%'`)
	return in
}

// One iteration lasts from a signal to one worker until another holds all of its 100 jobs.
func BenchmarkHandOver(b *testing.B) {
	const jobs = 100
	in := startWithStuckSteps(b, jobs, jobs)
	in.workers = append(in.workers, in.supervise("standby", in.env(in.URL, in.kubeconfig), in.refit, "worker"))
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		b.Run(signal.String(), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				in.Await("2", `select count(*) from workers`)
				attempt := in.count(`select max(attempts) from job_history`)
				b.StartTimer()
				restart := in.workers[0].stop(signal)
				in.Await(strconv.Itoa(jobs), `select count(*) from job_history where state = 'running' and attempts > $1`, attempt)
				restart()
				in.workers[0], in.workers[1] = in.workers[1], in.workers[0]
			}
		})
	}
}

// One iteration is a minute in which 1,000 of 10,000 jobs wait for their step.
func BenchmarkAWorkerThatWaits(b *testing.B) {
	in := startWithStuckSteps(b, 10_000, 1000)
	proc := fmt.Sprint("/proc/", in.workers[0].current().ID())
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
	ticksBefore := ticks()
	requestsBefore := in.apiProxy.requests.Load()
	for b.Loop() {
		sleep(b.Context(), time.Minute)
	}
	b.ReportMetric((ticks()-ticksBefore)/b.Elapsed().Seconds(), "%core")
	b.ReportMetric(float64(in.apiProxy.requests.Load()-requestsBefore)/float64(b.N), "requests/op")
	b.ReportMetric(field("/status", "VmHWM:", 0)/1024, "peak-MiB")
}
