"""A consumer group: workers share a stream, and take over what a dead worker left unfinished."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from redis import Redis, ResponseError

Entries = list[tuple[str, dict[str, str]]]

BATCH = 10


@dataclass
class ConsumerGroup:
    client: Redis
    stream: str
    group: str
    abandoned_after_ms: int

    def create(self) -> None:
        try:
            self.client.xgroup_create(self.stream, self.group, id="0", mkstream=True)
        except ResponseError as error:
            if not str(error).startswith("BUSYGROUP"):
                raise

    def submit(self, job: str) -> None:
        self.client.xadd(self.stream, {"job": job})

    def work(self, consumer: str, handle: Callable[[str], None], wait_ms: int) -> int:
        """Handles one batch, and returns its size. A job stays pending until `handle` returns."""
        entries = self._abandoned(consumer) or self._new(consumer, wait_ms)
        for entry_id, fields in entries:
            handle(fields["job"])
            self.client.xack(self.stream, self.group, entry_id)
        return len(entries)

    def _abandoned(self, consumer: str) -> Entries:
        _cursor, entries, _deleted = self.client.xautoclaim(
            self.stream, self.group, consumer, self.abandoned_after_ms, count=BATCH
        )
        return entries

    def _new(self, consumer: str, wait_ms: int) -> Entries:
        reply = self.client.xreadgroup(self.group, consumer, {self.stream: ">"}, BATCH, wait_ms)
        streams = cast(list[tuple[str, Entries]], reply)
        return [entry for _stream, entries in streams for entry in entries]
