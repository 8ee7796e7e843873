package audit

import (
	"slices"
	"strings"
)

// NotifiedEvents are the types of event that the Notifier must ask for.
var NotifiedEvents = strings.Fields("run.succeeded run.partial run.failed run.aborted job.upgraded job.failed job.skipped job.cancelled")

// Message is a CloudEvent that the receiver accepted.
type Message struct {
	// Type is the type of the event.
	Type string
	// Data says what the event is about.
	Data struct {
		Rollout string
		Causes  []cause
	}
}

type cause struct{ Clusters []string }

// event is the end of a job, or of a run if cluster is empty.
type event struct{ kind, rollout, cluster string }

func (m Message) events() []event {
	if strings.HasPrefix(m.Type, "run.") {
		return []event{{m.Type, m.Data.Rollout, ""}}
	}
	var events []event
	for _, cause := range m.Data.Causes {
		for _, id := range cause.Clusters {
			name := id[strings.LastIndex(id, "/")+1:]
			events = append(events, event{m.Type, m.Data.Rollout, name})
		}
	}
	return events
}

// unnotified goes by the ends of runs and jobs, so it also finds an event that Refit never logged.
func (h History) unnotified(messages []Message) []event {
	var due, arrived []event
	for _, run := range h.runs {
		due = append(due, event{"run." + run.State, run.Rollout, ""})
	}
	for _, job := range h.jobs {
		due = append(due, event{"job." + job.State, job.Rollout, job.Cluster})
	}
	for _, message := range messages {
		arrived = append(arrived, message.events()...)
	}
	return slices.DeleteFunc(due, func(e event) bool { return !slices.Contains(NotifiedEvents, e.kind) || slices.Contains(arrived, e) })
}

// IsNotified reports whether the messages tell of every run and job that has ended.
func (h History) IsNotified(messages []Message) bool { return len(h.unnotified(messages)) == 0 }

// checkNotifications checks that each event arrived at least once.
func (c *checker) checkNotifications() {
	for _, missed := range c.unnotified(c.Messages) {
		c.require(false, "notified", "%s of %s never arrived", missed.kind, strings.TrimSpace(missed.rollout+" "+missed.cluster))
	}
}
