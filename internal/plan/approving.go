package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/refit-fleet/refit/internal/spec"
)

// ForbiddenError refuses a command because of who gave it.
type ForbiddenError struct {
	// Reason is the whole message, for a person to read.
	Reason string
}

func (e *ForbiddenError) Error() string { return e.Reason }

func forbiddenf(format string, args ...any) error {
	return &ForbiddenError{Reason: fmt.Sprintf(format, args...)}
}

// ApprovalFacts is what decides whether somebody may approve or reject a running run.
type ApprovalFacts struct {
	Run    Run
	Number int
	// Digest is the plan's. ReleasedDigest is the same plan in the form of earlier releases, or empty.
	Digest, ReleasedDigest string
	Revision               int
	// Authors asked for the run, or changed it or its rollout.
	Authors []Person
	Rules   Rules
	// Jobs are those that have not ended.
	Jobs []ApprovalJob
	Now  time.Time
}

// LabelKeys lists the labels on which a decision about somebody with a scope can depend.
func (f ApprovalFacts) LabelKeys(scope Scope) []string {
	selectors := slices.Clone(scope)
	for _, rule := range f.Rules.NeedingApproval() {
		selectors = append(selectors, rule.Spec.Selector)
	}
	for _, approval := range f.Run.Approvals {
		selectors = append(selectors, approval.Scope...)
	}
	return spec.LabelKeys(selectors...)
}

// ApprovalJob is an unfinished job, as far as approvals concern it.
type ApprovalJob struct {
	Candidate
	Cluster string
	Stage   int
}

// Approver is somebody who approves or rejects.
type Approver struct {
	Person
	Groups []string
	Scope  Scope
}

// ApprovalDecision is what approving records.
type ApprovalDecision struct {
	Approval
	// Repeats is set if the same approval stands already, so that there is nothing to record.
	Repeats bool
	// Earlier are the ids of the person's standing approvals of the same thing.
	Earlier []int64
	// StillNeeded says what the approved clusters lack even with it; empty for nothing.
	StillNeeded string
}

// DecideApproval works out what an approval is for, and refuses one that would not count. stage and digest may be empty.
func DecideApproval(facts ApprovalFacts, who Approver, stage, digest string) (ApprovalDecision, error) {
	approval, err := facts.target(stage)
	if err != nil {
		return ApprovalDecision{}, err
	}
	if digest != "" && digest != facts.Digest && digest != facts.ReleasedDigest {
		return ApprovalDecision{}, conflictf("the plan of run %d is %s, not %s", facts.Number, facts.Digest, digest)
	}
	approval.Person = who.Person
	approval.Groups = who.Groups
	approval.Scope = who.Scope
	approval.ByAuthor = slices.ContainsFunc(facts.Authors, who.Is)
	approval.Revision = facts.Revision
	approval.At = facts.Now
	rules := facts.rulesOf(approval)
	if approval.ByAuthor && !facts.isOwnCheckpoint(approval) {
		return ApprovalDecision{}, forbiddenf("%s asked for run %d of rollout %s, or changed it, so somebody else must approve it", who.Actor, facts.Number, facts.Run.Rollout)
	}
	if err := facts.checkApprover(who, approval, rules); err != nil {
		return ApprovalDecision{}, err
	}
	decision := ApprovalDecision{Approval: approval, Repeats: facts.stands(approval, rules), StillNeeded: facts.stillNeeded(approval)}
	for _, earlier := range facts.Run.Approvals {
		if earlier.Is(who.Person) && earlier.Stage == approval.Stage && earlier.WholeRun == approval.WholeRun {
			decision.Earlier = append(decision.Earlier, earlier.ID)
		}
	}
	return decision, nil
}

// isOwnCheckpoint reports whether an author may give an approval. With no Rule and no
// verified name, approveBefore may be one operator's own checkpoint.
func (f ApprovalFacts) isOwnCheckpoint(approval Approval) bool {
	return !IsVerified(approval.Actor) && len(f.rulesOf(approval)) == 0
}

// LostByEditing lists the approvals that stop counting when a person changes the rollout: their own.
func (f ApprovalFacts) LostByEditing(editor Person) (ids []int64) {
	for _, approval := range f.Run.Approvals {
		if approval.Is(editor) && !f.isOwnCheckpoint(approval) {
			ids = append(ids, approval.ID)
		}
	}
	return ids
}

// DecideRejection lists the approvals that a rejection takes back, which are the approver's own.
// If there is none, the rejection ends the run.
func DecideRejection(facts ApprovalFacts, who Approver, stage string) (takenBack []int64, err error) {
	for _, approval := range facts.Run.Approvals {
		if approval.Is(who.Person) && (stage == "" || stage == approval.Stage || approval.WholeRun) {
			takenBack = append(takenBack, approval.ID)
		}
	}
	if len(takenBack) > 0 {
		return takenBack, nil
	}
	rejected, err := facts.target(stage)
	if err != nil {
		return nil, err
	}
	return nil, facts.checkApprover(who, rejected, facts.rulesOf(rejected))
}

// Awaited is the approval that the run needs next: its Stage and WholeRun. It is false if it needs none.
func (f ApprovalFacts) Awaited() (Approval, bool) {
	run := f.Run
	var awaited Approval
	next := run.Opened + 1
	betweenStages := next < len(run.Stages) && (run.Stage == NoStage || run.Stage >= next)
	if betweenStages && f.lacksApproval(next) {
		awaited.Stage = run.Stages[next].Name
	}
	lacksForRule := false
	for _, job := range f.Jobs {
		if !job.writes(run.Spec) {
			continue
		}
		inTurn := job.Stage <= run.Opened || betweenStages && job.Stage == next
		if _, covered := run.stageApproval(job.Candidate, f.Now); inTurn && !covered && awaited.Stage == "" {
			awaited.Stage = run.guardOf(job.Candidate)
		}
		if f.lacksRuleApproval(job) {
			lacksForRule = true
			awaited.WholeRun = awaited.WholeRun || inTurn
		}
	}
	// A Rule's approval for later stages can be given ahead, once nothing else is awaited.
	awaited.WholeRun = awaited.WholeRun || lacksForRule && awaited.Stage == ""
	return awaited, awaited.Stage != "" || awaited.WholeRun
}

func (f ApprovalFacts) lacksApproval(stage int) bool {
	return f.Run.settings(stage).ApproveBefore && !slices.Contains(f.Run.Approved, f.Run.Stages[stage].Name)
}

func (f ApprovalFacts) lacksRuleApproval(job ApprovalJob) bool {
	return slices.ContainsFunc(f.Rules.For(job.Labels).NeedingApproval(), func(rule spec.Document[spec.Rule]) bool {
		return len(f.Run.approvalsFor(*rule.Spec.Approval, job.Candidate, f.Now)) < *rule.Spec.Approval.Count
	})
}

// target is what an approval or a rejection is for, given the stage that was named, if any.
func (f ApprovalFacts) target(stage string) (Approval, error) {
	var approvable, guarded, lacking []string
	for i, planned := range f.Run.Stages {
		isGuarded := f.Run.settings(i).ApproveBefore
		if isGuarded || len(f.rulesOf(Approval{Stage: planned.Name})) > 0 {
			approvable = append(approvable, planned.Name)
		}
		if isGuarded {
			guarded = append(guarded, planned.Name)
		}
		if i > f.Run.Opened && f.lacksApproval(i) {
			lacking = append(lacking, planned.Name)
		}
	}
	awaited, isAwaited := f.Awaited()
	switch {
	case slices.Contains(approvable, stage):
		return Approval{Stage: stage}, nil
	case stage != "":
		return Approval{}, conflictf("run %d has no stage %q that needs approval; those that do: [%s]", f.Number, stage, strings.Join(approvable, ", "))
	case isAwaited:
		return awaited, nil
	case len(lacking) == 1:
		return Approval{Stage: lacking[0]}, nil
	case len(guarded) == 1:
		return Approval{Stage: guarded[0]}, nil
	case len(guarded) > 1:
		return Approval{}, spec.Faults{{Message: "no approval is awaited yet, so name the stage with --stage: " + strings.Join(guarded, ", ")}}
	case len(approvable) > 0:
		return Approval{WholeRun: true}, nil
	}
	return Approval{}, conflictf("run %d of rollout %s needs no approval", f.Number, f.Run.Rollout)
}

// rulesOf lists the rules towards which an approval could count.
func (f ApprovalFacts) rulesOf(approval Approval) Rules {
	return slices.DeleteFunc(f.Rules.NeedingApproval(), func(rule spec.Document[spec.Rule]) bool {
		return !slices.ContainsFunc(f.Jobs, func(job ApprovalJob) bool {
			return (approval.WholeRun || job.StageName == approval.Stage) && rule.Spec.Selects(job.Labels)
		})
	})
}

// Covered lists the jobs that an approval would let start.
func (f ApprovalFacts) Covered(approval Approval) (jobs []ApprovalJob) {
	needing := f.Rules.NeedingApproval()
	for _, job := range f.Jobs {
		byRule := (approval.WholeRun || job.StageName == approval.Stage) && len(needing.For(job.Labels)) > 0
		if byRule || approval.Stage != "" && f.Run.guardOf(job.Candidate) == approval.Stage {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func (f ApprovalFacts) checkApprover(who Approver, approval Approval, rules Rules) error {
	covered := f.Covered(approval)
	if len(covered) == 0 {
		covered = f.Jobs // the approval of an empty stage still decides about what follows
	}
	for _, job := range covered {
		if !who.Scope.Covers(job.Labels) {
			return forbiddenf("this needs the role approver for every cluster that is to be approved, and %s has it only for %s", who.Actor, who.Scope)
		}
	}
	counts := slices.ContainsFunc(rules, func(rule spec.Document[spec.Rule]) bool { return accepts(*rule.Spec.Approval, who.Groups) })
	if len(rules) > 0 && !counts {
		return forbiddenf("%s, and %s is in no such group", describeNeed(rules[0], 0), who.Actor)
	}
	return nil
}

func (f ApprovalFacts) stands(approval Approval, rules Rules) bool {
	return slices.ContainsFunc(f.Run.Approvals, func(earlier Approval) bool {
		same := earlier.Actor == approval.Actor && earlier.Stage == approval.Stage && earlier.WholeRun == approval.WholeRun &&
			earlier.Revision == approval.Revision && slices.Equal(earlier.Groups, approval.Groups) && earlier.Scope.String() == approval.Scope.String()
		expired := slices.ContainsFunc(rules, func(rule spec.Document[spec.Rule]) bool { return !earlier.holds(rule.Spec.Approval.Expires, f.Now) })
		return same && earlier.Expires == nil && !expired
	})
}

func (f ApprovalFacts) stillNeeded(approval Approval) string {
	run := f.Run
	run.Approvals = append(slices.Clone(run.Approvals), approval)
	for _, job := range f.Covered(approval) {
		for _, rule := range f.Rules.For(job.Labels).NeedingApproval() {
			given := len(run.approvalsFor(*rule.Spec.Approval, job.Candidate, f.Now))
			if given < *rule.Spec.Approval.Count && (approval.WholeRun || job.StageName == approval.Stage) {
				return describeNeed(rule, given)
			}
		}
	}
	return ""
}
