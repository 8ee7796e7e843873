-- What must go with every change of state is done here, so that no statement
-- can forget it.

-- Whatever is queued has an outbox row, in the same commit.
create function refit.dispatch() returns trigger language plpgsql as $$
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

create trigger dispatch before update on refit.jobs for each row
    when (new.state = 'queued' and (old.state <> 'queued' or new.dispatches <> old.dispatches))
    execute function refit.dispatch();
create trigger dispatch before update on refit.tasks for each row
    when (new.state = 'queued' and (old.state <> 'queued' or new.dispatches <> old.dispatches))
    execute function refit.dispatch();
create trigger dispatch_new before insert on refit.tasks for each row execute function refit.dispatch();

-- Every change of state is an event.
create function refit.log_job() returns trigger language plpgsql as $$
begin
    insert into refit.events (type, rollout, run, cluster, detail)
    select 'job.' || new.state, rollout, number, new.cluster, jsonb_strip_nulls(jsonb_build_object(
        'job_id', new.id, 'stage', new.stage_name, 'batch', new.batch, 'reason', nullif(new.reason, '')))
    from refit.runs where id = new.run_id;
    return null;
end $$;

create trigger log after update on refit.jobs for each row
    when (new.state <> old.state) execute function refit.log_job();

create function refit.log_run() returns trigger language plpgsql as $$
begin
    insert into refit.events (type, rollout, run, detail)
    values ('run.' || new.state, new.rollout, new.number, jsonb_strip_nulls(jsonb_build_object('reason', nullif(new.reason, ''))));
    return null;
end $$;

create trigger log_new after insert on refit.runs for each row execute function refit.log_run();
create trigger log after update on refit.runs for each row
    when (new.state <> old.state) execute function refit.log_run();

create function refit.queue_announcement() returns trigger language plpgsql as $$
begin
    insert into refit.unannounced (event_id) values (new.id);
    return null;
end $$;

create trigger announce after insert on refit.events for each row execute function refit.queue_announcement();

-- A change of calendar reaches every gate at once, and has each waiting job judged again.
create function refit.revise_calendar() returns trigger language plpgsql as $$
begin
    if coalesce(new.kind, old.kind) in ('Window', 'Freeze') then
        update refit.installation set calendar = default;
        update refit.jobs set asleep_until = null where state = 'pending' and asleep_until is not null;
    end if;
    return null;
end $$;

create trigger revise after insert or update or delete on refit.documents for each row execute function refit.revise_calendar();

-- History is append-only: what is over cannot change, and nothing can go.
create function refit.refuse_rewrite() returns trigger language plpgsql as $$
begin
    raise exception 'history is append-only: % on refit.% is refused', tg_op, tg_table_name;
end $$;

create trigger final before update on refit.runs for each row
    when (old.finished_at is not null) execute function refit.refuse_rewrite();
create trigger final before update on refit.jobs for each row
    when (old.finished_at is not null) execute function refit.refuse_rewrite();
create trigger final before update on refit.steps for each row
    when (old.finished_at is not null) execute function refit.refuse_rewrite();
create trigger final before update on refit.ledger for each row
    when (old.deleted_at is not null) execute function refit.refuse_rewrite();

create trigger kept before delete or truncate on refit.runs execute function refit.refuse_rewrite();
create trigger kept before delete or truncate on refit.jobs execute function refit.refuse_rewrite();
create trigger kept before delete or truncate on refit.steps execute function refit.refuse_rewrite();
create trigger kept before delete or truncate on refit.ledger execute function refit.refuse_rewrite();
create trigger kept before update or delete or truncate on refit.events execute function refit.refuse_rewrite();
create trigger kept before update or delete or truncate on refit.versions execute function refit.refuse_rewrite();
create trigger kept before update or delete or truncate on refit.stage_approvals execute function refit.refuse_rewrite();
