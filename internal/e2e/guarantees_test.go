package e2e

import (
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

func TestAWipedStreamCostsOnlyTime(t *testing.T) {
	f := newOCMFixture(t, onePolicy, testenv.Spokes(2, old)...)
	f.startScheduler()
	stopWorker := f.startWorker()
	f.apply(rollout("r", "\n  paused: true"))
	f.awaitReason("r", "paused")
	stopWorker()
	f.apply(rollout("r", ""))
	f.awaitJobs("r", "c01 queued, c02 pending")
	f.awaitReason("r", "no worker serves source hub")
	f.Await("0", `select count(*) from outbox`)
	address, _ := f.nats.Addr().(*net.TCPAddr)
	f.nats.Shutdown()
	f.nats.WaitForShutdown()
	testenv.NATS(t, func(options *server.Options) { options.Port = address.Port })
	f.startWorkerWithLease(time.Hour) // so it takes only what NATS brings
	f.awaitEnd("r", plan.RunSucceeded, "")
}

// A consumer whose replicas were lost may never elect a leader: the stream takes each task, and none comes out.
func TestAConsumerThatNeverDeliversCostsOnlyTime(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	f.startScheduler()
	f.startWorkerWithLease(3 * time.Second)
	conn, err := nats.Connect(f.nats.ClientURL())
	testenv.Must(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	testenv.Must(t, err)
	for _, kind := range []string{"survey", "upgrade", "cleanup"} {
		testenv.Await(t, "the consumer to be silenced", func() bool {
			_, err := js.PauseConsumer(t.Context(), "REFIT_TASKS_"+f.store.Installation(), kind+"_hub", time.Now().Add(time.Hour))
			return err == nil
		})
	}
	f.apply(rollout("r", ""))
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.expectNothingLeft()
}

func TestTwoRunsNeverHoldOneCluster(t *testing.T) {
	f := newOCMFixture(t, twoPolicies, named("a", stuck), named("b", old))
	f.start()
	f.startScheduler()
	f.apply(rollout("first", "\n  clusters: [$F-a]"))
	f.AwaitEnforcing("a")
	// Another source for the same hub is still the same cluster.
	f.apply("kind: Source\nmetadata: {name: alias}\nspec: {driver: ocm, context: hub}",
		rollout("second", "\n  sources: [alias]\n  target: {policies: [$F/operators]}"))
	f.awaitJobs("second", "a pending, b upgraded")
	f.awaitReason("second", "alias/$F-a: rollout first is working on it")
	f.Unstick("a")
	f.awaitEnd("second", plan.RunSucceeded, "")
	testenv.Equal(t, f.Enforced(f.Full("a")), []string{"platform", "operators"})
}

func TestAWorkerThatLosesItsLeaseStopsAndTheStepKeepsItsDeadline(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck))
	f.start()
	f.apply(rollout("r", ""))
	f.AwaitEnforcing("a")
	deadline := f.Text(`select deadline from step_history`)
	f.Do(`update workers set expires_at = now()`)
	f.Await("running 2", `select state, attempts from job_history`)
	f.Unstick("a")
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect(deadline, `select deadline from step_history`)
}

func TestAWriteIsConditionalOnWhatWasRead(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	var tries atomic.Int32
	f.intercept(interceptor{step: func(write func() error) error {
		if tries.Add(1) == 1 {
			f.SetLabel("a", "operator", "tier", new("gold"))
		}
		return write()
	}})
	f.start()
	f.apply(rollout("r", "\n  actions: {before: {deleteLabels: {tier: gold}}}"))
	f.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Equal(t, tries.Load() >= 2, true)
	f.expectLabels("a", "")
}

func TestAWriteWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	var writes atomic.Int32
	f.intercept(interceptor{step: func(write func() error) error {
		if err := write(); err != nil {
			return err
		}
		writes.Add(1)
		return errors.New("connection reset")
	}})
	f.start()
	f.apply(rollout("r", ""))
	f.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Equal(t, writes.Load(), 1)
}

func TestWhatIsMissingIsNamedBeforeAnythingIsWritten(t *testing.T) {
	for name, c := range map[string]struct {
		more, reason string
		arrange      func(f ocmFixture)
	}{
		"policy with no namespace": {more: "\n  target: {policies: [nope]}", reason: "policy nope does not exist"},
		"policy":                   {more: "\n  target: {policies: [$F/platform, $F/nope]}", reason: "policy $F/nope does not exist"},
		"cluster":                  {more: "\n  clusters: [$F-a, nope]", reason: `cluster "nope" is not in any`},
		"canary":                   {more: "\n  strategy: {canaries: [nope]}", reason: `canary "nope" is not among`},
		"matches":                  {more: "\n  selectors: [nobody=has-this]", reason: "selects no cluster"},
		"set binding": {reason: "namespace $F has no ManagedClusterSetBinding", arrange: func(f ocmFixture) {
			f.PauseHub(true)
			binding, err := f.Hub.Client.Get(f.t.Context(), sim.ClusterSetBindings, f.Name, "global")
			testenv.Must(f.t, err)
			testenv.Must(f.t, f.Hub.Client.Delete(f.t.Context(), sim.ClusterSetBindings, f.Name, "global", string(binding.GetUID())))
		}},
		"permission": {reason: "may not delete placements.cluster.open-cluster-management.io in namespace $F", arrange: func(f ocmFixture) {
			f.kubeconfig = testenv.Kubeconfig(f.t, f.Hub, "ocm", func(rule map[string]any) {
				rule["verbs"] = slices.DeleteFunc(kube.Field[[]any](rule, "verbs"), func(verb any) bool { return verb == "delete" })
			})
		}},
		"same hub": {reason: "its context now points at another hub", arrange: func(f ocmFixture) {
			testenv.Must(f.t, f.store.PinHub(f.t.Context(), "hub", "the-uid-of-yesterdays-hub"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newOCMFixture(t, onePolicy, named("a", old))
			if c.arrange != nil {
				c.arrange(f)
			}
			f.start()
			f.apply(rollout("r", c.more+labelActions))
			f.awaitEnd("r", plan.RunFailed, c.reason)
			f.Expect("0", `select count(*) from copied_resources`)
			testenv.Equal(t, f.RecordedSteps("a").Sets["a upgrading"], 0)
		})
	}
}

func TestASurveyThatNoWorkerTakesGivesUp(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	f.startScheduler()
	f.apply(rollout("r", "\n  strategy: {readyTimeout: 1s}"))
	f.awaitEnd("r", plan.RunFailed, "no worker took the survey of source hub")
}

func TestTheSweepDeletesItsOwnOrphansAndNobodyElses(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	f.startScheduler()
	stopWorker := f.startWorker()
	f.apply(rollout("r", ""))
	f.awaitEnd("r", plan.RunSucceeded, "")
	stopWorker()
	for name, installation := range map[string]string{"ours": f.store.Installation(), "theirs": "another"} {
		orphan := sim.Placements.New(f.Name, name, map[string]any{"spec": map[string]any{}})
		orphan.SetLabels(map[string]string{"refit.dev/installation": installation, "refit.dev/run": f.Text(`select key from runs`)})
		_, err := f.Hub.Client.Create(t.Context(), sim.Placements, orphan)
		testenv.Must(t, err)
	}
	f.startWorker()
	f.Await("ours t", `select name, deleted_at is not null from copied_resources where name in ('ours', 'theirs')`)
	testenv.Equal(t, f.Leftovers(), []string{"Placement"})
}

func TestHistoryIsAppendOnlyOutlivesItsDocumentsAndHoldsNoCredential(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	f.start()
	f.apply(rollout("r", ""))
	f.awaitEnd("r", plan.RunSucceeded, "")
	testenv.Must(t, errors.Join(f.store.Delete(t.Context(), "tester", "Rollout", "r"), f.store.Delete(t.Context(), "tester", "Source", "hub")))
	f.Expect("r upgraded", `select rollout, state from job_history`)
	for _, statement := range []string{`update jobs set reason = 'x'`, `update runs set state = 'failed'`, `update steps set outcome = 'x'`,
		`update ledger set name = 'x'`, `update event_log set actor = 'x'`, `delete from version_history`, `delete from steps`, `truncate events`} {
		if _, err := f.Exec(t.Context(), statement); err == nil || !strings.Contains(err.Error(), "append-only") {
			t.Errorf("%s gave %v", statement, err)
		}
	}
	for _, table := range f.Lines(`select tablename from pg_tables where schemaname = 'refit'`) {
		f.Expect("0", `select count(*) from `+table+` t where strpos(t::text, $1) > 0`, f.Hub.Config().BearerToken)
	}
}

func TestAStepIsNotWrittenOnceItsTimeHasRunOut(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", old))
	f.startScheduler()
	stopWorker := f.startWorker()
	f.apply(rollout("r", "\n  paused: true"))
	f.awaitReason("r", "paused")
	stopWorker()
	f.apply(rollout("r", ""))
	f.awaitJobs("r", "a queued")
	f.Do(`update jobs set deadline = now()`)
	f.startWorker()
	f.awaitEnd("r", plan.RunFailed, "")
	f.expectJobs("r", "a timed_out")
	testenv.Equal(t, f.RecordedSteps("a").Started, nil)
}

func TestTheSweepWithdrawsWhatNoWorkerCameToWithdraw(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck))
	f.startScheduler()
	stopWorker := f.startWorker()
	f.apply(rollout("r", "\n  actions: {deleteObjects: false}"))
	f.AwaitEnforcing("a")
	stopWorker()
	f.Do(`update runs set ready_timeout = '1ms'`)
	f.abort("r")
	f.awaitEnd("r", plan.RunAborted, "no worker took the cleanup")
	f.expectReason("a", "may still take effect")
	f.startWorker()
	testenv.Await(t, "the request to be withdrawn", func() bool { return !f.Enforcing(f.Full("a")) })
}

func TestASoakAlsoHoldsAPolicyThatAnEarlierStepSatisfied(t *testing.T) {
	f := newOCMFixture(t, []sim.Policy{{Name: "platform"}, {Name: "validator", Annotations: map[string]string{"ran.openshift.io/soak-seconds": "4"}}}, named("a", stuck))
	f.start()
	f.apply(rollout("r", "\n  target: {policies: [$F/platform, $F/validator]}"))
	f.AwaitEnforcing("a")
	complied := f.Text(`select clock_timestamp()`)
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Compliant = map[string]bool{"platform": true, "validator": true} })
	f.awaitEnd("r", plan.RunSucceeded, "")
	f.Expect("t", `select finished_at >= $1::text::timestamptz + '4s' from job_history`, complied)
}

func TestARetryKeepsAPolicyThatIsNoLongerPlaced(t *testing.T) {
	f := newOCMFixture(t, onePolicy, named("a", stuck))
	f.start()
	f.apply(rollout("r", "\n  strategy: {stepTimeout: 1s}"))
	f.awaitEnd("r", plan.RunFailed, "")
	f.Change(f.Full("a"), func(s *sim.Spoke) { s.Unplaced = true })
	testenv.Await(t, "the replica to go", func() bool {
		_, err := f.Hub.Client.Get(t.Context(), sim.Policies, f.Full("a"), f.Name+".platform")
		return kube.Missing(err)
	})
	_, err := f.store.Retry(t.Context(), "tester", "r")
	testenv.Must(t, err)
	f.awaitReason("r", "policy $F/platform has no replica")
}
