package chaos

import (
	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// startFleets makes the clusters and the policies that the scenario's rollouts name.
func (sc *scenario) startFleets(in *installation) {
	var policies []sim.Policy
	for _, rollout := range sc.Rollouts {
		for _, name := range rollout.Policies {
			policies = append(policies, sim.Policy{Name: name})
		}
	}
	if len(policies) == 0 {
		// The API server refuses a binding that has no subject.
		policies = []sim.Policy{{Name: "unused"}}
	}
	ocm, err := in.hub.StartOCM(in.t.Context(), "fleet", policies, sc.spokes)
	testenv.Must(in.t, err)
	in.t.Cleanup(func() { testenv.Must(in.t, ocm.Stop()) })
	in.startCAPI("workloads", sc.workloads)
	in.startCAPI("synced", sc.synced)
}

func (in *installation) startCAPI(namespace string, workloads []sim.Workload) {
	capi, err := in.hub.StartCAPI(in.t.Context(), namespace, sim.Newest, in.hub, workloads)
	testenv.Must(in.t, err)
	in.t.Cleanup(func() { testenv.Must(in.t, capi.Stop()) })
}
