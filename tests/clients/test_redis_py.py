import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis.asyncio
from redis import AuthenticationError, Redis, ResponseError, WatchError
from redis.client import Pipeline
from redis.exceptions import NoPermissionError

from support import PATIENCE_SECONDS, wait_until


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(url: str, request: pytest.FixtureRequest) -> Iterator[Redis]:
    with Redis.from_url(url, decode_responses=True, protocol=request.param) as client:
        yield client


def test_each_type_round_trips(client: Redis) -> None:
    client.set("string", "café", ex=1000)
    client.hset("hash", mapping={"a": 1, "b": 2.5})
    client.rpush("list", "x", "y")
    client.sadd("set", 1, "two")
    client.zadd("zset", {"low": -1.5, "high": float("inf")})
    entry_id = client.xadd("stream", {"field": "value"})
    assert client.get("string") == "café"
    assert 900 < client.ttl("string") <= 1000
    assert client.hgetall("hash") == {"a": "1", "b": "2.5"}
    assert client.lrange("list", 0, -1) == ["x", "y"]
    assert client.smembers("set") == {"1", "two"}
    assert client.zmscore("zset", ["low", "high", "none"]) == [-1.5, float("inf"), None]
    assert client.xrange("stream") == [(entry_id, {"field": "value"})]
    with pytest.raises(ResponseError, match="WRONGTYPE"):
        client.incr("hash")


def test_a_long_pipeline_and_a_scan(client: Redis) -> None:
    keys = {f"key:{number}" for number in range(5000)}
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.set(key, "x" * 1000)
        pipeline.get(key)
    assert pipeline.execute() == [True, "x" * 1000] * len(keys)
    assert set(client.scan_iter("key:*", count=100)) == keys


def test_optimistic_transactions(client: Redis) -> None:
    def increment(pipeline: Pipeline) -> None:
        count = int(pipeline.get("count") or 0)
        pipeline.multi()
        pipeline.set("count", count + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: client.transaction(increment, "count"), range(200)))
    assert client.get("count") == "200"

    with client.pipeline() as pipeline, pytest.raises(WatchError):
        pipeline.watch("count")
        client.delete("count")
        increment(pipeline)
        pipeline.execute()


def test_a_script_is_sent_again_after_a_flush(client: Redis) -> None:
    add = client.register_script("return redis.call('INCRBY', KEYS[1], ARGV[1])")
    assert add(["count"], [2]) == 2
    client.script_flush()
    assert add(["count"], [3]) == 5


def test_the_built_in_lock(client: Redis) -> None:
    with client.lock("lock", timeout=1000) as lock:
        assert lock.extend(1000)
        assert not client.lock("lock").acquire(blocking=False)
    assert not client.exists("lock")


def test_publish_and_subscribe(client: Redis) -> None:
    with client.pubsub() as subscriber:
        subscriber.psubscribe("news.*")
        wait_until(client.pubsub_numpat)
        assert client.publish("news.tech", "hello") == 1
        messages = [subscriber.get_message(timeout=PATIENCE_SECONDS) for _ in range(2)]
    assert [message and message["data"] for message in messages] == [1, "hello"]


def test_introspection_parses(client: Redis) -> None:
    client.client_setname("tester")
    client.set("key", "value")
    assert client.info()["db0"]["keys"] == 1
    assert client.client_info()["name"] == "tester"
    assert [entry["lib-name"] for entry in client.client_list()] == ["redis-py"]
    assert client.config_get("maxmemory") == {"maxmemory": "0"}
    assert client.command()["get"]["arity"] == 2
    assert client.memory_stats()["keys.count"] == 1
    client.config_set("slowlog-log-slower-than", 0)
    client.get("key")
    assert client.slowlog_get(1)[0]["command"] == b"GET key"


def test_users(url: str, client: Redis) -> None:
    client.acl_setuser("ann", enabled=True, passwords="+secret", commands=["+get"], keys=["ann:*"])
    with Redis.from_url(url, username="ann", password="secret") as ann:
        assert ann.get("ann:1") is None
        with pytest.raises(NoPermissionError):
            ann.get("bob:1")
    with pytest.raises(AuthenticationError):
        Redis.from_url(url, username="ann", password="wrong", retry=None).ping()


def test_asyncio_consumers_each_get_one_item(url: str) -> None:
    async def exchange() -> list[int]:
        async with redis.asyncio.from_url(url) as client:
            pops = [asyncio.ensure_future(client.blpop(["queue"])) for _ in range(20)]
            await asyncio.gather(*(client.rpush("queue", item) for item in range(20)))
            return sorted(int(popped[1]) for popped in await asyncio.gather(*pops) if popped)

    assert asyncio.run(asyncio.wait_for(exchange(), PATIENCE_SECONDS)) == list(range(20))
