package plan

import (
	"fmt"
	"time"
)

// Soak is what the inventory last said of the clusters that a stage got to the target.
type Soak struct {
	// From is since when they have all been left alone, watched and healthy.
	From time.Time `json:"from,omitzero"`
	// SeenAt is how late the inventory goes for all of them. It may come from a cache.
	SeenAt time.Time `json:"seenAt,omitzero"`
	// Until is when the soak ends if they all stay healthy.
	Until time.Time `json:"until,omitzero"`
	// VerifiedAt is when all of them were last read from their hubs, and not from a cache.
	VerifiedAt time.Time `json:"verifiedAt,omitzero"`
	// ReadAt is when the inventory that this was worked out from was recorded.
	ReadAt time.Time `json:"inventoryAt,omitzero"`
	// Unhealthy describes one that is not healthy now.
	Unhealthy string `json:"unhealthy,omitempty"`
	// Clusters is how many there are.
	Clusters int `json:"clusters"`
}

// SoakingCluster is a cluster of the stage that is soaking, with its job's result.
type SoakingCluster struct {
	JobResult
	SoakChecks
	JobID           int64
	Cluster, Reason string
	// Unhealthy is the inventory's word on it, which has held since HealthSince.
	Unhealthy   string
	HealthSince time.Time
	// FinishedAt is when its job ended, and MovedAt when any run last moved it.
	FinishedAt, MovedAt time.Time
	// Its source's inventory has had no gap from WatchedSince to ObservedAt, and
	// was last read from the hub itself at VerifiedAt.
	WatchedSince, ObservedAt, VerifiedAt time.Time
}

// Relapse is a cluster that has failed its stage's soak, and is left out of it from now on.
type Relapse struct {
	JobID           int64
	Cluster, Reason string
}

// JudgeSoak works out where the open stage's soak stands, and which clusters have just failed it.
func JudgeSoak(run Run, clusters []SoakingCluster, inventoryAt time.Time) (Soak, []Relapse) {
	stage := run.settings(run.Opened)
	soak := Soak{ReadAt: inventoryAt}
	var relapses []Relapse
	for _, c := range clusters {
		c = c.withChecks()
		unhealthyFor := c.ObservedAt.Sub(latest(c.HealthSince, c.FinishedAt, c.MovedAt))
		switch {
		case !c.Verdict.Arrived():
			if IsFailure(c.JobResult, stage) {
				relapses = append(relapses, Relapse{c.JobID, c.Cluster, c.Reason})
			}
			continue
		case c.Unhealthy != "" && unhealthyFor >= run.Spec.Strategy.ReadyTimeout.Std():
			relapses = append(relapses, Relapse{c.JobID, c.Cluster, c.Unhealthy})
			continue
		case c.ObservedAt.Before(c.FinishedAt):
			// The inventory is older than the job's end, and may show a dip that the job saw pass.
		case c.Unhealthy != "" && soak.Unhealthy == "":
			soak.Unhealthy = c.Cluster + " is not: " + c.Unhealthy
		}
		soak.From = latest(soak.From, c.HealthSince, c.WatchedSince, c.MovedAt)
		// Clusters that were current may have soaked long ago. The hub must still be asked after their jobs.
		soak.Until = latest(soak.Until, run.soakEnd(run.Opened, soak.From), c.FinishedAt)
		if soak.Clusters == 0 || c.ObservedAt.Before(soak.SeenAt) {
			soak.SeenAt = c.ObservedAt
		}
		if soak.Clusters == 0 || c.VerifiedAt.Before(soak.VerifiedAt) {
			soak.VerifiedAt = c.VerifiedAt
		}
		soak.Clusters++
	}
	return soak, relapses
}

// soakEnd is when the soak of a stage is over, if its clusters are healthy from some time on.
// One that was cut short still ends only on a later word from the hub.
func (r Run) soakEnd(stage int, from time.Time) time.Time {
	end := from.Add(r.settings(stage).Soak.Std())
	if cutAt, isCut := r.SoaksCut[r.Stages[stage].Name]; isCut && cutAt.Before(end) {
		return latest(from, cutAt)
	}
	return end
}

// Soaking reports whether the open stage has finished its jobs and has a soak.
func (r Run) Soaking() bool {
	return r.State == RunRunning && r.Opened >= 0 && r.Opened < len(r.Stages) && r.Stage != r.Opened && r.settings(r.Opened).Soak > 0
}

// SoakIsStale reports whether a soaking run's Soak should be worked out again:
// there is another inventory, or its time is up and it waits only for the hubs' word.
func (r Run) SoakIsStale(inventoryAt, now time.Time) bool {
	if r.Soak == nil || !inventoryAt.Equal(r.Soak.ReadAt) {
		return true
	}
	return !now.Before(r.Soak.Until) && r.Soak.VerifiedAt.Before(r.Soak.Until)
}

// soakWait says why the open stage's soak is not over, and until when if that is known.
func (r Run) soakWait() (reason string, until time.Time) {
	if !r.Soaking() {
		return "", until
	}
	stage := r.settings(r.Opened)
	soak := r.Soak
	switch {
	case soak == nil || soak.ReadAt.IsZero():
		return "stage " + stage.Name + " is beginning its soak", until
	case soak.Unhealthy != "":
		return fmt.Sprintf("the soak of stage %s starts again once every cluster is healthy, and %s", stage.Name, soak.Unhealthy), until
	case soak.VerifiedAt.Before(soak.Until):
		return "stage " + stage.Name + " is soaking", soak.Until
	}
	return "", until
}

// latest is the last of some times; zero if there are none.
func latest(times ...time.Time) time.Time {
	var last time.Time
	for _, at := range times {
		if at.After(last) {
			last = at
		}
	}
	return last
}
