"""Gives each test a fresh larder on a free loopback port."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from redis import Redis

from support import HOST, LARDER, admin, reserve_port, serving


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--server", help="a program to test instead of larder, such as redis-server")


@pytest.fixture
def url(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[str]:
    other = request.config.getoption("--server")
    program = [other] if other else [*LARDER, "--io-threads", "4"]
    with ExitStack() as stack:
        port = reserve_port(stack)
        server = stack.enter_context(serving(port, tmp_path, program=program))
        yield f"redis://{HOST}:{port}"
        assert server.poll() is None, "the server died"


@pytest.fixture
def client(url: str) -> Iterator[Redis]:
    with Redis.from_url(url, decode_responses=True) as client:
        yield client


@pytest.fixture
def ports(tmp_path: Path) -> Iterator[list[int]]:
    """A cluster: three primaries, a replica of the first, and a primary without slots."""
    with ExitStack() as stack:
        ports = [reserve_port(stack) for _ in range(5)]
        for port in ports:
            options = f"--io-threads 2 --cluster-enabled yes --cluster-port {reserve_port(stack)}"
            stack.enter_context(serving(port, tmp_path / str(port), *options.split()))
        first, second, third, replica, empty = (f"{HOST}:{port}" for port in ports)
        admin("create", first, second, third)
        admin("add-node", first, replica, "--replica-of", first)
        admin("add-node", first, empty)
        yield ports
