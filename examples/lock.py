"""A lock that expires, so that a dead holder cannot keep it.

A slow holder can therefore lose it. Each holder has a token, and scripts compare it before they
touch the key: nobody releases or extends a lock that has passed to someone else.
"""

import secrets

from redis import Redis

RELEASE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('DEL', KEYS[1])
"""

EXTEND = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
"""


class Lock:
    def __init__(self, client: Redis, key: str) -> None:
        self._client = client
        self._key = key
        self._token = secrets.token_hex(16)
        self._release = client.register_script(RELEASE)
        self._extend = client.register_script(EXTEND)

    def try_acquire(self, lease_ms: int) -> bool:
        return bool(self._client.set(self._key, self._token, nx=True, px=lease_ms))

    def extend(self, lease_ms: int) -> bool:
        return bool(self._extend([self._key], [self._token, lease_ms]))

    def release(self) -> bool:
        return bool(self._release([self._key], [self._token]))
