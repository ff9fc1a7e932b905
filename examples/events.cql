-- What each user did, kept for 30 days: cqlsh -f examples/events.cql

CREATE KEYSPACE IF NOT EXISTS activity
    WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1};

-- A partition holds one user's day, so none grows without end. Its rows are stored newest first.
-- A timeuuid sorts by its time, and keeps two events of the same instant apart.
CREATE TABLE IF NOT EXISTS activity.events (
    user_id uuid,
    day date,
    ts timeuuid,
    kind text,
    detail text,
    PRIMARY KEY ((user_id, day), ts)
) WITH CLUSTERING ORDER BY (ts DESC)
    AND default_time_to_live = 2592000
    AND compaction = {
        'class': 'TimeWindowCompactionStrategy',
        'compaction_window_unit': 'DAYS',
        'compaction_window_size': 1
    };

INSERT INTO activity.events (user_id, day, ts, kind, detail)
    VALUES (5b6962dd-3f90-4c93-8f61-eabfa4a803e2, '2025-03-01',
            1d4c3000-f67c-11ef-8080-808080808080, 'login', 'from the web');
INSERT INTO activity.events (user_id, day, ts, kind, detail)
    VALUES (5b6962dd-3f90-4c93-8f61-eabfa4a803e2, '2025-03-01',
            0c1d8000-f684-11ef-8080-808080808080, 'purchase', 'two tickets');

-- The latest 50 of a day are the first 50 rows of its partition.
SELECT toTimestamp(ts) AS at, kind, detail FROM activity.events
    WHERE user_id = 5b6962dd-3f90-4c93-8f61-eabfa4a803e2 AND day = '2025-03-01' LIMIT 50;
