"""Sentinel clients follow a failover: those of redis-py and ioredis, and those under clients/."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pytest
from redis import Redis, RedisError
from redis.sentinel import Sentinel

from larder_cache import Cache, LocalLevel, fenced_lock
from support import (
    BINARIES,
    HOST,
    PATIENCE_SECONDS,
    RUST_HELPERS,
    loaded,
    reserve_port,
    run_to_success,
    running,
    wait_until,
)

HOUR = timedelta(hours=1)


@dataclass
class Deployment:
    primary: subprocess.Popen[bytes]
    ports: list[int]
    sentinel_ports: list[int]

    def client(self) -> Redis:
        sentinel = Sentinel([(HOST, port) for port in self.sentinel_ports])  # type: ignore[no-untyped-call]
        client: Redis = sentinel.master_for("cache")  # type: ignore[no-untyped-call]
        return client

    def replace_unawares(self) -> Redis:
        """Gives the new primary. The old one goes on serving those who are connected to it."""
        old, new = (Redis(HOST, port) for port in self.ports)
        for node in (old, new):
            node.config_set("min-replicas-to-ack", 0)
        new.replicaof("NO", "ONE")
        for port in self.sentinel_ports:
            with Redis(HOST, port) as sentinel:
                sentinel.execute_command("SENTINEL", "REMOVE", "cache")
        for port in self.sentinel_ports:
            with Redis(HOST, port) as sentinel:
                sentinel.execute_command("SENTINEL", "MONITOR", "cache", HOST, self.ports[1], 2)
        return new


def shows(port: int, text: str) -> bool:
    with suppress(RedisError), Redis(HOST, port) as client:
        return text in str(client.info())
    return False


@pytest.fixture
def deployment(tmp_path: Path) -> Iterator[Deployment]:
    with ExitStack() as stack:

        def start(role: str, lines: str) -> tuple[int, subprocess.Popen[bytes]]:
            port = reserve_port(stack)
            file = tmp_path / str(port) / "main.conf"
            file.parent.mkdir()
            file.write_text(f"bind {HOST}\nport {port}\ndir {file.parent}\n{lines}\n")
            return port, stack.enter_context(loaded([BINARIES / "larder", role, file], file.parent))

        port, primary = start("server", "min-replicas-to-ack 1")
        replica, _ = start("server", f"min-replicas-to-ack 1\nreplicaof {HOST} {port}")
        wait_until(lambda: shows(port, "'state': 'online'"))
        ports = [start("sentinel", f"sentinel monitor cache {HOST} {port} 2")[0] for _ in range(3)]
        wait_until(lambda: all(shows(each, "'slaves': 1, 'sentinels': 3") for each in ports))
        yield Deployment(primary, [port, replica], ports)


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py(deployment: Deployment, protocol: int) -> None:
    addresses = [(HOST, port) for port in deployment.sentinel_ports]
    sentinel = Sentinel(addresses, sentinel_kwargs={"protocol": protocol}, protocol=protocol)  # type: ignore[no-untyped-call]
    client = sentinel.master_for("cache")  # type: ignore[no-untyped-call]
    assert client.incr("visits") == 1
    deployment.primary.kill()

    def reads_again() -> bool:
        with suppress(RedisError):
            return bool(client.get("visits") == b"1")
        return False

    wait_until(reads_again)


def test_ioredis(deployment: Deployment) -> None:
    ports = ",".join(map(str, deployment.sentinel_ports))
    command = ["node", "node/ioredis-sentinel.test.js"]
    with running(command, SENTINEL_PORTS=ports, PRIMARY_PID=str(deployment.primary.pid)) as node:
        assert node.wait(PATIENCE_SECONDS) == 0


def test_the_python_helpers_keep_a_lock_and_an_entry_through_a_failover(
    deployment: Deployment,
) -> None:
    client = deployment.client()

    def has_failed_over() -> bool:
        with suppress(RedisError):
            client.config_set("min-replicas-to-ack", 0)
            return bool(client.info()["tcp_port"] == deployment.ports[1])  # type: ignore[index]
        return False

    with Cache(client, local=LocalLevel("price:")) as cache:
        with fenced_lock(client, "lock", ttl=HOUR) as first:
            assert cache.cached("price:7", lambda: 12, ttl=HOUR) == 12
            deployment.primary.kill()
            deployment.primary.wait()
            wait_until(has_failed_over)
            assert cache.cached("price:7", lambda: 13, ttl=HOUR) == 12
        with fenced_lock(client, "lock") as second:
            assert second.token > first.token
        client.delete("price:7")
        wait_until(lambda: cache.cached("price:7", lambda: 13, ttl=HOUR) == 13)


def test_the_python_helpers_leave_a_replaced_primary(deployment: Deployment) -> None:
    with Cache(deployment.client(), local=LocalLevel("price:")) as cache:
        assert [cache.cached("price:7", lambda: 12, ttl=HOUR) for _ in range(3)] == [12] * 3
        deployment.replace_unawares().set("price:7", 13)
        wait_until(lambda: cache.cached("price:7", lambda: 12, ttl=HOUR) == 13)


def test_the_rust_helpers(deployment: Deployment) -> None:
    urls = [f"redis://{HOST}:{port}" for port in deployment.sentinel_ports]
    run_to_success(["cargo", "test", *RUST_HELPERS], urls[0])
    command: list[str | Path] = [BINARIES / "examples/watch_price", *urls]
    with ExitStack() as stack:
        watcher = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(watcher.kill)
        assert watcher.stdout and watcher.stdout.readline() == "12\n"
        deployment.replace_unawares().set("price:7", 13)
        assert watcher.stdout.readline() == "13\n"
