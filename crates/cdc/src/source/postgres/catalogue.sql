-- One JSON document about a publication ($1) and the tables that it should hold ($2).
WITH RECURSIVE wanted AS (
    SELECT c.*, n.nspname || '.' || c.relname AS name
    FROM unnest($2::text[]) AS given
    JOIN pg_namespace n ON n.nspname = split_part(given, '.', 1)
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relkind IN ('r', 'p')
        AND c.relname = substr(given, strpos(given, '.') + 1)
), family (root, member) AS (
    SELECT oid, oid FROM wanted
    UNION ALL
    SELECT root, inhrelid FROM family JOIN pg_inherits ON inhparent = member
    JOIN pg_class c ON c.oid = inhrelid AND c.relispartition
), identity AS (
    SELECT c.oid, i.indkey
    FROM family JOIN pg_class c ON c.oid = member JOIN pg_index i ON i.indrelid = c.oid
    WHERE CASE c.relreplident WHEN 'd' THEN i.indisprimary AND i.indimmediate WHEN 'i' THEN i.indisreplident END
), publication AS (
    SELECT * FROM pg_publication WHERE pubname = $1::text
), published AS (
    -- Version 14 has neither row filters nor column lists.
    SELECT prrelid, coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL AS is_whole
    FROM pg_publication_rel r JOIN publication p ON p.oid = prpubid
), server AS (
    SELECT current_setting('server_version_num')::int >= 180000 AS publishes_generated
)
SELECT json_build_object(
    'publishes_generated', (TABLE server),
    'may_create', has_database_privilege(current_database(), 'CREATE'),
    'publication', (SELECT json_build_object(
        'is_owned', pg_has_role(pubowner, 'USAGE'),
        'is_complete', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot
            AND coalesce(to_jsonb(publication) ->> 'pubgencols', 's') = 's',
        'strays', ARRAY(
            SELECT prrelid::regclass::text FROM published WHERE NOT is_whole OR prrelid NOT IN (SELECT oid FROM wanted))
    ) FROM publication),
    'tables', ARRAY(SELECT json_build_object(
        'name', w.name,
        'is_owned', pg_has_role(w.relowner, 'USAGE'),
        'may_read', has_table_privilege(w.oid, 'SELECT') AND has_schema_privilege(w.relnamespace, 'USAGE'),
        'is_published', w.oid IN (SELECT prrelid FROM published WHERE is_whole)
            OR EXISTS (SELECT FROM publication WHERE puballtables),
        'published_as', (
            SELECT relid::text FROM pg_partition_ancestors(w.oid)
            WHERE relid <> w.oid AND (relid IN (SELECT oid FROM wanted) OR EXISTS (SELECT FROM publication WHERE puballtables))
            LIMIT 1),
        'is_partitioned', w.relkind = 'p',
        'unfollowed_heirs', ARRAY(
            SELECT inhrelid::regclass::text FROM pg_inherits
            WHERE inhparent = w.oid AND w.relkind = 'r' AND inhrelid NOT IN (SELECT oid FROM wanted)),
        'unlogged', ARRAY(
            SELECT member::regclass::text FROM family JOIN pg_class c ON c.oid = member
            WHERE root = w.oid AND c.relpersistence <> 'p'),
        'estimated_rows', greatest(w.reltuples, 0)::bigint,
        'members', ARRAY(SELECT member::regclass::text FROM family WHERE root = w.oid),
        'has_identity', (
            SELECT bool_and(c.relreplident = w.relreplident AND (c.relreplident = 'f' OR c.oid IN (SELECT oid FROM identity)))
            FROM family JOIN pg_class c ON c.oid = member WHERE root = w.oid),
        'has_virtual_identity', w.relreplident = 'f'
            AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = w.oid AND attgenerated = 'v'),
        -- A column's xmin moves when it is rewritten, and a partition's file when it is truncated.
        -- Renaming an enum's label changes every row that holds it.
        'version', concat(w.oid, ARRAY(
            SELECT concat(attname, atttypid, xmin) FROM pg_attribute WHERE attrelid = w.oid AND attnum > 0 ORDER BY attnum
        ), ARRAY(
            SELECT relfilenode FROM family JOIN pg_class c ON c.oid = member WHERE root = w.oid AND member <> root ORDER BY 1
        ), ARRAY(
            SELECT enumlabel FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            JOIN pg_enum ON enumtypid IN (t.oid, t.typelem, t.typbasetype)
            WHERE attrelid = w.oid ORDER BY attnum, enumsortorder
        )),
        'key', ARRAY(
            SELECT attname FROM pg_index, unnest(indkey::int2[]) WITH ORDINALITY AS k (number, place), pg_attribute
            WHERE indrelid = w.oid AND indisprimary AND place <= indnkeyatts AND attrelid = w.oid AND attnum = number
            ORDER BY place),
        'columns', ARRAY(
            SELECT json_build_object(
                'name', attname,
                'type_oid', (
                    WITH RECURSIVE chain (type, base) AS (
                        SELECT 0::oid, atttypid
                        UNION ALL
                        SELECT base, (SELECT typbasetype FROM pg_type WHERE oid = base) FROM chain WHERE base <> 0
                    ) SELECT type::bigint FROM chain WHERE base = 0),
                'is_identity', w.relreplident = 'f' OR EXISTS (SELECT FROM identity i WHERE i.oid = w.oid AND attnum = ANY (i.indkey)))
            FROM pg_attribute WHERE attrelid = w.oid AND attnum > 0 AND NOT attisdropped
                AND (attgenerated = '' OR attgenerated = 's' AND (TABLE server))
            ORDER BY attnum)
    ) FROM wanted w)
)
