"""Each fault begins on a whole cluster, and has been mended when its method returns."""

import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from stage import freeze, pairs

from .deployment import NODE_TIMEOUT_SECONDS, ROWS, Deployment, Node, Shard, ask, connected
from .machines import Machine, dropping
from .reads import Table
from .report import expect, note

Outage = AbstractContextManager[None]


class Faults:
    """The first shard's nodes and the first proxy are never killed, so that a leak can show."""

    def __init__(self, deployment: Deployment, tables: list[Table], seed: int) -> None:
        self.deployment, self.tables = deployment, tables
        self.random = random.Random(seed)
        self.longest_seconds = 0.3
        self.spares_cdc = False
        self.shards: list[Shard] = []
        self.kinds: list[Callable[[], None]] = [
            self.kill_a_primary,
            self.pause_a_primary,
            self.isolate_a_primary,
            self.move_slots,
            self.fill_a_disk,
            self.kill_a_shard,
            self.interrupt_a_move,
            self.hand_over,
            self.restart_the_rest,
            self.break_several_things,
        ]

    def linger(self) -> None:
        time.sleep(self.random.uniform(0, self.longest_seconds))

    def await_successor(self, shard: Shard) -> None:
        expect(f"{shard.primary} is replaced", lambda: any(map(Node.is_primary, shard.replicas)))

    def kill_a_primary(self) -> None:
        shard = self.random.choice(self.shards[1:])
        with self.killed(shard.primary):
            self.await_successor(shard)
            self.linger()

    def pause_a_primary(self) -> None:
        """It wakes to reads that were sent after its successor had acknowledged invalidations."""
        shard = self.random.choice(self.shards)
        rows = [(table, row) for table in self.tables for row in range(ROWS)]
        with connected(shard.primary.address) as late:
            late("PING")
            with self.paused(shard.primary):
                self.await_successor(shard)
                self.invalidate_all_through(shard.replicas)
                self.linger()
                floors = [table.floors[row] for table, row in rows]
                late.send(*(("LEASE.GET", table.key(row)) for table, row in rows))
            with suppress(ConnectionError):
                for (table, row), floor in zip(rows, floors, strict=True):
                    table.check(row, floor, late.read(), f"a late client of {shard.primary}")

    def invalidate_all_through(self, nodes: Sequence[Node]) -> None:
        successor = next(filter(Node.is_primary, nodes), nodes[0])
        for table in self.tables:
            for row in range(0, ROWS, 2):
                version = table.update(row)
                if isinstance(ask(successor, "DEL", table.key(row)), int):
                    table.raise_floor(row, version)

    def isolate_a_primary(self) -> None:
        """The clients that talk to nodes still reach it, and so does one proxy."""
        shard = self.random.choice(self.shards)
        others = [node for node in self.deployment.nodes if node != shard.primary]
        with self.cut(shard.primary, [*others, self.deployment.proxies[0]]):
            self.await_successor(shard)
            self.linger()

    def kill_a_shard(self) -> None:
        with ExitStack() as outages:
            nodes = self.random.choice(self.shards[1:]).nodes
            # At one instant, as when their machine's containers are all restarted.
            for node in nodes:
                freeze(node.child)
            for node in self.random.sample(nodes, len(nodes)):
                outages.enter_context(self.killed(node))
            self.linger()

    def hand_over(self) -> None:
        replica = self.random.choice(self.random.choice(self.shards).replicas)
        note(f"  {replica} is told to take over")
        expect(
            f"{replica} takes over",
            self.every(2, lambda: ask(replica, "CLUSTER", "FAILOVER"), replica.is_primary),
        )

    def fill_a_disk(self) -> None:
        node = self.random.choice(self.random.choice(self.shards[1:]).nodes)
        note(f"  the disk of {node} fills")
        ballast = node.disk / "ballast"

        def has_noticed() -> bool:
            with suppress(OSError), ballast.open("ab", buffering=0) as file:
                while file.write(bytes(1 << 20)):
                    pass
            status = node.info("persistence").get("aof_last_write_status")
            return status == "err" or node.has_ended()

        expect(f"{node} notices its full disk", has_noticed)
        self.linger()
        os.remove(ballast)
        # A node stops if it cannot record a vote or a change of role.
        if ask(node, "PING") is None:
            with self.killed(node):
                pass

    def move_slots(self) -> None:
        """A move that fails is not retried by the nodes, so it is here."""
        _, target, slots = self.plan_move()

        def has_arrived() -> bool:
            shards = self.deployment.view_of(target.primary)
            mine = [it.slots for it in shards if it.primary in target.nodes]
            return any(slots[0] in run for runs in mine for run in runs)

        def begin() -> None:
            self.begin_move(next(filter(Node.is_primary, target.nodes), target.primary), slots)

        expect("the slots move", self.every(2, begin, has_arrived))

    def interrupt_a_move(self) -> None:
        source, target, slots = self.plan_move()
        victim = self.random.choice([source, target])
        self.begin_move(target.primary, slots)
        if self.random.random() < 0.75:
            self.await_handover(source.primary)
        time.sleep(self.random.uniform(0, self.random.choice([0.003, 0.03, 0.3])))
        with self.any_outage(victim.primary):
            self.await_successor(victim)
            self.linger()
        tasks = ask(target.primary, "CLUSTER", "MIGRATION", "STATUS", "ALL")
        if tasks and isinstance(tasks, list):
            note("  the move is {state} {last_error}".format_map(pairs(tasks[0])))

    def await_handover(self, source: Node) -> None:
        """It lasts a few milliseconds, so this does not rest. It gives up on a move that fails."""
        deadline = time.monotonic() + 3
        with connected(source.address) as client:
            while time.monotonic() < deadline:
                tasks = client("CLUSTER", "MIGRATION", "STATUS", "ALL")
                if tasks and pairs(tasks[0])["state"] == "handoff":
                    return

    def plan_move(self) -> tuple[Shard, Shard, range]:
        """From the shard with the most slots, so that none is ever emptied."""
        source = max(self.shards, key=lambda shard: sum(map(len, shard.slots)))
        target = self.random.choice([shard for shard in self.shards if shard != source])
        run = max(source.slots, key=len)
        return source, target, self.random.choice([run[:2048], run[-2048:]])

    def begin_move(self, target: Node, slots: range) -> None:
        answer = ask(target, "CLUSTER", "MIGRATION", "IMPORT", slots[0], slots[-1])
        note(f"  {target} imports {slots[0]}-{slots[-1]}: {answer}")

    def restart_the_rest(self) -> None:
        database = self.deployment.database
        with self.deployment.proxies[1].killed(), Table.lock:
            database.kill()
            self.linger()
            database.start()
        if not self.spares_cdc:
            with self.deployment.cdc.killed():
                self.linger()

    def break_several_things(self) -> None:
        """Nothing is promised about service meanwhile. They come and go in any order."""
        with ExitStack() as outages:
            for node in self.random.sample(self.deployment.nodes, 3):
                outages.enter_context(self.any_outage(node, is_total=False))
                self.linger()
            time.sleep(self.random.uniform(0, NODE_TIMEOUT_SECONDS))

    def any_outage(self, node: Node, is_total: bool = True) -> Outage:
        peers: list[Machine] = [it for it in self.deployment.nodes if it != node]
        if not is_total:
            peers = self.random.sample([*peers, *self.deployment.proxies], 5)
        outages = [lambda: self.paused(node), lambda: self.cut(node, peers)]
        if node not in self.shards[0].nodes:
            outages.append(lambda: self.killed(node))
        return self.random.choice(outages)()

    def killed(self, node: Node) -> Outage:
        return noted(f"{node} is killed", node.killed())

    def paused(self, node: Node) -> Outage:
        return noted(f"{node} is paused", node.paused())

    def cut(self, node: Node, others: Sequence[Machine]) -> Outage:
        outward = [(node.address, other.address) for other in others]
        inward = [(other, own) for own, other in outward]
        way, paths = self.random.choice(
            [("from", inward), ("to", outward), ("to and from", inward + outward)]
        )
        return noted(f"{node} loses packets {way} {' '.join(map(str, others))}", dropping(paths))

    @staticmethod
    def every(
        seconds: float, attempt: Callable[[], object], has_worked: Callable[[], bool]
    ) -> Callable[[], bool]:
        """A condition that repeats the attempt for as long as it does not hold."""
        due = 0.0

        def holds() -> bool:
            nonlocal due
            if has_worked():
                return True
            if time.monotonic() >= due:
                due = time.monotonic() + seconds
                attempt()
            return False

        return holds


@contextmanager
def noted(text: str, outage: Outage) -> Iterator[None]:
    with outage:
        note(f"  {text}")
        yield
    note(f"  no longer: {text}")
