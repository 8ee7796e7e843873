package calendar

import (
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/spec"
)

// Span is a stretch of time.
type Span struct{ From, Until time.Time }

// Track is when one window is open, or one freeze holds.
type Track struct {
	Name   string
	Freeze bool
	Spans  []Span
}

// LabelKeys lists the labels that the calendar's answers depend on.
func (c Calendar) LabelKeys() []string {
	keys := []string{}
	note := func(selector spec.Selector) {
		for _, term := range selector.Requirements() {
			keys = append(keys, term.Key())
		}
	}
	for _, w := range c.windows {
		note(w.Selector)
	}
	for _, f := range c.freezes {
		note(f.Selector)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// For is the part of the calendar that bears on any of some clusters.
func (c Calendar) For(clusters []map[string]string) (part Calendar) {
	applying := map[string]bool{}
	for _, labels := range clusters {
		for _, w := range c.applying(labels) {
			applying[w.name] = true
		}
	}
	part.windows = slices.DeleteFunc(slices.Clone(c.windows), func(w window) bool { return !applying[w.name] })
	part.freezes = slices.DeleteFunc(slices.Clone(c.freezes), func(f freeze) bool {
		return !f.Selector.IsZero() && !slices.ContainsFunc(clusters, f.Selector.Matches)
	})
	return part
}

// Tracks lays out a period: each window, and each freeze that touches it. An
// opening that begins within grain of the one before is left out.
func (c Calendar) Tracks(period Span, grain time.Duration) (tracks []Track) {
	for _, w := range c.windows {
		tracks = append(tracks, Track{Name: w.name, Spans: w.spans(period, grain)})
	}
	for _, f := range c.freezes {
		if f.from.Before(period.Until) && f.until.After(period.From) {
			tracks = append(tracks, Track{Name: f.name, Freeze: true, Spans: []Span{{f.from, f.until}}})
		}
	}
	return tracks
}

func (w window) spans(period Span, grain time.Duration) (spans []Span) {
	if w.Always {
		return []Span{period}
	}
	for at := period.From; !at.IsZero() && at.Before(period.Until); {
		opening, open := w.around(at)
		if !open {
			at = w.opens.After(at)
			continue
		}
		spans = append(spans, Span{opening.Opens, opening.Closes})
		if at = at.Add(grain); at.Before(opening.Closes) {
			at = opening.Closes
		}
	}
	return spans
}
