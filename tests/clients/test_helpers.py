"""The packages under clients/, on one node and on a cluster."""

import pickle
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import pytest
from redis import Redis, RedisCluster

from larder_cache import Cache, LocalLevel, LockLost, LockUnavailable, fenced_lock
from support import HOST, RUST_HELPERS, admin, run_to_success, wait_until

Client = Redis | RedisCluster
HOUR = timedelta(hours=1)
KEYS = [f"item:{number}" for number in range(20)]


@pytest.fixture(params=["node", "cluster"])
def any_url(request: pytest.FixtureRequest) -> str:
    if request.param == "node":
        return str(request.getfixturevalue("url"))
    return f"redis://{HOST}:{request.getfixturevalue('ports')[0]}"


@pytest.fixture
def any_client(request: pytest.FixtureRequest, any_url: str) -> Iterator[Client]:
    kind: Any = RedisCluster if "cluster" in request.node.callspec.id else Redis
    with kind.from_url(any_url, decode_responses=True) as client:
        yield client


def read(cache: Cache, key: str, loaded: int | None) -> int | None:
    return cache.cached(key, lambda: loaded, ttl=HOUR, tags=["items"])


def primaries(client: Client) -> list[Redis]:
    if isinstance(client, Redis):
        return [client]
    return [client.get_redis_connection(node) for node in client.get_primaries()]


def total(client: Client, field: str) -> int:
    return sum(node.info()[field] for node in primaries(client))


def wait_until_local(client: Client, cache: Cache, value: int) -> None:
    def lookups() -> int:
        return total(client, "keyspace_hits") + total(client, "keyspace_misses")

    def is_local() -> bool:
        before = lookups()
        values = [read(cache, key, value) for key in KEYS]
        return values == [value] * len(KEYS) and lookups() == before

    wait_until(is_local)


def test_values_and_absences_are_kept_until_invalidated(any_client: Client) -> None:
    cache = Cache(any_client)
    for key in KEYS:
        assert [read(cache, key, None), read(cache, key, 1)] == [None, None]
        cache.invalidate(key)
        assert [read(cache, key, 2), read(cache, key, 3)] == [2, 2]
    ttls = [any_client.ttl(key) for key in KEYS]
    assert 3100 < min(ttls) < max(ttls) - 60 <= 3600
    cache.invalidate_tags("items")
    assert [read(cache, key, 4) for key in KEYS] == [4] * len(KEYS)

    def overtaken() -> int:
        cache.invalidate_tags("items")
        return 5

    assert cache.cached("race", overtaken, ttl=HOUR, tags=["items"]) == 5
    assert read(cache, "race", 6) == 6


def test_waiters_share_one_load_and_take_over_a_failed_one(any_client: Client) -> None:
    cache, loads = Cache(any_client, lease=HOUR, max_wait=HOUR), []

    def load() -> str:
        loads.append("ok")
        return "value"

    with ThreadPoolExecutor(8) as pool:
        waiters: list[Any] = []

        def fail() -> str:
            waiters.extend(pool.submit(cache.cached, "key", load, ttl=HOUR) for _ in range(8))
            wait_until(lambda: total(any_client, "blocked_clients") == 8)
            assert read(Cache(any_client, max_wait=timedelta(milliseconds=5)), "key", 7) == 7
            raise OSError("the database is down")

        with pytest.raises(OSError):
            cache.cached("key", fail, ttl=HOUR)
        assert [waiter.result() for waiter in waiters] == ["value"] * 8
    assert loads == ["ok"]


def test_the_local_level_hears_of_every_change(any_client: Client) -> None:
    other = Cache(any_client)
    with Cache(any_client, local=LocalLevel("item:")) as near:
        wait_until_local(any_client, near, 1)
        for key in KEYS:
            other.invalidate(key)
        wait_until_local(any_client, near, 2)
        other.invalidate_tags("items")
        wait_until_local(any_client, near, 3)
        any_client.flushall()
        wait_until_local(any_client, near, 4)
        for node in primaries(any_client):
            node.client_kill_filter(_type="pubsub")
        other.invalidate_tags("items")
        wait_until_local(any_client, near, 5)

        near.invalidate(KEYS[0])
        assert read(near, KEYS[0], 6) == 6
        near.invalidate_tags("items")
        assert read(near, KEYS[1], 7) == 7
    wait_until(lambda: total(any_client, "tracking_clients") == 0)


def test_the_local_level_follows_slots_to_a_new_node(ports: list[int]) -> None:
    with RedisCluster(HOST, ports[0]) as client, Cache(client, local=LocalLevel("item:")) as near:
        wait_until_local(client, near, 1)
        admin("rebalance", f"{HOST}:{ports[0]}")
        for value in (2, 3):
            for key in KEYS:
                client.delete(key)
            wait_until_local(client, near, value)


def test_the_local_level_keeps_to_its_prefix_and_size(client: Redis) -> None:
    with Cache(client, local=LocalLevel("item:", max_entries=2)) as near:
        keys = [*KEYS[:3], "other"]
        client.mset(dict.fromkeys(keys, 1))
        for key in keys:
            read(near, key, None)
        hits = total(client, "keyspace_hits")
        assert [read(near, key, None) for key in (KEYS[0], "other")] == [1, 1]
        assert total(client, "keyspace_hits") == hits + 2


def test_binary_values_pass_a_decoding_client(client: Redis) -> None:
    cache = Cache(client, codec=pickle)
    assert [cache.cached("key", lambda: {b"\xff"}, ttl=HOUR) for _ in range(2)] == [{b"\xff"}] * 2


def test_bad_arguments_are_refused_before_the_load(client: Redis) -> None:
    with pytest.raises(ValueError, match="ttl must be at least a millisecond"):
        Cache(client).cached("key", pytest.fail, ttl=timedelta(0))
    with pytest.raises(TypeError, match="not one string"):
        Cache(client).cached("key", pytest.fail, ttl=HOUR, tags="items")


def test_a_lock_excludes_others_and_its_tokens_grow(any_client: Client) -> None:
    tokens = []

    def increment(_: int) -> None:
        with fenced_lock(any_client, "lock", ttl=HOUR, wait=HOUR) as lock:
            tokens.append(lock.token)
            any_client.set("count", int(any_client.get("count") or 0) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(40)))
    assert any_client.get("count") == "40"
    assert tokens == sorted(set(tokens))


def test_a_lock_outlives_its_ttl_and_notices_its_loss(client: Redis) -> None:
    ttl = timedelta(seconds=1.5)
    with pytest.raises(LockLost), fenced_lock(client, "lock", ttl=ttl) as lock:
        with pytest.raises(LockUnavailable), fenced_lock(client, "lock", wait=1.5 * ttl):
            pytest.fail("the lock had two holders")
        assert lock.is_held
        client.execute_command("FENCE.UNLOCK", "lock", lock.token)
        wait_until(lambda: not lock.is_held)


def test_rust(any_url: str) -> None:
    run_to_success(["cargo", "test", *RUST_HELPERS], any_url)
