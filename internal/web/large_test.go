package web

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/access"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestALargeRunIsDrawnFromASampleThatHasEveryProblem(t *testing.T) {
	t.Parallel()
	s := newFixture(t, access.Config{}, []fleet.Cluster{{Ref: fleet.Ref{Source: "eu", Name: "first"}, Version: "1.32.9"}})
	s.apply(`Source eu {driver: capi}`, `Rollout r {all: true, target: {version: 1.33.4}}`)
	s.stop()
	const size = 5 * sampleSize
	s.Do(`insert into jobs (run_id, source, cluster, namespace, name, cluster_uid, hub_uid, labels, goal, planned_steps, from_version, to_version,
			drifted, rank, change, next_step, stage_name, position, state, reason_code, reason)
		select run_id, source, 'eu/c' || n, '', 'c' || n, n, hub_uid, labels, goal, planned_steps, from_version, to_version,
			true, 0, change, next_step, stage_name, n, 'pending', '', ''
		from jobs, generate_series(2, $1::int) n`, size)
	s.Do(`update jobs set state = 'blocked', verdict = 'blocked', reason_code = 'no_route', reason = 'it has no route', finished_at = refit.now() where name = 'c7'`)

	page := s.get(http.StatusOK, "/runs/r")
	// The first and the blocked cluster are beside every fifth.
	testenv.Equal(t, strings.Count(page, `" title="eu/`), sampleSize+2)
	s.reads(http.StatusOK, "/runs/r", "one cluster in 5", "12,500 in all", "1 blocked", "eu/c7")
	s.reads(http.StatusOK, "/runs/r/1/jobs?state=pending&page=999", "12,498", fmt.Sprint("eu/c", size-1))
}
