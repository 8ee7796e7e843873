package messages

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// The subjects that other programs use, each followed by one more token or, for events, several.
const (
	// RequestPrefix is followed by the requester, which history records.
	RequestPrefix = "refit.requests."
	// StatusPrefix is followed by the rollout.
	StatusPrefix = "refit.status."
	// EventPrefix is followed by the rollout, or NoRollout, and the event's type.
	EventPrefix = "refit.events."
	// NoRollout stands in for the rollout in the subject of an event that has none.
	NoRollout = "_"
	// TicketHeader marks one sending of a request. A status request with the same
	// header is answered for that sending alone.
	TicketHeader = "Refit-Ticket"
)

// Request asks for an ad-hoc job. It becomes the rollout named by its ID.
type Request struct {
	ID       string   `json:"id"`
	Clusters []string `json:"clusters"`
	Target   Target   `json:"target"`
	// Actions is as in a Rollout.
	Actions json.RawMessage `json:"actions,omitempty"`
	// MaxConcurrency is a number or a percentage.
	MaxConcurrency string    `json:"maxConcurrency,omitempty"`
	ChangeRef      string    `json:"changeRef,omitempty"`
	Override       *Override `json:"override,omitempty"`
}

// Target is where a request takes its clusters: one of Version, Track, Release, Policies and ManifestWorks.
type Target struct {
	Version       string   `json:"version,omitempty"`
	Track         string   `json:"track,omitempty"`
	Catalog       string   `json:"catalog,omitempty"`
	Release       string   `json:"release,omitempty"`
	ManifestWorks []string `json:"manifestWorks,omitempty"`
	Policies      []string `json:"policies,omitempty"`
	Enforce       string   `json:"enforce,omitempty"`
}

// Override sets windows or freezes aside. Only a scheduler that allows it accepts one.
type Override struct {
	Reason string `json:"reason"`
	// Bypass holds window, freeze or both.
	Bypass []string  `json:"bypass"`
	Until  time.Time `json:"until,omitzero"`
}

// The states of a Status that are not a run's.
const (
	// StateUnknown means that no scheduler has recorded the request: send it again.
	StateUnknown  = "unknown"
	StateRejected = "rejected"
)

// Status is the answer to a status request.
type Status struct {
	Rollout string `json:"rollout"`
	Run     int    `json:"run"`
	State   string `json:"state"`
	Reason  string `json:"reason"`
}

// Over reports whether the state will not change again.
func (s Status) Over() bool {
	return slices.Contains([]string{"succeeded", "partial", "failed", "aborted", StateRejected}, s.State)
}

// Event is a change, in the JSON form of CloudEvents 1.0. One may come twice; ID and Source then repeat.
type Event struct {
	SpecVersion     string    `json:"specversion"`
	ID              string    `json:"id"`
	Source          string    `json:"source"`
	Type            string    `json:"type"`
	Subject         string    `json:"subject,omitempty"`
	Time            time.Time `json:"time"`
	DataContentType string    `json:"datacontenttype"`
	Data            EventData `json:"data"`
}

// EventData is an event's row in event_log.
type EventData struct {
	Rollout string          `json:"rollout,omitempty"`
	Run     int             `json:"run,omitempty"`
	Cluster string          `json:"cluster,omitempty"`
	Actor   string          `json:"actor,omitempty"`
	Detail  json.RawMessage `json:"detail"`
}

// NATSSubject is where the event is published.
func (e Event) NATSSubject() string {
	return EventPrefix + cmp.Or(e.Data.Rollout, NoRollout) + "." + e.Type
}
