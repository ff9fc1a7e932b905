"""Redlock: one lock, held on a majority of independent servers.

It outlives a minority of them, but has no fencing token. docs/caching.md says what that costs.
"""

import time
from collections.abc import Callable, Sequence

from redis import Redis, RedisError

from lock import Lock

CLOCK_DRIFT = 0.01


class Redlock:
    def __init__(self, clients: Sequence[Redis], key: str) -> None:
        """Give the clients no retries, and timeouts far shorter than the lease."""
        self._locks = [Lock(client, key) for client in clients]

    def try_acquire(self, lease_ms: int) -> bool:
        valid_until = time.monotonic() + lease_ms / 1000 * (1 - CLOCK_DRIFT)
        grants = self._count(lambda lock: lock.try_acquire(lease_ms))
        if grants > len(self._locks) / 2 and time.monotonic() < valid_until:
            return True
        self.release()
        return False

    def release(self) -> None:
        # On every server: one whose reply was lost may have granted it.
        self._count(Lock.release)

    def _count(self, attempt: Callable[[Lock], bool]) -> int:
        successes = 0
        for lock in self._locks:
            try:
                successes += attempt(lock)
            except RedisError:
                continue
        return successes
