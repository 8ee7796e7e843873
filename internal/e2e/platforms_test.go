package e2e

import (
	"encoding/base64"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestOneRolloutTakesThreePlatformsUnderOneBudget(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.32.9"}, sim.Workload{Name: "b", Version: "v1.32.9"})
	user := testenv.NewUserCluster(t, "1.31.9", true)
	f.kubeconfig = testenv.Kubeconfig(t, f.Hub, "capi kkp")
	h := f.addHubless("")
	testenv.Forbid(t, f.Hub, f.Resources[sim.Kubeadm], f.Name, "b-cp", "not today")
	f.start()
	f.apply("kind: Source\nmetadata: {name: seed}\nspec: {driver: kkp, context: hub}", rollout("r", `
  sources: [hub, seed, edge]
  clusters: [hub/$F/a, hub/$F/b, `+user.Name+`, `+h.Name+`]
  target: {version: 1.33.4}
  strategy: {maxConcurrency: 2, maxFailures: 1}`))
	h.upgradeOnceAsked()
	f.awaitEnd("r", plan.RunPartial, "")
	f.Expect("edge 2 upgraded 1.32.9 1, hub 1 upgraded 1.32.9 1, hub 1 failed 1.32.9 1, seed 2 upgraded 1.31.9 4",
		`select source, batch, state, from_version, (select count(*) from step_history s where s.job_id = j.job_id) from job_history j
		where to_version = '1.33.4' order by cluster`)
	f.Expect("control plane to 1.32.9, MachineDeployment/workers to 1.32.9, control plane to 1.33.4, MachineDeployment/workers to 1.33.4",
		`select step from step_history where cluster like 'seed/%' order by started_at`)
	f.Expect("accepted", `select detail from step_history where cluster like 'edge/%'`)
}

func TestAUserClustersTokenGoesNowhereAndMayRotate(t *testing.T) {
	t.Parallel()
	good := testenv.NewUserCluster(t, "1.32.9", true)
	refused := testenv.NewUserCluster(t, "1.32.9", true)
	unreachable := testenv.NewUserCluster(t, "1.32.9", true)
	tokens := []string{good.Token(), refused.Token(), unreachable.Token()}
	e := newKKPEnvironment(t, good, refused, unreachable)
	logged := &testenv.Buffer{}
	e.log = slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
	tap, err := nats.Connect(e.nats.ClientURL())
	testenv.Must(t, err)
	defer tap.Close()
	_, err = tap.Subscribe("refit.>", func(message *nats.Msg) { _, _ = logged.Write(message.Data) })
	testenv.Must(t, errors.Join(err, tap.Flush()))
	testenv.Forbid(t, testenv.Hub(t), sim.SeedClusters, "", refused.Name, "unsupported value")
	unreachable.RotateToken() // and its Secret stays as it was
	good.Frozen.Store(true)
	e.start()
	e.apply(rollout("good", "\n  clusters: ["+good.Name+"]\n  target: {version: 1.33}"),
		rollout("bad", "\n  clusters: ["+unreachable.Name+", "+refused.Name+"]\n  target: {version: 1.33}\n  strategy: {maxFailures: 1, readyTimeout: 4s}"+labelActions))
	e.Await("1", `select count(*) from steps where written`)
	good.RotateToken()
	testenv.Must(t, good.PublishKubeconfig(t.Context()))
	good.Frozen.Store(false)
	e.awaitEnd("good", plan.RunSucceeded, "")
	e.awaitEnd("bad", plan.RunPartial, "")
	// The dry run was refused, so the job never began and no action was applied.
	e.Expect("failed t, skipped t", `select state, started_at is null from job_history where rollout = 'bad' order by state`)
	testenv.Await(t, "the events", func() bool { return strings.Contains(logged.String(), `"run.partial"`) })
	for _, token := range append(tokens, good.Token(), unreachable.Token()) {
		for _, form := range []string{token, base64.StdEncoding.EncodeToString([]byte(token))} {
			testenv.Equal(t, strings.Contains(logged.String(), form), false)
			for _, table := range e.Lines(`select tablename from pg_tables where schemaname = 'refit'`) {
				e.Expect("0", `select count(*) from `+table+` t where strpos(t::text, $1) > 0`, form)
			}
		}
	}
}

func TestTheSeedsOwnRulesDecide(t *testing.T) {
	t.Parallel()
	automatic := testenv.NewUserCluster(t, "1.31.9", true)
	inTree := testenv.NewUserCluster(t, "1.32.9", false)
	e := newKKPEnvironment(t, automatic, inTree)
	e.start()
	e.apply(rollout("automatic", "\n  target: {track: automatic}"), rollout("r", "\n  clusters: ["+inTree.Name+"]\n  target: {version: 1.33.4}"))
	e.awaitEnd("automatic", plan.RunSucceeded, "")
	controlPlane, kubelet, err := automatic.Versions(t.Context())
	testenv.Must(t, err)
	testenv.Equal(t, []string{controlPlane, kubelet}, []string{"1.32.9", "1.31.9"})
	e.awaitEnd("r", plan.RunPartial, "")
	e.Expect("blocked t", `select state, reason like '%condition: inTreeProvider%' from job_history where rollout = 'r'`)
}

func TestAReleaseIsReachedOneMajorAtATime(t *testing.T) {
	f, _ := newGiantSwarmFixture(t, "31.0.0", "1.31.9", true)
	f.start()
	f.apply(rollout("r", "\n  target: {release: 33.0.0}"))
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect("release to 32.1.0, release to 33.0.0", `select step from step_history order by started_at`)
	f.expectMoves("a", "cp v1.32.9, cp v1.33.4")
	testenv.Equal(t, kube.Text(objectRef{sim.ConfigMaps, f.Name, "a-values"}.get(t, f.Hub).Object, "data", "values"), sim.Values("33.0.0"))

	f.apply("kind: Source\nmetadata: {name: plain}\nspec: {driver: capi, context: hub, namespaces: [$F]}", rollout("capi", "\n  target: {version: 1.34.0}"))
	f.awaitEnd("capi", plan.RunFailed, "selects no cluster")
}

func TestEachWorkIsGoneBeforeTheNextAndOrphansItsObjects(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	testenv.Must(t, errors.Join(f.AddWorkTemplate(t.Context(), "prepare"), f.AddWorkTemplate(t.Context(), "upgrade")))
	f.start()
	f.apply(`apiVersion: ran.openshift.io/v1alpha1
kind: ClusterGroupUpgrade
metadata: {name: ibu, namespace: $F}
spec: {clusters: [$F-a], manifestWorkTemplates: [prepare, upgrade], remediationStrategy: {maxConcurrency: 1}}`)
	f.awaitEnd(f.Name+"-ibu", plan.RunSucceeded, "")
	testenv.Equal(t, f.Enforced(f.Full("a")), []string{"prepare", "upgrade"})
	left, err := f.Hub.Client.List(t.Context(), sim.ManifestWorks, kube.Query{Namespace: f.Full("a")})
	testenv.Must(t, err)
	testenv.Equal(t, len(left), 0)
	f.Expect("2 2", `select count(uid), count(deleted_at) from copied_resources`)
}

func TestAProgramGetsItsInputsAndATimeoutEndsItsChildren(t *testing.T) {
	e, h := newHubless(t, `args: ["two words; $(not run)"]`)
	e.plugins.Env = []string{"PATH"} // long enough to be masked
	h.setScript(`env | cut -d= -f1 | grep -vE '^(PWD|SHLVL|_)$' | sort | xargs > names; echo "$1|$REFIT_FROM|$REFIT_TO_MINOR|$REFIT_LABELS" > inputs
		sleep 600 & echo $! > child; echo "draining $PATH"; wait`)
	e.start()
	e.applyToTimeOut(rollout("r", "\n  target: {version: 1.33.4}\n  strategy: {stepTimeout: 4s}"))
	e.awaitEnd("r", plan.RunFailed, "")
	e.Expect("timed_out draining $PATH", `select outcome, detail from step_history`)
	testenv.Equal(t, h.read("names"),
		"PATH REFIT_CHANGE_REF REFIT_CLUSTER REFIT_CONTEXT REFIT_FROM REFIT_LABELS REFIT_ROLLOUT REFIT_RUN REFIT_SOURCE REFIT_TO REFIT_TO_MINOR")
	testenv.Equal(t, h.read("inputs"), "two words; $(not run)|1.32.9|1.33|kind=hubless")
	child, err := strconv.Atoi(h.read("child"))
	testenv.Must(t, err)
	testenv.Await(t, "the program's child to end", func() bool {
		stat, _ := os.ReadFile("/proc/" + h.read("child") + "/stat") // where nothing reaps it, it stays a zombie
		return syscall.Kill(child, 0) != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestAnIdempotentProgramIsRunAgainAfterATakeover(t *testing.T) {
	e, h := newHubless(t, "idempotent: true")
	e.startScheduler()
	stopWorker := e.startWorker()
	e.apply(rollout("r", "\n  target: {version: 1.33.4}"))
	e.awaitReason("r", "the program has succeeded, but")
	stopWorker()
	e.startWorker()
	testenv.Await(t, "a second run of the program", func() bool { return h.read("asked") == "1.33.4\n1.33.4" })
	h.upgradeOnceAsked()
	e.awaitEnd("r", plan.RunSucceeded, "")
}

func TestEditingASourceLeavesTheJobsOfTheOthersAlone(t *testing.T) {
	e, h := newHubless(t, "idempotent: true")
	h.setScript(`trap 'echo yes > ended; exit 1' TERM; echo "$REFIT_TO" >> asked; sleep 600 & wait`)
	other := func(context string) {
		e.apply("kind: Source\nmetadata: {name: other}\nspec: {driver: command, command: {program: upgrade}, clusters: [{context: " + h.Name + ", name: " + context + "}]}")
		e.Await("other/"+context, `select cluster from cluster_states where source = 'other'`)
	}
	e.start()
	other("before")
	e.apply(rollout("r", "\n  sources: [edge]\n  target: {version: 1.33.4}"))
	testenv.Await(t, "the program", func() bool { return h.read("asked") != "" })
	other("after")
	testenv.Must(t, e.store.Delete(t.Context(), "tester", "Source", "other"))
	e.Await("1", `select count(*) from workers`)
	e.Expect("running 1", `select state, attempts from job_history`)
	testenv.Equal(t, []string{h.read("asked"), h.read("ended")}, []string{"1.33.4", ""})

	e.apply("kind: Source\nmetadata: {name: edge}\nspec: {driver: command, command: {program: upgrade, idempotent: true, args: [new]}, clusters: [{context: " + h.Name + "}]}")
	testenv.Await(t, "its own source's edit to hand it over", func() bool { return h.read("asked") == "1.33.4\n1.33.4" })
	testenv.Equal(t, h.read("ended"), "yes")
}

func TestAnotherWorkerWaitsForAProgramThatWasLeftAndCanEndIt(t *testing.T) {
	e, h := newHubless(t, "")
	h.setScript(`trap 'echo yes > ended; exit 1' TERM; echo "$REFIT_TO" >> asked; sleep 600 & wait`)
	e.startScheduler()
	stopWorker := e.startWorker()
	e.apply(rollout("r", "\n  target: {version: 1.33.4}"))
	h.upgradeOnceAsked()
	stopWorker()
	e.startWorker()
	e.Await("running 2", `select state, attempts from job_history`)
	e.awaitReason("r", "the program has not ended")
	e.abort("r")
	e.awaitEnd("r", plan.RunAborted, "")
	testenv.Equal(t, []string{h.read("asked"), h.read("ended")}, []string{"1.33.4", "yes"})
}

func TestAProgramIsNeverAskedToGoBackwards(t *testing.T) {
	e, h := newHubless(t, "")
	e.start()
	e.apply(rollout("r", "\n  target: {version: 1.33.4}\n  paused: true"))
	e.awaitReason("r", "paused")
	testenv.Must(t, errors.Join(h.SetVersion(t.Context(), "1.34.1"), h.SetNode(t.Context(), "v1.32.9", "Linux", true)))
	e.apply(rollout("r", "\n  target: {version: 1.33.4}"))
	e.awaitEnd("r", plan.RunPartial, "")
	e.expectReason("a", "never goes backwards")
	testenv.Equal(t, h.read("asked"), "")
}

func TestAWorkTemplateThatWasEditedInMidRunIsNotApplied(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	testenv.Must(t, f.AddWorkTemplate(t.Context(), "upgrade"))
	f.start()
	f.apply(rollout("r", "\n  target: {manifestWorks: [$F/upgrade]}\n  paused: true"))
	f.awaitReason("r", "paused")
	objectRef{sim.WorkTemplates, f.Name, "upgrade"}.patch(t, f.Hub, `{"spec": {"manifestWorkTemplate": {"deleteOption": {"propagationPolicy": "Foreground"}}}}`)
	f.apply(rollout("r", "\n  target: {manifestWorks: [$F/upgrade]}"))
	f.awaitEnd("r", plan.RunFailed, "")
	f.expectReason("a", "has been edited since")
}
