// Package kube is what drivers share for talking to an API server: connections,
// trimmed watch caches, conditional patches and permission checks.
package kube

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Kubeconfig is where contexts are looked up. The zero value is kubectl's
// default: $KUBECONFIG, or else ~/.kube/config.
type Kubeconfig struct {
	// Path is the only file to read, if it is set.
	Path string
}

func (k Kubeconfig) loader(context string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = k.Path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})
}

func (k Kubeconfig) noContextError() error {
	return fmt.Errorf("kubeconfig %s is missing or has no current context: pass --context, set KUBECONFIG, or apply a Source",
		strings.Join(k.loader("").ConfigAccess().GetLoadingPrecedence(), ", "))
}

// CurrentContext names the context that kubectl would use. It is empty inside a
// pod with no kubeconfig.
func (k Kubeconfig) CurrentContext() (string, error) {
	raw, err := k.loader("").RawConfig()
	if err != nil {
		return "", fmt.Errorf("read kubeconfig: %w", err)
	}
	if _, err := rest.InClusterConfig(); raw.CurrentContext == "" && err != nil {
		return "", k.noContextError()
	}
	return raw.CurrentContext, nil
}

// Contexts lists the names of the contexts. The list is empty if the kubeconfig cannot be read.
func (k Kubeconfig) Contexts() []string {
	raw, _ := k.loader("").RawConfig()
	return slices.Sorted(maps.Keys(raw.Contexts))
}

// Config returns the configuration of a context. With an empty name, it chooses as kubectl
// does: the current context or, inside a pod whose kubeconfig has none, the pod's own account.
func (k Kubeconfig) Config(context string) (*rest.Config, error) {
	return k.config(context, rest.InClusterConfig)
}

func (k Kubeconfig) config(context string, inCluster func() (*rest.Config, error)) (*rest.Config, error) {
	if raw, err := k.loader("").RawConfig(); context == "" && err == nil && raw.CurrentContext == "" {
		if config, err := inCluster(); err == nil {
			return config, nil
		}
	}
	config, err := k.read(context)
	if err == nil {
		reloadCredentials(config, func() (*rest.Config, error) { return k.read(context) })
	}
	return config, err
}

func (k Kubeconfig) read(context string) (*rest.Config, error) {
	loader := k.loader(context)
	raw, err := loader.RawConfig()
	switch {
	case err != nil:
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	case context == "" && raw.CurrentContext == "":
		return nil, k.noContextError()
	case context != "" && raw.Contexts[context] == nil:
		return nil, fmt.Errorf("the kubeconfig has no context %q; it has: [%s]",
			context, strings.Join(k.Contexts(), ", "))
	}
	return loader.ClientConfig()
}
