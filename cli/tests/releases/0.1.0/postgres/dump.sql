--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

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

--
-- Name: now_ms(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.now_ms() RETURNS bigint
    LANGUAGE sql STABLE
    RETURN ((date_part('epoch'::text, statement_timestamp()) * (1000)::double precision))::bigint;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: active_runs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.active_runs (
    id uuid NOT NULL,
    key bigint NOT NULL,
    thread bigint NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    base bigint,
    seq bigint DEFAULT 0 NOT NULL,
    last_commit bigint DEFAULT 0 NOT NULL,
    inbox bigint DEFAULT 0 NOT NULL,
    orphaned bigint DEFAULT 0 NOT NULL,
    start_at bigint,
    stop_at bigint,
    started_at bigint,
    ready_at bigint DEFAULT public.now_ms() NOT NULL,
    format bigint DEFAULT 1 NOT NULL,
    brake bigint,
    request bigint,
    parent uuid,
    root uuid,
    worker uuid,
    scheduled boolean DEFAULT false NOT NULL,
    receivers text COLLATE pg_catalog."C",
    phase text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    priority bigint DEFAULT 0 NOT NULL,
    agent_limit bigint,
    key_limit bigint,
    limit_key text COLLATE pg_catalog."C",
    held text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    secrets bytea
)
WITH (fillfactor='60', autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='2000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');


--
-- Name: agent_labels; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.agent_labels (
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    label text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL
);


--
-- Name: agent_versions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.agent_versions (
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    definition bytea NOT NULL,
    deleted boolean DEFAULT false NOT NULL,
    created_at bigint NOT NULL
);


--
-- Name: agents; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.agents (
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    latest bigint NOT NULL
);


--
-- Name: api_keys; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.api_keys (
    id text NOT NULL COLLATE pg_catalog."C",
    hash bytea NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL COLLATE pg_catalog."C",
    end_user text COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    expires_at bigint,
    revoked_at bigint
);


--
-- Name: audit; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit (
    key bigint NOT NULL,
    created_at bigint NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    actor text NOT NULL COLLATE pg_catalog."C",
    end_user text COLLATE pg_catalog."C",
    action text NOT NULL COLLATE pg_catalog."C",
    outcome text COLLATE pg_catalog."C",
    target bytea NOT NULL,
    detail bytea NOT NULL
);


--
-- Name: audit_key_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.audit ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: brakes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.brakes (
    key bigint NOT NULL,
    created_at bigint NOT NULL,
    lifted boolean DEFAULT false NOT NULL,
    by_operator boolean NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    tool text NOT NULL COLLATE pg_catalog."C",
    actor text NOT NULL COLLATE pg_catalog."C",
    reason bytea NOT NULL
);


--
-- Name: brakes_key_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.brakes ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.brakes_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: charges; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.charges (
    key bigint NOT NULL,
    calls bigint NOT NULL,
    input bigint NOT NULL,
    output bigint NOT NULL,
    cache_read bigint NOT NULL,
    cache_write bigint NOT NULL,
    cost bigint NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    day bigint NOT NULL,
    end_user text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    model text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_threshold='2000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');


--
-- Name: charges_key_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.charges ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.charges_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: holdings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.holdings (
    thread bigint NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    item text NOT NULL COLLATE pg_catalog."C",
    loose bigint
);


--
-- Name: idempotency_keys; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.idempotency_keys (
    tenant text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    fingerprint uuid NOT NULL,
    run uuid NOT NULL,
    created_at bigint NOT NULL,
    end_user text COLLATE pg_catalog."C"
);


--
-- Name: inbox; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.inbox (
    run uuid NOT NULL,
    no bigint NOT NULL,
    worker uuid,
    letter bytea NOT NULL
);


--
-- Name: log; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.log (
    thread bigint NOT NULL,
    seq bigint NOT NULL,
    rewinds boolean DEFAULT false NOT NULL,
    payload bytea NOT NULL
);


--
-- Name: memories; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.memories (
    id bigint NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    bulk bigint NOT NULL,
    ttl bigint,
    expires_at bigint,
    tenant text NOT NULL COLLATE pg_catalog."C",
    end_user text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    value bytea NOT NULL,
    words tsvector NOT NULL
);


--
-- Name: memories_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.memories ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.memories_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: memory_calls; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.memory_calls (
    digest uuid NOT NULL,
    run uuid NOT NULL,
    created_at bigint NOT NULL,
    done boolean NOT NULL
);


--
-- Name: migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.migrations (
    version bigint NOT NULL,
    needs bigint NOT NULL
);


--
-- Name: objects; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.objects (
    generation uuid NOT NULL,
    size bigint,
    garbage boolean DEFAULT false NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: occurrences; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.occurrences (
    schedule bigint NOT NULL,
    due bigint NOT NULL,
    manual bigint NOT NULL,
    started_at bigint,
    ended_at bigint,
    run uuid,
    tenant text NOT NULL COLLATE pg_catalog."C",
    outcome text NOT NULL COLLATE pg_catalog."C",
    detail bytea
);


--
-- Name: outbox; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.outbox (
    key bigint NOT NULL,
    thread bigint NOT NULL,
    attempts bigint DEFAULT 0 NOT NULL,
    parts bigint DEFAULT 0 NOT NULL,
    created_at bigint NOT NULL,
    next_at bigint,
    ended_at bigint,
    run uuid NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    receiver text NOT NULL COLLATE pg_catalog."C",
    event text NOT NULL COLLATE pg_catalog."C",
    status text DEFAULT 'pending'::text NOT NULL COLLATE pg_catalog."C",
    error bytea,
    request bytea
);


--
-- Name: outbox_key_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.outbox ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.outbox_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: prompts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.prompts (
    tenant text NOT NULL COLLATE pg_catalog."C",
    digest uuid NOT NULL,
    lasting boolean NOT NULL,
    body bytea NOT NULL
);


--
-- Name: rates; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.rates (
    tenant text NOT NULL COLLATE pg_catalog."C",
    full_at bigint NOT NULL
);


--
-- Name: requests; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.requests (
    key bigint NOT NULL,
    run uuid NOT NULL,
    id bigint NOT NULL,
    deadline bigint,
    unlisted boolean NOT NULL,
    root uuid,
    tenant text NOT NULL COLLATE pg_catalog."C",
    payload bytea NOT NULL
);


--
-- Name: requests_key_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.requests ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.requests_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: retention; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.retention (
    tenant text NOT NULL COLLATE pg_catalog."C",
    ttl bigint NOT NULL,
    swept bigint NOT NULL
);


--
-- Name: runs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.runs (
    id uuid NOT NULL,
    key bigint NOT NULL,
    thread bigint NOT NULL,
    agent_version bigint NOT NULL,
    created_at bigint NOT NULL,
    started_at bigint,
    ended_at bigint,
    base bigint,
    seq bigint,
    last_commit bigint,
    parent uuid,
    deleted boolean,
    tenant text NOT NULL COLLATE pg_catalog."C",
    thread_id text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    end_user text COLLATE pg_catalog."C",
    status text COLLATE pg_catalog."C",
    metadata bytea,
    spec bytea NOT NULL,
    outcome bytea
);


--
-- Name: runs_key_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.runs ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.runs_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: schedules; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.schedules (
    key bigint NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    anchor bigint NOT NULL,
    next_due bigint,
    fire_at bigint,
    pending bigint DEFAULT 0 NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    creator uuid,
    paused boolean NOT NULL,
    parallel boolean NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    thread_id text COLLATE pg_catalog."C",
    end_user text COLLATE pg_catalog."C",
    problem bytea,
    definition bytea NOT NULL
);


--
-- Name: schedules_key_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.schedules ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.schedules_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: sequences; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sequences (
    tenant text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    digest uuid NOT NULL,
    succeeded bigint NOT NULL,
    failed bigint NOT NULL,
    updated_at bigint NOT NULL,
    steps bytea NOT NULL
);


--
-- Name: signing_secrets; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.signing_secrets (
    tenant text NOT NULL COLLATE pg_catalog."C",
    secret text NOT NULL,
    previous text,
    rotated_at bigint NOT NULL
);


--
-- Name: skill_files; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.skill_files (
    tenant text NOT NULL COLLATE pg_catalog."C",
    digest uuid NOT NULL,
    content bytea NOT NULL
);


--
-- Name: skill_versions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.skill_versions (
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    manifest bytea NOT NULL,
    deleted boolean DEFAULT false NOT NULL,
    created_at bigint NOT NULL
);


--
-- Name: skills; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.skills (
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    latest bigint NOT NULL
);


--
-- Name: snapshots; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.snapshots (
    thread bigint NOT NULL,
    seq bigint NOT NULL,
    payload bytea NOT NULL
);


--
-- Name: spending; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.spending (
    tenant text NOT NULL COLLATE pg_catalog."C",
    day bigint NOT NULL,
    tokens bigint NOT NULL,
    cost bigint NOT NULL
)
WITH (fillfactor='50');


--
-- Name: tags; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tags (
    tag uuid NOT NULL,
    owner bigint NOT NULL,
    thread bigint NOT NULL
);


--
-- Name: threads; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.threads (
    key bigint NOT NULL,
    seq bigint DEFAULT 0 NOT NULL,
    behind bigint DEFAULT 0 NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    ttl bigint,
    check_at bigint,
    head uuid,
    is_child boolean DEFAULT false NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    end_user text COLLATE pg_catalog."C",
    metadata bytea
)
WITH (fillfactor='90');


--
-- Name: threads_key_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.threads ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.threads_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: usage; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage (
    calls bigint NOT NULL,
    input bigint NOT NULL,
    output bigint NOT NULL,
    cache_read bigint NOT NULL,
    cache_write bigint NOT NULL,
    cost bigint NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    day bigint NOT NULL,
    end_user text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    model text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='80');


--
-- Name: workers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.workers (
    id uuid NOT NULL,
    renewed_at bigint NOT NULL,
    lease_ms bigint NOT NULL,
    grace_ms bigint NOT NULL,
    any_run boolean NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    lost boolean DEFAULT false NOT NULL,
    drained boolean NOT NULL,
    informed_at bigint NOT NULL,
    started_at bigint NOT NULL,
    slots bigint NOT NULL,
    pid bigint NOT NULL,
    host text NOT NULL,
    version text NOT NULL
)
WITH (fillfactor='20');


--
-- Data for Name: active_runs; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.active_runs VALUES ('01941a89-0e39-7071-ad5e-a3ac55004921', 8, 10, 2, 0, 6, 273766080073076790, 0, 0, NULL, NULL, 1735611977283, 1735611977278, 1, NULL, NULL, NULL, NULL, NULL, false, 'webhook:ledger', 'waiting', 'default', 'default', 'a', 0, NULL, NULL, NULL, '', NULL);
INSERT INTO public.active_runs VALUES ('01941a89-0e86-7106-93cd-3e2d6c748784', 12, 14, 1, 0, 7, 3400880626839489397, 0, 0, NULL, NULL, 1735611977355, 1735611977353, 1, NULL, NULL, NULL, NULL, '01941a89-0d17-71f1-aa49-9ef7406ff983', false, 'webhook:ledger', 'running', 'default', 'default', 'payer', 0, NULL, NULL, NULL, '', '\x019ded08c2e17cf486416017bb7c107e42b8fb17cb9df1cc5dd7ee6ea2089ab6cd307fa8f2a532c75f5f3d38fe7817f185dab22a4a0bb98fd876');
INSERT INTO public.active_runs VALUES ('01941a89-0e52-77f5-95fd-9d89a22be9f2', 9, 11, 2, 0, 7, 4990248627155885693, 0, 0, NULL, NULL, 1735611977303, 1735611977301, 1, NULL, NULL, NULL, NULL, NULL, false, 'webhook:ledger', 'waiting', 'default', 'default', 'clerk', 0, NULL, NULL, NULL, '', NULL);
INSERT INTO public.active_runs VALUES ('01941a89-0e95-745c-ba65-cf1f9530a5db', 13, 14, 0, NULL, 0, 0, 0, 0, NULL, NULL, NULL, 1735611977372, 1, NULL, NULL, NULL, NULL, NULL, false, 'webhook:ledger', 'behind', 'default', 'default', 'a', 0, NULL, NULL, NULL, '', NULL);
INSERT INTO public.active_runs VALUES ('01941a89-0e5f-76f4-999c-2d41f9383409', 10, 12, 2, 0, 6, 4564355257439454668, 0, 0, NULL, NULL, 1735611977317, 1735611977315, 1, NULL, 6, '01941a89-0e52-77f5-95fd-9d89a22be9f2', '01941a89-0e52-77f5-95fd-9d89a22be9f2', NULL, false, 'webhook:ledger', 'waiting', 'default', 'default', 'a', 0, NULL, NULL, NULL, '', NULL);
INSERT INTO public.active_runs VALUES ('01941a89-0e9d-72a2-a978-4e17dadce7a3', 14, 17, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL, 1735611977375, 1, NULL, NULL, NULL, NULL, NULL, false, 'webhook:ledger', 'ready', 'default', 'default', 'a', 0, NULL, NULL, NULL, '', NULL);
INSERT INTO public.active_runs VALUES ('01941a89-0e72-7733-bbc0-b0657003510c', 11, 13, 2, 0, 14, 4931088436945465283, 0, 0, NULL, NULL, 1735611977336, 1735611977334, 1, NULL, NULL, NULL, NULL, NULL, false, 'webhook:ledger', 'waiting', 'default', 'default', 'painter', 0, NULL, NULL, NULL, '', NULL);


--
-- Data for Name: agent_labels; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.agent_labels VALUES ('default', 'a', 'prod', 1);


--
-- Data for Name: agent_versions; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.agent_versions VALUES ('default', 'a', 1, '\x017b226e616d65223a2261222c226d6f64656c223a226c6f63616c2f6d222c22696e737472756374696f6e73223a2242652062726965662e222c226d61785f7374657073223a3130302c226d6f64656c5f72657472696573223a387d', false, 1735611976436);
INSERT INTO public.agent_versions VALUES ('default', 'a', 2, '\x017b226e616d65223a2261222c226d6f64656c223a226c6f63616c2f6d222c22746f6f6c73223a5b7b226e616d65223a226563686f222c22617070726f76616c223a227265717569726564227d5d2c226d61785f7374657073223a3130302c226d6f64656c5f72657472696573223a387d', false, 1735611976440);
INSERT INTO public.agent_versions VALUES ('default', 'clerk', 1, '\x017b226e616d65223a22636c65726b222c226d6f64656c223a226c6f63616c2f6d222c2273616e64626f78223a7b22707265736574223a22776f726b73706163655f7772697465227d2c227375626167656e7473223a5b2261225d2c22736b696c6c73223a5b22696e766f69636573225d2c226d61785f7374657073223a3130302c226d6f64656c5f72657472696573223a387d', false, 1735611976444);
INSERT INTO public.agent_versions VALUES ('default', 'payer', 1, '\x017b226e616d65223a227061796572222c226d6f64656c223a226c6f63616c2f6d222c22746f6f6c73223a5b7b226e616d65223a22706179222c226f6e5f756e6b6e6f776e5f6f7574636f6d65223a227265747279222c2262696e64223a7b22746f6b656e223a22736563726574732e746f6b656e227d7d5d2c226d61785f7374657073223a3130302c226d6f64656c5f72657472696573223a387d', false, 1735611976447);
INSERT INTO public.agent_versions VALUES ('default', 'painter', 1, '\x017b226e616d65223a227061696e746572222c226d6f64656c223a226c6f63616c2f6d222c227374617465223a7b22706c616e223a7b2272656475636572223a227265706c616365227d2c22636f6c6f7572223a7b2272656475636572223a227265706c616365227d7d2c226772617068223a7b226e6f646573223a7b22706c616e223a7b226b696e64223a226d6f64656c222c22696e707574223a227b7b20696e707574207d7d222c226f7574707574223a22706c616e227d2c2261736b223a7b226b696e64223a2268756d616e222c227175657374696f6e223a22576869636820636f6c6f75723f222c226f7574707574223a22636f6c6f7572227d7d2c226564676573223a5b7b2266726f6d223a5b227374617274225d2c22746f223a5b22706c616e225d7d2c7b2266726f6d223a5b22706c616e225d2c22746f223a5b2261736b225d7d2c7b2266726f6d223a5b2261736b225d2c22746f223a5b22656e64225d7d5d2c22737465705f6c696d6974223a3130302c226f7574707574223a2273746174652e706c616e202b20272c2027202b2073746174652e636f6c6f7572227d2c226d61785f7374657073223a3130302c226d6f64656c5f72657472696573223a387d', false, 1735611976455);


--
-- Data for Name: agents; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.agents VALUES ('default', 'a', 2);
INSERT INTO public.agents VALUES ('default', 'clerk', 1);
INSERT INTO public.agents VALUES ('default', 'payer', 1);
INSERT INTO public.agents VALUES ('default', 'painter', 1);


--
-- Data for Name: api_keys; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.api_keys VALUES ('af1d8e9a9049', '\xe99f75809a77e036732ce911f2aed7770c00488775277178e3ab35e3438e0c50', 'default', 'ci', 'admin', NULL, 1735611976478, NULL, NULL);


--
-- Data for Name: audit; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (1, 1735611976423, 'default', 'local', NULL, 'ApplySkills', 'OK', '\x534b494c4c2e6d64', '\x');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (2, 1735611976433, 'default', 'local', NULL, 'ApplyAgent', 'OK', '\x61', '\x');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (3, 1735611976439, 'default', 'local', NULL, 'ApplyAgent', 'OK', '\x61', '\x');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (4, 1735611976442, 'default', 'local', NULL, 'ApplyAgent', 'OK', '\x636c65726b', '\x');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (5, 1735611976446, 'default', 'local', NULL, 'ApplyAgent', 'OK', '\x7061796572', '\x');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (6, 1735611976452, 'default', 'local', NULL, 'ApplyAgent', 'OK', '\x7061696e746572', '\x');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (7, 1735611976457, 'default', 'local', NULL, 'SetAgentLabel', 'OK', '\x614031', '\x70726f64');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (8, 1735611976462, 'default', 'local', NULL, 'CreateSchedule', 'OK', '\x6461696c79', '\x');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (9, 1735611976470, 'default', 'local', NULL, 'PutMemory', 'OK', '\x', '\x');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (10, 1735611976473, 'default', 'local', NULL, 'PauseRuns', 'OK', '\x62616e6b2e726566756e64', '\x');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (11, 1735611976478, 'default', 'local', NULL, 'CreateKey', 'OK', '\x616631643865396139303439', '\x61646d696e');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (12, 1735611977070, 'default', 'local', NULL, 'CreateAndWatchRun', 'OK', '\x656469746564', '\x66726f6d20636865636b706f696e742030');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (13, 1735611977094, 'default', 'local', NULL, 'ForkThread', 'OK', '\x656469746564', '\x666f726b6564');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (14, 1735611977171, 'default', 'local', NULL, 'TriggerSchedule', 'OK', '\x6461696c79', '\x');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (15, 1735611977206, 'default', 'local', NULL, 'DeleteThread', 'OK', '\x6578706f72746564', '\x');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (16, 1735611977259, 'default', 'local', NULL, 'CancelRun', 'OK', '\x30313934316138392d306530312d373265392d613364652d303738363336623132643264', '\x');


--
-- Data for Name: brakes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.brakes OVERRIDING SYSTEM VALUE VALUES (1, 1735611976475, false, true, 'default', '', 'bank.refund', 'local', '\x7468652062616e6b20697320636c6f736564');


--
-- Data for Name: charges; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (1, 1, 10, 5, 0, 0, 20000, 'default', 20088, 'ann', 'a', 1, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (2, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'a', 2, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (3, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'a', 2, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (4, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'clerk', 1, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (5, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'clerk', 1, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (6, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'a', 2, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (7, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'a', 2, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (8, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'a', 2, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (9, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'a', 2, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (10, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'clerk', 1, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (11, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'a', 2, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (12, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'painter', 1, 'local/m');
INSERT INTO public.charges OVERRIDING SYSTEM VALUE VALUES (13, 1, 10, 5, 0, 0, 20000, 'default', 20088, '', 'payer', 1, 'local/m');


--
-- Data for Name: holdings; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.holdings VALUES (5, 'default', 'prompt', '913fc61d-b36f-e0d6-4fa8-e89fce6f7e1d', NULL);
INSERT INTO public.holdings VALUES (5, 'default', 'object', 'a50bb8179dde593ed9cd2e64e60ea5796aa9e032364c2d43968f5dccf15218f6', NULL);
INSERT INTO public.holdings VALUES (5, 'default', 'object', '1aaa040f44f4c0a65ea59ca056ab6bed1112c0c3be5b607b69698dbc1bdae994', NULL);
INSERT INTO public.holdings VALUES (11, 'default', 'prompt', '913fc61d-b36f-e0d6-4fa8-e89fce6f7e1d', NULL);


--
-- Data for Name: idempotency_keys; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.idempotency_keys VALUES ('default', 'first', 'b51b6fe9-6c9f-fe6f-348e-04193728a21b', '01941a89-0d16-755e-8df0-9e6075d0b3ab', 1735611977002, 'ann');
INSERT INTO public.idempotency_keys VALUES ('default', '01941a89-0d52-7721-9828-105d239cafa0', 'a9fef62c-3c1a-64be-5a2c-0d4db1948a6c', '01941a89-0d52-7721-9828-105ea9143587', 1735611977048, NULL);
INSERT INTO public.idempotency_keys VALUES ('default', '01941a89-0d6b-750e-9fd1-fd2cab1c26b9', '42614670-9d06-2ecc-38c4-10f9af601c95', '01941a89-0d6e-779a-96cb-23f1a8cd0b84', 1735611977077, NULL);
INSERT INTO public.idempotency_keys VALUES ('default', '01941a89-0d93-70ae-9e61-0de41ce2fc71', 'f405293b-2a76-7c04-f6bc-5a6a36616c14', '01941a89-0d94-76d5-959a-54dee0e2b284', 1735611977113, NULL);
INSERT INTO public.idempotency_keys VALUES ('default', '01941a89-0de3-7185-94e5-ce32a77e71df', '2d48d704-cf64-23ba-fe10-31bc90d65d09', '01941a89-0de3-7185-94e5-ce33198920b2', 1735611977189, NULL);
INSERT INTO public.idempotency_keys VALUES ('default', '01941a89-0e00-7109-a07c-07cdd918a6fc', '9b97590d-4222-2189-472d-dba24909eecf', '01941a89-0e01-72e9-a3de-078636b12d2d', 1735611977219, NULL);
INSERT INTO public.idempotency_keys VALUES ('default', '01941a89-0e39-7071-ad5e-a3ab6b7e011d', 'b3550e30-b991-66f6-9ade-eb0973e2b92c', '01941a89-0e39-7071-ad5e-a3ac55004921', 1735611977278, NULL);
INSERT INTO public.idempotency_keys VALUES ('default', '01941a89-0e51-74dc-8808-6c771b3e59cb', 'feab34b2-b272-9f31-a724-c98149d9188e', '01941a89-0e52-77f5-95fd-9d89a22be9f2', 1735611977301, NULL);
INSERT INTO public.idempotency_keys VALUES ('default', '01941a89-0e72-7733-bbc0-b064dafd861a', '70fe7505-24d7-8e94-6831-3e3df87d5f20', '01941a89-0e72-7733-bbc0-b0657003510c', 1735611977334, NULL);
INSERT INTO public.idempotency_keys VALUES ('default', '01941a89-0e86-7106-93cd-3e2ca7ab8e6a', 'e0940877-4924-821a-4fb2-6d9cb631267d', '01941a89-0e86-7106-93cd-3e2d6c748784', 1735611977353, NULL);
INSERT INTO public.idempotency_keys VALUES ('default', '01941a89-0e95-745c-ba65-cf1ef0251209', 'cde7de7a-f5b4-d50e-3bdb-3d5c99332f9b', '01941a89-0e95-745c-ba65-cf1f9530a5db', 1735611977370, NULL);
INSERT INTO public.idempotency_keys VALUES ('default', '01941a89-0e9d-72a2-a978-4e1626348943', '050c73bc-f6fb-990b-a760-621086a3f8f9', '01941a89-0e9d-72a2-a978-4e17dadce7a3', 1735611977375, NULL);


--
-- Data for Name: inbox; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: log; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.log VALUES (1, 3, false, '\x015b7b226174223a313733353631313937373032372c226576656e7473223a5b7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306431362d373535652d386466302d396536303735643062336162222c226167656e74223a7b226e616d65223a2261222c2276657273696f6e223a317d7d7d5d7d2c7b226174223a313733353631313937373032382c226576656e7473223a5b7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a224772c3bcc39f6520f09f8c8d227d5d7d7d7d5d7d2c7b226174223a313733353631313937373033312c226576656e7473223a5b7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d2c22696e737472756374696f6e73223a223231336332326564373233346562313131313665316538386633313463373363227d7d5d7d5d');
INSERT INTO public.log VALUES (1, 5, false, '\x015b7b226174223a313733353631313937373033392c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2274657874223a2272653a204772c3bcc39f6520f09f8c8d227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b2272756e5f656e646564223a7b2272756e223a2230313934316138392d306431362d373535652d386466302d396536303735643062336162222c2273746f70223a7b22726561736f6e223a22636f6d706c65746564227d7d7d5d7d5d');
INSERT INTO public.log VALUES (2, 3, false, '\x015b7b226174223a313733353631313937373035342c226576656e7473223a5b7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306435322d373732312d393832382d313035656139313433353837222c226167656e74223a7b226e616d65223a2261222c2276657273696f6e223a327d7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a226120736c6970227d5d7d7d7d5d7d2c7b226174223a313733353631313937373035362c226576656e7473223a5b7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d2c22746f6f6c73223a223733313832393564303862616564336531386431663036393533313432346134227d7d5d7d5d');
INSERT INTO public.log VALUES (2, 5, false, '\x015b7b226174223a313733353631313937373036342c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2274657874223a2272653a206120736c6970227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b2272756e5f656e646564223a7b2272756e223a2230313934316138392d306435322d373732312d393832382d313035656139313433353837222c2273746f70223a7b22726561736f6e223a22636f6d706c65746564227d7d7d5d7d5d');
INSERT INTO public.log VALUES (2, 9, true, '\x015b7b226174223a313733353631313937373038332c226576656e7473223a5b7b227265776f756e64223a7b22746f223a307d7d2c7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306436652d373739612d393663622d323366316138636430623834222c226167656e74223a7b226e616d65223a2261222c2276657273696f6e223a327d7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a226d656e646564227d5d7d7d7d2c7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d2c22746f6f6c73223a223733313832393564303862616564336531386431663036393533313432346134227d7d5d7d5d');
INSERT INTO public.log VALUES (2, 11, false, '\x015b7b226174223a313733353631313937373039302c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2274657874223a2272653a206d656e646564227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b2272756e5f656e646564223a7b2272756e223a2230313934316138392d306436652d373739612d393663622d323366316138636430623834222c2273746f70223a7b22726561736f6e223a22636f6d706c65746564227d7d7d5d7d5d');
INSERT INTO public.log VALUES (4, 5, false, '\x015b7b226174223a313733353631313937373038332c226576656e7473223a5b7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306436652d373739612d393663622d323366316138636430623834222c226167656e74223a7b226e616d65223a2261222c2276657273696f6e223a327d7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a226d656e646564227d5d7d7d7d2c7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d2c22746f6f6c73223a223733313832393564303862616564336531386431663036393533313432346134227d7d5d7d2c7b226174223a313733353631313937373039302c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2274657874223a2272653a206d656e646564227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b2272756e5f656e646564223a7b2272756e223a2230313934316138392d306436652d373739612d393663622d323366316138636430623834222c2273746f70223a7b22726561736f6e223a22636f6d706c65746564227d7d7d5d7d5d');
INSERT INTO public.log VALUES (4, 6, false, '\x015b7b226174223a313733353631313937373039352c226576656e7473223a5b7b22666f726b6564223a7b22746872656164223a22656469746564222c226174223a31317d7d5d7d5d');
INSERT INTO public.log VALUES (5, 6, false, '\x015b7b226174223a313733353631313937373131362c226576656e7473223a5b7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306439342d373664352d393539612d353464656530653262323834222c226167656e74223a7b226e616d65223a22636c65726b222c2276657273696f6e223a317d7d7d5d7d2c7b226174223a313733353631313937373131382c226576656e7473223a5b7b2266696c65735f6368616e676564223a7b226361757365223a2275706c6f6164222c227265766973696f6e223a2230313934316138392d306439652d373036342d383434342d306537636339326336336563222c226368616e676573223a7b222f75706c6f6164732f73616c65732e637376223a7b2266696c65223a7b2268616e646c65223a2261353062623831373964646535393365643963643265363465363065613537393661613965303332333634633264343339363866356463636631353231386636222c2273697a65223a392c226d6f6465223a3432307d7d7d7d7d2c7b2273746174655f7772697474656e223a5b7b226669656c64223a2275706c6f616465645f66696c6573222c2272656475636572223a22756e696f6e222c2276616c7565223a5b222f75706c6f6164732f73616c65732e637376225d7d5d7d2c7b226d6573736167655f6164646564223a7b22736f75726365223a226e6f7465222c226d657373616765223a7b2275736572223a5b7b2274657874223a225b4c6f6e6772756e5d205468652075736572206861732075706c6f616465643a5c6e2d205c222f75706c6f6164732f73616c65732e6373765c22202839204229227d5d7d7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a225b5b5c2277726974655f66696c655c222c7b5c22706174685c223a5c222f6f7574707574732f7265706f72742e6d645c222c5c22636f6e74656e745c223a5c225477656c7665206c616d70732e5c5c6e5c227d5d5d227d5d7d7d7d5d7d2c7b226174223a313733353631313937373132322c226576656e7473223a5b7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d2c22696e737472756374696f6e73223a223931336663363164623336666530643634666138653839666365366637653164222c22746f6f6c73223a223366613935336635383765626339643165636432323766326130303437303465227d7d5d7d5d');
INSERT INTO public.log VALUES (5, 8, false, '\x015b7b226174223a313733353631313937373132382c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2263616c6c73223a5b7b226964223a2263616c6c5f335f30222c226e616d65223a2277726974655f66696c65222c22617267756d656e7473223a227b5c22706174685c223a5c222f6f7574707574732f7265706f72742e6d645c222c5c22636f6e74656e745c223a5c225477656c7665206c616d70732e5c5c6e5c227d227d5d7d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b22746f6f6c5f73746172746564223a7b2263616c6c5f6964223a2263616c6c5f335f30222c226964656d706f74656e74223a747275657d7d5d7d5d');
INSERT INTO public.log VALUES (5, 10, false, '\x015b7b226174223a313733353631313937373136312c226576656e7473223a5b7b2266696c65735f6368616e676564223a7b226361757365223a7b2263616c6c223a2263616c6c5f335f30227d2c227265766973696f6e223a2230313934316138392d306461612d373063362d616531632d653138393566313937643237222c226368616e676573223a7b222f6f7574707574732f7265706f72742e6d64223a7b2266696c65223a7b2268616e646c65223a2231616161303430663434663463306136356561353963613035366162366265643131313263306333626535623630376236393639386462633162646165393934222c2273697a65223a31342c226d6f6465223a3432307d7d7d7d7d2c7b22746f6f6c5f66696e6973686564223a7b2263616c6c5f6964223a2263616c6c5f335f30222c22636f6e74656e74223a5b7b2274657874223a2257726f746520313420627974657320746f202f6f7574707574732f7265706f72742e6d642e227d5d7d7d5d7d5d');
INSERT INTO public.log VALUES (5, 12, false, '\x015b7b226174223a313733353631313937373136372c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c325d2c226d657373616765223a7b2274657874223a2257726f746520313420627974657320746f202f6f7574707574732f7265706f72742e6d642e227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b2272756e5f656e646564223a7b2272756e223a2230313934316138392d306439342d373664352d393539612d353464656530653262323834222c2273746f70223a7b22726561736f6e223a22636f6d706c65746564227d7d7d5d7d5d');
INSERT INTO public.log VALUES (7, 3, false, '\x015b7b226174223a313733353631313937373137392c226576656e7473223a5b7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306464342d373133372d623264662d613138633930653934313161222c226167656e74223a7b226e616d65223a2261222c2276657273696f6e223a327d7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a227265706f7274227d5d7d7d7d5d7d2c7b226174223a313733353631313937373138302c226576656e7473223a5b7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d2c22746f6f6c73223a223733313832393564303862616564336531386431663036393533313432346134227d7d5d7d5d');
INSERT INTO public.log VALUES (7, 5, false, '\x015b7b226174223a313733353631313937373138342c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2274657874223a2272653a207265706f7274227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b2272756e5f656e646564223a7b2272756e223a2230313934316138392d306464342d373133372d623264662d613138633930653934313161222c2273746f70223a7b22726561736f6e223a22636f6d706c65746564227d7d7d5d7d5d');
INSERT INTO public.log VALUES (9, 3, false, '\x015b7b226174223a313733353631313937373232332c226576656e7473223a5b7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306530312d373265392d613364652d303738363336623132643264222c226167656e74223a7b226e616d65223a2261222c2276657273696f6e223a327d7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a225b5b5c226563686f5c222c7b5c22746578745c223a5c226e657665725c227d5d5d227d5d7d7d7d2c7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d2c22746f6f6c73223a223733313832393564303862616564336531386431663036393533313432346134227d7d5d7d5d');
INSERT INTO public.log VALUES (9, 6, false, '\x015b7b226174223a313733353631313937373234352c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2263616c6c73223a5b7b226964223a2263616c6c5f375f30222c226e616d65223a226563686f222c22617267756d656e7473223a227b5c22746578745c223a5c226e657665725c227d227d5d7d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b22726571756573745f6f70656e6564223a7b226964223a352c226b696e64223a22617070726f76616c222c2263616c6c5f6964223a2263616c6c5f375f30222c22746f6f6c223a226563686f222c22617267756d656e7473223a227b5c22746578745c223a5c226e657665725c227d227d7d2c2272756e5f73757370656e646564225d7d5d');
INSERT INTO public.log VALUES (9, 8, false, '\x015b7b226174223a313733353631313937373236342c226576656e7473223a5b7b22746f6f6c5f66696e6973686564223a7b2263616c6c5f6964223a2263616c6c5f375f30222c22636f6e74656e74223a5b7b2274657874223a225468652072756e207761732073746f70706564206265666f726520746869732063616c6c20776173206d6164652e227d5d2c2269735f6572726f72223a747275657d7d2c7b2272756e5f656e646564223a7b2272756e223a2230313934316138392d306530312d373265392d613364652d303738363336623132643264222c2273746f70223a7b22726561736f6e223a2263616e63656c6c6564227d7d7d5d7d5d');
INSERT INTO public.log VALUES (10, 3, false, '\x015b7b226174223a313733353631313937373238332c226576656e7473223a5b7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306533392d373037312d616435652d613361633535303034393231222c226167656e74223a7b226e616d65223a2261222c2276657273696f6e223a327d7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a225b5b5c226563686f5c222c7b5c22746578745c223a5c22617070726f7665645c227d5d5d227d5d7d7d7d2c7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d2c22746f6f6c73223a223733313832393564303862616564336531386431663036393533313432346134227d7d5d7d5d');
INSERT INTO public.log VALUES (10, 6, false, '\x015b7b226174223a313733353631313937373239302c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2263616c6c73223a5b7b226964223a2263616c6c5f385f30222c226e616d65223a226563686f222c22617267756d656e7473223a227b5c22746578745c223a5c22617070726f7665645c227d227d5d7d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b22726571756573745f6f70656e6564223a7b226964223a352c226b696e64223a22617070726f76616c222c2263616c6c5f6964223a2263616c6c5f385f30222c22746f6f6c223a226563686f222c22617267756d656e7473223a227b5c22746578745c223a5c22617070726f7665645c227d227d7d2c2272756e5f73757370656e646564225d7d5d');
INSERT INTO public.log VALUES (11, 3, false, '\x015b7b226174223a313733353631313937373330332c226576656e7473223a5b7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306535322d373766352d393566642d396438396132326265396632222c226167656e74223a7b226e616d65223a22636c65726b222c2276657273696f6e223a317d7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a225b5b5c227461736b5c222c7b5c226167656e745c223a5c22615c222c5c2270726f6d70745c223a5c225b5b5c5c5c226563686f5c5c5c222c7b5c5c5c22746578745c5c5c223a5c5c5c2266726f6d20746865206368696c645c5c5c227d5d5d5c227d5d5d227d5d7d7d7d5d7d2c7b226174223a313733353631313937373330352c226576656e7473223a5b7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d2c22696e737472756374696f6e73223a223931336663363164623336666530643634666138653839666365366637653164222c22746f6f6c73223a223366613935336635383765626339643165636432323766326130303437303465227d7d5d7d5d');
INSERT INTO public.log VALUES (11, 7, false, '\x015b7b226174223a313733353631313937373331302c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2263616c6c73223a5b7b226964223a2263616c6c5f395f30222c226e616d65223a227461736b222c22617267756d656e7473223a227b5c226167656e745c223a5c22615c222c5c2270726f6d70745c223a5c225b5b5c5c5c226563686f5c5c5c222c7b5c5c5c22746578745c5c5c223a5c5c5c2266726f6d20746865206368696c645c5c5c227d5d5d5c227d227d5d7d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d5d7d2c7b226174223a313733353631313937373331312c226576656e7473223a5b7b2273746174655f7772697474656e223a5b7b226669656c64223a2264656c65676174696f6e73222c2272656475636572223a2264656c65676174696f6e73222c2276616c7565223a7b2230313934316138392d306535662d373666342d393939632d326434316639333833343039223a7b226167656e74223a22614032222c2270726f6d7074223a225b5b5c226563686f5c222c7b5c22746578745c223a5c2266726f6d20746865206368696c645c227d5d5d222c22737461747573223a2272756e6e696e67227d7d7d5d7d2c7b22726571756573745f6f70656e6564223a7b226964223a362c226b696e64223a226368696c64222c2263616c6c5f6964223a2263616c6c5f395f30222c22746f6f6c223a227461736b222c22617267756d656e7473223a227b5c226167656e745c223a5c22615c222c5c2270726f6d70745c223a5c225b5b5c5c5c226563686f5c5c5c222c7b5c5c5c22746578745c5c5c223a5c5c5c2266726f6d20746865206368696c645c5c5c227d5d5d5c227d222c226368696c64223a2230313934316138392d306535662d373666342d393939632d326434316639333833343039227d7d2c2272756e5f73757370656e646564225d7d5d');
INSERT INTO public.log VALUES (12, 3, false, '\x015b7b226174223a313733353631313937373332302c226576656e7473223a5b7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306535662d373666342d393939632d326434316639333833343039222c226167656e74223a7b226e616d65223a2261222c2276657273696f6e223a327d7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a225b5b5c226563686f5c222c7b5c22746578745c223a5c2266726f6d20746865206368696c645c227d5d5d227d5d7d7d7d5d7d2c7b226174223a313733353631313937373332312c226576656e7473223a5b7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d2c22746f6f6c73223a223733313832393564303862616564336531386431663036393533313432346134227d7d5d7d5d');
INSERT INTO public.log VALUES (12, 6, false, '\x015b7b226174223a313733353631313937373332352c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2263616c6c73223a5b7b226964223a2263616c6c5f31305f30222c226e616d65223a226563686f222c22617267756d656e7473223a227b5c22746578745c223a5c2266726f6d20746865206368696c645c227d227d5d7d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b22726571756573745f6f70656e6564223a7b226964223a352c226b696e64223a22617070726f76616c222c2263616c6c5f6964223a2263616c6c5f31305f30222c22746f6f6c223a226563686f222c22617267756d656e7473223a227b5c22746578745c223a5c2266726f6d20746865206368696c645c227d227d7d2c2272756e5f73757370656e646564225d7d5d');
INSERT INTO public.log VALUES (14, 3, false, '\x015b7b226174223a313733353631313937373335352c226576656e7473223a5b7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306538362d373130362d393363642d336532643663373438373834222c226167656e74223a7b226e616d65223a227061796572222c2276657273696f6e223a317d7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a225b5b5c227061795c222c7b5c226f726465725c223a317d5d2c5b5c227061795c222c7b5c226f726465725c223a327d5d5d227d5d7d7d7d5d7d2c7b226174223a313733353631313937373335372c226576656e7473223a5b7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d2c22746f6f6c73223a223330376237666431366433353864346232643931366631363131313731666363227d7d5d7d5d');
INSERT INTO public.log VALUES (14, 6, false, '\x015b7b226174223a313733353631313937373336312c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2263616c6c73223a5b7b226964223a2263616c6c5f31325f30222c226e616d65223a22706179222c22617267756d656e7473223a227b5c226f726465725c223a317d227d2c7b226964223a2263616c6c5f31325f31222c226e616d65223a22706179222c22617267756d656e7473223a227b5c226f726465725c223a327d227d5d7d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b22746f6f6c5f73746172746564223a7b2263616c6c5f6964223a2263616c6c5f31325f30222c22617267756d656e7473223a227b5c226f726465725c223a317d227d7d2c7b22746f6f6c5f73746172746564223a7b2263616c6c5f6964223a2263616c6c5f31325f31222c22617267756d656e7473223a227b5c226f726465725c223a327d227d7d5d7d5d');
INSERT INTO public.log VALUES (14, 7, false, '\x015b7b226174223a313733353631313937373336332c226576656e7473223a5b7b22746f6f6c5f66696e6973686564223a7b2263616c6c5f6964223a2263616c6c5f31325f30222c22636f6e74656e74223a5b7b2274657874223a22706169642031227d5d7d7d5d7d5d');
INSERT INTO public.log VALUES (13, 6, false, '\x015b7b226174223a313733353631313937373333372c226576656e7473223a5b7b2272756e5f73746172746564223a7b2272756e223a2230313934316138392d306537322d373733332d626263302d623036353730303335313063222c226167656e74223a7b226e616d65223a227061696e746572222c2276657273696f6e223a317d7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a227061696e74206974227d5d7d7d7d2c7b2273757065725f737465705f73746172746564223a7b2273746570223a312c226e6f646573223a5b22706c616e225d7d7d5d7d2c7b226174223a313733353631313937373333372c2273636f7065223a22706c616e3a31222c226576656e7473223a5b7b226e6f64655f73746172746564223a7b7d7d2c7b226d6573736167655f6164646564223a7b226d657373616765223a7b2275736572223a5b7b2274657874223a227061696e74206974227d5d7d7d7d2c7b2270726f6d70745f736574223a7b226d6f64656c223a7b226e616d65223a226c6f63616c2f6d227d7d7d5d7d5d');
INSERT INTO public.log VALUES (13, 8, false, '\x015b7b226174223a313733353631313937373334312c2273636f7065223a22706c616e3a31222c226576656e7473223a5b7b226d6f64656c5f7265706c696564223a7b22617474656d7074223a5b312c315d2c226d657373616765223a7b2274657874223a2272653a207061696e74206974227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d7d7d2c7b226e6f64655f66696e6973686564223a7b22777269746573223a5b7b226669656c64223a22706c616e222c2276616c7565223a2272653a207061696e74206974227d5d7d7d5d7d5d');
INSERT INTO public.log VALUES (13, 14, false, '\x015b7b226174223a313733353631313937373334322c226576656e7473223a5b2273757065725f737465705f656e646564225d7d2c7b226174223a313733353631313937373334332c226576656e7473223a5b7b2273757065725f737465705f73746172746564223a7b2273746570223a322c226e6f646573223a5b2261736b225d7d7d5d7d2c7b226174223a313733353631313937373334332c2273636f7065223a2261736b3a32222c226576656e7473223a5b7b226e6f64655f73746172746564223a7b7d7d2c7b2263616c6c5f706c616e6e6564223a7b226964223a2263616c6c222c226e616d65223a2261736b5f75736572222c22617267756d656e7473223a227b5c227175657374696f6e5c223a5c22576869636820636f6c6f75723f5c227d227d7d2c7b22726571756573745f6f70656e6564223a7b226964223a31332c226b696e64223a227175657374696f6e222c2263616c6c5f6964223a2263616c6c222c22746f6f6c223a2261736b5f75736572222c22617267756d656e7473223a227b5c227175657374696f6e5c223a5c22576869636820636f6c6f75723f5c227d222c2273636f7065223a2261736b3a32227d7d5d7d2c7b226174223a313733353631313937373334342c226576656e7473223a5b2272756e5f73757370656e646564225d7d5d');


--
-- Data for Name: memories; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.memories OVERRIDING SYSTEM VALUE VALUES (1, 1735611976472, 1735611976472, 5, NULL, NULL, 'default', '', 'facts', 'taste', '\x017b2274657874223a22416e6e206c696b657320677265656e206c616d7073227d', '''591555de9285ann'' ''591555de9285green'' ''591555de9285lamp'' ''591555de9285like'' ''591555de9285tast''');


--
-- Data for Name: memory_calls; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: migrations; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.migrations VALUES (1, 0);


--
-- Data for Name: objects; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.objects VALUES ('01941a89-0d8d-731c-b412-d08751878b24', 9, false, 'default', 'a50bb8179dde593ed9cd2e64e60ea5796aa9e032364c2d43968f5dccf15218f6');
INSERT INTO public.objects VALUES ('01941a89-0dc5-737f-b7e4-c199001c595b', 14, false, 'default', '1aaa040f44f4c0a65ea59ca056ab6bed1112c0c3be5b607b69698dbc1bdae994');


--
-- Data for Name: occurrences; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.occurrences VALUES (1, 1735611977172, 1, 1735611977175, 1735611977185, '01941a89-0dd4-7137-b2df-a18c90e9411a', 'default', 'succeeded', NULL);


--
-- Data for Name: outbox; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (2, 2, 1, 0, 1735611977065, NULL, 1735611977245, '01941a89-0d52-7721-9828-105ea9143587', 'default', 'webhook:ledger', 'succeeded', 'delivered', NULL, NULL);
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (3, 2, 1, 0, 1735611977091, NULL, 1735611977249, '01941a89-0d6e-779a-96cb-23f1a8cd0b84', 'default', 'webhook:ledger', 'succeeded', 'delivered', NULL, NULL);
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (5, 7, 1, 0, 1735611977185, NULL, 1735611977250, '01941a89-0dd4-7137-b2df-a18c90e9411a', 'default', 'webhook:ledger', 'succeeded', 'delivered', NULL, NULL);
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (1, 1, 1, 0, 1735611977040, NULL, 1735611977250, '01941a89-0d16-755e-8df0-9e6075d0b3ab', 'default', 'webhook:ledger', 'succeeded', 'delivered', NULL, NULL);
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (4, 5, 1, 0, 1735611977168, NULL, 1735611977250, '01941a89-0d94-76d5-959a-54dee0e2b284', 'default', 'webhook:ledger', 'succeeded', 'delivered', NULL, NULL);
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (7, 9, 0, 0, 1735611977253, 1735611977253, NULL, '01941a89-0e01-72e9-a3de-078636b12d2d', 'default', 'webhook:ledger', 'waiting', 'pending', NULL, '\x015b2230313934316138392d306530312d373265392d613364652d303738363336623132643264222c7b226964223a352c226b696e64223a22617070726f76616c222c2263616c6c5f6964223a2263616c6c5f375f30222c22746f6f6c223a226563686f222c22617267756d656e7473223a227b5c22746578745c223a5c226e657665725c227d227d5d');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (8, 9, 0, 0, 1735611977270, 1735611977270, NULL, '01941a89-0e01-72e9-a3de-078636b12d2d', 'default', 'webhook:ledger', 'cancelled', 'pending', NULL, NULL);
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (9, 10, 0, 0, 1735611977294, 1735611977294, NULL, '01941a89-0e39-7071-ad5e-a3ac55004921', 'default', 'webhook:ledger', 'waiting', 'pending', NULL, '\x015b2230313934316138392d306533392d373037312d616435652d613361633535303034393231222c7b226964223a352c226b696e64223a22617070726f76616c222c2263616c6c5f6964223a2263616c6c5f385f30222c22746f6f6c223a226563686f222c22617267756d656e7473223a227b5c22746578745c223a5c22617070726f7665645c227d227d5d');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (10, 11, 0, 0, 1735611977327, 1735611977327, NULL, '01941a89-0e52-77f5-95fd-9d89a22be9f2', 'default', 'webhook:ledger', 'waiting', 'pending', NULL, '\x015b2230313934316138392d306535662d373666342d393939632d326434316639333833343039222c7b226964223a352c226b696e64223a22617070726f76616c222c2263616c6c5f6964223a2263616c6c5f31305f30222c22746f6f6c223a226563686f222c22617267756d656e7473223a227b5c22746578745c223a5c2266726f6d20746865206368696c645c227d227d5d');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (11, 13, 0, 0, 1735611977347, 1735611977347, NULL, '01941a89-0e72-7733-bbc0-b0657003510c', 'default', 'webhook:ledger', 'waiting', 'pending', NULL, '\x015b2230313934316138392d306537322d373733332d626263302d623036353730303335313063222c7b226964223a31332c226b696e64223a227175657374696f6e222c2263616c6c5f6964223a2263616c6c222c22746f6f6c223a2261736b5f75736572222c22617267756d656e7473223a227b5c227175657374696f6e5c223a5c22576869636820636f6c6f75723f5c227d222c2273636f7065223a2261736b3a32227d5d');


--
-- Data for Name: prompts; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.prompts VALUES ('default', '213c22ed-7234-eb11-116e-1e88f314c73c', true, '\x42652062726965662e');
INSERT INTO public.prompts VALUES ('default', '7318295d-08ba-ed3e-18d1-f069531424a4', true, '\x5b7b226e616d65223a226563686f222c226465736372697074696f6e223a2252657475726e7320697473207465787420756e6368616e6765642e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b2274657874223a7b2274797065223a22737472696e67227d7d2c227265717569726564223a5b2274657874225d7d7d5d');
INSERT INTO public.prompts VALUES ('default', '913fc61d-b36f-e0d6-4fa8-e89fce6f7e1d', false, '\x596f75206861766520736b696c6c733a20696e737472756374696f6e7320616e642066696c657320666f7220706172746963756c6172207461736b732e205768656e2061207461736b206d617463686573206f6e652c2063616c6c206c6f61645f736b696c6c207769746820697473206e616d65206265666f726520796f7520626567696e2c20616e6420666f6c6c6f77207768617420697420736179732e2054686520736b696c6c73206172653a0a2d20696e766f696365733a20436865636b7320616e20696e766f6963652e');
INSERT INTO public.prompts VALUES ('default', '3fa953f5-87eb-c9d1-ecd2-27f2a004704e', true, '\x5b7b226e616d65223a2262617368222c226465736372697074696f6e223a2252756e73206120636f6d6d616e64207769746820626173682c20616e642072657475726e7320697473206f75747075742e20576f726b20696e202f776f726b73706163652c2077686572652072656c61746976652070617468732073746172742e20546865207573657227732066696c65732061726520696e202f75706c6f6164732c20616e64207768617420796f75206d616b6520666f72207468656d20676f657320696e202f6f7574707574732e204f6e6c792066696c6573207468657265206c6173743a206e6f207661726961626c652c206469726563746f7279206368616e67652c206261636b67726f756e642070726f63657373206f72202f746d70207265616368657320746865206e65787420636f6d6d616e642c20616e642069676e6f72656420666f6c646572732073756368206173206e6f64655f6d6f64756c657320616e64202e76656e76206d617920626520676f6e65206279207468656e2e205468657265206973206e6f206e6574776f726b2e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b22636f6d6d616e64223a7b2274797065223a22737472696e67222c226d696e4c656e677468223a317d2c2274696d656f7574223a7b2274797065223a22696e7465676572222c226d696e696d756d223a312c226465736372697074696f6e223a22496e207365636f6e64732e2042792064656661756c74203132302e227d7d2c227265717569726564223a5b22636f6d6d616e64225d7d7d2c7b226e616d65223a2277726974655f66696c65222c226465736372697074696f6e223a2243726561746573206f72207265706c61636573206120746578742066696c652c20776974682069747320666f6c646572732e20576f726b20696e202f776f726b73706163652c2077686572652072656c61746976652070617468732073746172742e20546865207573657227732066696c65732061726520696e202f75706c6f6164732c20616e64207768617420796f75206d616b6520666f72207468656d20676f657320696e202f6f7574707574732e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b2270617468223a7b2274797065223a22737472696e67222c226d696e4c656e677468223a317d2c22636f6e74656e74223a7b2274797065223a22737472696e67227d7d2c227265717569726564223a5b2270617468222c22636f6e74656e74225d7d7d2c7b226e616d65223a22656469745f66696c65222c226465736372697074696f6e223a225265706c61636573207465787420696e20612066696c652e20606f6c645f7465787460206d7573742062652074686572652065786163746c79206f6e63652c20756e6c65737320607265706c6163655f616c6c60206973207365742e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b2270617468223a7b2274797065223a22737472696e67222c226d696e4c656e677468223a317d2c226f6c645f74657874223a7b2274797065223a22737472696e67222c226d696e4c656e677468223a317d2c226e65775f74657874223a7b2274797065223a22737472696e67227d2c227265706c6163655f616c6c223a7b2274797065223a22626f6f6c65616e227d7d2c227265717569726564223a5b2270617468222c226f6c645f74657874222c226e65775f74657874225d7d7d2c7b226e616d65223a22726561645f66696c65222c226465736372697074696f6e223a225265616473206120746578742066696c652c206f7220736f6d65206f6620697473206c696e65732e20576f726b20696e202f776f726b73706163652c2077686572652072656c61746976652070617468732073746172742e20546865207573657227732066696c65732061726520696e202f75706c6f6164732c20616e64207768617420796f75206d616b6520666f72207468656d20676f657320696e202f6f7574707574732e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b2270617468223a7b2274797065223a22737472696e67222c226d696e4c656e677468223a317d2c226f6666736574223a7b2274797065223a22696e7465676572222c226d696e696d756d223a312c226465736372697074696f6e223a22546865206669727374206c696e652c2066726f6d20312e227d2c226c696d6974223a7b2274797065223a22696e7465676572222c226d696e696d756d223a312c226465736372697074696f6e223a22486f77206d616e79206c696e65732e227d7d2c227265717569726564223a5b2270617468225d7d7d2c7b226e616d65223a226c73222c226465736372697074696f6e223a224c69737473206120666f6c6465722c2077697468207468652073697a6573206f66206974732066696c65732e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b2270617468223a7b2274797065223a22737472696e67222c226465736372697074696f6e223a2242792064656661756c74202f776f726b73706163652e227d7d2c227265717569726564223a5b5d7d7d2c7b226e616d65223a22676c6f62222c226465736372697074696f6e223a2246696e6473207468652066696c65732062656c6f77206070617468602074686174206d617463682061207061747465726e2c2073756368206173202a2a2f2a2e70792e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b227061747465726e223a7b2274797065223a22737472696e67222c226d696e4c656e677468223a317d2c2270617468223a7b2274797065223a22737472696e67222c226465736372697074696f6e223a2242792064656661756c74202f776f726b73706163652e227d7d2c227265717569726564223a5b227061747465726e225d7d7d2c7b226e616d65223a2267726570222c226465736372697074696f6e223a2246696e647320746865206c696e65732074686174206d61746368206120726567756c61722065787072657373696f6e2c20696e20612066696c65206f722062656c6f77206120666f6c6465722e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b227061747465726e223a7b2274797065223a22737472696e67222c226d696e4c656e677468223a317d2c2270617468223a7b2274797065223a22737472696e67222c226465736372697074696f6e223a2242792064656661756c74202f776f726b73706163652e227d2c22676c6f62223a7b2274797065223a22737472696e67222c226465736372697074696f6e223a224f6e6c792066696c65732074686174206d6174636820746869732c2073756368206173202a2e72732e227d2c2269676e6f72655f63617365223a7b2274797065223a22626f6f6c65616e227d7d2c227265717569726564223a5b227061747465726e225d7d7d2c7b226e616d65223a22766965775f696d616765222c226465736372697074696f6e223a2253686f777320796f75206120504e472c204a5045472c20474946206f7220576562502066696c652e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b2270617468223a7b2274797065223a22737472696e67222c226d696e4c656e677468223a317d7d2c227265717569726564223a5b2270617468225d7d7d2c7b226e616d65223a2270726573656e745f66696c6573222c226465736372697074696f6e223a224f66666572732066696e69736865642066696c65732c20757375616c6c7920696e202f6f7574707574732c20746f20746865207573657220666f7220646f776e6c6f61642e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b227061746873223a7b2274797065223a226172726179222c226974656d73223a7b2274797065223a22737472696e67222c226d696e4c656e677468223a317d2c226d696e4974656d73223a312c226d61784974656d73223a3130307d7d2c227265717569726564223a5b227061746873225d7d7d2c7b226e616d65223a227461736b222c226465736372697074696f6e223a2247697665732061207461736b20746f20616e6f74686572206167656e742c20616e642072657475726e732069747320616e737765722e2049742073656573206e6f7468696e67206f66207468697320636f6e766572736174696f6e2c20736f2070757420616c6c2074686174206974206e6565647320696e207468652070726f6d70742e2043616c6c7320696e206f6e65207265706c792072756e207369646520627920736964652e20546865206167656e7473206172653a5c6e2d20613a20222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b226167656e74223a7b2274797065223a22737472696e67222c22656e756d223a5b2261225d7d2c2270726f6d7074223a7b2274797065223a22737472696e67222c226d696e4c656e677468223a317d7d2c227265717569726564223a5b226167656e74222c2270726f6d7074225d7d7d2c7b226e616d65223a226c6f61645f736b696c6c222c226465736372697074696f6e223a224c6f616473206120736b696c6c277320696e737472756374696f6e732c206f72207265616473206f6e65206f66206974732066696c65732e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b226e616d65223a7b2274797065223a22737472696e67222c22656e756d223a5b22696e766f69636573225d7d2c2266696c65223a7b2274797065223a22737472696e67222c226465736372697074696f6e223a2241207061746820696e2074686520736b696c6c277320666f6c6465722c20746f207265616420696e20706c616365206f662069747320696e737472756374696f6e732e227d2c226f6666736574223a7b2274797065223a22696e7465676572222c226d696e696d756d223a302c226465736372697074696f6e223a22496e2061206c6f6e672066696c652c20746865206279746520746f20676f206f6e2066726f6d2e227d7d2c227265717569726564223a5b226e616d65225d7d7d5d');
INSERT INTO public.prompts VALUES ('default', '307b7fd1-6d35-8d4b-2d91-6f1611171fcc', true, '\x5b7b226e616d65223a22706179222c226465736372697074696f6e223a225061797320666f7220616e206f726465722e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b226f72646572223a7b2274797065223a22696e7465676572227d7d7d7d5d');


--
-- Data for Name: rates; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: requests; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.requests OVERRIDING SYSTEM VALUE VALUES (2, '01941a89-0e39-7071-ad5e-a3ac55004921', 5, NULL, false, NULL, 'default', '\x017b2272657175657374223a7b226964223a352c226b696e64223a22617070726f76616c222c2263616c6c5f6964223a2263616c6c5f385f30222c22746f6f6c223a226563686f222c22617267756d656e7473223a227b5c22746578745c223a5c22617070726f7665645c227d227d2c22736368656d61223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b2274657874223a7b2274797065223a22737472696e67227d7d2c227265717569726564223a5b2274657874225d7d7d');
INSERT INTO public.requests OVERRIDING SYSTEM VALUE VALUES (3, '01941a89-0e52-77f5-95fd-9d89a22be9f2', 6, NULL, true, NULL, 'default', '\x017b2272657175657374223a7b226964223a362c226b696e64223a226368696c64222c2263616c6c5f6964223a2263616c6c5f395f30222c22746f6f6c223a227461736b222c22617267756d656e7473223a227b5c226167656e745c223a5c22615c222c5c2270726f6d70745c223a5c225b5b5c5c5c226563686f5c5c5c222c7b5c5c5c22746578745c5c5c223a5c5c5c2266726f6d20746865206368696c645c5c5c227d5d5d5c227d222c226368696c64223a2230313934316138392d306535662d373666342d393939632d326434316639333833343039227d7d');
INSERT INTO public.requests OVERRIDING SYSTEM VALUE VALUES (4, '01941a89-0e5f-76f4-999c-2d41f9383409', 5, NULL, false, '01941a89-0e52-77f5-95fd-9d89a22be9f2', 'default', '\x017b2272657175657374223a7b226964223a352c226b696e64223a22617070726f76616c222c2263616c6c5f6964223a2263616c6c5f31305f30222c22746f6f6c223a226563686f222c22617267756d656e7473223a227b5c22746578745c223a5c2266726f6d20746865206368696c645c227d227d2c22736368656d61223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b2274657874223a7b2274797065223a22737472696e67227d7d2c227265717569726564223a5b2274657874225d7d7d');
INSERT INTO public.requests OVERRIDING SYSTEM VALUE VALUES (5, '01941a89-0e72-7733-bbc0-b0657003510c', 13, NULL, false, NULL, 'default', '\x017b2272657175657374223a7b226964223a31332c226b696e64223a227175657374696f6e222c2263616c6c5f6964223a2263616c6c222c22746f6f6c223a2261736b5f75736572222c22617267756d656e7473223a227b5c227175657374696f6e5c223a5c22576869636820636f6c6f75723f5c227d222c2273636f7065223a2261736b3a32227d7d');


--
-- Data for Name: retention; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: runs; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0d16-755e-8df0-9e6075d0b3ab', 1, 1, 1, 1735611977002, 1735611977025, 1735611977040, 0, 5, 3618852222850501392, NULL, NULL, 'default', 'finished', 'a', 'ann', 'succeeded', '\x017b22736f75726365223a22776562227d', '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a224772c3bcc39f6520f09f8c8d227d5d7d5d7d2c22636f6e74657874223a7b22706c616e223a22676f6c64227d7d', '\x017b2273746f70223a7b22726561736f6e223a22636f6d706c65746564227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d2c227374657073223a317d');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0d52-7721-9828-105ea9143587', 2, 2, 2, 1735611977048, 1735611977053, 1735611977065, 0, 5, 1143723064349557589, NULL, NULL, 'default', 'edited', 'a', NULL, 'succeeded', NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a226120736c6970227d5d7d5d7d7d', '\x017b2273746f70223a7b22726561736f6e223a22636f6d706c65746564227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d2c227374657073223a317d');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0d6e-779a-96cb-23f1a8cd0b84', 3, 2, 2, 1735611977077, 1735611977080, 1735611977091, 5, 11, 5144230889291128309, NULL, NULL, 'default', 'edited', 'a', NULL, 'succeeded', NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a226d656e646564227d5d7d5d7d2c2266726f6d223a307d', '\x017b2273746f70223a7b22726561736f6e223a22636f6d706c65746564227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d2c227374657073223a317d');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0d94-76d5-959a-54dee0e2b284', 4, 5, 1, 1735611977113, 1735611977115, 1735611977168, 0, 12, 4237475231200192594, NULL, NULL, 'default', 'files', 'clerk', NULL, 'succeeded', NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a225b5b5c2277726974655f66696c655c222c7b5c22706174685c223a5c222f6f7574707574732f7265706f72742e6d645c222c5c22636f6e74656e745c223a5c225477656c7665206c616d70732e5c5c6e5c227d5d5d227d5d7d5d7d2c2266696c6573223a5b7b2270617468223a222f75706c6f6164732f73616c65732e637376222c2268616e646c65223a2261353062623831373964646535393365643963643265363465363065613537393661613965303332333634633264343339363866356463636631353231386636222c2273697a65223a397d5d2c2270696e73223a7b2261223a327d2c22736b696c6c73223a7b22696e766f69636573223a317d7d', '\x017b2273746f70223a7b22726561736f6e223a22636f6d706c65746564227d2c227573616765223a7b22696e707574223a32302c226f7574707574223a31302c22636f7374223a34303030307d2c227374657073223a327d');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0dd4-7137-b2df-a18c90e9411a', 5, 7, 2, 1735611977176, 1735611977179, 1735611977185, 0, 5, 4768713263773242469, NULL, NULL, 'default', '01941a89-0dd5-704f-ae61-092c627a1163', 'a', NULL, 'succeeded', NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a227265706f7274227d5d7d5d7d2c22636f6e74657874223a7b227363686564756c65223a7b226e616d65223a226461696c79222c226475655f74696d65223a22323032342d31322d33315430323a32363a31372e3137325a222c226c6173745f737563636573735f74696d65223a6e756c6c2c226c6173745f737563636573735f72756e5f6964223a6e756c6c7d7d7d', '\x017b2273746f70223a7b22726561736f6e223a22636f6d706c65746564227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d2c227374657073223a317d');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0e01-72e9-a3de-078636b12d2d', 7, 9, 2, 1735611977219, 1735611977222, 1735611977266, 0, 8, 3368183867844174882, NULL, NULL, 'default', 'cancelled', 'a', NULL, 'cancelled', NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a225b5b5c226563686f5c222c7b5c22746578745c223a5c226e657665725c227d5d5d227d5d7d5d7d7d', '\x017b2273746f70223a7b22726561736f6e223a2263616e63656c6c6564227d2c227573616765223a7b22696e707574223a31302c226f7574707574223a352c22636f7374223a32303030307d2c227374657073223a317d');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0e39-7071-ad5e-a3ac55004921', 8, 10, 2, 1735611977278, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'default', 'approval', 'a', NULL, NULL, NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a225b5b5c226563686f5c222c7b5c22746578745c223a5c22617070726f7665645c227d5d5d227d5d7d5d7d7d', NULL);
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0e52-77f5-95fd-9d89a22be9f2', 9, 11, 1, 1735611977301, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'default', 'parent', 'clerk', NULL, NULL, NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a225b5b5c227461736b5c222c7b5c226167656e745c223a5c22615c222c5c2270726f6d70745c223a5c225b5b5c5c5c226563686f5c5c5c222c7b5c5c5c22746578745c5c5c223a5c5c5c2266726f6d20746865206368696c645c5c5c227d5d5d5c227d5d5d227d5d7d5d7d2c2270696e73223a7b2261223a327d2c22736b696c6c73223a7b22696e766f69636573223a317d7d', NULL);
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0e5f-76f4-999c-2d41f9383409', 10, 12, 2, 1735611977314, NULL, NULL, NULL, NULL, NULL, '01941a89-0e52-77f5-95fd-9d89a22be9f2', NULL, 'default', '01941a89-0e61-770d-96a3-9f9735ce3498', 'a', NULL, NULL, NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a225b5b5c226563686f5c222c7b5c22746578745c223a5c2266726f6d20746865206368696c645c227d5d5d227d5d7d5d7d2c2270696e73223a7b2261223a327d2c22736b696c6c73223a7b22696e766f69636573223a317d2c226c696e65616765223a7b22706172656e74223a2230313934316138392d306535322d373766352d393566642d396438396132326265396632222c226465707468223a312c226d61785f6465707468223a332c22627564676574223a7b7d7d2c22616e636573746f7273223a5b22636c65726b225d7d', NULL);
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0e72-7733-bbc0-b0657003510c', 11, 13, 1, 1735611977334, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'default', 'graph', 'painter', NULL, NULL, NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a227061696e74206974227d5d7d5d7d7d', NULL);
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0e86-7106-93cd-3e2d6c748784', 12, 14, 1, 1735611977353, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'default', 'half-done', 'payer', NULL, NULL, NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a225b5b5c227061795c222c7b5c226f726465725c223a317d5d2c5b5c227061795c222c7b5c226f726465725c223a327d5d5d227d5d7d5d7d7d', NULL);
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0e95-745c-ba65-cf1f9530a5db', 13, 14, 2, 1735611977372, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'default', 'half-done', 'a', NULL, NULL, NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a22616e64207468656e227d5d7d5d7d7d', NULL);
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES ('01941a89-0e9d-72a2-a978-4e17dadce7a3', 14, 17, 2, 1735611977375, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'default', 'queued', 'a', NULL, NULL, NULL, '\x017b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a226d79207475726e227d5d7d5d7d7d', NULL);


--
-- Data for Name: schedules; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.schedules OVERRIDING SYSTEM VALUE VALUES (1, 1, 1735611976466, 1735632000000, 1735632000000, 0, 1735611976467, 1735611976467, NULL, false, false, 'default', 'daily', NULL, NULL, NULL, '\x017b2274696d696e67223a7b2272756c65223a7b2263726f6e223a7b2265787072657373696f6e223a22302039202a202a202a222c227a6f6e65223a224575726f70652f4265726c696e227d7d2c227374617274223a6e756c6c2c22656e64223a6e756c6c2c226a6974746572223a6e756c6c7d2c226f7665726c6170223a22736b6970222c226d6973736564223a226f6e6365222c2277696e646f77223a6e756c6c2c2272756e223a7b226167656e74223a2261222c22746872656164223a6e756c6c2c2275736572223a6e756c6c2c226d65746164617461223a7b7d2c2273706563223a7b22696e707574223a7b226d65737361676573223a5b7b2275736572223a5b7b2274657874223a227265706f7274227d5d7d5d7d7d7d7d');


--
-- Data for Name: sequences; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: signing_secrets; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: skill_files; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.skill_files VALUES ('default', 'f4356dc4-7446-6b85-1ae9-babf169739a4', '\x2d2d2d0a6e616d653a20696e766f696365730a6465736372697074696f6e3a20436865636b7320616e20696e766f6963652e0a2d2d2d0a41646420757020697473206c696e65732e0a');


--
-- Data for Name: skill_versions; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.skill_versions VALUES ('default', 'invoices', 1, '\x017b226e616d65223a22696e766f69636573222c226465736372697074696f6e223a22436865636b7320616e20696e766f6963652e222c22626f6479223a2241646420757020697473206c696e65732e222c2266696c6573223a5b7b2270617468223a22534b494c4c2e6d64222c22646967657374223a226634333536646334373434363662383531616539626162663136393733396134222c2273697a65223a37337d5d7d', false, 1735611976430);


--
-- Data for Name: skills; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.skills VALUES ('default', 'invoices', 1);


--
-- Data for Name: snapshots; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: spending; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: tags; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.tags VALUES ('a7b83a9e-98c9-9344-5f9c-f4b16bb727ab', 1, 1);


--
-- Data for Name: threads; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (1, 5, 0, 1735611977002, 1735611977040, NULL, NULL, NULL, false, 'default', 'finished', 'ann', NULL);
INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (2, 11, 0, 1735611977048, 1735611977091, NULL, NULL, NULL, false, 'default', 'edited', NULL, NULL);
INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (4, 6, 0, 1735611977096, 1735611977096, NULL, NULL, NULL, false, 'default', 'forked', NULL, NULL);
INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (5, 12, 0, 1735611977101, 1735611977168, NULL, NULL, NULL, false, 'default', 'files', NULL, NULL);
INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (7, 5, 0, 1735611977176, 1735611977185, NULL, NULL, NULL, false, 'default', '01941a89-0dd5-704f-ae61-092c627a1163', NULL, NULL);
INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (9, 8, 0, 1735611977219, 1735611977271, NULL, NULL, NULL, false, 'default', 'cancelled', NULL, NULL);
INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (10, 0, 0, 1735611977278, 1735611977278, NULL, NULL, '01941a89-0e39-7071-ad5e-a3ac55004921', false, 'default', 'approval', NULL, NULL);
INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (11, 0, 0, 1735611977301, 1735611977301, NULL, NULL, '01941a89-0e52-77f5-95fd-9d89a22be9f2', false, 'default', 'parent', NULL, NULL);
INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (12, 0, 0, 1735611977314, 1735611977314, NULL, NULL, '01941a89-0e5f-76f4-999c-2d41f9383409', true, 'default', '01941a89-0e61-770d-96a3-9f9735ce3498', NULL, NULL);
INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (13, 0, 0, 1735611977334, 1735611977334, NULL, NULL, '01941a89-0e72-7733-bbc0-b0657003510c', false, 'default', 'graph', NULL, NULL);
INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (14, 0, 1, 1735611977353, 1735611977368, NULL, NULL, '01941a89-0e86-7106-93cd-3e2d6c748784', false, 'default', 'half-done', NULL, NULL);
INSERT INTO public.threads OVERRIDING SYSTEM VALUE VALUES (17, 0, 0, 1735611977375, 1735611977375, NULL, NULL, '01941a89-0e9d-72a2-a978-4e17dadce7a3', false, 'default', 'queued', NULL, NULL);


--
-- Data for Name: usage; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: workers; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.workers VALUES ('01941a89-0d17-71f1-aa49-9ef7406ff983', 1735611977015, 3000, 1100, true, 'default', false, false, 1735611977005, 1735611977005, 1, 27568, 'vm', '0.1.0');


--
-- Name: audit_key_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.audit_key_seq', 16, true);


--
-- Name: brakes_key_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.brakes_key_seq', 1, true);


--
-- Name: charges_key_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.charges_key_seq', 13, true);


--
-- Name: memories_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.memories_id_seq', 1, true);


--
-- Name: outbox_key_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.outbox_key_seq', 11, true);


--
-- Name: requests_key_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.requests_key_seq', 5, true);


--
-- Name: runs_key_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.runs_key_seq', 14, true);


--
-- Name: schedules_key_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.schedules_key_seq', 1, true);


--
-- Name: threads_key_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.threads_key_seq', 17, true);


--
-- Name: active_runs active_runs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.active_runs
    ADD CONSTRAINT active_runs_pkey PRIMARY KEY (id);


--
-- Name: agent_labels agent_labels_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.agent_labels
    ADD CONSTRAINT agent_labels_pkey PRIMARY KEY (tenant, name, label);


--
-- Name: agent_versions agent_versions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.agent_versions
    ADD CONSTRAINT agent_versions_pkey PRIMARY KEY (tenant, name, version);


--
-- Name: agents agents_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY (tenant, name);


--
-- Name: api_keys api_keys_hash_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_hash_key UNIQUE (hash);


--
-- Name: api_keys api_keys_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (id);


--
-- Name: audit audit_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (key);


--
-- Name: brakes brakes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.brakes
    ADD CONSTRAINT brakes_pkey PRIMARY KEY (key);


--
-- Name: charges charges_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.charges
    ADD CONSTRAINT charges_pkey PRIMARY KEY (key);


--
-- Name: holdings holdings_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.holdings
    ADD CONSTRAINT holdings_pkey PRIMARY KEY (thread, kind, item);


--
-- Name: idempotency_keys idempotency_keys_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (tenant, key);


--
-- Name: inbox inbox_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (run, no);


--
-- Name: log log_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.log
    ADD CONSTRAINT log_pkey PRIMARY KEY (thread, seq);


--
-- Name: memories memories_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.memories
    ADD CONSTRAINT memories_pkey PRIMARY KEY (id);


--
-- Name: memories memories_tenant_end_user_namespace_key_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.memories
    ADD CONSTRAINT memories_tenant_end_user_namespace_key_key UNIQUE (tenant, end_user, namespace, key);


--
-- Name: memory_calls memory_calls_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.memory_calls
    ADD CONSTRAINT memory_calls_pkey PRIMARY KEY (digest);


--
-- Name: migrations migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);


--
-- Name: objects objects_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.objects
    ADD CONSTRAINT objects_pkey PRIMARY KEY (generation);


--
-- Name: occurrences occurrences_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.occurrences
    ADD CONSTRAINT occurrences_pkey PRIMARY KEY (schedule, due, manual);


--
-- Name: outbox outbox_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (key);


--
-- Name: prompts prompts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.prompts
    ADD CONSTRAINT prompts_pkey PRIMARY KEY (tenant, digest);


--
-- Name: rates rates_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.rates
    ADD CONSTRAINT rates_pkey PRIMARY KEY (tenant);


--
-- Name: requests requests_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (run, id);


--
-- Name: retention retention_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.retention
    ADD CONSTRAINT retention_pkey PRIMARY KEY (tenant);


--
-- Name: runs runs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);


--
-- Name: schedules schedules_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (key);


--
-- Name: schedules schedules_tenant_name_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_tenant_name_key UNIQUE (tenant, name);


--
-- Name: sequences sequences_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sequences
    ADD CONSTRAINT sequences_pkey PRIMARY KEY (tenant, agent, digest);


--
-- Name: signing_secrets signing_secrets_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.signing_secrets
    ADD CONSTRAINT signing_secrets_pkey PRIMARY KEY (tenant);


--
-- Name: skill_files skill_files_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.skill_files
    ADD CONSTRAINT skill_files_pkey PRIMARY KEY (tenant, digest);


--
-- Name: skill_versions skill_versions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.skill_versions
    ADD CONSTRAINT skill_versions_pkey PRIMARY KEY (tenant, name, version);


--
-- Name: skills skills_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.skills
    ADD CONSTRAINT skills_pkey PRIMARY KEY (tenant, name);


--
-- Name: snapshots snapshots_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY (thread);


--
-- Name: spending spending_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.spending
    ADD CONSTRAINT spending_pkey PRIMARY KEY (tenant, day);


--
-- Name: tags tags_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tags
    ADD CONSTRAINT tags_pkey PRIMARY KEY (tag, owner);


--
-- Name: threads threads_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.threads
    ADD CONSTRAINT threads_pkey PRIMARY KEY (key);


--
-- Name: threads threads_tenant_id_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.threads
    ADD CONSTRAINT threads_tenant_id_key UNIQUE (tenant, id);


--
-- Name: usage usage_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (tenant, day, end_user, agent, version, model);


--
-- Name: workers workers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);


--
-- Name: active_runs_behind; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX active_runs_behind ON public.active_runs USING btree (thread, key) WHERE (phase = 'behind'::text);


--
-- Name: active_runs_by_brake; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX active_runs_by_brake ON public.active_runs USING btree (brake) WHERE (brake IS NOT NULL);


--
-- Name: active_runs_by_parent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX active_runs_by_parent ON public.active_runs USING btree (parent) WHERE (parent IS NOT NULL);


--
-- Name: active_runs_by_root; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX active_runs_by_root ON public.active_runs USING btree (root) WHERE (root IS NOT NULL);


--
-- Name: active_runs_by_stop; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX active_runs_by_stop ON public.active_runs USING btree (stop_at) WHERE (stop_at IS NOT NULL);


--
-- Name: active_runs_by_tenant; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX active_runs_by_tenant ON public.active_runs USING btree (tenant, phase) WHERE (thread > 0);


--
-- Name: active_runs_by_worker; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX active_runs_by_worker ON public.active_runs USING btree (worker) WHERE (worker IS NOT NULL);


--
-- Name: active_runs_delayed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX active_runs_delayed ON public.active_runs USING btree (start_at) WHERE (phase = 'delayed'::text);


--
-- Name: active_runs_limited; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX active_runs_limited ON public.active_runs USING btree (queue, tenant) WHERE ((phase = 'ready'::text) AND (COALESCE(agent_limit, key_limit) IS NOT NULL));


--
-- Name: active_runs_ready; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX active_runs_ready ON public.active_runs USING btree (queue, tenant, held, priority DESC, key) WHERE ((phase = 'ready'::text) AND (orphaned < 2));


--
-- Name: active_runs_suspect; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX active_runs_suspect ON public.active_runs USING btree (queue, tenant, key) WHERE ((phase = 'ready'::text) AND (orphaned >= 2));


--
-- Name: api_keys_by_tenant; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX api_keys_by_tenant ON public.api_keys USING btree (tenant, id);


--
-- Name: api_keys_by_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX api_keys_by_user ON public.api_keys USING btree (end_user, tenant) WHERE (end_user IS NOT NULL);


--
-- Name: audit_by_age; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_age ON public.audit USING btree (created_at);


--
-- Name: audit_by_target; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_target ON public.audit USING btree (target, tenant, key);


--
-- Name: audit_by_tenant; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_tenant ON public.audit USING btree (tenant, key) WHERE (key > 0);


--
-- Name: audit_by_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_user ON public.audit USING btree (end_user, tenant) WHERE (end_user IS NOT NULL);


--
-- Name: brakes_by_target; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX brakes_by_target ON public.brakes USING btree (tenant, agent, tool) WHERE (NOT lifted);


--
-- Name: holdings_by_item; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX holdings_by_item ON public.holdings USING btree (tenant, kind, item);


--
-- Name: holdings_loose; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX holdings_loose ON public.holdings USING btree (loose) WHERE (loose IS NOT NULL);


--
-- Name: idempotency_keys_by_age; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX idempotency_keys_by_age ON public.idempotency_keys USING btree (created_at);


--
-- Name: idempotency_keys_by_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX idempotency_keys_by_user ON public.idempotency_keys USING btree (tenant, end_user) WHERE (end_user IS NOT NULL);


--
-- Name: inbox_by_worker; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX inbox_by_worker ON public.inbox USING btree (worker) WHERE (worker IS NOT NULL);


--
-- Name: log_rewinds; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX log_rewinds ON public.log USING btree (thread, seq) WHERE rewinds;


--
-- Name: memories_by_age; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX memories_by_age ON public.memories USING btree (tenant, end_user, updated_at, id) WHERE (updated_at > 0);


--
-- Name: memories_by_word; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX memories_by_word ON public.memories USING gin (words) WITH (fastupdate=off);


--
-- Name: memories_to_expire; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX memories_to_expire ON public.memories USING btree (expires_at) WHERE (expires_at IS NOT NULL);


--
-- Name: memory_calls_by_age; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX memory_calls_by_age ON public.memory_calls USING btree (created_at);


--
-- Name: objects_by_hash; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX objects_by_hash ON public.objects USING btree (tenant, hash) WHERE (NOT garbage);


--
-- Name: objects_to_collect; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX objects_to_collect ON public.objects USING btree (generation) WHERE garbage;


--
-- Name: occurrences_by_age; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX occurrences_by_age ON public.occurrences USING btree (tenant, ended_at) WHERE (ended_at IS NOT NULL);


--
-- Name: occurrences_by_run; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX occurrences_by_run ON public.occurrences USING btree (run) WHERE ((run IS NOT NULL) AND (ended_at IS NULL));


--
-- Name: occurrences_pending; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX occurrences_pending ON public.occurrences USING btree (schedule, due) WHERE (outcome = 'pending'::text);


--
-- Name: occurrences_started; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX occurrences_started ON public.occurrences USING btree (schedule, due) WHERE (outcome = 'started'::text);


--
-- Name: occurrences_succeeded; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX occurrences_succeeded ON public.occurrences USING btree (schedule, due) WHERE (outcome = 'succeeded'::text);


--
-- Name: outbox_by_tenant; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_by_tenant ON public.outbox USING btree (tenant, key) WHERE (key > 0);


--
-- Name: outbox_by_thread; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_by_thread ON public.outbox USING btree (thread, key);


--
-- Name: outbox_delivered; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_delivered ON public.outbox USING btree (ended_at) WHERE (status = 'delivered'::text);


--
-- Name: outbox_due; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_due ON public.outbox USING btree (receiver, next_at) WHERE (next_at IS NOT NULL);


--
-- Name: outbox_failed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX outbox_failed ON public.outbox USING btree (tenant, key) WHERE (status = 'failed'::text);


--
-- Name: requests_by_deadline; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX requests_by_deadline ON public.requests USING btree (deadline) WHERE (deadline IS NOT NULL);


--
-- Name: requests_by_root; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX requests_by_root ON public.requests USING btree (root) WHERE ((root IS NOT NULL) AND (NOT unlisted));


--
-- Name: requests_by_tenant; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX requests_by_tenant ON public.requests USING btree (tenant, key) WHERE ((NOT unlisted) AND (key > 0));


--
-- Name: runs_by_parent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX runs_by_parent ON public.runs USING btree (parent, key) WHERE (parent IS NOT NULL);


--
-- Name: runs_by_tenant; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX runs_by_tenant ON public.runs USING btree (tenant, key) WHERE (key > 0);


--
-- Name: runs_by_thread; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX runs_by_thread ON public.runs USING btree (thread, key);


--
-- Name: runs_by_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX runs_by_user ON public.runs USING btree (tenant, end_user, key) WHERE (end_user IS NOT NULL);


--
-- Name: schedules_by_thread; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX schedules_by_thread ON public.schedules USING btree (thread_id, tenant) WHERE (thread_id IS NOT NULL);


--
-- Name: schedules_by_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX schedules_by_user ON public.schedules USING btree (end_user, tenant) WHERE (end_user IS NOT NULL);


--
-- Name: schedules_due; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX schedules_due ON public.schedules USING btree (fire_at) WHERE (fire_at IS NOT NULL);


--
-- Name: schedules_pending; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX schedules_pending ON public.schedules USING btree (pending) WHERE ((pending > 0) AND (NOT paused) AND (problem IS NULL));


--
-- Name: tags_by_thread; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX tags_by_thread ON public.tags USING btree (thread);


--
-- Name: threads_by_tenant; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX threads_by_tenant ON public.threads USING btree (tenant, key) WHERE (key > 0);


--
-- Name: threads_by_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX threads_by_user ON public.threads USING btree (tenant, end_user, key) WHERE (end_user IS NOT NULL);


--
-- Name: threads_to_check; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX threads_to_check ON public.threads USING btree (check_at) WHERE (check_at IS NOT NULL);


--
-- Name: usage_by_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX usage_by_user ON public.usage USING btree (end_user, tenant) WHERE (end_user <> ''::text);


--
-- PostgreSQL database dump complete
--


