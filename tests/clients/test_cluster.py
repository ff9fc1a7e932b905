"""Cluster clients keep exact counts through a reshard and a failover."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from redis import Redis, RedisCluster

from support import HOST, PATIENCE_SECONDS, admin, running, wait_until

COUNTERS = 200


def replication(port: int) -> dict[str, object]:
    with Redis(HOST, port) as client:
        info = client.info("replication")
        assert isinstance(info, dict)
        return info


def reshard_and_fail_over(ports: list[int]) -> None:
    with Redis(HOST, ports[0]) as primary:
        wait_until(primary.dbsize)
    admin("rebalance", f"{HOST}:{ports[0]}")
    wait_until(lambda: replication(ports[3])["master_link_status"] == "up")
    with Redis(HOST, ports[3]) as replica:
        replica.cluster("FAILOVER")
    wait_until(lambda: replication(ports[0])["role"] == "slave")


def test_redis_py(ports: list[int]) -> None:
    is_done = Event()

    def count() -> None:
        with RedisCluster(HOST, ports[0]) as client:
            rounds, is_last = 0, False
            while not is_last:
                rounds, is_last = rounds + 1, is_done.is_set()
                for number in range(COUNTERS):
                    assert client.incr(f"counter:{number}") == rounds

    with ThreadPoolExecutor() as pool:
        counting = pool.submit(count)
        try:
            reshard_and_fail_over(ports)
        finally:
            is_done.set()
        counting.result(PATIENCE_SECONDS)


def test_ioredis(ports: list[int]) -> None:
    url = f"redis://{HOST}:{ports[0]}"
    with running(["node", "node/ioredis-cluster.test.js"], REDIS_URL=url) as process:
        reshard_and_fail_over(ports)
        with RedisCluster(HOST, ports[1]) as client:
            client.set("done", 1)
        assert process.wait(PATIENCE_SECONDS) == 0
