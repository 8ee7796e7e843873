package plan

import (
	"slices"
	"strings"
	"time"
)

// Hindrance is what a run's jobs and tasks say of themselves. Each field may be empty.
type Hindrance struct {
	// Unserved is a source of the run that no worker serves.
	Unserved string
	// UnderWay is what a task or a job under way is waiting for.
	UnderWay string
	// Next is why the first pending job has not been released.
	Next string
	// Age is how long ago the run began.
	Age time.Duration
}

// Unserved comes before the name of a source that has no worker.
const Unserved = "no worker serves source "

// WorkerGrace is the time that workers have to notice a new source.
const WorkerGrace = 3 * time.Second

// Explain says what a live run is waiting for, after the reason why it is ending if it is.
func Explain(run Run, ending string, hindrance Hindrance, now time.Time) string {
	parts := []string{ending}
	decision := Decide(run, now)
	if decision.Turn == Hold && !decision.Until.IsZero() {
		parts = append(parts, decision.Reason+", until "+When(decision.Until.UTC()))
	} else if decision.Turn == Hold {
		parts = append(parts, decision.Reason)
	}
	switch busy := run.Slots+run.Confirming+run.OpenTasks > 0; {
	case hindrance.Unserved != "" && hindrance.Age > WorkerGrace && (busy || decision.Turn != Hold || run.Soaking()):
		parts = append(parts, Unserved+hindrance.Unserved+": start `refit up`, `refit worker` or `refit run`")
	case busy:
		parts = append(parts, hindrance.UnderWay)
	case decision.Turn == Release && hindrance.Next == "" && len(run.Spec.Strategy.Spread) > 0:
		parts = append(parts, "waiting for room under its spread")
	case decision.Turn == Release:
		parts = append(parts, hindrance.Next)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}
