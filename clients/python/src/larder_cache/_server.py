"""Sending larder's own commands through either kind of redis-py client."""

import time
from datetime import timedelta
from typing import Any

from redis import Redis, RedisCluster
from redis.client import NEVER_DECODE

Client = Redis | RedisCluster

LONGEST_BLOCK_SECONDS = 2.5


def call(client: Client, *words: str | bytes | int, has_key: bool = True) -> Any:  # noqa: ANN401
    """Returns strings as bytes, whatever the client's `decode_responses`."""
    options: dict[str, Any] = {NEVER_DECODE: True}
    if isinstance(client, RedisCluster) and not has_key:
        options["target_nodes"] = RedisCluster.RANDOM
    return client.execute_command(*words, **options)


def wait_option(client: Client, deadline: float) -> list[str | int]:
    """WAIT until the deadline, or for as long as the client's socket timeout allows."""
    timeout = client.get_connection_kwargs().get("socket_timeout")
    longest = timeout / 2 if timeout else LONGEST_BLOCK_SECONDS
    wait_ms = int(1000 * min(deadline - time.monotonic(), longest))
    return ["WAIT", wait_ms] if wait_ms > 0 else []


def milliseconds(name: str, duration: timedelta) -> int:
    count = duration // timedelta(milliseconds=1)
    if count < 1:
        raise ValueError(f"{name} must be at least a millisecond, not {duration}")
    return count
