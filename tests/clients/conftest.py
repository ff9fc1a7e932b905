"""Gives each test a fresh larder on a free loopback port."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from redis import Redis

from support import HOST, LARDER, admin, is_listening, reserve_port, running, serving, wait_until


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--server", help="a program to test instead of larder, such as redis-server")
    parser.addoption("--shards", type=int, help="tests `larder proxy` over this many servers")


@pytest.fixture
def url(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[str]:
    other = request.config.getoption("--server")
    program = [other] if other else [*LARDER, "--io-threads", "4"]
    with ExitStack() as stack:
        port, shards = reserve_port(stack), request.config.getoption("--shards")
        if shards:
            behind = [reserve_port(stack) for _ in range(shards)]
            for each in behind:
                stack.enter_context(serving(each, tmp_path / str(each), program=program))
            file, addresses = tmp_path / "proxy.toml", [f"{HOST}:{each}" for each in behind]
            file.write_text(f"listen = '{HOST}:{port}'\nbackends.main.servers = {addresses}")
            server = stack.enter_context(running([LARDER[0], "proxy", file]))
            wait_until(lambda: server.poll() is not None or is_listening(port))
        else:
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
