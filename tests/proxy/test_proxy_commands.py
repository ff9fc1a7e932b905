"""Over several shards of every make, the proxy looks like one server."""

import random
import socket
import ssl
from collections.abc import Iterator
from urllib.request import ProxyHandler, build_opener

import pytest

from rig import Server
from stage import Client, Error, Proxy, Push, Stage, addresses, kill, metrics_at, new_stage, pool
from support import HOST, wait_until

stage = pytest.fixture(new_stage, name="stage")


class Shards:
    """A proxy over three servers, and a key on each."""

    def __init__(self, stage: Stage, servers: list[Server], proxy: Proxy) -> None:
        self.stage, self.servers, self.proxy, self.client = stage, servers, proxy, proxy.client
        self.keys = [proxy.key_on(server) for server in servers]

    def connect(self, protocol: int = 2) -> Client:
        client = self.stage.connect(self.proxy.port)
        client("HELLO", protocol)
        return client

    def await_blocked(self, count: int) -> None:
        wait_until(lambda: self.client.info("blocked_clients") == str(count))


@pytest.fixture(scope="module", params=["pool", "cluster"])
def deployment(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Shards]:
    for stage in new_stage(tmp_path_factory.mktemp("shards")):
        if request.param == "pool":
            servers = [stage.server(kind=kind) for kind in ("larder", "redis", "valkey")]
            proxy = stage.proxy(pool(servers), "--io-backend", "mio")
        else:
            servers = stage.cluster()
            proxy = stage.proxy(f"backends.main.cluster = {addresses(servers[:1])}")
        yield Shards(stage, servers, proxy)


@pytest.fixture
def shards(deployment: Shards, stage: Stage) -> Shards:
    """Emptied, with whatever the test starts ending with it."""
    assert deployment.client("FLUSHALL") == "OK"
    deployment.stage = stage
    return deployment


@pytest.mark.parametrize("protocol", [2, 3])
def test_split_commands_answer_as_one_redis_does(shards: Shards, protocol: int) -> None:
    oracle = shards.stage.connect(shards.stage.server(kind="redis").port)
    oracle("HELLO", protocol)
    generator, requests = random.Random(protocol), list[list[object]]()
    for number in range(250):
        keys = [f"k{generator.randrange(60)}" for _ in range(generator.choice([1, 2, 5, 40]))]
        name = generator.choice(["MGET", "MGET", "MSET", "DEL", "UNLINK", "EXISTS", "TOUCH"])
        value = str(number) * generator.choice([0, 1, 1, 300])
        rest = [word for key in keys for word in ((key, value) if name == "MSET" else (key,))]
        others: list[list[object]] = [["INCR", keys[0]], ["SADD", keys[0], 1], ["PING"], ["DBSIZE"]]
        others += [["MSET", *keys[:1], 1, "odd"], ["GET"], ["NOSUCH"], ["GET", keys[0]]]
        requests += [[name, *rest], generator.choice(others)]
    assert shards.connect(protocol).pipeline(requests) == oracle.pipeline(requests)


def test_a_pipeline_longer_than_a_batch_keeps_its_order(shards: Shards) -> None:
    replies = shards.client.pipeline([("INCR", key) for key in shards.keys] * 1000)
    assert replies == [count for count in range(1, 1001) for _ in shards.keys]


def test_large_values_and_requests_cut_anywhere(shards: Shards) -> None:
    client, values = shards.connect(), [letter * 3_000_000 for letter in "abc"]
    assert client("MSET", *(it for pair in zip(shards.keys, values, strict=True) for it in pair))
    assert client.pipeline([("MGET", *shards.keys)] * 3) == [values] * 3
    for byte in b"*2\r\n$4\r\nECHO\r\n$2\r\nhi\r\nSTRLEN " + shards.keys[0].encode() + b"\r\n":
        client.socket.sendall(bytes([byte]))
    assert [client.read(), client.read()] == ["hi", 3_000_000]


def test_what_was_sent_before_a_hang_up_or_a_protocol_error_is_answered(shards: Shards) -> None:
    leaver, breaker = shards.connect(), shards.connect()
    leaver.send(("INCR", "n"), ("DBSIZE",))
    leaver.socket.shutdown(socket.SHUT_WR)
    assert leaver.input.read() == b":1\r\n:1\r\n"
    breaker.socket.sendall(b"*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n*1\r\n$x\r\n")
    assert breaker.input.read() == b":2\r\n-ERR Protocol error: invalid bulk length\r\n"


def test_what_cannot_be_atomic_is_refused_with_the_reason(shards: Shards) -> None:
    a, b, _ = shards.keys
    for request in [
        ("RENAME", a, b),
        ("MSETNX", a, 1, b, 2),
        ("BLPOP", a, b, 0),
        ("WATCH", a, b),
        ("EVAL", "return 1", 2, a, b),
    ]:
        assert shards.client(*request).startswith("CROSSSLOT"), request
    assert "other shards" in shards.client("SORT", a, "BY", "weight:*")
    assert "send it there" in shards.client("SHUTDOWN")
    replies = shards.client.pipeline([("MULTI",), ("SET", a, 1), ("SET", b, 1), ("EXEC",)])
    assert "cannot be atomic" in replies[-1]
    replies = shards.client.pipeline([("MULTI",), ("SET", a, 1), ("FLUSHALL",), ("EXEC",)])
    assert "every shard" in replies[2]
    assert shards.client("DBSIZE") == 0


def test_transactions_and_watch_on_one_shard(shards: Shards) -> None:
    client = shards.connect(3)
    transaction = [("MULTI",), ("INCR", "{t}a"), ("MGET", "{t}a", "{t}b"), ("PING",), ("EXEC",)]
    assert client.pipeline(transaction)[-1] == [1, ["1", None], "PONG"]
    assert client.pipeline([("WATCH", "{t}a"), ("GET", "{t}a"), *transaction])[-1][0] == 2
    assert client("WATCH", "{t}b") == "OK"
    shards.client("SET", "{t}b", 1)
    assert client.pipeline(transaction)[-1] is None
    assert client.pipeline(transaction)[-1][0] == 3


def test_scripts_and_functions_reach_every_shard(shards: Shards) -> None:
    client = shards.client
    digest = client("SCRIPT", "LOAD", "return redis.call('INCR', KEYS[1])")
    body = "redis.register_function('read', function(keys) return redis.call('GET', keys[1]) end)"
    assert client("FUNCTION", "LOAD", "REPLACE", f"#!lua name=lib\n{body}") == "lib"
    assert [client("EVALSHA", digest, 1, key) for key in shards.keys] == [1, 1, 1]
    assert [client("FCALL", "read", 1, key) for key in shards.keys] == ["1", "1", "1"]
    assert client("SCRIPT", "EXISTS", digest, "0" * 40) == [1, 0]
    shards.servers[1].do("SCRIPT FLUSH")
    assert client("SCRIPT", "EXISTS", digest) == [0]


def test_the_keyspace_is_the_sum_of_the_shards(shards: Shards) -> None:
    client, keys = shards.client, {f"k{number}" for number in range(500)}
    client.pipeline([("SET", key, 1, "EX", 1000) for key in keys])
    assert all(server.do("DBSIZE") for server in shards.servers)
    assert client("DBSIZE") == 500
    assert client.info("db0").startswith("keys=500,expires=500,")
    assert client.scan("COUNT", 30) == set(client("KEYS", "*")) == keys
    assert client.scan("MATCH", "k1?", "TYPE", "string") == {f"k{it}" for it in range(10, 20)}
    assert client("RANDOMKEY") in keys
    assert client("WAIT", 0, 0) == 0


def test_a_blocked_client_holds_up_nobody(shards: Shards) -> None:
    waiters = [shards.connect() for _ in range(4)]
    identity, key = waiters[2]("CLIENT", "ID"), shards.keys[1]
    for count, waiter in enumerate(waiters, 1):
        waiter.send(("BLPOP", key, 0), ("ECHO", "next"))
        shards.await_blocked(count)
    waiters[0].socket.shutdown(socket.SHUT_RDWR)
    shards.await_blocked(3)
    assert shards.client("CLIENT", "UNBLOCK", identity) == 1
    assert [waiters[2].read(), waiters[2].read()] == [None, "next"]
    assert shards.client("RPUSH", key, "a", "b") == 2
    assert [waiters[1].read(), waiters[3].read()] == [[key, "a"], [key, "b"]]
    assert shards.client("BRPOP", key, 0.01) is None


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_message_from_any_shard_arrives_once(shards: Shards, protocol: int) -> None:
    subscriber, client = shards.connect(protocol), shards.client
    assert subscriber("SUBSCRIBE", "news") == ["subscribe", "news", 1]
    assert subscriber("PSUBSCRIBE", "__keyevent@0__:*") == ["psubscribe", "__keyevent@0__:*", 2]
    assert subscriber("SSUBSCRIBE", "local") == ["ssubscribe", "local", 1]
    assert client("PUBSUB", "NUMSUB", "news") == ["news", 1]
    assert client("PUBSUB", "SHARDNUMSUB", "local") == ["local", 1]
    assert client("PUBSUB", "SHARDCHANNELS") == ["local"]
    assert [client("PUBLISH", "news", "plain"), subscriber.read()[2]] == [1, "plain"]
    assert [client("SPUBLISH", "local", "near"), subscriber.read()[2]] == [1, "near"]
    assert client("CONFIG", "SET", "notify-keyspace-events", "E$") == "OK"
    for key in shards.keys:
        client("EVAL", "redis.call('PUBLISH', 'news', KEYS[1])", 1, key)
        message = subscriber.read()
        assert (message, isinstance(message, Push)) == (["message", "news", key], protocol == 3)
        client("SET", key, 1)
        assert subscriber.read()[2:] == ["__keyevent@0__:set", key]
    client("CONFIG", "SET", "notify-keyspace-events", "")
    assert isinstance(subscriber("GET", "a"), Error) == (protocol == 2)
    assert subscriber("UNSUBSCRIBE") == ["unsubscribe", "news", 1]
    assert client("PUBLISH", "news", "unheard") == 0
    assert subscriber.pipeline([("RESET",), ("GET", "a")]) == ["RESET", None]


def test_tracking_in_each_mode(shards: Shards) -> None:
    plain, broadcast, chosen = (shards.connect(3) for _ in range(3))
    redirected, listener = shards.connect(), shards.connect()
    assert redirected("CLIENT", "TRACKING", "ON", "REDIRECT", listener("CLIENT", "ID")) == "OK"
    listener("SUBSCRIBE", "__redis__:invalidate")
    assert plain("CLIENT", "TRACKING", "ON", "NOLOOP") == "OK"
    assert broadcast("CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", "key") == "OK"
    assert chosen("CLIENT", "TRACKING", "ON", "OPTIN") == "OK"
    chosen.pipeline(
        [("GET", shards.keys[0]), ("CLIENT", "CACHING", "YES"), ("GET", shards.keys[2])]
    )
    plain.pipeline([("GET", "own"), ("SET", "own", 1), ("MGET", *shards.keys)])
    redirected("MGET", *shards.keys)
    for key in shards.keys:
        shards.client("SET", key, 1)
        assert plain.read() == broadcast.read() == ["invalidate", [key]]
        assert listener.read() == ["message", "__redis__:invalidate", [key]]
    assert chosen.read() == ["invalidate", [shards.keys[2]]]
    assert chosen("CLIENT", "TRACKINGINFO")["flags"] == ["on", "optin"]


def test_the_commands_of_a_connection(shards: Shards) -> None:
    client, victim = shards.connect(), shards.connect()
    assert client("HELLO", 3, "SETNAME", "app")["mode"] == "standalone"
    assert client("CLIENT", "SETINFO", "LIB-NAME", "test") == "OK"
    assert " name=app " in shards.client("CLIENT", "LIST", "ID", client("CLIENT", "ID"))
    client.send(
        ("CLIENT", "REPLY", "SKIP"), ("INCR", "n"), ("CLIENT", "REPLY", "OFF"), ("INCR", "n")
    )
    assert client.pipeline([("CLIENT", "REPLY", "ON"), ("GET", "n")]) == ["OK", "2"]
    assert client("CLIENT", "KILL", "ID", victim("CLIENT", "ID")) == 1
    assert victim.input.read() == b""
    assert client("COMMAND", "COUNT") > 200
    assert [client("QUIT"), client.input.read()] == ["OK", b""]


def test_monitor_shows_commands_but_no_passwords(shards: Shards) -> None:
    monitor = shards.connect()
    assert monitor("MONITOR") == "OK"
    shards.client.pipeline([("SET", "a", "b\r\n"), ("AUTH", "ann", "secret"), ("DBSIZE",)])
    assert monitor.read().endswith('] "SET" "a" "b\\r\\n"')
    assert monitor.read().endswith('] "DBSIZE"')


def test_databases_are_kept_apart(stage: Stage) -> None:
    proxy = stage.proxy(pool(stage.servers(2)))
    other = stage.connect(proxy.port)
    replies = other.pipeline([("SELECT", 2), ("MSET", "a", 1, "b", 2), ("SELECT", 99), ("DBSIZE",)])
    assert replies == ["OK", "OK", "ERR DB index is out of range", 2]
    assert proxy.client("MGET", "a", "b") == [None, None]
    assert other.pipeline([("WATCH", "a"), ("SELECT", 0), ("MULTI",), ("GET", "a"), ("EXEC",)])[
        -1
    ] == [None]


def test_tags_are_invalidated_on_every_shard_and_leases_wait(stage: Stage) -> None:
    routes = 'routes = [{backend = "main"}, {prefix = "c", backend = "c"}]\n'
    backends = f"backends.c.cluster = {addresses(stage.cluster())}\n" + pool(stage.servers(2))
    proxy = stage.proxy(routes + backends)
    client, waiter = proxy.client, stage.connect(proxy.port)
    keys = [f"{prefix}{number}" for prefix in "cp" for number in range(20)]
    client.pipeline([it for key in keys for it in (("SET", key, 1), ("TAG.ADD", key, "red"))])
    assert client("TAG.INVAL", "red") == "OK"
    assert client("EXISTS", *keys) == 0
    status, _, token, _ = client("LEASE.GET", "p1", "PX", 60_000)
    waiter.send(("LEASE.GET", "p1", "WAIT", 60_000))
    wait_until(lambda: client.info("blocked_clients") == "1")
    assert (status, client("LEASE.SET", "p1", token, "VALUE", "v", "PX", 60_000)) == ("fill", 1)
    assert waiter.read()[:2] == ["hit", "v"]


def test_users_are_checked_by_the_proxy(stage: Stage) -> None:
    server = stage.server("user proxy on >inner ~* &* +@all", password="unused")
    users = 'password = "outer"\nusers = ["ann on >secret ~ann:* &ann +@all -@admin"]\n'
    proxy = stage.proxy(users + pool([server], options='user = "proxy"\npassword = "inner"'))
    admin, ann = proxy.client, stage.connect(proxy.port)
    assert admin("GET", "a").startswith("NOAUTH")
    assert admin("PROXY", "BACKENDS").startswith("NOAUTH")
    assert admin("AUTH", "inner").startswith("WRONGPASS")
    assert admin("AUTH", "outer") == "OK"
    assert ann("HELLO", 3, "AUTH", "ann", "secret")["proto"] == 3
    assert ann("SET", "ann:1", 1) == "OK"
    for request in [
        ("MGET", "ann:1", "bob:1"),
        ("PUBLISH", "bob", 1),
        ("EVAL", "return redis.call('GET', 'bob:1')", 0),
        ("SORT", "ann:2", "GET", "bob:*"),
        ("PROXY", "RELOAD"),
    ]:
        assert ann(*request).startswith("NOPERM"), request
    assert len(admin("ACL", "LOG")) >= 3
    assert admin("ACL", "SETUSER", "ann", "-set") == "OK"
    assert ann("SET", "ann:1", 2).startswith("NOPERM")
    proxy.rewrite("trust_scripts = true\n" + proxy.file.read_text().split("\n", 1)[1])
    assert admin("PROXY", "RELOAD") == "OK"
    assert ann("EVAL", "return redis.call('INCR', KEYS[1])", 1, "ann:1") == 2
    assert admin("ACL", "DELUSER", "ann") == 1
    assert ann.input.read() == b""


def test_tls_on_both_sides(stage: Stage) -> None:
    (ca, cert, key), inner, outer = stage.certificate(), stage.port(), stage.port()
    lines = [f"tls-cert-file {cert}", f"tls-key-file {key}", f"tls-ca-cert-file {ca}"]
    server = stage.server(f"tls-port {inner}", *lines)
    files = f'ca_file = "{ca}", cert_file = "{cert}", key_file = "{key}"'
    stage.proxy(
        f'tls = {{listen = "{HOST}:{outer}", {files}}}\n'
        f'backends.main = {{servers = ["{HOST}:{inner}"], tls = {{{files}}}}}'
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(ca)
    with pytest.raises(OSError):
        Client(context.wrap_socket(stage.connect(outer).socket, server_hostname=HOST))("PING")
    context.load_cert_chain(cert, key)
    with context.wrap_socket(stage.connect(outer).socket, server_hostname=HOST) as secure:
        assert Client(secure)("SET", "a", "x" * 100_000) == "OK"
    assert server.do("STRLEN", "a") == 100_000


def test_metrics_and_readiness(stage: Stage) -> None:
    (live, dead), port = stage.servers(2), stage.port()
    proxy = stage.proxy(pool([live, dead]), "--http-port", str(port))
    kill(dead)
    wait_until(lambda: proxy.state_of(dead)["state"] == "down")
    opener, metrics = build_opener(ProxyHandler({})), metrics_at(port)
    for server, value in ((live, 1), (dead, 0)):
        labels = f'backend="main",server="{server.address}"'
        assert metrics[f"larder_proxy_server_up{{{labels}}}"] == value
    assert "redis_connected_clients" in metrics
    assert opener.open(f"http://{HOST}:{port}/readyz").status == 200


def test_latency_is_sampled_for_each_server_without_blocking_commands(stage: Stage) -> None:
    (busy, idle), port = stage.servers(2), stage.port()
    proxy = stage.proxy(pool([busy, idle]), "--http-port", str(port))
    client, key = proxy.client, proxy.key_on(busy)

    def read(part: str, server: Server) -> float:
        labels = f'backend="main",server="{server.address}"'
        return metrics_at(port)[f"larder_proxy_server_request_duration_seconds_{part}{{{labels}}}"]

    before = [read("count", busy), read("count", idle)]
    assert [client("INCR", key) for _ in range(3)] == [1, 2, 3]
    assert [read("count", busy), read("count", idle)] == [before[0] + 3, before[1]]
    assert read("sum", busy) > 0
    assert client.pipeline([("INCR", key)] * 100)[-1] == 103
    sampled = read("count", busy)
    assert before[0] + 3 < sampled < before[0] + 103
    assert client("BLPOP", proxy.key_on(idle), 0.01) is None
    assert read("count", idle) == before[1]
