-- A cluster's tables, format 1, and every statement that a node runs. Each statement is one function
-- and so one transaction. It takes one object, which also has the caller's node, epoch and serial,
-- and gives rows of JSON. Bodies are text, since jsonb cannot hold all that a caller may store.

CREATE SCHEMA cellbridge;
SET LOCAL search_path = cellbridge;

-- One row. The revision counts changes to the records that every node keeps in memory.
CREATE TABLE settings (format int NOT NULL, id text NOT NULL, key_check text, revision bigint NOT NULL);
INSERT INTO settings VALUES (1, left(md5(gen_random_uuid()::text), 16), NULL, 0);

-- A node gets a new epoch each time that it joins.
CREATE SEQUENCE epochs;
CREATE TABLE nodes (
    id text PRIMARY KEY,
    address text NOT NULL,
    epoch bigint NOT NULL,
    serial bigint NOT NULL,
    joined_at timestamptz NOT NULL,
    lease_until timestamptz NOT NULL,
    load jsonb NOT NULL
);

-- What only one node may have: sandboxes, and seats, which have no state. Removing a node's row is
-- the only way in which it loses any of them against its will.
CREATE TABLE homes (
    id text PRIMARY KEY,
    node text REFERENCES nodes ON DELETE SET NULL,
    body text NOT NULL,
    team text,
    state int,
    created_us bigint,
    asleep_ms bigint,
    due_ms bigint, -- from when on it needs a node
    uses bigint[], -- of its team's quotas
    labels text[],
    order_key text UNIQUE,
    token text,
    holder text,
    seat text -- the one whose node it must run on
);
CREATE INDEX ON homes (node) WHERE node IS NOT NULL;
CREATE INDEX ON homes (due_ms) WHERE node IS NULL AND due_ms IS NOT NULL;
CREATE INDEX ON homes (created_us);
CREATE INDEX ON homes (created_us) WHERE state = 0;
CREATE INDEX ON homes (team, created_us);
CREATE INDEX ON homes USING gin (labels);

-- All else that the store holds. One with a revision is left with no body when it is deleted.
CREATE TABLE records (
    kind text,
    id text COLLATE "C",
    body text,
    revision bigint,
    writer text,
    changed_at timestamptz,
    name text,
    holder text,
    PRIMARY KEY (kind, id),
    UNIQUE (kind, name)
);
CREATE INDEX ON records (revision) WHERE revision IS NOT NULL;
CREATE INDEX ON records (changed_at) WHERE body IS NULL;

-- Folders of the bucket whose owners are gone.
CREATE TABLE trash (holder text PRIMARY KEY, due_at timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON trash (due_at);

CREATE TABLE audit (
    time_us bigint NOT NULL,
    team text NOT NULL,
    sandbox_id text,
    key_id text,
    is_failure boolean NOT NULL,
    line text NOT NULL
);
CREATE INDEX ON audit (time_us);
CREATE INDEX ON audit (team, time_us);
CREATE INDEX ON audit (sandbox_id, time_us);

-- The fence before every change. It stops a node that has been removed, an earlier server of one
-- that has joined again, and a statement that arrives after a later one.
CREATE FUNCTION fence(a jsonb) RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE nodes SET serial = (a->'serial')::bigint
    WHERE id = a->>'node' AND epoch = (a->'epoch')::bigint AND serial < (a->'serial')::bigint;
    IF NOT FOUND THEN
        RAISE 'this node has lost its lease' USING ERRCODE = 'object_in_use';
    END IF;
END $$;

-- A sandbox that is just being made from a snapshot has not yet said that it builds on it.
CREATE FUNCTION discard(old text, new text) RETURNS void LANGUAGE sql
SET search_path FROM CURRENT AS $$
    INSERT INTO trash
    SELECT old, now() + CASE WHEN old LIKE 'snapshots/%' THEN interval '1 hour' ELSE '0' END
    WHERE old IS NOT NULL AND old IS DISTINCT FROM new
    ON CONFLICT DO NOTHING
$$;

-- These two give NULL, or why the change was refused.
CREATE FUNCTION put_home(me text, c jsonb) RETURNS text LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
DECLARE
    h homes := jsonb_populate_record(NULL::homes, c);
    releases boolean := c->'releases' IS NOT DISTINCT FROM 'true';
BEGIN
    h.node := CASE WHEN NOT releases THEN me END;
    IF h.body IS NULL OR releases THEN
        DELETE FROM records WHERE kind = 'meter@' || me AND id = h.id;
    END IF;
    IF h.body IS NULL THEN
        DELETE FROM homes WHERE id = h.id AND node = me RETURNING holder INTO h.holder;
        PERFORM discard(h.holder, NULL);
    ELSE
        UPDATE homes SET (node, body, state, asleep_ms, due_ms, uses, labels, holder, created_us) =
            (h.node, h.body, h.state, h.asleep_ms, h.due_ms, h.uses, h.labels, h.holder, h.created_us)
        WHERE id = h.id AND node = me;
        IF FOUND OR releases THEN
            RETURN NULL;
        END IF;
        INSERT INTO homes SELECT h.* ON CONFLICT DO NOTHING;
        IF FOUND THEN
            RETURN NULL;
        END IF;
    END IF;
    RETURN CASE WHEN EXISTS (SELECT FROM homes WHERE id = h.id) THEN 'taken'
                WHEN h.body IS NOT NULL THEN 'raced' END;
END $$;

CREATE FUNCTION put_shared(a jsonb, c jsonb) RETURNS text LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
DECLARE
    r records := jsonb_populate_record(NULL::records, c);
    old records;
BEGIN
    -- The lock on this row lasts until the commit, so revisions become visible in their order.
    UPDATE settings SET revision = revision + 1 RETURNING revision INTO r.revision;
    SELECT * INTO old FROM records WHERE kind = r.kind AND id = r.id;
    IF old.revision > (a->'revision')::bigint AND old.writer <> a->>'writer' THEN
        RETURN 'raced';
    ELSIF EXISTS (SELECT FROM records WHERE kind = r.kind AND name = r.name AND id <> r.id) THEN
        RETURN 'taken';
    ELSIF r.body IS NULL AND EXISTS (SELECT FROM homes WHERE due_ms IS DISTINCT FROM 0 AND
                                     labels @> ARRAY[r.kind || ':' || old.name]) THEN
        RETURN 'used';
    END IF;
    INSERT INTO records VALUES (r.kind, r.id, r.body, r.revision, a->>'writer', now(), r.name, r.holder)
    ON CONFLICT (kind, id) DO UPDATE SET (body, revision, writer, changed_at, name, holder) =
        (r.body, r.revision, a->>'writer', now(), r.name, r.holder);
    PERFORM discard(old.holder, r.holder);
    -- Whichever node takes one of a deleted team's sandboxes kills it.
    IF r.kind = 'team' AND c->'deleted' = 'true' THEN
        UPDATE homes SET due_ms = 0 WHERE team = r.id;
    END IF;
    RETURN NULL;
END $$;

-- {changes, audit, revision, writer} -> {index, refusal} for each change that is refused
CREATE FUNCTION write(a jsonb) RETURNS SETOF json LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    c jsonb;
    place int := 0;
    refusal text;
BEGIN
    PERFORM fence(a);
    FOR c IN SELECT jsonb_array_elements(a->'changes') LOOP
        refusal := NULL;
        IF c->>'table' = 'home' THEN
            refusal := put_home(a->>'node', c);
        ELSIF c->>'table' = 'shared' THEN
            refusal := put_shared(a, c);
        ELSIF c->>'table' = 'abandoned' THEN
            PERFORM discard(c->>'holder',
                            (SELECT holder FROM records WHERE kind = c->>'kind' AND id = c->>'id'));
        ELSIF c->>'table' = 'trash' THEN
            DELETE FROM trash WHERE holder = c->>'id';
        ELSIF c->>'body' IS NULL THEN
            DELETE FROM records WHERE kind = c->>'kind' AND id = c->>'id';
        ELSE
            INSERT INTO records VALUES (c->>'kind', c->>'id', c->>'body')
            ON CONFLICT (kind, id) DO UPDATE SET body = excluded.body;
        END IF;
        IF refusal IS NOT NULL THEN
            RETURN NEXT json_build_object('index', place, 'refusal', refusal);
        END IF;
        place := place + 1;
    END LOOP;
    INSERT INTO audit SELECT * FROM jsonb_populate_recordset(NULL::audit, a->'audit') e
    WHERE NOT EXISTS (SELECT FROM audit WHERE time_us = e.time_us AND line = e.line);
END $$;

-- {kind, first, end?} -> {id, record}
CREATE FUNCTION read(a jsonb) RETURNS SETOF json LANGUAGE plpgsql SET search_path FROM CURRENT
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY SELECT json_build_object('id', id, 'record', body::json) FROM records
    WHERE kind = a->>'kind' AND id >= a->>'first' AND (a->>'end' IS NULL OR id < a->>'end')
        AND body IS NOT NULL
    ORDER BY id;
END $$;

-- {revision} -> {kind, id, record, revision, writer}
CREATE FUNCTION changes(a jsonb) RETURNS SETOF json LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT json_build_object('kind', kind, 'id', id, 'record', body::json, 'revision', revision,
                             'writer', writer)
    FROM records WHERE revision > (a->'revision')::bigint ORDER BY revision
$$;

-- {address, lease_ms} -> {epoch, revision}. A node that has not been removed keeps what it had.
CREATE FUNCTION enter(a jsonb) RETURNS SETOF json LANGUAGE sql SET search_path FROM CURRENT AS $$
    INSERT INTO nodes VALUES (a->>'node', a->>'address', nextval('epochs'), 0, now(),
                              now() + (a->'lease_ms')::bigint * interval '1 ms', '{}')
    ON CONFLICT (id) DO UPDATE SET (address, epoch, serial, joined_at, lease_until, load) =
        (excluded.address, excluded.epoch, 0, now(), excluded.lease_until, '{}')
    RETURNING json_build_object('epoch', epoch, 'revision', (SELECT revision FROM settings))
$$;

-- {lease_ms, load} -> {is_member, nodes, revision, has_orphans, has_trash}
CREATE FUNCTION renew(a jsonb) RETURNS SETOF json LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    lease interval := (a->'lease_ms')::bigint * interval '1 ms';
    since timestamptz;
BEGIN
    UPDATE nodes SET lease_until = now() + lease, load = a->'load'
    WHERE id = a->>'node' AND epoch = (a->'epoch')::bigint AND lease_until > clock_timestamp()
    RETURNING joined_at INTO since;
    -- After a long outage every lease has ended. The first node back leaves the others time to
    -- return to their own files, which are newer than the bucket's.
    IF since < now() - lease THEN
        WITH lost AS (
            DELETE FROM nodes WHERE id IN
                (SELECT id FROM nodes WHERE lease_until < now() FOR UPDATE SKIP LOCKED)
            RETURNING id)
        DELETE FROM records WHERE kind = ANY (ARRAY(SELECT 'meter@' || id FROM lost));
    END IF;
    RETURN NEXT json_build_object(
        'is_member', since IS NOT NULL,
        'nodes', (SELECT json_object_agg(id, load || jsonb_build_object('address', address))
                  FROM nodes WHERE lease_until > now()),
        'revision', (SELECT revision FROM settings),
        'has_orphans', EXISTS (SELECT FROM homes WHERE node IS NULL
                               AND due_ms <= (extract(epoch FROM now()) * 1000)::bigint),
        'has_trash', EXISTS (SELECT FROM trash WHERE due_at <= now()));
END $$;

-- {is_exiting}. It gives up nothing that has files.
CREATE FUNCTION leave(a jsonb) RETURNS SETOF json LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM fence(a);
    UPDATE homes SET node = NULL WHERE node = a->>'node' AND id LIKE 'builds/%';
    IF a->'is_exiting' = 'true' AND NOT EXISTS (SELECT FROM homes WHERE node = a->>'node') THEN
        DELETE FROM records WHERE kind = 'meter@' || (a->>'node');
        DELETE FROM nodes WHERE id = a->>'node';
    END IF;
END $$;

-- {id | order_key | label, is_seat?, claims} -> {id, node, address, record}, if there is one
CREATE FUNCTION find(a jsonb) RETURNS SETOF json LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    wanted text := a->>'id';
    h homes;
BEGIN
    IF a ? 'order_key' THEN
        SELECT id INTO wanted FROM homes WHERE order_key = a->>'order_key';
    ELSIF a ? 'label' THEN
        wanted := (SELECT min(id) FROM homes WHERE labels @> ARRAY[a->>'label']);
    ELSIF a->'is_seat' = 'true' THEN
        INSERT INTO homes (id, body) VALUES (wanted, '{}') ON CONFLICT DO NOTHING;
    END IF;
    SELECT * INTO h FROM homes WHERE id = wanted;
    IF FOUND AND h.node IS NULL AND a->'claims' = 'true' THEN
        PERFORM fence(a);
        UPDATE homes SET node = a->>'node' WHERE id = wanted AND node IS NULL;
        SELECT * INTO h FROM homes WHERE id = wanted;
    END IF;
    IF h.id IS NOT NULL THEN
        RETURN NEXT json_build_object(
            'id', h.id, 'node', h.node,
            'address', (SELECT address FROM nodes WHERE id = h.node AND lease_until > now()),
            'record', CASE WHEN h.node = a->>'node' THEN h.body::json END);
    END IF;
END $$;

-- {ids} -> one object, whose keys are those that have a home
CREATE FUNCTION existing(a jsonb) RETURNS SETOF json LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT coalesce(json_object_agg(id, true), '{}') FROM homes
    WHERE id = ANY (ARRAY(SELECT jsonb_array_elements_text(a->'ids')))
$$;

-- {} -> {id, record} for all that the node has
CREATE FUNCTION own(a jsonb) RETURNS SETOF json LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT json_build_object('id', id, 'record', body::json) FROM homes WHERE node = a->>'node'
$$;

-- {limit, asleep_before_ms?, team?} -> {id, record}. It takes those with no node that need one, or
-- else those that have slept since then.
CREATE FUNCTION claim(a jsonb) RETURNS SETOF json LANGUAGE plpgsql SET search_path FROM CURRENT
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    before_ms bigint := a->>'asleep_before_ms';
    now_ms bigint := extract(epoch FROM now()) * 1000;
BEGIN
    PERFORM fence(a);
    RETURN QUERY UPDATE homes SET node = a->>'node' WHERE id = ANY (ARRAY(
        SELECT id FROM homes h
        WHERE node IS NULL AND (a->>'team' IS NULL OR team = a->>'team')
            AND CASE WHEN before_ms IS NULL THEN due_ms <= now_ms ELSE asleep_ms <= before_ms END
            AND NOT EXISTS (SELECT FROM homes WHERE id = h.seat AND h.state = 0 AND node <> a->>'node')
        LIMIT (a->'limit')::int FOR UPDATE SKIP LOCKED))
    RETURNING json_build_object('id', id, 'record', body::json);
END $$;

-- {team?, states, labels, first_us, last_us, ascending, limit} -> {id, record}
CREATE FUNCTION list(a jsonb) RETURNS SETOF json LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT json_build_object(''id'', id, ''record'', body::json) FROM homes
         WHERE ($1 IS NULL OR team = $1) AND state = ANY ($2) AND (cardinality($3) = 0 OR labels @> $3)
             AND created_us BETWEEN $4 AND $5
         ORDER BY created_us %s LIMIT $6', CASE WHEN a->'ascending' = 'true' THEN 'ASC' ELSE 'DESC' END)
    USING a->>'team', ARRAY(SELECT jsonb_array_elements(a->'states')::int),
        ARRAY(SELECT jsonb_array_elements_text(a->'labels')), (a->'first_us')::bigint,
        (a->'last_us')::bigint, (a->'limit')::bigint;
END $$;

-- {limit} -> {id, team, token}, for those that run and for the newest
CREATE FUNCTION tokens(a jsonb) RETURNS SETOF json LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT json_build_object('id', id, 'team', team, 'token', token) FROM (
        (SELECT id, team, token FROM homes WHERE state = 0
         ORDER BY created_us DESC LIMIT (a->'limit')::int)
        UNION
        (SELECT id, team, token FROM homes WHERE created_us IS NOT NULL
         ORDER BY created_us DESC LIMIT (a->'limit')::int)) t
$$;

CREATE FUNCTION used(of_team text, but_node text, but_id text) RETURNS bigint[] LANGUAGE sql
SET search_path FROM CURRENT AS $$
    SELECT ARRAY[coalesce(sum(uses[1]), 0), coalesce(sum(uses[2]), 0), coalesce(sum(uses[3]), 0),
                 coalesce(sum(uses[4]), 0), coalesce(sum(uses[5]), 0)]::bigint[]
    FROM homes WHERE team = of_team AND (node = but_node) IS NOT TRUE AND id IS DISTINCT FROM but_id
$$;

-- {teams} -> {team, elsewhere}: what each uses of its quotas beyond this node
CREATE FUNCTION count_use(a jsonb) RETURNS SETOF json LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT json_build_object('team', team, 'elsewhere', used(team, a->>'node', NULL))
    FROM jsonb_array_elements_text(a->'teams') team
$$;

-- {change, room} -> {refusal} or {quota, used, more}. It stores a sandbox, unless what
-- that adds to its team's use would pass the room that a quota leaves.
CREATE FUNCTION admit(a jsonb) RETURNS SETOF json LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    h homes := jsonb_populate_record(NULL::homes, a->'change');
    others bigint[];
    had bigint[];
BEGIN
    PERFORM fence(a);
    PERFORM pg_advisory_xact_lock(hashtext('cellbridge'), hashtext(h.team));
    others := used(h.team, NULL, h.id);
    had := coalesce((SELECT uses FROM homes WHERE id = h.id), '{0,0,0,0,0}');
    FOR q IN 1..5 LOOP
        IF h.uses[q] > had[q] AND others[q] + h.uses[q] > (a->'room'->>(q - 1))::bigint THEN
            RETURN NEXT json_build_object('quota', q - 1, 'used', others[q] + had[q],
                                          'more', h.uses[q] - had[q]);
            RETURN;
        END IF;
    END LOOP;
    RETURN NEXT json_build_object('refusal', put_home(a->>'node', a->'change'));
END $$;

-- {team?, sandbox_id?, key_id?, action?, text?, failures_only, first_us, last_us, ascending, limit}
-- -> entries
CREATE FUNCTION search_audit(a jsonb) RETURNS SETOF json LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT line::json FROM audit
         WHERE ($1 IS NULL OR team = $1) AND ($2 IS NULL OR sandbox_id = $2)
             AND ($3 IS NULL OR key_id = $3) AND ($4 IS NULL OR strpos(line, $4) > 0)
             AND ($9 IS NULL OR strpos(line, $9) > 0)
             AND (is_failure OR NOT $5) AND time_us BETWEEN $6 AND $7
         ORDER BY time_us %s LIMIT $8', CASE WHEN a->'ascending' = 'true' THEN 'ASC' ELSE 'DESC' END)
    USING a->>'team', a->>'sandbox_id', a->>'key_id', a->>'text', (a->'failures_only')::boolean,
        (a->'first_us')::bigint, (a->'last_us')::bigint, (a->'limit')::bigint,
        '"action":"' || (a->>'action') || '"';
END $$;

-- {audit_before_us, limit} -> {holder} for each folder of the bucket to remove. It stays in the
-- trash until that is done, or for as long as a sandbox's copies are built on it.
CREATE FUNCTION tidy(a jsonb) RETURNS SETOF json LANGUAGE sql SET search_path FROM CURRENT AS $$
    DELETE FROM audit WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM audit WHERE time_us < (a->'audit_before_us')::bigint
        LIMIT 100000 FOR UPDATE SKIP LOCKED));
    DELETE FROM records WHERE body IS NULL AND changed_at < now() - interval '1 day';
    WITH taken AS (
        UPDATE trash SET due_at = now() + interval '10 minutes' WHERE holder IN
            (SELECT holder FROM trash WHERE due_at <= now() LIMIT (a->'limit')::int
             FOR UPDATE SKIP LOCKED)
        RETURNING holder)
    SELECT json_build_object('holder', holder) FROM taken t
    WHERE NOT EXISTS (SELECT FROM homes WHERE labels @> ARRAY['base:' || t.holder]);
$$;
