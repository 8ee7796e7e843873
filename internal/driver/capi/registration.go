package capi

import (
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/spec"
)

// Registration describes the driver to the rest of Refit.
var Registration = driver.Registration{
	DriverInfo: spec.DriverInfo{
		Name:          "capi",
		Targets:       []spec.TargetKind{spec.TargetVersion},
		HasHub:        true,
		HasNamespaces: true,
		TakesGit:      true,
		ReadsNodes:    true,
	},
	HubKind: clusterKind,
	Rules: []driver.Rule{
		{Group: Group, Resources: "clusters machinedeployments machinepools", Verbs: "get list watch patch", Scope: driver.SourceNamespaces},
		{Group: Group, Resources: "machines machinesets", Verbs: "list watch", Scope: driver.SourceNamespaces},
		{Group: Group, Resources: "clusterclasses", Verbs: "get", Scope: driver.SourceNamespaces,
			OnlyFor: "the versions that a ClusterClass lists"},
		{Group: "controlplane." + Group, Resources: "*", Verbs: "get list watch patch", Scope: driver.SourceNamespaces,
			OnlyFor: "clusters with such a control plane"},
		{Group: infrastructureGroup, Resources: "azuremanagedcontrolplanes azureasomanagedcontrolplanes gcpmanagedcontrolplanes rosamachinepools",
			Verbs: "get list watch patch", Scope: driver.SourceNamespaces, OnlyFor: "AKS, GKE and ROSA clusters"},
		{Group: infrastructureGroup, Resources: "*", Verbs: "get list", Scope: driver.SourceNamespaces, OnlyFor: "template drift and pinned images"},
		{Group: "bootstrap." + Group, Resources: "*", Verbs: "get list", Scope: driver.SourceNamespaces, OnlyFor: "template drift and pinned images"},
		{Group: infrastructureGroup, Resources: "*machinetemplates", Verbs: "create delete", Scope: driver.SourceNamespaces, OnlyFor: "pinned images"},
		{Group: "bootstrap." + Group, Resources: "*rke2configtemplates", Verbs: "create delete", Scope: driver.SourceNamespaces, OnlyFor: "pinned images"},
		{Resources: "secrets", Verbs: "get", Scope: driver.ClusterNamespaces, OnlyFor: "checks, and MachinePools that have no Machines"},
	},
	Open: driver.OpenOnHub(New),
}
