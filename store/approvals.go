package store

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/plan"
	"github.com/refit-fleet/refit/internal/spec"
)

const selectApprovalFactsSQL = `
select number, coalesce(plan_digest, '') as digest, released_digest, revision, authors
from refit.runs
where id = $1`

const selectApprovalJobsSQL = `
select id as job, cluster, labels, drifted, stage, coalesce(stage_name, '') as stage_name, revision
from refit.jobs
where run_id = $1 and finished_at is null
order by position`

// runningRun reads a rollout's live run, if check lets it be acted on.
func runningRun(ctx context.Context, db querier, rollout string, check func(plan.LatestRun) error) (LiveRun, error) {
	latest, err := latestRun(ctx, db, rollout)
	if err != nil {
		return LiveRun{}, err
	}
	if err := check(latest); err != nil {
		return LiveRun{}, err
	}
	runs, err := loadLiveRuns(ctx, db, []string{rollout})
	if err != nil || len(runs) == 0 {
		return LiveRun{}, cmp.Or(err, noRollout(rollout))
	}
	return runs[0], runs[0].Unreadable
}

func approvalFacts(ctx context.Context, db querier, rollout string) (plan.ApprovalFacts, error) {
	facts, err := approvalFactsWithoutJobs(ctx, db, rollout)
	if err != nil {
		return facts, err
	}
	facts.Jobs, err = collect(ctx, db, pgx.RowToStructByNameLax[plan.ApprovalJob], selectApprovalJobsSQL, facts.Run.ID)
	return facts, err
}

func approvalFactsWithoutJobs(ctx context.Context, db querier, rollout string) (plan.ApprovalFacts, error) {
	run, err := runningRun(ctx, db, rollout, plan.CheckApprovable)
	if err != nil {
		return plan.ApprovalFacts{}, err
	}
	facts, err := collectOne(ctx, db, pgx.RowToStructByNameLax[plan.ApprovalFacts], selectApprovalFactsSQL, run.ID)
	if err != nil {
		return facts, err
	}
	facts.Run = run.Run
	facts.Now = run.Now
	facts.Rules, err = listDocuments[spec.Rule](ctx, db, spec.KindRule)
	return facts, err
}

// Approving is an approval that somebody wants to give.
type Approving struct {
	Rollout string
	// Stage may be empty, for whatever is awaited.
	Stage string
	// Digest, if it is not empty, is the digest that the run's plan must have.
	Digest string
	// Expires limits how long the approval lets steps start; zero for no limit of its own.
	Expires time.Duration
	// Shown, unless it is nil, has the Stage and WholeRun that the approval must turn out to be for.
	Shown *plan.Approval
}

// Approved is what an approval was recorded for. It holds for no other run.
type Approved struct {
	Run int `json:"run"`
	// Stage is empty if only Rules asked for it.
	Stage  string `json:"stage,omitempty"`
	Digest string `json:"digest"`
	// ByAuthor is set if the approver also asked for the run.
	ByAuthor bool `json:"byAuthor,omitempty"`
	// StillNeeded says what the clusters lack even now; empty for nothing.
	StillNeeded string `json:"stillNeeded,omitempty"`
}

const insertApprovalSQL = `
with approved as (
    insert into refit.stage_approvals (run_id, stage, whole_run, actor, subject, groups, by_author, revision, plan_digest, reason, expires_at, scope)
    select id, $2, $3, current_setting('refit.actor'), current_setting('refit.subject'), coalesce($4::text[], '{}'), $5,
           revision, plan_digest, current_setting('refit.reason'), refit.now() + nullif($6::interval, '0'),
           nullif(current_setting('refit.scope', true), '')::jsonb
    from refit.runs
    where id = $1
    returning *
)
insert into refit.events (type, rollout, run, detail)
select 'stage.approved', r.rollout, r.number,
       jsonb_strip_nulls(jsonb_build_object('stage', nullif(a.stage, ''), 'plan_digest', a.plan_digest, 'approval_id', a.id))
from approved a
join refit.runs r on r.id = a.run_id`

// reviewApprovalsSQL has the gates and the scheduler judge again, and ask again for what is still missing.
const reviewApprovalsSQL = `
with run as (
    update refit.runs set steered = steered + 1, asked = false, approval_asked_at = null where id = $1
)
update refit.jobs
set asleep_until = null, reason_code = '', reason = ''
where run_id = $1 and state = 'pending' and asleep_until is not null and reason_code = 'awaiting_approval'`

// Approve records an approval of a rollout's live run. The same one again records nothing.
func (c Commands) Approve(ctx context.Context, asked Approving) (approved Approved, err error) {
	err = c.transact(ctx, func(tx pgx.Tx) error {
		facts, err := approvalFacts(ctx, tx, asked.Rollout)
		if err != nil {
			return err
		}
		who, err := c.approver(ctx, tx)
		if err != nil {
			return err
		}
		decision, err := plan.DecideApproval(facts, who, asked.Stage, asked.Digest)
		if err != nil {
			return err
		}
		if shown := asked.Shown; shown != nil && (shown.Stage != decision.Stage || shown.WholeRun != decision.WholeRun) {
			return &plan.ConflictError{Reason: "the run no longer waits for the approval that you were shown; somebody else may have given it"}
		}
		approved = Approved{Run: facts.Number, Stage: decision.Stage, Digest: facts.Digest, ByAuthor: decision.ByAuthor, StillNeeded: decision.StillNeeded}
		if decision.Repeats && asked.Expires == 0 {
			return nil
		}
		var batch pgx.Batch
		if asked.Expires > 0 {
			// Otherwise the earlier approval would take over when this one expires.
			batch.Queue(takeApprovalsBackSQL, decision.Earlier)
		}
		batch.Queue(insertApprovalSQL, facts.Run.ID, decision.Stage, decision.WholeRun, decision.Groups, decision.ByAuthor, asked.Expires)
		batch.Queue(reviewApprovalsSQL, facts.Run.ID)
		return tx.SendBatch(ctx, &batch).Close()
	})
	return approved, err
}

// Rejected is what a rejection did.
type Rejected struct {
	Run int `json:"run"`
	// TakenBack is set if it took the approver's own approval back. Otherwise it has ended the run.
	TakenBack bool `json:"takenBack"`
}

const takeApprovalsBackSQL = `
insert into refit.approval_withdrawals (approval_id)
select unnest($1::bigint[])`

// rejectRunSQL lets the steps under way finish, since they started on an approval or needed none.
const rejectRunSQL = `
update refit.runs
set state = 'stopping', outcome = 'aborted', reason_code = 'rejected',
    reason = concat_ws(': ', 'rejected by ' || current_setting('refit.actor'), nullif(current_setting('refit.reason'), ''))
where id = $1`

// Reject takes back the actor's approval of a rollout's live run or, if they gave none, ends the run.
func (c Commands) Reject(ctx context.Context, rollout, stage string) (Rejected, error) {
	return c.reject(ctx, rollout, stage, nil)
}

// RejectExactly is Reject for a caller who says which of the two they mean. The other is a conflict.
func (c Commands) RejectExactly(ctx context.Context, rollout string, takeBack bool) (Rejected, error) {
	return c.reject(ctx, rollout, "", &takeBack)
}

func (c Commands) reject(ctx context.Context, rollout, stage string, takeBack *bool) (rejected Rejected, err error) {
	err = c.transact(ctx, func(tx pgx.Tx) error {
		facts, err := approvalFacts(ctx, tx, rollout)
		if err != nil {
			return err
		}
		who, err := c.approver(ctx, tx)
		if err != nil {
			return err
		}
		takenBack, err := plan.DecideRejection(facts, who, stage)
		if err != nil {
			return err
		}
		rejected = Rejected{Run: facts.Number, TakenBack: len(takenBack) > 0}
		switch {
		case takeBack == nil || *takeBack == rejected.TakenBack:
		case rejected.TakenBack:
			return &plan.ConflictError{Reason: "you have approved this run: take that back first"}
		default:
			return &plan.ConflictError{Reason: "no approval of yours stands, so there is none to take back"}
		}
		var batch pgx.Batch
		if rejected.TakenBack {
			batch.Queue(takeApprovalsBackSQL, takenBack)
			batch.Queue(insertRunEventSQL, facts.Run.ID, "approval.taken_back", map[string]any{"approval_ids": takenBack})
			batch.Queue(reviewApprovalsSQL, facts.Run.ID)
		} else {
			batch.Queue(insertRunEventSQL, facts.Run.ID, "approval.rejected", map[string]any{"plan_digest": facts.Digest})
			batch.Queue(rejectRunSQL, facts.Run.ID)
		}
		return tx.SendBatch(ctx, &batch).Close()
	})
	return rejected, err
}

// withdrawEditorsApprovals takes back the approvals of whoever is changing a rollout, and reports whether they had any.
func withdrawEditorsApprovals(ctx context.Context, tx pgx.Tx, rollout string) (bool, error) {
	facts, err := approvalFacts(ctx, tx, rollout)
	if err != nil {
		return false, err
	}
	editor, err := collectOne(ctx, tx, pgx.RowTo[plan.Person], `select refit.author() -> 0`)
	lost := facts.LostByEditing(editor)
	if err != nil || len(lost) == 0 {
		return false, err
	}
	var batch pgx.Batch
	batch.Queue(takeApprovalsBackSQL, lost)
	batch.Queue(insertRunEventSQL, facts.Run.ID, "approval.lapsed", map[string]any{"approval_ids": lost, "reason": "its approver has changed the rollout"})
	batch.Queue(reviewApprovalsSQL, facts.Run.ID)
	return true, tx.SendBatch(ctx, &batch).Close()
}

const insertRunEventSQL = `
insert into refit.events (type, rollout, run, detail)
select $2, rollout, number, $3 from refit.runs where id = $1`
