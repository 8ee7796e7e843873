package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// specimen is one cluster on some platform, out of date, whose controllers stand
// still until they are let go. Its status describes its last success.
type specimen struct {
	*engine
	// target is a rollout's target for it, which leads to 1.33.4.
	target string
	hub    *sim.Server
	// labelled is the object that takes actions; written is the first that a step writes to.
	labelled, written objectAt
	// requested reports whether a step's request has reached the platform.
	requested func() bool
	letGo     func()
	// hold makes the cluster one that must be left alone, and returns how the record will say so.
	hold func() string
	// revert takes the first request back, as the field manager argocd.
	revert func()
}

type objectAt struct {
	resource        kube.Resource
	namespace, name string
}

func ocmSpecimen(enforce string) func(*testing.T) specimen {
	return func(t *testing.T) specimen {
		w := newWorld(t, onePolicy, named("a", stuck))
		cluster := objectAt{sim.ManagedClusters, "", w.Full("a")}
		return specimen{engine: w.engine, hub: w.Hub, labelled: cluster, written: cluster,
			target:    "{policies: [$F/platform], enforce: " + enforce + "}",
			requested: func() bool { return len(w.Enforced(cluster.name)) > 0 },
			letGo:     func() { w.Unstick("a") },
			hold: func() string {
				_, err := w.Hub.Client.Patch(t.Context(), sim.ManagedClusters, "", cluster.name, map[string]any{"spec": map[string]any{"hubAcceptsClient": false}})
				testenv.Must(t, err)
				return "hubAcceptsClient is false"
			},
			revert: func() { w.SetLabel("a", "argocd", "refit.dev/step", new("other")) }}
	}
}

func capiSpecimen(generation sim.Generation, workload sim.Workload) func(*testing.T) specimen {
	return func(t *testing.T) specimen {
		workload.Name, workload.Frozen, workload.Pools = "a", true, []string{""}
		suffix := ""
		if workload.ControlPlane == sim.RKE2 {
			suffix = "+rke2r1"
		}
		workload.Version = "v1.32.9" + suffix
		w := newCAPIWorld(t, generation, workload)
		kind, name, path := workload.ControlPlane, "a-cp", []string{"spec", "version"}
		if workload.Topology {
			kind, name, path = "Cluster", "a", []string{"spec", "topology", "version"}
		} else if generation == sim.Oldest {
			path = []string{"spec", "agentConfig", "version"}
		}
		return specimen{engine: w.engine, hub: w.Hub, target: "{version: 1.33.4" + suffix + "}",
			labelled: objectAt{w.Resources["Cluster"], w.Name, "a"}, written: objectAt{w.Resources[kind], w.Name, name},
			requested: func() bool { return kube.Text(w.Get(kind, name).Object, path...) != workload.Version },
			letGo:     func() { w.Change("a", func(w *sim.Workload) { w.Frozen = false }) },
			hold: func() string {
				w.Patch("Cluster", "a", `{"spec": {"paused": true}}`)
				return "Cluster a is paused"
			},
			revert: func() {
				w.Patch(kind, name, `{"`+strings.Join(path, `": {"`)+`": "`+workload.Version+`"`+strings.Repeat("}", len(path)))
			}}
	}
}

var specimens = map[string]func(*testing.T) specimen{
	"ocm copy":              ocmSpecimen("Copy"),
	"ocm override":          ocmSpecimen("Override"),
	"capi v1beta2 kubeadm":  capiSpecimen(sim.Newest, sim.Workload{ControlPlane: sim.Kubeadm}),
	"capi v1beta1 topology": capiSpecimen(sim.Middle, sim.Workload{ControlPlane: sim.Kubeadm, Topology: true}),
	"capi v1alpha1 rke2":    capiSpecimen(sim.Oldest, sim.Workload{ControlPlane: sim.RKE2}),
}

func (s specimen) roll(name, strategy string) {
	s.apply(rollout(name, "\n  target: "+s.target+"\n  strategy: {"+strategy+"}"+labelActions))
}

func (s specimen) awaitRequest() { testenv.Await(s.t, "the request", s.requested) }

func (s specimen) get() *kube.Object {
	object, err := s.hub.Client.Get(s.t.Context(), s.labelled.resource, s.labelled.namespace, s.labelled.name)
	testenv.Must(s.t, err)
	return object
}

// expectEnd checks the job's state, part of its reason, and which sets of actions show on the cluster.
func (s specimen) expectEnd(run plan.RunState, job plan.JobState, reason, labels string) {
	s.t.Helper()
	s.awaitEnd("r", run, "")
	s.Expect(fmt.Sprint(job, " t"), `select state, strpos(reason, $1) > 0 or $1 = '' from job_history where rollout = 'r'`, reason)
	var shown []string
	for _, label := range []string{"upgrading", "done", "failed"} {
		if job != plan.Removed && s.get().GetLabels()[label] != "" {
			shown = append(shown, label)
		}
	}
	equal(s.t, strings.Join(shown, " "), labels)
	s.Expect("", `select name from copied_resources where deleted_at is null and reason <> 'still in use'`)
}

var conformance = map[string]func(s specimen){
	"it gets there, and is then current": func(s specimen) {
		s.start()
		s.roll("r", "")
		s.awaitRequest()
		equal(s.t, s.get().GetLabels()["upgrading"], "true")
		s.letGo()
		s.expectEnd(plan.RunSucceeded, plan.Upgraded, "", "done")
		s.Expect("t t", `select from_version like '1.32.9%', to_version like '1.33.4%' from job_history`)
		s.roll("again", "")
		s.awaitEnd("again", plan.RunSucceeded, "")
		s.Expect("current 0", `select state, (select count(*) from step_history where rollout = 'again') from job_history where rollout = 'again'`)
	},
	"stale status is not success": func(s specimen) {
		s.start()
		s.roll("r", "stepTimeout: 3s")
		s.expectEnd(plan.RunFailed, plan.TimedOut, "did not finish in time", "failed")
	},
	"a held cluster is left alone": func(s specimen) {
		reason := s.hold()
		s.start()
		s.roll("r", "readyTimeout: 4s")
		s.expectEnd(plan.RunPartial, plan.Skipped, reason, "")
		equal(s.t, s.requested(), false)
	},
	"a deleted cluster is removed": func(s specimen) {
		s.start()
		s.roll("r", "")
		s.awaitRequest()
		testenv.Must(s.t, s.hub.Client.Delete(s.t.Context(), s.labelled.resource, s.labelled.namespace, s.labelled.name, string(s.get().GetUID())))
		s.expectEnd(plan.RunSucceeded, plan.Removed, "no longer exists", "")
	},
	"a rejected write fails in the hub's words": func(s specimen) {
		testenv.Forbid(s.t, s.hub, s.written.resource, s.written.namespace, s.written.name, "change freeze until Monday")
		s.start()
		s.apply(rollout("r", "\n  target: "+s.target))
		s.expectEnd(plan.RunFailed, plan.Failed, "change freeze until Monday", "")
	},
	"a reverted field is not fought": func(s specimen) {
		s.start()
		s.roll("r", "")
		s.Await("t", `select written from steps`)
		s.revert()
		s.expectEnd(plan.RunFailed, plan.Failed, "field manager argocd", "failed")
	},
	"another worker takes over in mid-step": func(s specimen) {
		s.startScheduler()
		s.roll("r", "")
		s.runDoomedWorker(func(die func()) meddler {
			return meddler{step: func(write func() error) error { defer die(); return write() }}
		})
		s.meddle(meddler{step: func(write func() error) error {
			if s.Text(`select count(*) from step_history`) == "1" {
				s.t.Error("the first step was written again")
				return context.Canceled
			}
			return write()
		}})
		s.startWorker()
		s.Await("running 2", `select state, attempts from job_history`)
		s.letGo()
		s.expectEnd(plan.RunSucceeded, plan.Upgraded, "", "done")
	},
}

func TestEveryDriverConforms(t *testing.T) {
	t.Parallel()
	for platform, create := range specimens {
		for behaviour, check := range conformance {
			t.Run(platform+"/"+behaviour, func(t *testing.T) { check(create(t)) })
		}
	}
}
