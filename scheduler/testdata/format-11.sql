SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA refit;
CREATE FUNCTION refit.add_actor_reason() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    new.detail := new.detail || jsonb_build_object('actor_reason', current_setting('refit.reason'));
    return new;
end $$;
CREATE FUNCTION refit.author() RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    select coalesce(jsonb_agg(jsonb_build_object('actor', actor, 'subject', coalesce(current_setting('refit.subject', true), ''))), '[]')
    from current_setting('refit.actor', true) actor
    where actor not in ('', 'schedule')
$$;
CREATE FUNCTION refit.dispatch() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    if tg_op = 'INSERT' or old.state <> 'queued' then
        new.waiting_since := now();
        new.dispatches := 0;
        new.worker_id := null;
    end if;
    new.dispatched_at := now();
    if tg_table_name = 'jobs' then
        insert into refit.outbox (kind, source, ref) values ('upgrade', new.source, new.id);
    else
        insert into refit.outbox (kind, source, ref) values (new.kind, new.source, new.id);
    end if;
    return new;
end $$;
CREATE PROCEDURE refit.grant_operator(IN operator regrole)
    LANGUAGE plpgsql
    AS $$
begin
    execute format('grant usage on schema refit to %s', operator);
    execute format('grant select, insert, update, delete on all tables in schema refit to %s', operator);
    execute format('grant usage on all sequences in schema refit to %s', operator);
    execute format('alter default privileges in schema refit grant select, insert, update, delete on tables to %s', operator);
    execute format('alter default privileges in schema refit grant usage on sequences to %s', operator);
end $$;
CREATE PROCEDURE refit.grant_reader(IN reader regrole)
    LANGUAGE plpgsql
    AS $$
begin
    execute format('grant usage on schema refit to %s', reader);
    execute format('grant select on refit.job_history, refit.step_history, refit.run_history, refit.approvals,
        refit.cluster_states, refit.version_history, refit.copied_resources, refit.event_log, refit.program_output,
        refit.check_history, refit.migrations, refit.installation to %s', reader);
end $$;
CREATE FUNCTION refit.incarnation() RETURNS text
    LANGUAGE sql STABLE
    AS $$
    select extract(epoch from pg_postmaster_start_time()) || '/' || 'refit.events'::regclass::oid
$$;
CREATE FUNCTION refit.is_verified(actor text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    select starts_with(actor, 'oidc:') or starts_with(actor, 'token:')
$$;
CREATE FUNCTION refit.job_counts(bigint) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $_$
    select coalesce(jsonb_object_agg(state, jobs), '{}')
    from (select state, count(*) as jobs from refit.jobs where run_id = $1 and not replaced group by state) by_state
$_$;
CREATE FUNCTION refit.last_job_on(text) RETURNS bigint
    LANGUAGE sql STABLE
    AS $_$
    select id
    from refit.jobs
    where cluster = $1 and (started or state in ('running', 'upgraded', 'current'))
    order by finished_at desc nulls first, id desc
    limit 1
$_$;
CREATE FUNCTION refit.last_job_state(text) RETURNS text
    LANGUAGE sql STABLE
    AS $_$
    select state
    from refit.jobs
    where cluster = $1
    order by state in ('queued', 'running') desc, finished_at desc nulls last, id desc
    limit 1
$_$;
CREATE FUNCTION refit.log_job() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    insert into refit.events (type, rollout, run, cluster, detail)
    select 'job.' || new.state, rollout, number, new.cluster, jsonb_strip_nulls(jsonb_build_object(
        'job_id', new.id, 'stage', new.stage_name, 'batch', new.batch,
        'reason', nullif(new.reason, ''), 'reason_code', nullif(new.reason_code, '')))
    from refit.runs where id = new.run_id;
    return null;
end $$;
CREATE FUNCTION refit.log_run() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    insert into refit.events (type, rollout, run, detail)
    values ('run.' || new.state, new.rollout, new.number, jsonb_strip_nulls(jsonb_build_object(
        'reason', nullif(new.reason, ''), 'reason_code', nullif(new.reason_code, ''))));
    return null;
end $$;
CREATE FUNCTION refit.now() RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$select statement_timestamp()$$;
CREATE FUNCTION refit.queue_announcement() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    insert into refit.unannounced (event_id) values (new.id);
    if exists (select from refit.documents where kind = 'Notifier') then
        insert into refit.notifiable (notifier, event_id)
        select name, new.id
        from refit.documents
        where kind = 'Notifier'
          and exists (select from jsonb_array_elements_text(spec -> 'events') wanted where new.type like replace(wanted, '*', '%'));
    end if;
    return null;
end $$;
CREATE FUNCTION refit.refuse_rewrite() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    if tg_op = 'DELETE' and current_setting('refit.pruning', true) = 'on'
       and pg_has_role((select relowner from pg_class where oid = tg_relid), 'usage') then
        return null;
    end if;
    raise exception 'history is append-only: % on refit.% is refused', tg_op, tg_table_name;
end $$;
CREATE FUNCTION refit.refuse_transition() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    raise exception 'row % of refit.% cannot go from % to %', old.id, tg_table_name, old.state, new.state
        using errcode = 'check_violation';
end $$;
CREATE FUNCTION refit.request_digest(body jsonb) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    select to_jsonb(encode(sha256(convert_to(body::text, 'UTF8')), 'base64'))
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE refit.jobs (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    source text NOT NULL,
    cluster text NOT NULL,
    namespace text NOT NULL,
    name text NOT NULL,
    cluster_uid text NOT NULL,
    hub_uid text NOT NULL,
    labels jsonb NOT NULL,
    goal jsonb NOT NULL,
    planned_steps jsonb NOT NULL,
    from_version text NOT NULL,
    to_version text NOT NULL,
    stage integer DEFAULT 0 NOT NULL,
    stage_name text,
    "position" integer DEFAULT 0 NOT NULL,
    drifted boolean NOT NULL,
    rank smallint NOT NULL,
    asleep_until timestamp with time zone,
    change text NOT NULL,
    next_step text NOT NULL,
    unready_at timestamp with time zone,
    unready_for interval DEFAULT '00:00:00'::interval NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    verdict text,
    reason text NOT NULL,
    batch integer,
    deadline timestamp with time zone,
    slot boolean DEFAULT false NOT NULL,
    locked boolean DEFAULT false NOT NULL,
    started boolean DEFAULT false NOT NULL,
    worker_id text,
    fence integer DEFAULT 0 NOT NULL,
    claim text,
    waiting_since timestamp with time zone,
    dispatched_at timestamp with time zone,
    dispatches integer DEFAULT 0 NOT NULL,
    queued_at timestamp with time zone,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    reason_code text DEFAULT ''::text NOT NULL,
    step_kinds jsonb DEFAULT '{}'::jsonb NOT NULL,
    content jsonb DEFAULT '{}'::jsonb NOT NULL,
    revision integer DEFAULT 0 NOT NULL,
    postponed_until timestamp with time zone,
    skip_reason text DEFAULT ''::text NOT NULL,
    stranded boolean DEFAULT false NOT NULL,
    replaces bigint DEFAULT 0 NOT NULL,
    replaced boolean DEFAULT false NOT NULL,
    CONSTRAINT jobs_state CHECK ((state = ANY (ARRAY['pending'::text, 'queued'::text, 'running'::text, 'upgraded'::text, 'current'::text, 'failed'::text, 'timed_out'::text, 'blocked'::text, 'skipped'::text, 'removed'::text, 'cancelled'::text]))),
    CONSTRAINT jobs_verdict CHECK ((verdict = ANY (ARRAY['upgraded'::text, 'current'::text, 'failed'::text, 'timed_out'::text, 'blocked'::text, 'skipped'::text, 'removed'::text, 'cancelled'::text])))
)
WITH (fillfactor='70');
CREATE FUNCTION refit.reverted_jobs(bigint) RETURNS SETOF refit.jobs
    LANGUAGE sql STABLE
    AS $_$
    with recursive retried as (
        select id, retry_of from refit.runs where id = $1
        union all
        select r.id, r.retry_of from refit.runs r join retried on r.id = retried.retry_of
    )
    select j.*
    from refit.reversions v
    join refit.jobs j on j.id = v.job_id
    join refit.clusters c on c.cluster = j.cluster
    where j.run_id in (select id from retried) and j.id = refit.last_job_on(j.cluster)
$_$;
CREATE FUNCTION refit.revise_calendar() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    if coalesce(new.kind, old.kind) in ('Window', 'Freeze', 'Rule') then
        update refit.installation set calendar = default;
        update refit.jobs set asleep_until = null where state = 'pending' and asleep_until is not null;
    end if;
    if coalesce(new.kind, old.kind) = 'Rule' then
        update refit.runs set approval_asked_at = null where finished_at is null and not asked and approval_asked_at is not null;
    end if;
    return null;
end $$;
CREATE FUNCTION refit.skip_used_event_ids() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    ids regclass;
    age bigint;
begin
    if current_setting('transaction_read_only') = 'on' then
        return;
    end if;
    perform from refit.installation where ids_safe_for is distinct from refit.incarnation() for update;
    if not found then
        return;
    end if;
    ids := pg_get_serial_sequence('refit.events', 'id');
    age := 1000 * extract(epoch from now() - (select min(applied_at) from refit.migrations));
    -- The margin keeps the sequence from going back past an id that is being given out now.
    if nextval(ids) < age then
        perform setval(ids, age + 1000);
    end if;
    update refit.installation set ids_safe_for = refit.incarnation();
end $$;
CREATE FUNCTION refit.under_live_lease(state text, worker text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
    return state = 'running' and exists (select from refit.workers where id = worker and expires_at > now());
end $$;
CREATE TABLE refit.approval_withdrawals (
    approval_id bigint NOT NULL,
    at timestamp with time zone DEFAULT refit.now() NOT NULL
);
CREATE TABLE refit.runs (
    id bigint NOT NULL,
    rollout text NOT NULL,
    number integer NOT NULL,
    key text DEFAULT "left"(md5((gen_random_uuid())::text), 12) NOT NULL,
    spec jsonb NOT NULL,
    catalog jsonb,
    ready_timeout interval NOT NULL,
    retry_of bigint,
    requested_by text NOT NULL,
    state text DEFAULT 'planning'::text NOT NULL,
    outcome text,
    withdraw boolean DEFAULT false NOT NULL,
    reason text DEFAULT ''::text NOT NULL,
    stages jsonb DEFAULT '[]'::jsonb NOT NULL,
    plan_digest text,
    opened integer DEFAULT '-1'::integer NOT NULL,
    asked boolean DEFAULT false NOT NULL,
    soak jsonb,
    started_at timestamp with time zone DEFAULT refit.now() NOT NULL,
    released_at timestamp with time zone,
    resumed_at timestamp with time zone,
    finished_at timestamp with time zone,
    reason_code text DEFAULT ''::text NOT NULL,
    scheduling_error text DEFAULT ''::text NOT NULL,
    authors jsonb DEFAULT '[]'::jsonb NOT NULL,
    scope jsonb,
    revision integer DEFAULT 0 NOT NULL,
    lapsed_below integer DEFAULT 0 NOT NULL,
    released_digest text DEFAULT ''::text NOT NULL,
    content jsonb DEFAULT '{}'::jsonb NOT NULL,
    approval_stage text DEFAULT ''::text NOT NULL,
    approval_asked_at timestamp with time zone,
    soaks_cut jsonb DEFAULT '{}'::jsonb NOT NULL,
    steered integer DEFAULT 0 NOT NULL,
    settings jsonb GENERATED ALWAYS AS ((((spec - 'clusters'::text) - 'selectors'::text) - 'stages'::text)) STORED,
    spec_digest text GENERATED ALWAYS AS (md5((spec)::text)) STORED,
    final_counts jsonb,
    CONSTRAINT runs_outcome CHECK ((outcome = ANY (ARRAY['succeeded'::text, 'partial'::text, 'failed'::text, 'aborted'::text]))),
    CONSTRAINT runs_state CHECK ((state = ANY (ARRAY['planning'::text, 'running'::text, 'stopping'::text, 'cleaning'::text, 'succeeded'::text, 'partial'::text, 'failed'::text, 'aborted'::text])))
);
CREATE TABLE refit.stage_approvals (
    run_id bigint NOT NULL,
    stage text NOT NULL,
    actor text NOT NULL,
    at timestamp with time zone DEFAULT refit.now() NOT NULL,
    id bigint NOT NULL,
    subject text DEFAULT ''::text NOT NULL,
    groups text[] DEFAULT '{}'::text[] NOT NULL,
    scope jsonb,
    whole_run boolean DEFAULT false NOT NULL,
    by_author boolean DEFAULT false NOT NULL,
    revision integer DEFAULT 0 NOT NULL,
    plan_digest text,
    reason text DEFAULT ''::text NOT NULL,
    expires_at timestamp with time zone
);
CREATE VIEW refit.approvals AS
 SELECT r.rollout,
    r.number AS run,
    NULLIF(a.stage, ''::text) AS stage,
    COALESCE(a.plan_digest, r.plan_digest) AS plan_digest,
    a.actor,
    a.at,
    a.id AS approval_id,
    refit.is_verified(a.actor) AS actor_verified,
    a.groups,
    NULLIF(a.reason, ''::text) AS reason,
    a.whole_run,
    a.by_author,
    a.expires_at,
    (a.revision < r.lapsed_below) AS lapsed,
    w.at AS taken_back_at
   FROM ((refit.stage_approvals a
     JOIN refit.runs r ON ((r.id = a.run_id)))
     LEFT JOIN refit.approval_withdrawals w ON ((w.approval_id = a.id)));
CREATE TABLE refit.check_baselines (
    job_id bigint NOT NULL,
    workloads text[] NOT NULL
);
CREATE TABLE refit.check_results (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    phase text NOT NULL,
    evaluation integer NOT NULL,
    from_version text NOT NULL,
    to_version text NOT NULL,
    check_name text NOT NULL,
    result text NOT NULL,
    object text NOT NULL,
    message text NOT NULL,
    advice text NOT NULL,
    blocks boolean NOT NULL,
    at timestamp with time zone DEFAULT refit.now() NOT NULL,
    CONSTRAINT check_results_result_check CHECK ((result = ANY (ARRAY['pass'::text, 'warn'::text, 'fail'::text, 'unknown'::text])))
);
CREATE TABLE refit.check_states (
    job_id bigint NOT NULL,
    phase text NOT NULL,
    checks text[] DEFAULT '{}'::text[] NOT NULL,
    hop text DEFAULT ''::text NOT NULL,
    steps_done integer DEFAULT 0 NOT NULL,
    obstacle text DEFAULT ''::text NOT NULL,
    since timestamp with time zone,
    checked_at timestamp with time zone,
    digest text DEFAULT ''::text NOT NULL,
    evaluation integer DEFAULT 0 NOT NULL,
    revision text DEFAULT ''::text NOT NULL,
    due_at timestamp with time zone,
    worker_id text,
    CONSTRAINT check_states_phase_check CHECK ((phase = ANY (ARRAY['ahead'::text, 'before'::text, 'after'::text, 'soak'::text])))
);
CREATE VIEW refit.check_history AS
 SELECT c.id,
    c.job_id,
    r.rollout,
    r.number AS run,
    j.cluster,
    j.name AS cluster_name,
        CASE
            WHEN (c.phase = 'ahead'::text) THEN 'before'::text
            ELSE c.phase
        END AS phase,
    (c.phase = 'ahead'::text) AS ahead,
    NULLIF(c.from_version, ''::text) AS from_version,
    NULLIF(c.to_version, ''::text) AS to_version,
    c.check_name AS "check",
    c.check_name,
    c.result,
    NULLIF(c.object, ''::text) AS object,
    c.message,
    c.advice,
    c.blocks,
    c.at,
    (c.evaluation = s.evaluation) AS latest
   FROM (((refit.check_results c
     JOIN refit.check_states s USING (job_id, phase))
     JOIN refit.jobs j ON ((j.id = c.job_id)))
     JOIN refit.runs r ON ((r.id = j.run_id)));
ALTER TABLE refit.check_results ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.check_results_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE refit.clusters (
    cluster text NOT NULL,
    source text NOT NULL,
    version text NOT NULL,
    unhealthy text NOT NULL,
    since timestamp with time zone DEFAULT refit.now() NOT NULL,
    labels jsonb NOT NULL,
    moving text DEFAULT ''::text NOT NULL,
    mixed text DEFAULT ''::text NOT NULL
);
CREATE TABLE refit.sources (
    name text NOT NULL,
    spec jsonb NOT NULL,
    implicit boolean NOT NULL,
    revision uuid DEFAULT gen_random_uuid() NOT NULL,
    hub_uid text,
    observed_at timestamp with time zone,
    observed_by bigint,
    watched_since timestamp with time zone,
    heard_at timestamp with time zone,
    verified_at timestamp with time zone,
    job_labels_current boolean DEFAULT false NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL
);
CREATE VIEW refit.cluster_states AS
 SELECT c.source,
    c.cluster,
    NULLIF(c.version, ''::text) AS version,
    (c.unhealthy = ''::text) AS healthy,
    c.labels,
    ( SELECT jobs.state
           FROM refit.jobs
          WHERE (jobs.cluster = c.cluster)
          ORDER BY (jobs.state = ANY (ARRAY['queued'::text, 'running'::text])) DESC, jobs.finished_at DESC NULLS LAST, jobs.id DESC
         LIMIT 1) AS last_job_state,
    s.observed_at,
    c.unhealthy AS reason,
    NULLIF(c.moving, ''::text) AS moving,
    NULLIF(c.mixed, ''::text) AS mixed
   FROM (refit.clusters c
     JOIN refit.sources s ON ((s.name = c.source)));
CREATE TABLE refit.ledger (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    source text NOT NULL,
    hub_uid text NOT NULL,
    api_version text NOT NULL,
    kind text NOT NULL,
    resource text NOT NULL,
    namespace text NOT NULL,
    name text NOT NULL,
    uid text,
    kept boolean NOT NULL,
    fault text DEFAULT ''::text NOT NULL,
    created_at timestamp with time zone DEFAULT refit.now() NOT NULL,
    deleted_at timestamp with time zone
);
CREATE VIEW refit.copied_resources AS
 SELECT r.rollout,
    r.number AS run,
    l.source,
    l.api_version,
    l.kind,
    l.namespace,
    l.name,
    l.uid,
    l.created_at,
    l.deleted_at,
    l.kept,
    l.fault AS reason
   FROM (refit.ledger l
     JOIN refit.runs r ON ((r.id = l.run_id)));
CREATE TABLE refit.document_sets (
    kind text NOT NULL,
    name text NOT NULL,
    set_name text NOT NULL
);
CREATE TABLE refit.documents (
    kind text NOT NULL,
    name text NOT NULL,
    spec jsonb NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL
);
CREATE TABLE refit.events (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT refit.now() NOT NULL,
    type text NOT NULL,
    rollout text,
    run integer,
    cluster text,
    actor text DEFAULT NULLIF(current_setting('refit.actor'::text, true), ''::text),
    detail jsonb DEFAULT '{}'::jsonb NOT NULL
);
CREATE VIEW refit.event_log AS
 SELECT events.id,
    events.at,
    events.type,
    events.rollout,
    events.run,
    events.cluster,
    events.actor,
    events.detail,
    refit.is_verified(events.actor) AS actor_verified,
    (events.detail ->> 'actor_reason'::text) AS actor_reason
   FROM refit.events;
ALTER TABLE refit.events ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE refit.forecasts (
    run_id bigint NOT NULL,
    made_at timestamp with time zone NOT NULL,
    last_event bigint NOT NULL,
    run_ends timestamp with time zone,
    jobs bigint[] NOT NULL,
    starts timestamp with time zone[] NOT NULL,
    ends timestamp with time zone[] NOT NULL
);
CREATE TABLE refit.installation (
    only_row boolean DEFAULT true NOT NULL,
    id text DEFAULT "left"((gen_random_uuid())::text, 8) NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    calendar uuid DEFAULT gen_random_uuid() NOT NULL,
    role_labels text[] DEFAULT '{}'::text[] NOT NULL,
    ids_safe_for text,
    CONSTRAINT installation_only_row_check CHECK (only_row)
);
CREATE TABLE refit.settlements (
    job_id bigint NOT NULL,
    version text NOT NULL,
    at timestamp with time zone DEFAULT refit.now() NOT NULL
);
CREATE VIEW refit.job_history AS
 SELECT j.id AS job_id,
    r.rollout,
    r.number AS run,
    j.stage_name AS stage,
    j.batch,
    j.source,
    j.cluster,
    j.name AS cluster_name,
    j.cluster_uid,
    j.state,
    j.reason,
    NULLIF(j.from_version, ''::text) AS from_version,
    NULLIF(j.to_version, ''::text) AS to_version,
    j.fence AS attempts,
    r.requested_by,
    (r.spec ->> 'changeRef'::text) AS change_ref,
    j.queued_at,
    j.started_at,
    j.finished_at,
    s.at AS settled_at,
    NULLIF(s.version, ''::text) AS settled_version,
    NULLIF(j.reason_code, ''::text) AS reason_code,
    refit.is_verified(r.requested_by) AS requester_verified,
    j.postponed_until,
    j.replaced
   FROM ((refit.jobs j
     JOIN refit.runs r ON ((r.id = j.run_id)))
     LEFT JOIN refit.settlements s ON ((s.job_id = j.id)));
ALTER TABLE refit.jobs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE refit.ledger ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.ledger_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE refit.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE refit.moving (
    cluster text NOT NULL,
    source text NOT NULL,
    job_id bigint NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE refit.notifiable (
    notifier text NOT NULL,
    event_id bigint NOT NULL
);
CREATE TABLE refit.notifications (
    id bigint NOT NULL,
    notifier text NOT NULL,
    message jsonb NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    not_before timestamp with time zone DEFAULT now() NOT NULL,
    fault text DEFAULT ''::text NOT NULL
);
ALTER TABLE refit.notifications ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.notifications_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE refit.notified (
    notifier text NOT NULL,
    rollout text NOT NULL,
    run integer NOT NULL,
    subject text NOT NULL,
    at timestamp with time zone DEFAULT refit.now() NOT NULL
);
CREATE TABLE refit.outbox (
    id bigint NOT NULL,
    kind text NOT NULL,
    source text NOT NULL,
    ref bigint NOT NULL
);
ALTER TABLE refit.outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE refit.output_chunks (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    step text NOT NULL,
    attempt integer NOT NULL,
    first_byte bigint NOT NULL,
    next_byte bigint NOT NULL,
    text text NOT NULL,
    at timestamp with time zone DEFAULT refit.now() NOT NULL
);
ALTER TABLE refit.output_chunks ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.output_chunks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE VIEW refit.program_output AS
 SELECT o.id,
    o.job_id,
    r.rollout,
    r.number AS run,
    j.cluster,
    o.step,
    o.attempt,
    o.at,
    o.first_byte,
    o.next_byte,
    o.text
   FROM ((refit.output_chunks o
     JOIN refit.jobs j ON ((j.id = o.job_id)))
     JOIN refit.runs r ON ((r.id = j.run_id)));
CREATE TABLE refit.receipts (
    id bigint NOT NULL,
    request text NOT NULL,
    ticket text NOT NULL,
    rejected text NOT NULL,
    at timestamp with time zone DEFAULT refit.now() NOT NULL
);
ALTER TABLE refit.receipts ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.receipts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE refit.receivers (
    notifier text NOT NULL,
    not_before timestamp with time zone DEFAULT now() NOT NULL,
    failures integer DEFAULT 0 NOT NULL
);
CREATE TABLE refit.records (
    source text NOT NULL,
    name text NOT NULL,
    labels jsonb NOT NULL,
    annotations jsonb NOT NULL
);
CREATE TABLE refit.relapses (
    run_id bigint NOT NULL,
    stage integer NOT NULL,
    job_id bigint NOT NULL,
    reason text DEFAULT ''::text NOT NULL
);
CREATE TABLE refit.replies (
    actor text NOT NULL,
    key text NOT NULL,
    request_hash text NOT NULL,
    status integer,
    body bytea,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE refit.requests (
    id text NOT NULL,
    body jsonb NOT NULL
);
CREATE TABLE refit.reversions (
    job_id bigint NOT NULL,
    reason text NOT NULL,
    at timestamp with time zone DEFAULT refit.now() NOT NULL
);
CREATE TABLE refit.rollouts (
    name text NOT NULL,
    spec jsonb NOT NULL,
    next_tick timestamp with time zone,
    paused boolean DEFAULT false NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    authors jsonb DEFAULT '[]'::jsonb NOT NULL,
    scope jsonb
);
CREATE VIEW refit.run_history AS
 SELECT r.rollout,
    r.number AS run,
    r.state,
    r.reason,
    r.spec,
    r.plan_digest,
    r.requested_by,
    (r.spec ->> 'changeRef'::text) AS change_ref,
    r.started_at,
    r.finished_at,
    counts.total,
    counts.pending,
    counts.queued,
    counts.running,
    counts.upgraded,
    counts.current,
    counts.failed,
    counts.timed_out,
    counts.blocked,
    counts.skipped,
    counts.removed,
    counts.cancelled,
    NULLIF(r.reason_code, ''::text) AS reason_code,
    refit.is_verified(r.requested_by) AS requester_verified
   FROM (refit.runs r
     CROSS JOIN LATERAL ( SELECT count(*) AS total,
            count(*) FILTER (WHERE (jobs.state = 'pending'::text)) AS pending,
            count(*) FILTER (WHERE (jobs.state = 'queued'::text)) AS queued,
            count(*) FILTER (WHERE (jobs.state = 'running'::text)) AS running,
            count(*) FILTER (WHERE (jobs.state = 'upgraded'::text)) AS upgraded,
            count(*) FILTER (WHERE (jobs.state = 'current'::text)) AS current,
            count(*) FILTER (WHERE (jobs.state = 'failed'::text)) AS failed,
            count(*) FILTER (WHERE (jobs.state = 'timed_out'::text)) AS timed_out,
            count(*) FILTER (WHERE (jobs.state = 'blocked'::text)) AS blocked,
            count(*) FILTER (WHERE (jobs.state = 'skipped'::text)) AS skipped,
            count(*) FILTER (WHERE (jobs.state = 'removed'::text)) AS removed,
            count(*) FILTER (WHERE (jobs.state = 'cancelled'::text)) AS cancelled
           FROM refit.jobs
          WHERE ((jobs.run_id = r.id) AND (NOT jobs.replaced))) counts);
ALTER TABLE refit.runs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE refit.sessions (
    secret_hash text NOT NULL,
    identity jsonb NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
ALTER TABLE refit.stage_approvals ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.stage_approvals_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE VIEW refit.standing_approvals AS
 SELECT a.run_id,
    a.id,
    jsonb_build_object('ID', a.id, 'actor', a.actor, 'subject', a.subject, 'Stage', a.stage, 'WholeRun', a.whole_run, 'Groups', a.groups, 'Scope', a.scope, 'ByAuthor', a.by_author, 'Revision', a.revision, 'At', a.at, 'Expires', a.expires_at) AS approval
   FROM refit.stage_approvals a
  WHERE ((a.revision >= ( SELECT runs.lapsed_below
           FROM refit.runs
          WHERE (runs.id = a.run_id))) AND (NOT (EXISTS ( SELECT
           FROM refit.approval_withdrawals
          WHERE (approval_withdrawals.approval_id = a.id)))));
CREATE TABLE refit.steps (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    source text NOT NULL,
    name text NOT NULL,
    kind text NOT NULL,
    deadline timestamp with time zone NOT NULL,
    written boolean DEFAULT false NOT NULL,
    outcome text,
    detail text DEFAULT ''::text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone,
    window_name text,
    window_opened timestamp with time zone,
    window_closes timestamp with time zone,
    override_reason text,
    rules jsonb,
    approvals jsonb,
    CONSTRAINT steps_outcome CHECK ((outcome = ANY (ARRAY['done'::text, 'withdrawn'::text, 'upgraded'::text, 'current'::text, 'failed'::text, 'timed_out'::text, 'blocked'::text, 'skipped'::text, 'removed'::text, 'cancelled'::text])))
);
CREATE VIEW refit.step_history AS
 SELECT s.job_id,
    j.cluster,
    s.name AS step,
    s.outcome,
    s.started_at,
    s.finished_at,
    s.window_name,
    s.window_opened,
    s.window_closes,
    s.override_reason,
    r.rollout,
    r.number AS run,
    s.deadline,
    s.detail,
    ARRAY( SELECT jsonb_array_elements_text(s.rules) AS jsonb_array_elements_text) AS rules,
    ARRAY( SELECT (jsonb_array_elements_text(s.approvals))::bigint AS jsonb_array_elements_text) AS approval_ids
   FROM ((refit.steps s
     JOIN refit.jobs j ON ((j.id = s.job_id)))
     JOIN refit.runs r ON ((r.id = j.run_id)));
ALTER TABLE refit.steps ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.steps_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE refit.tasks (
    id bigint NOT NULL,
    kind text NOT NULL,
    source text NOT NULL,
    run_id bigint,
    state text DEFAULT 'queued'::text NOT NULL,
    fault text DEFAULT ''::text NOT NULL,
    worker_id text,
    fence integer DEFAULT 0 NOT NULL,
    claim text,
    waiting_since timestamp with time zone,
    dispatched_at timestamp with time zone,
    dispatches integer DEFAULT 0 NOT NULL,
    clusters text[],
    CONSTRAINT tasks_kind CHECK ((kind = ANY (ARRAY['survey'::text, 'cleanup'::text, 'inventory'::text]))),
    CONSTRAINT tasks_state CHECK ((state = ANY (ARRAY['queued'::text, 'running'::text, 'done'::text])))
);
ALTER TABLE refit.tasks ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.tasks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE refit.unannounced (
    event_id bigint NOT NULL
);
CREATE TABLE refit.versions (
    id bigint NOT NULL,
    cluster text NOT NULL,
    version text NOT NULL,
    first_seen timestamp with time zone DEFAULT refit.now() NOT NULL
);
CREATE VIEW refit.version_history AS
 SELECT versions.cluster,
    versions.version,
    versions.first_seen
   FROM refit.versions;
ALTER TABLE refit.versions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME refit.versions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE refit.workers (
    id text NOT NULL,
    source text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    rollouts text[],
    reaches_hub boolean
);
INSERT INTO refit.clusters VALUES ('hub/b', 'hub', '1.32.9', '', '2027-01-04 00:30:00+00', '{"env": "prod"}', '', '');
INSERT INTO refit.clusters VALUES ('hub/d', 'hub', '1.32.9', '', '2027-01-04 00:30:00+00', '{"env": "prod"}', '', '');
INSERT INTO refit.clusters VALUES ('hub/c', 'hub', '1.32.9', '', '2027-01-04 00:30:00+00', '{"env": "prod"}', '', '');
INSERT INTO refit.clusters VALUES ('hub/a', 'hub', '1.33.4', '', '2027-01-04 00:30:00+00', '{"env": "lab"}', '', '');
INSERT INTO refit.documents VALUES ('Catalog', 'stable', '{"versions": [{"version": "1.32.9"}, {"version": "1.33.4"}, {"version": "1.33.5"}]}', '{}');
INSERT INTO refit.documents VALUES ('Window', 'nightly', '{"cron": "0 1 * * *", "duration": "4h", "finishBy": true, "timeZone": "UTC"}', '{}');
INSERT INTO refit.documents VALUES ('Freeze', 'peak', '{"from": "2027-02-01", "allow": {"changes": ["patch"]}, "until": "2027-02-03", "reason": "sales", "selector": "env=prod", "timeZone": "UTC"}', '{}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (1, '2027-01-04 00:30:00+00', 'source.applied', NULL, NULL, NULL, 'refit/tester', '{"name": "hub", "spec": {"driver": "capi"}}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (2, '2027-01-04 00:30:00+00', 'catalog.applied', NULL, NULL, NULL, 'refit/tester', '{"name": "stable", "spec": {"versions": [{"version": "1.32.9"}, {"version": "1.33.4"}, {"version": "1.33.5"}]}}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (3, '2027-01-04 00:30:00+00', 'window.applied', NULL, NULL, NULL, 'refit/tester', '{"name": "nightly", "spec": {"cron": "0 1 * * *", "duration": "4h", "finishBy": true, "timeZone": "UTC"}}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (4, '2027-01-04 00:30:00+00', 'freeze.applied', NULL, NULL, NULL, 'refit/tester', '{"name": "peak", "spec": {"from": "2027-02-01", "allow": {"changes": ["patch"]}, "until": "2027-02-03", "reason": "sales", "selector": "env=prod", "timeZone": "UTC"}}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (5, '2027-01-04 00:30:00+00', 'rollout.applied', 'weekly', NULL, NULL, 'refit/tester', '{"spec": {"all": true, "paused": false, "target": {"version": "1.33.5"}, "actions": {"deleteObjects": true}, "sources": ["hub"], "schedule": {"cron": "0 0 11 1 *", "timeZone": "UTC"}, "strategy": {"mode": "Batch", "maxFailures": 0, "stepTimeout": "2h", "readyTimeout": "10m", "maxConcurrency": 4}}}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (6, '2027-01-04 00:30:00+00', 'rollout.applied', 'minor', NULL, NULL, 'refit/tester', '{"spec": {"all": true, "paused": false, "stages": [{"name": "lab", "selector": "env=lab", "approveBefore": true}], "target": {"version": "1.33.4"}, "actions": {"after": {"addLabels": {"done": "yes"}}, "deleteObjects": true}, "sources": ["hub"], "strategy": {"mode": "Batch", "spread": [{"max": 2, "label": "env"}], "maxFailures": 0, "stepTimeout": "2h", "readyTimeout": "10m", "maxConcurrency": 2}, "changeRef": "CHG-4711"}}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (7, '2027-01-04 00:30:00+00', 'run.planning', 'minor', 1, NULL, 'refit/tester', '{}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (8, '2027-01-04 00:30:00+00', 'run.running', 'minor', 1, NULL, NULL, '{}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (9, '2027-01-04 00:30:00+00', 'stage.awaiting_approval', 'minor', 1, NULL, NULL, '{"stage": "lab", "plan_digest": "sha256:7b5f3bc6c125dd2e1179f4defe35e4dbe9ebb244f8f7fd30394df040319491ac"}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (10, '2027-01-04 00:30:00+00', 'stage.approved', 'minor', 1, NULL, 'refit/tester', '{"stage": "lab", "approval_id": 1, "plan_digest": "sha256:7b5f3bc6c125dd2e1179f4defe35e4dbe9ebb244f8f7fd30394df040319491ac"}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (11, '2027-01-04 00:30:00+00', 'rollout.applied', 'chg-1', NULL, NULL, 'ci', '{"spec": {"paused": false, "target": {"version": "1.33.4"}, "actions": {"deleteObjects": true}, "sources": ["hub"], "clusters": ["nowhere"], "strategy": {"mode": "Batch", "maxFailures": 0, "stepTimeout": "2h", "readyTimeout": "10m", "maxConcurrency": 1}}}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (12, '2027-01-04 00:30:00+00', 'run.planning', 'chg-1', 1, NULL, 'ci', '{}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (13, '2027-01-04 00:30:00+00', 'stage.opened', 'minor', 1, NULL, NULL, '{"stage": "lab", "plan_digest": "sha256:7b5f3bc6c125dd2e1179f4defe35e4dbe9ebb244f8f7fd30394df040319491ac"}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (14, '2027-01-04 00:30:00+00', 'run.stopping', 'chg-1', 1, NULL, NULL, '{"reason": "cluster \"nowhere\" is not in any of the rollout''s sources", "reason_code": "invalid_selection"}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (15, '2027-01-04 00:30:00+00', 'run.cleaning', 'chg-1', 1, NULL, NULL, '{"reason": "cluster \"nowhere\" is not in any of the rollout''s sources", "reason_code": "invalid_selection"}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (16, '2027-01-04 00:30:00+00', 'run.failed', 'chg-1', 1, NULL, NULL, '{"reason": "cluster \"nowhere\" is not in any of the rollout''s sources", "reason_code": "invalid_selection"}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (17, '2027-01-04 01:00:00+00', 'job.queued', 'minor', 1, 'hub/a', NULL, '{"batch": 1, "stage": "lab", "job_id": 1}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (18, '2027-01-04 01:00:00+00', 'job.running', 'minor', 1, 'hub/a', NULL, '{"batch": 1, "stage": "lab", "job_id": 1}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (19, '2027-01-04 02:00:00+00', 'job.upgraded', 'minor', 1, 'hub/a', NULL, '{"batch": 1, "stage": "lab", "job_id": 1}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (20, '2027-01-04 02:00:00+00', 'stage.opened', 'minor', 1, NULL, NULL, '{"stage": "rest", "plan_digest": "sha256:7b5f3bc6c125dd2e1179f4defe35e4dbe9ebb244f8f7fd30394df040319491ac"}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (21, '2027-01-04 02:00:00+00', 'job.queued', 'minor', 1, 'hub/b', NULL, '{"batch": 2, "stage": "rest", "job_id": 2}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (22, '2027-01-04 02:00:00+00', 'job.queued', 'minor', 1, 'hub/c', NULL, '{"batch": 2, "stage": "rest", "job_id": 3}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (23, '2027-01-04 02:00:00+00', 'job.running', 'minor', 1, 'hub/c', NULL, '{"batch": 2, "stage": "rest", "job_id": 3}');
INSERT INTO refit.events OVERRIDING SYSTEM VALUE VALUES (24, '2027-01-04 02:00:00+00', 'job.running', 'minor', 1, 'hub/b', NULL, '{"batch": 2, "stage": "rest", "job_id": 2}');
INSERT INTO refit.installation VALUES (true, '2488753c', false, '2e3ba6bc-e195-49fe-b765-a89e9785c035', '{}', '1798614085.335620/16575');
INSERT INTO refit.jobs OVERRIDING SYSTEM VALUE VALUES (4, 1, 'hub', 'hub/d', '', 'd', 'hub/d', 'hub', '{"env": "prod"}', '{"hops": [{"from": "1.32.9", "version": "1.33.4"}], "version": "1.33.4"}', '["control plane", "workers"]', '1.32.9', '1.33.4', 1, 'rest', 4, true, 0, NULL, 'minor', 'control plane', NULL, '00:00:00', 'pending', NULL, '', NULL, NULL, false, false, false, NULL, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL, '', '{"workers": "workers", "control plane": "control plane"}', '{}', 0, NULL, '', false, 0, false);
INSERT INTO refit.jobs OVERRIDING SYSTEM VALUE VALUES (2, 1, 'hub', 'hub/b', '', 'b', 'hub/b', 'hub', '{"env": "prod"}', '{"hops": [{"from": "1.32.9", "version": "1.33.4"}], "version": "1.33.4"}', '["control plane", "workers"]', '1.32.9', '1.33.4', 1, 'rest', 2, true, 0, NULL, 'minor', 'control plane', NULL, '00:00:00', 'running', NULL, '', 2, NULL, true, true, true, 'UHVUHTANAUNHHKGUMT2XHPBKAP', 1, 'ZMNJK2QCETP6WMFHCECAKZM7AT', '2026-12-30 07:01:26.137704+00', '2026-12-30 07:01:26.137704+00', 0, '2027-01-04 02:00:00+00', '2027-01-04 02:00:00+00', NULL, '', '{"workers": "workers", "control plane": "control plane"}', '{}', 0, NULL, '', false, 0, false);
INSERT INTO refit.jobs OVERRIDING SYSTEM VALUE VALUES (1, 1, 'hub', 'hub/a', '', 'a', 'hub/a', 'hub', '{"env": "lab"}', '{"hops": [{"from": "1.32.9", "version": "1.33.4"}], "version": "1.33.4"}', '["control plane", "workers"]', '1.32.9', '1.33.4', 0, 'lab', 1, true, 0, NULL, 'minor', 'control plane', NULL, '00:00:00', 'upgraded', 'upgraded', '', 1, NULL, false, false, true, 'UHVUHTANAUNHHKGUMT2XHPBKAP', 1, 'VEG7UUHA7E62OG2LVGDZMWJZBR', '2026-12-30 07:01:26.022745+00', '2026-12-30 07:01:26.022745+00', 0, '2027-01-04 01:00:00+00', '2027-01-04 01:00:00+00', '2027-01-04 02:00:00+00', '', '{"workers": "workers", "control plane": "control plane"}', '{}', 0, NULL, '', false, 0, false);
INSERT INTO refit.jobs OVERRIDING SYSTEM VALUE VALUES (3, 1, 'hub', 'hub/c', '', 'c', 'hub/c', 'hub', '{"env": "prod"}', '{"hops": [{"from": "1.32.9", "version": "1.33.4"}], "version": "1.33.4"}', '["control plane", "workers"]', '1.32.9', '1.33.4', 1, 'rest', 3, true, 0, NULL, 'minor', 'control plane', NULL, '00:00:00', 'running', NULL, '', 2, NULL, true, true, true, 'UHVUHTANAUNHHKGUMT2XHPBKAP', 1, 'IUOXEI7UGH23VCGXPE6OKIEQEV', '2026-12-30 07:01:26.137704+00', '2026-12-30 07:01:26.137704+00', 0, '2027-01-04 02:00:00+00', '2027-01-04 02:00:00+00', NULL, '', '{"workers": "workers", "control plane": "control plane"}', '{}', 0, NULL, '', false, 0, false);
INSERT INTO refit.ledger OVERRIDING SYSTEM VALUE VALUES (1, 1, 'hub', 'hub', 'v1', 'ConfigMap', 'configmaps', 'fleet', 'refit-copy', 'c0ffee', false, '', '2027-01-04 02:00:00+00', NULL);
INSERT INTO refit.migrations VALUES (1, '2026-12-30 07:01:25.409998+00');
INSERT INTO refit.migrations VALUES (2, '2026-12-30 07:01:25.409998+00');
INSERT INTO refit.migrations VALUES (3, '2026-12-30 07:01:25.409998+00');
INSERT INTO refit.migrations VALUES (4, '2026-12-30 07:01:25.409998+00');
INSERT INTO refit.migrations VALUES (5, '2026-12-30 07:01:25.409998+00');
INSERT INTO refit.migrations VALUES (6, '2026-12-30 07:01:25.409998+00');
INSERT INTO refit.migrations VALUES (7, '2026-12-30 07:01:25.409998+00');
INSERT INTO refit.migrations VALUES (8, '2026-12-30 07:01:25.409998+00');
INSERT INTO refit.migrations VALUES (9, '2026-12-30 07:01:25.409998+00');
INSERT INTO refit.migrations VALUES (10, '2026-12-30 07:01:25.409998+00');
INSERT INTO refit.migrations VALUES (11, '2026-12-30 07:01:25.409998+00');
INSERT INTO refit.requests VALUES ('chg-1', '{"paused": false, "target": {"version": "1.33.4"}, "actions": {"deleteObjects": true}, "clusters": ["nowhere"], "strategy": {"mode": "Batch", "maxFailures": 0, "stepTimeout": "2h", "readyTimeout": "10m", "maxConcurrency": 1}}');
INSERT INTO refit.rollouts VALUES ('weekly', '{"all": true, "paused": false, "target": {"version": "1.33.5"}, "actions": {"deleteObjects": true}, "sources": ["hub"], "schedule": {"cron": "0 0 11 1 *", "timeZone": "UTC"}, "strategy": {"mode": "Batch", "maxFailures": 0, "stepTimeout": "2h", "readyTimeout": "10m", "maxConcurrency": 4}}', '2027-01-11 00:00:00+00', false, '{}', '[{"actor": "refit/tester", "subject": ""}]', NULL);
INSERT INTO refit.rollouts VALUES ('minor', '{"all": true, "paused": false, "stages": [{"name": "lab", "selector": "env=lab", "approveBefore": true}], "target": {"version": "1.33.4"}, "actions": {"after": {"addLabels": {"done": "yes"}}, "deleteObjects": true}, "sources": ["hub"], "strategy": {"mode": "Batch", "spread": [{"max": 2, "label": "env"}], "maxFailures": 0, "stepTimeout": "2h", "readyTimeout": "10m", "maxConcurrency": 2}, "changeRef": "CHG-4711"}', NULL, false, '{}', '[{"actor": "refit/tester", "subject": ""}]', NULL);
INSERT INTO refit.rollouts VALUES ('chg-1', '{"paused": false, "target": {"version": "1.33.4"}, "actions": {"deleteObjects": true}, "sources": ["hub"], "clusters": ["nowhere"], "strategy": {"mode": "Batch", "maxFailures": 0, "stepTimeout": "2h", "readyTimeout": "10m", "maxConcurrency": 1}}', NULL, false, '{}', '[{"actor": "ci", "subject": ""}]', NULL);
INSERT INTO refit.runs OVERRIDING SYSTEM VALUE VALUES (2, 'chg-1', 1, '29a753f46325', '{"paused": false, "target": {"version": "1.33.4"}, "actions": {"deleteObjects": true}, "sources": ["hub"], "clusters": ["nowhere"], "strategy": {"mode": "Batch", "maxFailures": 0, "stepTimeout": "2h", "readyTimeout": "10m", "maxConcurrency": 1}}', '{"kind": "Catalog", "spec": {"versions": [{"version": "1.32.9"}, {"version": "1.33.4"}, {"version": "1.33.5"}]}, "metadata": {"name": "stable"}, "apiVersion": "refit.dev/v1"}', '00:10:00', NULL, 'ci', 'failed', 'failed', false, 'cluster "nowhere" is not in any of the rollout''s sources', '[]', NULL, -1, false, NULL, '2027-01-04 00:30:00+00', NULL, NULL, '2027-01-04 00:30:00+00', 'invalid_selection', '', '[{"actor": "ci", "subject": ""}, {"actor": "ci", "subject": ""}]', NULL, 0, 0, '', '{}', '', NULL, '{}', 0, DEFAULT, DEFAULT, '{}');
INSERT INTO refit.runs OVERRIDING SYSTEM VALUE VALUES (1, 'minor', 1, '01c92aa8e762', '{"all": true, "paused": false, "stages": [{"name": "lab", "selector": "env=lab", "approveBefore": true}], "target": {"version": "1.33.4"}, "actions": {"after": {"addLabels": {"done": "yes"}}, "deleteObjects": true}, "sources": ["hub"], "strategy": {"mode": "Batch", "spread": [{"max": 2, "label": "env"}], "maxFailures": 0, "stepTimeout": "2h", "readyTimeout": "10m", "maxConcurrency": 2}, "changeRef": "CHG-4711"}', '{"kind": "Catalog", "spec": {"versions": [{"version": "1.32.9"}, {"version": "1.33.4"}, {"version": "1.33.5"}]}, "metadata": {"name": "stable"}, "apiVersion": "refit.dev/v1"}', '00:10:00', NULL, 'refit/tester', 'running', NULL, false, '', '[{"name": "lab", "drifted": 1, "clusters": 1}, {"name": "rest", "drifted": 3, "clusters": 3}]', 'sha256:7b5f3bc6c125dd2e1179f4defe35e4dbe9ebb244f8f7fd30394df040319491ac', 1, false, NULL, '2027-01-04 00:30:00+00', '2027-01-04 01:00:00+00', NULL, NULL, '', '', '[{"actor": "refit/tester", "subject": ""}, {"actor": "refit/tester", "subject": ""}]', NULL, 0, 0, 'sha256:fc4a9f08ee225e1447c66b5b164b6f7adfab48000a36acb28bb2e8fa9c2fc845', '{}', 'lab', NULL, '{}', 1, DEFAULT, DEFAULT, NULL);
INSERT INTO refit.sources VALUES ('hub', '{"driver": "capi"}', false, 'a65d9b48-eef4-42dc-b6ad-b9b9cd5a2534', 'hub', '2027-01-04 02:00:00+00', 1, '2027-01-04 00:30:00+00', '2026-12-30 07:01:26.160786+00', NULL, true, '{}');
INSERT INTO refit.stage_approvals OVERRIDING SYSTEM VALUE VALUES (1, 'lab', 'refit/tester', '2027-01-04 00:30:00+00', 1, '', '{refit,refit_operator,refit_reader}', NULL, false, true, 0, 'sha256:7b5f3bc6c125dd2e1179f4defe35e4dbe9ebb244f8f7fd30394df040319491ac', '', NULL);
INSERT INTO refit.steps OVERRIDING SYSTEM VALUE VALUES (1, 1, 'hub', 'control plane', 'control plane', '2027-01-04 03:00:00+00', true, 'done', '', '2027-01-04 01:00:00+00', '2027-01-04 01:30:00+00', 'nightly', '2027-01-04 01:00:00+00', '2027-01-04 05:00:00+00', NULL, NULL, NULL);
INSERT INTO refit.steps OVERRIDING SYSTEM VALUE VALUES (2, 1, 'hub', 'workers', 'workers', '2027-01-04 03:30:00+00', true, 'done', '', '2027-01-04 01:30:00+00', '2027-01-04 02:00:00+00', 'nightly', '2027-01-04 01:00:00+00', '2027-01-04 05:00:00+00', NULL, NULL, NULL);
INSERT INTO refit.steps OVERRIDING SYSTEM VALUE VALUES (4, 2, 'hub', 'control plane', 'control plane', '2027-01-04 04:00:00+00', false, NULL, '', '2027-01-04 02:00:00+00', NULL, 'nightly', '2027-01-04 01:00:00+00', '2027-01-04 05:00:00+00', NULL, NULL, NULL);
INSERT INTO refit.steps OVERRIDING SYSTEM VALUE VALUES (3, 3, 'hub', 'control plane', 'control plane', '2027-01-04 04:00:00+00', false, NULL, '', '2027-01-04 02:00:00+00', NULL, 'nightly', '2027-01-04 01:00:00+00', '2027-01-04 05:00:00+00', NULL, NULL, NULL);
INSERT INTO refit.tasks OVERRIDING SYSTEM VALUE VALUES (1, 'inventory', 'hub', NULL, 'running', '', 'UHVUHTANAUNHHKGUMT2XHPBKAP', 1, '2XIVSVBXMVFLZ63XYN57LYBSE3', '2026-12-30 07:01:25.680939+00', '2026-12-30 07:01:25.680939+00', 0, NULL);
INSERT INTO refit.tasks OVERRIDING SYSTEM VALUE VALUES (2, 'survey', 'hub', 1, 'done', '', 'UHVUHTANAUNHHKGUMT2XHPBKAP', 1, 'CPLSUNPE5NUHYV6PWVQBXDN2HQ', '2026-12-30 07:01:25.73585+00', '2026-12-30 07:01:25.73585+00', 0, NULL);
INSERT INTO refit.tasks OVERRIDING SYSTEM VALUE VALUES (3, 'survey', 'hub', 2, 'done', '', 'UHVUHTANAUNHHKGUMT2XHPBKAP', 1, 'M3NUFR2TREVRSUYSVFDFSYKOKC', '2026-12-30 07:01:25.899354+00', '2026-12-30 07:01:25.899354+00', 0, NULL);
INSERT INTO refit.unannounced VALUES (1);
INSERT INTO refit.unannounced VALUES (2);
INSERT INTO refit.unannounced VALUES (3);
INSERT INTO refit.unannounced VALUES (4);
INSERT INTO refit.unannounced VALUES (5);
INSERT INTO refit.unannounced VALUES (6);
INSERT INTO refit.unannounced VALUES (7);
INSERT INTO refit.unannounced VALUES (8);
INSERT INTO refit.unannounced VALUES (9);
INSERT INTO refit.unannounced VALUES (10);
INSERT INTO refit.unannounced VALUES (11);
INSERT INTO refit.unannounced VALUES (12);
INSERT INTO refit.unannounced VALUES (13);
INSERT INTO refit.unannounced VALUES (14);
INSERT INTO refit.unannounced VALUES (15);
INSERT INTO refit.unannounced VALUES (16);
INSERT INTO refit.unannounced VALUES (17);
INSERT INTO refit.unannounced VALUES (18);
INSERT INTO refit.unannounced VALUES (19);
INSERT INTO refit.unannounced VALUES (20);
INSERT INTO refit.unannounced VALUES (21);
INSERT INTO refit.unannounced VALUES (22);
INSERT INTO refit.unannounced VALUES (23);
INSERT INTO refit.unannounced VALUES (24);
INSERT INTO refit.versions OVERRIDING SYSTEM VALUE VALUES (1, 'hub/b', '1.32.9', '2027-01-04 00:30:00+00');
INSERT INTO refit.versions OVERRIDING SYSTEM VALUE VALUES (2, 'hub/d', '1.32.9', '2027-01-04 00:30:00+00');
INSERT INTO refit.versions OVERRIDING SYSTEM VALUE VALUES (3, 'hub/c', '1.32.9', '2027-01-04 00:30:00+00');
INSERT INTO refit.versions OVERRIDING SYSTEM VALUE VALUES (4, 'hub/a', '1.32.9', '2027-01-04 00:30:00+00');
INSERT INTO refit.versions OVERRIDING SYSTEM VALUE VALUES (5, 'hub/a', '1.33.4', '2027-01-04 02:00:00+00');
SELECT pg_catalog.setval('refit.check_results_id_seq', 1, false);
SELECT pg_catalog.setval('refit.events_id_seq', 24, true);
SELECT pg_catalog.setval('refit.jobs_id_seq', 4, true);
SELECT pg_catalog.setval('refit.ledger_id_seq', 1, true);
SELECT pg_catalog.setval('refit.notifications_id_seq', 1, false);
SELECT pg_catalog.setval('refit.outbox_id_seq', 6, true);
SELECT pg_catalog.setval('refit.output_chunks_id_seq', 1, false);
SELECT pg_catalog.setval('refit.receipts_id_seq', 1, false);
SELECT pg_catalog.setval('refit.runs_id_seq', 2, true);
SELECT pg_catalog.setval('refit.stage_approvals_id_seq', 1, true);
SELECT pg_catalog.setval('refit.steps_id_seq', 4, true);
SELECT pg_catalog.setval('refit.tasks_id_seq', 3, true);
SELECT pg_catalog.setval('refit.versions_id_seq', 5, true);
ALTER TABLE ONLY refit.approval_withdrawals
    ADD CONSTRAINT approval_withdrawals_pkey PRIMARY KEY (approval_id);
ALTER TABLE ONLY refit.check_baselines
    ADD CONSTRAINT check_baselines_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY refit.check_results
    ADD CONSTRAINT check_results_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.check_states
    ADD CONSTRAINT check_states_pkey PRIMARY KEY (job_id, phase);
ALTER TABLE ONLY refit.clusters
    ADD CONSTRAINT clusters_pkey PRIMARY KEY (cluster);
ALTER TABLE ONLY refit.document_sets
    ADD CONSTRAINT document_sets_pkey PRIMARY KEY (kind, name);
ALTER TABLE ONLY refit.documents
    ADD CONSTRAINT documents_pkey PRIMARY KEY (kind, name);
ALTER TABLE ONLY refit.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.forecasts
    ADD CONSTRAINT forecasts_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY refit.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY refit.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.jobs
    ADD CONSTRAINT jobs_run_id_cluster_replaces_key UNIQUE (run_id, cluster, replaces);
ALTER TABLE ONLY refit.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY refit.moving
    ADD CONSTRAINT moving_pkey PRIMARY KEY (cluster);
ALTER TABLE ONLY refit.notifiable
    ADD CONSTRAINT notifiable_pkey PRIMARY KEY (notifier, event_id);
ALTER TABLE ONLY refit.notifications
    ADD CONSTRAINT notifications_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.notified
    ADD CONSTRAINT notified_pkey PRIMARY KEY (notifier, rollout, run, subject);
ALTER TABLE ONLY refit.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.output_chunks
    ADD CONSTRAINT output_chunks_pkey PRIMARY KEY (job_id, step, attempt, first_byte);
ALTER TABLE ONLY refit.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.receivers
    ADD CONSTRAINT receivers_pkey PRIMARY KEY (notifier);
ALTER TABLE ONLY refit.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (source, name);
ALTER TABLE ONLY refit.relapses
    ADD CONSTRAINT relapses_pkey PRIMARY KEY (run_id, job_id);
ALTER TABLE ONLY refit.replies
    ADD CONSTRAINT replies_pkey PRIMARY KEY (actor, key);
ALTER TABLE ONLY refit.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.reversions
    ADD CONSTRAINT reversions_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY refit.rollouts
    ADD CONSTRAINT rollouts_pkey PRIMARY KEY (name);
ALTER TABLE ONLY refit.runs
    ADD CONSTRAINT runs_key_key UNIQUE (key);
ALTER TABLE ONLY refit.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.runs
    ADD CONSTRAINT runs_rollout_number_key UNIQUE (rollout, number);
ALTER TABLE ONLY refit.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (secret_hash);
ALTER TABLE ONLY refit.settlements
    ADD CONSTRAINT settlements_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY refit.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (name);
ALTER TABLE ONLY refit.stage_approvals
    ADD CONSTRAINT stage_approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.unannounced
    ADD CONSTRAINT unannounced_pkey PRIMARY KEY (event_id);
ALTER TABLE ONLY refit.versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY refit.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);
CREATE INDEX check_results_job ON refit.check_results USING btree (job_id, phase, evaluation);
CREATE INDEX check_states_stopping ON refit.check_states USING btree (job_id) WHERE ((phase = 'ahead'::text) AND (obstacle <> ''::text));
CREATE INDEX clusters_name ON refit.clusters USING btree ("substring"(cluster, '[^/]*$'::text));
CREATE INDEX clusters_source ON refit.clusters USING btree (source);
CREATE INDEX events_rollout ON refit.events USING btree (rollout, id);
CREATE INDEX jobs_asleep ON refit.jobs USING btree (run_id, stage, asleep_until) WHERE ((state = 'pending'::text) AND (asleep_until IS NOT NULL));
CREATE INDEX jobs_awake ON refit.jobs USING btree (run_id, stage, drifted, rank, "position") WHERE ((state = 'pending'::text) AND (asleep_until IS NULL));
CREATE INDEX jobs_batch ON refit.jobs USING btree (run_id, batch) WHERE (batch IS NOT NULL);
CREATE INDEX jobs_cluster ON refit.jobs USING btree (cluster);
CREATE INDEX jobs_counted ON refit.jobs USING btree (run_id, stage, state) WHERE (NOT replaced);
CREATE INDEX jobs_failed ON refit.jobs USING btree (run_id, stage) WHERE (verdict = ANY (ARRAY['failed'::text, 'timed_out'::text]));
CREATE INDEX jobs_missed ON refit.jobs USING btree (run_id, stage) WHERE (verdict <> ALL (ARRAY['upgraded'::text, 'current'::text]));
CREATE INDEX jobs_name ON refit.jobs USING btree (name);
CREATE UNIQUE INDEX jobs_one_lock ON refit.jobs USING btree (hub_uid, cluster_uid) WHERE locked;
CREATE INDEX jobs_postponed ON refit.jobs USING btree (run_id, stage) WHERE ((state = 'pending'::text) AND (postponed_until IS NOT NULL));
CREATE INDEX jobs_skipping ON refit.jobs USING btree (run_id) WHERE ((state = ANY (ARRAY['pending'::text, 'queued'::text])) AND (skip_reason <> ''::text));
CREATE INDEX jobs_under_way ON refit.jobs USING btree (run_id) WHERE (state = ANY (ARRAY['queued'::text, 'running'::text]));
CREATE INDEX jobs_waking ON refit.jobs USING btree (asleep_until) WHERE ((state = 'pending'::text) AND (asleep_until IS NOT NULL));
CREATE INDEX ledger_run ON refit.ledger USING btree (run_id);
CREATE UNIQUE INDEX ledger_standing ON refit.ledger USING btree (run_id, source, kind, namespace, name) WHERE (deleted_at IS NULL);
CREATE INDEX notifications_notifier ON refit.notifications USING btree (notifier, id);
CREATE INDEX receipts_request ON refit.receipts USING btree (request, id);
CREATE INDEX relapses_job ON refit.relapses USING btree (job_id);
CREATE INDEX replies_at ON refit.replies USING btree (at);
CREATE UNIQUE INDEX runs_one_live ON refit.runs USING btree (rollout) WHERE (finished_at IS NULL);
CREATE INDEX runs_retry_of ON refit.runs USING btree (retry_of) WHERE (retry_of IS NOT NULL);
CREATE INDEX stage_approvals_run ON refit.stage_approvals USING btree (run_id);
CREATE INDEX steps_job ON refit.steps USING btree (job_id);
CREATE UNIQUE INDEX steps_one_open ON refit.steps USING btree (job_id) WHERE (finished_at IS NULL);
CREATE INDEX tasks_open ON refit.tasks USING btree (source) WHERE (state <> 'done'::text);
CREATE INDEX tasks_run ON refit.tasks USING btree (run_id);
CREATE INDEX versions_cluster ON refit.versions USING btree (cluster, id);
CREATE TRIGGER announce AFTER INSERT ON refit.events FOR EACH ROW EXECUTE FUNCTION refit.queue_announcement();
CREATE TRIGGER dispatch BEFORE UPDATE ON refit.jobs FOR EACH ROW WHEN (((new.state = 'queued'::text) AND ((old.state <> 'queued'::text) OR (new.dispatches <> old.dispatches)))) EXECUTE FUNCTION refit.dispatch();
CREATE TRIGGER dispatch BEFORE UPDATE ON refit.tasks FOR EACH ROW WHEN (((new.state = 'queued'::text) AND ((old.state <> 'queued'::text) OR (new.dispatches <> old.dispatches)))) EXECUTE FUNCTION refit.dispatch();
CREATE TRIGGER dispatch_new BEFORE INSERT ON refit.tasks FOR EACH ROW EXECUTE FUNCTION refit.dispatch();
CREATE TRIGGER final BEFORE UPDATE ON refit.jobs FOR EACH ROW WHEN (
        CASE
            WHEN (old.finished_at IS NULL) THEN false
            ELSE (old.replaced OR (to_jsonb(new.*) <> (to_jsonb(old.*) || '{"replaced": true}'::jsonb)))
        END) EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER final BEFORE UPDATE ON refit.ledger FOR EACH ROW WHEN ((old.deleted_at IS NOT NULL)) EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER final BEFORE UPDATE ON refit.runs FOR EACH ROW WHEN ((old.finished_at IS NOT NULL)) EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER final BEFORE UPDATE ON refit.steps FOR EACH ROW WHEN ((old.finished_at IS NOT NULL)) EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER kept BEFORE DELETE OR UPDATE OR TRUNCATE ON refit.approval_withdrawals FOR EACH STATEMENT EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER kept BEFORE DELETE OR UPDATE OR TRUNCATE ON refit.check_results FOR EACH STATEMENT EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER kept BEFORE DELETE OR UPDATE OR TRUNCATE ON refit.events FOR EACH STATEMENT EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON refit.jobs FOR EACH STATEMENT EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON refit.ledger FOR EACH STATEMENT EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON refit.runs FOR EACH STATEMENT EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER kept BEFORE DELETE OR UPDATE OR TRUNCATE ON refit.settlements FOR EACH STATEMENT EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER kept BEFORE DELETE OR UPDATE OR TRUNCATE ON refit.stage_approvals FOR EACH STATEMENT EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON refit.steps FOR EACH STATEMENT EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER kept BEFORE DELETE OR UPDATE OR TRUNCATE ON refit.versions FOR EACH STATEMENT EXECUTE FUNCTION refit.refuse_rewrite();
CREATE TRIGGER log AFTER UPDATE ON refit.jobs FOR EACH ROW WHEN ((new.state <> old.state)) EXECUTE FUNCTION refit.log_job();
CREATE TRIGGER log AFTER UPDATE ON refit.runs FOR EACH ROW WHEN ((new.state <> old.state)) EXECUTE FUNCTION refit.log_run();
CREATE TRIGGER log_new AFTER INSERT ON refit.runs FOR EACH ROW EXECUTE FUNCTION refit.log_run();
CREATE TRIGGER reason BEFORE INSERT ON refit.events FOR EACH ROW WHEN ((current_setting('refit.reason'::text, true) <> ''::text)) EXECUTE FUNCTION refit.add_actor_reason();
CREATE TRIGGER revise AFTER INSERT OR DELETE OR UPDATE ON refit.documents FOR EACH ROW EXECUTE FUNCTION refit.revise_calendar();
CREATE TRIGGER transition BEFORE UPDATE OF state ON refit.jobs FOR EACH ROW WHEN (((new.state <> old.state) AND (NOT
        CASE old.state
            WHEN 'pending'::text THEN (new.state = ANY (ARRAY['queued'::text, 'blocked'::text, 'removed'::text, 'cancelled'::text]))
            WHEN 'queued'::text THEN (new.state = ANY (ARRAY['running'::text, 'cancelled'::text]))
            WHEN 'running'::text THEN true
            ELSE false
        END))) EXECUTE FUNCTION refit.refuse_transition();
CREATE TRIGGER transition BEFORE UPDATE OF state ON refit.runs FOR EACH ROW WHEN (((new.state <> old.state) AND (NOT
        CASE old.state
            WHEN 'planning'::text THEN (new.state = ANY (ARRAY['running'::text, 'stopping'::text]))
            WHEN 'running'::text THEN (new.state = ANY (ARRAY['stopping'::text, 'cleaning'::text]))
            WHEN 'stopping'::text THEN (new.state = 'cleaning'::text)
            WHEN 'cleaning'::text THEN (new.state = ANY (ARRAY['succeeded'::text, 'partial'::text, 'failed'::text, 'aborted'::text]))
            ELSE false
        END))) EXECUTE FUNCTION refit.refuse_transition();
ALTER TABLE ONLY refit.approval_withdrawals
    ADD CONSTRAINT approval_withdrawals_approval_id_fkey FOREIGN KEY (approval_id) REFERENCES refit.stage_approvals(id);
ALTER TABLE ONLY refit.check_baselines
    ADD CONSTRAINT check_baselines_job_id_fkey FOREIGN KEY (job_id) REFERENCES refit.jobs(id);
ALTER TABLE ONLY refit.check_results
    ADD CONSTRAINT check_results_job_id_fkey FOREIGN KEY (job_id) REFERENCES refit.jobs(id);
ALTER TABLE ONLY refit.check_states
    ADD CONSTRAINT check_states_job_id_fkey FOREIGN KEY (job_id) REFERENCES refit.jobs(id);
ALTER TABLE ONLY refit.jobs
    ADD CONSTRAINT jobs_run_id_fkey FOREIGN KEY (run_id) REFERENCES refit.runs(id);
ALTER TABLE ONLY refit.ledger
    ADD CONSTRAINT ledger_run_id_fkey FOREIGN KEY (run_id) REFERENCES refit.runs(id);
ALTER TABLE ONLY refit.moving
    ADD CONSTRAINT moving_job_id_fkey FOREIGN KEY (job_id) REFERENCES refit.jobs(id);
ALTER TABLE ONLY refit.output_chunks
    ADD CONSTRAINT output_chunks_job_id_fkey FOREIGN KEY (job_id) REFERENCES refit.jobs(id);
ALTER TABLE ONLY refit.records
    ADD CONSTRAINT records_source_fkey FOREIGN KEY (source) REFERENCES refit.sources(name) ON DELETE CASCADE;
ALTER TABLE ONLY refit.relapses
    ADD CONSTRAINT relapses_job_id_fkey FOREIGN KEY (job_id) REFERENCES refit.jobs(id);
ALTER TABLE ONLY refit.relapses
    ADD CONSTRAINT relapses_run_id_fkey FOREIGN KEY (run_id) REFERENCES refit.runs(id);
ALTER TABLE ONLY refit.reversions
    ADD CONSTRAINT reversions_job_id_fkey FOREIGN KEY (job_id) REFERENCES refit.jobs(id);
ALTER TABLE ONLY refit.runs
    ADD CONSTRAINT runs_retry_of_fkey FOREIGN KEY (retry_of) REFERENCES refit.runs(id);
ALTER TABLE ONLY refit.settlements
    ADD CONSTRAINT settlements_job_id_fkey FOREIGN KEY (job_id) REFERENCES refit.jobs(id);
ALTER TABLE ONLY refit.stage_approvals
    ADD CONSTRAINT stage_approvals_run_id_fkey FOREIGN KEY (run_id) REFERENCES refit.runs(id);
ALTER TABLE ONLY refit.steps
    ADD CONSTRAINT steps_job_id_fkey FOREIGN KEY (job_id) REFERENCES refit.jobs(id);
ALTER TABLE ONLY refit.tasks
    ADD CONSTRAINT tasks_run_id_fkey FOREIGN KEY (run_id) REFERENCES refit.runs(id);
