"""Gives each test a fresh larder on a free loopback port."""

import socket
from collections.abc import Iterator
from pathlib import Path

import pytest
from redis import Redis

from support import BINARIES, running, wait_until


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--server", help="a program to test instead of larder, such as redis-server")


@pytest.fixture
def url(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[str]:
    other = request.config.getoption("--server")
    program = [other] if other else [f"{BINARIES}/larder", "server", "--io-threads", "4"]
    # While this socket is bound, the port goes to nobody who does not ask for it by number.
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        host, port = reservation.getsockname()
        options = ["--bind", host, "--port", str(port), "--dir", str(tmp_path)]
        with running([*program, *options]) as server:
            wait_until(lambda: server.poll() is not None or is_listening(host, port))
            assert server.poll() is None, "the server did not start"
            yield f"redis://{host}:{port}"
            assert server.poll() is None, "the server died"


@pytest.fixture
def client(url: str) -> Iterator[Redis]:
    with Redis.from_url(url, decode_responses=True) as client:
        yield client


def is_listening(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0
