package chaos

import (
	"context"
	"log/slog"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/chaos/audit"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/messages"
	"github.com/refit-fleet/refit/messages/queue"
)

// patience is how long an operator waits. Faults can hold a run up for as long as they go on.
const patience = 3 * testenv.Timeout

// requestChangeRef lets a mutant tell a request from a document.
const requestChangeRef = "through NATS"

// tooLate matches, by command, the refusals that mean that there is nothing left for it to stop.
var tooLate = map[string]*regexp.Regexp{
	"abort": regexp.MustCompile(`no live run`),
	"skip":  regexp.MustCompile(`no live run|has already ended|is already cleaning`),
}

// runUntilOK repeats a command until it works, as an operator would.
func (in *installation) runUntilOK(input string, args ...string) {
	ctx, cancel := context.WithTimeout(in.t.Context(), patience)
	defer cancel()
	for {
		command := exec.CommandContext(in.t.Context(), in.refit, args...)
		command.Env = in.env(in.URL, in.kubeconfig)
		command.Stdin = strings.NewReader(input)
		output, err := command.CombinedOutput()
		if refusal := tooLate[args[0]]; err == nil || refusal != nil && refusal.Match(output) {
			return
		}
		sleep(ctx, 300*time.Millisecond)
		wrongUsage := command.ProcessState.ExitCode() == 2
		if ctx.Err() != nil || wrongUsage {
			in.t.Errorf("refit %s: %v\n%s", strings.Join(args, " "), err, output)
			return
		}
	}
}

func (in *installation) apply(documents string) { in.runUntilOK(documents, "apply", "-f", "-") }

// awaitRows returns once a query has a row. Unlike Await, it outlasts a crash of PostgreSQL.
func (in *installation) awaitRows(query string, args ...any) {
	ctx, cancel := context.WithTimeout(in.t.Context(), patience)
	defer cancel()
	for in.count("select count(*) from ("+query+") found", args...) < 1 {
		sleep(ctx, 300*time.Millisecond)
		if ctx.Err() != nil {
			in.t.Errorf("gave up waiting for a row of %s, with %v", query, args)
			return
		}
	}
}

func requestOf(asked *audit.Rollout) messages.Request {
	request := messages.Request{ID: asked.Name, Clusters: asked.Clusters, MaxConcurrency: strconv.Itoa(asked.Concurrency),
		ChangeRef: requestChangeRef, Actions: []byte(actionsOf(asked.Name))}
	if asked.Version != "" {
		request.Sources = []string{"workloads"}
		request.Target = messages.Target{Version: asked.Version, Catalog: "plain"}
	}
	for _, policy := range asked.Policies {
		request.Target.Policies = append(request.Target.Policies, "fleet/"+policy)
	}
	return request
}

// submit sends a rollout as an ad-hoc request.
func (in *installation) submit(asked *audit.Rollout) {
	ctx, cancel := context.WithTimeout(in.t.Context(), patience)
	defer cancel()
	var err error
	for ctx.Err() == nil {
		client, connectErr := queue.Connect(queue.Config{URL: in.natsURL, Replicas: 3, Log: slog.New(slog.DiscardHandler)})
		if connectErr == nil {
			_, err = client.Submit(ctx, "chaos", requestOf(asked))
			client.Close()
			break
		}
		sleep(ctx, time.Second) // NATS may be down
	}
	if err != nil {
		in.t.Errorf("request %s: %v", asked.Name, err)
	}
}
