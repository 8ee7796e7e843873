-- A run's selection may be as long as the fleet. Whatever does not need it reads settings,
-- and a scheduler reads the whole spec again only when the digest has changed.
alter table refit.runs
    add column settings    jsonb generated always as (spec - 'clusters' - 'selectors' - 'stages') stored,
    add column spec_digest text  generated always as (md5(spec::text)) stored;

-- A finished run keeps the number of its jobs in each state, so that a list of runs need not count them again.
alter table refit.runs add column final_counts jsonb;

-- This also yields a run's jobs in the order in which they are stored, which the index by cluster does not.
create index jobs_counted on refit.jobs (run_id, stage, state) where not replaced;

create function refit.job_counts(bigint) returns jsonb language sql stable as $$
    select coalesce(jsonb_object_agg(state, jobs), '{}')
    from (select state, count(*) as jobs from refit.jobs where run_id = $1 and not replaced group by state) by_state
$$;

alter table refit.runs disable trigger final;
update refit.runs set final_counts = refit.job_counts(id) where finished_at is not null;
alter table refit.runs enable trigger final;

-- Housekeeping.

alter table refit.receipts add column at timestamptz not null default refit.now();

-- What is kept of an old request, in place of its body. It is enough to know a repeat by.
create function refit.request_digest(body jsonb) returns jsonb language sql stable as $$
    select to_jsonb(encode(sha256(convert_to(body::text, 'UTF8')), 'base64'))
$$;

-- Deleting a run or a job looks for the rows that refer to it.
create index runs_retry_of on refit.runs (retry_of) where retry_of is not null;
create index ledger_run on refit.ledger (run_id);
create index relapses_job on refit.relapses (job_id);

-- Only refit prune may delete history, and only as the owner of the tables.
create or replace function refit.refuse_rewrite() returns trigger language plpgsql as $$
begin
    if tg_op = 'DELETE' and current_setting('refit.pruning', true) = 'on'
       and pg_has_role((select relowner from pg_class where oid = tg_relid), 'usage') then
        return null;
    end if;
    raise exception 'history is append-only: % on refit.% is refused', tg_op, tg_table_name;
end $$;

-- Event ids.

-- The server and the table for which ids were last made safe.
alter table refit.installation add column ids_safe_for text;

create function refit.incarnation() returns text language sql stable as $$
    select extract(epoch from pg_postmaster_start_time()) || '/' || 'refit.events'::regclass::oid
$$;

update refit.installation set ids_safe_for = refit.incarnation();

-- A restored database would give out the ids of the events that it has lost, and a consumer
-- would drop the new ones as repeats. A restore cannot be told from a restart, so after either
-- the ids move up to the installation's age in milliseconds, which grows faster than they do.
create function refit.skip_used_event_ids() returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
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
