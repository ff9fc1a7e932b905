"""Cluster clients keep exact counts through a reshard and a failover."""

import socket
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import pytest
from redis import Redis, RedisCluster

from support import BINARIES, PATIENCE_SECONDS, running, wait_until

HOST = "127.0.0.1"
COUNTERS = 200


def reserve_port(stack: ExitStack) -> int:
    reservation = stack.enter_context(socket.socket())
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((HOST, 0))
    return int(reservation.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def admin(*args: str) -> None:
    command = [f"{BINARIES}/larder", "cluster", *args, "--yes"]
    subprocess.run(command, check=True, timeout=PATIENCE_SECONDS)


def replication(port: int) -> dict[str, object]:
    with Redis(HOST, port) as client:
        info = client.info("replication")
        assert isinstance(info, dict)
        return info


@pytest.fixture
def ports(tmp_path: Path) -> Iterator[list[int]]:
    """Three primaries, a replica of the first, and a primary without slots."""
    with ExitStack() as stack:
        ports = [reserve_port(stack) for _ in range(5)]
        for port in ports:
            (folder := tmp_path / str(port)).mkdir()
            options = f"--bind {HOST} --port {port} --io-threads 2 --cluster-enabled yes".split()
            options += ["--cluster-port", str(reserve_port(stack)), "--dir", str(folder)]
            stack.enter_context(running([BINARIES / "larder", "server", *options]))
        wait_until(lambda: all(map(is_listening, ports)))
        first, second, third, replica, empty = (f"{HOST}:{port}" for port in ports)
        admin("create", first, second, third)
        admin("add-node", first, replica, "--replica-of", first)
        admin("add-node", first, empty)
        yield ports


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
