package e2e

import (
	"testing"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// The simulator makes a machine too many when the reply to a create is lost, and a step then waits for it to go.
func TestTheSimulatorRemovesASurplusMachineAsAControllerDoes(t *testing.T) {
	f := newCAPIFixture(t, sim.Newest, sim.Workload{Name: "a", Version: "v1.33.4"})
	machines := f.List("Machine", "")
	surplus := machines[0].DeepCopy()
	surplus.SetName(surplus.GetName() + "-surplus")
	surplus.SetResourceVersion("")
	surplus.SetManagedFields(nil)
	_, err := f.Hub.Client.Create(t.Context(), f.Resources["Machine"], surplus)
	testenv.Must(t, err)
	testenv.Await(t, "a machine to be removed", func() bool { return len(f.List("Machine", "")) == len(machines) })
}
