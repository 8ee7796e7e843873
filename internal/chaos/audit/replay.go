package audit

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
)

const (
	stepLabel    = "refit.dev/step"
	runLabel     = "refit.dev/run"
	clusterLabel = "cluster.x-k8s.io/cluster-name"
	unitLabel    = "sim.refit.dev/unit"
	never        = math.MaxInt
)

// step is a disruptive request as the hub saw it. It lasts from one change to
// another: until a policy's label goes, or a unit's last old machine does.
type step struct {
	cluster string
	// policy is set for an OCM step; unit and version for a Cluster API one.
	policy, unit, version string
	at                    time.Time
	from, to              int
	// rollout is the one whose history has the step; empty if none does.
	rollout string
}

func (s *step) String() string {
	return fmt.Sprintf("%s on %s at %s", cmp.Or(s.policy, s.unit+" "+s.version), s.cluster, s.at.Format("15:04:05.000"))
}

func (s *step) isControlPlane() bool { return strings.HasSuffix(s.unit, "-cp") }

type pair struct{ cluster, name string }

// hub is what happened there.
type hub struct {
	steps []*step
	// labels are each cluster's last, and set says when each appeared.
	labels map[string]map[string]string
	set    map[pair][]time.Time
	// compliant is the change at which a cluster first met a policy.
	compliant map[pair]int
	// versions holds what each unit was asked for, from the first.
	versions map[pair][]string
	machines map[pair]map[string]string
	// made lists Refit's objects as they first appeared, and standing the UIDs of those still there.
	made     []Change
	standing map[string]bool

	placements map[string]string // their names, by the value that they select
	open       map[pair]*step
}

func replay(changes []Change, policies []string) *hub {
	h := &hub{labels: map[string]map[string]string{}, set: map[pair][]time.Time{}, compliant: map[pair]int{}, versions: map[pair][]string{},
		machines: map[pair]map[string]string{}, standing: map[string]bool{}, placements: map[string]string{}, open: map[pair]*step{}}
	for i, change := range changes {
		meta := change.Metadata
		h.own(change)
		switch change.Kind {
		case "ManagedCluster":
			h.enforce(i, change, policies)
			h.relabel(change)
		case "Cluster":
			h.relabel(change)
		case "Placement":
			for _, predicate := range change.Spec.Predicates {
				h.placements[predicate.RequiredClusterSelector.LabelSelector.MatchLabels[stepLabel]] = meta.Name
			}
		case "Policy":
			_, policy, _ := strings.Cut(meta.Name, ".")
			if key := (pair{meta.Namespace, policy}); change.Status.Compliant == "Compliant" && h.compliant[key] == 0 {
				h.compliant[key] = i
			}
		case "KubeadmControlPlane", "MachineDeployment":
			h.request(i, change)
		case "Machine":
			h.roll(i, change)
		}
	}
	return h
}

func (h *hub) own(change Change) {
	if uid := change.Metadata.UID; change.Metadata.Labels[runLabel] != "" {
		if _, known := h.standing[uid]; !known {
			h.made = append(h.made, change)
		}
		h.standing[uid] = !change.Deleted
	}
}

func (h *hub) relabel(change Change) {
	cluster := change.Metadata.Name
	for key := range change.Metadata.Labels {
		if _, had := h.labels[cluster][key]; !had {
			h.set[pair{cluster, key}] = append(h.set[pair{cluster, key}], change.At)
		}
	}
	h.labels[cluster] = change.Metadata.Labels
}

func (h *hub) begin(key pair, next *step) {
	h.steps, h.open[key] = append(h.steps, next), next
}

func (h *hub) end(key pair, i int) {
	if open := h.open[key]; open != nil {
		open.to = i
		delete(h.open, key)
	}
}

func (h *hub) enforce(i int, change Change, policies []string) {
	cluster, mark := change.Metadata.Name, change.Metadata.Labels[stepLabel]
	if mark == h.labels[cluster][stepLabel] {
		return
	}
	if h.end(pair{cluster: cluster}, i); mark == "" {
		return
	}
	next := &step{cluster: cluster, policy: "an unplaced mark", at: change.At, from: i, to: never}
	for _, policy := range policies {
		if strings.HasPrefix(h.placements[mark], "refit-"+policy+"-") {
			next.policy = policy
		}
	}
	h.begin(pair{cluster: cluster}, next)
}

func (h *hub) request(i int, change Change) {
	key := pair{change.Metadata.Labels[clusterLabel], change.Metadata.Name}
	version, asked := strings.TrimPrefix(cmp.Or(change.Spec.Version, change.Spec.Template.Spec.Version), "v"), h.versions[key]
	if len(asked) > 0 && asked[len(asked)-1] == version {
		return
	}
	if h.versions[key] = append(asked, version); len(asked) > 0 {
		h.begin(key, &step{cluster: key.cluster, unit: key.name, version: version, at: change.At, from: i, to: never})
	}
}

func (h *hub) roll(i int, change Change) {
	key := pair{change.Metadata.Labels[clusterLabel], change.Metadata.Labels[unitLabel]}
	if h.machines[key] == nil {
		h.machines[key] = map[string]string{}
	}
	if h.machines[key][change.Metadata.Name] = strings.TrimPrefix(change.Spec.Version, "v"); change.Deleted {
		delete(h.machines[key], change.Metadata.Name)
	}
	for _, version := range h.machines[key] {
		if h.open[key] == nil || version != h.open[key].version {
			return
		}
	}
	h.end(key, i)
}
