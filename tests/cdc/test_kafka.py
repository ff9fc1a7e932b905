"""Kafka as the source, in Debezium's, Canal's and Maxwell's formats."""

import base64
import ctypes
import json
import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from confluent_kafka import TopicPartition

from .kafka import DROPPED_CONNECTION, FETCH, NOT_LEADER, Kafka, encode, read_frame, write_frame
from .pipeline import AS_JSON, BY_ID, BY_ID_AND_SKU, Cache, Pipeline
from .test_types import KEY_TEXTS, key_rule

KEYS = "product:1 product:2 product:3 sku:a sku:b sku:c other"
Row = dict[str, Any]


class TopicPipeline(Pipeline):
    def __init__(self, stack: ExitStack, folder: Path, cache: Cache, style: str) -> None:
        super().__init__(stack, folder, cache)
        self.kafka = Kafka(stack)
        self.producer = self.kafka.producer()
        self.style = style
        self.source_settings = f'url = "{self.kafka.url}"\nformat = "{style}"'
        self.cache_settings += '\nsecond_delete = "0s"'

    def send(self, value: object, key: object = None, partition: int = 0) -> None:
        self.producer.produce("changes", encode(value), encode(key), partition)
        assert self.producer.flush(30) == 0

    def debezium(
        self, op: str, before: Row | None, after: Row | None, table: str = "products"
    ) -> Row:
        return {
            "op": op,
            "before": before,
            "after": after,
            "source": {"db": self.name, "table": table},
        }

    def flat(self, kind: str, table: str = "products", **fields: object) -> Row:
        return {"database": self.name, "table": table, "type": kind, **fields}

    def insert(self, table: str, row: Row) -> Row:
        return {
            "debezium": self.debezium("c", None, row, table),
            "canal": self.flat(
                "INSERT", table, data=[{name: str(own) for name, own in row.items()}]
            ),
            "maxwell": self.flat("insert", table, data=row),
        }[self.style]

    def commit_marker(self, number: int) -> None:
        self.send(self.insert("markers", {"id": number}))

    def after(self, value: object, key: object = None) -> str:
        return self.survivors(KEYS, lambda: self.send(value, key))


Maker = Callable[[str], TopicPipeline]


@pytest.fixture
def make(stack: ExitStack, tmp_path: Path, cache: Cache) -> Maker:
    return lambda style: TopicPipeline(stack, tmp_path, cache, style)


def test_debezium_rows_keys_and_tombstones(make: Maker) -> None:
    cdc = make("debezium")
    cdc.run(BY_ID_AND_SKU)
    old, new, key = {"id": 1, "sku": "a"}, {"id": 1, "sku": "c"}, {"id": 1}
    assert cdc.after(cdc.debezium("u", old, new)) == "product:2 product:3 sku:b other"
    assert cdc.after(cdc.debezium("d", old, None), key) == "product:2 product:3 sku:b sku:c other"
    assert cdc.after(None, key) == KEYS, "its delete has said all there is"
    assert cdc.after(None, {"id": 2}) == "product:1 product:3 other"
    wrapped_key = {"schema": {"type": "struct", "fields": []}, "payload": {"id": 3}}
    assert cdc.after(cdc.debezium("d", None, None), wrapped_key) == "product:1 product:2 other"
    assert cdc.after(cdc.debezium("u", None, new), key) == "product:2 product:3 other"
    assert cdc.after(cdc.debezium("c", None, new, "orders")) == KEYS
    assert cdc.after(cdc.debezium("t", None, None)) == "other"
    assert cdc.after({"databaseName": cdc.name, "ddl": "ALTER TABLE products ADD x int"}) == "other"

    only_the_key = cdc.debezium("d", {"id": 1, "sku": ""}, None)
    only_the_key["source"] = {"db": "postgres", "schema": cdc.name, "table": "products"}
    assert cdc.after(only_the_key, key) == "product:2 product:3 other"


def test_an_unavailable_value_turns_a_set_into_a_delete(make: Maker) -> None:
    cdc = make("debezium")
    cdc.run(AS_JSON)
    cdc.after(cdc.debezium("u", None, {"id": 1, "body": None}), {"id": 1})
    assert json.loads(cdc.cache.get("product:1")) == {"id": 1, "body": None}
    toasted = cdc.debezium("u", None, {"id": 1, "body": "__debezium_unavailable_value"})
    assert "product:1" not in cdc.after(toasted, {"id": 1})


def test_canal_overlays_each_row_with_its_old_columns(make: Maker) -> None:
    cdc = make("canal")
    cdc.run(BY_ID_AND_SKU)
    rows = [{"id": "1", "sku": "c", "n": "0"}, {"id": "2", "sku": None, "n": "0"}]
    assert (
        cdc.after(cdc.flat("UPDATE", data=rows, old=[{"sku": "a"}, {"n": None}]))
        == "product:3 sku:b other"
    )
    assert (
        cdc.after(cdc.flat("UPDATE", data=rows[1:], old=[{"id": "3"}]))
        == "product:1 sku:a sku:b sku:c other"
    )
    swap = "RENAME TABLE products TO old, fresh TO products"
    assert cdc.after(cdc.flat("RENAME", "old", data=None, isDdl=True, sql=swap)) == "other"
    assert cdc.after(cdc.flat("QUERY", "", data=None, sql="UPDATE products SET n = 1")) == "other"


def test_maxwell_rows_and_ddl(make: Maker) -> None:
    cdc = make("maxwell")
    cdc.run(BY_ID_AND_SKU)
    row = {"id": 1, "sku": "c"}
    assert (
        cdc.after(cdc.flat("update", data=row, old={"sku": "a"}))
        == "product:2 product:3 sku:b other"
    )
    assert cdc.after(cdc.flat("bootstrap-start", data={})) == KEYS
    key = {"database": cdc.name, "table": "products", "pk.id": 2}
    assert cdc.after(None, key) == "product:1 product:3 other"
    assert cdc.after(cdc.flat("table-alter", sql="ALTER TABLE products ADD x int")) == "other"


def in_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


# For each column: Debezium's type and value, Canal's, and Maxwell's value.
ENCODINGS: dict[str, tuple[str, Any, str, str, Any]] = {
    "small": ("int16", -32768, "smallint(6)", "-32768", -32768),
    "big": ("int64", -9007199254740993, "bigint", "-9007199254740993", -9007199254740993),
    "price": (
        "Decimal",
        in_base64((-1234567890123456789050).to_bytes(9, signed=True)),
        "decimal(30,2)",
        "-12345678901234567890.50",
        "<-12345678901234567890.50>",
    ),
    "cent": ("Decimal", "BQ==", "decimal(4,2) zerofill", "00.05", 0.05),
    "single": ("double", 3.140000104904175, "float", "3.14", 3.14),
    "wide": ("double", 1e-7, "double", "1.0E-7", 1e-7),
    "flag": ("boolean", True, "tinyint(1)", "1", 1),
    "day": ("Date", 19425, "date", "2023-03-09", "2023-03-09"),
    "clock": ("MicroTime", 36783500000, "time(3)", "10:13:03.500", "10:13:03.500"),
    "moment": (
        "Timestamp",
        1679581800000,
        "datetime",
        "2023-03-23 14:30:00",
        "2023-03-23 14:30:00",
    ),
    "instant": (
        "ZonedTimestamp",
        "2023-03-23T15:30:05.12+01:00",
        "timestamp(6)",
        "2023-03-23 14:30:05.120000",
        "2023-03-23 14:30:05.120000",
    ),
    "word": ("string", "né€", "char(100)", "né€", "né€"),
    "size": ("Enum", "it's", "enum('s','it''s')", "2", "it's"),
    "raw": ("bytes", in_base64(b"\0\xff\0"), "binary(3)", "\0\xff", in_base64(b"\0\xff\0")),
}
DECLARED = {
    "price": "decimal(30,2)",
    "cent": "decimal(4,2)",
    "day": "date",
    "clock": "time(3)",
    "moment": "datetime",
    "instant": "timestamp(6)",
    "raw": "binary(3)",
}


@pytest.mark.parametrize("style", ["debezium", "debezium without schema", "canal", "maxwell"])
def test_each_format_makes_the_keys_that_the_databases_make(make: Maker, style: str) -> None:
    cdc = make(style.split()[0])

    def column(index: int) -> Row:
        return {name: own[index] for name, own in ENCODINGS.items()}

    message = cdc.debezium("c", None, column(1), "things")
    if style == "debezium":
        fields = [
            {"field": name, "type": own, "name": f"io.debezium.{own}", "parameters": {"scale": "2"}}
            for name, own in column(0).items()
        ]
        message = {"schema": {"fields": [{"field": "after", "fields": fields}]}, "payload": message}
    elif style == "canal":
        message = cdc.flat("INSERT", "things", data=[column(3)], mysqlType=column(2))
    else:
        cdc.source_settings += "".join(
            f'\ncolumn_types."{{db}}.things.{name}" = "{own}"' for name, own in DECLARED.items()
        )
    if style == "maxwell":
        message = cdc.flat("insert", "things", data=column(4))
    cdc.run(key_rule(list(KEY_TEXTS)))
    cdc.fill(
        [
            *(f"{name}={text}" for name, text in KEY_TEXTS.items()),
            *(f"{name}=9" for name in KEY_TEXTS),
        ]
    )
    # Python would round the number that stands in angle brackets.
    cdc.send(json.dumps(message).replace('"<', "").replace('>"', "").encode())
    cdc.settle()
    assert cdc.keys() == {f"{name}=9" for name in KEY_TEXTS}


@pytest.mark.parametrize("style", ["debezium", "canal", "maxwell"])
def test_a_message_that_cannot_be_read_invalidates_every_rule(make: Maker, style: str) -> None:
    cdc = make(style)
    instance = cdc.run(BY_ID)
    for message in (b"\xff{", b"[" * 100_000, {"unrelated": 1}):
        assert cdc.after(message) == "sku:a sku:b sku:c other"
    assert "cannot be decoded" in instance.log


def test_compression_faults_and_a_moved_leader_lose_nothing(make: Maker) -> None:
    cdc = make("maxwell")
    instance = cdc.run(BY_ID)
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        cdc.fill([f"product:{number}", "product:9"])
        cdc.producer = cdc.kafka.producer(compression_type=codec)
        cdc.send(cdc.insert("products", {"id": number, "text": "x" * 999}), partition=number % 3)
        cdc.await_deletion(f"product:{number}")
    cdc.kafka.fail(FETCH, NOT_LEADER, DROPPED_CONNECTION)
    for partition in range(3):
        cdc.kafka.call("partition_set_leader", b"changes", partition, 2)
    instance.await_log("retrying")
    cdc.settle()
    assert cdc.keys() == {"product:9"}

    group = cdc.kafka.consumer(f"larder_{cdc.name}")
    instance.wait_until(lambda: group.committed([TopicPartition("changes", 1)], 30)[0].offset == 1)


def test_a_batch_with_a_wrong_checksum_is_reported_and_passed(make: Maker) -> None:
    cdc = make("maxwell")
    cdc.send(cdc.insert("products", {"id": 1, "sku": "intact"}))
    cdc.kafka.call("partition_set_leader", b"changes", 0, 1)

    def damage(client: socket.socket, broker: socket.socket) -> None:
        while True:
            write_frame(broker, read_frame(client))
            write_frame(client, read_frame(broker).replace(b"intact", b"broken"))

    cdc.kafka.intercept(damage)
    cdc.fill(["product:1", "product:2", "other"])
    cdc.run(BY_ID).await_log("is damaged")
    cdc.settle()
    assert cdc.keys() == {"other"}


def test_each_partition_takes_its_turn_at_the_head_of_a_fetch(make: Maker) -> None:
    cdc, heads = make("maxwell"), set[int]()
    for partition in range(3):
        cdc.kafka.call("partition_set_leader", b"changes", partition, 1)

    def watch(client: socket.socket, broker: socket.socket) -> None:
        while True:
            request = read_frame(client)
            if int.from_bytes(request[:2]) == FETCH:
                heads.add(int.from_bytes(request.partition(b"changes")[2][4:8]))
            write_frame(broker, request)
            write_frame(client, read_frame(broker))

    cdc.kafka.intercept(watch)
    cdc.configure(BY_ID).launch().wait_until(lambda: heads >= {0, 1, 2})


def test_the_second_delete_is_on_by_default(make: Maker) -> None:
    cdc = make("maxwell")
    cdc.cache_settings = cdc.cache_settings.splitlines()[0]
    cdc.run(BY_ID)
    row = cdc.insert("products", {"id": 1})
    cdc.fill_late("product:1", lambda: cdc.send(row), second_delete_seconds=1)
    cdc.await_deletion("product:1")


def test_offsets_that_retention_removed_are_a_gap(make: Maker) -> None:
    cdc = make("maxwell")
    cdc.run(BY_ID).stop()
    cdc.fill(["product:1", "other"])
    cdc.send(cdc.insert("products", {"id": 1}))
    cdc.send(cdc.insert("orders", {"id": 1}))
    cdc.kafka.call("partition_delete_records", b"changes", 0, ctypes.c_int64(1))
    cdc.start().await_log("no longer has offset 0")
    cdc.settle()
    assert cdc.keys() == {"other"}


def test_a_second_member_stands_by_and_takes_over(make: Maker) -> None:
    cdc = make("maxwell")
    first = cdc.run(BY_ID)
    second = cdc.launch().await_log("standing by")
    cdc.settle()
    assert second.metric("changes_total") == 0
    first.stop()
    cdc.instance = second
    assert cdc.after(cdc.insert("products", {"id": 1})) == KEYS.removeprefix("product:1 ")


@pytest.mark.parametrize("mechanism", ["plain", "scram-sha-256", "scram-sha-512"])
def test_tls_and_sasl(
    stack: ExitStack, tmp_path: Path, cache: Cache, certificates: Path, mechanism: str
) -> None:
    cdc, kafka = Pipeline(stack, tmp_path, cache), Kafka(stack, brokers=1)
    producer = kafka.producer()
    row = {"database": cdc.name, "table": "products", "type": "insert", "data": {"id": 1}}
    producer.produce("changes", encode(row))
    producer.flush(30)
    port = kafka.guard(certificates, "cdc", "right")
    settings = f'format = "maxwell"\nsasl = "{mechanism}"\ntls.ca_file = "{certificates}/ca.pem"'

    cdc.source_settings = f'url = "kafka://cdc:wrong@127.0.0.1:{port}/changes"\n{settings}'
    assert "refused the login" in cdc.configure(BY_ID).refusal()
    cdc.source_settings = cdc.source_settings.replace("wrong", "right")
    cdc.fill(["product:1"])
    cdc.run(BY_ID)
    cdc.await_deletion("product:1")
