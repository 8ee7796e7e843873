package plan

import "strings"

const afterEarlyEnd = "If the version is at fault, change the target. Otherwise `refit retry ROLLOUT` takes up the clusters that are left."

// In these, ROLLOUT stands for the rollout's name, and RETRY for the command that gives the clusters another job.
var advice = map[ReasonCode]string{
	ReasonUnhealthy:          "Look at the cluster, and suspect the version. Once it is healthy, run RETRY.",
	ReasonSoakFailed:         "Look at the cluster, and suspect the version. Once it is healthy, run RETRY.",
	ReasonStepFailed:         "Mend what the platform reports, then run RETRY.",
	ReasonStepTimedOut:       "Find what the step waited for: the cluster may still be changing. Then run RETRY.",
	ReasonStepRefused:        "Check the worker's role with `refit doctor`, and the hub's webhooks. Then run RETRY.",
	ReasonStepReverted:       "Find the tool that put the version back, then run RETRY.",
	ReasonClusterReverted:    "Find the tool that put the version back, then run `refit retry ROLLOUT`.",
	ReasonAfterActionsFailed: "The cluster is upgraded. To apply its actions, run RETRY.",
	ReasonWithdrawalFailed:   "Look at the hub: the request may still take effect.",
	ReasonNotReady:           "Mend the cluster, then run RETRY.",
	ReasonNoRoute:            "Change the target or the catalog, then apply the rollout again.",
	ReasonCalendarClosed:     "Add a Window that selects the cluster, then run RETRY.",
	ReasonDatabaseError:      "Read the worker's log, then run RETRY.",
	ReasonSkippedOnRequest:   "When its turn has come, run RETRY.",
	ReasonChangeRefRequired:  "Once the run has ended, add a changeRef to the rollout, apply it, and run `refit retry ROLLOUT`.",
	ReasonForbidden:          "Narrow the rollout's selectors, or have somebody with a wider role apply it.",
	ReasonRunEnded:           afterEarlyEnd,

	ReasonAwaitingApproval: "Look at the plan, then run `refit approve ROLLOUT` or `refit reject ROLLOUT`.",
	ReasonNoWorker:         "Start `refit worker` for that source, or find the cause with `refit doctor`.",

	ReasonCanaryFailed:      "Suspect the version. Mend the canary or change the target, then run `refit retry ROLLOUT`.",
	ReasonTooManyFailures:   "Mend the causes, then run `refit retry ROLLOUT` for the clusters that are left.",
	ReasonClustersMissed:    "Mend the causes, then run `refit retry ROLLOUT` for the clusters that are left.",
	ReasonNothingToSoak:     "Mend the stage's clusters, then run `refit retry ROLLOUT`.",
	ReasonRunTimedOut:       "See what held it up, or give it a longer timeout. Then run `refit retry ROLLOUT`.",
	ReasonAborted:           afterEarlyEnd,
	ReasonRejected:          "Change what the approver objected to. `refit retry ROLLOUT` then asks again.",
	ReasonDependencyFailed:  "Get the rollout that it depends on to end well, then run `refit retry ROLLOUT`.",
	ReasonSurveyFailed:      "If the rollout is wrong, correct it and apply it again. Otherwise check the source with `refit doctor`, then run `refit retry ROLLOUT`.",
	ReasonInvalidSelection:  "Compare the rollout with `refit get clusters`, correct it, and apply it again.",
	ReasonCleanupIncomplete: "Mend what keeps the objects, then run `refit cleanup ROLLOUT`.",
}

// NextStep says what a person should do about a reason, with commands in backticks. It is empty if
// there is nothing to do. clusters are those that have the reason, if the run is still running.
func NextStep(code ReasonCode, rollout string, clusters ...string) string {
	retry := "`refit retry " + CommandArguments(rollout, clusters) + "`"
	return strings.NewReplacer("ROLLOUT", rollout, "RETRY", retry).Replace(advice[code])
}

// CommandArguments names a rollout and all of some clusters or, if they are many, has a placeholder for them.
func CommandArguments(rollout string, clusters []string) string {
	const mostNamed = 5
	if len(clusters) > mostNamed {
		return rollout + " CLUSTER..."
	}
	words := []string{rollout}
	for _, cluster := range clusters {
		words = append(words, shellWord(cluster))
	}
	return strings.Join(words, " ")
}

// shellWord is a cluster's id as it can be pasted into a shell, or a placeholder if it has a character that a shell would act on.
func shellWord(cluster string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	if strings.Trim(cluster, safe) != "" || strings.HasPrefix(cluster, "-") {
		return "CLUSTER"
	}
	return cluster
}
