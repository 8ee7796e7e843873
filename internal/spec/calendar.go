package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/recur"
)

// What an override may bypass.
const (
	BypassWindow = "window"
	BypassFreeze = "freeze"
)

// The sizes of change that a freeze may allow.
const (
	ChangePatch  = "patch"
	ChangeMinor  = "minor"
	ChangePolicy = "policy"
)

// Window is when steps may start on some clusters.
type Window struct {
	// Selector is absent for the window of the clusters that no other selects.
	Selector     Selector `json:"selector,omitzero"`
	Cron         string   `json:"cron,omitempty"`
	Always       bool     `json:"always,omitempty"`
	WeeksOfMonth []int    `json:"weeksOfMonth,omitempty"`
	Duration     Duration `json:"duration,omitzero"`
	TimeZone     string   `json:"timeZone"`
	FinishBy     bool     `json:"finishBy,omitempty"`
}

// Recurrence is when the window opens.
func (w Window) Recurrence() (recur.Recurrence, error) {
	return recurrence(w.Cron, w.TimeZone, w.WeeksOfMonth)
}

func recurrence(cron, zoneName string, weeks []int) (recur.Recurrence, error) {
	zone, err := recur.Zone(zoneName)
	if err != nil {
		return recur.Recurrence{}, err
	}
	return recur.New(cron, zone, weeks)
}

func (w *Window) check(d *decoder) {
	d.zone("spec.timeZone", &w.TimeZone)
	if w.Always {
		if w.Cron != "" || w.Duration != 0 || len(w.WeeksOfMonth) > 0 || w.FinishBy {
			d.fail("spec.always", "cannot go with cron, duration, weeksOfMonth or finishBy")
		}
		return
	}
	for i, week := range w.WeeksOfMonth {
		if week != recur.LastWeek && (week < 1 || week > 5) {
			d.fail(index("spec.weeksOfMonth", i), "must be from 1 to 5, or -1 for the last")
			w.WeeksOfMonth = nil
		}
	}
	d.cron("spec.cron", w.Cron, w.WeeksOfMonth)
	if w.Duration.Std() < time.Second {
		d.fail("spec.duration", "is required, and must be at least 1s")
	}
}

func (d *decoder) zone(path string, name *string) {
	*name = cmp.Or(*name, "UTC")
	if _, err := recur.Zone(*name); err != nil {
		d.fail(path, "%v", err)
	}
}

func (d *decoder) cron(path, text string, weeks []int) {
	if text == "" {
		d.fail(path, `is required, as in "0 22 * * SAT"`)
	} else if _, err := recur.New(text, time.UTC, weeks); err != nil {
		d.fail(path, "%v", err)
	}
}

// Freeze is when no step may start on some clusters, whatever their windows say.
type Freeze struct {
	// Selector is absent for a freeze of every cluster.
	Selector Selector `json:"selector,omitzero"`
	From     string   `json:"from"`
	Until    string   `json:"until"`
	TimeZone string   `json:"timeZone"`
	Reason   string   `json:"reason,omitempty"`
	Allow    struct {
		Changes  []string `json:"changes,omitempty"`
		Rollouts []string `json:"rollouts,omitempty"`
	} `json:"allow,omitzero"`
}

// Span is the freeze's first instant, and the first after it.
func (f Freeze) Span() (from, until time.Time, err error) {
	zone, err := recur.Zone(f.TimeZone)
	if err != nil {
		return from, until, err
	}
	from, fromErr := instant(f.From, zone, 0)
	until, untilErr := instant(f.Until, zone, 1)
	return from, until, cmp.Or(fromErr, untilErr)
}

// instant reads a time, or a date to which it adds some days. One with no offset is in zone.
func instant(text string, zone *time.Location, days int) (time.Time, error) {
	if text == "" {
		return time.Time{}, errors.New("is required, as a date such as 2027-01-04 or a time")
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at, nil
	} else if date, err := time.Parse(time.DateOnly, text); err == nil {
		return recur.Place(date.AddDate(0, 0, days), zone), nil
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04"} {
		if wall, err := time.Parse(layout, text); err == nil {
			return recur.Place(wall, zone), nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a date such as 2027-01-04, or a time such as 2027-01-04T18:00:00Z", text)
}

func (f *Freeze) check(d *decoder) {
	d.zone("spec.timeZone", &f.TimeZone)
	if _, err := instant(f.From, time.UTC, 0); err != nil {
		d.fail("spec.from", "%v", err)
	}
	if _, err := instant(f.Until, time.UTC, 1); err != nil {
		d.fail("spec.until", "%v", err)
	}
	if from, until, err := f.Span(); err == nil && !until.After(from) {
		d.fail("spec.until", "is not after from")
	}
	d.each("spec.allow.changes", f.Allow.Changes, func(path, change string) { d.oneOf(path, change, ChangePatch, ChangeMinor, ChangePolicy) })
	d.each("spec.allow.rollouts", f.Allow.Rollouts, d.name)
}

// Schedule is when a rollout's runs start.
type Schedule struct {
	Cron     string `json:"cron"`
	TimeZone string `json:"timeZone"`
}

// After is the first tick that is later than t; nil if there is no schedule.
func (s *Schedule) After(t time.Time) *time.Time {
	if s == nil {
		return nil
	}
	ticks, err := recurrence(s.Cron, s.TimeZone, nil)
	if next := ticks.After(t); err == nil && !next.IsZero() {
		return &next
	}
	return nil
}

// Override lets a rollout start steps outside the calendar.
type Override struct {
	Reason string   `json:"reason"`
	Bypass []string `json:"bypass"`
	// Until is absent for an override that lasts as long as the rollout.
	Until string `json:"until,omitempty"`
}

// Lifts reports whether the override, which may be nil, sets a window or a freeze aside at some time.
func (o *Override) Lifts(what string, now time.Time) bool {
	if o == nil || !slices.Contains(o.Bypass, what) {
		return false
	}
	return o.Until == "" || now.Before(o.Ends())
}

// Ends is the first instant after the override; zero if it has no end.
func (o *Override) Ends() time.Time {
	until, _ := instant(o.Until, time.UTC, 1) // it was checked when it was read
	return until
}

func (o *Override) check(d *decoder, path string) {
	if strings.TrimSpace(o.Reason) == "" {
		d.fail(path+".reason", "is required: it goes into the record")
	}
	if len(o.Bypass) == 0 {
		d.fail(path+".bypass", "is required; allowed: window, freeze")
	}
	d.each(path+".bypass", o.Bypass, func(path, what string) { d.oneOf(path, what, BypassWindow, BypassFreeze) })
	if _, err := instant(o.Until, time.UTC, 1); o.Until != "" && err != nil {
		d.fail(path+".until", "%v", err)
	}
}
