"""A cache that cannot go stale, and fenced locks, for larder on redis-py."""

from ._cache import Cache, Codec
from ._local import LocalLevel
from ._lock import Lock, LockLost, LockUnavailable, fenced_lock

__all__ = ["Cache", "Codec", "LocalLevel", "Lock", "LockLost", "LockUnavailable", "fenced_lock"]
