package web

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/calendar"
	"github.com/refit-fleet/refit/internal/spec"
)

const calendarShown = 28 * 24 * time.Hour

type calendarPage struct {
	Chart   chart
	Windows []windowRow
	Freezes []freezeRow
	Ticks   []tickRow
}

type windowRow struct {
	spec.Document[spec.Window]
	Next calendar.Opening
	Open bool
}

type freezeRow struct {
	spec.Document[spec.Freeze]
	From, Until time.Time
	Holds       bool
}

type tickRow struct {
	Rollout string
	At      time.Time
}

func (d *dashboard) readCalendar(ctx context.Context) (times calendar.Calendar, documents spec.Set, err error) {
	if documents.Windows, documents.Freezes, err = d.store.Calendar(ctx); err == nil {
		times, err = calendar.New(documents.Windows, documents.Freezes)
	}
	return times, documents, err
}

func (d *dashboard) calendar(ctx context.Context, r request) (page, error) {
	times, documents, calendarErr := d.readCalendar(ctx)
	ticks, err := d.store.NextTicks(ctx)
	today := r.now.Truncate(24 * time.Hour)
	scale := scale{From: today, Until: today.Add(calendarShown)}
	content := calendarPage{Chart: scale.chart(r.now, scale.calendarLanes(times))}
	for _, window := range documents.Windows {
		row := windowRow{Document: window}
		alone, _ := calendar.New([]spec.Document[spec.Window]{window}, nil) // it was read above
		for _, row.Next = range alone.Openings(r.now, 1) {
			row.Open = !row.Next.Opens.After(r.now)
		}
		content.Windows = append(content.Windows, row)
	}
	for _, freeze := range documents.Freezes {
		if from, until, _ := freeze.Spec.Span(); until.After(r.now) {
			content.Freezes = append(content.Freezes, freezeRow{freeze, from, until, !from.After(r.now)})
		}
	}
	for _, rollout := range slices.Sorted(maps.Keys(ticks)) {
		content.Ticks = append(content.Ticks, tickRow{rollout, ticks[rollout]})
	}
	return page{"Calendar", "calendar", content}, cmp.Or(calendarErr, err)
}
