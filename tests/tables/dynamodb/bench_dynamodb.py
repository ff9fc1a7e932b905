"""Operations per second of server CPU time, on larder, dynalite and dynoxide.

See "DynamoDB" in docs/benchmarks.md.
"""

import argparse
import json
import os
import socket
import statistics
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import BinaryIO

from dynamodb_rig import DYNALITE, HEADERS, Json, Plain, index, key, peer, table

from server_cpu import settled_cpu_seconds
from table_rig import HOST, serving

CONNECTIONS = 32
PARTITIONS, PER_PARTITION = 250, 20
TABLE = table("bench", state="S", updated="N") | {
    "GlobalSecondaryIndexes": [index("by_state", "state", "updated")]
}


def item(partition: int, sk: int, random: Random) -> Json:
    """About 250 bytes."""
    return key(f"advertiser#{partition}", sk) | {
        "state": {"S": f"state#{random.randrange(50)}"},
        "updated": {"N": str(1_700_000_000_000 + random.randrange(10**9))},
        "title": {"S": random.randbytes(16).hex()},
        "budget": {"N": f"{random.randrange(10**6)}.25"},
        "body": {"S": random.randbytes(64).hex()},
        "tags": {"SS": ["display", "video"]},
    }


def put(random: Random) -> Json:
    """A new item, in a partition that is not read."""
    return {"Item": item(PARTITIONS + random.randrange(10**4), random.randrange(10**9), random)}


def get(random: Random) -> Json:
    return {
        "Key": key(f"advertiser#{random.randrange(PARTITIONS)}", random.randrange(PER_PARTITION))
    }


def query(random: Random) -> Json:
    values = {":pk": {"S": f"advertiser#{random.randrange(PARTITIONS)}"}}
    return {"KeyConditionExpression": "pk = :pk", "ExpressionAttributeValues": values}


# With the least length of a right answer.
WORKLOADS: dict[str, tuple[Callable[[Random], Json], int]] = {
    "GetItem": (get, 300),
    "Query": (query, 300 * PER_PARTITION),
    "PutItem": (put, 2),
}


def encoded(operation: str, request: Json) -> bytes:
    body = json.dumps({"TableName": "bench"} | request)
    own = {
        "Host": HOST,
        "X-Amz-Target": f"DynamoDB_20120810.{operation}",
        "Content-Length": len(body),
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in (HEADERS | own).items())
    return f"POST / HTTP/1.1\r\n{head}\r\n{body}".encode()


def read_response(stream: BinaryIO) -> bytes:
    status, length = stream.readline(), 0
    while (line := stream.readline().lower()).strip():
        if line.startswith(b"content-length:"):
            length = int(line[15:])
    body = stream.read(length)
    assert status.startswith(b"HTTP/1.1 200"), (status, body)
    return body


def send(port: int, messages: list[bytes], least: int) -> None:
    """One request at a time on each connection, as an SDK sends them."""
    with ExitStack() as stack:
        sockets = [socket.create_connection((HOST, port)) for _ in range(CONNECTIONS)]
        streams = [stack.enter_context(stack.enter_context(it).makefile("rb")) for it in sockets]
        for start in range(0, len(messages), CONNECTIONS):
            wave = messages[start : start + CONNECTIONS]
            for connection, message in zip(sockets, wave, strict=False):
                connection.sendall(message)
            assert all(len(read_response(stream)) >= least for stream in streams[: len(wave)])


def load(port: int) -> None:
    Plain(port).create(TABLE)
    random = Random(0)
    items = [item(pk, sk, random) for pk in range(PARTITIONS) for sk in range(PER_PARTITION)]
    send(port, [encoded("PutItem", {"Item": item}) for item in items], 2)


def measure(port: int, pid: int, operation: str, seconds: float, random: Random) -> float:
    """Sends batches until the server has worked for that long, counting what it does after."""
    make, least = WORKLOADS[operation]
    before, count, used = settled_cpu_seconds(pid), 0, 0.0
    while used < seconds:
        batch = max(500, int(count / used * (seconds * 1.1 - used))) if used > 0.05 else 1000
        send(port, [encoded(operation, make(random)) for _ in range(batch)], least)
        count, used = count + batch, settled_cpu_seconds(pid) - before
    return count / used


def start(name: str, folder: Path, stack: ExitStack) -> tuple[int, int]:
    if name == "larder":
        server = stack.enter_context(serving(folder / name, "dynamodb"))
        return server.port, server.process.pid
    if name == "dynalite":
        return stack.enter_context(peer(*DYNALITE, "--path", folder / name))
    program = os.environ.get("LARDER_DYNOXIDE", "dynoxide")
    return stack.enter_context(peer(program, "serve", "--log", "quiet", "--db-path", folder / name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="larder,dynalite,dynoxide", help="the servers to run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="of server CPU time in a round")
    options = parser.parse_args()
    server_core, load_core = sorted(os.sched_getaffinity(0))[:2]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        os.sched_setaffinity(0, {server_core})
        servers = {name: start(name, Path(folder), stack) for name in options.only.split(",")}
        os.sched_setaffinity(0, {load_core})
        for port, _ in servers.values():
            load(port)
        print("| Operation |", " | ".join(servers), f"|\n|---|{'---|' * len(servers)}")
        for operation in WORKLOADS:
            rounds = [
                [measure(*it, operation, options.seconds, Random(seed)) for it in servers.values()]
                for seed in range(options.rounds)
            ]
            medians = (f"{statistics.median(rates):,.0f}" for rates in zip(*rounds, strict=True))
            print(f"| {operation} |", " | ".join(medians), "|", flush=True)


if __name__ == "__main__":
    main()
