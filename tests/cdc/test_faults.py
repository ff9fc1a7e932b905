"""No key stays stale, whatever stops."""

import random
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pymysql
import pytest
from redis import Redis, RedisError

from support import HOST, wait_until

from .databases import execute
from .pipeline import BY_ID, BY_ID_AND_SKU, Cache, DatabasePipeline
from .relay import forward, listen
from .test_caches import add_replica

ROWS = 40_000


def test_a_kill_inside_a_large_transaction_loses_nothing(
    cdc: DatabasePipeline, cache: Cache
) -> None:
    is_held = threading.Event()

    def hold_once_deleting(server: socket.socket, client: socket.socket) -> None:
        while replies := server.recv(65536):
            if not is_held.is_set() and cdc.cache.dbsize() < ROWS:
                is_held.set()
                while server.recv(65536):
                    pass
                return
            client.sendall(replies)

    port = listen(cdc.stack, lambda client: forward(client, cache.port, hold_once_deleting))
    cdc.cache_settings = f'url = "redis://{HOST}:{port}"'
    cdc.sql(f"INSERT INTO products SELECT n + 2, 'x', 0 FROM {cdc.database.series(ROWS)}")
    cdc.cache.mset({f"product:{number}": "x" for number in range(ROWS + 3)})
    instance = cdc.run(BY_ID)
    cdc.sql("UPDATE products SET category_id = 1")
    instance.wait_until(is_held.is_set)
    instance.kill()
    assert cdc.cache.dbsize() > 100, "it was not killed inside the transaction"
    cdc.start()
    cdc.settle()
    assert cdc.keys() == {"product:0"}


def test_a_schema_change_while_it_was_down_leaves_nothing_stale(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID_AND_SKU).kill()
    cdc.fill(["product:1", "product:2", "sku:a", "sku:b", "other"])
    cdc.sql("UPDATE products SET sku = 'c' WHERE id = 1", "ALTER TABLE products DROP sku")
    assert "lacks" in cdc.start().log
    cdc.settle()
    assert cdc.keys() == {"other"}
    assert (
        cdc.after("product:1 product:2 sku:a", "DELETE FROM products WHERE id = 1") == "product:2"
    )


def test_it_catches_up_after_the_database_and_the_cache_were_down(
    cdc: DatabasePipeline, cache: Cache
) -> None:
    instance = cdc.run(BY_ID)
    cdc.fill(["product:1", "product:2"])
    cdc.settle()
    cdc.cache.save()
    cache.kill()
    cdc.sql("UPDATE products SET sku = 'c' WHERE id = 1")
    cdc.database.kill()
    cache.start()
    instance.await_log(f":{cdc.database.port}: ")
    cdc.database.start()
    cdc.settle()
    assert cdc.keys() == {"product:2"}


def test_a_standby_takes_over(cdc: DatabasePipeline) -> None:
    first = cdc.run(BY_ID)
    second = cdc.launch().await_log("standing by")
    cdc.settle()
    assert (first.metric("active"), second.metric("active")) == (1, 0)
    cdc.fill(["product:1", "product:2"])
    first.process.send_signal(signal.SIGSTOP)
    cdc.sql("UPDATE products SET sku = 'c' WHERE id = 1")
    first.kill()
    cdc.instance = second
    cdc.settle()
    assert cdc.keys() == {"product:2"}


@pytest.mark.parametrize("kind", ["mariadb"])
def test_a_checkpoint_that_was_evicted_is_a_gap(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID).kill()
    cdc.cache.flushall()
    cdc.fill(["product:1", "other"])
    cdc.start().await_log("the cache holds no checkpoint")
    cdc.settle()
    assert cdc.keys() == {"other"}


@pytest.mark.parametrize("kind", ["mariadb"])
def test_a_first_start_invalidates_every_rule_if_asked_to(cdc: DatabasePipeline) -> None:
    cdc.cache_settings += "\ninvalidate_at_first_start = true"
    cdc.fill(["product:1", "other"])
    instance = cdc.run(BY_ID)
    cdc.settle()
    assert cdc.keys() == {"other"}
    assert instance.metric("scans_total") > 0


@pytest.mark.parametrize("cache_kind", ["larder"])
def test_readers_with_leases_end_up_agreeing_with_the_database(
    cdc: DatabasePipeline, cache: Cache, tmp_path: Path
) -> None:
    current, products, is_over = [cache], f"{cdc.name}.products", threading.Event()
    port = listen(cdc.stack, lambda client: forward(client, current[0].port))
    cdc.cache_settings = f'url = "redis://{HOST}:{port}"'
    cdc.sql(f"INSERT INTO products SELECT n + 2, 'x', n % 5 FROM {cdc.database.series(198)}")
    cdc.run(BY_ID + '\ntags = ["category:${category_id}"]')
    queries = {
        f"product:{n}": f"SELECT id, sku, category_id FROM {products} WHERE id = {n}"
        for n in range(1, 201)
    }
    for category in range(5):
        queries[f"list:{category}"] = (
            f"SELECT id, sku FROM {products} WHERE category_id = {category} ORDER BY id"
        )

    def read(database: object, client: Redis, dice: random.Random) -> None:
        key = dice.choice(list(queries))
        status, _, token, _ = client.execute_command("LEASE.GET", key, "PX", 300)
        if status == "fill":
            rows = repr(execute(database, queries[key]))
            # A slow reader is the one that races with a write.
            is_over.wait(dice.random() / 200)
            tags = ["TAGS", 1, key.replace("list", "category")] if key.startswith("list") else []
            client.execute_command("LEASE.SET", key, token, "VALUE", rows, "PX", 3_600_000, *tags)

    def write(database: object, _: Redis, dice: random.Random) -> None:
        change = dice.choice([f"sku = '{dice.random()}'", f"category_id = {dice.randrange(5)}"])
        execute(database, f"UPDATE {products} SET {change} WHERE id = {dice.randint(1, 200)}")
        is_over.wait(0.02)

    def repeat(step: Callable[[object, Redis, random.Random], None], seed: int) -> None:
        dice = random.Random(seed)
        while not is_over.wait(0.01):
            with (
                suppress(RedisError, psycopg.Error, pymysql.Error),
                closing(cdc.database.connect()) as database,
                Redis(HOST, port, decode_responses=True, protocol=2) as client,
            ):
                while not is_over.is_set():
                    step(database, client, dice)

    def kill_cdc() -> None:
        cdc.instance.kill()
        is_over.wait(0.2)
        cdc.start()

    def crash_database() -> None:
        cdc.database.kill()
        cdc.database.start()

    def fail_cache_over() -> None:
        old, new = current[0], add_replica(current[0], tmp_path, "larder")
        new.process.send_signal(signal.SIGSTOP)
        old.client.client_kill_filter(_type="replica")
        is_over.wait(0.3)
        old.kill()
        new.process.send_signal(signal.SIGCONT)
        # Otherwise the promotion would drop the stale entries that larder cdc is to find.
        new.client.config_set("lease-drop-on-failover", "no")
        new.client.replicaof("no", "one")
        current[0], cdc.cache = new, new.client

    def change_schema() -> None:
        cdc.sql(f"ALTER TABLE {products} ADD extra int")

    workers = [
        threading.Thread(target=repeat, args=(step, seed))
        for seed, step in enumerate([read, read, write])
    ]
    for worker in workers:
        worker.start()
    try:
        faults = [kill_cdc, kill_cdc, crash_database, fail_cache_over, change_schema]
        random.Random(cdc.database.kind).shuffle(faults)
        for fault in faults:
            wait_until(lambda: cdc.cache.dbsize() > 100)
            fault()
        cdc.settle()
        wait_until(lambda: cdc.cache.dbsize() > 100)
    finally:
        is_over.set()
        for worker in workers:
            worker.join()

    def stale() -> list[str]:
        cached = {key: cdc.cache.get(key) for key in queries}
        return [
            key for key, value in cached.items() if value and value != repr(cdc.sql(queries[key]))
        ]

    cdc.settle()
    wait_until(lambda: not stale())
    assert cdc.instance.metric("changes_total") > 0
