// Package drivers opens the driver that a Source names.
package drivers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/capi"
	"github.com/refit-fleet/refit/internal/driver/ocm"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/spec"
)

// ErrNoCredentials means that this process has no way to reach a source.
var ErrNoCredentials = errors.New("no credentials here")

// Opener makes drivers from what one process can reach.
type Opener struct {
	Kubeconfig kube.Kubeconfig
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
	}
	return nil, fmt.Errorf("source %s: this version of Refit has no driver %q", name, source.Driver)
}

// Identity is what the source's driver would answer, without the cost of its caches.
func (o Opener) Identity(ctx context.Context, source spec.Source) (string, error) {
	client, err := o.connect(source.Context)
	if err != nil {
		return "", err
	}
	defer client.Close()
	return client.Identity(ctx)
}

// signatures are the kinds by which a hub shows that a driver fits it, the most particular first.
var signatures = []struct{ driver, group, kind string }{
	{spec.DriverCAPI, capi.Group, "Cluster"},
	{spec.DriverOCM, ocm.ClusterGroup, "ManagedCluster"},
}

// Detect picks the driver for a context that no Source describes, by the target
// and by what the hub serves.
func (o Opener) Detect(ctx context.Context, context string, target spec.Target) (string, error) {
	able := spec.Drivers
	if !target.IsZero() {
		able = target.Drivers()
	}
	if len(able) == 1 {
		return able[0], nil
	}
	client, err := o.connect(context)
	if err != nil {
		return "", err
	}
	defer client.Close()
	for _, signature := range signatures {
		kinds, err := client.Discover(ctx, signature.group)
		if _, served := kinds[signature.kind]; err != nil || served && slices.Contains(able, signature.driver) {
			return signature.driver, err
		}
	}
	return "", fmt.Errorf("context %s serves none of the APIs of the drivers %s", context, strings.Join(able, ", "))
}
