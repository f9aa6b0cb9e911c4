-- Times are milliseconds since the Unix epoch. Payloads are bytes, so that they can hold any text.
-- There are no foreign keys: each would add a lookup and a row lock to every commit.

CREATE FUNCTION now_ms() RETURNS bigint LANGUAGE sql STABLE
RETURN (date_part('epoch', statement_timestamp()) * 1000)::bigint;

-- The row outlives a deleted agent, so that a version number is never used twice.
CREATE TABLE agents (
    tenant text COLLATE "C" NOT NULL,
    name   text COLLATE "C" NOT NULL,
    latest bigint NOT NULL,
    PRIMARY KEY (tenant, name)
);

-- A deleted version stays for the runs that are pinned to it.
CREATE TABLE agent_versions (
    tenant     text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    version    bigint NOT NULL,
    definition bytea NOT NULL,
    deleted    boolean NOT NULL DEFAULT false,
    created_at bigint NOT NULL,
    PRIMARY KEY (tenant, name, version)
);

CREATE TABLE agent_labels (
    tenant  text COLLATE "C" NOT NULL,
    name    text COLLATE "C" NOT NULL,
    label   text COLLATE "C" NOT NULL,
    version bigint NOT NULL,
    PRIMARY KEY (tenant, name, label)
);

-- Skills are versioned and deleted as agents are.
CREATE TABLE skills (
    tenant text COLLATE "C" NOT NULL,
    name   text COLLATE "C" NOT NULL,
    latest bigint NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE skill_versions (
    tenant     text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    version    bigint NOT NULL,
    manifest   bytea NOT NULL,
    deleted    boolean NOT NULL DEFAULT false,
    created_at bigint NOT NULL,
    PRIMARY KEY (tenant, name, version)
);

-- The content of the files that manifests list, once each.
CREATE TABLE skill_files (
    tenant  text COLLATE "C" NOT NULL,
    digest  uuid NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (tenant, digest)
);

-- Instructions and tool schemas, once each.
CREATE TABLE prompts (
    tenant  text COLLATE "C" NOT NULL,
    digest  uuid NOT NULL,
    lasting boolean NOT NULL, -- an agent's own words; any other goes with the last thread that holds it
    body    bytea NOT NULL,
    PRIMARY KEY (tenant, digest)
);

-- Rows that name a thread or a run belong to its tenant.
CREATE TABLE threads (
    key        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    seq        bigint NOT NULL DEFAULT 0, -- the end of the log, but for what `head` has added
    behind     bigint NOT NULL DEFAULT 0, -- runs queued behind `head`
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    ttl        bigint,                    -- its own time to live
    check_at   bigint,                    -- it does not expire before this. No run's end changes it
    head       uuid,                      -- the one run that may write
    is_child   boolean NOT NULL DEFAULT false, -- a subagent's
    tenant     text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    end_user   text COLLATE "C",
    metadata   bytea,
    UNIQUE (tenant, id)
) WITH (fillfactor = 90);
-- Only a list asks for `key > 0`. Planned on an empty table, a lookup would as soon scan its tenant.
CREATE INDEX threads_by_tenant ON threads (tenant, key) WHERE key > 0;
CREATE INDEX threads_to_check ON threads (check_at) WHERE check_at IS NOT NULL;
CREATE INDEX threads_by_user ON threads (tenant, end_user, key) WHERE end_user IS NOT NULL;

-- One row a commit. `seq` is the position of its last event.
CREATE TABLE log (
    thread  bigint NOT NULL,
    seq     bigint NOT NULL,
    rewinds boolean NOT NULL DEFAULT false,
    payload bytea NOT NULL,
    PRIMARY KEY (thread, seq)
);
CREATE INDEX log_rewinds ON log (thread, seq) WHERE rewinds;

-- Disposable: the fold of a log up to `seq`.
CREATE TABLE snapshots (
    thread  bigint PRIMARY KEY,
    seq     bigint NOT NULL,
    payload bytea NOT NULL
);

-- Written twice: at admission, and at the end, which fills the columns that may be null.
CREATE TABLE runs (
    id            uuid PRIMARY KEY,
    key           bigint GENERATED ALWAYS AS IDENTITY, -- the order of admission
    thread        bigint NOT NULL,
    agent_version bigint NOT NULL,
    created_at    bigint NOT NULL,
    started_at    bigint,
    ended_at      bigint,
    base          bigint,
    seq           bigint,
    last_commit   bigint,
    parent        uuid,
    deleted       boolean, -- it stays, to tie its children and its end user to its thread
    tenant        text COLLATE "C" NOT NULL,
    thread_id     text COLLATE "C" NOT NULL,
    agent         text COLLATE "C" NOT NULL,
    end_user      text COLLATE "C",
    status        text COLLATE "C",
    metadata      bytea,
    spec          bytea NOT NULL,
    outcome       bytea
);
CREATE INDEX runs_by_tenant ON runs (tenant, key) WHERE key > 0;
CREATE INDEX runs_by_thread ON runs (thread, key);
CREATE INDEX runs_by_parent ON runs (parent, key) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_user ON runs (tenant, end_user, key) WHERE end_user IS NOT NULL;

-- All that changes while a run lives, deleted when it ends. Claims and commits therefore cost the
-- same, and vacuum stays cheap, however many runs have finished.
CREATE TABLE active_runs (
    id          uuid PRIMARY KEY,
    key         bigint NOT NULL,
    thread      bigint NOT NULL,
    epoch       bigint NOT NULL DEFAULT 0,
    base        bigint,                    -- the thread's position when this run became its head
    seq         bigint NOT NULL DEFAULT 0,
    last_commit bigint NOT NULL DEFAULT 0,
    inbox       bigint NOT NULL DEFAULT 0, -- letters ever sent to it
    orphaned    bigint NOT NULL DEFAULT 0, -- workers that died under it since its last progress
    start_at    bigint,
    stop_at     bigint,                    -- its deadline, or when it was told to stop
    started_at  bigint,
    ready_at    bigint NOT NULL DEFAULT now_ms(),
    format      bigint NOT NULL DEFAULT 1, -- a worker that cannot read this format passes it over
    brake       bigint, -- while it is paused
    request     bigint, -- the request of `parent` that its end answers
    parent      uuid,
    root        uuid, -- its ancestor that has no parent
    worker      uuid,
    scheduled   boolean NOT NULL DEFAULT false, -- an occurrence started it
    receivers   text COLLATE "C", -- whom to tell of it, with spaces between
    phase       text COLLATE "C" NOT NULL, -- delayed, behind, ready, running, waiting or paused
    queue       text COLLATE "C" NOT NULL,
    tenant      text COLLATE "C" NOT NULL,
    agent       text COLLATE "C" NOT NULL,
    priority    bigint NOT NULL DEFAULT 0,
    agent_limit bigint,
    key_limit   bigint,
    limit_key   text COLLATE "C",
    held        text COLLATE "C" NOT NULL DEFAULT '', -- the limit for which a claim has passed it over
    secrets     bytea -- encrypted, and gone with this row
) WITH (
    fillfactor = 60,
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_threshold = 2000,
    autovacuum_vacuum_cost_delay = 0,
    vacuum_truncate = false
);
CREATE INDEX active_runs_ready ON active_runs (queue, tenant, held, priority DESC, key)
    WHERE phase = 'ready' AND orphaned < 2;
CREATE INDEX active_runs_suspect ON active_runs (queue, tenant, key) WHERE phase = 'ready' AND orphaned >= 2;
CREATE INDEX active_runs_limited ON active_runs (queue, tenant)
    WHERE phase = 'ready' AND coalesce(agent_limit, key_limit) IS NOT NULL;
-- Only a count asks for `thread > 0`, so no claim is planned on this.
CREATE INDEX active_runs_by_tenant ON active_runs (tenant, phase) WHERE thread > 0;
CREATE INDEX active_runs_behind ON active_runs (thread, key) WHERE phase = 'behind';
CREATE INDEX active_runs_delayed ON active_runs (start_at) WHERE phase = 'delayed';
CREATE INDEX active_runs_by_parent ON active_runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX active_runs_by_root ON active_runs (root) WHERE root IS NOT NULL;
CREATE INDEX active_runs_by_worker ON active_runs (worker) WHERE worker IS NOT NULL;
CREATE INDEX active_runs_by_brake ON active_runs (brake) WHERE brake IS NOT NULL;
CREATE INDEX active_runs_by_stop ON active_runs (stop_at) WHERE stop_at IS NOT NULL;

CREATE TABLE idempotency_keys (
    tenant      text COLLATE "C" NOT NULL,
    key         text COLLATE "C" NOT NULL,
    fingerprint uuid NOT NULL,
    run         uuid NOT NULL,
    created_at  bigint NOT NULL,
    end_user    text COLLATE "C",
    PRIMARY KEY (tenant, key)
);
CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);
CREATE INDEX idempotency_keys_by_user ON idempotency_keys (tenant, end_user) WHERE end_user IS NOT NULL;

-- Finds threads and runs by metadata. `tag` is a hash of the tenant, the kind of owner and one entry.
CREATE TABLE tags (
    tag    uuid NOT NULL,
    owner  bigint NOT NULL, -- the key of the thread or run
    thread bigint NOT NULL,
    PRIMARY KEY (tag, owner)
);
CREATE INDEX tags_by_thread ON tags (thread);

CREATE TABLE inbox (
    run    uuid NOT NULL,
    no     bigint NOT NULL,
    worker uuid, -- the run's owner when the letter came, which polls for it
    letter bytea NOT NULL,
    PRIMARY KEY (run, no)
);
CREATE INDEX inbox_by_worker ON inbox (worker) WHERE worker IS NOT NULL;

-- Open requests only. Deleting the row is what makes an answer the only one.
CREATE TABLE requests (
    key      bigint GENERATED ALWAYS AS IDENTITY,
    run      uuid NOT NULL,
    id       bigint NOT NULL,
    deadline bigint,
    unlisted boolean NOT NULL, -- a timer or a child, which takes no answer
    root     uuid, -- of a child run
    tenant   text COLLATE "C" NOT NULL,
    payload  bytea NOT NULL,
    PRIMARY KEY (run, id)
);
CREATE INDEX requests_by_tenant ON requests (tenant, key) WHERE NOT unlisted AND key > 0;
CREATE INDEX requests_by_root ON requests (root) WHERE root IS NOT NULL AND NOT unlisted;
CREATE INDEX requests_by_deadline ON requests (deadline) WHERE deadline IS NOT NULL;

-- One lease for all the runs of a worker.
CREATE TABLE workers (
    id          uuid PRIMARY KEY,
    renewed_at  bigint NOT NULL,
    lease_ms    bigint NOT NULL,
    grace_ms    bigint NOT NULL, -- the silence after which a worker with no connection is dead
    any_run     boolean NOT NULL,
    queue       text COLLATE "C" NOT NULL,
    lost        boolean NOT NULL DEFAULT false,
    drained     boolean NOT NULL,
    informed_at bigint NOT NULL, -- it obeys every brake that was set before this
    started_at  bigint NOT NULL,
    slots       bigint NOT NULL,
    pid         bigint NOT NULL,
    host        text NOT NULL,
    version     text NOT NULL
) WITH (fillfactor = 20);

-- An empty name stands for all. A lifted brake stays until the last of its runs is ready again.
CREATE TABLE brakes (
    key         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at  bigint NOT NULL,
    lifted      boolean NOT NULL DEFAULT false,
    by_operator boolean NOT NULL,
    tenant      text COLLATE "C" NOT NULL,
    agent       text COLLATE "C" NOT NULL,
    tool        text COLLATE "C" NOT NULL,
    actor       text COLLATE "C" NOT NULL,
    reason      bytea NOT NULL
);
CREATE UNIQUE INDEX brakes_by_target ON brakes (tenant, agent, tool) WHERE NOT lifted;

-- For the evolution rail: how often an agent's runs that took these steps ended well.
CREATE TABLE sequences (
    tenant     text COLLATE "C" NOT NULL,
    agent      text COLLATE "C" NOT NULL,
    digest     uuid NOT NULL,
    succeeded  bigint NOT NULL,
    failed     bigint NOT NULL,
    updated_at bigint NOT NULL,
    steps      bytea NOT NULL,
    PRIMARY KEY (tenant, agent, digest)
);

-- Items of memory. `namespace` has U+001F around each label.
CREATE TABLE memories (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    bulk       bigint NOT NULL, -- its length in words, for ranking
    ttl        bigint,
    expires_at bigint,
    tenant     text COLLATE "C" NOT NULL,
    end_user   text COLLATE "C" NOT NULL, -- empty for none
    namespace  text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,
    value      bytea NOT NULL,
    words      tsvector NOT NULL, -- each starts with a tag of the tenant and the end user
    UNIQUE (tenant, end_user, namespace, key)
);
-- Only a search for the latest asks for `updated_at > 0`.
CREATE INDEX memories_by_age ON memories (tenant, end_user, updated_at, id) WHERE updated_at > 0;
CREATE INDEX memories_to_expire ON memories (expires_at) WHERE expires_at IS NOT NULL;
-- Every search would read a list of pending entries whole, once for each of its words.
CREATE INDEX memories_by_word ON memories USING gin (words) WITH (fastupdate = off);

-- The calls of tools that have changed memory, for as long as their runs might repeat them.
CREATE TABLE memory_calls (
    digest     uuid PRIMARY KEY,
    run        uuid NOT NULL,
    created_at bigint NOT NULL,
    done       boolean NOT NULL -- or there was nothing to delete
);
CREATE INDEX memory_calls_by_age ON memory_calls (created_at);

CREATE TABLE schedules (
    key        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    revision   bigint NOT NULL DEFAULT 0, -- rises with every change and every firing
    anchor     bigint NOT NULL,           -- what an interval counts from
    next_due   bigint,
    fire_at    bigint,                    -- when to look at it next, unless it is paused or finished
    pending    bigint NOT NULL DEFAULT 0, -- its occurrences that wait their turn
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    creator    uuid,                      -- the run whose follow-up it is
    paused     boolean NOT NULL,
    parallel   boolean NOT NULL,          -- its runs may overlap
    tenant     text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    thread_id  text COLLATE "C",
    end_user   text COLLATE "C",
    problem    bytea,                     -- why it could not be fired
    definition bytea NOT NULL,
    UNIQUE (tenant, name)
);
CREATE INDEX schedules_due ON schedules (fire_at) WHERE fire_at IS NOT NULL;
CREATE INDEX schedules_pending ON schedules (pending) WHERE pending > 0 AND NOT paused AND problem IS NULL;
CREATE INDEX schedules_by_thread ON schedules (thread_id, tenant) WHERE thread_id IS NOT NULL;
CREATE INDEX schedules_by_user ON schedules (end_user, tenant) WHERE end_user IS NOT NULL;

-- The primary key is the last guard against two runs for one due time.
CREATE TABLE occurrences (
    schedule   bigint NOT NULL,
    due        bigint NOT NULL,
    manual     bigint NOT NULL, -- 1 if it was triggered
    started_at bigint,
    ended_at   bigint,
    run        uuid,
    tenant     text COLLATE "C" NOT NULL,
    outcome    text COLLATE "C" NOT NULL, -- pending, started, skipped, missed, refused, or how its run ended
    detail     bytea,
    PRIMARY KEY (schedule, due, manual)
);
CREATE INDEX occurrences_pending ON occurrences (schedule, due) WHERE outcome = 'pending';
CREATE INDEX occurrences_started ON occurrences (schedule, due) WHERE outcome = 'started';
CREATE INDEX occurrences_succeeded ON occurrences (schedule, due) WHERE outcome = 'succeeded';
CREATE INDEX occurrences_by_run ON occurrences (run) WHERE run IS NOT NULL AND ended_at IS NULL;
CREATE INDEX occurrences_by_age ON occurrences (tenant, ended_at) WHERE ended_at IS NOT NULL;

-- One row for each event and receiver, written in the event's transaction. The body is made from the run.
CREATE TABLE outbox (
    key        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    thread     bigint NOT NULL,
    attempts   bigint NOT NULL DEFAULT 0,
    parts      bigint NOT NULL DEFAULT 0, -- those already sent, of one that goes as several messages
    created_at bigint NOT NULL,
    next_at    bigint, -- while it is pending. During an attempt, when that is taken for lost
    ended_at   bigint,
    run        uuid NOT NULL,
    tenant     text COLLATE "C" NOT NULL,
    receiver   text COLLATE "C" NOT NULL,
    event      text COLLATE "C" NOT NULL, -- the status that it tells of
    status     text COLLATE "C" NOT NULL DEFAULT 'pending', -- or delivered, or failed
    error      bytea,
    request    bytea
);
CREATE INDEX outbox_due ON outbox (receiver, next_at) WHERE next_at IS NOT NULL;
CREATE INDEX outbox_by_thread ON outbox (thread, key);
CREATE INDEX outbox_by_tenant ON outbox (tenant, key) WHERE key > 0;
CREATE INDEX outbox_failed ON outbox (tenant, key) WHERE status = 'failed';
CREATE INDEX outbox_delivered ON outbox (ended_at) WHERE status = 'delivered';

-- Signs what goes to the URLs of a tenant's users.
CREATE TABLE signing_secrets (
    tenant     text COLLATE "C" PRIMARY KEY,
    secret     text NOT NULL,
    previous   text,
    rotated_at bigint NOT NULL
);

-- A tenant's time to live.
CREATE TABLE retention (
    tenant text COLLATE "C" PRIMARY KEY,
    ttl    bigint NOT NULL,
    swept  bigint NOT NULL -- its threads up to this key have been given a `check_at`
);

-- What a thread has in it that is stored elsewhere or belongs to someone else.
CREATE TABLE holdings (
    thread bigint NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    kind   text COLLATE "C" NOT NULL, -- prompt, object, or guest: an end user whose content a fork copied
    item   text COLLATE "C" NOT NULL,
    loose  bigint, -- since when, for an object that no commit refers to yet
    PRIMARY KEY (thread, kind, item)
);
CREATE INDEX holdings_by_item ON holdings (tenant, kind, item);
CREATE INDEX holdings_loose ON holdings (loose) WHERE loose IS NOT NULL;

-- What is in the object store. The same content gets a new generation, and so a new path, once the old one
-- is garbage: however late that is deleted, it takes nothing that is in use.
CREATE TABLE objects (
    generation uuid PRIMARY KEY,
    size       bigint, -- once it has been written
    garbage    boolean NOT NULL DEFAULT false,
    tenant     text COLLATE "C" NOT NULL,
    hash       text COLLATE "C" NOT NULL
);
CREATE UNIQUE INDEX objects_by_hash ON objects (tenant, hash) WHERE NOT garbage;
CREATE INDEX objects_to_collect ON objects (generation) WHERE garbage;

-- A revoked key stays, so a cluster that has asked for keys always will.
CREATE TABLE api_keys (
    id         text COLLATE "C" PRIMARY KEY,
    hash       bytea NOT NULL UNIQUE,
    tenant     text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    role       text COLLATE "C" NOT NULL,
    end_user   text COLLATE "C",
    created_at bigint NOT NULL,
    expires_at bigint,
    revoked_at bigint
);
CREATE INDEX api_keys_by_tenant ON api_keys (tenant, id);
CREATE INDEX api_keys_by_user ON api_keys (end_user, tenant) WHERE end_user IS NOT NULL;

-- A row is written before its call acts, and given its outcome afterwards.
CREATE TABLE audit (
    key        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at bigint NOT NULL,
    tenant     text COLLATE "C" NOT NULL,
    actor      text COLLATE "C" NOT NULL,
    end_user   text COLLATE "C",
    action     text COLLATE "C" NOT NULL,
    outcome    text COLLATE "C",
    target     bytea NOT NULL,
    detail     bytea NOT NULL
);
CREATE INDEX audit_by_tenant ON audit (tenant, key) WHERE key > 0;
CREATE INDEX audit_by_target ON audit (target, tenant, key);
CREATE INDEX audit_by_user ON audit (end_user, tenant) WHERE end_user IS NOT NULL;
CREATE INDEX audit_by_age ON audit (created_at);

-- A tenant's rate of admission, as a bucket that is full again at this microsecond.
CREATE TABLE rates (
    tenant  text COLLATE "C" PRIMARY KEY,
    full_at bigint NOT NULL
);

-- Commits only add to this, so that they share no row. A scheduler moves it to the next two tables.
CREATE TABLE charges (
    key         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    calls       bigint NOT NULL,
    input       bigint NOT NULL,
    output      bigint NOT NULL,
    cache_read  bigint NOT NULL,
    cache_write bigint NOT NULL,
    cost        bigint NOT NULL,
    tenant      text COLLATE "C" NOT NULL,
    day         bigint NOT NULL,
    end_user    text COLLATE "C" NOT NULL, -- empty for none
    agent       text COLLATE "C" NOT NULL,
    version     bigint NOT NULL,
    model       text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_threshold = 2000, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

CREATE TABLE usage (
    calls       bigint NOT NULL,
    input       bigint NOT NULL,
    output      bigint NOT NULL,
    cache_read  bigint NOT NULL,
    cache_write bigint NOT NULL,
    cost        bigint NOT NULL,
    tenant      text COLLATE "C" NOT NULL,
    day         bigint NOT NULL,
    end_user    text COLLATE "C" NOT NULL, -- empty for none
    agent       text COLLATE "C" NOT NULL,
    version     bigint NOT NULL,
    model       text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant, day, end_user, agent, version, model)
) WITH (fillfactor = 80);
CREATE INDEX usage_by_user ON usage (end_user, tenant) WHERE end_user <> '';

-- The same by the day alone, for budgets.
CREATE TABLE spending (
    tenant text COLLATE "C" NOT NULL,
    day    bigint NOT NULL,
    tokens bigint NOT NULL,
    cost   bigint NOT NULL,
    PRIMARY KEY (tenant, day)
) WITH (fillfactor = 50);
