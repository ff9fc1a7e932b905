"""Clients that would notice a stale read."""

import threading
import time
from contextlib import suppress

from cdc.databases import Database, execute

from support import PATIENCE_SECONDS

from .deployment import ROWS
from .report import expect, violation
from .workload import Link, Refused, Unanswered, Workload


class Table:
    """Rows whose versions count up, and for each the least that the cache may still return."""

    # A connection to the database is shared, and is replaced when the database restarts.
    lock = threading.Lock()

    def __init__(self, name: str, database: Database) -> None:
        self.name, self.database = name, database
        self.floors = [0] * ROWS

    def sql(self, statement: str) -> int:
        with self.lock:
            return int(execute(self.database.admin, statement)[0][0])

    def read(self, row: int) -> int:
        return self.sql(f"SELECT version FROM shop.{self.name} WHERE id = {row}")

    def update(self, row: int) -> int:
        change = f"UPDATE shop.{self.name} SET version = version + 1 WHERE id = {row}"
        return self.sql(f"{change} RETURNING version")

    def raise_floor(self, row: int, version: int) -> None:
        self.floors[row] = max(self.floors[row], version)

    def tag(self, row: int) -> str:
        return f"{self.name}:{row}"

    def key(self, row: int) -> str:
        """Odd rows are cached under a name that only their tag reaches."""
        return f"page:{self.tag(row)}" if row % 2 else self.tag(row)

    def check(self, row: int, floor: int, reply: list[str], source: str) -> None:
        if reply[0] == "hit" and int(reply[1]) < floor:
            violation(f"{source} read version {reply[1]} of {self.key(row)}, after {floor}")


class Reader(Workload):
    """Cache-aside, with loads that are slow enough for writes to overtake them."""

    haste = 2

    def __init__(self, link: Link, tables: list[Table]) -> None:
        super().__init__(link)
        self.tables = tables

    def step(self) -> None:
        table, row = self.random.choice(self.tables), self.random.randrange(ROWS)
        key, floor = table.key(row), table.floors[row]
        reply = self.link("LEASE.GET", key, "PX", 1000, "WAIT", 200)
        table.check(row, floor, reply, self.name)
        self.outcomes[reply[0]] += 1
        if reply[0] == "fill":
            version = table.read(row)
            time.sleep(self.random.choice([0, 0, 0, 0.2]))
            tags = ("TAGS", 1, table.tag(row)) if row % 2 else ()
            is_stored = self.link("LEASE.SET", key, reply[2], "VALUE", version, "PX", 10**7, *tags)
            self.outcomes["stored" if is_stored else "overtaken"] += 1


class Invalidator(Workload):
    """Changes a row, and then invalidates it until that is acknowledged."""

    haste = 0.5

    def __init__(self, link: Link, table: Table) -> None:
        super().__init__(link)
        self.table = table

    def step(self) -> None:
        row = self.random.randrange(ROWS)
        version, key = self.table.update(row), self.table.key(row)
        if row % 2:
            self.link("TAG.INVAL", self.table.tag(row))
        else:
            self.link(self.random.choice(["DEL", "LEASE.INVAL"]), key)
        self.table.raise_floor(row, version)


class Committer(Workload):
    """Changes rows, and leaves their invalidation to CDC."""

    haste = 0.5

    def __init__(self, link: Link, table: Table) -> None:
        super().__init__(link)
        self.table, self.markers = table, Table("markers", table.database)
        self.marker = 0

    def step(self) -> None:
        rows = self.random.sample(range(ROWS), 2)
        versions = [self.table.update(row) for row in rows]
        # The first marker may share a batch with those changes, and be deleted before their keys.
        self.await_marker()
        self.await_marker()
        for row, version in zip(rows, versions, strict=True):
            self.table.raise_floor(row, version)

    def await_marker(self) -> None:
        # Never the same twice, since CDC replays old deletes after a failover.
        self.marker += 1
        key = f"marker:{self.marker}"
        self.link("SET", key, "")
        self.markers.sql(f"INSERT INTO shop.markers VALUES ({self.marker}, 0) RETURNING id")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(self.rest_seconds / 2)
            with suppress(Refused, Unanswered):
                if not self.link("EXISTS", key):
                    return
        violation(f"CDC has not deleted {key}")
        raise Unanswered("CDC")


class Counting(Workload):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.counts = {f"count:{number}": 0 for number in range(16)}

    def step(self) -> None:
        key = self.random.choice(list(self.counts))
        count = self.link("INCR", key)
        if count <= self.counts[key]:
            violation(f"{key} went from {self.counts[key]} to {count}")
        self.counts[key] = count


class Tracker(Workload):
    """Keeps a copy of each count until it is told to drop it."""

    GREETING = (("HELLO", 3), ("CLIENT", "TRACKING", "ON"))

    def __init__(self, link: Link, counts: dict[str, int]) -> None:
        super().__init__(link)
        self.counts = counts
        self.copies: dict[str, int] = {}
        self.stale_since: dict[str, float] = {}
        self.connections_lost = 0

    def step(self) -> None:
        key = self.random.choice(list(self.counts))
        try:
            if key in self.copies:
                self.link.send(key, ["PING"])
            else:
                self.copies[key] = int(self.link("GET", key) or 0)
        finally:
            self.drop_what_is_invalid()
        stale = [key for key, copy in self.copies.items() if copy < self.counts[key]]
        self.stale_since = {key: self.stale_since.get(key, time.monotonic()) for key in stale}
        for key, since in self.stale_since.items():
            if time.monotonic() - since > PATIENCE_SECONDS:
                violation(f"{self.name} was never told that {key} has changed")
                del self.copies[key]

    def drop_what_is_invalid(self) -> None:
        if self.connections_lost < self.link.connections_lost:
            self.connections_lost = self.link.connections_lost
            self.copies.clear()
        while self.link.pushes:
            _, keys = self.link.pushes.pop()
            self.outcomes["invalidations"] += 1
            for key in list(self.copies) if keys is None else keys:
                self.copies.pop(key, None)

    def finish(self) -> None:
        def is_current() -> bool:
            self.link.send("", ["PING"])
            self.drop_what_is_invalid()
            return all(copy >= self.counts[key] for key, copy in self.copies.items())

        expect(f"{self.name} has dropped its stale copies", is_current)
