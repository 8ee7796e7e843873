package spec

import (
	"path"
	"slices"
	"strings"
)

// The formats of a Notifier's messages.
const (
	FormatSlack       = "slack"
	FormatTeams       = "teams"
	FormatCloudEvents = "cloudevents"
)

// NotifierFormats lists them.
var NotifierFormats = []string{FormatSlack, FormatTeams, FormatCloudEvents}

// Notifier tells people, or a program, what has happened.
type Notifier struct {
	// Endpoint is the name of the address to post to, in the operator's list.
	Endpoint string `json:"endpoint"`
	// Format is the form of the messages.
	Format string `json:"format"`
	// Events lists the types of event to tell of, such as job.failed or run.*. Default: what needs a
	// person, and the end of each run.
	Events []string `json:"events"`
	// Selector limits the messages to these clusters, and to the runs that have any. Default: every cluster.
	Selector Selector `json:"selector,omitzero"`
	// Notice adds a message so long before a cluster's expected turn in a live run. Default: none.
	Notice Duration `json:"notice,omitzero"`
}

// Selects reports whether the Notifier tells of a cluster with these labels.
func (n Notifier) Selects(labels map[string]string) bool {
	return n.Selector.IsZero() || n.Selector.Matches(labels)
}

var defaultEvents = strings.Fields(`run.succeeded run.partial run.failed run.aborted job.failed job.timed_out job.blocked job.skipped
	stage.awaiting_approval stage.soak_failed check.blocked cluster.reverted git.closed_by_other`)

// EventTypes lists every type of event.
func EventTypes() (types []string) {
	add := func(subject, verbs string) {
		for verb := range strings.FieldsSeq(verbs) {
			types = append(types, subject+"."+verb)
		}
	}
	add("run", "planning running stopping cleaning succeeded partial failed aborted")
	add("job", "pending queued running upgraded current failed timed_out blocked skipped removed cancelled")
	for _, kind := range Kinds {
		add(strings.ToLower(kind), "applied deleted")
	}
	add("rollout", "paused resumed cleanup_requested")
	add("stage", "opened awaiting_approval approved soak_failed")
	add("approval", "lapsed taken_back rejected")
	add("plan", "changed")
	add("steering", "skipped postponed retried added soak_cut")
	add("git", "merged_by_other closed_by_other reverted restored")
	add("check", "blocked cleared")
	add("survey", "warned")
	add("cluster", "upgraded_late settled reverted")
	add("schedule", "skipped")
	add("request", "rejected")
	add("installation", "paused resumed")
	add("history", "pruned")
	return types
}

func (n *Notifier) check(d *decoder) {
	d.name("spec.endpoint", n.Endpoint)
	d.oneOf("spec.format", n.Format, NotifierFormats...)
	if n.Events == nil {
		n.Events = slices.Clone(defaultEvents)
	}
	if len(n.Events) == 0 && n.Notice == 0 {
		d.fail("spec.events", "is empty, and there is no notice, so nothing would ever be sent")
	}
	d.each("spec.events", n.Events, func(field, pattern string) {
		fits := func(eventType string) bool {
			matches, _ := path.Match(pattern, eventType)
			return matches
		}
		// The database knows only the star.
		if strings.ContainsAny(pattern, `?[\`) || !slices.ContainsFunc(EventTypes(), fits) {
			d.fail(field, "%q is no type of event; use one such as %s, or a pattern such as run.*", pattern, strings.Join(similarEvents(pattern), ", "))
		}
	})
}

// similarEvents lists the types that begin as a pattern does or, if none does, the default ones.
func similarEvents(pattern string) []string {
	subject, _, _ := strings.Cut(pattern, ".")
	similar := slices.DeleteFunc(EventTypes(), func(eventType string) bool { return !strings.HasPrefix(eventType, subject+".") })
	if len(similar) == 0 {
		return defaultEvents
	}
	return similar
}
