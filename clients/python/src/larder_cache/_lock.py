"""A lock that renews itself and hands out its fencing token."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from redis import RedisError
from redis.exceptions import RedisClusterException

from ._server import Client, call, milliseconds, wait_option

RENEWALS_PER_TTL = 3


class LockUnavailable(Exception):
    """Someone else held the lock for the whole wait."""


class LockLost(Exception):
    """The lock expired or passed to someone else before its block ended."""


class Lock:
    """A grant of a lock. Send `token` with every write, for the resource to refuse lower ones."""

    def __init__(self, client: Client, key: str, token: int, ttl_ms: int, since: float) -> None:
        self.token = token
        self._client = client
        self._key = key
        self._ttl_ms = ttl_ms
        self._held_until = since + ttl_ms / 1000
        self._renewal_seconds = ttl_ms / 1000 / RENEWALS_PER_TTL
        self._is_done = threading.Event()

    @property
    def is_held(self) -> bool:
        """A hint to stop early. It can be out of date by the next line: only the token is safe."""
        return not self._is_done.is_set() and time.monotonic() < self._held_until

    def _extend(self) -> bool:
        asked_at = time.monotonic()
        if call(self._client, "FENCE.EXTEND", self._key, self.token, "PX", self._ttl_ms):
            self._held_until = asked_at + self._ttl_ms / 1000
        else:
            self._is_done.set()
        return not self._is_done.is_set()

    def _keep_renewing(self) -> None:
        while not self._is_done.wait(self._renewal_seconds):
            # The next attempt may get through, and until then `is_held` runs out by itself.
            with suppress(RedisError, RedisClusterException):
                self._extend()

    def _unlock(self) -> bool:
        self._is_done.set()
        return bool(call(self._client, "FENCE.UNLOCK", self._key, self.token))


@contextmanager
def fenced_lock(
    client: Client,
    key: str,
    *,
    ttl: timedelta = timedelta(seconds=10),
    wait: timedelta = timedelta(0),
) -> Iterator[Lock]:
    """Holds the lock for the block, however long. `ttl` is how long it outlives a dead holder.

    Raises LockUnavailable before the block, or LockLost after it.
    """
    lock = _acquire(client, key, milliseconds("ttl", ttl), wait)
    threading.Thread(target=lock._keep_renewing, daemon=True).start()
    try:
        yield lock
    except BaseException:
        with suppress(RedisError, RedisClusterException):
            lock._unlock()
        raise
    if not lock._unlock():
        raise LockLost(key)


def _acquire(client: Client, key: str, ttl_ms: int, wait: timedelta) -> Lock:
    deadline = time.monotonic() + wait.total_seconds()
    owner = secrets.token_hex(16)
    while True:
        asked_at, waiting = time.monotonic(), wait_option(client, deadline)
        if grant := call(client, "FENCE.LOCK", key, owner, "PX", ttl_ms, *waiting):
            lock = Lock(client, key, grant[0], ttl_ms, since=asked_at)
            # After a wait, only a renewal tells how much time is left.
            if time.monotonic() - asked_at < lock._renewal_seconds or lock._extend():
                return lock
        if not waiting:
            raise LockUnavailable(key)
