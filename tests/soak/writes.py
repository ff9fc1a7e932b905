"""Clients that would notice a lost write."""

import itertools
from dataclasses import dataclass, field

from .report import violation
from .workload import Link, Refused, Unanswered, Workload

PUSH_TWICE = """
redis.call('RPUSH', KEYS[2], ARGV[1])
return redis.call('RPUSH', KEYS[1], ARGV[1])
"""
NUMBERS = itertools.count()


@dataclass
class Book:
    """A list of entries. Those that a script or a transaction wrote are in a second list too."""

    key: str = field(default_factory=lambda: f"{{book:{next(NUMBERS)}}}")
    acknowledged: list[str] = field(default_factory=list)
    unknown: set[str] = field(default_factory=set)

    @property
    def copy(self) -> str:
        return f"{self.key}:copy"


class Ledger(Workload):
    """Appends unique entries, so no later write can hide the loss of an earlier one."""

    BOOKS, ENTRIES = 48, 20

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.books = [Book() for _ in range(self.BOOKS)]
        self.retired: list[Book] = []

    def step(self) -> None:
        if self.retired:
            self.link("DEL", self.retired[-1].key, self.retired[-1].copy)
            self.retired.pop()
        at = self.random.randrange(self.BOOKS)
        book = self.books[at]
        if len(book.acknowledged) >= self.ENTRIES:
            self.audit(book)
            self.retired.append(book)
            self.books[at] = Book()
            return
        way = self.random.choice(["plain", "script", "multi", "watch"])
        entry = f"{way}:{next(NUMBERS)}"
        try:
            length = self.append(book, way, entry)
        except Unanswered:
            book.unknown.add(entry)
            raise
        book.acknowledged.append(entry)
        if length < len(book.acknowledged):
            self.audit(book)

    def append(self, book: Book, way: str, entry: str) -> int:
        if way == "plain":
            return int(self.link("RPUSH", book.key, entry))
        if way == "script":
            request = ("EVAL", PUSH_TWICE, 2, book.key, book.copy, entry)
            return int(self.link.send(book.key, request))
        if way == "watch":
            self.link("WATCH", book.key)
        pushes = [("RPUSH", key, entry) for key in (book.key, book.copy)]
        if (lengths := self.link.transact(book.key, *pushes)) is None:
            raise Refused("WATCH")
        return int(lengths[0])

    def audit(self, book: Book) -> None:
        # With a write, a primary that has been replaced cannot answer.
        reads = [("LRANGE", key, 0, -1) for key in (book.key, book.copy)]
        touch = ("SET", f"{book.key}:audit", "", "PX", 1000)
        entries, copies, _ = self.link.transact(book.key, *reads, touch)
        certain = [entry for entry in entries if entry not in book.unknown]
        if certain != book.acknowledged or len(set(entries)) < len(entries):
            violation(f"{book.key} holds {entries}, but {book.acknowledged} were acknowledged")
            book.acknowledged = certain
        if copies != [entry for entry in entries if not entry.startswith("plain")]:
            violation(f"half of an atomic write is in {book.key}: {entries} and {copies}")

    def finish(self) -> None:
        for book in self.books:
            self.audit(book)


class Producer(Workload):
    LONGEST_QUEUE = 20

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.queue = f"{{queue:{next(NUMBERS)}}}"
        self.acknowledged = set[str]()
        self.length = 0

    def step(self) -> None:
        if self.length >= self.LONGEST_QUEUE:
            self.length = self.link("LLEN", self.queue)
            return
        job = str(next(NUMBERS))
        self.length = self.link("RPUSH", self.queue, job)
        self.acknowledged.add(job)


class Consumer(Workload):
    """Blocks without a timeout, so it hangs if a wake-up is lost. Must stop before its producer."""

    haste = 4

    def __init__(self, link: Link, producer: Producer) -> None:
        super().__init__(link)
        self.producer = producer
        self.queue, self.taken = producer.queue, f"{producer.queue}:taken"
        self.delivered = set[str]()

    def step(self) -> None:
        job = self.link("BLMOVE", self.queue, self.taken, "LEFT", "RIGHT", 0)
        if job in self.delivered:
            violation(f"job {job} came out of {self.queue} twice")
        self.delivered.add(job)
        self.link("LREM", self.taken, 1, job)

    def finish(self) -> None:
        left = [job for key in (self.queue, self.taken) for job in self.link("LRANGE", key, 0, -1)]
        if lost := self.producer.acknowledged.difference(self.delivered, left):
            violation(f"{self.queue} lost the jobs {sorted(lost)}")


class Locker(Workload):
    """Takes fenced locks, whose tokens must only grow."""

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.tokens = {f"lock:{number}": 0 for number in range(16)}

    def step(self) -> None:
        key = self.random.choice(list(self.tokens))
        if grant := self.link("FENCE.LOCK", key, next(NUMBERS), "PX", 500, "WAIT", 1000):
            if grant[0] <= self.tokens[key]:
                violation(f"{key} gave the token {grant[0]} after {self.tokens[key]}")
            self.tokens[key] = grant[0]
            self.link("FENCE.UNLOCK", key, grant[0])


class Filler(Workload):
    """Keeps the nodes evicting, and their AOFs growing."""

    def step(self) -> None:
        self.fill(int(2 ** self.random.uniform(4, 16)))

    def fill(self, size: int) -> None:
        self.link("SET", f"filler:{next(NUMBERS)}", "x" * size, "EX", 100_000)
