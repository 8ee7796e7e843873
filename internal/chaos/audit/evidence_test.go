package audit

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	oldVersion = "1.30.9"
	newVersion = "1.31.9"
)

func second(number int) time.Time { return time.Date(2027, 1, 1, 0, 0, number, 0, time.UTC) }

// example builds a workload and its evidence. Each cluster has only a control plane, of one machine.
type example struct {
	Workload
	Evidence
	// labels are those that every cluster has.
	labels map[string]string
}

func newExample() *example {
	neverClosed := func(map[string]string, time.Time) bool { return false }
	return &example{Workload: Workload{RuleSpread: "rack", CheckedLabel: "checked", Closed: neverClosed}, labels: map[string]string{}}
}

// run adds a rollout whose run has ended in a state.
func (e *example) run(state string, rollout Rollout) *Rollout {
	rollout.Name = fmt.Sprint("rollout-", len(e.Rollouts))
	rollout.Version = newVersion
	rollout.Concurrency = max(1, rollout.Concurrency)
	e.Rollouts = append(e.Rollouts, &rollout)
	e.runs = append(e.runs, runRow{Rollout: rollout.Name, State: state})
	e.notify("run."+state, rollout.Name, "")
	return &rollout
}

// job adds a job that took no step.
func (e *example) job(rollout *Rollout, cluster, state string) {
	rollout.Clusters = append(rollout.Clusters, cluster)
	e.jobs = append(e.jobs, jobRow{Rollout: rollout.Name, Cluster: cluster, State: state})
	e.notify("job."+state, rollout.Name, cluster)
}

// step adds a job that took a step between two seconds.
func (e *example) step(rollout *Rollout, cluster, state string, from, to int) {
	e.job(rollout, cluster, state)
	e.steps = append(e.steps, stepRow{rollout.Name, cluster, "control plane to " + newVersion, "done", second(from), second(to)})
	e.write(0, "KubeadmControlPlane", cluster, cluster+"-cp").Spec.Version = oldVersion
	e.write(from, "Cluster", cluster, cluster).Metadata.Labels[rollout.Name+Before] = ""
	e.write(from, "KubeadmControlPlane", cluster, cluster+"-cp").Spec.Version = newVersion
	e.write(to, "Machine", cluster, cluster+"-machine").Spec.Version = newVersion
	last := e.write(to, "Cluster", cluster, cluster)
	if state == "upgraded" {
		last.Metadata.Labels[rollout.Name+After] = ""
	} else {
		last.Metadata.Labels[rollout.Name+OnFailure] = ""
	}
	if rollout.Harmful {
		last.Status.Conditions = []condition{{"Available", "False"}}
	}
}

func (e *example) write(at int, kind, cluster, name string) *Change {
	change := Change{At: second(at)}
	change.Kind = kind
	change.Metadata.Name = name
	change.Metadata.Labels = map[string]string{clusterLabel: cluster, unitLabel: cluster + "-cp"}
	maps.Copy(change.Metadata.Labels, e.labels)
	e.Changes = append(e.Changes, change)
	return &e.Changes[len(e.Changes)-1]
}

func (e *example) notify(kind, rollout, cluster string) {
	message := Message{Type: kind}
	message.Data.Rollout = rollout
	message.Data.Causes = []cause{{Clusters: []string{"hub/fleet/" + cluster}}}
	e.Messages = append(e.Messages, message)
}

func manifest(version string) string { return "spec:\n  replicas: 1\n  version: v" + version + "\n" }

// commit adds a commit that changes the manifest of cluster a.
func (e *example) commit(at int, before, after string) {
	const file = "clusters/a-cp.kubeadmcontrolplane.yaml"
	e.Commits = append(e.Commits, Commit{pushedAt: second(at), before: map[string]string{file: before}, after: map[string]string{file: after}})
}

// brokenRules lists, once each, the rules that the audit finds broken.
func (e *example) brokenRules() (rules []string, violations []Violation) {
	slices.SortStableFunc(e.Changes, func(a, b Change) int { return a.At.Compare(b.At) })
	violations, _ = Check(e.Workload, e.Evidence)
	for _, violation := range violations {
		rules = append(rules, violation.Rule)
	}
	slices.Sort(rules)
	return slices.Compact(rules), violations
}
