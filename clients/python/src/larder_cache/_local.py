"""The in-process level's entries."""

import math
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass


@dataclass(frozen=True)
class LocalLevel:
    """Keeps recently read keys that begin with `prefix` in this process's memory.

    The server tells every such process of every write under the prefix, so make it narrow.
    """

    prefix: str
    max_entries: int = 10_000

    def __post_init__(self) -> None:
        if self.max_entries < 1:
            raise ValueError(f"max_entries must be positive, not {self.max_entries}")


class Slot:
    """The place for one key's value, taken before the server is asked.

    An invalidation removes the slot from its store. So a reply that was overtaken by its own
    invalidation fills a slot that nobody will find.
    """

    def __init__(self) -> None:
        self._entry: tuple[bytes | None, float] = (None, 0)

    def read(self) -> bytes | None:
        data, expires_at = self._entry
        return data if time.monotonic() < expires_at else None

    def fill(self, data: bytes, asked_at: float, ttl_ms: int) -> None:
        self._entry = (data, asked_at + ttl_ms / 1000 if ttl_ms >= 0 else math.inf)


class Store:
    """The entries that one set of tracking connections vouches for. It ends with any of them."""

    def __init__(self, prefix: bytes, max_entries: int) -> None:
        self.prefix = prefix
        self.ended = threading.Event()
        self.trusted_until = 0.0
        self._max_entries = max_entries
        self._mutex = threading.Lock()
        self._slots: OrderedDict[bytes, Slot] = OrderedDict()

    def slot(self, key: bytes) -> Slot | None:
        is_trusted = not self.ended.is_set() and time.monotonic() < self.trusted_until
        if not is_trusted or not key.startswith(self.prefix):
            return None
        with self._mutex:
            slot = self._slots[key] = self._slots.pop(key) if key in self._slots else Slot()
            if len(self._slots) > self._max_entries:
                self._slots.popitem(last=False)
            return slot

    def forget(self, key: bytes) -> None:
        with self._mutex:
            self._slots.pop(key, None)

    def clear(self) -> None:
        with self._mutex:
            self._slots.clear()
