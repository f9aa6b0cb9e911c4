-- The same tables as on Postgres, where the comments are.

CREATE TABLE agents (
    tenant text NOT NULL,
    name   text NOT NULL,
    latest integer NOT NULL,
    PRIMARY KEY (tenant, name)
) STRICT;

CREATE TABLE agent_versions (
    tenant     text NOT NULL,
    name       text NOT NULL,
    version    integer NOT NULL,
    definition blob NOT NULL,
    deleted    integer NOT NULL DEFAULT false,
    created_at integer NOT NULL,
    PRIMARY KEY (tenant, name, version)
) STRICT;

CREATE TABLE agent_labels (
    tenant  text NOT NULL,
    name    text NOT NULL,
    label   text NOT NULL,
    version integer NOT NULL,
    PRIMARY KEY (tenant, name, label)
) STRICT;

CREATE TABLE skills (
    tenant text NOT NULL,
    name   text NOT NULL,
    latest integer NOT NULL,
    PRIMARY KEY (tenant, name)
) STRICT;

CREATE TABLE skill_versions (
    tenant     text NOT NULL,
    name       text NOT NULL,
    version    integer NOT NULL,
    manifest   blob NOT NULL,
    deleted    integer NOT NULL DEFAULT false,
    created_at integer NOT NULL,
    PRIMARY KEY (tenant, name, version)
) STRICT;

CREATE TABLE skill_files (
    tenant  text NOT NULL,
    digest  blob NOT NULL,
    content blob NOT NULL,
    PRIMARY KEY (tenant, digest)
) STRICT;

CREATE TABLE prompts (
    tenant  text NOT NULL,
    digest  blob NOT NULL,
    lasting integer NOT NULL,
    body    blob NOT NULL,
    PRIMARY KEY (tenant, digest)
) STRICT;

CREATE TABLE threads (
    key        integer PRIMARY KEY AUTOINCREMENT,
    seq        integer NOT NULL DEFAULT 0,
    behind     integer NOT NULL DEFAULT 0,
    created_at integer NOT NULL,
    updated_at integer NOT NULL,
    ttl        integer,
    check_at   integer,
    head       blob,
    is_child   integer NOT NULL DEFAULT false,
    tenant     text NOT NULL,
    id         text NOT NULL,
    end_user   text,
    metadata   blob,
    UNIQUE (tenant, id)
) STRICT;
CREATE INDEX threads_by_tenant ON threads (tenant, key);
CREATE INDEX threads_to_check ON threads (check_at) WHERE check_at IS NOT NULL;
CREATE INDEX threads_by_user ON threads (tenant, end_user, key) WHERE end_user IS NOT NULL;

CREATE TABLE log (
    thread  integer NOT NULL,
    seq     integer NOT NULL,
    rewinds integer NOT NULL DEFAULT false,
    payload blob NOT NULL,
    PRIMARY KEY (thread, seq)
) STRICT;
CREATE INDEX log_rewinds ON log (thread, seq) WHERE rewinds;

CREATE TABLE snapshots (
    thread  integer PRIMARY KEY,
    seq     integer NOT NULL,
    payload blob NOT NULL
) STRICT;

CREATE TABLE runs (
    id            blob NOT NULL UNIQUE,
    key           integer PRIMARY KEY AUTOINCREMENT,
    thread        integer NOT NULL,
    agent_version integer NOT NULL,
    created_at    integer NOT NULL,
    started_at    integer,
    ended_at      integer,
    base          integer,
    seq           integer,
    last_commit   integer,
    parent        blob,
    tenant        text NOT NULL,
    thread_id     text NOT NULL,
    agent         text NOT NULL,
    end_user      text,
    deleted       integer,
    status        text,
    metadata      blob,
    spec          blob NOT NULL,
    outcome       blob
) STRICT;
CREATE INDEX runs_by_tenant ON runs (tenant, key);
CREATE INDEX runs_by_thread ON runs (thread, key);
CREATE INDEX runs_by_parent ON runs (parent, key) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_user ON runs (tenant, end_user, key) WHERE end_user IS NOT NULL;

CREATE TABLE active_runs (
    id          blob PRIMARY KEY,
    key         integer NOT NULL,
    thread      integer NOT NULL,
    epoch       integer NOT NULL DEFAULT 0,
    base        integer,
    seq         integer NOT NULL DEFAULT 0,
    last_commit integer NOT NULL DEFAULT 0,
    inbox       integer NOT NULL DEFAULT 0,
    orphaned    integer NOT NULL DEFAULT 0,
    start_at    integer,
    stop_at     integer,
    started_at  integer,
    ready_at    integer NOT NULL DEFAULT (CAST(unixepoch('subsec') * 1000 AS integer)),
    format      integer NOT NULL DEFAULT 1,
    brake       integer,
    request     integer,
    parent      blob,
    root        blob,
    worker      blob,
    scheduled   integer NOT NULL DEFAULT false,
    receivers   text,
    phase       text NOT NULL,
    queue       text NOT NULL,
    tenant      text NOT NULL,
    agent       text NOT NULL,
    priority    integer NOT NULL DEFAULT 0,
    agent_limit integer,
    key_limit   integer,
    limit_key   text,
    held        text NOT NULL DEFAULT '',
    secrets     blob
) STRICT;
CREATE INDEX active_runs_ready ON active_runs (queue, tenant, held, priority DESC, key)
    WHERE phase = 'ready' AND orphaned < 2;
CREATE INDEX active_runs_suspect ON active_runs (queue, tenant, key) WHERE phase = 'ready' AND orphaned >= 2;
CREATE INDEX active_runs_limited ON active_runs (queue, tenant)
    WHERE phase = 'ready' AND coalesce(agent_limit, key_limit) IS NOT NULL;
CREATE INDEX active_runs_by_tenant ON active_runs (tenant, phase) WHERE thread > 0;
CREATE INDEX active_runs_behind ON active_runs (thread, key) WHERE phase = 'behind';
CREATE INDEX active_runs_delayed ON active_runs (start_at) WHERE phase = 'delayed';
CREATE INDEX active_runs_by_parent ON active_runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX active_runs_by_root ON active_runs (root) WHERE root IS NOT NULL;
CREATE INDEX active_runs_by_worker ON active_runs (worker) WHERE worker IS NOT NULL;
CREATE INDEX active_runs_by_brake ON active_runs (brake) WHERE brake IS NOT NULL;
CREATE INDEX active_runs_by_stop ON active_runs (stop_at) WHERE stop_at IS NOT NULL;

CREATE TABLE idempotency_keys (
    tenant      text NOT NULL,
    key         text NOT NULL,
    fingerprint blob NOT NULL,
    run         blob NOT NULL,
    created_at  integer NOT NULL,
    end_user    text,
    PRIMARY KEY (tenant, key)
) STRICT;
CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);
CREATE INDEX idempotency_keys_by_user ON idempotency_keys (tenant, end_user) WHERE end_user IS NOT NULL;

CREATE TABLE tags (
    tag    blob NOT NULL,
    owner  integer NOT NULL,
    thread integer NOT NULL,
    PRIMARY KEY (tag, owner)
) STRICT;
CREATE INDEX tags_by_thread ON tags (thread);

CREATE TABLE inbox (
    run    blob NOT NULL,
    no     integer NOT NULL,
    worker blob,
    letter blob NOT NULL,
    PRIMARY KEY (run, no)
) STRICT;
CREATE INDEX inbox_by_worker ON inbox (worker) WHERE worker IS NOT NULL;

CREATE TABLE requests (
    key      integer PRIMARY KEY AUTOINCREMENT,
    run      blob NOT NULL,
    id       integer NOT NULL,
    deadline integer,
    unlisted integer NOT NULL,
    root     blob,
    tenant   text NOT NULL,
    payload  blob NOT NULL,
    UNIQUE (run, id)
) STRICT;
CREATE INDEX requests_by_tenant ON requests (tenant, key) WHERE NOT unlisted;
CREATE INDEX requests_by_root ON requests (root) WHERE root IS NOT NULL AND NOT unlisted;
CREATE INDEX requests_by_deadline ON requests (deadline) WHERE deadline IS NOT NULL;

CREATE TABLE workers (
    id          blob PRIMARY KEY,
    renewed_at  integer NOT NULL,
    lease_ms    integer NOT NULL,
    grace_ms    integer NOT NULL,
    any_run     integer NOT NULL,
    queue       text NOT NULL,
    lost        integer NOT NULL DEFAULT false,
    drained     integer NOT NULL,
    informed_at integer NOT NULL,
    started_at  integer NOT NULL,
    slots       integer NOT NULL,
    pid         integer NOT NULL,
    host        text NOT NULL,
    version     text NOT NULL
) STRICT;

CREATE TABLE brakes (
    key         integer PRIMARY KEY AUTOINCREMENT,
    created_at  integer NOT NULL,
    lifted      integer NOT NULL DEFAULT false,
    by_operator integer NOT NULL,
    tenant      text NOT NULL,
    agent       text NOT NULL,
    tool        text NOT NULL,
    actor       text NOT NULL,
    reason      blob NOT NULL
) STRICT;
CREATE UNIQUE INDEX brakes_by_target ON brakes (tenant, agent, tool) WHERE NOT lifted;

CREATE TABLE sequences (
    tenant     text NOT NULL,
    agent      text NOT NULL,
    digest     blob NOT NULL,
    succeeded  integer NOT NULL,
    failed     integer NOT NULL,
    updated_at integer NOT NULL,
    steps      blob NOT NULL,
    PRIMARY KEY (tenant, agent, digest)
) STRICT;

CREATE TABLE memories (
    id         integer PRIMARY KEY AUTOINCREMENT,
    created_at integer NOT NULL,
    updated_at integer NOT NULL,
    bulk       integer NOT NULL,
    ttl        integer,
    expires_at integer,
    tenant     text NOT NULL,
    end_user   text NOT NULL,
    namespace  text NOT NULL,
    key        text NOT NULL,
    value      blob NOT NULL,
    words      text NOT NULL,
    UNIQUE (tenant, end_user, namespace, key)
) STRICT;
CREATE INDEX memories_by_age ON memories (tenant, end_user, updated_at, id) WHERE updated_at > 0;
CREATE INDEX memories_to_expire ON memories (expires_at) WHERE expires_at IS NOT NULL;

-- The `ascii` tokenizer leaves the words as they are. Without `secure-delete`, deleted ones stay until a merge.
CREATE VIRTUAL TABLE memory_words USING fts5 (
    words, content = memories, content_rowid = id, tokenize = ascii, detail = none, columnsize = 0
);
INSERT INTO memory_words (memory_words, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER memory_added AFTER INSERT ON memories BEGIN
    INSERT INTO memory_words (rowid, words) VALUES (new.id, new.words);
END;
CREATE TRIGGER memory_changed AFTER UPDATE OF words ON memories WHEN new.words <> old.words BEGIN
    INSERT INTO memory_words (memory_words, rowid, words) VALUES ('delete', old.id, old.words);
    INSERT INTO memory_words (rowid, words) VALUES (new.id, new.words);
END;
CREATE TRIGGER memory_deleted AFTER DELETE ON memories BEGIN
    INSERT INTO memory_words (memory_words, rowid, words) VALUES ('delete', old.id, old.words);
END;

CREATE TABLE memory_calls (
    digest     blob PRIMARY KEY,
    run        blob NOT NULL,
    created_at integer NOT NULL,
    done       integer NOT NULL
) STRICT;
CREATE INDEX memory_calls_by_age ON memory_calls (created_at);

CREATE TABLE schedules (
    key        integer PRIMARY KEY AUTOINCREMENT,
    revision   integer NOT NULL DEFAULT 0,
    anchor     integer NOT NULL,
    next_due   integer,
    fire_at    integer,
    pending    integer NOT NULL DEFAULT 0,
    created_at integer NOT NULL,
    updated_at integer NOT NULL,
    creator    blob,
    paused     integer NOT NULL,
    parallel   integer NOT NULL,
    tenant     text NOT NULL,
    name       text NOT NULL,
    thread_id  text,
    end_user   text,
    problem    blob,
    definition blob NOT NULL,
    UNIQUE (tenant, name)
) STRICT;
CREATE INDEX schedules_due ON schedules (fire_at) WHERE fire_at IS NOT NULL;
CREATE INDEX schedules_pending ON schedules (pending) WHERE pending > 0 AND NOT paused AND problem IS NULL;
CREATE INDEX schedules_by_thread ON schedules (thread_id, tenant) WHERE thread_id IS NOT NULL;
CREATE INDEX schedules_by_user ON schedules (end_user, tenant) WHERE end_user IS NOT NULL;

CREATE TABLE occurrences (
    schedule   integer NOT NULL,
    due        integer NOT NULL,
    manual     integer NOT NULL,
    started_at integer,
    ended_at   integer,
    run        blob,
    tenant     text NOT NULL,
    outcome    text NOT NULL,
    detail     blob,
    PRIMARY KEY (schedule, due, manual)
) STRICT;
CREATE INDEX occurrences_pending ON occurrences (schedule, due) WHERE outcome = 'pending';
CREATE INDEX occurrences_started ON occurrences (schedule, due) WHERE outcome = 'started';
CREATE INDEX occurrences_succeeded ON occurrences (schedule, due) WHERE outcome = 'succeeded';
CREATE INDEX occurrences_by_run ON occurrences (run) WHERE run IS NOT NULL AND ended_at IS NULL;
CREATE INDEX occurrences_by_age ON occurrences (tenant, ended_at) WHERE ended_at IS NOT NULL;

CREATE TABLE outbox (
    key        integer PRIMARY KEY AUTOINCREMENT,
    thread     integer NOT NULL,
    attempts   integer NOT NULL DEFAULT 0,
    parts      integer NOT NULL DEFAULT 0,
    created_at integer NOT NULL,
    next_at    integer,
    ended_at   integer,
    run        blob NOT NULL,
    tenant     text NOT NULL,
    receiver   text NOT NULL,
    event      text NOT NULL,
    status     text NOT NULL DEFAULT 'pending',
    error      blob,
    request    blob
) STRICT;
CREATE INDEX outbox_due ON outbox (receiver, next_at) WHERE next_at IS NOT NULL;
CREATE INDEX outbox_by_thread ON outbox (thread, key);
CREATE INDEX outbox_by_tenant ON outbox (tenant, key);
CREATE INDEX outbox_failed ON outbox (tenant, key) WHERE status = 'failed';
CREATE INDEX outbox_delivered ON outbox (ended_at) WHERE status = 'delivered';

CREATE TABLE signing_secrets (
    tenant     text PRIMARY KEY,
    secret     text NOT NULL,
    previous   text,
    rotated_at integer NOT NULL
) STRICT;

CREATE TABLE retention (
    tenant text PRIMARY KEY,
    ttl    integer NOT NULL,
    swept  integer NOT NULL
) STRICT;

CREATE TABLE holdings (
    thread integer NOT NULL,
    tenant text NOT NULL,
    kind   text NOT NULL,
    item   text NOT NULL,
    loose  integer,
    PRIMARY KEY (thread, kind, item)
) STRICT;
CREATE INDEX holdings_by_item ON holdings (tenant, kind, item);
CREATE INDEX holdings_loose ON holdings (loose) WHERE loose IS NOT NULL;

CREATE TABLE objects (
    generation blob PRIMARY KEY,
    size       integer,
    garbage    integer NOT NULL DEFAULT false,
    tenant     text NOT NULL,
    hash       text NOT NULL
) STRICT;
CREATE UNIQUE INDEX objects_by_hash ON objects (tenant, hash) WHERE NOT garbage;
CREATE INDEX objects_to_collect ON objects (generation) WHERE garbage;

CREATE TABLE api_keys (
    id         text PRIMARY KEY,
    hash       blob NOT NULL UNIQUE,
    tenant     text NOT NULL,
    name       text NOT NULL,
    role       text NOT NULL,
    end_user   text,
    created_at integer NOT NULL,
    expires_at integer,
    revoked_at integer
) STRICT;
CREATE INDEX api_keys_by_tenant ON api_keys (tenant, id);
CREATE INDEX api_keys_by_user ON api_keys (end_user, tenant) WHERE end_user IS NOT NULL;

CREATE TABLE audit (
    key        integer PRIMARY KEY AUTOINCREMENT,
    created_at integer NOT NULL,
    tenant     text NOT NULL,
    actor      text NOT NULL,
    end_user   text,
    action     text NOT NULL,
    outcome    text,
    target     blob NOT NULL,
    detail     blob NOT NULL
) STRICT;
CREATE INDEX audit_by_tenant ON audit (tenant, key) WHERE key > 0;
CREATE INDEX audit_by_target ON audit (target, tenant, key);
CREATE INDEX audit_by_user ON audit (end_user, tenant) WHERE end_user IS NOT NULL;
CREATE INDEX audit_by_age ON audit (created_at);

CREATE TABLE rates (
    tenant  text PRIMARY KEY,
    full_at integer NOT NULL
) STRICT;

CREATE TABLE charges (
    key         integer PRIMARY KEY AUTOINCREMENT,
    calls       integer NOT NULL,
    input       integer NOT NULL,
    output      integer NOT NULL,
    cache_read  integer NOT NULL,
    cache_write integer NOT NULL,
    cost        integer NOT NULL,
    tenant      text NOT NULL,
    day         integer NOT NULL,
    end_user    text NOT NULL,
    agent       text NOT NULL,
    version     integer NOT NULL,
    model       text NOT NULL
) STRICT;

CREATE TABLE usage (
    calls       integer NOT NULL,
    input       integer NOT NULL,
    output      integer NOT NULL,
    cache_read  integer NOT NULL,
    cache_write integer NOT NULL,
    cost        integer NOT NULL,
    tenant      text NOT NULL,
    day         integer NOT NULL,
    end_user    text NOT NULL,
    agent       text NOT NULL,
    version     integer NOT NULL,
    model       text NOT NULL,
    PRIMARY KEY (tenant, day, end_user, agent, version, model)
) STRICT;
CREATE INDEX usage_by_user ON usage (end_user, tenant) WHERE end_user <> '';

CREATE TABLE spending (
    tenant text NOT NULL,
    day    integer NOT NULL,
    tokens integer NOT NULL,
    cost   integer NOT NULL,
    PRIMARY KEY (tenant, day)
) STRICT;
