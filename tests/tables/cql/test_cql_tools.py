"""cqlsh, the Node and Rust drivers, and the example."""

import os
import subprocess
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pytest
from cql_rig import ONE_COPY, connect, cqlsh

from events import Event, Events
from table_rig import ROOT, Tables, serving

SCHEMA = f"""
    CREATE KEYSPACE "Shop" WITH replication = {ONE_COPY} AND durable_writes = false;
    USE "Shop";
    CREATE TYPE zone (name text);
    CREATE TYPE address (street text, "Lines" list<text>);
    ALTER TYPE address ADD zone frozen<zone>;
    CREATE TABLE orders (
        shop int, "select" text, day date, id timeuuid, owner text STATIC, tags map<text, int>,
        ship_to frozen<address>, pair tuple<int, set<inet>>, PRIMARY KEY ((shop, "select"), day, id)
    ) WITH CLUSTERING ORDER BY (day DESC, id ASC) AND comment = 'it''s 注文'
        AND compaction = {{'class': 'LeveledCompactionStrategy', 'sstable_size_in_mb': 80}}
        AND compression = {{'enabled': false}} AND gc_grace_seconds = 60;
    CREATE TABLE hits (page text PRIMARY KEY, n counter);
    CREATE INDEX ON orders (KEYS(tags));
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Tables]:
    with serving(tmp_path_factory.mktemp("cql"), "cql") as server:
        yield server


def test_what_describe_prints_creates_the_same_schema(server: Tables, tmp_path: Path) -> None:
    script = tmp_path / "script.cql"
    script.write_text(f'{SCHEMA} DESCRIBE KEYSPACE "Shop";')
    described = cqlsh(server, "-f", script)
    assert 'PRIMARY KEY ((shop, "select"), day, id)' in described
    assert 'CREATE INDEX orders_tags_idx ON "Shop".orders (keys(tags));' in described
    script.write_text(f'DROP KEYSPACE "Shop"; {described} DESCRIBE "Shop";')
    assert cqlsh(server, "-f", script) == described


def test_cqlsh_lists_and_copies(server: Tables, tmp_path: Path) -> None:
    source, copy = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("".join(f"{k},värde {k}\n" for k in range(50)))
    options = f"WITH NUMPROCESSES = 1 AND ERRFILE = '{tmp_path / 'errors'}'"
    script = f"""
        CREATE KEYSPACE copies WITH replication = {ONE_COPY}; USE copies;
        CREATE TABLE copied (k int PRIMARY KEY, v text);
        COPY copied FROM '{source}' {options}; COPY copied TO '{copy}' WITH NUMPROCESSES = 1;
        DESCRIBE CLUSTER; DESCRIBE TABLES; DESCRIBE KEYSPACES;
    """
    output = cqlsh(server, "-e", script.strip())
    assert all(text in output for text in ("Murmur3Partitioner", "copied", "system_schema"))
    assert sorted(copy.read_text().splitlines()) == sorted(source.read_text().splitlines())


def test_the_events_example(server: Tables) -> None:
    shown = cqlsh(server, "-f", ROOT / "examples/events.cql")
    assert shown.index("two tickets") < shown.index("from the web")

    with connect(server) as session:
        events, user, now = Events(session), uuid4(), datetime(2025, 3, 4, 9, tzinfo=UTC)
        newest_first = [Event(now - timedelta(hours=n), "view", f"page {n}") for n in range(60)]
        for event in newest_first[::2] + newest_first[1::2]:
            events.record(user, event)
        assert events.latest(user, now.date()) == newest_first[:50]
        assert events.latest(uuid4(), now.date()) == []
        (ttl,) = session.execute("SELECT ttl(kind) FROM activity.events LIMIT 1").one()
        assert timedelta(days=29) < timedelta(seconds=ttl) <= timedelta(days=30)


def test_the_node_driver(server: Tables) -> None:
    environment = {**os.environ, "CQL_PORT": str(server.port)}
    subprocess.run(["node", ROOT / "tests/tables/node/cql.test.js"], env=environment, check=True)


def test_the_rust_driver(server: Tables) -> None:
    subprocess.run([ROOT / "target/debug/cql-check", str(server.port)], check=True)
