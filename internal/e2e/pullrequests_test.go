//go:build real

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/git/gittest"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

const (
	closedWindow = "kind: Window\nmetadata: {name: w}\nspec: {cron: '0 3 29 2 *', duration: 1m}"
	openWindow   = "kind: Window\nmetadata: {name: w}\nspec: {always: true}"
)

// forgeFixture is a fleet whose steps are pull requests on a real Gitea.
type forgeFixture struct {
	capiFixture
	gitea *gittest.Gitea
}

func newForgeFixture(t *testing.T, workloads ...sim.Workload) forgeFixture {
	f := newCAPIFixture(t, sim.Newest, workloads...)
	files := f.manifests()
	gitea := gittest.NewGitea(t, files)
	f.syncFrom(gitea.Server, files, "capi", "PullRequest")
	return forgeFixture{f, gitea}
}

func (f forgeFixture) requests() []gittest.Request {
	requests, err := f.gitea.Requests()
	testenv.Must(f.t, err)
	return requests
}

// awaitRequestOf returns a cluster's first pull request.
func (f forgeFixture) awaitRequestOf(cluster string) gittest.Request {
	f.t.Helper()
	isItsOwn := func(request gittest.Request) bool { return strings.Contains(request.Title, "/"+cluster+":") }
	testenv.Await(f.t, "the pull request of "+cluster, func() bool { return slices.ContainsFunc(f.requests(), isItsOwn) })
	requests := f.requests()
	return requests[slices.IndexFunc(requests, isItsOwn)]
}

func (f forgeFixture) expectNothingLeft() {
	f.t.Helper()
	branches, err := f.gitea.Branches()
	testenv.Must(f.t, err)
	testenv.Equal(f.t, branches, []string{gittest.Main})
	f.Expect("", `select kind, name from copied_resources where deleted_at is null`)
}

func TestRealRequestsOpenAheadOfTheWindowAndWaitForReviewWithNoSlot(t *testing.T) {
	f := newForgeFixture(t, plainClusters("a", "b")...)
	testenv.Must(t, f.gitea.Protect(gittest.Main))
	f.start()
	f.apply(closedWindow, rollout("r", toNextMinor+"\n  strategy: {maxConcurrency: 1}"))
	a := f.awaitRequestOf("a")
	b := f.awaitRequestOf("b")
	testenv.Must(t, f.gitea.Approve(b.Number))
	f.awaitReason("r", "window")
	f.Expect("0", `select count(*) from step_history`)
	f.Expect("Branch 2, PullRequest 2", `select kind, count(*) from copied_resources group by 1 order by 1`)

	// The first cluster still waits for its review, and the second passes it.
	f.apply(openWindow)
	f.Await("a pending awaiting_review, b upgraded ", `select name, state, reason_code from jobs order by 1`)
	testenv.Await(t, "why to name the request", func() bool { return strings.Contains(f.why("r", "a"), a.URL) })
	testenv.Must(t, f.gitea.Approve(a.Number))
	f.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Contains(t, f.Text(`select detail from step_history where cluster like '%/a'`), "commit ", a.URL)
	f.Expect("", `select type from event_log where type like 'git.%'`)
	f.expectNothingLeft()
}

func TestRealRequestsThatOthersMergeOrCloseAreRecorded(t *testing.T) {
	f := newForgeFixture(t, plainClusters("merged", "closed")...)
	f.start()
	f.apply(closedWindow, rollout("r", toNextMinor))
	testenv.Must(t, f.gitea.Merge(f.awaitRequestOf("merged").Number))
	testenv.Must(t, f.gitea.CloseRequest(f.awaitRequestOf("closed").Number))
	f.AwaitMoves("merged", "cp v1.33.4")
	f.apply(openWindow)
	f.awaitEnd("r", plan.RunPartial, "")
	f.expectJob("closed", "blocked", "closed the pull request")
	f.expectMoves("closed", "")
	f.Expect(f.Expand("git.closed_by_other hub/$F/closed, git.merged_by_other hub/$F/merged"), `select type, cluster from event_log where type like 'git.%' order by 1`)
	f.expectNothingLeft()
}

func TestRealRequestsAreClosedOrRevertedWhenTheirRunIsAborted(t *testing.T) {
	f := newForgeFixture(t, plainClusters("a", "b")...)
	f.repository.sync.Suspended.Store(true)
	f.start()
	f.apply(rollout("r", toNextMinor+"\n  strategy: {canaries: [a]}"))
	f.awaitJobReason("a", "not synced yet")
	f.awaitRequestOf("b")
	f.abort("r")
	f.awaitEnd("r", plan.RunAborted, "")
	testenv.Equal(t, f.awaitRequestOf("b").State, "closed")
	testenv.Equal(t, f.repository.file(controlPlaneFile("a")), f.repository.first[controlPlaneFile("a")])
	f.expectNothingLeft()
}

func TestRealRevertThatIsMergedBetweenTwoWorkersLeavesNoBranch(t *testing.T) {
	f := newForgeFixture(t, plainClusters("a")...)
	f.repository.sync.Suspended.Store(true)
	f.startScheduler()
	stopWorker := f.startWorker()
	f.apply(rollout("r", toNextMinor))
	f.awaitJobReason("a", "not synced yet")
	testenv.Must(t, f.gitea.Protect(gittest.Main))
	f.abort("r")
	isOpen := func(request gittest.Request) bool { return request.State == "open" }
	testenv.Await(t, "the revert's request", func() bool { return slices.ContainsFunc(f.requests(), isOpen) })
	stopWorker()
	requests := f.requests()
	testenv.Must(t, f.gitea.Merge(requests[slices.IndexFunc(requests, isOpen)].Number))
	f.startWorker()
	f.awaitEnd("r", plan.RunAborted, "")
	testenv.Equal(t, f.repository.file(controlPlaneFile("a")), f.repository.first[controlPlaneFile("a")])
	f.expectNothingLeft()
}

func TestRealRequestsSurviveAWorkerThatStopsAtEveryBoundary(t *testing.T) {
	f := newForgeFixture(t, sim.Workload{Name: "a", Version: "v1.32.9", Pools: onePool})
	f.startScheduler()
	f.apply(rollout("r", toNextMinor+labelActions))
	f.killWorkersUntilRunEnds(2)
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectMoves("a", "cp v1.33.4, md-0 v1.33.4")
	var states []string
	for _, request := range f.requests() {
		states = append(states, request.State)
	}
	testenv.Equal(t, fmt.Sprint(states), "[merged merged]")
	f.Expect("", `select type from event_log where type like 'git.%'`)
	f.expectNothingLeft()
}
