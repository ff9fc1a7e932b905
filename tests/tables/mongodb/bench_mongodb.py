"""Operations per second of server CPU time, on larder and on mongod.

Messages are encoded beforehand and sent on 16 connections, one at a time on each, so that the
client is not what is measured. The first reply of each scenario is checked, and all must be `ok`.
"""

import argparse
import os
import random
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import cycle
from pathlib import Path
from uuid import uuid4

ROOT = Path(__file__).parents[3]
sys.path += [str(ROOT / folder) for folder in ["examples", "tests/clients", "tests/tables"]]

import bson  # noqa: E402
from mongodb_rig import REPLICA_SET, Client, Document, Wire, connect, message, real_mongod  # noqa: E402

from advertising import best_campaigns_pipeline, midnight  # noqa: E402
from server_cpu import settled_cpu_seconds  # noqa: E402
from table_rig import HOST, serving, wait_until  # noqa: E402

CONNECTIONS = 16
EVENTS = 100_000
CAMPAIGNS = 100
DAY = date(2026, 1, 1)
CACHE_MB = 256
LARGE_DOCUMENT_BYTES = 4096
OK = b"\x01ok\0" + bson.encode({"ok": 1.0})[8:16]


@dataclass
class Server:
    port: int
    pid: int
    is_replica_set: bool

    def rate(self, commands: Sequence[Document], check: Callable[[Document], object]) -> float:
        sessions = [{"id": bson.Binary.from_uuid(uuid4())} for _ in range(CONNECTIONS)]
        messages = []
        for number, (command, lsid) in enumerate(zip(commands, cycle(sessions))):
            # As drivers do, writes to a replica set are retryable.
            is_retryable = self.is_replica_set and "writeConcern" in command
            retry = {"txnNumber": bson.Int64(number)} if is_retryable else {}
            messages.append(message({**command, "lsid": lsid, **retry, "$db": "bench"}))
        with ExitStack() as stack:
            wires = [stack.enter_context(Wire(self.port)) for _ in range(CONNECTIONS)]
            before = settled_cpu_seconds(self.pid)
            for start in range(0, len(messages), CONNECTIONS):
                turn = list(zip(wires, messages[start : start + CONNECTIONS], strict=False))
                for wire, sent in turn:
                    wire.socket.sendall(sent)
                replies = [wire.receive() for wire, _ in turn]
                assert all(OK in it and b"writeErrors" not in it for it in replies), replies[0]
                assert start or check(bson.decode(replies[0][21:])), bson.decode(replies[0][21:])
            return len(messages) / (settled_cpu_seconds(self.pid) - before)


@contextmanager
def larder(folder: Path, is_replica_set: bool, cache_mb: int) -> Iterator[Server]:
    # A lone mongod has no oplog, and so no change streams.
    role = REPLICA_SET if is_replica_set else ["--mongodb-change-retention=0"]
    with serving(folder, "mongodb", options=[*role, f"--memory={cache_mb << 20}"]) as server:
        yield Server(server.port, server.process.pid, is_replica_set)


@contextmanager
def mongod(folder: Path, is_replica_set: bool, cache_mb: int) -> Iterator[Server]:
    options = [f"--wiredTigerCacheSizeGB={cache_mb / 1024}", *["--replSet=one"] * is_replica_set]
    with real_mongod(folder, options) as (pid, port):
        if is_replica_set:
            with connect(port, directConnection=True) as client:
                members = [{"_id": 0, "host": f"{HOST}:{port}"}]
                client.admin.command("replSetInitiate", {"_id": "one", "members": members})
                wait_until(lambda: client.admin.command("hello")["isWritablePrimary"])
        yield Server(port, pid, is_replica_set)


def event(number: int, draw: random.Random) -> Document:
    return {
        "_id": bson.ObjectId(number.to_bytes(12)),
        "campaign": draw.randrange(CAMPAIGNS),
        "at": midnight(DAY) + timedelta(milliseconds=number * 800),
        "kind": "click" if draw.random() < 0.05 else "view",
        "user": f"user{draw.randrange(1_000_000)}",
        "cost": draw.random(),
    }


def returns(count: int) -> Callable[[Document], bool]:
    return lambda reply: len(reply["cursor"]["firstBatch"]) == count


def find_one(collection: str, wanted: Document) -> Document:
    return {"find": collection, "filter": wanted, "limit": 1, "singleBatch": True}


def in_cache(server: Server, client: Client, scale: float) -> Iterator[tuple[str, float]]:
    db, draw, unsynced = client.bench, random.Random(1), {"writeConcern": {"w": 1}}
    events = [event(number, draw) for number in range(EVENTS)]
    db.campaigns.insert_many({"_id": i, "name": f"campaign {i}"} for i in range(CAMPAIGNS))
    db.events.create_index([("campaign", 1), ("at", -1)])
    db.events.create_index("at")
    db.events.insert_many(events)

    def sample(count: int) -> list[Document]:
        return draw.choices(events, k=int(count * scale))

    by_id = [find_one("events", {"_id": it["_id"]}) for it in sample(30_000)]
    yield "point read by `_id`", server.rate(by_id, returns(1))
    by_time = [find_one("events", {"at": it["at"]}) for it in sample(20_000)]
    yield "point read by a secondary index", server.rate(by_time, returns(1))
    latest = {"find": "events", "sort": {"at": -1}, "limit": 20}
    margin = timedelta(hours=2)
    ranges = [
        {**latest, "filter": {"campaign": it["campaign"], "at": {"$lte": it["at"] + margin}}}
        for it in sample(10_000)
    ]
    yield "indexed range of 20", server.rate(ranges, returns(20))
    pipeline = {"aggregate": "events", "pipeline": best_campaigns_pipeline(DAY), "cursor": {}}
    yield (
        "pipeline over 100,000 events",
        server.rate([pipeline] * max(1, int(8 * scale)), returns(10)),
    )

    changes = [{"q": {"_id": it["_id"]}, "u": {"$inc": {"cost": 1}}} for it in sample(15_000)]
    updates = [{"update": "events", "updates": [it], **unsynced} for it in changes]
    yield "update by `_id`", server.rate(updates, lambda reply: reply["nModified"] == 1)
    fresh = (event(number, draw) for number in range(EVENTS, 100 * EVENTS))
    inserts = [{"insert": "events", "documents": [next(fresh)], **unsynced} for _ in sample(15_000)]
    yield "insert, two indexes", server.rate(inserts, lambda reply: reply["n"] == 1)
    synced = [
        {"insert": "events", "documents": [next(fresh)], "writeConcern": {"w": 1, "j": True}}
        for _ in sample(8_000)
    ]
    yield "insert, two indexes, `j: true`", server.rate(synced, lambda reply: reply["n"] == 1)
    batches = [
        {"insert": "events", "documents": [next(fresh) for _ in range(100)], **unsynced}
        for _ in sample(600)
    ]
    yield "insert of 100, two indexes", server.rate(batches, lambda reply: reply["n"] == 100)


def past_cache(server: Server, client: Client, scale: float) -> Iterator[tuple[str, float]]:
    """The files are ten times the server's own cache. The system may still cache them."""
    count, draw = (10 * CACHE_MB << 20) // LARGE_DOCUMENT_BYTES, random.Random(1)
    before = settled_cpu_seconds(server.pid)
    for start in range(0, count, 1024):
        client.bench.large.insert_many(
            {"_id": i, "bytes": os.urandom(LARGE_DOCUMENT_BYTES)}
            for i in range(start, start + 1024)
        )
    yield "load 4 KB documents", count / (settled_cpu_seconds(server.pid) - before)
    ids = draw.choices(range(count), k=int(15_000 * scale))
    yield (
        "point read by `_id`",
        server.rate([find_one("large", {"_id": i}) for i in ids], returns(1)),
    )
    changes = [
        {"q": {"_id": i}, "u": {"$inc": {"n": 1}}} for i in draw.choices(range(count), k=len(ids))
    ]
    updates = [{"update": "large", "updates": [it], "writeConcern": {"w": 1}} for it in changes]
    yield "update by `_id`", server.rate(updates, lambda reply: reply["nModified"] == 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--replica-set", action="store_true", help="with an oplog and retryable writes"
    )
    parser.add_argument(
        "--past-cache", action="store_true", help="2.5 GB of data in a 256 MB cache"
    )
    parser.add_argument("--only", choices=["larder", "mongod"], help="measure one server")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the operations")
    options = parser.parse_args()
    scenarios, cache_mb = (past_cache, CACHE_MB) if options.past_cache else (in_cache, 1024)
    rates: dict[str, list[float]] = {}
    for start in [it for it in [larder, mongod] if options.only in (None, it.__name__)]:
        with (
            tempfile.TemporaryDirectory() as folder,
            start(Path(folder), options.replica_set, cache_mb) as server,
            connect(server.port, directConnection=True, w=1) as client,
        ):
            for name, rate in scenarios(server, client, options.scale):
                rates.setdefault(name, []).append(rate)
    for name, row in rates.items():
        figures = [f"{rate:,.{0 if rate > 100 else 1}f}" for rate in row]
        print("|", " | ".join([name, *figures, *[f"{row[0] / it:.1f}x" for it in row[1:]]]), "|")


if __name__ == "__main__":
    main()
