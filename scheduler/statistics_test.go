package scheduler

import (
	"fmt"
	"testing"
)

// Without them PostgreSQL takes a partial index for a large one, and each pass reads every job.
func TestALargeRunStartsWithStatisticsForEveryPartialIndexOfJobs(t *testing.T) {
	names := make([]string, 1000)
	for i := range names {
		names[i] = fmt.Sprintf("hub/c%04d", i)
	}
	f := newFixture(t, "2027-01-04 09:00", clusters(names...))
	f.apply(upgradeAll + `, paused: true}`)
	f.runUntilIdle()
	f.Expect("", `
		select distinct attname from pg_index join pg_attribute on attrelid = indrelid
		where indrelid = 'jobs'::regclass and pg_get_expr(indpred, indrelid) ~ ('\m' || attname || '\M')
		  and attname not in (select attname from pg_stats where tablename = 'jobs')
		order by 1`)
}
