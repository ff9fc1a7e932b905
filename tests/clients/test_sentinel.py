"""The Sentinel clients of redis-py and ioredis follow a failover."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from redis import Redis, RedisError
from redis.sentinel import Sentinel

from support import BINARIES, PATIENCE_SECONDS, running, wait_until

HOST = "127.0.0.1"


@dataclass
class Deployment:
    primary: subprocess.Popen[bytes]
    sentinel_ports: list[int]


def shows(port: int, text: str) -> bool:
    with suppress(RedisError), Redis(HOST, port) as client:
        return text in str(client.info())
    return False


@pytest.fixture
def deployment(tmp_path: Path) -> Iterator[Deployment]:
    with ExitStack() as stack:

        def start(role: str, lines: str) -> tuple[int, subprocess.Popen[bytes]]:
            reservation = stack.enter_context(socket.socket())
            reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reservation.bind((HOST, 0))
            port = reservation.getsockname()[1]
            file = tmp_path / str(port) / "main.conf"
            file.parent.mkdir()
            file.write_text(f"bind {HOST}\nport {port}\ndir {file.parent}\n{lines}\n")
            return port, stack.enter_context(running([BINARIES / "larder", role, file]))

        port, primary = start("server", "min-replicas-to-ack 1")
        start("server", f"min-replicas-to-ack 1\nreplicaof {HOST} {port}")
        wait_until(lambda: shows(port, "'state': 'online'"))
        ports = [start("sentinel", f"sentinel monitor cache {HOST} {port} 2")[0] for _ in range(3)]
        wait_until(lambda: all(shows(each, "'slaves': 1, 'sentinels': 3") for each in ports))
        yield Deployment(primary, ports)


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
