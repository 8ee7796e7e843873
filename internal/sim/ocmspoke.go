package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/kube"
)

// longAgo is the time on every condition and verdict, so that nothing can be learnt from it.
const longAgo = "2020-01-01T00:00:00Z"

func template(replica *kube.Object) fields {
	return kube.Map(kube.Items(replica.Object, "spec", "policy-templates")[0], "objectDefinition")
}

// subject is the policy that a replica stands for, whether it is the original or a copy.
func subject(replica *kube.Object) string {
	return kube.Text(kube.Items(template(replica), "spec", "object-templates")[0], "objectDefinition", "metadata", "name")
}

// playSpoke acts as a cluster's agents: it obeys what is enforced, and reports.
func (f *OCM) playSpoke(ctx context.Context, cluster *kube.Object) (time.Duration, error) {
	replicas := f.replicas.Of(cluster.GetName())
	f.mu.Lock()
	spoke := f.spokes[cluster.GetName()]
	again := spoke.obey(replicas, f.versions, time.Now())
	state := *spoke
	state.Compliant = maps.Clone(spoke.Compliant)
	f.mu.Unlock()

	available := fields{"type": "ManagedClusterConditionAvailable", "status": "True", "reason": "ManagedClusterAvailable",
		"message": "", "lastTransitionTime": longAgo}
	status := fields{"conditions": list{available}, "version": fields{"kubernetes": "v" + state.Version}}
	if state.Offline {
		available["status"], available["reason"] = "Unknown", "ManagedClusterLeaseUpdateStopped"
	}
	faults := []error{f.clusters.update(ctx, cluster, fields{"status": status})}
	templates := map[string]bool{}
	for _, replica := range replicas {
		name := kube.Text(template(replica), "metadata", "name")
		verdict, message := "NonCompliant", "configmaps ["+subject(replica)+"] not found"
		if templates[name] {
			message = "template-error: the name " + name + " is already in use by another policy"
		} else if state.Compliant[subject(replica)] {
			verdict, message = "Compliant", "configmaps ["+subject(replica)+"] found as specified"
		}
		templates[name] = true
		if !state.Offline && !state.Silent {
			faults = append(faults, f.replicas.update(ctx, replica, fields{"status": fields{"compliant": verdict,
				"details": list{fields{"compliant": verdict, "history": list{fields{"lastTimestamp": longAgo, "message": message}}}}}}))
		}
	}
	return again, errors.Join(faults...)
}

// obey works on the enforced policies, and returns how soon the next will be met.
func (s *Spoke) obey(replicas []*kube.Object, versions map[string]string, now time.Time) (again time.Duration) {
	if s.Offline {
		return 0
	}
	var enforced []string
	for _, replica := range replicas {
		if policy := subject(replica); isEnforced(replica) && !s.Compliant[policy] {
			enforced = append(enforced, policy)
		}
	}
	maps.DeleteFunc(s.enforcingSince, func(policy string, _ time.Time) bool { return !slices.Contains(enforced, policy) })
	for _, policy := range enforced {
		if s.enforcingSince[policy].IsZero() {
			s.enforcingSince[policy], s.Enforced = now, append(s.Enforced, policy)
		}
		if left := s.enforcingSince[policy].Add(s.Delay).Sub(now); left > 0 {
			again = left
		} else if !s.Stuck {
			s.Compliant[policy] = true
			if versions[policy] != "" {
				s.Version = versions[policy]
			}
		}
	}
	return again
}
