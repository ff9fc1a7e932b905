"""Resident memory with ten times the budget in data, and how soon disk space comes back.

PYTHONPATH=tests/clients LARDER_PROGRAM=target/release/larder \
    python tests/tables/bench_tables_memory.py [BUDGET_MB]
"""

import base64
import json
import random
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from table_rig import HOST, Tables, serving, wait_until

ROW_BYTES = 4096
BATCH = 25
JOURNAL_MB = 64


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
    connection, generator = HTTPConnection(HOST, server.port), random.Random(1)

    def call(operation: str, **request: object) -> None:
        target = {"X-Amz-Target": f"DynamoDB_20120810.{operation}"}
        connection.request("POST", "/", json.dumps(request), target)
        response = connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer

    def write(numbers: range, request: Callable[[int], object]) -> None:
        for first in range(0, len(numbers), BATCH):
            requests = [request(number) for number in numbers[first : first + BATCH]]
            call("BatchWriteItem", RequestItems={"items": requests})

    def key(number: int) -> dict[str, object]:
        return {"k": {"N": str(number)}}

    def put(number: int) -> object:
        value = base64.b64encode(generator.randbytes(ROW_BYTES)).decode()
        return {"PutRequest": {"Item": key(number) | {"v": {"B": value}}}}

    count, started = 10 * budget_mb * 1024 * 1000 // ROW_BYTES, time.monotonic()
    call(
        "CreateTable",
        TableName="items",
        KeySchema=[{"AttributeName": "k", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "k", "AttributeType": "N"}],
        BillingMode="PAY_PER_REQUEST",
    )
    report(server, "empty", started)
    write(range(count), put)
    report(server, f"{count} rows written", started)

    started = time.monotonic()
    for _ in range(200):
        keys = [key(number) for number in generator.sample(range(count), 100)]
        call("BatchGetItem", RequestItems={"items": {"Keys": keys, "ProjectionExpression": "k"}})
    report(server, "20000 random rows read", started)

    full, started = disk_mb(server), time.monotonic()
    write(range(count // 10, count), lambda number: {"DeleteRequest": {"Key": key(number)}})
    report(server, "nine tenths deleted", started)
    started = time.monotonic()
    wait_until(lambda: disk_mb(server) < full / 6 + JOURNAL_MB)
    report(server, "space back", started)


if __name__ == "__main__":
    budget = int(sys.argv[1]) if sys.argv[1:] else 64
    options = [f"--memory={budget << 20}"]
    with (
        TemporaryDirectory() as folder,
        serving(Path(folder), "dynamodb", options=options) as larder,
    ):
        measure(larder, budget)
