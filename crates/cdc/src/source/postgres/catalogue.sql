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
), identity AS (
    SELECT c.oid, i.indkey
    FROM family JOIN pg_class c ON c.oid = member JOIN pg_index i ON i.indrelid = c.oid
    WHERE CASE c.relreplident WHEN 'd' THEN i.indisprimary AND i.indimmediate WHEN 'i' THEN i.indisreplident END
), publication AS (
    SELECT * FROM pg_publication WHERE pubname = $1::text
), published AS (
    SELECT prrelid FROM pg_publication_rel JOIN publication p ON p.oid = prpubid
)
SELECT json_build_object(
    'may_create', has_database_privilege(current_database(), 'CREATE'),
    'publication', (SELECT json_build_object(
        'is_owned', pg_has_role(pubowner, 'USAGE'),
        'is_complete', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot,
        'strays', ARRAY(SELECT prrelid::regclass::text FROM published WHERE prrelid NOT IN (SELECT oid FROM wanted))
    ) FROM publication),
    'tables', ARRAY(SELECT json_build_object(
        'name', w.name,
        'is_owned', pg_has_role(w.relowner, 'USAGE'),
        'may_read', has_table_privilege(w.oid, 'SELECT') AND has_schema_privilege(w.relnamespace, 'USAGE'),
        'is_published', w.oid IN (SELECT prrelid FROM published) OR EXISTS (SELECT FROM publication WHERE puballtables),
        'is_logged', w.relpersistence = 'p',
        'estimated_rows', greatest(w.reltuples, 0)::bigint,
        'members', ARRAY(SELECT member::regclass::text FROM family WHERE root = w.oid),
        'has_identity', (
            SELECT bool_and(c.relreplident = w.relreplident AND (c.relreplident = 'f' OR c.oid IN (SELECT oid FROM identity)))
            FROM family JOIN pg_class c ON c.oid = member WHERE root = w.oid),
        -- A column's xmin moves when it is rewritten, and a partition's file when it is truncated.
        'version', concat(w.oid, ARRAY(
            SELECT concat(attname, atttypid, xmin) FROM pg_attribute WHERE attrelid = w.oid AND attnum > 0 ORDER BY attnum
        ), ARRAY(
            SELECT relfilenode FROM family JOIN pg_class c ON c.oid = member WHERE root = w.oid AND member <> root ORDER BY 1
        )),
        'key', ARRAY(
            SELECT attname FROM pg_index, unnest(indkey::int2[]) WITH ORDINALITY AS k (number, place), pg_attribute
            WHERE indrelid = w.oid AND indisprimary AND place <= indnkeyatts AND attrelid = w.oid AND attnum = number
            ORDER BY place),
        'columns', ARRAY(
            SELECT json_build_object(
                'name', attname,
                'type_oid', atttypid::bigint,
                'is_identity', w.relreplident = 'f' OR EXISTS (SELECT FROM identity i WHERE i.oid = w.oid AND attnum = ANY (i.indkey)))
            FROM pg_attribute WHERE attrelid = w.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
            ORDER BY attnum)
    ) FROM wanted w)
)
