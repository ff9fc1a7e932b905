"""Times `larder cdc` from a commit to its deletes. docs/benchmarks.md says how to run it."""

import multiprocessing
import re
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from support import HOST

from .databases import KINDS, Database
from .pipeline import BY_ID, Cache, DatabasePipeline

COMMITS, COMMITS_PER_SECOND, TARGET_MS = 4000, 1000, 3
ROWS, TRIALS = 500_000, 3


@contextmanager
def pipeline(
    database: Database, rows: int, settings: str = ""
) -> Iterator[tuple[DatabasePipeline, Cache]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cache = Cache(stack, folder, "larder")
        cdc = DatabasePipeline(stack, folder, cache, database)
        cdc.sql(
            "DELETE FROM products",
            f"INSERT INTO products SELECT n, 'sku', 0 FROM {database.series(rows)}",
        )
        if database.kind == "postgres":
            cdc.sql("ALTER TABLE products REPLICA IDENTITY DEFAULT", "VACUUM products")
        cdc.source_settings += f"\n{settings}"
        cdc.run(BY_ID)
        cdc.settle()
        yield cdc, cache


def fill(cdc: DatabasePipeline, rows: int) -> None:
    for first in range(1, rows + 1, 1000):
        cdc.cache.mset({f"product:{number}": "x" for number in range(first, first + 1000)})


def note_deletes(port: int, parent: Connection) -> None:
    """In a process of its own, so that the writer never delays a reading of the clock."""
    with socket.create_connection((HOST, port)) as subscriber:
        subscriber.sendall(b"SUBSCRIBE __keyevent@0__:del\r\n")
        parent.send(subscriber.recv(1024))
        times: list[float] = []
        while len(times) < COMMITS:
            count = subscriber.recv(1 << 20).count(b"product:")
            times += [time.monotonic()] * count
    parent.send(times)


def latency(database: Database) -> None:
    with pipeline(database, COMMITS) as (cdc, cache):
        cdc.cache.config_set("notify-keyspace-events", "Eg")
        medians, tails = [], []
        for trial in range(1, TRIALS + 1):
            fill(cdc, COMMITS)
            results, child = multiprocessing.Pipe()
            listener = multiprocessing.Process(target=note_deletes, args=(cache.port, child))
            listener.start()
            results.recv()
            sent, start = [], time.monotonic()
            for number in range(1, COMMITS + 1):
                time.sleep(max(0, start + number / COMMITS_PER_SECOND - time.monotonic()))
                sent.append(time.monotonic())
                database.sql(f"UPDATE products SET category_id = {trial} WHERE id = {number}")
            waits = [1000 * (end - begin) for begin, end in zip(sent, results.recv(), strict=True)]
            listener.join()
            medians.append(statistics.median(waits))
            tails.append(statistics.quantiles(waits, n=100)[98])
    p50, p99 = statistics.median(medians), statistics.median(tails)
    report(
        database.kind,
        "commit to delete, p99",
        f"{p99:.2f} ms (p50 {p50:.2f})",
        f"≤ {TARGET_MS} ms",
        p99 <= TARGET_MS,
    )


def large_transaction(database: Database, name: str, target: int, settings: str = "") -> None:
    with pipeline(database, ROWS, settings) as (cdc, _):
        rates = []
        for trial in range(1, TRIALS + 1):
            fill(cdc, ROWS)
            cdc.sql("BEGIN", f"UPDATE products SET category_id = {trial}")
            start = time.monotonic()
            cdc.sql("COMMIT")
            # The checkpoint's key stays.
            while cdc.cache.dbsize() > 1:
                time.sleep(0.005)
            rates.append(ROWS / (time.monotonic() - start))
        status = Path(f"/proc/{cdc.instance.process.pid}/status").read_text()
    peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024
    rate = statistics.median(rates)
    figure = f"{rate / 1000:.0f}k rows/s, in {peak_mb} MB"
    report(name, "one transaction of 500,000 rows", figure, f"≥ {target // 1000}k", rate >= target)


def report(source: str, measure: str, figure: str, target: str, is_met: bool) -> None:
    print(f"| {source} | {measure} | {figure} | {target} | {'yes' if is_met else '**no**'} |")


def main(kinds: list[str]) -> None:
    for kind in kinds:
        with ExitStack() as stack:
            database = KINDS[kind](stack).set_up()
            latency(database)
            large_transaction(database, kind, 200_000)
            if kind == "postgres":
                large_transaction(database, "postgres, not streaming", 100_000, "streaming = false")


if __name__ == "__main__":
    main(sys.argv[1:] or list(KINDS))
