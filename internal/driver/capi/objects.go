package capi

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/refit-fleet/refit/internal/drift"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/version"
)

// Group is Cluster API's own API group.
const Group = "cluster.x-k8s.io"

const (
	clusterLabel     = Group + "/cluster-name"
	pausedAnnotation = Group + "/paused"
	serverAnnotation = "controlplane." + Group + "/rke2-server-configuration"

	rke2ControlPlane = "RKE2ControlPlane"
)

var (
	clusterKind    = schema.GroupKind{Group: Group, Kind: "Cluster"}
	machineKind    = schema.GroupKind{Group: Group, Kind: "Machine"}
	machineSetKind = schema.GroupKind{Group: Group, Kind: "MachineSet"}
	deploymentKind = schema.GroupKind{Group: Group, Kind: "MachineDeployment"}
	poolKind       = schema.GroupKind{Group: Group, Kind: "MachinePool"}
	poolKinds      = []schema.GroupKind{deploymentKind, poolKind}
)

// ref names an object in its referrer's namespace.
type ref struct {
	schema.GroupKind
	name string
}

// refAt reads a reference in either form: with an apiVersion, or an apiGroup.
func refAt(object map[string]any, path ...string) ref {
	written := kube.Map(object, path...)
	group := cmp.Or(kube.Text(written, "apiGroup"), schema.FromAPIVersionAndKind(kube.Text(written, "apiVersion"), "").Group)
	return ref{schema.GroupKind{Group: group, Kind: kube.Text(written, "kind")}, kube.Text(written, "name")}
}

func refTo(object *kube.Object) ref {
	return ref{object.GroupVersionKind().GroupKind(), object.GetName()}
}

// clusterOf is the name of the Cluster that an object belongs to.
func clusterOf(object *kube.Object) string {
	name := cmp.Or(kube.Text(object.Object, "metadata", "labels", clusterLabel), kube.Text(object.Object, "spec", "clusterName"))
	for _, owner := range kube.Items(object.Object, "metadata", "ownerReferences") {
		if kube.Text(owner, "kind") == clusterKind.Kind {
			name = cmp.Or(name, kube.Text(owner, "name"))
		}
	}
	return name
}

// condition looks in both places where a v1beta1 object may keep one.
func condition(object *kube.Object, name string) kube.Condition {
	status := kube.Map(object.Object, "status")
	if found := kube.FindCondition(status, name); found.Status != "" {
		return found
	}
	return kube.FindCondition(kube.Map(status, "v1beta2"), name)
}

func current(object *kube.Object, found kube.Condition) bool {
	return found.Status != "" && (found.ObservedGeneration == 0 || found.ObservedGeneration >= object.GetGeneration())
}

// activities are the conditions that report trouble, or work, by being True.
var activities = []string{"RollingOut", "Deleting"}

// complaint gathers what some conditions have to say that is not "all is well".
func complaint(object *kube.Object, conditions ...string) string {
	var said []string
	for _, name := range conditions {
		if found := condition(object, name); found.Message != "" && found.True() == slices.Contains(activities, name) {
			said = append(said, found.String())
		}
	}
	return strings.Join(said, "; ")
}

func failure(object *kube.Object) string {
	if reason := kube.Text(object.Object, "status", "failureReason"); reason != "" {
		return object.GetKind() + " " + object.GetName() + " has failed: " + reason + ": " + kube.Text(object.Object, "status", "failureMessage")
	}
	return ""
}

// holdAnnotations start the annotations that make a request wait for a person.
var holdAnnotations = []string{pausedAnnotation, "topology." + Group + "/defer-upgrade", "topology." + Group + "/hold-upgrade-sequence",
	"before-upgrade.hook.cluster." + Group}

func hold(object *kube.Object) string {
	subject := object.GetKind() + " " + object.GetName()
	if kube.Field[bool](object.Object, "spec", "paused") {
		return subject + " is paused"
	}
	if cmp.Or(kube.Text(object.Object, "spec", "strategy", "type"), kube.Text(object.Object, "spec", "rollout", "strategy", "type")) == "OnDelete" {
		return subject + " replaces machines only when someone deletes them (OnDelete)"
	}
	holders := []map[string]any{object.Object}
	for _, pools := range []string{"machineDeployments", "machinePools"} {
		holders = append(holders, kube.Items(object.Object, "spec", "topology", "workers", pools)...)
	}
	for _, holder := range holders {
		for _, key := range slices.Sorted(maps.Keys(kube.Map(holder, "metadata", "annotations"))) {
			if key == pausedAnnotation {
				return subject + " is paused by the annotation " + key
			} else if slices.ContainsFunc(holdAnnotations, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
				return subject + " is held by the annotation " + key
			}
		}
	}
	return ""
}

type clusterObject struct {
	kube.Meta
	drift.Cluster
	controlPlane             ref
	provider, infrastructure string
	upgrading                kube.Condition
}

func (c clusterObject) released() bool { return c.Labels[drift.ReleaseLabel] != "" }

func trimCluster(object *kube.Object) clusterObject {
	cluster := clusterObject{Meta: kube.MetaOf(object), controlPlane: refAt(object.Object, "spec", "controlPlaneRef"),
		Cluster: drift.Cluster{Name: object.GetName(), Hold: hold(object), Failure: failure(object)}}
	cluster.infrastructure, cluster.upgrading = refAt(object.Object, "spec", "infrastructureRef").Kind, condition(object, "Upgrading")
	cluster.provider = strings.ToLower(strings.NewReplacer("ASOManaged", "", "Managed", "", "ControlPlane", "", "Cluster", "").Replace(cluster.infrastructure))
	summary := kube.FindCondition(kube.Map(object.Object, "status"), "Available")
	if summary.Status == "" {
		summary = condition(object, "Ready")
	}
	if summary.Status != "" && !summary.True() {
		cluster.Unhealthy = "the cluster is not available: " + summary.String()
	}
	if topology := kube.Map(object.Object, "spec", "topology"); topology != nil {
		cluster.Topology = &drift.Topology{Version: version.Read(kube.Text(topology, "version"))}
		if reconciled := condition(object, "TopologyReconciled"); !reconciled.True() {
			cluster.Topology.Unreconciled = reconciled.String()
		} else if !current(object, reconciled) {
			cluster.Topology.Unreconciled = "TopologyReconciled is older than the Cluster's spec"
		}
	}
	return cluster
}

// unitObject is a control plane, a MachineDeployment or a MachinePool.
type unitObject struct {
	drift.Unit
	kind                       schema.GroupKind
	namespace, resourceVersion string
	deleting                   bool
	versionPath, templatePath  []string
	template, bootstrap        ref
	topologyOwned              bool
	// agentOnly is set for the RKE2 API that compares only agentConfig.
	agentOnly bool
	nodes     []string
}

var bootstrapPath = []string{"spec", "template", "spec", "bootstrap", "configRef"}

// templatePaths are where the API versions keep the infrastructure template, newest first.
var templatePaths = [][]string{
	{"spec", "template", "spec", "infrastructureRef"},
	{"spec", "machineTemplate", "spec", "infrastructureRef"},
	{"spec", "machineTemplate", "infrastructureRef"},
	{"spec", "infrastructureRef"},
}

func trimUnit(object *kube.Object) unitObject {
	status := kube.Map(object.Object, "status")
	u := unitObject{kind: refTo(object).GroupKind, namespace: object.GetNamespace(), resourceVersion: object.GetResourceVersion(), deleting: object.GetDeletionTimestamp() != nil,
		versionPath: []string{"spec", "version"}, bootstrap: refAt(object.Object, bootstrapPath...),
		Unit: drift.Unit{Kind: object.GetKind(), Name: object.GetName(), Hold: hold(object), Failure: failure(object), Replicas: replicas(object),
			Complaint: complaint(object, "Available", "Ready", "RollingOut", "EtcdClusterHealthy")}}
	if slices.Contains(poolKinds, u.kind) {
		u.versionPath = []string{"spec", "template", "spec", "version"}
	} else {
		u.readControlPlane(object)
	}
	u.Version = version.Read(kube.Text(object.Object, u.versionPath...))
	observed, reported := status["observedGeneration"].(int64)
	u.Stale = observed < object.GetGeneration() && (reported || !u.Managed)
	for _, path := range templatePaths {
		if found := refAt(object.Object, path...); found.name != "" && u.template.name == "" {
			u.templatePath, u.template = path, found
		}
	}
	u.CloudPatched = strings.HasSuffix(u.template.Kind, "ManagedMachinePool")
	_, u.topologyOwned = kube.Map(object.Object, "metadata", "labels")["topology."+Group+"/owned"]
	if u.kind != poolKind { // whose reference is to its one infrastructure object, not to a template
		u.Template = drift.Template{GroupKind: u.template.String(), Name: u.template.name}
	}
	for _, entry := range append(kube.Items(status, "versions"), status) {
		if running := version.Read(kube.Text(entry, "version")); running.Valid() {
			u.Running = append(u.Running, running)
		}
	}
	for _, node := range kube.Items(status, "nodeRefs") {
		u.nodes = append(u.nodes, kube.Text(node, "name"))
	}
	return u
}

func (u *unitObject) readControlPlane(object *kube.Object) {
	u.Managed = kube.Field[bool](object.Object, "status", "externalManagedControlPlane") || strings.HasSuffix(u.Kind, "ManagedControlPlane")
	u.MustReport = true
	if object.GetKind() != rke2ControlPlane {
		return
	}
	u.Rules = drift.RKE2Exact
	switch object.GroupVersionKind().Version {
	case "v1alpha1":
		u.Rules, u.agentOnly, u.MustReport, u.versionPath = drift.RKE2Loose, true, false, []string{"spec", "agentConfig", "version"}
	case "v1beta1":
		u.Rules = drift.RKE2Loose
	}
	u.Server = drift.NewConfig(kube.Map(object.Object, "spec", "serverConfig"))
	u.Bootstrap = rke2Bootstrap(kube.Map(object.Object, "spec"), u.agentOnly)
}

func replicas(object *kube.Object) drift.Replicas {
	count := func(field string) int64 { return kube.Field[int64](object.Object, "status", field) }
	counted := drift.Replicas{Wanted: count("replicas"), Existing: count("replicas"),
		UpToDate: max(count("upToDateReplicas"), count("updatedReplicas")), Ready: count("readyReplicas")}
	if wanted, set := kube.Map(object.Object, "spec")["replicas"].(int64); set {
		counted.Wanted = wanted
	}
	if object.GetKind() == poolKind.Kind {
		counted.UpToDate = counted.Wanted // a pool's is a copy of its spec, or absent
	}
	return counted
}

type machineObject struct {
	drift.Machine
	// owner is the unit that it belongs to, as Kind/name.
	owner                     string
	infrastructure, bootstrap ref
}

func trimMachine(object *kube.Object) machineObject {
	m := machineObject{owner: machineOwner(object), infrastructure: refAt(object.Object, "spec", "infrastructureRef"),
		bootstrap: refAt(object.Object, "spec", "bootstrap", "configRef"),
		Machine: drift.Machine{Name: object.GetName(), Deleting: object.GetDeletionTimestamp() != nil,
			Version:   version.Read(kube.Text(object.Object, "spec", "version")),
			Kubelet:   version.Read(kube.Text(object.Object, "status", "nodeInfo", "kubeletVersion")),
			Complaint: cmp.Or(failure(object), complaint(object, "Deleting", "DrainingSucceeded"), complaint(object, "Ready"))}}
	if upToDate := condition(object, "UpToDate"); current(object, upToDate) {
		if m.Vouched = upToDate.True(); upToDate.Status == "False" {
			m.Outdated = upToDate.String()
		}
	}
	if text, recorded := kube.Map(object.Object, "metadata", "annotations")[serverAnnotation].(string); recorded {
		var server map[string]any
		if m.BadServer = json.Unmarshal([]byte(text), &server) != nil; !m.BadServer {
			m.Server = drift.NewConfig(server)
		}
	}
	return m
}

func machineOwner(object *kube.Object) string {
	labels := kube.Map(object.Object, "metadata", "labels")
	if labels[clusterLabel] == nil {
		return ""
	}
	_, inControlPlane := labels[Group+"/control-plane"]
	for _, owner := range kube.Items(object.Object, "metadata", "ownerReferences") {
		if kind := kube.Text(owner, "kind"); inControlPlane && strings.HasSuffix(kind, "ControlPlane") || kind == poolKind.Kind {
			return kind + "/" + kube.Text(owner, "name")
		}
	}
	if name := kube.Text(labels, Group+"/deployment-name"); name != "" {
		return deploymentKind.Kind + "/" + name
	}
	return poolKind.Kind + "/" + kube.Text(labels, Group+"/pool-name")
}
