"""Live moves, with one proxy and its file, and with several and etcd."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from urllib.request import ProxyHandler, build_opener

import pytest

from rig import Server, larder
from stage import Client, Error, Proxy, Stage, addresses, freeze, kill, new_stage, pool
from support import PATIENCE_SECONDS, wait_until

stage = pytest.fixture(new_stage, name="stage")

ROUTES = '# Every key starts here.\n[[routes]]\nbackend = "old"\n'


def size(servers: list[Server]) -> int:
    return sum(int(str(server.do("DBSIZE"))) for server in servers)


def fill(client: Client, prefix: str, count: int) -> dict[str, str]:
    data = {f"{prefix}{number}": f"v{number}" for number in range(count)}
    assert set(client.pipeline([("SET", *pair) for pair in data.items()])) == {"OK"}
    return data


def holds(client: Client, data: dict[str, str]) -> bool:
    return bool(client("MGET", *data) == list(data.values()))


def start_slowly(proxy: Proxy, *options: str) -> None:
    """Leaves the move in its copying phase, with few keys moved."""
    proxy.move("--to", "new", "--rate", "1", "--no-wait", *options)
    wait_until(lambda: proxy.move_status()["phase"] == "copying")


def test_a_prefix_moves_and_comes_back(stage: Stage) -> None:
    old, new = stage.servers(2), [stage.server(kind="redis", password="secret")]
    backends = pool(old, "old", "# Kept.") + pool(new, "new", 'password = "secret"')
    proxy = stage.proxy(backends + ROUTES)
    client, other_database = proxy.client, stage.connect(proxy.port)
    data = fill(client, "u[1]*:", 1000) | fill(client, "u1x:", 100)
    client.pipeline([("HSET", "u[1]*:hash", "f", 1), ("EXPIRE", "u[1]*:hash", 1000)])
    other_database.pipeline([("SELECT", 5), ("SET", "u[1]*:far", 5)])

    assert "done: " in proxy.move("--to", "new", "--prefix", "u[1]*:")
    assert (size(old), size(new)) == (100, 1001)
    assert holds(client, data)
    assert 0 < client("TTL", "u[1]*:hash") <= 1000
    assert other_database("GET", "u[1]*:far") == "5"
    assert "# Kept." in proxy.file.read_text()
    assert client("PROXY", "RELOAD") == "OK"
    proxy.move("--undo")
    assert (size(old), size(new)) == (1101, 0)
    assert holds(client, data)


def test_every_kind_of_command_works_half_way_and_after_undoing(stage: Stage) -> None:
    old, new = stage.servers(1), stage.servers(2)
    proxy = stage.proxy(pool(old, "old") + pool(new, "new") + ROUTES)
    client, data = proxy.client, fill(proxy.client, "k", 300)
    waiter, watcher, tracked, subscriber = (stage.connect(proxy.port) for _ in range(4))
    client("MSET", "{t}a", 1, "{t}b", 2)
    waiter.send(("BLPOP", "jobs", 0))
    watcher("WATCH", "{t}a")
    tracked.pipeline([("HELLO", 3), ("CLIENT", "TRACKING", "ON"), ("GET", "absent")])
    subscriber("SUBSCRIBE", "news")
    wait_until(lambda: old[0].field("blocked_clients") == 1)
    start_slowly(proxy)
    proxy.move("--pause")

    assert tracked.read() == ["invalidate", None]
    assert watcher.pipeline([("MULTI",), ("INCR", "{t}a"), ("EXEC",)])[-1] is None
    assert watcher.pipeline([("MULTI",), ("RENAME", "{t}a", "{t}b"), ("EXEC",)])[-1] == ["OK"]
    assert client("RPUSH", "jobs", "x") == 1
    assert waiter.read() == ["jobs", "x"]
    client("EVAL", "redis.call('PUBLISH', 'news', redis.call('GET', KEYS[1]))", 1, "k7")
    assert subscriber.read() == ["message", "news", "v7"]
    assert client("DEL", "k0", "k1", "{t}a", "{t}b") == 3
    del data["k0"], data["k1"]
    data |= fill(client, "fresh", 20)
    assert min(size(old), size(new)) > 0
    assert client.scan() == set(data)
    assert "unfinished" in larder("proxy", "move", proxy.address, "--to", "old").errors

    proxy.move("--undo", "--no-wait")
    assert holds(client, data)
    wait_until(lambda: proxy.move_status()["phase"] == "done")
    assert (size(old), size(new)) == (len(data), 0)


def test_a_lone_proxy_resumes_from_its_file_after_kill_9(stage: Stage) -> None:
    old, new = stage.servers(1), stage.servers(1)
    proxy = stage.proxy(pool(old, "old") + pool(new, "new") + ROUTES)
    data = fill(proxy.client, "k", 500)
    start_slowly(proxy, "--slots", "0-8191")
    kill(proxy)
    proxy.file.write_text(proxy.file.read_text().replace("rate = 1\n", "rate = 0\n"))
    proxy = stage.proxy_on(proxy.file, proxy.port)
    proxy.move("--resume")
    assert 200 < size(new) < 300
    assert holds(proxy.client, data)


def test_a_move_that_could_not_work_changes_nothing(stage: Stage) -> None:
    old, new, dead = stage.servers(3)
    others = pool([new], "new") + pool([old], "same") + pool([dead], "dead")
    proxy = stage.proxy(pool([old], "old") + others + ROUTES)
    kill(dead)
    for target, cause in [
        ("old", "nothing to move"),
        ("nowhere", "unknown"),
        ("same", "share a server"),
        ("dead", "unavailable"),
    ]:
        assert cause in larder("proxy", "move", proxy.address, "--to", target).errors
    proxy.client("SET", "a", "real")
    new.do("SET", "a", "left over")
    stuck = larder("proxy", "move", proxy.address, "--to", "new", "--timeout", 1)
    assert "already has keys" in stuck.errors
    assert proxy.client("GET", "a") == "real"
    new.do("DEL", "a")
    proxy.move("--resume")
    assert new.do("GET", "a") == b"real"


class Writer:
    """Counts up its own keys through each proxy in turn, and checks every reply against them."""

    def __init__(self, stage: Stage, name: str, proxies: list[Proxy]) -> None:
        self.clients = [stage.connect(proxy.port) for proxy in proxies]
        self.counts = {f"user:{name}{number}": 0 for number in range(150)}
        # Writes without an answer, each of which may land at any later time.
        self.doubts = dict.fromkeys(self.counts, 0)
        self.rounds = 0

    def run(self, is_done: Event) -> None:
        while not is_done.is_set():
            for client in self.clients:
                keys = list(self.counts)[self.rounds % 30 :: 30]
                replies: list[object] = [None] * len(keys)
                with suppress(OSError):
                    replies = client.pipeline([("INCR", key) for key in keys])
                for key, reply in zip(keys, replies, strict=True):
                    self.note(key, reply)
                if None in replies:
                    self.clients = [other for other in self.clients if other is not client]
            self.rounds += 1

    def note(self, key: str, reply: object) -> None:
        if isinstance(reply, int):
            self.counts[key] += 1
            self.check(key, reply)
        else:
            assert reply is None or "may or may not" in str(reply) or "already run" in str(reply)
            self.doubts[key] += 1

    def check(self, key: str, value: int) -> None:
        assert self.counts[key] <= value <= self.counts[key] + self.doubts[key], key


def test_two_clusters_and_two_proxies_lose_nothing(stage: Stage) -> None:
    old, new = stage.cluster(), stage.cluster(replicas=2)
    # A failover of asynchronous replicas loses writes by itself, whoever is in front.
    for node in (new[0], *new[3:]):
        node.do("CONFIG", "SET", "min-replicas-to-ack", 1)
    url, _ = stage.etcd()
    text = f'etcd = {{endpoints = ["{url}"], lease_seconds = 5}}\n' + "".join(
        f"backends.{name} = {{cluster = {addresses(nodes)}, failover_wait_ms = 50000}}\n"
        for name, nodes in (("old", old), ("new", new))
    )
    driver, survivor = stage.proxy(text + ROUTES), stage.proxy(text + ROUTES)
    data = fill(driver.client, "user:cold", 1000) | fill(driver.client, "other", 100)
    writers = [Writer(stage, name, [driver, survivor]) for name in "ab"]
    is_done = Event()
    with ThreadPoolExecutor() as threads:
        tasks = [threads.submit(writer.run, is_done) for writer in writers]

        def write_on() -> None:
            goal = writers[0].rounds + 30
            wait_until(lambda: writers[0].rounds >= goal or tasks[0].done())

        try:
            write_on()
            driver.move("--to", "new", "--prefix", "user:", "--rate", "300", "--no-wait")
            wait_until(lambda: int(driver.move_status()["moved"]) > 100)
            kill(new[0])
            kill(driver)
            assert survivor.move_status()["phase"] == "copying"
            write_on()
            wait_until(lambda: survivor.move_status()["phase"] == "done")
            write_on()
        finally:
            is_done.set()
        for task in tasks:
            task.result(PATIENCE_SECONDS)

    # The table in etcd wins over the routes in the file.
    for client in (survivor.client, stage.proxy_on(driver.file, driver.port).client):
        assert holds(client, data)
        for writer in writers:
            for key, value in zip(writer.counts, client("MGET", *writer.counts), strict=True):
                writer.check(key, int(value))
    assert size(old) == 100


def test_proxies_serve_without_etcd_all_but_the_keys_of_a_move(stage: Stage) -> None:
    old, new = stage.servers(1), stage.servers(1)
    url, etcd = stage.etcd()
    text = f'etcd = {{endpoints = ["{url}"], lease_seconds = 3}}\n'
    text += pool(old, "old") + pool(new, "new") + ROUTES
    driver, sleeper = stage.proxy(text), stage.proxy(text)
    freeze(etcd)
    wait_until(lambda: sleeper.client.info("proxy_fenced") == "1")
    assert sleeper.client("INCR", "user:n") == 1
    etcd.send_signal(signal.SIGCONT)
    wait_until(lambda: all(it.client.info("proxy_fenced") == "0" for it in (driver, sleeper)))

    # It is given up in the middle of a move.
    fill(driver.client, "user:cold", 100)
    driver.move("--to", "new", "--prefix", "user:", "--rate", "20", "--no-wait")
    wait_until(lambda: sleeper.move_status()["phase"] == "copying")
    freeze(sleeper.process)
    wait_until(lambda: driver.move_status()["phase"] == "done")
    freeze(etcd)
    sleeper.client.send(("INCR", "user:n"), ("INCR", "other"))
    sleeper.process.send_signal(signal.SIGCONT)
    refused = sleeper.client.read()
    assert isinstance(refused, Error)
    assert "lost touch with etcd" in refused
    assert sleeper.client.read() == 1
    etcd.send_signal(signal.SIGCONT)
    wait_until(lambda: sleeper.client("GET", "user:n") == "1")
    assert size(old) == 1

    # No move begins behind the back of a proxy that may be serving.
    kill(sleeper)
    wait_until(lambda: driver.client("PROXY", "MOVE", "UNDO") == "OK")
    wait_until(lambda: "--forget-absent" in driver.move_status()["error"])
    assert driver.move_status()["phase"] == "announced"
    driver.move("--forget-absent")
    wait_until(lambda: driver.move_status()["phase"] != "announced")


def test_etcd_with_a_login_and_with_tls(stage: Stage) -> None:
    ca, cert, key = stage.certificate()
    plain = f"http://127.0.0.1:{stage.port()}"
    secure = f"https://127.0.0.1:{stage.port()}"
    urls = f"--listen-client-urls {plain},{secure} --cert-file {cert} --key-file {key}"
    stage.etcd(*urls.split(), "--bcrypt-cost", "4", port=int(plain.rpartition(":")[2]))
    for path, body in [
        ("user/add", {"name": "root", "password": "secret"}),
        ("role/add", {"name": "root"}),
        ("user/grant", {"user": "root", "role": "root"}),
        ("enable", {}),
    ]:
        build_opener(ProxyHandler({})).open(f"{plain}/v3/auth/{path}", json.dumps(body).encode())
    endpoints = json.dumps([f"http://127.0.0.1:{stage.port()}", secure])
    text = (
        f'[etcd]\nendpoints = {endpoints}\nca_file = "{ca}"\nuser = "root"\npassword = "secret"\n'
    )
    text += pool(stage.servers(1), "old") + pool(stage.servers(1), "new") + ROUTES
    leaver, proxy = stage.proxy(text), stage.proxy(text)
    leaver.process.terminate()
    assert leaver.process.wait() == 0
    assert "done: " in proxy.move("--to", "new", "--timeout", "5")
