package driver

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/refit-fleet/refit/internal/endpoint"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/git/edit"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// NoHub is the identity of every source that has no hub.
const NoHub = "none"

// ErrNoCredentials means that this process has no way to reach a source.
var ErrNoCredentials = errors.New("no credentials here")

// Registration is all that the rest of Refit knows about a driver. Each driver
// declares one in its own package, and package drivers lists them.
type Registration struct {
	// DriverInfo names the driver, and says which targets it takes and what its Source must hold.
	spec.DriverInfo
	// HubKind is a kind that only this driver's hubs serve. It is used to choose a
	// driver for a context that no Source describes. A driver with no hub leaves it empty.
	HubKind schema.GroupKind
	// Rules are the permissions that `refit doctor` looks for on the hub. A test keeps
	// them in step with the driver's role in deploy/helm/refit/rbac.
	Rules []Rule
	// Open makes the driver for one source. It returns ErrNoCredentials if this process
	// cannot serve the source. It must not fail merely because the hub is down.
	Open func(env Environment, name string, source spec.Source) (Driver, error)
	// Diagnose makes the driver's own checks for `refit doctor`, given the clusters that
	// the source lists. It may be nil.
	Diagnose func(ctx context.Context, env Environment, source spec.Source, clusters []fleet.Cluster) []Diagnosis
}

// Environment is what one process can offer to a driver.
type Environment struct {
	// Kubeconfig is where a Source's contexts are looked up.
	Kubeconfig kube.Kubeconfig
	// Plugins is where programs are looked up.
	Plugins Plugins
	// Endpoints is where a Source's repository is looked up.
	Endpoints endpoint.File
	// Files reads the Source's repository. It is nil unless the Source has spec.git.
	Files func(context.Context) (*edit.Index, error)
	// Records is nil in a process that has no database.
	Records Records
}

// Connect makes a client for a kubeconfig context. It sends no request.
func (e Environment) Connect(context string) (*kube.Client, error) {
	config, err := e.Kubeconfig.Config(context)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoCredentials, err)
	}
	return kube.Connect(config)
}

// OpenOnHub is Registration.Open for a driver that needs only its hub and its Source.
func OpenOnHub[D Driver](newDriver func(*Hub, spec.Source) D) func(Environment, string, spec.Source) (Driver, error) {
	return func(env Environment, name string, source spec.Source) (Driver, error) {
		client, err := env.Connect(source.Context)
		if err != nil {
			return nil, err
		}
		return newDriver(&Hub{Client: client, Source: name}, source), nil
	}
}

// Rule is one rule of a driver's role on its hub.
type Rule struct {
	// Group is the API group; empty for the core group.
	Group string
	// Resources are separated by spaces. RESOURCE/NAME is one object, and *SUFFIX is all that the group serves with that ending.
	Resources string
	// Verbs are separated by spaces.
	Verbs string
	// Scope is where the rule must hold.
	Scope Scope
	// OnlyFor names the feature that needs the rule. It is empty if every run needs it.
	OnlyFor string
}

// Scope is where a Rule must hold.
type Scope int

const (
	// ClusterWide is the whole hub.
	ClusterWide Scope = iota
	// SourceNamespaces are those that the Source lists, or the whole hub if it lists none.
	SourceNamespaces
	// ClusterNamespaces are those that hold the source's clusters.
	ClusterNamespaces
)

// Diagnosis is the result of one of a driver's own checks for `refit doctor`.
type Diagnosis struct {
	// Subject is what was checked, in a word: "program".
	Subject string
	// Failed is set if a run could not succeed until this is fixed.
	Failed bool
	// Detail is what was found.
	Detail string
	// Fix is what to do about a failure.
	Fix string
}
