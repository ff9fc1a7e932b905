"""Runs the Node and Rust programs, which check their own results."""

import pytest

from support import BINARIES, run_to_success


@pytest.mark.parametrize("library", ["ioredis", "node-redis", "bullmq"])
def test_node(url: str, library: str) -> None:
    run_to_success(["node", f"node/{library}.test.js"], url)


def test_redis_rs(url: str) -> None:
    run_to_success([BINARIES / "redis-rs-check"], url)
