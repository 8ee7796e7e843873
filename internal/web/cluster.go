package web

import (
	"cmp"
	"context"

	"github.com/refit-fleet/refit/internal/report"
	"github.com/refit-fleet/refit/store"
)

const pastShown = 50

type clusterPage struct {
	ID string
	// Seen is nil for a cluster that only history knows.
	Seen      *report.Cluster
	Turns     []store.Turn
	Windows   []string
	Past      []report.Past
	MorePast  bool
	Sightings []report.Sighting
}

func (d *dashboard) cluster(ctx context.Context, r request) (page, error) {
	found, err := d.store.Locate(ctx, r.path("cluster"))
	if err != nil {
		return page{}, err
	}
	seen, _, seenErr := d.reports.Clusters(ctx, report.ClusterFilter{ID: found.Cluster}, 0, 1)
	past, pastErr := d.reports.Past(ctx, found.Cluster, pastShown+1)
	sightings, sightingsErr := d.reports.Sightings(ctx, found.Cluster, pastShown)
	times, _, calendarErr := d.readCalendar(ctx)
	turns, err := d.store.Turns(ctx, found)
	content := clusterPage{ID: found.Cluster, Turns: turns, Past: past[:min(len(past), pastShown)], MorePast: len(past) > pastShown, Sightings: sightings}
	if len(seen) > 0 {
		content.Seen, content.Windows = &seen[0], times.WindowsOf(seen[0].Labels)
	}
	return page{found.Cluster, "clusters", content}, cmp.Or(seenErr, pastErr, sightingsErr, calendarErr, err)
}
