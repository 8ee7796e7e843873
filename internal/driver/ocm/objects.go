package ocm

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/fleet"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/names"
)

const (
	soakAnnotation     = "ran.openshift.io/soak-seconds"
	availableCondition = "ManagedClusterConditionAvailable"
	compliant          = "Compliant"
)

type managedCluster struct {
	kube.Meta
	version string
	// unusable says why the hub cannot be believed about the cluster; empty if it can.
	unusable string
	// since is when this process first saw the cluster as usable, or as not.
	since time.Time
}

func trimCluster(object *kube.Object, old *managedCluster, now time.Time) managedCluster {
	status := kube.Map(object.Object, "status")
	cluster := managedCluster{Meta: kube.MetaOf(object), version: kube.Text(status, "version", "kubernetes"), since: now}
	if available := kube.FindCondition(status, availableCondition); !available.True() {
		cluster.unusable = "the cluster is not available: " + available.String()
	}
	if !kube.Field[bool](object.Object, "spec", "hubAcceptsClient") {
		cluster.unusable = "the hub does not accept the cluster: spec.hubAcceptsClient is false"
	}
	if old != nil && old.UID == cluster.UID && old.unusable == cluster.unusable {
		cluster.since = old.since
	}
	return cluster
}

func (c managedCluster) listed(source string) fleet.Cluster {
	return fleet.Cluster{Ref: fleet.Ref{Source: source, Name: c.Name, UID: c.UID},
		Labels: c.Labels, Version: strings.TrimPrefix(c.version, "v"), Unhealthy: c.unusable}
}

type policyRef struct{ namespace, name string }

func parsePolicyRef(text string) policyRef {
	if namespace, name, qualified := strings.Cut(text, "/"); qualified {
		return policyRef{namespace, name}
	}
	return policyRef{name: text}
}

func (p policyRef) String() string { return p.namespace + "/" + p.name }

func (p policyRef) replicaName() string { return p.namespace + "." + p.name }

func (p policyRef) step() string { return "enforce " + p.String() }

type rootPolicy struct {
	policyRef
	// object has no status; it is nil if the policy does not exist.
	object *kube.Object
	// placedOn holds the clusters that the root's status lists.
	placedOn map[string]bool
	// templates is a digest to compare with a replica's. It is empty where hub
	// templates make every replica differ.
	templates string
	soak      time.Duration
}

func trimRoot(object *kube.Object) rootPolicy {
	root := rootPolicy{policyRef: policyRef{object.GetNamespace(), object.GetName()}, object: object, placedOn: map[string]bool{}}
	for _, entry := range kube.Items(object.Object, "status", "status") {
		root.placedOn[kube.Text(entry, "clustername")] = true
	}
	delete(object.Object, "status")
	if text := templatesText(object); !strings.Contains(text, hubTemplateMark) {
		root.templates = names.Hash(text)
	}
	if seconds, err := strconv.ParseUint(object.GetAnnotations()[soakAnnotation], 10, 31); err == nil {
		root.soak = time.Duration(seconds) * time.Second
	}
	return root
}

const hubTemplateMark = "{{hub"

// templatesText is what the propagator copies unchanged of a policy's templates.
func templatesText(policy *kube.Object) string {
	var specs []any
	for _, template := range kube.Items(policy.Object, "spec", "policy-templates") {
		specs = append(specs, kube.Map(template, "objectDefinition", "spec"))
	}
	text, _ := json.Marshal(specs) // it was decoded from JSON
	return string(text)
}

func isEnforced(policy *kube.Object) bool {
	return strings.EqualFold(kube.Text(policy.Object, "spec", "remediationAction"), "enforce")
}

// replica is a policy's copy in a cluster's namespace, which carries that cluster's verdict.
type replica struct {
	uid       string
	verdict   string
	enforced  bool
	templates string
	// message is the newest word from the cluster on what is wrong.
	message string
	// editedAt is when its spec last changed; zero if it never has.
	editedAt time.Time
	// since is when this process first saw this verdict on these templates.
	since time.Time
}

func trimReplica(object *kube.Object, old *replica, now time.Time) replica {
	text := templatesText(object)
	trimmed := replica{uid: string(object.GetUID()), verdict: kube.Text(object.Object, "status", "compliant"),
		enforced: isEnforced(object), templates: names.Hash(text), message: newestComplaint(object), since: now}
	if strings.Contains(text, hubTemplateMark) {
		trimmed.message = cmp.Or(trimmed.message, "a hub template could not be resolved")
	}
	if object.GetGeneration() > 1 {
		trimmed.editedAt = kube.SpecWrittenAt(object)
	}
	if old != nil && old.uid == trimmed.uid && old.verdict == trimmed.verdict && old.templates == trimmed.templates {
		trimmed.since = old.since
	}
	return trimmed
}

func newestComplaint(policy *kube.Object) (message string) {
	var newest string
	for _, detail := range kube.Items(policy.Object, "status", "details") {
		if kube.Text(detail, "compliant") == compliant {
			continue
		}
		for _, event := range kube.Items(detail, "history") {
			if at := kube.Text(event, "lastTimestamp"); message == "" || at > newest {
				newest, message = at, kube.Text(event, "message")
			}
		}
	}
	return message
}

func (r replica) describe(policy policyRef) string {
	text := "policy " + policy.String() + " is " + r.verdict
	if r.verdict == "" {
		text = "policy " + policy.String() + " has no status"
	}
	if r.message != "" {
		return text + ": " + r.message
	}
	return text
}
