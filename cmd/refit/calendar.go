package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/calendar"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/store"
)

const maxOpenings = 10_000

func (a *app) windowsCommand() *cobra.Command {
	var files []string
	var from string
	var count int
	command := &cobra.Command{
		Use:   "windows",
		Short: "List the next openings of the windows",
		Long: `List the next openings of the windows, earliest first, with any that is open now.
They are those in -f, which needs no database, or else the stored ones. A freeze may still hold in them.`,
		Example: "  refit windows\n  refit windows -f windows.yaml --from 2027-03-27 --count 4",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			start := time.Now()
			if from != "" {
				if start, err = parseTime(from); err != nil {
					return usagef("--from %q: use a date such as 2027-01-31, or an RFC 3339 time", from)
				}
			}
			if count < 1 || count > maxOpenings {
				return usagef("--count must be from 1 to %d", maxOpenings)
			}
			times, err := a.calendarFrom(command.Context(), files)
			if err != nil {
				return err
			}
			openings := times.Openings(start, count)
			if len(openings) == 0 {
				a.sayf("There is no Window, so every cluster is always open.")
			}
			return printAll(a, []string{"window", "opens", "closes", "opens_utc", "closes_utc"}, nil, openings, func(o calendar.Opening) []any {
				return []any{o.Window, orNil(o.Opens), orNil(o.Closes), inUTC(o.Opens), inUTC(o.Closes)}
			})
		},
	}
	fileFlag(command, &files)
	command.Flags().StringVar(&from, "from", "", "start at this date (UTC) or RFC 3339 time, not now")
	command.Flags().IntVar(&count, "count", 10, "how many openings in all")
	return a.printsRows(command)
}

func (a *app) calendarFrom(ctx context.Context, files []string) (calendar.Calendar, error) {
	if len(files) == 0 {
		world, _, err := a.world(ctx, spec.Set{})
		return world.Calendar, err
	}
	given, err := a.readDocuments(files)
	if err != nil {
		return calendar.Calendar{}, err
	}
	return calendar.New(given.Windows, given.Freezes)
}

// world is the calendar as it would be with the given documents applied, and the time.
func (a *app) world(ctx context.Context, given spec.Set) (world plan.World, now time.Time, err error) {
	var stored spec.Set
	if now = time.Now(); a.hasDatabase() {
		db, err := a.openStore(ctx)
		if err != nil {
			return world, now, err
		}
		var calendarErr, durationsErr error
		stored.Windows, stored.Freezes, calendarErr = db.Calendar(ctx)
		world.Durations, durationsErr = db.Durations(ctx)
		if now, err = db.Now(ctx); cmp.Or(calendarErr, durationsErr, err) != nil {
			return world, now, cmp.Or(calendarErr, durationsErr, err)
		}
	}
	world.Calendar, err = calendar.New(spec.Overlay(stored.Windows, given.Windows), spec.Overlay(stored.Freezes, given.Freezes))
	return world, now, err
}

func parseTime(text string) (time.Time, error) {
	if date, err := time.Parse(time.DateOnly, text); err == nil {
		return date, nil
	}
	return time.Parse(time.RFC3339, text)
}

// inUTC is a time as a cell, to the second; null if it is zero.
func inUTC(at time.Time) any { return orNil(at.UTC().Truncate(time.Second)) }

func (a *app) getCalendar(ctx context.Context, db *store.Store, kind, name string) error {
	windows, freezes, err := db.Calendar(ctx)
	if err != nil {
		return err
	} else if kind == spec.KindFreeze {
		return printDocuments(a, kind, name, freezes, []string{"selector", "from", "until", "zone", "reason"}, func(f spec.Document[spec.Freeze]) []any {
			return []any{f.Spec.Selector.String(), f.Spec.From, f.Spec.Until, f.Spec.TimeZone, f.Spec.Reason}
		})
	}
	return printDocuments(a, kind, name, windows, []string{"selector", "cron", "weeks", "duration", "zone"}, func(w spec.Document[spec.Window]) []any {
		return []any{w.Spec.Selector.String(), cmp.Or(w.Spec.Cron, "always"), append([]int{}, w.Spec.WeeksOfMonth...), orNil(w.Spec.Duration), w.Spec.TimeZone}
	})
}
