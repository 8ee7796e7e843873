package audit

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// expect builds an example, and compares the rules that it breaks with want, which has spaces between them.
func expect(t *testing.T, name, want string, build func(*example)) {
	t.Run(name, func(t *testing.T) {
		e := newExample()
		build(e)
		if rules, violations := e.brokenRules(); !slices.Equal(rules, strings.Fields(want)) {
			t.Errorf("want the rules %q to be broken, and got %v", want, violations)
		}
	})
}

func TestALaterStageMustWaitForTheFirstAndItsSoak(t *testing.T) {
	for _, tc := range []struct {
		name, want string
		soak       time.Duration
		begins     int
	}{
		{"after the soak", "", 10 * time.Second, 30},
		{"during the soak", "stages", 10 * time.Second, 25},
		{"during the first stage", "stages", 0, 19},
		{"before the first stage", "stages", 0, 1},
	} {
		expect(t, tc.name, tc.want, func(e *example) {
			rollout := e.run("succeeded", Rollout{FirstStage: []string{"a"}, Soak: tc.soak, Concurrency: 2})
			e.step(rollout, "a", "upgraded", 10, 20)
			e.step(rollout, "b", "upgraded", tc.begins, tc.begins+2)
		})
	}
}

func TestHarmMustStopTheRun(t *testing.T) {
	for _, tc := range []struct{ name, want, canary, run, jobs string }{
		{"within the limits", "", "", "failed", "failed failed failed"},
		{"beyond the limits", "harm", "", "failed", "failed failed failed failed"},
		{"called upgraded", "harm", "", "failed", "failed upgraded"},
		{"the budget is spent and the run goes on", "harm", "", "partial", "failed failed"},
		{"only the canary", "", "a", "failed", "failed"},
		{"past the canary", "harm", "a", "failed", "failed failed"},
		{"no cluster at all", "workload", "", "failed", ""},
	} {
		expect(t, tc.name, tc.want, func(e *example) {
			rollout := e.run(tc.run, Rollout{Harmful: true, MaxFailures: 1, Concurrency: 2, Canary: tc.canary})
			for i, state := range strings.Fields(tc.jobs) {
				e.step(rollout, "abcd"[i:i+1], state, 10*i+1, 10*i+5)
			}
			e.job(rollout, "z", "cancelled")
		})
	}
}

func TestARuleBindsJobsOfDifferentRollouts(t *testing.T) {
	for _, tc := range []struct {
		name, want, label string
		begins            int
	}{
		{"one after the other", "", "rack", 21},
		{"together", "one-door", "rack", 15},
		{"together, without the label", "", "shelf", 15},
	} {
		expect(t, tc.name, tc.want, func(e *example) {
			e.labels[tc.label] = "1"
			e.step(e.run("succeeded", Rollout{}), "a", "upgraded", 10, 20)
			e.step(e.run("succeeded", Rollout{}), "b", "upgraded", tc.begins, 30)
		})
	}
}

func TestAStepNeedsAnEarlierPassOfItsOwnJob(t *testing.T) {
	for _, tc := range []struct {
		name, want string
		pass       Pass
	}{
		{"passed", "", Pass{"rollout-0", "a", second(9)}},
		{"passed too late", "checks", Pass{"rollout-0", "a", second(11)}},
		{"another cluster passed", "checks", Pass{"rollout-0", "b", second(9)}},
		{"another rollout passed", "checks", Pass{"rollout-1", "a", second(9)}},
	} {
		expect(t, tc.name, tc.want, func(e *example) {
			e.labels["checked"] = "yes"
			e.Passes = []Pass{tc.pass}
			e.step(e.run("succeeded", Rollout{}), "a", "upgraded", 10, 20)
		})
	}
}

func TestASkippedJobMayTakeNoFurtherStep(t *testing.T) {
	for _, tc := range []struct {
		name, want, skipped string
		at                  int
	}{
		{"skipped during its step", "", "a", 11},
		{"skipped before its step", "steering", "a", 9},
		{"cancelled, though another was skipped", "lost", "b", 9},
	} {
		expect(t, tc.name, tc.want, func(e *example) {
			rollout := e.run("partial", Rollout{Skipped: tc.skipped, SkippedAt: second(tc.at)})
			e.step(rollout, "a", "cancelled", 10, 20)
		})
	}
}

func TestEachStepThroughGitIsOneCommitOfItsVersion(t *testing.T) {
	from, to := manifest(oldVersion), manifest(newVersion)
	for _, tc := range []struct {
		name, want string
		commits    [][2]string
	}{
		{"one commit", "", [][2]string{{from, to}}},
		{"no commit", "git", nil},
		{"another field too", "git", [][2]string{{from, strings.Replace(to, "replicas: 1", "replicas: 2", 1)}}},
		{"a blank line too", "git", [][2]string{{from, to + "\n"}}},
		{"a deleted file", "git", [][2]string{{from, to}, {to, ""}}},
		{"an empty commit", "git", [][2]string{{from, to}, {to, to}}},
		{"the same step twice", "git", [][2]string{{from, to}, {from, to}}},
		{"a version that the hub never saw", "git", [][2]string{{from, to}, {to, manifest("1.32.9")}}},
	} {
		expect(t, tc.name, tc.want, func(e *example) {
			e.step(e.run("succeeded", Rollout{ThroughGit: true}), "a", "upgraded", 10, 20)
			for _, commit := range tc.commits {
				e.commit(10, commit[0], commit[1])
			}
		})
	}
}

func TestTheCommitMustBeInHoursAndTheSyncNeedNot(t *testing.T) {
	for _, tc := range []struct {
		name, want string
		closedFrom int
	}{
		{"closed at the sync", "", 15},
		{"closed at the commit", "hours", 5},
	} {
		expect(t, tc.name, tc.want, func(e *example) {
			e.Closed = func(_ map[string]string, at time.Time) bool {
				return at.After(second(tc.closedFrom)) && at.Before(second(tc.closedFrom+10))
			}
			e.step(e.run("succeeded", Rollout{ThroughGit: true}), "a", "upgraded", 20, 30)
			e.steps[0].Started = second(10)
			e.commit(10, manifest(oldVersion), manifest(newVersion))
		})
	}
}

func TestEveryEndMustReachTheReceiver(t *testing.T) {
	for _, tc := range []struct {
		name, want string
		arrived    []int
	}{
		{"each once", "", []int{0, 1, 2}},
		{"one twice", "", []int{0, 1, 1, 2}},
		{"not the run's", "notified", []int{1, 2}},
		{"not one job's", "notified", []int{0, 1, 1}},
	} {
		expect(t, tc.name, tc.want, func(e *example) {
			rollout := e.run("succeeded", Rollout{})
			e.step(rollout, "a", "upgraded", 10, 20)
			e.step(rollout, "b", "upgraded", 21, 30)
			sent := e.Messages
			e.Messages = nil
			for _, i := range tc.arrived {
				e.Messages = append(e.Messages, sent[i])
			}
		})
	}
}
