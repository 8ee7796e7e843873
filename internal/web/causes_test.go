package web

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/access"
	"github.com/refit-fleet/refit/internal/testenv"
)

// failure is a line of testdata/failures.jsonl. Its Reason is what a job of the end-to-end tests ended with, on
// the simulator or on real controllers, with CLUSTER for its cluster's name. Its Cause is model-labelled.
type failure struct {
	Driver, State, Code, Cause, Reason string
	Real                               bool
}

var digits = regexp.MustCompile(`\d+`)

func TestTheFailuresOfEveryDriverGroupByTheirCause(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/failures.jsonl")
	testenv.Must(t, err)
	// Each message strikes two clusters, with other names and numbers.
	byCluster := map[string]failure{}
	var names []string
	for line := range strings.Lines(string(text)) {
		for _, site := range []string{"oslo", "edge-7"} {
			var own failure
			testenv.Must(t, json.Unmarshal([]byte(line), &own))
			name := fmt.Sprint(site, len(names))
			own.Reason = strings.ReplaceAll(digits.ReplaceAllString(own.Reason, fmt.Sprint(len(names))), "CLUSTER", name)
			byCluster[name] = own
			names = append(names, name)
		}
	}
	s := newFixture(t, access.Config{}, named(names...))
	s.apply(`Source hub {driver: capi}`, `Rollout r {all: true, target: {version: 1.33.4}, stages: [{name: all, approveBefore: true}]}`)
	s.stop()
	// The jobs are given their endings directly, which the table of transitions would refuse.
	s.Do(`alter table jobs disable trigger user`)
	codes := map[string]bool{}
	for name, own := range byCluster {
		s.Do(`update jobs set state = $2, verdict = $2, reason_code = $3, reason = $4, finished_at = refit.now() where name = $1`, name, own.State, own.Code, own.Reason)
		codes[own.State+own.Code] = true
	}

	page := s.get(http.StatusOK, "/runs/r?all")
	testenv.Equal(t, strings.Count(page, `<li id="g`), len(codes))
	status, err := s.store.Status(t.Context(), "r", 1)
	testenv.Must(t, err)
	run, err := s.store.Reports().Run(t.Context(), "r", 1, nil)
	testenv.Must(t, err)
	wordingOf := map[string]string{}
	for _, group := range groupJobs(status, run.Jobs, nil).failures {
		testenv.Contains(t, html.UnescapeString(page), group.Link, group.Wordings[0].ID, "<code>"+group.Code+"</code>")
		for _, wording := range group.Wordings {
			first := byCluster[bareName(wording.Members[0].Cluster)]
			for _, member := range wording.Members {
				wordingOf[bareName(member.Cluster)] = wording.ID
				if own := byCluster[bareName(member.Cluster)]; own.Cause != first.Cause {
					t.Errorf("two causes are counted as one:\n%s\n%s", first.Reason, own.Reason)
				}
			}
		}
	}
	for i := 0; i < len(names); i += 2 {
		if wordingOf[names[i]] == "" || wordingOf[names[i]] != wordingOf[names[i+1]] {
			t.Errorf("one fault is counted as two:\n%s\n%s", byCluster[names[i]].Reason, byCluster[names[i+1]].Reason)
		}
	}
}
