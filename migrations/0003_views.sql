-- The views are a contract with users. The tables under them are not.

create view refit.job_history as
select j.id as job_id, r.rollout, r.number as run, j.stage_name as stage, j.batch,
       j.source, j.cluster, j.name as cluster_name, j.cluster_uid, j.state, j.reason,
       nullif(j.from_version, '') as from_version, nullif(j.to_version, '') as to_version,
       j.fence as attempts, r.requested_by, r.spec ->> 'changeRef' as change_ref,
       j.queued_at, j.started_at, j.finished_at
from refit.jobs j join refit.runs r on r.id = j.run_id;

create view refit.step_history as
select s.job_id, j.cluster, s.name as step, s.outcome, s.started_at, s.finished_at,
       s.window_name, s.window_opened, s.window_closes, s.override_reason, r.rollout, r.number as run, s.deadline, s.detail
from refit.steps s join refit.jobs j on j.id = s.job_id join refit.runs r on r.id = j.run_id;

create view refit.run_history as
select r.rollout, r.number as run, r.state, r.reason, r.spec, r.plan_digest, r.requested_by,
       r.spec ->> 'changeRef' as change_ref, r.started_at, r.finished_at, counts.*
from refit.runs r cross join lateral (
    select count(*) as total,
           count(*) filter (where state = 'pending') as pending,
           count(*) filter (where state = 'queued') as queued,
           count(*) filter (where state = 'running') as running,
           count(*) filter (where state = 'upgraded') as upgraded,
           count(*) filter (where state = 'current') as current,
           count(*) filter (where state = 'failed') as failed,
           count(*) filter (where state = 'timed_out') as timed_out,
           count(*) filter (where state = 'blocked') as blocked,
           count(*) filter (where state = 'skipped') as skipped,
           count(*) filter (where state = 'removed') as removed,
           count(*) filter (where state = 'cancelled') as cancelled
    from refit.jobs where run_id = r.id
) counts;

create view refit.cluster_states as
select c.source, c.cluster, nullif(c.version, '') as version, c.unhealthy = '' as healthy, c.labels,
       (select state from refit.jobs where cluster = c.cluster order by id desc limit 1) as last_job_state,
       s.observed_at, c.unhealthy as reason
from refit.clusters c join refit.sources s on s.name = c.source;

create view refit.version_history as
select cluster, version, first_seen from refit.versions;

create view refit.copied_resources as
select r.rollout, r.number as run, l.source, l.api_version, l.kind, l.namespace, l.name, l.uid,
       l.created_at, l.deleted_at, l.kept, l.fault as reason
from refit.ledger l join refit.runs r on r.id = l.run_id;

create view refit.event_log as
select id, at, type, rollout, run, cluster, actor, detail from refit.events;

create view refit.approvals as
select r.rollout, r.number as run, a.stage, r.plan_digest, a.actor, a.at
from refit.stage_approvals a join refit.runs r on r.id = a.run_id;

-- Lets a role read the views, by any client or by refit history and refit sql.
create procedure refit.grant_reader(reader regrole) language plpgsql as $$
begin
    execute format('grant usage on schema refit to %s', reader);
    execute format('grant select on refit.job_history, refit.step_history, refit.run_history, refit.approvals,
        refit.cluster_states, refit.version_history, refit.copied_resources, refit.event_log,
        refit.migrations, refit.installation to %s', reader);
end $$;

do $$
begin
    begin
        create role refit_reader nologin;
    exception when insufficient_privilege or duplicate_object or unique_violation then
        null; -- another database has made it, or an administrator will have to
    end;
    if to_regrole('refit_reader') is not null then
        call refit.grant_reader('refit_reader');
    end if;
end $$;
