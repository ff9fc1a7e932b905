"""Cache-aside over leases and tags."""

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any, Protocol, Self, TypeVar

from redis import RedisError

from ._local import LocalLevel, Store
from ._server import Client, call, milliseconds, wait_option
from ._tracking import Tracker

T = TypeVar("T")


class Codec(Protocol):
    """Turns values into strings and back, as the `json` module does."""

    def dumps(self, value: Any, /) -> str | bytes: ...  # noqa: ANN401
    def loads(self, data: bytes, /) -> Any: ...  # noqa: ANN401


class Cache:
    """Threads may share one. `close` stops the local level's threads, and leaves the client open.

    `lease` must be longer than a load takes: a load that outlasts it is returned but not stored.
    A caller that has waited `max_wait` for others' loads does its own, and does not store it.
    """

    def __init__(
        self,
        client: Client,
        *,
        local: LocalLevel | None = None,
        codec: Codec = json,
        lease: timedelta = timedelta(seconds=3),
        max_wait: timedelta = timedelta(seconds=10),
    ) -> None:
        self._client = client
        self._codec = codec
        self._lease_ms = milliseconds("lease", lease)
        self._max_wait = max_wait
        self._tracker = Tracker(client, local) if local else None

    def cached(
        self,
        key: str,
        load: Callable[[], T],
        *,
        ttl: timedelta,
        tags: Iterable[str] = (),
        absent_ttl: timedelta = timedelta(minutes=1),
        jitter_percent: int = 10,
    ) -> T:
        """Returns the key's value. On a miss, one caller among all processes runs `load`.

        `load` returns None for a row that does not exist, which is remembered for `absent_ttl`
        or `ttl`, whichever is shorter. It must begin its database read after it is called.
        """
        if isinstance(tags, str):
            raise TypeError("tags must be a collection of strings, not one string")
        if not 0 <= jitter_percent < 100:
            raise ValueError(f"jitter_percent must be from 0 to 99, not {jitter_percent}")
        ttl_ms = milliseconds("ttl", ttl)
        absent_ms = min(ttl_ms, milliseconds("absent_ttl", absent_ttl))

        status, data, token = self._get(key)
        if status in (b"hit", b"empty"):
            return self._decode(data)
        try:
            value = load()
            data = None if value is None else _as_bytes(self._codec.dumps(value))
        except BaseException:
            if token is not None:
                # The loader's error matters more, and the lease expires by itself.
                with suppress(RedisError):
                    call(self._client, "LEASE.RELEASE", key, token)
            raise
        if token is not None:
            words: list[str | bytes | int] = (
                ["EMPTY", "PX", absent_ms] if data is None else ["VALUE", data, "PX", ttl_ms]
            )
            words += ["JITTER", jitter_percent]
            if tags := list(tags):
                words += ["TAGS", len(tags), *tags]
            call(self._client, "LEASE.SET", key, token, *words)
        # Through the codec, so that a miss gives the same types as a hit.
        return self._decode(data)

    def invalidate(self, key: str) -> None:
        """Call this after the database has committed."""
        self._client.delete(key)
        if self._tracker:
            self._tracker.store.forget(self._encoded(key))

    def invalidate_tags(self, tag: str, *more_tags: str) -> None:
        """Invalidates every entry that has one of the tags, on every node of a cluster."""
        call(self._client, "TAG.INVAL", tag, *more_tags, has_key=False)
        if self._tracker:
            self._tracker.store.clear()

    def close(self) -> None:
        if self._tracker:
            self._tracker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _get(self, key: str) -> tuple[bytes, bytes | None, bytes | None]:
        store: Store | None = self._tracker.store if self._tracker else None
        slot = store.slot(self._encoded(key)) if store else None
        if slot and (data := slot.read()) is not None:
            return b"hit", data, None
        deadline = time.monotonic() + self._max_wait.total_seconds()
        while True:
            asked_at, wait = time.monotonic(), wait_option(self._client, deadline)
            status, data, token, ttl_ms = call(
                self._client, "LEASE.GET", key, "PX", self._lease_ms, *wait
            )
            # An absence is never kept locally: it is no key, so tracking does not tell of its end.
            if slot and status == b"hit":
                slot.fill(data, asked_at, ttl_ms)
            if status != b"wait" or not wait:
                return status, data, token

    def _decode(self, data: bytes | None) -> Any:  # noqa: ANN401
        return None if data is None else self._codec.loads(data)

    def _encoded(self, key: str) -> bytes:
        return bytes(self._client.get_encoder().encode(key))


def _as_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data
