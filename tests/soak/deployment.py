"""Three shards of three nodes, two proxies, PostgreSQL and `larder cdc`."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cdc.databases import Postgres
from cdc.pipeline import PROGRAM

from stage import Client
from support import PATIENCE_SECONDS

from .machines import Machine, Process, mount_disk, start_router
from .report import expect, note, violation

PORT = 6379
SHARDS, COPIES = 3, 3
ROWS = 48
MAXMEMORY_MB = 14
NODE_TIMEOUT_SECONDS = 1.5
# What a node keeps once it has worked: the tags' marks, Lua, and buffers for the AOF and links.
BUFFERS_KB = 3500

# What must survive has no deadline, so this policy never evicts it.
NODE_OPTIONS = f"""
    --protected-mode no --enable-debug-command yes --io-threads 2
    --cluster-enabled yes --cluster-node-timeout {NODE_TIMEOUT_SECONDS * 1000:.0f}
    --cluster-replica-validity-factor 0 --min-replicas-to-ack 1
    --appendonly yes --auto-aof-rewrite-min-size 8mb
    --maxmemory {MAXMEMORY_MB}mb --maxmemory-policy volatile-lru
"""

PROXY = """
listen = "0.0.0.0:{port}"
protected_mode = false
backends.main.cluster = {seeds}
"""

PIPELINE = """
source.url = "{database}"
cache.url = "redis://{node}"
cache.seeds = {seeds}

[[rule]]
table = "shop.followed"
delete = ["followed:${{id}}"]
tags = ["followed:${{id}}"]

[[rule]]
table = "shop.markers"
delete = ["marker:${{id}}"]
"""


@contextmanager
def connected(address: str) -> Iterator[Client]:
    with socket.create_connection((address, PORT), PATIENCE_SECONDS) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = Client(connection)
        with client.input:
            yield client


def ask(machine: Machine, *words: object) -> Any:  # noqa: ANN401
    """None if nothing listens."""
    with suppress(OSError), connected(machine.address) as client:
        return client(*words)
    return None


class Node(Machine):
    def __init__(self, number: int, folder: Path) -> None:
        self.disk = folder / f"node{number}"
        mount_disk(self.disk, 96)
        backend = ["auto", "mio"][number % 2]
        options = [*NODE_OPTIONS.split(), "--dir", str(self.disk), "--io-backend", backend]
        super().__init__(self.disk.name, [PROGRAM, "server", *options], folder)

    def info(self, *sections: str) -> dict[str, str]:
        lines = (ask(self, "INFO", *sections) or "").splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def counted_kilobytes(self) -> int:
        """What counts against `maxmemory`."""
        memory = self.info("memory")
        return (int(memory["used_memory"]) - int(memory["mem_not_counted_for_evict"])) // 1024

    def is_primary(self) -> bool:
        return self.info("replication").get("role") == "master"


@dataclass
class Shard:
    primary: Node
    replicas: list[Node]
    slots: list[range]

    @property
    def nodes(self) -> list[Node]:
        return [self.primary, *self.replicas]


class Deployment:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        start_router()
        self.nodes = [Node(number, folder) for number in range(SHARDS * COPIES)]
        self.database = Postgres(stack, "autovacuum=off").set_up()
        self.create_tables()
        expect("the nodes start", lambda: all(ask(node, "PING") == "PONG" for node in self.nodes))
        seeds = [f"{node.address}:{PORT}" for node in self.nodes]
        create = [PROGRAM, "cluster", "create", "--yes", "--replicas", str(COPIES - 1), *seeds]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, timeout=PATIENCE_SECONDS)

        file = folder / "proxy.toml"
        file.write_text(PROXY.format(port=PORT, seeds=seeds))
        command = [PROGRAM, "proxy", str(file), "--threads", "2"]
        self.proxies = [Machine(f"proxy{number}", command, folder) for number in range(2)]
        file = folder / "cdc.toml"
        file.write_text(PIPELINE.format(database=self.database.url, node=seeds[0], seeds=seeds))
        self.cdc = Process("cdc", [PROGRAM, "cdc", file], folder)
        expect("CDC starts", lambda: ": reading " in self.cdc.log.read_text())
        self.processes: list[Process] = [*self.nodes, *self.proxies, self.cdc]

    def create_tables(self) -> None:
        self.database.create_namespace("shop")
        self.database.sql("CREATE TABLE markers (id int PRIMARY KEY, version int)")
        for table in ("followed", "invalidated"):
            self.database.sql(
                f"CREATE TABLE {table} (id int PRIMARY KEY, version int)",
                f"INSERT INTO {table} SELECT generate_series(0, {ROWS - 1}), 0",
            )

    def view_of(self, node: Node) -> list[Shard]:
        """The shards, in the order of their nodes' lowest number."""
        by_address = {node.address: node for node in self.nodes}
        shards: dict[Node, Shard] = {}
        ranges = ask(node, "CLUSTER", "SLOTS")
        for first, last, *members in ranges if isinstance(ranges, list) else []:
            primary, *replicas = (by_address[member[0]] for member in members)
            shard = shards.setdefault(primary, Shard(primary, sorted(replicas, key=str), []))
            shard.slots.append(range(first, last + 1))
        return sorted(shards.values(), key=lambda shard: min(map(str, shard.nodes)))

    def is_whole(self) -> bool:
        self.restart_the_dead()
        shards = self.view_of(self.nodes[0])
        replicas = [replica for shard in shards for replica in shard.replicas]
        return (
            len(shards) + len(replicas) == len(self.nodes)
            and all(it.info("replication").get("master_link_status") == "up" for it in replicas)
            and all("cluster_state:ok" in str(ask(it, "CLUSTER", "INFO")) for it in self.nodes)
            and all(self.view_of(node) == shards for node in self.nodes)
            and all(ask(it, "PING") == "PONG" for it in [*self.nodes, *self.proxies])
        )

    def restart_the_dead(self) -> None:
        for process in self.processes:
            if process.has_ended():
                last_words = process.log.read_text().splitlines()[-3:]
                violation(f"{process} ended with {process.child.returncode}: {last_words}")
                process.start()

    def await_whole(self) -> list[Shard]:
        if not expect("the cluster is whole", self.is_whole):
            self.intervene()
        return self.view_of(self.nodes[0])

    def intervene(self) -> None:
        """Does what an operator would, so that the run can go on."""
        for node in self.nodes:
            note(f"{node} says {node.info('replication')} and {ask(node, 'CLUSTER', 'NODES')}")
            if node.info("replication").get("restart_guard") == "1":
                ask(node, "REPLICAOF", "NO", "ONE")
        expect("the cluster is whole after an operator's help", self.is_whole)

    def check_emptying(self, kilobytes_at_start: int) -> None:
        """Memory that is only counted as used costs keys too, and no process's size shows it."""
        ask(self.proxies[0], "FLUSHALL", "SYNC")
        limit = kilobytes_at_start + BUFFERS_KB
        for node in self.nodes:

            def has_shrunk(node: Node = node) -> bool:
                return node.counted_kilobytes() < limit

            expect(f"{node}, once emptied, counts under {limit} KB", has_shrunk)
        note(f"kilobytes, from {kilobytes_at_start}: {[*map(Node.counted_kilobytes, self.nodes)]}")

    def check_copies(self) -> None:
        """For when nothing writes any more."""
        for shard in self.await_whole():

            def copies_agree(shard: Shard = shard) -> bool:
                return len({ask(node, "DEBUG", "DIGEST") for node in shard.nodes}) == 1

            expect(f"the replicas of {shard.primary} have its data", copies_agree)
        for node in self.nodes:
            if (count := node.info("stats").get("unexpected_error_replies")) != "0":
                violation(f"{count} replicated commands failed on {node}")
