"""The proxy's stated limits: the last input that is taken, and the next."""

import signal
import socket

import pytest

from stage import Client, Error, Stage, freeze, metrics_at, new_stage, pool
from support import wait_until

stage = pytest.fixture(new_stage, name="stage")

MAX_ARGUMENT = 512 << 20
MAX_SCANNED_SHARDS = 2048
MAX_UNSENT_MB = 256


def answer_to(client: Client, request: str) -> bytes:
    """All that the proxy says to a client that sends this and hangs up."""
    client.socket.sendall(request.encode())
    client.socket.shutdown(socket.SHUT_WR)
    return client.input.readline()


def test_an_argument_is_refused_by_its_announced_length(stage: Stage) -> None:
    proxy = stage.proxy(pool(stage.servers(1)))
    start = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$"
    assert answer_to(stage.connect(proxy.port), f"{start}{MAX_ARGUMENT}\r\n") == b""
    refusal = answer_to(stage.connect(proxy.port), f"{start}{MAX_ARGUMENT + 1}\r\n")
    assert b"invalid bulk length" in refusal


def test_a_client_may_send_little_before_it_logs_in(stage: Stage) -> None:
    proxy = stage.proxy('password = "secret"\n' + pool(stage.servers(1)))
    for start, limit in [("*", 10), ("*2\r\n$4\r\nAUTH\r\n$", 16 << 10)]:
        assert answer_to(stage.connect(proxy.port), f"{start}{limit}\r\n") == b""
        refusal = answer_to(stage.connect(proxy.port), f"{start}{limit + 1}\r\n")
        assert b"unauthenticated" in refusal
    assert proxy.client("AUTH", "secret") == "OK"
    assert proxy.client("EXISTS", *["k" * (17 << 10)] * 11) == 0


def test_an_argument_past_a_servers_own_limit_fails_and_the_link_is_made_again(
    stage: Stage,
) -> None:
    client = stage.proxy(pool([stage.server("proto-max-bulk-len 1mb")])).client
    assert client("SET", "k", "x" * (1 << 20)) == "OK"
    assert isinstance(client("SET", "k", "x" * ((1 << 20) + 1)), Error)
    wait_until(lambda: client("STRLEN", "k") == 1 << 20)


def test_one_huge_request_does_not_fail_those_of_other_clients(stage: Stage) -> None:
    server, port = stage.server(), stage.port()
    text = pool([server], options="timeout_ms = 0\nfailure_limit = 1000")
    proxy = stage.proxy(text, "--http-port", str(port), threads=1)
    assert proxy.client("INCR", "n") == 1
    freeze(server.process)
    # The sockets take a few megabytes, even from a server that reads nothing.
    size_mb, megabyte = MAX_UNSENT_MB + 40, bytes(1 << 20)
    huge = [b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n" % (size_mb << 20), *[megabyte] * size_mb]
    small = [b"*2\r\n$4\r\nINCR\r\n$1\r\nn"]

    def submit(parts: list[bytes]) -> Client:
        client, before = stage.connect(proxy.port), taken()
        for part in [*parts, b"\r\n"]:
            client.socket.sendall(part)
        wait_until(lambda: taken() > before)
        return client

    def taken() -> float:
        return metrics_at(port)["redis_commands_processed_total"]

    wait_until(lambda: taken() == 2)
    clients = [submit(parts) for parts in (huge, small)]
    server.process.send_signal(signal.SIGCONT)
    assert [client.read() for client in clients] == ["OK", 2]
    assert proxy.client("INCR", "n") == 3


@pytest.mark.parametrize("shards", [MAX_SCANNED_SHARDS, MAX_SCANNED_SHARDS + 1])
def test_scan_reaches_every_shard_that_a_cursor_can_name(stage: Stage, shards: int) -> None:
    server = stage.server()
    server.do("SET", "key", "value")
    members = ",".join(f'{{ address = "{server.address}", name = "{n}" }}' for n in range(shards))
    proxy = stage.proxy(f'[backends.main]\ndistribution = "modula"\nservers = [{members}]')
    if shards > MAX_SCANNED_SHARDS:
        assert proxy.client("SCAN", 0) == f"ERR SCAN reaches at most {MAX_SCANNED_SHARDS} shards"
    else:
        # All the shards are one server, and the cursor is a shard's own followed by its number.
        assert proxy.client("SCAN", shards - 2, "COUNT", 10_000) == [str(shards - 1), ["key"]]
        assert proxy.client("SCAN", shards - 1, "COUNT", 10_000) == ["0", ["key"]]
