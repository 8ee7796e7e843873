package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/refit-fleet/refit/internal/spec"
)

// Soak is what the inventory last said of the clusters that a stage got to the target.
type Soak struct {
	// From is since when they have all been left alone, watched and healthy.
	From time.Time `json:"from"`
	// SeenAt is how late the inventory goes for all of them, and ReadAt for any of the run's.
	SeenAt time.Time `json:"seenAt"`
	ReadAt time.Time `json:"readAt"`
	// Unhealthy describes one that is not healthy now.
	Unhealthy string `json:"unhealthy"`
	// Clusters is how many there are.
	Clusters int `json:"clusters"`
}

func (r Run) settings(stage int) spec.Stage { return r.Spec.Stage(r.Stages[stage].Name) }

// Soaking reports whether the open stage has finished its jobs and has a soak to sit out.
func (r Run) Soaking() bool {
	return r.State == RunRunning && r.Opened >= 0 && r.Opened < len(r.Stages) && r.Stage != r.Opened && r.settings(r.Opened).Soak > 0
}

// soakWait says why the open stage's soak is not over, and until when if that is known.
func (r Run) soakWait() (reason string, until time.Time) {
	if !r.Soaking() {
		return "", until
	}
	stage := r.settings(r.Opened)
	switch soak := r.Soak; {
	case soak == nil:
		return "stage " + stage.Name + " is beginning its soak", until
	case soak.Unhealthy != "":
		return fmt.Sprintf("the soak of stage %s starts again once every cluster is healthy, and %s", stage.Name, soak.Unhealthy), until
	case soak.Clusters > 0 && soak.SeenAt.Before(soak.From.Add(stage.Soak.Std())):
		return "stage " + stage.Name + " is soaking", soak.From.Add(stage.Soak.Std())
	}
	return "", until
}

// betweenStages decides for a run whose open stage has no job left. An empty
// stage is opened like any other, so that its approval still guards what follows.
func betweenStages(run Run, now time.Time) Decision {
	if reason, until := run.soakWait(); reason != "" {
		if !until.IsZero() && until.Before(now) {
			reason += ", and needs a fresh inventory to end"
		}
		return Decision{Reason: reason, Until: until}
	}
	next := run.Opened + 1
	switch {
	case next < len(run.Stages) && run.Soaking() && run.Soak.Clusters == 0 && run.Stages[run.Opened].Clusters > 0:
		return fail("no cluster of stage %s is healthy at the target, so its soak can prove nothing", run.Stages[run.Opened].Name)
	case next >= len(run.Stages) && run.Missed:
		return Decision{Turn: Clean, Outcome: RunPartial, Reason: "some clusters did not reach the target, or did not stay healthy"}
	case next >= len(run.Stages):
		return Decision{Turn: Clean, Outcome: RunSucceeded}
	case !run.settings(next).ApproveBefore || slices.Contains(run.Approved, run.Stages[next].Name):
		return Decision{Turn: Open}
	case !run.Asked:
		return Decision{Turn: AskApproval}
	}
	return Decision{Reason: fmt.Sprintf("stage %s needs `refit approve %s --stage %[1]s`", run.Stages[next].Name, run.Rollout)}
}

// overBudget says which budget has been spent; empty for none. A stage that has
// its own is judged by that alone.
func (r Run) overBudget() string {
	shared := 0
	for i, stage := range r.Stages {
		if own := r.settings(i).MaxFailures; own == nil {
			shared += r.Failures[i]
		} else if budget := own.Of(r.Total()); r.Failures[i] > budget {
			return fmt.Sprintf("%d failed or timed out in stage %s, and its maxFailures allows %d", r.Failures[i], stage.Name, budget)
		}
	}
	if budget := r.Spec.Strategy.MaxFailures.Of(r.Total()); shared > budget {
		return fmt.Sprintf("%d failed or timed out, and maxFailures allows %d", shared, budget)
	}
	return ""
}

// YieldsToTick reports whether a live run gives way to its schedule's next: it is
// in its last stage, with nothing under way or able to start. It is asked just
// after admission, so whatever could start is under way.
func (r Run) YieldsToTick() bool {
	if r.State != RunRunning || r.Stage == NoStage || r.Slots+r.Confirming > 0 {
		return false
	}
	return r.Stage == len(r.Stages)-1 && r.Opened == r.Stage
}
