"""Measures CQL: `benchmark.py speed|beyond_memory|large_partition|amplification`.

Needs release builds of larder and of the `bare_fjall` example, and a build of `cql-load`.
docs/benchmarks.md has the commands and the figures.
"""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from cassandra.cluster import Session
from cassandra.query import BatchStatement, SimpleStatement
from cql_rig import connect, use_new_keyspace

from server_cpu import cpu_seconds, settled_cpu_seconds
from table_rig import ROOT, Tables, serving

MB = 1 << 20
BARE_FJALL = os.environ.get("LARDER_BARE_FJALL", ROOT / "target/release/examples/bare_fjall")
LOAD = ROOT / "target/debug/cql-load"
READS = 60_000
ROW_BYTES = 1000


def counter(server: Tables, file: str, name: str) -> int:
    words = Path(f"/proc/{server.process.pid}/{file}").read_text().split()
    return int(words[words.index(f"{name}:") + 1])


def compare(folder: Path, memory: int, partitions: int) -> None:
    # The share of its memory that the store gives its cache.
    cache = (memory - 5 * min(memory // 10, 96 * MB)) * 7 // 8
    arguments = [str(value) for value in (folder / "bare", cache, partitions, READS)]
    lines = subprocess.check_output([BARE_FJALL, *arguments], text=True).splitlines()
    bare = {name: float(micros) for name, micros in map(str.split, lines)}
    counts = {"nothing": READS, "write": partitions * 50, "read": READS, "slice": READS // 4}
    cost = {}
    with serving(folder, "cql", options=["--memory", str(memory)]) as server:
        for name, count in counts.items():
            before = cpu_seconds(server.process.pid)
            subprocess.run([LOAD, str(server.port), name, str(count), str(partitions)], check=True)
            cost[name] = (settled_cpu_seconds(server.process.pid) - before) * 1e6 / count
    print(f"a request that touches no row: {cost['nothing']:.1f} µs")
    for name, micros in bare.items():
        ratio = (cost[name] - cost["nothing"]) / micros
        rate = f"{1e6 / cost[name]:,.0f} per second of CPU"
        print(f"{name}: {cost[name]:.1f} µs, {rate}; bare fjall {micros} µs; {ratio:.1f}x")


def speed(folder: Path) -> None:
    compare(folder, 1024 * MB, 3000)


def beyond_memory(folder: Path) -> None:
    compare(folder, 16 * MB, 10_000)


def write(session: Session, keys: Iterable[tuple[int, int]]) -> None:
    """Rows that do not compress."""
    insert, keys = session.prepare("INSERT INTO t (k, c, v) VALUES (?, ?, ?)"), iter(keys)
    while chunk := list(islice(keys, 200)):
        batch = BatchStatement()
        for key in chunk:
            batch.add(insert, (*key, random.randbytes(ROW_BYTES)))
        session.execute(batch)


def create(session: Session, options: str) -> None:
    use_new_keyspace(session, "measured")
    session.execute(f"CREATE TABLE t (k int, c int, v blob, PRIMARY KEY (k, c)) WITH {options}")


def large_partition(folder: Path) -> None:
    rows = 100 * MB // ROW_BYTES
    with serving(folder, "cql", options=["--memory", str(32 * MB)]) as server:
        with connect(server) as session:
            create(session, "comment = 'one partition'")
            write(session, ((1, c) for c in range(rows)))
        settled_cpu_seconds(server.process.pid)
        server.restart()
        # Replaying the journal is not part of the read.
        settled_cpu_seconds(server.process.pid)
        Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
        before = counter(server, "status", "VmRSS")
        with connect(server) as session:
            for order in ("ASC", "DESC"):
                select = f"SELECT * FROM measured.t WHERE k = 1 ORDER BY c {order}"
                assert sum(1 for _ in session.execute(SimpleStatement(select))) == rows
        peak = counter(server, "status", "VmHWM")
        print(f"resident: {before >> 10} MB before, at most {peak >> 10} MB while paging both ways")


def amplification(folder: Path) -> None:
    rows = 60_000
    keys = [(k, c) for c in range(rows // 100) for k in range(100)]
    workloads = [
        ("SizeTieredCompactionStrategy", 0, keys),
        ("LeveledCompactionStrategy", 0, random.sample(keys[: rows // 2] * 3, rows * 3 // 2)),
        ("TimeWindowCompactionStrategy", 15, [(c // 100 * 100 + k, c) for k, c in keys]),
    ]
    for strategy, ttl, written in workloads:
        options = ["--memory", str(32 * MB)]
        with (
            serving(folder / strategy, "cql", options=options) as server,
            connect(server) as session,
        ):
            compaction = f"compaction = {{'class': '{strategy}'}}"
            create(
                session, f"{compaction} AND default_time_to_live = {ttl} AND gc_grace_seconds = 0"
            )
            write(session, written)
            time.sleep(ttl * 2)
            settled_cpu_seconds(server.process.pid)
            ratio = counter(server, "io", "write_bytes") / (len(written) * ROW_BYTES)
            files = [file for file in server.data.rglob("*") if file.is_file()]
            used = sum(file.stat().st_blocks * 512 for file in files if file.suffix != ".jnl")
            space = used / (len(set(written)) * ROW_BYTES)
            print(f"{strategy}: wrote {ratio:.1f}x; tables take {space:.2f}x")


MEASURES: list[Callable[[Path], None]] = [speed, beyond_memory, large_partition, amplification]

if __name__ == "__main__":
    random.seed(1)
    for name in sys.argv[1:]:
        with TemporaryDirectory() as temporary:
            {measure.__name__: measure for measure in MEASURES}[name](Path(temporary))
