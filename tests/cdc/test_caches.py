"""Each way to reach a cache, and what its failover loses."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from redis import RedisCluster

from support import HOST, is_listening, reserve_port, running, wait_until

from .pipeline import BY_ID, PROGRAM, Cache, DatabasePipeline
from .relay import forward, listen

KEYS = [f"product:{number}" for number in range(1, 301)]


@pytest.fixture
def kind() -> str:
    return "postgres"


def add_replica(primary: Cache, folder: Path, cache_kind: str) -> Cache:
    primary.client.config_set("repl-diskless-sync-delay", 0)
    replica = Cache(primary.stack, folder, cache_kind, "--replicaof", HOST, str(primary.port))
    wait_until(lambda: replica.client.info()["master_link_status"] == "up")
    return replica


def lose_an_invalidation(cdc: DatabasePipeline, replica: Cache) -> None:
    """Leaves the replica on its own with product:1, which the primary has deleted."""
    cdc.settle()
    cdc.fill(["product:1", "product:2"])
    wait_until(lambda: replica.client.exists("product:2"))
    replica.client.replicaof("no", "one")
    cdc.after("", "UPDATE products SET sku = 'c' WHERE id = 1")
    assert replica.client.exists("product:1") and not cdc.cache.exists("product:1")


@pytest.mark.parametrize(
    ("kind", "cache_kind"), [("mysql", "larder"), ("mariadb", "valkey"), ("postgres", "redis")]
)
def test_a_promoted_replica_gets_the_invalidations_that_it_missed(
    cdc: DatabasePipeline, cache: Cache, tmp_path: Path, cache_kind: str
) -> None:
    replica = add_replica(cache, tmp_path, cache_kind)
    current = [cache]
    port = listen(cdc.stack, lambda client: forward(client, current[0].port))
    cdc.cache_settings = f'url = "redis://{HOST}:{port}"'
    cdc.run(BY_ID)
    lose_an_invalidation(cdc, replica)
    cdc.await_checkpoint()
    current[0] = replica
    cache.kill()
    cdc.cache = replica.client
    cdc.settle()
    assert {"product:1", "product:2"} & cdc.keys() == {"product:2"}


def test_sentinel_is_followed_though_the_old_primary_lives(
    cdc: DatabasePipeline, cache: Cache, tmp_path: Path
) -> None:
    replica = add_replica(cache, tmp_path, "redis")
    port, file = reserve_port(cdc.stack), tmp_path / "sentinel.conf"
    file.write_text(
        f"bind {HOST}\nport {port}\ndir {tmp_path}\nsentinel monitor shop {HOST} {cache.port} 1\n"
        "requirepass watcher\n"
    )
    cdc.stack.enter_context(running([os.environ["LARDER_REDIS_SERVER"], file, "--sentinel"]))
    wait_until(lambda: is_listening(port))
    dead = reserve_port(cdc.stack)
    cdc.cache_settings = (
        f'url = "redis://{HOST}:{dead}"\nseeds = ["{HOST}:{port}"]\nsentinel = "shop"\n'
        'sentinel_password_env = "SENTINELS"'
    )
    cdc.configure(BY_ID).start(SENTINELS="watcher")
    lose_an_invalidation(cdc, replica)
    with type(cache.client)(HOST, port, password="watcher") as sentinel:
        sentinel.sentinel_remove("shop")
        sentinel.sentinel_monitor("shop", HOST, replica.port, 1)
    cdc.cache = replica.client
    cdc.settle()
    assert {"product:1", "product:2"} & cdc.keys() == {"product:2"}


def start_cluster(stack: ExitStack, folder: Path, cache_kind: str, count: int) -> list[Cache]:
    def node() -> Cache:
        options = ["--cluster-enabled", "yes", "--cluster-port", str(reserve_port(stack))]
        return Cache(stack, folder, cache_kind, *options, "--repl-diskless-sync-delay", "0")

    return [node() for _ in range(count)]


def administer(*args: str) -> None:
    subprocess.run([PROGRAM, "cluster", *args, "--yes"], check=True, timeout=60)


@pytest.mark.parametrize("cache_kind", ["larder", "redis"])
def test_a_cluster_through_a_new_shard_and_a_failover(
    cdc: DatabasePipeline, tmp_path: Path, cache_kind: str
) -> None:
    nodes = start_cluster(cdc.stack, tmp_path, cache_kind, 5)
    first, _, _, added, replica = addresses = [f"{HOST}:{node.port}" for node in nodes]
    administer("create", *addresses[:3])
    cdc.cache = cdc.stack.enter_context(RedisCluster(HOST, nodes[0].port, decode_responses=True))
    cdc.cache_settings = f'url = "redis://{first}"'
    cdc.sql("INSERT INTO products SELECT n FROM generate_series(3, 300) AS n")
    instance = cdc.run(BY_ID)
    assert all(node.client.keys("larder:cdc:*") for node in nodes[:3])
    cdc.fill(KEYS)

    administer("add-node", first, added)
    administer("rebalance", first)
    cdc.after("", "UPDATE products SET sku = 'c' WHERE id > 100")
    assert cdc.keys() == set(KEYS[:100])
    # Had a shard none at the failover, every key would be invalidated.
    wait_until(lambda: all(node.client.keys("larder:cdc:*") for node in nodes[:4]))

    administer(
        "add-node", first, replica, "--replica-of", nodes[0].client.execute_command("CLUSTER MYID")
    )
    wait_until(lambda: nodes[4].client.info().get("master_link_status") == "up")
    nodes[4].client.execute_command("CLUSTER FAILOVER")
    instance.await_log("is no longer a primary")
    cdc.after("", "UPDATE products SET sku = 'd' WHERE id > 50")
    assert cdc.keys() == set(KEYS[:50])
    cdc.after("", "TRUNCATE products")
    assert cdc.keys() == set(), "the node that it was told of is now a replica"
    cdc.fill(KEYS)
    nodes[0].kill()
    instance.await_log(": reading ", 2)
    cdc.cache = cdc.stack.enter_context(RedisCluster(HOST, nodes[4].port, decode_responses=True))
    cdc.after("", "TRUNCATE products")
    assert cdc.keys() == set(), "the only node that it was told of is gone"


def start_proxy(stack: ExitStack, folder: Path, servers: list[Cache], proxy: str) -> int:
    port, file = reserve_port(stack), folder / "nutcracker.yml"
    listed = "".join(f"\n    - {HOST}:{server.port}:1" for server in servers)
    file.write_text(
        f"cache:\n  listen: {HOST}:{port}\n  redis: true\n  hash: murmur\n  servers:{listed}\n"
    )
    if proxy == "twemproxy":
        options = f"-a {HOST} -s {reserve_port(stack)} -o {folder}/nutcracker.log -c {file}"
        stack.enter_context(running(["nutcracker", *options.split()]))
    else:
        stack.enter_context(running([PROGRAM, "proxy", file]))
    wait_until(lambda: is_listening(port))
    return port


@pytest.mark.parametrize("proxy", ["larder", "twemproxy"])
def test_a_proxy_hides_neither_a_shard_nor_its_going_back_in_time(
    cdc: DatabasePipeline, cache: Cache, tmp_path: Path, proxy: str
) -> None:
    servers = [cache, Cache(cdc.stack, tmp_path, "redis")]
    port = start_proxy(cdc.stack, tmp_path, servers, proxy)
    # twemproxy hangs up on HELLO and on CLIENT SETINFO.
    cdc.cache = cdc.stack.enter_context(
        type(cache.client)(HOST, port, decode_responses=True, protocol=2, driver_info=None)
    )
    listed = ", ".join(f'"{server.url}"' for server in servers)
    cdc.cache_settings = f'url = "redis://{HOST}:{port}"\nproxy = true\nservers = [{listed}]'
    cdc.sql("INSERT INTO products SELECT n FROM generate_series(3, 300) AS n")
    instance = cdc.run(BY_ID)
    cdc.fill(KEYS)

    earlier = {key: cache.client.get(key) for key in cache.client.scan_iter()}
    cdc.after("", "UPDATE products SET sku = 'c' WHERE id > 100")
    cache.client.mset(earlier)
    instance.await_log("going back to it")
    cdc.settle()
    assert [key for key in KEYS if cdc.cache.exists(key)] == KEYS[:100]
    cdc.after("", "TRUNCATE products")
    assert not any(server.client.keys("product:*") for server in servers)


def test_tls_a_user_and_a_database_number(
    cdc: DatabasePipeline, tmp_path: Path, certificates: Path
) -> None:
    port = reserve_port(cdc.stack)
    files = {"cert-file": "own.pem", "key-file": "own.key", "ca-cert-file": "ca.pem"}
    options = [
        word for name, file in files.items() for word in (f"--tls-{name}", str(certificates / file))
    ]
    server = Cache(
        cdc.stack, tmp_path, "larder", "--tls-port", str(port), "--tls-auth-clients", "no", *options
    )
    rules = "+info +select +get +getset +set +del +scan +cluster|slots +asking +tag.list +tag.inval"
    rules += " +lease.drop"
    server.client.execute_command(f"ACL SETUSER cdc on >pw ~* {rules}")
    cdc.cache = cdc.stack.enter_context(
        type(server.client)(HOST, server.port, db=3, decode_responses=True)
    )
    cdc.cache_settings = f'url = "rediss://cdc:pw@{HOST}:{port}/3"'
    assert "UnknownIssuer" in cdc.configure(BY_ID).refusal("check")
    cdc.cache_settings += f'\ntls.ca_file = "{certificates}/ca.pem"'
    cdc.run(BY_ID)
    assert cdc.after("product:1 product:9", "DELETE FROM products") == "product:9"
    assert cdc.after("product:9", "TRUNCATE products") == ""
