package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestAPlainNATSClientRequestsAJobAndFollowsIt(t *testing.T) {
	s, fleet, _ := fleetShell(t, "", testenv.Spokes(2, old)...)
	db := testenv.NewDatabase(t)
	url := testenv.NATS(t).ClientURL()
	s.env = append(s.env, "REFIT_DATABASE_URL="+db.URL, "REFIT_NATS_URL="+url)
	s.expect(0, "migrate")
	s.expect(0, "apply", "-f", s.file("source.yaml", "{apiVersion: refit.dev/v1, kind: Source, metadata: {name: hub}, spec: {driver: ocm}}"))
	program := filepath.Join(s.dir, "plainclient")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "./testdata/plainclient").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	client := must(sim.StartProcess(program+".log", nil, program, url, fleet.Expand(`{"id": "chg-4711", "clusters": ["$F-c01"], "target": {"policies": ["$F/platform"]}}`)))
	t.Cleanup(client.Kill)
	testenv.Await(t, "the requests to be sent", func() bool { return client.Output() != "" })
	s.start("up", "--listen", "127.0.0.1:0") // only now is there a scheduler
	client.Wait()
	testenv.Equal(t, client.Output(), "sent\njob.queued\njob.running\njob.upgraded\n"+
		`{"rollout":"chg-4711","run":1,"state":"succeeded","reason":""}`+"\n"+`{"rollout":"never","run":0,"state":"unknown","reason":""}`+"\n")
	db.Await("- the request is not, typo cluster: unknown f, big the request is 300, last clusters: is requi",
		`select rollout, left(detail ->> 'reason', 18) from event_log where type = 'request.rejected' and actor = 'alice' order by id`)
	db.Expect("chg-4711 1 alice", `select rollout, run, requested_by from job_history`)

	submit := []string{"submit", fleet.Full("c02"), "--policy", fleet.Name + "/platform", "--wait", "--id"}
	testenv.Equal(t, s.rows(0, "state", append(submit, "chg-4712")...), []string{"succeeded"})
	s.says(exitFailure, "was used for another request", append(submit, "chg-4711")...)

	// Neither run has a cluster, so its history would be empty.
	for cluster, policy := range map[string]string{"nope": "platform", fleet.Full("c02"): "nope"} {
		stdout, stderr := s.expect(exitFailure, "submit", cluster, "--policy", fleet.Name+"/"+policy, "--wait")
		testenv.Contains(t, stdout, "nope")
		testenv.Equal(t, strings.Contains(stderr, "refit history"), false)
	}
}
