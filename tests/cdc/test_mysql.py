"""The binlog's traps."""

import os
import socket
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from support import wait_until

from .databases import Mariadb, Mysql, execute
from .pipeline import AS_JSON, BY_ID, BY_ID_AND_SKU, TOUCH, Cache, DatabasePipeline
from .relay import forward, listen, read_exactly

KEYS = "product:1 product:2 sku:a sku:b other"
UPDATE = "UPDATE {db}.products SET sku = 'c' WHERE id = 1"
TYPE_AT = 5
ONLY_THAT_ROW = "product:2 sku:b other"
CASCADES = (
    "CREATE TABLE orders (id int PRIMARY KEY, product_id int, FOREIGN KEY (product_id)"
    " REFERENCES products (id) ON DELETE CASCADE ON UPDATE CASCADE)",
    "CREATE TABLE notes (id int PRIMARY KEY, order_id int, FOREIGN KEY (order_id)"
    " REFERENCES orders (id) ON DELETE SET NULL)",
    "INSERT INTO orders VALUES (7, 1), (8, 2)",
    "INSERT INTO notes VALUES (70, 7)",
)


@pytest.fixture(params=["mysql", "mariadb"])
def kind(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(autouse=True)
def fresh_session(cdc: DatabasePipeline) -> Iterator[None]:
    yield
    cdc.database.admin = cdc.database.connect()


def purge_binlog(cdc: DatabasePipeline) -> None:
    def is_purged() -> bool:
        newest = cdc.sql("SHOW BINARY LOGS")[-1][0]
        return len(cdc.sql(f"PURGE BINARY LOGS TO '{newest}'", "SHOW BINARY LOGS")) == 1

    # A file is kept while a reader, even a dead one, is still in it.
    cdc.sql("FLUSH BINARY LOGS")
    wait_until(is_purged)


def test_minimal_images_invalidate_what_they_leave_out(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID_AND_SKU, AS_JSON)
    assert cdc.after(KEYS, "SET binlog_row_image = MINIMAL", UPDATE) == "product:2 other"


def test_columns_that_shift_are_read_again(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID_AND_SKU)
    assert cdc.after(KEYS, "/* note */ ALTER TABLE `products` ADD note varchar(9) FIRST") == "other"
    assert cdc.after(KEYS, UPDATE) == ONLY_THAT_ROW
    unrelated = (
        "CREATE TABLE copy LIKE products",
        "CREATE INDEX i ON products (sku)",
        "DROP TABLE copy",
    )
    assert cdc.after(KEYS, *unrelated) == KEYS


@pytest.mark.parametrize("kind", ["mariadb"])
def test_ddl_behind_set_statement_is_ddl(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID_AND_SKU)
    swap = "ALTER TABLE products MODIFY category_id int FIRST, MODIFY id int AFTER sku"
    assert cdc.after(KEYS, f"SET STATEMENT lock_wait_timeout = 9 FOR {swap}") == "other"
    assert cdc.after(KEYS, UPDATE) == ONLY_THAT_ROW


def test_a_statement_in_another_character_set_finds_its_table(cdc: DatabasePipeline) -> None:
    cdc.sql("RENAME TABLE products TO cafés")
    cdc.run(BY_ID.replace("products", "cafés"))
    cdc.database.admin.set_character_set("latin1")
    assert cdc.after("product:1 other", "TRUNCATE cafés") == "other"


@pytest.mark.parametrize("kind", ["mariadb"])
def test_a_name_that_the_binlog_spells_in_lower_case_is_refused(
    stack: ExitStack, tmp_path: Path, cache: Cache
) -> None:
    database = Mariadb(stack, "--lower-case-table-names=1").set_up()
    cdc = DatabasePipeline(stack, tmp_path, cache, database)
    refusal = cdc.configure(BY_ID.replace("products", "Products")).refusal("check")
    assert f"write it as {cdc.name}.products" in refusal


def test_a_table_swapped_by_rename_is_invalidated(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID_AND_SKU)
    cdc.sql(
        "CREATE TABLE fresh (sku varchar(40), id bigint PRIMARY KEY)",
        "INSERT INTO fresh VALUES ('a', 1)",
    )
    assert cdc.after(KEYS, "RENAME TABLE products TO old, fresh TO {db}.products") == "other"
    assert cdc.after(KEYS, UPDATE) == ONLY_THAT_ROW


def test_ddl_that_was_not_logged_is_noticed(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID_AND_SKU)
    hidden = (
        "SET sql_log_bin = 0",
        "ALTER TABLE products ADD note int FIRST",
        "SET sql_log_bin = 1",
    )
    assert cdc.after(KEYS, *hidden, UPDATE) == "other"
    assert cdc.after(KEYS, "UPDATE products SET sku = 'a' WHERE id = 1") == ONLY_THAT_ROW


def test_rows_from_before_two_columns_swapped_are_never_set(cdc: DatabasePipeline) -> None:
    cdc.run(AS_JSON)
    cdc.await_checkpoint()
    cdc.instance.kill()
    cdc.sql(UPDATE, "ALTER TABLE products MODIFY category_id int FIRST, MODIFY id int AFTER sku")
    cdc.start()
    cdc.settle()
    assert cdc.instance.metric("keys_set_total") == 0


def test_compressed_events_are_decoded(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID_AND_SKU)
    if cdc.database.kind == "mysql":
        cdc.sql("SET binlog_transaction_compression = ON")
    else:
        cdc.sql("SET GLOBAL log_bin_compress_min_len = 10, GLOBAL log_bin_compress = ON")
        cdc.stack.callback(cdc.sql, "SET GLOBAL log_bin_compress = OFF")
    assert cdc.after(KEYS, "FLUSH BINARY LOGS", UPDATE) == ONLY_THAT_ROW
    newest = cdc.sql("SHOW BINARY LOGS")[-1][0]
    types = {event[2] for event in cdc.sql(f"SHOW BINLOG EVENTS IN '{newest}'")}
    assert types & {"Transaction_payload", "Update_rows_compressed_v1"}
    assert cdc.after(KEYS, "TRUNCATE TABLE products") == "other"
    assert cdc.instance.metric("undecodable_total") == 0


def alter_events(cdc: DatabasePipeline, alter: Callable[[bytearray], None]) -> None:
    """Puts a relay before the database. An event comes with its packet's leading zero."""

    def copy_packets(server: socket.socket, client: socket.socket) -> None:
        while True:
            header = read_exactly(server, 4)
            packet = bytearray(read_exactly(server, int.from_bytes(header[:3], "little")))
            if len(packet) > 30 and int.from_bytes(packet[10:14], "little") == len(packet) - 1:
                alter(packet)
            client.sendall(len(packet).to_bytes(3, "little") + header[3:] + packet)

    port = listen(cdc.stack, lambda client: forward(client, cdc.database.port, copy_packets))
    cdc.source_settings = cdc.source_settings.replace(str(cdc.database.port), str(port))


@pytest.mark.parametrize("kind", ["mysql"])
@pytest.mark.parametrize("damage", ["type", "payload", "rows", "value"])
def test_an_event_that_cannot_be_decoded_is_reported_and_covered(
    cdc: DatabasePipeline, damage: str
) -> None:
    update_rows, transaction_payload = 31, 40

    def spoil(event: bytearray) -> None:
        if event[TYPE_AT] == update_rows and damage == "value":
            event[:] = event.replace(b"a", b"z")
        elif event[TYPE_AT] == update_rows:
            event[TYPE_AT if damage == "type" else 30] = 120
        elif event[TYPE_AT] == transaction_payload and b"markers" not in event:
            event[40:-4] = bytes(len(event) - 44)
        if event[TYPE_AT] >= update_rows and damage != "value":
            event[-4:] = zlib.crc32(event[1:-4]).to_bytes(4, "little")

    alter_events(cdc, spoil)
    instance = cdc.run(BY_ID_AND_SKU)
    compress = f"SET binlog_transaction_compression = {int(damage == 'payload')}"
    assert cdc.after(KEYS, compress, UPDATE, "SET binlog_transaction_compression = OFF") == "other"
    assert "an event cannot be decoded" in instance.log
    assert instance.metric("undecodable_total") > 0


@pytest.mark.parametrize("kind", ["mysql"])
def test_a_table_map_that_the_library_cannot_parse_is_a_gap(cdc: DatabasePipeline) -> None:
    table_map, name = 19, b"products\0"

    def claim_more_columns(event: bytearray) -> None:
        if event[TYPE_AT] == table_map and name in event:
            event[event.index(name) + len(name)] = 250

    alter_events(cdc, claim_more_columns)
    instance = cdc.run(BY_ID_AND_SKU)
    cdc.settle()
    cdc.fill(KEYS.split())
    cdc.sql(UPDATE)
    instance.await_log("the log has a gap")
    cdc.settle()
    assert cdc.keys() == {"other"}


@pytest.mark.parametrize("kind", ["mysql"])
def test_a_compressed_event_that_claims_more_bytes_than_it_has_is_a_gap(
    cdc: DatabasePipeline,
) -> None:
    transaction_payload = 40
    header = bytes(9) + (1000).to_bytes(4, "little") + bytes(6)
    # A zstd frame of one block that is stored as it is.
    frame = b"\x28\xb5\x2f\xfd\x20\x13\x99\0\0" + header
    # The kind of compression, and the sizes without and with it.
    body = bytes([2, 1, 0, 3, 1, len(header), 1, 1, len(frame), 0]) + frame

    def replace_payload(event: bytearray) -> None:
        if event[TYPE_AT] == transaction_payload:
            event[20:-4] = body
            event[10:14] = (len(event) - 1).to_bytes(4, "little")

    alter_events(cdc, replace_payload)
    instance = cdc.run(BY_ID_AND_SKU)
    cdc.settle()
    cdc.fill(KEYS.split())
    compress = "SET binlog_transaction_compression ="
    cdc.sql(f"{compress} ON", UPDATE, f"{compress} OFF")
    instance.await_log("an event in a compressed transaction has a wrong length")
    cdc.settle()
    assert cdc.keys() == {"other"}


def test_a_binlog_that_the_server_cannot_read_is_a_gap(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID)
    cdc.await_checkpoint()
    cdc.instance.kill()
    cdc.fill(KEYS.split())
    name, size, *_ = cdc.sql(UPDATE, "FLUSH BINARY LOGS", "SHOW BINARY LOGS")[-2]
    os.truncate(cdc.database.data / name, size - 100)
    cdc.start().await_log("the log has a gap")
    cdc.settle()
    assert cdc.keys() == {"sku:a", "sku:b", "other"}


def test_a_statement_without_rows_invalidates_its_table(cdc: DatabasePipeline) -> None:
    cdc.sql("CREATE TABLE logs (line text)")
    cdc.run(BY_ID_AND_SKU)
    as_statement, as_rows = "SET binlog_format = STATEMENT", "SET binlog_format = ROW"
    assert cdc.after(KEYS, as_statement, "INSERT INTO logs VALUES ('products')", as_rows) == KEYS
    assert cdc.after(KEYS, as_statement, UPDATE, as_rows) == "other"


@pytest.mark.parametrize("kind", ["mysql"])
def test_a_partial_json_update_invalidates_its_table(cdc: DatabasePipeline) -> None:
    cdc.sql(
        "ALTER TABLE products ADD doc json",
        "UPDATE products SET doc = JSON_OBJECT('a', 1, 'b', REPEAT('x', 99))",
    )
    cdc.run(BY_ID_AND_SKU)
    change = "UPDATE products SET doc = JSON_SET(doc, '$.a', 2) WHERE id = 1"
    assert cdc.after(KEYS, "SET binlog_row_value_options = PARTIAL_JSON", change) == "other"


def check_cascades(cdc: DatabasePipeline) -> None:
    keys = "orders_of:1 orders_of:2 orders_of:3 note:70"
    assert cdc.after(keys, "UPDATE products SET sku = 'z'") == keys
    assert cdc.after(keys, "DELETE FROM products WHERE id = 1") == "orders_of:2 orders_of:3"
    assert (
        cdc.after("orders_of:1 orders_of:2 orders_of:3", "UPDATE products SET id = 3")
        == "orders_of:1"
    )


CHILD_RULES = (
    'table = "{db}.orders"\ndelete = ["orders_of:${product_id}"]',
    'table = "{db}.notes"\ndelete = ["note:${id}"]',
)


def test_cascades_reach_children_and_grandchildren(cdc: DatabasePipeline) -> None:
    cdc.sql(*CASCADES)
    cdc.run(*CHILD_RULES)
    check_cascades(cdc)


def test_an_xa_transaction_counts_when_it_commits(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID_AND_SKU)
    update = UPDATE.replace("{db}", cdc.name)
    with closing(cdc.database.connect()) as other:
        for ending, survivors in (("ROLLBACK", KEYS), ("COMMIT", ONLY_THAT_ROW)):
            cdc.fill(KEYS.split())
            execute(other, "XA START 'x'", update, "XA END 'x'", "XA PREPARE 'x'")
            cdc.settle()
            assert cdc.keys() == set(KEYS.split())
            execute(other, f"XA {ending} 'x'")
            cdc.settle()
            assert cdc.keys() == set(survivors.split())


@pytest.mark.parametrize("kind", ["mysql"])
def test_a_tagged_gtid_is_kept_in_the_checkpoint(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID_AND_SKU)
    tagged = ("SET gtid_next = 'AUTOMATIC:batch'", UPDATE, "SET gtid_next = 'AUTOMATIC'")
    assert cdc.after(KEYS, *tagged) == ONLY_THAT_ROW
    cdc.await_checkpoint()
    cdc.instance.kill()
    cdc.fill(KEYS.split())
    cdc.start()
    cdc.settle()
    assert cdc.keys() == set(KEYS.split())


def test_a_purged_binlog_is_a_gap(cdc: DatabasePipeline) -> None:
    cdc.sinks = ['url = "file://out.jsonl"']
    cdc.run(BY_ID).stop()
    cdc.fill(KEYS.split())
    cdc.sql(UPDATE)
    purge_binlog(cdc)
    cdc.start().await_log("The sink needs a backfill")
    cdc.settle()
    assert cdc.keys() == {"sku:a", "sku:b", "other"}
    assert cdc.instance.metric("needs_backfill", "file") == 1


@pytest.mark.parametrize("kind", ["mysql"])
def test_file_positions_tls_and_unlogged_cascades(
    stack: ExitStack, tmp_path: Path, cache: Cache, certificates: Path
) -> None:
    tls = [f"--ssl-cert={certificates}/own.pem", f"--ssl-key={certificates}/own.key"]
    as_before = ["--gtid-mode=OFF", "--innodb-native-foreign-keys", "--require-secure-transport"]
    cdc = DatabasePipeline(stack, tmp_path, cache, Mysql(stack, *tls, *as_before).set_up())
    cdc.source_settings += f'\ntls = {{ ca_file = "{certificates}/ca.pem" }}'
    cdc.sql(*CASCADES)

    cdc.run(BY_ID)
    assert cdc.after("product:1", "FLUSH BINARY LOGS", UPDATE) == ""
    # Visibility cannot be tested without GTIDs, so there is a second delete.
    cdc.fill_late("product:1", lambda: cdc.sql(TOUCH), second_delete_seconds=1)
    cdc.await_deletion("product:1")
    cdc.instance.stop()

    cdc.cache_settings += '\nsecond_delete = "0s"'
    cdc.run(BY_ID, *CHILD_RULES)
    cdc.await_checkpoint()
    cdc.instance.kill()
    cdc.fill(["product:1", "product:2"])
    cdc.sql("FLUSH BINARY LOGS", "UPDATE products SET sku = 'd' WHERE id = 2")
    cdc.start()
    cdc.settle()
    assert cdc.keys() == {"product:1"}
    check_cascades(cdc)
