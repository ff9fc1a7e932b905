"""Resident memory with ten times the budget in data, and how soon disk space comes back.

PYTHONPATH=tests/clients LARDER_PROGRAM=target/release/larder \
    python tests/tables/bench_tables_memory.py [BUDGET_MB]
"""

import random
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pymongo import MongoClient

from table_rig import HOST, Tables, serving, wait_until

ROW_BYTES = 1024
BATCH = 1000


def disk_mb(server: Tables) -> int:
    total = 0
    for file in server.data.rglob("*"):
        with suppress(FileNotFoundError):
            total += file.stat().st_blocks * 512
    return total >> 20


def report(server: Tables, step: str, started: float) -> None:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak, now = (int(kb) >> 10 for kb in re.findall(r"Vm(?:HWM|RSS):\s+(\d+)", status))
    took = time.monotonic() - started
    print(f"{step}: {took:.1f} s, resident {now} MB, peak {peak} MB, disk {disk_mb(server)} MB")


def measure(server: Tables, budget_mb: int) -> None:
    generator, count = random.Random(1), (10 * budget_mb << 20) // ROW_BYTES // BATCH * BATCH
    rows: Any = MongoClient(HOST, server.port).bench.rows
    started = time.monotonic()
    rows.create_index("group")
    report(server, "empty", started)
    # In no order of key, so that every flush overlaps all the files there are.
    keys = generator.sample(range(count), count)
    for first in range(0, count, BATCH):
        rows.insert_many(
            {"_id": key, "group": key % 1000, "data": generator.randbytes(ROW_BYTES)}
            for key in keys[first : first + BATCH]
        )
    report(server, f"{count} rows written", started)

    started = time.monotonic()
    for _ in range(100):
        assert len(list(rows.find({"_id": {"$in": generator.sample(keys, BATCH)}}))) == BATCH
    report(server, f"{100 * BATCH} random rows read", started)

    full, started = disk_mb(server), time.monotonic()
    rows.delete_many({"_id": {"$gte": count // 10}})
    report(server, "nine tenths deleted", started)
    started = time.monotonic()
    wait_until(lambda: disk_mb(server) < full / 4)
    report(server, "space back", started)


if __name__ == "__main__":
    budget = int(sys.argv[1]) if sys.argv[1:] else 128
    options = [f"--memory={budget << 20}"]
    with (
        TemporaryDirectory() as folder,
        serving(Path(folder), "mongodb", options=options) as larder,
    ):
        measure(larder, budget)
