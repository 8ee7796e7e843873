package main

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/refit-fleet/refit/internal/testenv"
)

func TestARequesterCanAskUnderItsOwnNameAlone(t *testing.T) {
	s, fleet, _ := fleetShell(t, "", testenv.Spokes(1, old)...)
	example, err := os.ReadFile(testenv.Path("deploy/nats.conf"))
	testenv.Must(t, err)
	host := testenv.NATS(t, func(options *server.Options) {
		options.StoreDir = ""
		defer func() { options.StoreDir = t.TempDir() }()
		testenv.Must(t, options.ProcessConfigString("NATS_REFIT_PASSWORD: a\nNATS_CI_PASSWORD: b\nNATS_WATCHER_PASSWORD: c\n"+string(example)))
	})
	as := func(user string) string { return strings.Replace(host.ClientURL(), "//", "//"+user+"@", 1) }
	s.expect(0, "apply", "-f", s.file("source.yaml", testenv.Documents(`Source hub {driver: ocm}`)))
	served(t, s.start("up", "--listen", "127.0.0.1:0", "--nats-url", as("refit:a")), "the dashboard")
	watcher, err := nats.Connect(as("watcher:c"))
	testenv.Must(t, err)
	defer watcher.Close()
	events, err := watcher.SubscribeSync("refit.events.chg-1.run.succeeded")
	testenv.Must(t, errors.Join(err, watcher.Flush()))
	s.says(0, "succeeded", "submit", fleet.Full("c01"), "--policy", fleet.Expand("$F/platform"), "--id", "chg-1", "--requester", "ci", "--wait", "--nats-url", as("ci:b"))
	_, err = events.NextMsg(testenv.Timeout)
	testenv.Must(t, err)

	refusals := make(chan error, 10)
	ci, err := nats.Connect(as("ci:b"), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refusals <- err }))
	testenv.Must(t, err)
	defer ci.Close()
	for _, subject := range []string{"refit.requests.admin", "refit.events.chg-1.run.failed", "$JS.API.STREAM.PURGE.REFIT_REQUESTS"} {
		testenv.Must(t, ci.Publish(subject, nil))
		select {
		case refusal := <-refusals:
			testenv.Contains(t, refusal.Error(), "Permissions Violation", subject)
		case <-time.After(testenv.Timeout):
			t.Fatalf("ci could publish to %s", subject)
		}
	}

	// Neither the stream's answer nor a scheduler's can be aimed at the events. Each answers in order.
	inside, err := nats.Connect(as("refit:a"))
	testenv.Must(t, err)
	defer inside.Close()
	for subject, asker := range map[string]*nats.Conn{"refit.requests.ci": ci, "refit.status.chg-1": inside} {
		testenv.Must(t, asker.PublishRequest(subject, events.Subject, nil))
		_, err = asker.Request(subject, nil, testenv.Timeout)
		testenv.Must(t, errors.Join(err, watcher.Flush()))
	}
	forged, _, err := events.Pending()
	testenv.Must(t, err)
	testenv.Equal(t, forged, 0)
}

func TestAnyPasswordWorksWhenItIsQuotedAsTheExampleSays(t *testing.T) {
	passwords := map[string]string{"refit": "123456", "ci": "12,3;4", "watcher": "a b#c"}
	for user, password := range passwords {
		t.Setenv("NATS_"+strings.ToUpper(user)+"_PASSWORD", `"`+password+`"`)
	}
	host := testenv.NATS(t, func(options *server.Options) {
		options.StoreDir = ""
		testenv.Must(t, options.ProcessConfigFile(testenv.Path("deploy/nats.conf")))
		options.StoreDir = t.TempDir()
	})
	for user, password := range passwords {
		conn, err := nats.Connect(host.ClientURL(), nats.UserInfo(user, password))
		testenv.Must(t, err)
		conn.Close()
	}
}
