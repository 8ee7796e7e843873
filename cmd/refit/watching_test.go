package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// served is the address that a process has logged for its metrics or its dashboard.
func served(t *testing.T, process *sim.Process, what string) (url string) {
	t.Helper()
	testenv.Await(t, what, func() bool {
		found := regexp.MustCompile(`serving ` + what + `.*(http://[\d.:]+)`).FindStringSubmatch(process.Output())
		url = append(found, "", "")[1]
		return url != ""
	})
	return url
}

func fetch(t *testing.T, method, url string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	testenv.Must(t, err)
	reply, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	testenv.Must(t, err)
	return reply.StatusCode, string(text)
}

func awaitPage(t *testing.T, url, part string) (body string) {
	t.Helper()
	testenv.Await(t, url+" to say "+part, func() bool {
		_, body = fetch(t, http.MethodGet, url)
		return strings.Contains(body, part)
	})
	return body
}

func TestMetricsProbesAndLogs(t *testing.T) {
	s, fleet, file := fleetShell(t, "stepTimeout: 8s", testenv.Spokes(2, stuck)...)
	db, nats := testenv.NewDatabase(t), testenv.NATS(t)
	s.env = append(s.env, "REFIT_DATABASE_URL="+db.URL, "REFIT_NATS_URL="+nats.ClientURL(), "REFIT_LOG_FORMAT=json")
	scheduler := served(t, s.start("scheduler", "--metrics-listen=127.0.0.1:0"), "metrics")
	s.expect(0, "apply", "-f", file)
	body := awaitPage(t, scheduler+"/metrics", `refit_source_workers{source="hub"} 0`)
	testenv.Contains(t, body, `refit_run_state{rollout="r",state="planning"} 1`, `refit_source_inventory_age_seconds{source="hub"} +Inf`)
	testenv.Equal(t, strings.Contains(body, `refit_run_stalled_seconds{rollout="r"} 0`+"\n"), false)

	worker := s.start("worker", "--metrics-listen=127.0.0.1:0")
	awaitPage(t, scheduler+"/metrics", `refit_run_state{rollout="r",state="failed"} 1`)
	db.Do(`insert into ledger (run_id, source, hub_uid, api_version, kind, resource, namespace, name, kept, fault)
		select 1, 'hub', 'another', '', '', '', '', name, name = 'kept', fault from (values ('kept', ''), ('needed', 'still in use'), ('left', 'forbidden')) v (name, fault)`)
	body = awaitPage(t, scheduler+"/metrics", `refit_ledger_leftovers{source="hub"} 1`) +
		awaitPage(t, served(t, worker, "metrics")+"/metrics", `refit_worker_jobs_ended_total{source="hub",state="timed_out"} 1`)
	testenv.Contains(t, body, `refit_run_jobs{rollout="r",state="cancelled"} 1`, `refit_source_workers{source="hub"} 1`, `refit_run_stalled_seconds{rollout="r"} 0`+"\n")
	testenv.Equal(t, strings.Contains(body, fleet.Full("c01")), false)
	alerts, err := os.ReadFile(testenv.Path(chart + "/alerts.yaml"))
	testenv.Must(t, err)
	for _, metric := range regexp.MustCompile(`refit_\w+`).FindAllString(string(alerts), -1) {
		testenv.Contains(t, body, "# TYPE "+metric+" ")
	}

	var logged []string
	for line := range strings.Lines(worker.Output()) {
		var entry struct {
			Msg, Rollout, Cluster string
			Run, Job              int
		}
		if testenv.Must(t, json.Unmarshal([]byte(line), &entry)); entry.Rollout == "r" && entry.Run == 1 && entry.Job > 0 && entry.Cluster == "hub/"+fleet.Full("c01") {
			logged = append(logged, entry.Msg)
		}
	}
	testenv.Equal(t, logged, []string{"step started", "job ended"})

	awaitPage(t, scheduler+"/readyz", "ok")
	nats.Shutdown()
	awaitPage(t, scheduler+"/readyz", "NATS does not answer")
	db.Do(`alter table installation rename column id to unreadable; alter table sources rename to unreadable`)
	awaitPage(t, scheduler+"/readyz", "the database does not answer")
	awaitPage(t, scheduler+"/metrics", "refit_database_up 0")
	awaitPage(t, scheduler+"/healthz", "ok")
}

func TestTheDashboardListensOnlyAsItMay(t *testing.T) {
	s, _, file := fleetShell(t, "", testenv.Spokes(1, old)...)
	s.says(exitUsage, "REFIT_WEB_TOKEN", "web", "--listen", ":0")
	s.says(exitUsage, "--proxy-authenticates", "up", "--listen", "0.0.0.0:0")
	testenv.Equal(t, s.databaseRuns(), false)

	site := served(t, s.start("up", "--listen", "127.0.0.1:0"), "the dashboard")
	s.expect(0, "apply", "-f", file)
	awaitPage(t, site+"/runs/r", "badge succeeded")
	status, _ := fetch(t, http.MethodPost, site+"/runs/r")
	testenv.Equal(t, status, http.StatusMethodNotAllowed)
	s.says(exitFailure, "choose another address with --listen", "web", "--listen", strings.TrimPrefix(site, "http://"))

	const token = "0123456789abcdef"
	s.env = append(s.env, "REFIT_WEB_TOKEN="+token+"\n")
	locked := served(t, s.start("web", "--listen", "127.0.0.1:0"), "the dashboard")
	for _, path := range []string{"/", "/metrics", "/static/live.js"} {
		status, _ = fetch(t, http.MethodGet, locked+path)
		testenv.Equal(t, status, http.StatusUnauthorized)
	}
	awaitPage(t, strings.Replace(locked, "//", "//any:"+token+"@", 1)+"/runs/r", "badge succeeded")
}

func TestTheDashboardWorksUnderARoleThatCannotWrite(t *testing.T) {
	s, fleet, file := fleetShell(t, "", testenv.Spokes(2, stuck)...)
	db, role := testenv.NewDatabase(t), testenv.Unique("viewer")
	s.env = append(s.env, "REFIT_DATABASE_URL="+db.URL)
	s.start("run", "--local", "-f", file)
	fleet.AwaitEnforcing("c01")
	db.Do(`create role ` + role + ` in role pg_read_all_data`)
	s.env = append(s.env, "REFIT_DATABASE_URL="+db.URL+"&role="+role)
	s.says(0, "as role "+role, "doctor")
	site := served(t, s.start("web", "--listen", "127.0.0.1:0"), "the dashboard")
	for _, path := range []string{"/", "/runs", "/runs/r", "/clusters", "/clusters/" + fleet.Full("c02"), "/calendar", "/leftovers"} {
		status, _ := fetch(t, http.MethodGet, site+path)
		testenv.Equal(t, status, http.StatusOK)
	}
}

func TestCompletionKnowsTheNames(t *testing.T) {
	s, fleet, file := fleetShell(t, "", testenv.Spokes(2, old)...)
	offers := func(args ...string) []string {
		stdout, _ := s.expect(0, append([]string{"__complete"}, args...)...)
		words := strings.Fields(stdout)
		return words[:len(words)-1]
	}
	both := []string{fleet.Full("c01"), fleet.Full("c02")}
	testenv.Equal(t, offers("status", ""), nil)
	_, err := os.Stat(s.state + "/postgres")
	testenv.Equal(t, os.IsNotExist(err), true)
	s.expect(0, "run", "-f", file)
	testenv.Equal(t, offers("why", fleet.Full("c")), both)
	testenv.Equal(t, offers("history", "--cluster", "hub/"+both[1]), []string{"hub/" + both[1]})
	testenv.Equal(t, offers("abort", ""), []string{"r"})
	testenv.Equal(t, offers("delete", "source", ""), []string{"hub"})
	testenv.Equal(t, offers("get", "runs", "-o", "y"), []string{"yaml"})
	testenv.Equal(t, s.rows(0, "schema", "version"), s.rows(0, "max", "sql", "select max(version) from migrations"))
}
