"""`larder doctor`, on larder, Redis and Valkey."""

import json
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Event
from typing import Any

import pytest

from rig import LARDER, Server, cluster, free_ports, larder, program, serving
from support import HOST, await_end, running, wait_until

SERVERS = ["larder", "redis", "valkey"]
CACHE = ["maxmemory 200mb", "maxmemory-policy allkeys-lru"]


def examine(address: str, *options: str) -> dict[str, Any]:
    watch = [] if "--watch" in options else ["--watch", "0"]
    done = larder("doctor", address, "--json", *watch, *options)
    report: dict[str, Any] = json.loads(done.text)
    assert done.status == bool(report["findings"])
    assert all(finding["advice"] for finding in report["findings"])
    return report


def details(report: dict[str, Any], check: str) -> str:
    return "\n".join(it["detail"] for it in report["findings"] if it["check"] == check)


def fill(server: Server, prefix: str, count: int) -> None:
    script = "for i = 1, ARGV[1] do redis.call('SET', KEYS[1] .. i, 'v') end"
    server.do("EVAL", script, 1, prefix, count)


@pytest.mark.parametrize("name", SERVERS)
def test_a_sound_cache_has_no_findings_and_is_left_as_it_was(name: str, tmp_path: Path) -> None:
    with serving(program(name), tmp_path, *CACHE, password="hush") as server:
        fill(server, "page:", 2000)
        server.do("RESTORE", "old", 0, server.client.dump("page:1") or b"", "IDLETIME", 1000)
        changes = server.field("rdb_changes_since_last_save")
        done = larder("doctor", f"redis://:hush@{server.address}", "--watch", 1)
        assert done.status == 0, done.text
        assert done.text.startswith(f"{server.address}  {name} ")
        assert done.text.endswith("No findings.\n")
        assert ("blocks a move to larder" in done.text) == (name != "larder")
        assert server.field("rdb_changes_since_last_save") == changes
        assert server.client.object("idletime", "old") >= 1000
        if name != "valkey":
            assert larder("cli", "-p", server.port, "-a", "hush", "HOTKEYS", "GET").text == "\n"


@pytest.mark.parametrize("name", SERVERS)
def test_finds_risky_keys_and_settings(name: str, tmp_path: Path) -> None:
    lines = ["maxmemory 200mb", "maxmemory-policy volatile-lru", "enable-debug-command yes"]
    with serving(program(name), tmp_path, *lines, "appendonly yes", "appendfsync no") as server:
        fill(server, "session:", 1500)
        server.do("SETRANGE", "blob\x1b[2J", 2_000_000, "x")
        server.do("SELECT", 2)
        server.do("RPUSH", "queue", *[b"x" * 100_000] * 120)
        server.do("CONFIG SET", "maxmemory", int(str(server.field("used_memory"))) * 11 // 10)
        report = examine(server.address)
        assert "session:* (1500 keys" in details(report, "no-ttl")
        assert r"Big strings: blob\x1b[2J (" in details(report, "big-keys")
        assert "Big collections: queue in database 2" in details(report, "big-keys")
        assert "evicts only keys with a TTL" in details(report, "eviction")
        assert "appendfsync no" in details(report, "persistence")
        assert "enable-debug-command yes" in details(report, "access")
        assert "over 80% of maxmemory" in details(report, "alerts")
        accepted = ",".join(finding["check"] for finding in report["findings"])
        assert examine(server.address, "--skip", accepted)["findings"] == []
        assert "the sample is 10 keys" in str(examine(server.address, "--sample", "10"))


@contextmanager
def disguised(server: Server, real: str, shown: str) -> Iterator[str]:
    """A relay that changes a word in the server's replies to another of the same length."""

    class Relay(BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((HOST, server.port)) as upstream:
                other = {self.request: upstream, upstream: self.request}
                while data := (source := select(list(other), [], [])[0][0]).recv(1 << 20):
                    other[source].sendall(data.replace(real.encode(), shown.encode()))

    with ThreadingTCPServer((HOST, 0), Relay) as relay, ThreadPoolExecutor() as pool:
        pool.submit(relay.serve_forever, 0.01)
        try:
            yield f"{HOST}:{relay.server_address[1]}"
        finally:
            relay.shutdown()


@pytest.mark.parametrize("name", ["larder", "redis"])
def test_finds_open_access(name: str, tmp_path: Path) -> None:
    def access(url: str) -> str:
        return details(examine(url, "--node-only"), "access")

    with (
        serving(program(name), tmp_path, *CACHE, "user ops on >hush ~* +@all") as server,
        disguised(server, HOST, "192.0.2.1") as exposed,
    ):
        assert access(exposed) == ""
        server.do("CONFIG SET", "protected-mode", "no")
        assert access(server.address) == ""
        assert "without a password" in access(exposed)
        assert "without a password" in access(f"redis://ops:hush@{exposed}")
        server.do("CONFIG SET", "requirepass", "other")
        assert access(f"redis://ops:hush@{exposed}") == ""


def test_finds_a_failed_save(tmp_path: Path) -> None:
    with serving(program("larder"), tmp_path, *CACHE) as server:
        (server.folder / "dump.rdb").mkdir()
        server.do("BGSAVE")
        wait_until(lambda: server.field("rdb_last_bgsave_status") == "err")
        assert "A save failed" in details(examine(server.address), "alerts")


@contextmanager
def reading(server: Server, key: str) -> Iterator[None]:
    is_done = Event()

    def read() -> None:
        while not is_done.is_set():
            pipeline = server.client.pipeline(transaction=False)
            for _ in range(200):
                pipeline.get(key)
            pipeline.execute()

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        try:
            yield
        finally:
            is_done.set()
        reader.result()


@pytest.mark.parametrize("name", ["larder", "redis"])
def test_finds_a_hot_key_and_respects_another_session(name: str, tmp_path: Path) -> None:
    with serving(program(name), tmp_path, *CACHE) as server, reading(server, "home"):
        assert "Hot keys: home (" in details(examine(server.address, "--watch", "1"), "hot-keys")
        larder("cli", "-p", server.port, "HOTKEYS", "START", "METRICS", 1, "NET")
        assert "Hot keys: home (" in details(examine(server.address, "--watch", "1"), "hot-keys")
        assert larder("cli", "-p", server.port, "HOTKEYS", "STOP").text == "OK\n"


def test_finds_a_hot_key_by_its_lfu_counter(tmp_path: Path) -> None:
    with serving(program("valkey"), tmp_path, "maxmemory-policy allkeys-lfu") as server:
        server.do("SET", "cold", 1)
        server.do("RESTORE", "home", 0, server.client.dump("cold") or b"", "FREQ", 200)
        hot = details(examine(server.address), "hot-keys")
        assert "home (LFU counter" in hot
        assert "cold" not in hot


def test_says_what_blocks_a_move(tmp_path: Path) -> None:
    with serving(program("redis"), tmp_path, *CACHE) as server:
        server.do("MODULE", "LIST")
        assert examine(server.address)["can_move_to_larder"] is True
        server.do("HSETNX", "seen", "a", 1)
        with disguised(server, "cmdstat_hsetnx", "cmdstat_bf.add") as with_module:
            assert "cannot load their keys: BF.ADD" in details(examine(with_module), "move")
        server.do("ARSET", "grid", 0, "x")
        report = examine(server.address)
        assert report["can_move_to_larder"] is False
        assert "lacks these commands: ARSET (calls: 1)" in details(report, "move")
        assert "array (as in grid)" in details(report, "move")


def test_says_what_it_was_not_allowed_to_check(tmp_path: Path) -> None:
    with serving(program("larder"), tmp_path, *CACHE, "user watcher on >hush +info") as server:
        server.do("SET", "a", 1)
        report = examine(f"redis://watcher:hush@{server.address}", "--watch", "1")
        gaps = {gap["what"] for gap in report["not_checked"]}
        assert gaps == {"persistence and access settings", "hot keys", "some keys"}


def test_fails_apart_from_findings_when_it_cannot_look(tmp_path: Path) -> None:
    with serving(program("larder"), tmp_path, password="hush") as server:
        done = larder("doctor", server.address)
        assert (done.status, done.text) == (2, "")
        assert "NOAUTH" in done.errors


@pytest.mark.parametrize("name", ["larder", "redis"])
def test_examines_a_whole_cluster(name: str, tmp_path: Path) -> None:
    with cluster(tmp_path, name) as (first, second, third):
        fill(third, "{a}:order:", 2000)
        report = examine(first.address)
        assert len(report["nodes"]) == 3
        assert "slot 15495 has 100% of its keys, with the hash tag {a}" in details(report, "skew")
        (alone,) = (it for it in report["findings"] if it["check"] == "replication")
        assert len(alone["nodes"]) == 3
        assert len(examine(first.address, "--node-only")["nodes"]) == 1

        weight = ["--weight", f"{first.address}=4"]
        assert larder("cluster", "rebalance", first.address, "--yes", *weight).status == 0
        assert "and the other primaries 2731 slots each" in details(examine(first.address), "skew")

        second.process.kill()
        await_end(second.process, second.port)
        assert f"cannot connect to {second.address}" in details(examine(first.address), "cluster")


def test_finds_the_servers_behind_a_proxy(tmp_path: Path) -> None:
    with cluster(tmp_path) as nodes, serving(program("larder"), tmp_path, *CACHE) as lone:
        port = free_ports()
        (tmp_path / "proxy.toml").write_text(f"""listen = "{HOST}:{port}"
            routes = [{{ prefix = "a:", backend = "lone" }}, {{ backend = "big" }}]
            backends.lone.servers = ["{lone.address}"]
            backends.big.cluster = ["{nodes[0].address}"]""")
        with running([LARDER, "proxy", tmp_path / "proxy.toml"]):
            wait_until(lambda: larder("cli", "-p", port, "GET", "a").status == 0)
            report = examine(f"{HOST}:{port}")
            assert [node["role"] for node in report["nodes"]] == ["proxy", *["primary"] * 4]
            lone.process.kill()
            wait_until(lambda: "reach 1 of" in details(examine(f"{HOST}:{port}"), "unreachable"))


def test_finds_the_nodes_from_a_replica_or_a_sentinel(tmp_path: Path) -> None:
    with ExitStack() as stack:

        def start(command: list[str], *lines: str, password: str = "data") -> Server:
            return stack.enter_context(serving(command, tmp_path, *lines, password=password))

        primary = start(program("redis"), *CACHE, 'save ""', "repl-diskless-sync-delay 0")
        following = [f"replicaof {HOST} {primary.port}", "masterauth data"]
        replica = start(program("larder"), *CACHE, *following)
        wait_until(lambda: replica.field("master_link_status") == "up")
        report = examine(f"redis://:data@{replica.address}")
        assert [node["role"] for node in report["nodes"]] == ["replica", "primary"]
        assert "empties its replicas" in details(report, "persistence")

        watch = [f"sentinel monitor cache {primary.address.replace(':', ' ')} 2"]
        watch.append("sentinel auth-pass cache data")
        sentinel = start([str(LARDER), "sentinel"], *watch, password="watch")
        report = examine(f"redis://:watch@{sentinel.address}", "--server-password", "data")
        assert [node["role"] for node in report["nodes"]] == ["sentinel", "primary", "replica"]
        assert "cache cannot be failed over: NOQUORUM" in details(report, "replication")

        replica.do("REPLICAOF", HOST, free_ports())
        report = examine(f"redis://:data@{replica.address}")
        assert "link to its primary is down" in details(report, "replication")
        assert "cannot connect" in details(report, "unreachable")
