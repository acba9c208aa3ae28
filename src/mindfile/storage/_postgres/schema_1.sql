-- Version 1. A released version is never edited: a change is a new file.
-- Names are bytea, so that neither the database's encoding nor its collation matters.
-- A folder is '' or ends in '/'. It exists while a file is somewhere in it.

CREATE TABLE mindfile.version (version integer NOT NULL);
INSERT INTO mindfile.version VALUES (0);

CREATE TABLE mindfile.workspaces (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    identity uuid NOT NULL DEFAULT gen_random_uuid()
);

CREATE SEQUENCE mindfile.bodies;

CREATE TABLE mindfile.files (
    size bigint NOT NULL,
    modified_ns bigint NOT NULL,
    stamp bigint NOT NULL,
    body bigint NOT NULL,  -- new when the file is replaced, so a body's bytes only ever grow
    xid xid8 NOT NULL,     -- the last transaction to write it: this is the change feed
    workspace integer NOT NULL,
    folder bytea NOT NULL,
    name bytea NOT NULL,
    PRIMARY KEY (workspace, folder, name)
);
-- The `+ 0` keeps the planner from ever taking one of the two indexes for the other's job.
CREATE INDEX files_feed ON mindfile.files ((workspace + 0), xid);

CREATE TABLE mindfile.pieces (
    body bigint NOT NULL,
    start bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (body, start)
);

-- The feed's deletions. An empty name says that earlier ones were dropped.
CREATE TABLE mindfile.removals (
    xid xid8 NOT NULL,
    workspace integer NOT NULL,
    folder bytea NOT NULL,
    name bytea NOT NULL
);
CREATE INDEX ON mindfile.removals (workspace, xid);

-- Lets a writer that lost its connection ask whether its commit went through.
CREATE TABLE mindfile.receipts (token uuid PRIMARY KEY, at timestamptz NOT NULL);
CREATE INDEX ON mindfile.receipts (at);

-- ANALYZE would keep samples of names and text, which erasure could not reach.
ALTER TABLE mindfile.files ALTER folder SET STATISTICS 0, ALTER name SET STATISTICS 0;
ALTER TABLE mindfile.removals ALTER folder SET STATISTICS 0, ALTER name SET STATISTICS 0;
ALTER TABLE mindfile.pieces ALTER data SET STATISTICS 0;

-- Every read gives this shape, so that one statement, and so one snapshot, can hold several.
CREATE TYPE mindfile.answer AS (
    kind text, folder bytea, name bytea,
    size bigint, modified_ns bigint, stamp bigint, body bigint, data bytea
);

CREATE FUNCTION mindfile.answer(kind text, folder bytea, name bytea) RETURNS mindfile.answer
LANGUAGE sql IMMUTABLE AS $$
    SELECT kind, folder, name, NULL::bigint, NULL::bigint, NULL::bigint, NULL::bigint, NULL::bytea
$$;

-- The first value past everything in a folder, as '0' follows '/'.
CREATE FUNCTION mindfile.past(folder bytea) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN folder = '' THEN decode('ff', 'hex')
        ELSE substr(folder, 1, length(folder) - 1) || '0'::bytea END
$$;

-- Each folder on the way down to this one, as its parent and its name there.
CREATE FUNCTION mindfile.way_to(folder bytea, OUT parent bytea, OUT name bytea)
RETURNS SETOF record LANGUAGE plpgsql IMMUTABLE ROWS 5 AS $$
BEGIN
    parent := '';
    WHILE parent <> folder LOOP
        name := substr(folder, length(parent) + 1);
        name := substr(name, 1, position('/'::bytea IN name));
        EXIT WHEN name = '';
        RETURN NEXT;
        parent := parent || name;
    END LOOP;
END $$;

CREATE FUNCTION mindfile.has_folder(ws integer, wanted bytea) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT f.folder FROM mindfile.files f
        WHERE f.workspace = ws AND f.folder >= wanted ORDER BY f.folder LIMIT 1
    ) < mindfile.past(wanted), false);
END $$;

-- What was committed since an earlier snapshot: by the transactions that had not begun then, and
-- by those that were still running. So a slow one is not skipped, as it would be by a counter.
CREATE FUNCTION mindfile.changes(ws integer, since pg_snapshot, most integer)
RETURNS SETOF mindfile.answer LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now pg_snapshot := pg_current_snapshot();
    low xid8 := pg_snapshot_xmax(since);
    high xid8 := pg_snapshot_xmax(now);  -- rows restored from a dump may lie in the future
    gone record;
    seen integer;
BEGIN
    RETURN NEXT mindfile.answer(
        'position', now::text::bytea, extract(epoch FROM pg_postmaster_start_time())::text::bytea);
    IF since IS NULL OR since::text = now::text THEN
        RETURN;
    END IF;
    RETURN QUERY
        SELECT 'changed', f.folder, f.name, f.size, f.modified_ns, f.stamp, f.body, NULL::bytea
        FROM mindfile.files f WHERE f.xid >= low AND f.xid < high AND f.workspace + 0 = ws
        UNION ALL
        SELECT 'changed', f.folder, f.name, f.size, f.modified_ns, f.stamp, f.body, NULL::bytea
        FROM pg_snapshot_xip(since) slow, LATERAL (  -- OFFSET makes it one probe for each
            SELECT * FROM mindfile.files WHERE xid = slow AND workspace + 0 = ws OFFSET 0) f
        LIMIT most;
    GET DIAGNOSTICS seen = ROW_COUNT;
    FOR gone IN
        SELECT r.folder, r.name FROM mindfile.removals r
        WHERE r.workspace = ws AND r.xid >= low AND r.xid < high
        UNION ALL
        SELECT r.folder, r.name FROM pg_snapshot_xip(since) slow, LATERAL (
            SELECT * FROM mindfile.removals WHERE workspace = ws AND xid = slow OFFSET 0) r
        LIMIT most
    LOOP
        seen := CASE WHEN gone.name = '' THEN most ELSE seen + 1 END;
        EXIT WHEN seen >= most;
        RETURN NEXT mindfile.answer('removed', gone.folder, gone.name);
        RETURN QUERY
            SELECT a.* FROM mindfile.way_to(gone.folder) w,
                mindfile.answer('removed', w.parent, w.name) a
            WHERE NOT mindfile.has_folder(ws, w.parent || w.name);
    END LOOP;
    IF seen >= most THEN
        RETURN NEXT mindfile.answer('reset', NULL, NULL);
    END IF;
END $$;

-- What is directly in these folders. One with more than `most` files or subfolders is answered
-- with 'partial' and the file `wanted` alone.
CREATE FUNCTION mindfile.entries(ws integer, folders bytea[], most integer, wanted bytea)
RETURNS SETOF mindfile.answer LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    here bytea;
    below bytea;
    sub bytea;
    subs bytea[];
BEGIN
    FOREACH here IN ARRAY folders LOOP
        subs := '{}';
        below := here || decode('00', 'hex');
        LOOP  -- one probe of the index for each subfolder, however much is in it
            SELECT f.folder INTO below FROM mindfile.files f
            WHERE f.workspace = ws AND f.folder >= below ORDER BY f.folder LIMIT 1;
            EXIT WHEN NOT FOUND OR below >= mindfile.past(here) OR cardinality(subs) > most;
            sub := substr(below, length(here) + 1);
            sub := substr(sub, 1, position('/'::bytea IN sub));
            subs := array_append(subs, sub);
            below := mindfile.past(here || sub);
        END LOOP;
        IF most IS NOT NULL AND (cardinality(subs) > most OR EXISTS (
            SELECT FROM mindfile.files f WHERE f.workspace = ws AND f.folder = here OFFSET most
        )) THEN
            RETURN NEXT mindfile.answer('partial', here, NULL);
            RETURN QUERY
                SELECT 'entry', f.folder, f.name, f.size, f.modified_ns, f.stamp, f.body, NULL::bytea
                FROM mindfile.files f WHERE f.workspace = ws AND f.folder = here AND f.name = wanted;
        ELSE
            RETURN QUERY
                SELECT 'entry', f.folder, f.name, f.size, f.modified_ns, f.stamp, f.body, NULL::bytea
                FROM mindfile.files f WHERE f.workspace = ws AND f.folder = here
                UNION ALL
                SELECT a.* FROM unnest(subs) s, mindfile.answer('entry', here, s) a;
        END IF;
    END LOOP;
END $$;

-- Ranges of bodies. Those that are gone give nothing.
CREATE FUNCTION mindfile.bytes(bodies bigint[], starts bigint[], ends bigint[])
RETURNS SETOF mindfile.answer LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    FOR i IN 1 .. cardinality(bodies) LOOP
        RETURN QUERY
            SELECT 'bytes', NULL::bytea, NULL::bytea, p.start, NULL::bigint, NULL::bigint, p.body,
                substr(p.data, greatest(starts[i] - p.start, 0)::integer + 1,
                    least(ends[i] - greatest(starts[i], p.start), length(p.data))::integer)
            FROM mindfile.pieces p
            WHERE p.body = bodies[i] AND p.start < ends[i] AND p.start >= (
                SELECT max(q.start) FROM mindfile.pieces q
                WHERE q.body = bodies[i] AND q.start <= starts[i]);
    END LOOP;
END $$;

-- One step of a commit. `action` is 'put', 'append' or 'jot', which is an append that never fails
-- the commit. `old` is the SHA-256 of what a put expects. It answers where the bytes went.
CREATE FUNCTION mindfile.write(
    ws integer, action text, at_folder bytea, at_name bytea, new bytea, old bytea,
    new_stamp bigint, OUT to_body bigint, OUT to_start bigint
) LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    piece CONSTANT integer := 65536;
    path text := encode(at_folder || at_name, 'hex');
    now_ns bigint := (extract(epoch FROM clock_timestamp()) * 1000000)::bigint * 1000;
    is_new boolean := false;
BEGIN
    LOOP
        SELECT f.body, f.size INTO to_body, to_start FROM mindfile.files f
        WHERE f.workspace = ws AND f.folder = at_folder AND f.name = at_name FOR UPDATE;
        EXIT WHEN FOUND;
        IF action = 'put' AND old IS NOT NULL THEN
            RAISE 'a file changed meanwhile' USING ERRCODE = 'MF001', DETAIL = path;
        ELSIF new IS NULL THEN
            RETURN;
        ELSIF mindfile.has_folder(ws, at_folder || at_name || '/'::bytea) OR EXISTS (
            SELECT FROM mindfile.way_to(at_folder) w WHERE (
                SELECT true FROM mindfile.files f WHERE f.workspace = ws AND f.folder = w.parent
                    AND f.name = substr(w.name, 1, length(w.name) - 1))
        ) THEN
            IF action = 'jot' THEN
                RETURN;
            END IF;
            RAISE 'a name would be file and folder' USING ERRCODE = 'MF002', DETAIL = path;
        END IF;
        INSERT INTO mindfile.files VALUES (
            length(new), now_ns, new_stamp, nextval('mindfile.bodies'), pg_current_xact_id(),
            ws, at_folder, at_name
        ) ON CONFLICT DO NOTHING RETURNING body, 0 INTO to_body, to_start;
        is_new := FOUND;
        EXIT WHEN is_new;
    END LOOP;

    IF action = 'put' AND NOT is_new THEN
        IF old IS DISTINCT FROM (
            SELECT sha256(coalesce(string_agg(p.data, '' ORDER BY p.start), ''))
            FROM mindfile.pieces p WHERE p.body = to_body
        ) THEN
            RAISE 'a file changed meanwhile' USING ERRCODE = 'MF001', DETAIL = path;
        END IF;
        DELETE FROM mindfile.pieces p WHERE p.body = to_body;
        IF new IS NULL THEN
            DELETE FROM mindfile.files f
            WHERE f.workspace = ws AND f.folder = at_folder AND f.name = at_name;
            INSERT INTO mindfile.removals VALUES (pg_current_xact_id(), ws, at_folder, at_name);
            RETURN;
        END IF;
        to_body := nextval('mindfile.bodies');
        to_start := 0;
    END IF;
    IF NOT is_new THEN
        UPDATE mindfile.files f
        SET size = to_start + length(new), modified_ns = now_ns, stamp = new_stamp,
            body = to_body, xid = pg_current_xact_id()
        WHERE f.workspace = ws AND f.folder = at_folder AND f.name = at_name;
    END IF;

    IF to_start > 0 AND length(new) < 1000 THEN  -- short lines share a row, while it stays short
        UPDATE mindfile.pieces p SET data = p.data || new
        WHERE p.body = to_body AND p.start >= to_start + length(new) - 1000
            AND p.start + length(p.data) = to_start;
        IF FOUND THEN
            RETURN;
        END IF;
    END IF;
    INSERT INTO mindfile.pieces
    SELECT to_body, to_start + n, substr(new, n + 1, piece)
    FROM generate_series(0, length(new) - 1, piece) n;
END $$;

-- Drop a workspace's removals, and tell every host to forget what it has cached.
CREATE FUNCTION mindfile.reset_feed(ws integer) RETURNS void LANGUAGE sql AS $$
    DELETE FROM mindfile.removals WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM mindfile.removals WHERE workspace = ws FOR UPDATE SKIP LOCKED));
    INSERT INTO mindfile.removals VALUES (pg_current_xact_id(), ws, '', '');
$$;

-- The last step of every commit. One in 256 also clears up.
CREATE FUNCTION mindfile.sign(ws integer, receipt uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM mindfile.workspaces w WHERE w.id = ws) THEN
        RAISE 'the workspace has been dropped';
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    INSERT INTO mindfile.receipts VALUES (receipt, clock_timestamp());
    IF receipt::text LIKE '00%' THEN
        DELETE FROM mindfile.receipts WHERE token = ANY (ARRAY(
            SELECT token FROM mindfile.receipts WHERE at < now() - interval '1 hour'
            ORDER BY at LIMIT 2000 FOR UPDATE SKIP LOCKED));
        IF EXISTS (SELECT FROM mindfile.removals r WHERE r.workspace = ws OFFSET 10000) THEN
            PERFORM mindfile.reset_feed(ws);
        END IF;
    END IF;
END $$;

-- For administrators: delete a workspace for good. False if there is none of that name.
CREATE FUNCTION mindfile.drop_workspace(called text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    ws integer := (SELECT w.id FROM mindfile.workspaces w WHERE w.name = called);
BEGIN
    IF ws IS NULL THEN
        RETURN false;
    END IF;
    PERFORM pg_advisory_xact_lock(1835626084, ws);
    DELETE FROM mindfile.workspaces w WHERE w.id = ws;
    WITH gone AS (DELETE FROM mindfile.files f WHERE f.workspace = ws RETURNING f.body)
    DELETE FROM mindfile.pieces p USING gone WHERE p.body = gone.body;
    PERFORM mindfile.reset_feed(ws);
    RETURN true;
END $$;
