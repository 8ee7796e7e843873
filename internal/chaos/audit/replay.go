package audit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	stepLabel    = "refit.dev/step"
	runLabel     = "refit.dev/run"
	clusterLabel = "cluster.x-k8s.io/cluster-name"
	unitLabel    = "sim.refit.dev/unit"
	// never is the index of a change that has not happened.
	never = math.MaxInt
)

// step is a disruptive request as the hub saw it. It ends when the policy's label is
// removed, or when the last old machine of the control plane or pool is deleted.
type step struct {
	cluster string
	// policy is set for an OCM step. For a Cluster API step, unit names the control
	// plane or pool, and version is what it was asked to run.
	policy, unit, version string
	// at and endedAt are when the recorder learned of its beginning and its end.
	at, endedAt time.Time
	// pushedAt is when the Git server took its commit; zero if it has none.
	pushedAt time.Time
	// from and to are the indexes of the changes that began and ended it.
	from, to int
	// rollout is the one whose history has the step; empty if none does.
	rollout string
}

func (s *step) String() string {
	return fmt.Sprintf("%s on %s at %s", cmp.Or(s.policy, s.unit+" "+s.version), s.cluster, s.at.Format("15:04:05.000"))
}

// writtenAt is when Refit made the write that had to pass the gate: the commit, if there is one.
func (s *step) writtenAt() time.Time { return cmp.Or(s.pushedAt, s.at) }

func (s *step) isControlPlane() bool { return strings.HasSuffix(s.unit, "-cp") }

// clusterKey identifies something of one cluster: a label, a policy, a control plane or a pool.
type clusterKey struct{ cluster, name string }

// hub is the state that results from replaying the hub's changes.
type hub struct {
	steps []*step
	// labels holds each cluster's latest labels.
	labels map[string]map[string]string
	// labelAddedAt holds each time that a label was added to a cluster.
	labelAddedAt map[clusterKey][]time.Time
	// unavailable says whether each Cluster API cluster's latest status calls it unavailable.
	unavailable map[string]bool
	// compliant holds the index of the change at which a cluster first met a policy.
	compliant map[clusterKey]int
	// versions holds each version that a control plane or pool was asked to run, in order.
	versions map[clusterKey][]string
	// machines holds the version of each of its machines, by name.
	machines map[clusterKey]map[string]string
	// created lists Refit's objects as they first appeared.
	created []Change
	// exists says, by UID, whether each of them is still there.
	exists map[string]bool

	// placements holds each Placement's name, by the value of stepLabel that it selects.
	placements map[string]string
	// open holds the steps that have begun and not ended.
	open map[clusterKey]*step
}

func replay(changes []Change, policies []string) *hub {
	h := &hub{
		labels:       map[string]map[string]string{},
		labelAddedAt: map[clusterKey][]time.Time{},
		unavailable:  map[string]bool{},
		compliant:    map[clusterKey]int{},
		versions:     map[clusterKey][]string{},
		machines:     map[clusterKey]map[string]string{},
		exists:       map[string]bool{},
		placements:   map[string]string{},
		open:         map[clusterKey]*step{},
	}
	for i, change := range changes {
		meta := change.Metadata
		h.recordOwnObject(change)
		switch change.Kind {
		case "ManagedCluster":
			h.recordPolicyStep(i, change, policies)
			h.recordLabels(change)
		case "Cluster":
			h.recordLabels(change)
			h.unavailable[meta.Name] = slices.Contains(change.Status.Conditions, condition{"Available", "False"})
		case "Placement":
			for _, predicate := range change.Spec.Predicates {
				h.placements[predicate.RequiredClusterSelector.LabelSelector.MatchLabels[stepLabel]] = meta.Name
			}
		case "Policy":
			_, policy, _ := strings.Cut(meta.Name, ".")
			if key := (clusterKey{meta.Namespace, policy}); change.Status.Compliant == "Compliant" && h.compliant[key] == 0 {
				h.compliant[key] = i
			}
		case "KubeadmControlPlane", "MachineDeployment":
			h.recordVersionStep(i, change)
		case "Machine":
			h.recordMachine(i, change)
		}
	}
	return h
}

func (h *hub) recordOwnObject(change Change) {
	if uid := change.Metadata.UID; change.Metadata.Labels[runLabel] != "" {
		if _, known := h.exists[uid]; !known {
			h.created = append(h.created, change)
		}
		h.exists[uid] = !change.Deleted
	}
}

func (h *hub) recordLabels(change Change) {
	cluster := change.Metadata.Name
	for key := range change.Metadata.Labels {
		if _, had := h.labels[cluster][key]; !had {
			h.labelAddedAt[clusterKey{cluster, key}] = append(h.labelAddedAt[clusterKey{cluster, key}], change.At)
		}
	}
	h.labels[cluster] = change.Metadata.Labels
}

func (h *hub) begin(key clusterKey, next *step) {
	h.steps = append(h.steps, next)
	h.open[key] = next
}

func (h *hub) end(key clusterKey, i int, at time.Time) {
	if open := h.open[key]; open != nil {
		open.to = i
		open.endedAt = at
		delete(h.open, key)
	}
}

// recordPolicyStep ends and begins a step when a ManagedCluster's stepLabel changes.
func (h *hub) recordPolicyStep(i int, change Change, policies []string) {
	cluster := change.Metadata.Name
	mark := change.Metadata.Labels[stepLabel]
	if mark == h.labels[cluster][stepLabel] {
		return
	}
	h.end(clusterKey{cluster: cluster}, i, change.At)
	if mark == "" {
		return
	}
	next := &step{cluster: cluster, policy: "a label that no Placement selects", at: change.At, from: i, to: never}
	for _, policy := range policies {
		if strings.HasPrefix(h.placements[mark], "refit-"+policy+"-") {
			next.policy = policy
		}
	}
	h.begin(clusterKey{cluster: cluster}, next)
}

// recordVersionStep begins a step when a control plane or pool is asked for another version.
func (h *hub) recordVersionStep(i int, change Change) {
	key := clusterKey{change.Metadata.Labels[clusterLabel], change.Metadata.Name}
	version := strings.TrimPrefix(cmp.Or(change.Spec.Version, change.Spec.Template.Spec.Version), "v")
	asked := h.versions[key]
	if len(asked) > 0 && asked[len(asked)-1] == version {
		return
	}
	h.versions[key] = append(asked, version)
	// The first version is the one that it was created with.
	if len(asked) > 0 {
		h.begin(key, &step{cluster: key.cluster, unit: key.name, version: version, at: change.At, from: i, to: never})
	}
}

// recordMachine ends a step once all machines of its control plane or pool have its version.
func (h *hub) recordMachine(i int, change Change) {
	key := clusterKey{change.Metadata.Labels[clusterLabel], change.Metadata.Labels[unitLabel]}
	if h.machines[key] == nil {
		h.machines[key] = map[string]string{}
	}
	h.machines[key][change.Metadata.Name] = strings.TrimPrefix(change.Spec.Version, "v")
	if change.Deleted {
		delete(h.machines[key], change.Metadata.Name)
	}
	for _, version := range h.machines[key] {
		if h.open[key] == nil || version != h.open[key].version {
			return
		}
	}
	h.end(key, i, change.At)
}
