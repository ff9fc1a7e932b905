"""Cache-aside in two levels: this process's memory, then the server, then the database.

The server tracks the keys that this process has read, and pushes an invalidation when one changes.
redis-py turns on CLIENT TRACKING and drops its local copies as those arrive.
"""

from collections.abc import Callable
from datetime import timedelta

from redis import Redis
from redis.cache import CacheConfig


class TwoLevelCache:
    def __init__(self, url: str, load: Callable[[str], str], lifetime: timedelta) -> None:
        self._client = Redis.from_url(
            url, protocol=3, decode_responses=True, cache_config=CacheConfig(max_size=10_000)
        )
        self._load = load
        self._lifetime = lifetime

    def get(self, key: str) -> str:
        cached = self._client.get(key)
        if isinstance(cached, str):
            return cached
        value = self._load(key)
        # The lifetime bounds how long a value stays if the database changed during the load.
        self._client.set(key, value, nx=True, px=self._lifetime)
        return value

    def invalidate(self, key: str) -> None:
        """Call this after the database has changed. It reaches every process's memory."""
        self._client.delete(key)
