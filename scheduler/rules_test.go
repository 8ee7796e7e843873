package scheduler

import (
	"errors"
	"testing"

	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

// signedIn is somebody whose name has been verified, and who has every role.
func signedIn(name string, groups ...string) control.Principal {
	return control.Principal{Name: plan.ActorOIDC + name, Groups: groups, Grants: []control.Grant{{Role: control.Admin}}}
}

func (f *fixture) applyAs(who control.Principal, documents ...string) ([]store.Applied, error) {
	set, err := spec.Parse(spec.File{Name: "test.yaml", Data: []byte(testenv.Documents(documents...))})
	testenv.Must(f.t, err)
	return f.scheduler.controller().Apply(f.t.Context(), who, control.ApplyRequest{Documents: set})
}

func (f *fixture) approveAs(who control.Principal) (store.Approved, error) {
	return f.scheduler.controller().Approve(f.t.Context(), who, store.Approving{Rollout: "r"})
}

func errorOf[T any](_ T, err error) error { return err }

func expectForbidden(t *testing.T, err error, part string) {
	t.Helper()
	testenv.Equal(t, errors.Is(err, control.ErrForbidden), true)
	testenv.Contains(t, err.Error(), part)
}

func TestARuleNeedsSoManyPeopleOfItsGroupsAndNeverAnAuthor(t *testing.T) {
	f := newFixture(t, "2027-01-04 00:00", clusters("hub/a env=lab", "hub/b env=prod"))
	f.apply(`Rule prod {selector: env=prod, approval: {count: 2, from: [leads]}}`)
	testenv.Must(t, errorOf(f.applyAs(signedIn("asker", "leads"), `Rollout r {all: true, target: {version: 1.33.4}}`)))
	f.advanceTo("2027-01-04 02:00")
	f.Expect("1", `select count(*) from event_log where type = 'stage.awaiting_approval'`)
	f.expectWhy("r", "hub/b", "rule prod needs 2 approvals from leads")
	testenv.Must(t, errorOf(f.applyAs(signedIn("editor", "leads"), `Rollout r {all: true, target: {version: 1.33.4}, strategy: {stepTimeout: 50m}}`)))

	expectForbidden(t, errorOf(f.approveAs(signedIn("asker", "leads"))), "somebody else must approve it")
	expectForbidden(t, errorOf(f.approveAs(signedIn("editor", "leads"))), "somebody else must approve it")
	expectForbidden(t, errorOf(f.approveAs(signedIn("outsider", "staff"))), "is in no such group")
	for range 2 {
		approved, err := f.approveAs(signedIn("first", "leads").Because("CAB 7"))
		testenv.Must(t, err)
		testenv.Equal(t, approved.StillNeeded, "rule prod needs 2 approvals from leads, and has 1")
	}
	f.advanceTo("2027-01-04 03:00")
	testenv.Must(t, errorOf(f.approveAs(signedIn("second", "leads"))))
	f.advanceTo("2027-01-04 05:00")
	f.expectStarts("r", "a 04 00:00, a 04 00:30, b 04 03:00, b 04 03:30")
	f.Expect("oidc:first t CAB 7, oidc:second t -", `select actor, actor_verified, reason from approvals order by approval_id`)
	f.Expect("hub/a {} 0, hub/b {prod} 2", `select distinct cluster, rules, cardinality(approval_ids) from step_history order by 1`)
}

func TestAnApprovalStopsCountingBetweenTwoSteps(t *testing.T) {
	for name, undo := range map[string]func(*fixture) error{
		"a looser limit": func(f *fixture) error {
			results, err := f.applyAs(signedIn("asker"), `Rollout r {clusters: [a], target: {version: 1.33.4}, strategy: {maxFailures: 100%}}`)
			testenv.Contains(f.t, results[0].Note, "the approvals of run 1 lapse, because maxFailures went from 0 to 100%")
			return err
		},
		"another cluster": func(f *fixture) error {
			return errorOf(f.scheduler.controller().Add(f.t.Context(), signedIn("asker"), "r", []string{"b"}))
		},
		"a step that was not planned": func(f *fixture) error {
			f.SetRoute([]string{"control plane", "another pool", "workers"})
			return nil
		},
		"taking it back": func(f *fixture) error {
			return errorOf(f.scheduler.controller().Reject(f.t.Context(), signedIn("lead"), "r", ""))
		},
		"its expiry": func(f *fixture) error {
			return errorOf(f.applyAs(signedIn("admin"), `Rule all {approval: {expires: 20m}}`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "2027-01-04 00:00", clusters("hub/a", "hub/b"))
			testenv.Must(t, errorOf(f.applyAs(signedIn("asker"), `Rule all {approval: {}}`, `Rollout r {clusters: [a], target: {version: 1.33.4}}`)))
			f.runUntilIdle()
			testenv.Must(t, errorOf(f.approveAs(signedIn("lead"))))
			f.advanceTo("2027-01-04 00:10")
			testenv.Must(t, undo(f))
			f.advanceTo("2027-01-04 02:00")
			f.expectStarts("r", "a 04 00:00")
			f.expectWhy("r", "hub/a", "rule all needs an approval")

			testenv.Must(t, errorOf(f.approveAs(signedIn("lead"))))
			f.runUntilIdle()
			f.expectStarts("r", "a 04 00:00, a 04 02:00")
		})
	}
}

func TestARejectionEndsTheRunWithItsReason(t *testing.T) {
	f := newFixture(t, "2027-01-04 00:00", clusters("hub/a"))
	f.apply(`Rule all {approval: {}}`, `Rollout r {all: true, target: {version: 1.33.4}}`)
	f.runUntilIdle()
	testenv.Must(t, errorOf(f.scheduler.controller().Reject(t.Context(), signedIn("lead").Because("not this week"), "r", "")))
	f.runUntilIdle()
	f.Expect("aborted rejected rejected by oidc:lead: not this week", `select state, reason_code, reason from run_history`)
	f.expectStarts("r", "")
}

func TestARuleRequiresAChangeRefAtOnceAndAtEachStep(t *testing.T) {
	f := newFixture(t, "2027-01-04 00:00", clusters("hub/a env=prod", "hub/b env=prod"))
	f.apply(`Rollout early {all: true, target: {version: 1.33.4}}`)
	f.advanceTo("2027-01-04 00:40")
	f.apply(`Rule prod {selector: env=prod, requireChangeRef: true}`)
	f.advanceTo("2027-01-04 03:00")
	f.Expect("upgraded -, blocked change_ref_required", `select state, reason_code from job_history order by cluster`)

	_, err := f.applyAs(signedIn("asker"), `Rollout r {all: true, target: {version: 1.33.4}}`)
	testenv.Contains(t, err.Error(), "spec.changeRef: is required by rule prod")
	f.apply(`Rollout r {all: true, target: {version: 1.33.4}, changeRef: CHG-1}`)
	f.advanceTo("2027-01-04 05:00")
	f.Expect("succeeded", `select state from run_history where rollout = 'r'`)
}

func TestARequestCannotRelabelAClusterOutOfALimit(t *testing.T) {
	f := newFixture(t, "2027-01-04 00:00", clusters("hub/a env=prod"))
	f.apply(`Window dev {selector: env=dev, always: true}`, `Rule pairs {spread: [{label: pair, max: 1}]}`, `Check c {selector: tier=1, builtin: [nodes]}`,
		`Freeze f {selector: region=eu, from: 2027-01-01, until: 2027-01-02}`)
	testenv.Must(t, f.store.SetRoleLabels(t.Context(), []string{"team"}))
	for label, reader := range map[string]string{"env": "Window dev", "pair": "Rule pairs", "tier": "Check c", "region": "Freeze f", "team": "a role", "done": ""} {
		body := `{"id": "` + label + `", "clusters": ["a"], "target": {"version": "1.32.9"}, "actions": {"after": {"removeLabels": ["` + label + `"]}}}`
		testenv.Must(t, f.scheduler.recordTogether(t.Context(), []queue.ReceivedRequest{{Requester: "ci", Body: []byte(body)}}))
		rejection := f.Text(`select detail ->> 'reason' from event_log where type = 'request.rejected' and rollout = $1`, label)
		testenv.Equal(t, rejection == "", reader == "")
		testenv.Contains(t, rejection, reader)
	}
}

func TestJobsWaitWhileTheirWindowIsDeleted(t *testing.T) {
	f := newFixture(t, "2027-01-04 00:00", clusters("hub/a env=prod"))
	const nights = `Window nights {selector: env=prod, cron: "0 2 * * *", duration: 4h}`
	f.apply(nights, `Window lab {selector: env=lab, always: true}`, `Rollout r {all: true, target: {version: 1.33.4}}`)
	f.runUntilIdle()
	note, err := f.scheduler.controller().Delete(t.Context(), signedIn("admin"), spec.KindWindow, "nights")
	testenv.Must(t, err)
	testenv.Contains(t, note, "wait until one does: hub/a")
	f.advanceTo("2027-01-04 00:10")
	f.apply(nights)
	f.advanceTo("2027-01-04 04:00")
	f.expectStarts("r", "a 04 02:00, a 04 02:30")
}

func TestARolloutNeverTakesAClusterOutsideTheScopeOfItsAuthor(t *testing.T) {
	f := newFixture(t, "2027-01-04 00:00", clusters("hub/a team=pay app=x", "hub/b team=web"))
	f.runUntilIdle()
	selector, err := spec.ParseSelector("team=pay")
	testenv.Must(t, err)
	operator := control.Principal{Name: "token:pay", Grants: []control.Grant{{Role: control.Operator, Selector: selector}}}
	testenv.Must(t, errorOf(f.applyAs(operator, `Rollout r {sources: [hub], selectors: [app=x], target: {version: 1.33.4}, schedule: {cron: "0 1 * * *"}}`)))
	f.SetLabels("hub/b", map[string]string{"team": "web", "app": "x"})
	f.advanceTo("2027-01-04 03:00")
	f.Expect("upgraded -, blocked forbidden", `select state, reason_code from job_history order by cluster`)
}
