"""What Redlock over five servers gives, and what it does not."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from redlock import Redlock
from support import HOST, reserve_port, serving, wait_until

HOUR_MS = 3_600_000


class Node:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self._port, self._folder = reserve_port(stack), folder
        self._process = stack.enter_context(ExitStack())
        self.client = stack.enter_context(Redis(HOST, self._port, retry=Retry(NoBackoff(), 0)))
        self.start()

    def start(self) -> None:
        self._process.enter_context(serving(self._port, self._folder, "--save", ""))

    def kill(self) -> None:
        self._process.close()
        self.client.connection_pool.disconnect()


@pytest.fixture
def nodes(tmp_path: Path) -> Iterator[list[Node]]:
    with ExitStack() as stack:
        yield [Node(stack, tmp_path / str(number)) for number in range(5)]


def contender(nodes: list[Node]) -> Redlock:
    return Redlock([node.client for node in nodes], "lock")


def test_it_needs_a_majority_of_the_servers(nodes: list[Node]) -> None:
    nodes[0].kill()
    nodes[1].kill()
    holder = contender(nodes)
    assert holder.try_acquire(HOUR_MS)
    assert not contender(nodes).try_acquire(HOUR_MS)
    holder.release()
    nodes[2].kill()
    assert not holder.try_acquire(HOUR_MS)
    assert not nodes[3].client.exists("lock")


def test_a_paused_holder_is_joined_by_another(nodes: list[Node]) -> None:
    wait_until(lambda: contender(nodes).try_acquire(lease_ms=100))
    wait_until(lambda: contender(nodes).try_acquire(HOUR_MS))


@pytest.mark.parametrize("fault", ["restart", "early expiry"])
def test_one_forgetful_server_makes_two_holders(nodes: list[Node], fault: str) -> None:
    for node in nodes[:2]:
        node.kill()
    assert contender(nodes).try_acquire(HOUR_MS)
    for node in nodes[:2]:
        node.start()
    assert not contender(nodes).try_acquire(HOUR_MS)
    if fault == "restart":
        nodes[2].kill()
        nodes[2].start()
    else:
        nodes[2].client.pexpireat("lock", 1)
    assert contender(nodes).try_acquire(HOUR_MS)
