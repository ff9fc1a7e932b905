"""Dead and slow servers, redirections, failovers, replicas, mirrors and the local cache."""

import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from select import select
from threading import Event

import pytest

from rig import LARDER, Server, larder, serving
from stage import Client, Error, Stage, addresses, freeze, kill, new_stage, pool
from support import HOST, PATIENCE_SECONDS, wait_until

stage = pytest.fixture(new_stage, name="stage")


@contextmanager
def counting(client: Client) -> Iterator[None]:
    """Keeps up pipelines that show any error, lost or repeated write, or change of order."""
    keys, is_done = [f"n{number}" for number in range(40)], Event()

    def count() -> None:
        total, is_last = 0, False
        while not is_last:
            is_last = is_done.is_set()
            replies = client.pipeline([*[("INCR", key) for key in keys] * 2, ("MGET", *keys)])
            total += 2
            assert replies == [*[total - 1] * 40, *[total] * 40, [str(total)] * 40]

    with ThreadPoolExecutor() as threads:
        counter = threads.submit(count)
        try:
            yield
        finally:
            is_done.set()
        counter.result(PATIENCE_SECONDS)


def test_a_slow_server_fails_only_its_own_keys_and_gets_no_write_twice(stage: Stage) -> None:
    slow, quick = stage.servers(2)
    proxy = stage.proxy(pool([slow, quick], options="timeout_ms = 500\nfailure_limit = 100"))
    client, stuck, free = proxy.client, proxy.key_on(slow), proxy.key_on(quick)
    assert client("MSET", stuck, 10, free, 20) == "OK"
    freeze(slow.process)
    client.send(("INCR", stuck), ("INCR", free), ("MGET", stuck, free))
    assert stage.connect(proxy.port)("TYPE", free) == "string"
    unknown, known, both = client.read(), client.read(), client.read()
    assert "may or may not have run" in unknown
    assert (known, type(both)) == (21, Error)
    slow.process.send_signal(signal.SIGCONT)
    wait_until(lambda: slow.do("GET", stuck) == b"11")
    # The late replies went to a connection that is closed.
    wait_until(lambda: not isinstance(client("EXISTS", stuck), Error))
    assert client.pipeline([("ECHO", "mine"), ("GET", stuck)]) == ["mine", "11"]
    assert int(proxy.state_of(slow)["timeouts"]) > 0


def test_the_queue_for_a_server_is_bounded(stage: Stage) -> None:
    server = stage.server()
    proxy = stage.proxy(pool([server], options="max_pending = 1\ntimeout_ms = 0"))
    freeze(server.process)
    clients = [stage.connect(proxy.port) for _ in range(5)]
    for client in clients:
        client.send(("INCR", "n"))
    # Each of the two threads lets one request wait.
    wait_until(lambda: len(select([client.socket for client in clients], [], [], 0)[0]) == 3)
    server.process.send_signal(signal.SIGCONT)
    replies = sorted(str(client.read()) for client in clients)
    assert replies[:2] == ["1", "2"]
    assert all("too many requests" in reply for reply in replies[2:])


def test_a_client_that_reads_nothing_is_closed_at_the_limit(stage: Stage) -> None:
    proxy = stage.proxy("output_limit_bytes = 1000000\n" + pool(stage.servers(1)))
    stage.connect(proxy.port)("SUBSCRIBE", "news")
    wait_until(lambda: proxy.client("PUBLISH", "news", "x" * 500_000) == 0)


def test_subscribers_and_tracking_outlive_a_restart(stage: Stage) -> None:
    server = stage.server()
    proxy = stage.proxy(pool([server]))
    subscriber, tracked = stage.connect(proxy.port), stage.connect(proxy.port)
    subscriber("SUBSCRIBE", "news")
    tracked.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "ON"), ("GET", "a")])
    kill(server)
    assert tracked.read() == ["invalidate", None]
    stage.restart(server)
    wait_until(lambda: proxy.client("PUBLISH", "news", "back") == 1)
    assert subscriber.read() == ["message", "news", "back"]
    tracked.send(("GET", "a"))
    wait_until(lambda: tracked.read() is None)
    proxy.client("SET", "a", 1)
    wait_until(lambda: tracked.read() == ["invalidate", ["a"]])


@pytest.mark.parametrize("kind", ["larder", "redis"])
def test_clients_see_neither_a_reshard_nor_a_planned_failover(stage: Stage, kind: str) -> None:
    nodes = stage.cluster(kind=kind, replicas=1)
    proxy = stage.proxy(f"backends.main.cluster = {addresses(nodes[1:2])}")
    waiter, key = stage.connect(proxy.port), proxy.key_on(nodes[0])
    waiter.send(("BLPOP", key, 0))
    with counting(stage.connect(proxy.port)):
        wait_until(lambda: nodes[0].do("DBSIZE"))
        nodes[3].do("CLUSTER", "FAILOVER")
        wait_until(lambda: proxy.state_of(nodes[3]).get("role") == "primary")
        if kind == "larder":
            removed = larder("cluster", "remove-node", nodes[1].address, nodes[2].address, "--yes")
            assert removed.status == 0, removed.errors
    assert proxy.client("RPUSH", key, "x") == 1
    assert waiter.read() == [key, "x"]


def test_ask_is_followed(stage: Stage) -> None:
    nodes = stage.cluster(kind="redis")
    client = stage.proxy(f"backends.main.cluster = {addresses(nodes)}").client
    source, target = (stage.connect(node.port) for node in nodes[:2])
    client("MSET", "{b}gone", 1, "{b}here", 2)
    target("CLUSTER", "SETSLOT", 3300, "IMPORTING", source("CLUSTER", "MYID"))
    source("CLUSTER", "SETSLOT", 3300, "MIGRATING", target("CLUSTER", "MYID"))
    assert source("MIGRATE", HOST, nodes[1].port, "{b}gone", 0, 5000) == "OK"
    assert client.pipeline([("INCR", "{b}gone"), ("INCR", "{b}here")] * 2) == [2, 3, 3, 4]
    assert client.pipeline([("MULTI",), ("INCR", "{b}gone"), ("EXEC",)])[-1] == [4]
    assert client("DEL", "a", "{b}gone") == 1
    assert int(client.info("proxy_redirections")) >= 4


def test_a_made_up_redirection_is_not_followed(stage: Stage) -> None:
    nodes, outsider = stage.cluster(), stage.server()
    options = f"cluster = {addresses(nodes)}, failover_wait_ms = 100"
    client = stage.proxy(f"backends.main = {{{options}}}").client
    before = outsider.field("total_connections_received")
    script = f"return redis.error_reply('MOVED 3300 {outsider.address}')"
    assert isinstance(client("EVAL", script, 1, "b"), Error)
    assert outsider.field("total_connections_received") == before


def test_requests_wait_out_a_sentinel_failover(stage: Stage) -> None:
    primary = stage.server()
    replica = stage.replica(primary)
    lines = [f"sentinel monitor main {HOST} {primary.port} 1"]
    sentinel = stage.stack.enter_context(
        serving([LARDER, "sentinel"], stage.folder, *lines, password="watch")
    )
    wait_until(lambda: "ok" in str(sentinel.do("SENTINEL", "REPLICAS", "main")))
    options = f'sentinels = {addresses([sentinel])}, groups = ["main"], sentinel_password = "watch"'
    client = stage.proxy(f"backends.main = {{{options}, failover_wait_ms = 50000}}").client
    assert client.pipeline([("INCR", "n"), ("WAIT", 1, 0)]) == [1, 1]
    kill(primary)
    assert client("GET", "n") == "1"
    assert client("INCR", "n") == 2
    assert replica.do("GET", "n") == b"2"


def reads_of(server: Server) -> int:
    return sum(int(str(server.field(f"keyspace_{kind}"))) for kind in ("hits", "misses"))


def test_reads_go_to_replicas_while_there_are_any(stage: Stage) -> None:
    primary = stage.server()
    replica = stage.replica(primary)
    servers = f'[{{address = "{primary.address}", replicas = {addresses([replica])}}}]'
    client = stage.proxy(f'backends.main = {{servers = {servers}, read_from = "replicas"}}').client
    assert client.pipeline([("SET", "a", 1), ("GET", "a"), ("WAIT", 1, 0)]) == ["OK", "1", 1]
    assert client.pipeline([("GET", "a")] * 10) == ["1"] * 10
    assert reads_of(replica) >= 10 > reads_of(primary)
    kill(replica)
    assert client.pipeline([("GET", "a")] * 10) == ["1"] * 10


def test_a_clusters_replicas_take_reads(stage: Stage) -> None:
    nodes = stage.cluster(replicas=1)
    options = f'cluster = {addresses(nodes)}, read_from = "replicas"'
    client = stage.proxy(f"backends.main = {{{options}}}").client
    client("SET", "b", 1)
    wait_until(lambda: client("GET", "b") == "1" and reads_of(nodes[3]) > 0)


def test_a_mirror_gets_the_writes_and_cannot_fail_them(stage: Stage) -> None:
    main, *shadows = stage.servers(3)
    proxy = stage.proxy(pool([main], options='mirror = "shadow"') + pool(shadows, "shadow"))
    client, mirrored = proxy.client, stage.proxy(pool(shadows)).client
    digest = client("SCRIPT", "LOAD", "return redis.call('INCR', KEYS[1])")
    client("MSET", *(word for number in range(20) for word in (f"k{number}", number)))
    client.pipeline([("DEL", "k0", "k1"), ("EVALSHA", digest, 1, "k2"), ("GET", "k2")])
    client.pipeline([("MULTI",), ("INCR", "k3"), ("EXEC",)])
    assert sum(map(reads_of, shadows)) == 0
    keys = [f"k{number}" for number in range(20)]
    wait_until(lambda: mirrored("MGET", *keys) == client("MGET", *keys))
    assert client("DBSIZE") == 18
    for shadow in shadows:
        kill(shadow)
    wait_until(lambda: client("INCR", "n") > 0 and client.info("proxy_mirror_drops") != "0")


def test_mirror_reads_copies_the_reads_too(stage: Stage) -> None:
    main, shadow = stage.servers(2)
    main.do("SET", "k", "real")
    shadow.do("SET", "k", "copy")
    options = 'mirror = "shadow"\nmirror_reads = true'
    client = stage.proxy(pool([main], options=options) + pool([shadow], "shadow")).client
    assert [client("GET", "k"), client("MGET", "k", "absent")] == ["real", ["real", None]]
    wait_until(lambda: reads_of(shadow) == 3)


def test_hot_keys_are_found_and_their_copies_kept_right(stage: Stage) -> None:
    server = stage.server()
    client = stage.proxy("cache = {min_rate = 1, max_age_ms = 600000}\n" + pool([server])).client

    def is_cached(value: str | None) -> bool:
        before = reads_of(server)
        return client.pipeline([("GET", "hot")] * 500) == [value] * 500 and (
            reads_of(server) == before
        )

    client("SET", "hot", "first")
    wait_until(lambda: is_cached("first"))
    assert client("PROXY", "HOTKEYS")[0] == "hot"
    assert client.pipeline([("SET", "hot", "own"), ("GET", "hot")]) == ["OK", "own"]
    wait_until(lambda: is_cached("own"))
    server.do("SET", "hot", "behind its back")
    wait_until(lambda: is_cached("behind its back"))
    server.do("FLUSHALL")
    wait_until(lambda: client("GET", "hot") is None)
    client("SET", "hot", "last")
    wait_until(lambda: is_cached("last"))
    kill(server)
    wait_until(lambda: isinstance(client("GET", "hot"), Error))
