"""The Python driver, with nothing set but the address."""

from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from cassandra import AlreadyExists, ConsistencyLevel, Unavailable
from cassandra.cluster import Session
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.metadata import Murmur3Token
from cassandra.query import BatchStatement, SimpleStatement
from cassandra.util import Date, Duration, Time
from cql_rig import connect, use_new_keyspace

from table_rig import PATIENCE_SECONDS, Tables, serving, wait_until

VALUES = {
    "ascii": "plain",
    "bigint": -(2**63),
    "blob": b"\x00\xff",
    "boolean": True,
    "date": Date(date(1969, 12, 31)),
    "decimal": Decimal("-12345678901234567890.000123"),
    "double": 1e300,
    "duration": Duration(14, 3, 5_000_000_000),
    "float": 0.25,
    "inet": "2001:db8::1",
    "int": 2**31 - 1,
    "smallint": -(2**15),
    "text": "naïve 🙂",
    "time": Time("23:59:59.000000001"),
    "timestamp": datetime(2024, 2, 29, 1, 2, 3, 4000),
    "timeuuid": UUID("50554d6e-29bb-11e5-b345-feff819cdc9f"),
    "tinyint": -128,
    "uuid": UUID("123e4567-e89b-42d3-a456-426614174000"),
    "varint": -(10**40),
    "list<int>": [3, 1, 3],
    "set<text>": {"b", "a"},
    "map<int, frozen<list<text>>>": {2: ["x"], 1: []},
    "tuple<int, text>": (1, None),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Tables]:
    with serving(tmp_path_factory.mktemp("cql"), "cql") as server:
        yield server


@pytest.fixture(scope="module")
def session(server: Tables) -> Iterator[Session]:
    with connect(server) as session:
        use_new_keyspace(session, "python")
        yield session


def test_the_driver_settles_on_version_4_with_compression(session: Session) -> None:
    assert session.cluster.protocol_version == 4
    assert session.cluster.control_connection._connection.compressor is not None


def test_every_type_comes_back_the_same_bound_and_through_json(session: Session) -> None:
    names = ", ".join(f"c{i}" for i in range(len(VALUES)))
    columns = ", ".join(f"c{i} {kind}" for i, kind in enumerate(VALUES))
    session.execute(f"CREATE TABLE kinds (k int PRIMARY KEY, {columns})")
    insert = session.prepare(f"INSERT INTO kinds (k, {names}) VALUES (1{', ?' * len(VALUES)})")
    session.execute(insert, list(VALUES.values()))
    (document,) = session.execute("SELECT JSON * FROM kinds").one()
    session.execute("INSERT INTO kinds JSON %s", [document.replace('"k": 1', '"k": 2')])
    rows = session.execute(f"SELECT {names} FROM kinds")
    assert [list(row) for row in rows] == [list(VALUES.values())] * 2


def test_tokens_are_those_that_the_driver_computes(session: Session) -> None:
    session.execute("CREATE TABLE ring (a blob, b text, PRIMARY KEY ((a, b)))")
    insert = session.prepare("INSERT INTO ring (a, b) VALUES (?, ?)")
    keys = [(bytes(range(200, 200 + n)), "é" * (n % 3)) for n in range(40)]
    execute_concurrent_with_args(session, insert, keys)
    tokens = sorted(Murmur3Token.hash_fn(insert.bind(key).routing_key) for key in keys)
    scan = SimpleStatement("SELECT token(a, b) FROM ring", fetch_size=7)
    assert [token for (token,) in session.execute(scan)] == tokens


def test_a_batch_mixes_prepared_and_plain_statements(session: Session) -> None:
    session.execute("CREATE TABLE notes (k int PRIMARY KEY, v text)")
    batch = BatchStatement()
    batch.add(
        session.prepare("INSERT INTO notes (k, v) VALUES (:k, :v)"), {"k": 1, "v": "x" * 6000}
    )
    batch.add("INSERT INTO notes (k, v) VALUES (%s, %s)", (2, "y"))
    result = session.execute(batch, trace=True)
    assert "exceeding specified threshold" in result.response_future.warnings[0]
    assert "Committed" in result.get_query_trace(PATIENCE_SECONDS).events[1].description
    assert [row.v for row in session.execute("SELECT v FROM notes")] == ["x" * 6000, "y"]
    assert not session.execute("INSERT INTO notes (k) VALUES (2) IF NOT EXISTS").was_applied


def test_another_client_hears_of_changes_and_prepares_again(
    server: Tables, session: Session
) -> None:
    session.execute("CREATE TABLE shape (k int PRIMARY KEY, z int)")
    session.execute("INSERT INTO shape (k, z) VALUES (1, 2)")
    with connect(server) as other:
        select = other.prepare(f"SELECT * FROM {session.keyspace}.shape")
        session.execute("ALTER TABLE shape ADD a text")
        keyspaces = other.cluster.metadata.keyspaces
        wait_until(lambda: "a" in keyspaces[session.keyspace].tables["shape"].columns)
        assert other.execute(select).one()._asdict() == {"k": 1, "a": None, "z": 2}


def test_errors_have_their_details(session: Session) -> None:
    replication = "{'class': 'SimpleStrategy', 'replication_factor': 3}"
    session.execute(f"CREATE KEYSPACE three WITH replication = {replication}")
    session.execute("CREATE TABLE three.t (k int PRIMARY KEY)")
    with pytest.raises(AlreadyExists) as exists:
        session.execute("CREATE TABLE three.t (k int PRIMARY KEY)")
    assert (exists.value.keyspace, exists.value.table) == ("three", "t")
    read = SimpleStatement("SELECT * FROM three.t", consistency_level=ConsistencyLevel.QUORUM)
    with pytest.raises(Unavailable) as unavailable:
        session.execute(read)
    assert (unavailable.value.required_replicas, unavailable.value.alive_replicas) == (2, 1)
