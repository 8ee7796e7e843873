-- The one clock for runs, steps and calendars. Leases use now() itself.
create function refit.now() returns timestamptz
language sql stable as 'select statement_timestamp()';

create table refit.installation (
    only_row boolean primary key default true check (only_row),
    id       text not null default left(gen_random_uuid()::text, 8),
    paused   boolean not null default false,
    calendar uuid not null default gen_random_uuid() -- new whenever a Window or a Freeze changes
);
insert into refit.installation default values;

create table refit.sources (
    name        text primary key,
    spec        jsonb not null,
    implicit    boolean not null, -- made from a kubeconfig context, not from a document
    revision    uuid not null default gen_random_uuid(), -- new whenever workers must connect anew
    hub_uid     text,
    observed_at timestamptz,
    observed_by bigint, -- the task whose reading of the clusters is the stored one
    -- Since when the inventory has had no gap, and its last sign of life by now().
    watched_since timestamptz,
    heard_at      timestamptz
);

create table refit.rollouts (
    name   text primary key,
    spec   jsonb not null,
    next_tick timestamptz,
    paused boolean not null default false -- the command's switch; the document's is in spec
);

-- The kinds of document that have no state of their own.
create table refit.documents (
    kind text not null,
    name text not null,
    spec jsonb not null,
    primary key (kind, name)
);

-- A worker's lease on one source. It has one for each that it serves.
create table refit.workers (
    id         text primary key,
    source     text not null,
    expires_at timestamptz not null
);

-- History refers to rollouts and sources by name alone, so that it outlives them.
create table refit.runs (
    id            bigint generated always as identity primary key,
    rollout       text not null,
    number        integer not null,
    -- Names the run on hubs. Unlike id, it is not reused after a restore.
    key           text not null unique default left(md5(gen_random_uuid()::text), 12),
    spec          jsonb not null,
    catalog       jsonb,
    ready_timeout interval not null,
    retry_of      bigint references refit.runs,
    requested_by  text not null,
    state         text not null default 'planning',
    outcome       text,
    withdraw      boolean not null default false,
    reason        text not null default '',
    stages        jsonb not null default '[]',
    plan_digest   text,
    opened        integer not null default -1,
    asked         boolean not null default false,
    soak          jsonb,
    started_at    timestamptz not null default refit.now(),
    released_at   timestamptz,
    resumed_at    timestamptz,
    finished_at   timestamptz,
    unique (rollout, number)
);
create unique index runs_one_live on refit.runs (rollout) where finished_at is null;

create table refit.jobs (
    id            bigint generated always as identity primary key,
    run_id        bigint not null references refit.runs,
    source        text not null,
    cluster       text not null,
    namespace     text not null,
    name          text not null,
    cluster_uid   text not null,
    hub_uid       text not null,
    labels        jsonb not null,
    goal          jsonb not null,
    planned_steps jsonb not null,
    from_version  text not null,
    to_version    text not null,

    stage         integer not null default 0,
    stage_name    text,
    position      integer not null default 0,
    drifted       boolean not null,
    rank          smallint not null, -- comes before position: -1 met a closed gate, 1 was not ready
    asleep_until  timestamptz,
    change        text not null,
    next_step     text not null,
    unready_at    timestamptz,
    unready_for   interval not null default '0',

    state         text not null default 'pending',
    -- The state that the job will end in. It is recorded before the last write
    -- to the hub, so that a takeover finishes the job and does not judge it again.
    verdict       text,
    reason        text not null,
    batch         integer,
    deadline      timestamptz,
    slot          boolean not null default false,
    locked        boolean not null default false,
    started       boolean not null default false,

    worker_id     text,
    fence         integer not null default 0,
    claim         text,
    waiting_since timestamptz,
    dispatched_at timestamptz,
    dispatches    integer not null default 0,

    queued_at     timestamptz,
    started_at    timestamptz,
    finished_at   timestamptz,
    unique (run_id, cluster)
) with (fillfactor = 70); -- room for the updates that change no index
create unique index jobs_one_lock on refit.jobs (hub_uid, cluster_uid) where locked;
create index jobs_awake on refit.jobs (run_id, stage, drifted, rank, position) where state = 'pending' and asleep_until is null;
create index jobs_asleep on refit.jobs (run_id, stage, asleep_until) where state = 'pending' and asleep_until is not null;
create index jobs_waking on refit.jobs (asleep_until) where state = 'pending' and asleep_until is not null;
create index jobs_under_way on refit.jobs (run_id) where state in ('queued', 'running');
create index jobs_failed on refit.jobs (run_id, stage) where verdict in ('failed', 'timed_out');
create index jobs_missed on refit.jobs (run_id, stage) where verdict not in ('upgraded', 'current');
create index jobs_batch on refit.jobs (run_id, batch) where batch is not null;
create index jobs_name on refit.jobs (name);
create index jobs_cluster on refit.jobs (cluster);

create table refit.steps (
    id          bigint generated always as identity primary key,
    job_id      bigint not null references refit.jobs,
    source      text not null,
    name        text not null,
    kind        text not null,
    deadline    timestamptz not null,
    written     boolean not null default false,
    outcome     text,
    detail      text not null default '',
    started_at  timestamptz not null,
    finished_at timestamptz,
    window_name     text,
    window_opened   timestamptz,
    window_closes   timestamptz,
    override_reason text
);
create index steps_job on refit.steps (job_id);
create unique index steps_one_open on refit.steps (job_id) where finished_at is null;

-- Surveys, cleanups and inventories. A job is its own task.
create table refit.tasks (
    id            bigint generated always as identity primary key,
    kind          text not null,
    source        text not null,
    run_id        bigint references refit.runs,
    state         text not null default 'queued',
    fault         text not null default '',
    worker_id     text,
    fence         integer not null default 0,
    claim         text,
    waiting_since timestamptz,
    dispatched_at timestamptz,
    dispatches    integer not null default 0
);
create index tasks_run on refit.tasks (run_id);
create index tasks_open on refit.tasks (source) where state <> 'done';

create table refit.outbox (
    id     bigint generated always as identity primary key,
    kind   text not null,
    source text not null,
    ref    bigint not null
);

create table refit.ledger (
    id          bigint generated always as identity primary key,
    run_id      bigint not null references refit.runs,
    source      text not null,
    hub_uid     text not null,
    api_version text not null,
    kind        text not null,
    resource    text not null,
    namespace   text not null,
    name        text not null,
    uid         text,
    kept        boolean not null, -- deleteObjects: false
    fault       text not null default '',
    created_at  timestamptz not null default refit.now(),
    deleted_at  timestamptz
);
create unique index ledger_standing on refit.ledger (run_id, source, kind, namespace, name) where deleted_at is null;

create table refit.clusters (
    cluster    text primary key,
    source     text not null,
    version    text not null,
    unhealthy  text not null,
    since      timestamptz not null default refit.now(), -- it has been healthy, or not
    labels     jsonb not null
);
create index clusters_source on refit.clusters (source);

create table refit.versions (
    id         bigint generated always as identity primary key,
    cluster    text not null,
    version    text not null,
    first_seen timestamptz not null default refit.now()
);
create index versions_cluster on refit.versions (cluster, id);

create table refit.events (
    id      bigint generated always as identity primary key,
    at      timestamptz not null default refit.now(),
    type    text not null,
    rollout text,
    run     integer,
    cluster text,
    actor   text default nullif(current_setting('refit.actor', true), ''),
    detail  jsonb not null default '{}'
);
create index events_rollout on refit.events (rollout, id);

create table refit.unannounced (event_id bigint primary key);

create table refit.stage_approvals (
    run_id bigint not null references refit.runs,
    stage  text not null,
    actor  text not null,
    at     timestamptz not null default refit.now(),
    primary key (run_id, stage, actor)
);

-- Clusters that got to the target, and then failed their stage's soak.
create table refit.relapses (
    run_id bigint not null references refit.runs,
    stage  integer not null,
    job_id bigint not null references refit.jobs,
    primary key (run_id, job_id)
);

-- Clusters that a job left with a request still at work.
create table refit.moving (
    cluster text primary key,
    source  text not null,
    job_id  bigint not null references refit.jobs,
    since   timestamptz not null default now()
);

-- Accepted ad-hoc requests, for good: an id is never used again.
create table refit.requests (
    id   text primary key,
    body jsonb not null
);

-- What became of each sending that was rejected, or that carried a ticket.
create table refit.receipts (
    id       bigint generated always as identity primary key,
    request  text not null,
    ticket   text not null,
    rejected text not null
);
create index receipts_request on refit.receipts (request, id);

-- What actions have done to clusters that have no hub.
create table refit.records (
    source      text not null references refit.sources on delete cascade,
    name        text not null,
    labels      jsonb not null,
    annotations jsonb not null,
    primary key (source, name)
);
