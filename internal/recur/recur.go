// Package recur says when a cron spec fires in a time zone, and gets it right
// when the clocks change. It does no I/O beyond reading zone data.
package recur

import (
	"errors"
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // a minimal image has no zone files

	"github.com/robfig/cron/v3"
)

// LastWeek is the week of the month that holds a weekday's last date.
const LastWeek = -1

// searchYears is the calendar's whole cycle of weekdays and leap years.
const searchYears = 28

// Zone looks a zone up by its IANA name. No name is UTC.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("%q is not a time zone: use an IANA name such as Europe/Berlin or America/New_York", name)
	}
	return zone, nil
}

// Recurrence is a cron spec in a zone. The zero value never fires.
type Recurrence struct {
	schedule cron.Schedule
	zone     *time.Location
	weeks    []int
}

// New makes a recurrence, which fires only in the given weeks of the month if there are any.
func New(spec string, zone *time.Location, weeksOfMonth []int) (Recurrence, error) {
	schedule, err := parseCron(spec)
	if err != nil {
		return Recurrence{}, err
	}
	r := Recurrence{schedule, zone, weeksOfMonth}
	if r.After(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Recurrence{}, errors.New(spec + " never fires: no date fits it")
	}
	return r, nil
}

// After is the first firing that is later than t; zero if there is none. A time
// that the clocks skip fires when the gap ends, and one that happens twice fires
// the first time.
func (r Recurrence) After(t time.Time) time.Time {
	if r.schedule == nil {
		return time.Time{}
	}
	// The library sees only wall-clock values, in UTC: in a real zone it drops and doubles runs.
	_, offset := t.In(r.zone).Zone()
	wall := t.UTC().Add(time.Duration(offset) * time.Second)
	for limit := wall.Year() + searchYears; ; {
		if wall = r.schedule.Next(wall); wall.IsZero() || wall.Year() > limit {
			return time.Time{}
		}
		if !r.inWeek(wall) {
			wall = wall.Truncate(24 * time.Hour).Add(24*time.Hour - time.Second)
		} else if at := Place(wall, r.zone); at.After(t) {
			return at
		}
	}
}

func (r Recurrence) inWeek(wall time.Time) bool {
	return len(r.weeks) == 0 || slices.Contains(r.weeks, (wall.Day()+6)/7) ||
		slices.Contains(r.weeks, LastWeek) && wall.AddDate(0, 0, 7).Month() != wall.Month()
}

// Place is the first instant at which a zone's clocks show wall, or later. wall is given in UTC.
func Place(wall time.Time, zone *time.Location) time.Time {
	for at := wall.Add(-48 * time.Hour).In(zone); ; {
		_, offset := at.Zone()
		_, end := at.ZoneBounds()
		if !end.After(at) { // the offset lasts, or its end is misreported on the last day of a leap year
			end = at.Add(24 * time.Hour)
		}
		switch instant := wall.Add(-time.Duration(offset) * time.Second).In(zone); {
		case instant.Before(at):
			return at
		case instant.Before(end):
			return instant
		}
		at = end
	}
}
