// Package drivers opens the driver that a Source names.
package drivers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/capi"
	"github.com/refit-fleet/refit/internal/driver/command"
	"github.com/refit-fleet/refit/internal/driver/giantswarm"
	"github.com/refit-fleet/refit/internal/driver/kkp"
	"github.com/refit-fleet/refit/internal/driver/ocm"
	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// ErrNoCredentials means that this process has no way to reach a source.
var ErrNoCredentials = errors.New("no credentials here")

// Opener makes drivers from what one process can reach.
type Opener struct {
	Kubeconfig kube.Kubeconfig
	Plugins    command.Plugins
	// Records is nil where there is no database, and so nothing recorded.
	Records driver.Records
}

type noRecords struct{}

func (noRecords) Amend(context.Context, string, string, fleet.Record) error {
	return errors.New("there is no database to keep the labels in")
}

func (noRecords) Records(context.Context, string, ...string) (map[string]fleet.Record, error) {
	return map[string]fleet.Record{}, nil
}

func (o Opener) connect(context string) (*kube.Client, error) {
	config, err := o.Kubeconfig.Config(context)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoCredentials, err)
	}
	return kube.Connect(config)
}

// Open makes a source's driver. It fails if this process has no credentials for
// the source, and not merely because the hub is down.
func (o Opener) Open(name string, source spec.Source) (driver.Driver, error) {
	if source.Driver == spec.DriverCommand {
		for _, cluster := range source.Clusters {
			if _, err := o.Kubeconfig.Config(cluster.Context); err == nil {
				return command.New(name, source, o.Kubeconfig, o.Plugins, cmp.Or[driver.Records](o.Records, noRecords{})), nil
			}
		}
		return nil, fmt.Errorf("source %s: %w: the kubeconfig has none of its clusters' contexts", name, ErrNoCredentials)
	}
	client, err := o.connect(source.Context)
	if err != nil {
		return nil, fmt.Errorf("source %s: %w", name, err)
	}
	hub := &driver.Hub{Client: client, Source: name}
	switch source.Driver {
	case spec.DriverOCM:
		return ocm.New(hub, source), nil
	case spec.DriverCAPI:
		return capi.New(hub, source), nil
	case spec.DriverKKP:
		return kkp.New(hub), nil
	case spec.DriverGiantSwarm:
		return giantswarm.New(hub, source), nil
	}
	return nil, fmt.Errorf("source %s: this version of Refit has no driver %q", name, source.Driver)
}

// Identity is what the source's driver would answer, without the cost of its caches.
func (o Opener) Identity(ctx context.Context, source spec.Source) (string, error) {
	if source.Driver == spec.DriverCommand {
		return command.NoHub, nil
	}
	client, err := o.connect(source.Context)
	if err != nil {
		return "", err
	}
	defer client.Close()
	return client.Identity(ctx)
}

// signatures are the kinds by which a hub shows that a driver fits it, the most particular first.
var signatures = []struct{ driver, group, kind string }{
	{spec.DriverGiantSwarm, giantswarm.ReleaseGroup, spec.KindRelease},
	{spec.DriverKKP, kkp.Group, "Cluster"},
	{spec.DriverCAPI, capi.Group, "Cluster"},
	{spec.DriverOCM, ocm.ClusterGroup, "ManagedCluster"},
}

// Detect lists, best first, the drivers that fit a context that no Source
// describes, by the target and by what the hub serves.
func (o Opener) Detect(ctx context.Context, context string, target spec.Target) ([]string, error) {
	able := slices.DeleteFunc(slices.Clone(spec.HubDrivers), func(name string) bool { return !target.IsZero() && !slices.Contains(target.Drivers(), name) })
	if len(able) == 1 {
		return able, nil
	}
	client, err := o.connect(context)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var served []string
	for _, signature := range signatures {
		kinds, err := client.Discover(ctx, signature.group)
		if err != nil {
			return nil, fmt.Errorf("the hub of context %s cannot be read: %w", context, cmp.Or(errors.Unwrap(err), err))
		} else if _, has := kinds[signature.kind]; has {
			served = append(served, signature.driver)
		}
	}
	return fitting(context, served, able)
}

// fitting is the drivers that a hub serves and that are able to take a target.
func fitting(context string, served, able []string) ([]string, error) {
	both := slices.DeleteFunc(slices.Clone(served), func(name string) bool { return !slices.Contains(able, name) })
	switch {
	case len(served) == 0:
		return nil, fmt.Errorf("context %s serves none of the APIs of the drivers %s; for a cluster with no hub, apply a command Source", context, strings.Join(able, ", "))
	case len(both) == 0:
		return nil, fmt.Errorf("context %s is a hub for the driver %s, and this target is for %s; ocm takes --policy, and giantswarm --release",
			context, strings.Join(served, ", "), strings.Join(able, ", "))
	}
	return both, nil
}
