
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

CREATE SCHEMA tidemark;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.e (
    ts timestamp with time zone,
    k text,
    email text,
    price numeric
);

CREATE TABLE public.visits_1h (
    ts timestamp with time zone NOT NULL,
    k text,
    n bigint,
    users bigint,
    users__set jsonb,
    prices bigint,
    prices__set jsonb,
    pairs bigint,
    pairs__set jsonb,
    gone bigint,
    gone__set jsonb
);

CREATE TABLE public.visits_1h__old_20261229112939 (
    ts timestamp with time zone NOT NULL,
    n bigint,
    users bigint,
    users__set jsonb,
    prices bigint,
    prices__set jsonb,
    pairs bigint,
    pairs__set jsonb,
    gone bigint,
    gone__set jsonb
);

CREATE TABLE public.visits_1m (
    ts timestamp with time zone NOT NULL,
    k text,
    n bigint,
    users bigint,
    users__set jsonb,
    prices bigint,
    prices__set jsonb,
    pairs bigint,
    pairs__set jsonb,
    gone bigint,
    gone__set jsonb
);

CREATE TABLE public.visits_1m__old_20261229112939 (
    ts timestamp with time zone NOT NULL,
    n bigint,
    users bigint,
    users__set jsonb,
    prices bigint,
    prices__set jsonb,
    pairs bigint,
    pairs__set jsonb,
    gone bigint,
    gone__set jsonb
);

CREATE VIEW public.visits_3h AS
 SELECT ends.t AS ts,
    finer.k,
    (COALESCE(sum(finer.n), (0)::numeric))::bigint AS n,
    ( SELECT count(DISTINCT member.member) AS count
           FROM jsonb_path_query(jsonb_agg(finer.users__set) FILTER (WHERE (finer.users__set IS NOT NULL)), 'strict $[*][*]'::jsonpath) member(member)) AS users,
    ( SELECT count(DISTINCT member.member) AS count
           FROM jsonb_path_query(jsonb_agg(finer.prices__set) FILTER (WHERE (finer.prices__set IS NOT NULL)), 'strict $[*][*]'::jsonpath) member(member)) AS prices,
    ( SELECT count(DISTINCT member.member) AS count
           FROM jsonb_path_query(jsonb_agg(finer.pairs__set) FILTER (WHERE (finer.pairs__set IS NOT NULL)), 'strict $[*][*]'::jsonpath) member(member)) AS pairs
   FROM (( SELECT DISTINCT visits_1h.ts AS t
           FROM public.visits_1h) ends
     JOIN public.visits_1h finer ON (((finer.ts <= ends.t) AND (finer.ts > (ends.t - '03:00:00'::interval)))))
  GROUP BY ends.t, finer.k;

CREATE TABLE tidemark.cursors (
    job text NOT NULL,
    source oid NOT NULL,
    column_number smallint NOT NULL,
    stream text NOT NULL,
    snapshot pg_snapshot NOT NULL,
    saved_by xid8 NOT NULL
);

CREATE TABLE tidemark.migrations (
    version integer NOT NULL
);

CREATE TABLE tidemark.progress (
    job text NOT NULL,
    document json NOT NULL,
    saved_at timestamp with time zone NOT NULL
);

CREATE TABLE tidemark.touched (
    stream text NOT NULL,
    xid xid8 NOT NULL,
    minutes int8multirange
);

ALTER TABLE ONLY tidemark.touched REPLICA IDENTITY FULL;

COPY public.e (ts, k, email, price) FROM stdin;
2025-03-10 08:30:00+00	x	ann@example.com	1.50
2025-03-10 08:30:00+00	x	bo"b\\ 1.0@example.com	20.0
2025-03-10 09:30:00+00	x	zoë@example.com	100
2025-03-10 09:30:00+00	x	ann@example.com	1.5
2025-03-10 09:31:00+00	x	\N	\N
\.

COPY public.visits_1h (ts, k, n, users, users__set, prices, prices__set, pairs, pairs__set, gone, gone__set) FROM stdin;
2025-03-10 09:00:00+00	x	3	2	["ann@example.com", "zoë@example.com"]	2	[1.5, 100]	2	[{"f1": "ann@example.com", "f2": 1.5}, {"f1": "zoë@example.com", "f2": 100}]	2	["ann@example.com", "zoë@example.com"]
2025-03-10 08:00:00+00	x	2	2	["ann@example.com", "bo\\"b\\\\ 1.0@example.com"]	2	[1.50, 20.0]	2	[{"f1": "ann@example.com", "f2": 1.50}, {"f1": "bo\\"b\\\\ 1.0@example.com", "f2": 20.0}]	2	["ann@example.com", "bo\\"b\\\\ 1.0@example.com"]
\.

COPY public.visits_1h__old_20261229112939 (ts, n, users, users__set, prices, prices__set, pairs, pairs__set, gone, gone__set) FROM stdin;
2025-03-10 09:00:00+00	3	2	["ann@example.com", "zoë@example.com"]	2	[1.5, 100]	2	[{"f1": "ann@example.com", "f2": 1.5}, {"f1": "zoë@example.com", "f2": 100}]	2	["ann@example.com", "zoë@example.com"]
2025-03-10 08:00:00+00	2	2	["ann@example.com", "bo\\"b\\\\ 1.0@example.com"]	2	[1.50, 20.0]	2	[{"f1": "ann@example.com", "f2": 1.50}, {"f1": "bo\\"b\\\\ 1.0@example.com", "f2": 20.0}]	2	["ann@example.com", "bo\\"b\\\\ 1.0@example.com"]
\.

COPY public.visits_1m (ts, k, n, users, users__set, prices, prices__set, pairs, pairs__set, gone, gone__set) FROM stdin;
2025-03-10 09:30:00+00	x	2	2	["ann@example.com", "zoë@example.com"]	2	[1.5, 100]	2	[{"f1": "ann@example.com", "f2": 1.5}, {"f1": "zoë@example.com", "f2": 100}]	2	["ann@example.com", "zoë@example.com"]
2025-03-10 09:31:00+00	x	1	0	\N	0	\N	1	\N	0	\N
2025-03-10 08:30:00+00	x	2	2	["ann@example.com", "bo\\"b\\\\ 1.0@example.com"]	2	[1.50, 20.0]	2	[{"f1": "ann@example.com", "f2": 1.50}, {"f1": "bo\\"b\\\\ 1.0@example.com", "f2": 20.0}]	2	["ann@example.com", "bo\\"b\\\\ 1.0@example.com"]
\.

COPY public.visits_1m__old_20261229112939 (ts, n, users, users__set, prices, prices__set, pairs, pairs__set, gone, gone__set) FROM stdin;
2025-03-10 09:30:00+00	2	2	["ann@example.com", "zoë@example.com"]	2	[1.5, 100]	2	[{"f1": "ann@example.com", "f2": 1.5}, {"f1": "zoë@example.com", "f2": 100}]	2	["ann@example.com", "zoë@example.com"]
2025-03-10 09:31:00+00	1	0	\N	0	\N	1	\N	0	\N
2025-03-10 08:30:00+00	2	2	["ann@example.com", "bo\\"b\\\\ 1.0@example.com"]	2	[1.50, 20.0]	2	[{"f1": "ann@example.com", "f2": 1.50}, {"f1": "bo\\"b\\\\ 1.0@example.com", "f2": 20.0}]	2	["ann@example.com", "bo\\"b\\\\ 1.0@example.com"]
\.

COPY tidemark.cursors (job, source, column_number, stream, snapshot, saved_by) FROM stdin;
\.

COPY tidemark.migrations (version) FROM stdin;
1
2
\.

COPY tidemark.progress (job, document, saved_at) FROM stdin;
visits	{"format":1,"createdAt":1741600800000,"watermarks":{"tick":1741600800000,"hourly":1741600800000,"daily":1741600800000},"levels":{"visits_1m":{"signature":{"key":"3434c871c74caaed","rows":"28a4ead6a0d2fb9f","measures":{"n":"count:fe44a8cccd89edae","users":"countDistinct+view:d3e9dd0395d29358","prices":"countDistinct+view:c22d6096798c701b","pairs":"countDistinct+view:d6c588f4d5e2ab9e"},"zone":"utc","columns":{"n":"bigint;","users":"bigint;jsonb;","prices":"bigint;jsonb;","pairs":"bigint;jsonb;"}},"owed":{},"anchor":1741599060000,"firstEnd":1741595460000,"first":1741595400000},"visits_1h":{"signature":{"key":"fcc6c6d68e350737","rows":"28a4ead6a0d2fb9f","measures":{"n":"count:fe44a8cccd89edae","users":"countDistinct+view:d3e9dd0395d29358","prices":"countDistinct+view:c22d6096798c701b","pairs":"countDistinct+view:d6c588f4d5e2ab9e"},"zone":"utc","columns":{"n":"bigint;","users":"bigint;jsonb;","prices":"bigint;jsonb;","pairs":"bigint;jsonb;"}},"owed":{},"anchor":1741597200000}},"counters":{"tick":{"success":1,"failure":0,"rowsWritten":0,"repairedRows":0,"last":{"outcome":"success","at":1741600800000,"durationMs":162},"lastSuccessAt":1741600800000},"backfill":{"success":2,"failure":0,"rowsWritten":10,"repairedRows":0,"last":{"outcome":"success","at":1741600800000,"durationMs":408},"lastSuccessAt":1741600800000}},"passes":[{"kind":"backfill","outcome":"success","at":1741600800000,"span":{"from":1741595400000,"to":1741600860000},"rowsWritten":5,"durationMs":408},{"kind":"backfill","outcome":"success","at":1741600800000,"span":{"from":1741595400000,"to":1741600500000},"rowsWritten":5,"durationMs":306},{"kind":"tick","outcome":"success","at":1741600800000,"span":{"from":1741600500000,"to":1741600860000},"rowsWritten":0,"durationMs":162}],"views":{"visits_3h":"279fee454b7ba4ea"},"formerMeasures":{"gone":{"hash":"countDistinct+view:d3e9dd0395d29358"}}}	2026-12-29 11:29:40.20891+00
\.

COPY tidemark.touched (stream, xid, minutes) FROM stdin;
\.

ALTER TABLE ONLY public.visits_1h
    ADD CONSTRAINT visits_1h__new_a9a15b_ts_k_key UNIQUE NULLS NOT DISTINCT (ts, k);

ALTER TABLE ONLY public.visits_1h__old_20261229112939
    ADD CONSTRAINT visits_1h_ts_key UNIQUE NULLS NOT DISTINCT (ts);

ALTER TABLE ONLY public.visits_1m
    ADD CONSTRAINT visits_1m__new_a9a15b_ts_k_key UNIQUE NULLS NOT DISTINCT (ts, k);

ALTER TABLE ONLY public.visits_1m__old_20261229112939
    ADD CONSTRAINT visits_1m_ts_key UNIQUE NULLS NOT DISTINCT (ts);

ALTER TABLE ONLY tidemark.cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (job);

ALTER TABLE ONLY tidemark.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY tidemark.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (job);

CREATE INDEX touched_stream_xid_idx ON tidemark.touched USING btree (stream, xid);

