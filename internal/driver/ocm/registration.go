package ocm

import (
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/spec"
)

// Registration describes the driver to the rest of Refit.
var Registration = driver.Registration{
	DriverInfo: spec.DriverInfo{
		Name:          "ocm",
		Targets:       []spec.TargetKind{spec.TargetPolicies, spec.TargetManifestWorks},
		HasHub:        true,
		HasNamespaces: true,
	},
	HubKind: clusterKind,
	Rules: []driver.Rule{
		{Group: ClusterGroup, Resources: "managedclusters", Verbs: "get list watch patch"},
		{Group: ClusterGroup, Resources: "managedclustersetbindings", Verbs: "list", Scope: driver.SourceNamespaces},
		{Group: ClusterGroup, Resources: "managedclustersetbindings", Verbs: "get", Scope: driver.SourceNamespaces, OnlyFor: "sparing a job for one cluster a list"},
		{Group: ClusterGroup, Resources: "placementdecisions", Verbs: "list", Scope: driver.SourceNamespaces, OnlyFor: "older workers, while Refit is upgraded"},
		{Group: ClusterGroup, Resources: "placements", Verbs: "get list create delete", Scope: driver.SourceNamespaces},
		{Group: PolicyGroup, Resources: "placementbindings", Verbs: "get list create delete", Scope: driver.SourceNamespaces},
		{Group: PolicyGroup, Resources: "policies", Verbs: "get list watch"},
		{Group: PolicyGroup, Resources: "policies", Verbs: "create delete", Scope: driver.SourceNamespaces, OnlyFor: "enforce: Copy"},
		{Group: ClusterGroup, Resources: "managedclustersets", Verbs: "get", OnlyFor: "naming the clusters that no binding covers"},
		{Group: PolicyGroup, Resources: "policysets", Verbs: "get", Scope: driver.SourceNamespaces, OnlyFor: "bindings and dependencies that name a PolicySet"},
		{Group: WorkGroup, Resources: "manifestworks", Verbs: "get list watch create delete", OnlyFor: "ManifestWorks"},
		{Group: WorkGroup, Resources: "manifestworkreplicasets", Verbs: "get", Scope: driver.SourceNamespaces, OnlyFor: "ManifestWorks"},
		{Resources: "secrets/" + driver.AccessSecret, Verbs: "get", OnlyFor: "checks that read a cluster"},
	},
	Open: driver.OpenOnHub(New),
}
