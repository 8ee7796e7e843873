package web

import (
	"slices"
	"strings"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/report"
	"github.com/refit-fleet/refit/store"
)

const (
	causesShown   = 12
	clustersNamed = 5
)

// cause is the jobs that are in one state for one reason.
type cause struct {
	State plan.JobState
	// Reason is the first's, and Varies is set if the others' differ in their details.
	Reason string
	Varies bool
	Count  int
	// Clusters are the first few.
	Clusters []string
}

// More is how many of its clusters are not named.
func (c *cause) More() int { return c.Count - len(c.Clusters) }

type causes struct {
	Groups []*cause
	// More is how many causes are left out.
	More int
}

func bareName(id string) string { return id[strings.LastIndex(id, "/")+1:] }

var nameBreaks = strings.NewReplacer("/", "-", ".", "-", ":", "-", ",", "-", `"`, "-", "(", "-", ")", "-")

// gist is a reason without the words that differ from cluster to cluster: names, versions, counts.
func gist(cluster, reason string) string {
	name := nameBreaks.Replace(bareName(cluster))
	return strings.Join(slices.DeleteFunc(strings.Fields(reason), func(word string) bool {
		return strings.ContainsAny(word, "0123456789") || strings.Contains("-"+nameBreaks.Replace(word)+"-", "-"+name+"-")
	}), " ")
}

// groupCauses sorts the jobs for which reason gives one, the commonest cause first.
func groupCauses(jobs []report.Job, reason func(report.Job) (state plan.JobState, why, key string)) (found causes) {
	byKey := map[[2]string]*cause{}
	for _, job := range jobs {
		state, why, key := reason(job)
		if state == "" {
			continue
		}
		group := byKey[[2]string{string(state), key}]
		if group == nil {
			group = &cause{State: state, Reason: why}
			byKey[[2]string{string(state), key}], found.Groups = group, append(found.Groups, group)
		}
		if group.Count, group.Varies = group.Count+1, group.Varies || why != group.Reason; group.Count <= clustersNamed {
			group.Clusters = append(group.Clusters, job.Cluster)
		}
	}
	slices.SortStableFunc(found.Groups, func(a, b *cause) int { return b.Count - a.Count })
	found.More = max(0, len(found.Groups)-causesShown)
	found.Groups = found.Groups[:len(found.Groups)-found.More]
	return found
}

// failures leaves out cancelled jobs, whose cause is the run's own.
func failures(jobs []report.Job) causes {
	return groupCauses(jobs, func(job report.Job) (plan.JobState, string, string) {
		if job.Relapsed {
			return plan.Failed, "it reached the target, and did not stay healthy through its stage's soak", ""
		} else if !job.State.Final() || job.State.Arrived() || job.State == plan.Cancelled {
			return "", "", ""
		}
		return job.State, job.Reason, gist(job.Cluster, job.Reason)
	})
}

// waits keeps Refit's own reasons whole: the names of windows and stages are their point.
func waits(jobs []report.Job, turns map[string]store.Turn) causes {
	return groupCauses(jobs, func(job report.Job) (plan.JobState, string, string) {
		turn := turns[job.Cluster]
		if turn.State != plan.Pending {
			return "", "", ""
		} else if strings.HasPrefix(turn.Reason, plan.NotReadyReason) {
			return turn.State, turn.Reason, gist(job.Cluster, turn.Reason)
		}
		if !turn.Until.IsZero() {
			turn.Reason += ", until " + when(turn.Until)
		}
		return turn.State, turn.Reason, turn.Reason
	})
}
