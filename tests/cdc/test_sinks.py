"""Each sink, through its failures, and backfills."""

import json
import shutil
import socket
import struct
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from support import HOST

from .kafka import (
    DROPPED_CONNECTION,
    MESSAGE_TOO_LARGE,
    NOT_ENOUGH_REPLICAS,
    NOT_LEADER,
    PRODUCE,
    UNKNOWN_PRODUCER,
    Kafka,
    read_frame,
    write_frame,
)
from .pipeline import BY_ID, DatabasePipeline
from .receivers import ClickHouse, Elasticsearch, Receiver

on_one_database = pytest.mark.parametrize("kind", ["postgres"])
PRODUCTS = 'tables = ["{db}.products"]'
FILE = f'url = "file://out.jsonl"\n{PRODUCTS}'


def lines(path: Path) -> list[Any]:
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text[: text.rfind("\n") + 1].splitlines()]


def replay(events: list[Any]) -> dict[int, str]:
    rows = {}
    for event in events:
        if event["after"]:
            rows[event["after"]["id"]] = event["after"]["sku"]
        else:
            rows.pop(event["before"]["id"], None)
    return rows


def table(cdc: DatabasePipeline) -> dict[int, str]:
    return dict(cdc.sql("SELECT id, sku FROM {db}.products"))


def test_kafka_gets_debezium_envelopes_by_key(cdc: DatabasePipeline, stack: ExitStack) -> None:
    kafka = Kafka(stack)
    cdc.sinks = [f'url = "{kafka.url}"\n{PRODUCTS}\ntombstones = true']
    cdc.run()
    kafka.fail(PRODUCE, NOT_LEADER, DROPPED_CONNECTION, NOT_ENOUGH_REPLICAS)
    cdc.sql("UPDATE products SET sku = 'c' WHERE id = 1", "UPDATE products SET id = 3 WHERE id = 2")
    messages = kafka.read(lambda messages: len(messages) >= 4)

    by_key: dict[str, list[Any]] = {}
    for message in messages:
        by_key.setdefault(message.key().decode(), []).append(
            message.value() and json.loads(message.value())
        )
    [update], [delete, tombstone], [create] = (
        by_key[f"{cdc.name}.products.{key}"] for key in (1, 2, 3)
    )
    assert (update["op"], delete["op"], tombstone, create["op"]) == ("u", "d", None, "c")
    assert (
        update["before"]
        == {"id": 1, "sku": "a", "category_id": 10}
        == update["after"] | {"sku": "a"}
    )
    assert update["source"].get("schema", update["source"]["db"]) == cdc.name
    assert update["source"]["table"] == "products"


@on_one_database
def test_kafka_gets_each_row_in_the_partition_that_java_picks(
    cdc: DatabasePipeline, stack: ExitStack
) -> None:
    kafka = Kafka(stack, brokers=1)
    cdc.sinks = [f'url = "{kafka.url}"\n{PRODUCTS}']
    cdc.run()
    kafka.fail(PRODUCE, UNKNOWN_PRODUCER, NOT_LEADER)
    cdc.sql("INSERT INTO products SELECT n FROM generate_series(3, 1002) AS n")
    messages = kafka.read(lambda messages: len(messages) >= 1000)
    assert len({message.key() for message in messages}) == len(messages) == 1000

    java = kafka.producer(partitioner="murmur2")
    for message in messages:
        java.produce("changes", b"", message.key())
    java.flush(30)
    placed = {(own.key(), own.partition()) for own in kafka.read(lambda both: len(both) >= 2000)}
    assert len(placed) == 1000


@on_one_database
def test_a_batch_over_the_limit_of_its_topic_is_split(
    cdc: DatabasePipeline, stack: ExitStack
) -> None:
    kafka = Kafka(stack, brokers=1)

    def refuse_large(client: socket.socket, broker: socket.socket) -> None:
        while True:
            request = read_frame(client)
            if int.from_bytes(request[:2]) == PRODUCE and len(request) > 10_000:
                kafka.fail(PRODUCE, MESSAGE_TOO_LARGE)
            write_frame(broker, request)
            write_frame(client, read_frame(broker))

    url = f"kafka://{HOST}:{kafka.intercept(refuse_large)}/changes"
    cdc.sinks = [f'url = "{url}"\n{PRODUCTS}\nbackfill = true']
    cdc.sql("INSERT INTO products SELECT n FROM generate_series(3, 300) AS n")
    cdc.run()
    messages = kafka.read(lambda messages: len(messages) >= 300)
    assert len({message.key() for message in messages}) == len(messages) == 300


@on_one_database
def test_a_batch_whose_acknowledgement_was_lost_is_resent_under_its_number(
    cdc: DatabasePipeline, stack: ExitStack
) -> None:
    kafka, sent = Kafka(stack, brokers=1), list[tuple[int, int, int]]()

    def lose_the_first(client: socket.socket, broker: socket.socket) -> None:
        while True:
            write_frame(broker, request := read_frame(client))
            response = read_frame(broker)
            if int.from_bytes(request[:2]) == PRODUCE:
                batch = request.index(b"changes") + len("changes") + 12
                sent.append(struct.unpack_from(">qhi", request, batch + 43))
                if len(sent) == 1:
                    return
            write_frame(client, response)

    cdc.sinks = [f'url = "kafka://{HOST}:{kafka.intercept(lose_the_first)}/changes"\n{PRODUCTS}']
    instance = cdc.run()
    for count in (1, 2):
        cdc.sql(f"UPDATE products SET category_id = {count} WHERE id = 1")
        instance.wait_until(lambda: len(sent) > count)  # noqa: B023
    producer, epoch, _ = sent[0]
    assert producer >= 0
    assert sent == [(producer, epoch, sequence) for sequence in (0, 0, 1)]


@on_one_database
def test_a_stream_gets_each_change(cdc: DatabasePipeline) -> None:
    cdc.sinks = [f'{cdc.cache_settings}\n{PRODUCTS}\nstream = "feed"\nmax_length = 100']
    instance = cdc.run()
    cdc.sql("DELETE FROM products WHERE id = 2", "TRUNCATE products")
    instance.wait_until(lambda: cdc.cache.xlen("feed") == 2)
    entries = [
        (fields["key"], json.loads(fields["value"])["op"]) for _, fields in cdc.cache.xrange("feed")
    ]
    assert entries == [(f"{cdc.name}.products.2", "d"), (f"{cdc.name}.products", "t")]


@on_one_database
def test_elasticsearch_keeps_order_through_partial_failures(
    cdc: DatabasePipeline, stack: ExitStack
) -> None:
    server = Elasticsearch(stack)
    cdc.sql(
        "ALTER TABLE products REPLICA IDENTITY DEFAULT, ADD body text",
        "ALTER TABLE products ALTER body SET STORAGE EXTERNAL",
    )
    cdc.sinks = [f'url = "elasticsearch://elastic:pw@{server.address}/shop"\n{PRODUCTS}']
    instance = cdc.run()
    server.failures = [(503, "")]
    server.item_failures = [429]
    cdc.sql(
        "UPDATE products SET sku = 'first', body = repeat('x', 9000) WHERE id = 1;"
        " UPDATE products SET sku = 'second' WHERE id = 1; DELETE FROM products WHERE id = 2;"
        " INSERT INTO products VALUES (3, 'unmappable'), (4, 'last')"
    )
    instance.wait_until(lambda: instance.metric("changes_total", "elasticsearch") == 5)
    assert {key: own["sku"] for key, own in server.documents.items()} == {
        ("shop", "1"): "second",
        ("shop", "4"): "last",
    }
    assert server.documents["shop", "1"]["body"] == "x" * 9000
    assert server.headers["authorization"] == "Basic ZWxhc3RpYzpwdw=="
    [rejected] = lines(cdc.file.with_suffix(".state") / f"{cdc.name}.elasticsearch.rejected.jsonl")
    assert rejected["after"]["id"] == 3
    cdc.sql("TRUNCATE products")
    instance.wait_until(lambda: not server.documents)


@on_one_database
def test_clickhouse_gets_versioned_rows(cdc: DatabasePipeline, stack: ExitStack) -> None:
    server = ClickHouse(stack)
    cdc.sinks = [f'url = "clickhouse://{server.address}/store"\n{PRODUCTS}\nbackfill = true']
    server.failures = [
        (500, "Code: 252. DB::Exception: Too many parts"),
        (200, "Code: 241. DB::Exception: Memory limit"),
    ]
    instance = cdc.run()
    assert server.final() == {1: "a", 2: "b"}
    cdc.sql("UPDATE products SET sku = 'c'; DELETE FROM products WHERE id = 2")
    instance.wait_until(lambda: server.final() == {1: "c"})
    cdc.sql("TRUNCATE products; INSERT INTO products VALUES (5, 'e')")
    instance.wait_until(lambda: server.final() == {5: "e"})


@on_one_database
def test_a_stuck_webhook_delays_neither_the_cache_nor_another_sink(
    cdc: DatabasePipeline, stack: ExitStack, certificates: Path
) -> None:
    server = Receiver(stack, certificates)
    secure = f'tls.ca_file = "{certificates}/ca.pem"\nheaders.x-token = "${{TOKEN}}"'
    cdc.sinks = [
        f'url = "https://{server.address}/hook?a=1"\n{PRODUCTS}\n{secure}',
        f'url = "file://hourly"\n{PRODUCTS}',
    ]
    instance = cdc.configure(BY_ID).start(TOKEN="secret")
    server.is_open.clear()
    server.failures = [(302, ""), (400, "")]
    assert cdc.after("product:1", "UPDATE products SET sku = 'c'") == ""
    hourly = cdc.file.with_name("hourly")
    instance.wait_until(lambda: any(lines(file) for file in hourly.glob("*.jsonl")))
    assert not server.events
    server.is_open.set()
    instance.wait_until(lambda: replay(server.events) == table(cdc))
    assert (server.path, server.headers["x-token"]) == ("/hook?a=1", "secret")


def test_a_backfill_under_writes_ends_equal_to_the_table(
    cdc: DatabasePipeline, stack: ExitStack
) -> None:
    server = Receiver(stack)
    cdc.sql(f"INSERT INTO products SELECT n + 2, 'x', 0 FROM {cdc.database.series(9000)}")
    cdc.sinks = [f'url = "http://{server.address}"\n{PRODUCTS}\nbackfill = true']
    server.is_open.clear()
    instance = cdc.configure().launch().await_log("backfilling about")
    cdc.sql(
        "UPDATE products SET sku = 'y' WHERE id IN (1, 9002)",
        "DELETE FROM products WHERE id = 9001",
    )
    server.is_open.set()
    instance.await_log("backfilled 9002 rows")
    instance.wait_until(lambda: len(server.events) >= 9005)
    assert replay(server.events) == table(cdc)
    assert {event["after"]["sku"] for event in server.events if event["op"] == "r"} == {
        "a",
        "b",
        "x",
    }


def test_a_sink_resumes_across_a_schema_change_and_a_torn_line(cdc: DatabasePipeline) -> None:
    out = cdc.file.with_name("out.jsonl")
    cdc.sinks = [FILE]
    instance = cdc.run()
    cdc.sql("UPDATE products SET sku = 'c' WHERE id = 1")
    instance.wait_until(lambda: instance.metric("changes_total", "file"))
    instance.stop()
    with out.open("a") as file:
        file.write('{"before":')
    cdc.sql(
        "UPDATE products SET sku = 'd' WHERE id = 1",
        "ALTER TABLE products DROP category_id",
        "DELETE FROM products WHERE id = 2",
    )
    instance = cdc.start()
    instance.wait_until(lambda: out.read_text().count("\n") == 3)
    assert [event["after"] for event in lines(out)] == [
        {"id": 1, "sku": "c", "category_id": 10},
        {"id": 1, "sku": "d", "category_id": 10},
        None,
    ]
    instance.stop()
    cdc.start("--backfill", "file")
    assert [(event["op"], event["after"]) for event in lines(out)[3:]] == [
        ("r", {"id": 1, "sku": "d"})
    ]


@pytest.mark.parametrize("kind", ["mariadb"])
def test_a_standby_without_the_state_folder_finds_the_position_in_the_cache(
    cdc: DatabasePipeline,
) -> None:
    cdc.sinks = [FILE]
    instance = cdc.run()
    instance.wait_until(lambda: cdc.cache.exists(f"larder:cdc:{cdc.name}:sink:file"))
    instance.kill()
    shutil.rmtree(cdc.file.with_suffix(".state"))
    cdc.sql("UPDATE products SET sku = 'c'")
    cdc.start().wait_until(lambda: replay(lines(cdc.file.with_name("out.jsonl"))) == table(cdc))


@pytest.mark.parametrize("kind", ["mysql", "mariadb"])
def test_a_backfill_ignores_the_defaults_that_would_cut_or_pad_its_rows(
    cdc: DatabasePipeline, tmp_path: Path
) -> None:
    cdc.sql("ALTER TABLE products MODIFY sku char(9)", "INSERT INTO products (id) VALUES (3)")
    cdc.sql("SET GLOBAL sql_select_limit = 2, GLOBAL sql_mode = 'PAD_CHAR_TO_FULL_LENGTH'")
    cdc.stack.callback(cdc.sql, "SET GLOBAL sql_select_limit = DEFAULT, GLOBAL sql_mode = DEFAULT")
    cdc.sinks = [f"{FILE}\nbackfill = true"]
    cdc.run()
    assert replay(lines(tmp_path / "out.jsonl")) == table(cdc)


@on_one_database
def test_a_backfill_leaves_out_the_rows_of_a_table_that_inherits(
    cdc: DatabasePipeline, tmp_path: Path
) -> None:
    cdc.sql("CREATE TABLE used () INHERITS (products)", "INSERT INTO used VALUES (3, 'c')")
    cdc.sinks = [f"{FILE}\nbackfill = true"]
    assert f"follow {cdc.name}.used too" in cdc.run().log
    assert replay(lines(tmp_path / "out.jsonl")) == {1: "a", 2: "b"}


@on_one_database
def test_a_domain_is_read_as_the_type_beneath_it(cdc: DatabasePipeline, tmp_path: Path) -> None:
    cdc.sql(
        "CREATE DOMAIN whole AS int; CREATE DOMAIN amount AS whole; CREATE DOMAIN flag AS bool",
        "ALTER TABLE products ADD stock amount DEFAULT 7, ADD is_new flag DEFAULT true",
    )
    cdc.sinks = [f"{FILE}\nbackfill = true"]
    instance = cdc.run()
    cdc.sql("INSERT INTO products VALUES (3)")
    instance.wait_until(lambda: len(lines(tmp_path / "out.jsonl")) == 3)
    rows = [event["after"] for event in lines(tmp_path / "out.jsonl")]
    assert [(row["stock"], row["is_new"]) for row in rows] == [(7, True)] * 3
