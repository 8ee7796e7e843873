-- Twelve monthly upgrades of every cluster in the inventory, each of two steps.
-- Triggers and foreign keys are off, so that the rows go in quickly and nothing is announced.
begin;
set local session_replication_role = replica;

insert into runs (rollout, number, spec, stages, opened, ready_timeout, requested_by, state, started_at, finished_at)
select 'monthly', month, jsonb_build_object('all', true, 'sources', array(select name from sources), 'target', jsonb_build_object('version', '1.32.' || month)),
       '[{"name": "rest", "clusters": 100000, "drifted": 100000}]', 0, '10m', 'schedule', 'succeeded', began, began + '2 days'
from generate_series(1, 12) month, lateral (select now() - (13 - month) * interval '30 days') at (began);

insert into jobs (run_id, source, cluster, namespace, name, cluster_uid, hub_uid, labels, goal, planned_steps, from_version, to_version,
                  stage_name, position, drifted, rank, change, next_step, state, verdict, reason, batch, started, queued_at, started_at, finished_at)
select r.id, source, cluster, 'fleet', split_part(cluster, '/', 3), cluster, source, labels, r.spec -> 'target', '["control plane", "workers"]',
       '1.32.' || number - 1, '1.32.' || number, 'rest', position, true, 0, 'patch', '', 'upgraded', 'upgraded', '', 1 + position / 1000, true,
       began, began, began + '20m'
from runs r, (select *, row_number() over (order by cluster) as position from clusters) c,
     lateral (select started_at + position / 1000 * interval '20m') at (began)
order by r.id, position;

update runs set final_counts = refit.job_counts(id);

insert into steps (job_id, source, name, kind, deadline, written, outcome, started_at, finished_at)
select id, source, step, step, finished_at, true, 'done', started_at, finished_at
from jobs, unnest(array['control plane', 'workers']) step;

insert into events (at, type, rollout, run, cluster, detail)
select j.finished_at, 'job.' || entered, rollout, number, cluster, jsonb_build_object('job_id', j.id, 'stage', 'rest', 'batch', batch)
from jobs j join runs r on r.id = j.run_id, unnest(array['queued', 'running', 'upgraded']) entered;

truncate versions;
insert into versions (cluster, version, first_seen) select cluster, to_version, finished_at from jobs order by id;
commit;
