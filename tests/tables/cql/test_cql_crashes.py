"""kill -9 under writes."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from cassandra import DriverException
from cassandra.cluster import NoHostAvailable, Session
from cassandra.connection import ConnectionException
from cql_rig import connect, use_new_keyspace

from table_rig import Tables, serving, wait_until

WRITERS = 6
# Three partitions of two tables.
BATCH = """BEGIN BATCH
    INSERT INTO bank.ledger (side, n, parity) VALUES ('debit', :n, :parity);
    INSERT INTO bank.ledger (side, n, parity) VALUES ('credit', :n, :parity);
    INSERT INTO bank.transfers (n) VALUES (:n);
APPLY BATCH"""


def write_until_killed(server: Tables, session: Session, numbers: Iterator[int]) -> list[int]:
    """Gives the numbers of the batches that were acknowledged."""
    batch = session.prepare(BATCH)
    acknowledged: list[int] = []

    def write() -> None:
        try:
            for n in numbers:
                session.execute(batch, {"n": n, "parity": n % 2})
                acknowledged.append(n)
        except (ConnectionException, DriverException, NoHostAvailable, OSError):
            return

    with ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(write) for _ in range(WRITERS)]
        try:
            wait_until(lambda: len(acknowledged) >= 100)
        finally:
            server.kill()
        for writer in writers:
            writer.result()
    return acknowledged


def test_no_acknowledged_batch_is_lost_and_none_is_partial(tmp_path: Path) -> None:
    with serving(tmp_path, "cql") as server:
        with connect(server) as session:
            use_new_keyspace(session, "bank")
            session.execute("CREATE TABLE transfers (n int PRIMARY KEY)")
            session.execute(
                "CREATE TABLE ledger (side text, n int, parity int, PRIMARY KEY (side, n))"
            )
            session.execute("CREATE INDEX ON ledger (parity)")
        numbers = count()
        acknowledged: set[int] = set()
        for _ in range(3):
            with connect(server) as session:
                acknowledged.update(write_until_killed(server, session, numbers))
            server.start()

        with connect(server) as session:
            transfers = {n for (n,) in session.execute("SELECT n FROM bank.transfers")}
            assert acknowledged <= transfers
            for where, wanted in [
                ("", transfers),
                ("WHERE parity = 1", {n for n in transfers if n % 2}),
            ]:
                sides = defaultdict(set)
                for side, n in session.execute(f"SELECT side, n FROM bank.ledger {where}"):
                    sides[side].add(n)
                assert sides == {"debit": wanted, "credit": wanted}
