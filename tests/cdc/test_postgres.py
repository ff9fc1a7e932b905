"""The traps of logical replication."""

import json
import shutil
import signal
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from support import HOST

from .databases import PASSWORD, Postgres, execute
from .pipeline import AS_JSON, BY_ID, BY_ID_AND_SKU, TOUCH, Cache, DatabasePipeline
from .relay import listen

KEYS = "product:1 product:2 sku:a sku:b other"
DEFAULT_IDENTITY = "ALTER TABLE products REPLICA IDENTITY DEFAULT"


@pytest.fixture
def kind() -> str:
    return "postgres"


def slot(cdc: DatabasePipeline, expression: str) -> object:
    return cdc.sql(
        f"SELECT {expression} FROM pg_replication_slots WHERE slot_name = 'larder_{{db}}_cache'"
    )[0][0]


def streamed_transactions(cdc: DatabasePipeline) -> object:
    return cdc.sql(
        "SELECT stream_txns FROM pg_stat_replication_slots WHERE slot_name = 'larder_{db}_cache'"
    )[0][0]


def test_an_unchanged_toasted_value_is_unknown_and_not_null(cdc: DatabasePipeline) -> None:
    cdc.sql(
        "ALTER TABLE products ADD body text", "ALTER TABLE products ALTER body SET STORAGE EXTERNAL"
    )
    cdc.sql("UPDATE products SET body = repeat('x', 9000)")
    cdc.run(AS_JSON)
    cdc.after("", TOUCH)
    assert json.loads(cdc.cache.get("product:1"))["body"] == "x" * 9000
    assert cdc.after("product:1 product:2", DEFAULT_IDENTITY, TOUCH) == "product:2"
    cdc.after("", "UPDATE products SET body = NULL WHERE id = 1")
    assert json.loads(cdc.cache.get("product:1"))["body"] is None


def test_a_rule_that_needs_an_unlogged_old_value_is_refused(cdc: DatabasePipeline) -> None:
    cdc.sql(DEFAULT_IDENTITY)
    refusal = cdc.configure(BY_ID_AND_SKU).refusal()
    assert f"ALTER TABLE {cdc.name}.products REPLICA IDENTITY FULL;" in refusal
    cdc.run(BY_ID)
    assert (
        cdc.after("product:1 product:2 product:3", "UPDATE products SET id = 3 WHERE id = 1")
        == "product:2"
    )


def test_an_identity_lost_later_costs_a_scan_and_misses_nothing(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID_AND_SKU)
    assert (
        cdc.after(KEYS, DEFAULT_IDENTITY, "UPDATE products SET sku = 'c' WHERE id = 1")
        == "product:2 other"
    )


def test_only_the_rules_tables_are_published_and_never_one_without_a_key(
    cdc: DatabasePipeline,
) -> None:
    cdc.sql("CREATE TABLE logs (id int)", "INSERT INTO logs VALUES (1)")
    assert (
        "would make its UPDATEs fail" in cdc.configure(BY_ID.replace("products", "logs")).refusal()
    )
    cdc.run(BY_ID)
    published = "SELECT tablename FROM pg_publication_tables WHERE schemaname = '{db}' ORDER BY 1"
    assert cdc.sql("UPDATE logs SET id = 2", published) == [("markers",), ("products",)]
    cdc.sql("ALTER TABLE products REPLICA IDENTITY NOTHING")
    cdc.instance.wait_until(lambda: cdc.sql(published) == [("markers",)])
    cdc.fill(["product:1"])
    cdc.sql("UPDATE products SET sku = 'c'")
    cdc.await_deletion("product:1")


def test_ddl_and_a_swap_are_noticed_without_any_row(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID)
    swap = (
        "CREATE TABLE fresh (sku text, id bigint PRIMARY KEY); INSERT INTO fresh VALUES ('a', 1);"
        " ALTER TABLE products RENAME TO old; ALTER TABLE fresh RENAME TO products"
    )
    for change in ("ALTER TABLE products ALTER sku TYPE varchar(40) USING upper(sku)", swap):
        cdc.fill(["product:1"])
        cdc.sql(change)
        cdc.await_deletion("product:1")
        cdc.settle()
    assert (
        cdc.after("product:1 product:2", "UPDATE products SET sku = 'c'", "DELETE FROM old")
        == "product:2"
    )


def test_a_renamed_label_of_an_enum_is_noticed(cdc: DatabasePipeline) -> None:
    cdc.sql("CREATE TYPE size AS ENUM ('s')", "ALTER TABLE products ADD size size DEFAULT 's'")
    cdc.run(BY_ID)
    cdc.settle()
    cdc.fill(["product:1"])
    cdc.sql("ALTER TYPE size RENAME VALUE 's' TO 'small'")
    cdc.await_deletion("product:1")


def test_partitions_count_as_their_table(cdc: DatabasePipeline) -> None:
    cdc.sql(
        "DROP TABLE products",
        "CREATE TABLE products (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF products FOR VALUES FROM (0) TO (9)",
    )
    cdc.run(BY_ID)
    assert cdc.after("product:1 product:2", "INSERT INTO low VALUES (1)") == "product:2"
    cdc.sql("TRUNCATE low")
    cdc.await_deletion("product:2")


def test_partitions_that_the_stream_would_hide_are_refused(cdc: DatabasePipeline) -> None:
    cdc.sql(
        "DROP TABLE products",
        "CREATE TABLE products (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF products FOR VALUES FROM (0) TO (9)",
        "CREATE UNLOGGED TABLE high PARTITION OF products DEFAULT",
    )
    refusal = cdc.configure(BY_ID, BY_ID.replace("products", "low")).refusal("check")
    assert f"ALTER TABLE {cdc.name}.high SET LOGGED;" in refusal
    assert f"follow only {cdc.name}.products" in refusal


@pytest.mark.parametrize("narrowing", ["WHERE (id > 1)", "(id)"])
def test_a_row_filter_or_a_column_list_is_removed(cdc: DatabasePipeline, narrowing: str) -> None:
    cdc.sql(
        DEFAULT_IDENTITY,
        "RESET ROLE",
        f"CREATE PUBLICATION larder_{{db}}_cache FOR TABLE products {narrowing}",
        "ALTER PUBLICATION larder_{db}_cache OWNER TO cdc",
    )
    cdc.run(AS_JSON)
    cdc.after("product:1", "UPDATE products SET sku = 'c' WHERE id = 1")
    assert json.loads(cdc.cache.get("product:1"))["sku"] == "c"


def test_a_generated_column_never_makes_an_update_fail(cdc: DatabasePipeline) -> None:
    """From version 18, the server refuses them if the identity has an unpublished column."""
    add = "ALTER TABLE products ADD {} int GENERATED ALWAYS AS (id * 2) {}"
    cdc.sql(add.format("twice", "STORED"))
    instance = cdc.run(AS_JSON)
    cdc.after("", "UPDATE products SET sku = 'c' WHERE id = 1")
    is_published = cdc.database.admin.info.server_version >= 180_000
    assert json.loads(cdc.cache.get("product:1")).get("twice") == (2 if is_published else None)
    if is_published:
        cdc.sql(add.format("computed", "VIRTUAL"))
        assert "virtual generated column" in cdc.refusal("check")
        published = "SELECT tablename FROM pg_publication_tables WHERE schemaname = '{db}'"
        instance.wait_until(lambda: cdc.sql(published) == [("markers",)])
        cdc.sql("UPDATE products SET sku = 'd'")


def test_a_streamed_transaction_counts_at_its_commit_without_its_aborted_parts(
    cdc: DatabasePipeline,
) -> None:
    cdc.sql("RESET ROLE", "ALTER ROLE cdc SET logical_decoding_work_mem = '64kB'")
    cdc.stack.callback(cdc.sql, "ALTER ROLE cdc RESET logical_decoding_work_mem")
    cdc.run(AS_JSON)

    def insert(first: int) -> str:
        return (
            f"INSERT INTO {cdc.name}.products SELECT {first} + n FROM generate_series(1, 5000) AS n"
        )

    with closing(cdc.database.connect()) as other:
        # The server may leave out rows that were rolled back before it came to them.
        execute(other, "BEGIN", insert(10_000))
        cdc.settle()
        execute(other, "ROLLBACK", "BEGIN", insert(20_000), "SAVEPOINT s", insert(30_000))
        cdc.settle()
        execute(other, "ROLLBACK TO s", insert(40_000))
        cdc.settle()
        assert cdc.keys() == set()
        execute(other, "COMMIT")
    cdc.settle()
    assert cdc.keys() == {
        f"product:{first + n}" for first in (20_000, 40_000) for n in range(1, 5001)
    }
    cdc.instance.wait_until(lambda: streamed_transactions(cdc) == 2)


def test_streaming_starts_far_below_the_default_of_the_server(cdc: DatabasePipeline) -> None:
    instance = cdc.run(BY_ID)
    cdc.fill(["product:1", "product:3", "product:9000"])
    with closing(cdc.database.connect()) as other:
        seven_megabytes = "SELECT n, repeat('x', 40) FROM generate_series(3, 40000) AS n"
        execute(other, "BEGIN", f"INSERT INTO {cdc.name}.products {seven_megabytes}")
        cdc.settle()
        instance.wait_until(lambda: streamed_transactions(cdc) == 1)
        execute(other, "COMMIT")
    cdc.settle()
    assert cdc.keys() == {"product:1"}


def test_the_slot_moves_on_while_only_other_tables_change(cdc: DatabasePipeline) -> None:
    cdc.cache_settings += '\nrewind = "0s"'
    instance = cdc.run(BY_ID)
    with closing(cdc.database.connect()) as other:
        # While it is open, the slot cannot let go of its log.
        execute(other, "BEGIN", f"CREATE TABLE {cdc.name}.busy AS SELECT generate_series(1, 20000)")
        instance.wait_until(lambda: instance.metric("retained_log_bytes") > 500_000)
        execute(other, "COMMIT")
    [(end,)] = cdc.sql("SELECT pg_current_wal_lsn()")
    instance.wait_until(lambda: slot(cdc, f"confirmed_flush_lsn >= '{end}'"))


@pytest.mark.parametrize("lost", ["slot", "publication"])
def test_a_lost_slot_or_publication_is_a_gap(cdc: DatabasePipeline, lost: str) -> None:
    cdc.sinks = ['url = "file://out.jsonl"']
    cdc.run(BY_ID).stop()
    cdc.fill(KEYS.split())
    if lost == "slot":
        cdc.database.tidy()
    else:
        cdc.sql("RESET ROLE", "DROP PUBLICATION larder_{db}_cache, larder_{db}_file")
    cdc.sql("UPDATE products SET sku = 'c' WHERE id = 1")
    cdc.start().await_log("The sink needs a backfill")
    cdc.settle()
    assert cdc.keys() == {"sku:a", "sku:b", "other"}


def test_check_finds_the_slot_of_a_sink_that_was_removed(cdc: DatabasePipeline) -> None:
    cdc.sinks = ['url = "file://out.jsonl"']
    cdc.run(BY_ID).stop()
    cdc.sinks = []
    assert (
        f"pg_drop_replication_slot('larder_{cdc.name}_file')"
        in cdc.configure(BY_ID).finish("check").stdout
    )


def test_a_failing_sink_does_not_keep_the_server_from_stopping(
    stack: ExitStack, tmp_path: Path, cache: Cache
) -> None:
    database = Postgres(stack).set_up()
    cdc = DatabasePipeline(stack, tmp_path, cache, database)
    cdc.sinks = [f'url = "http://{HOST}:{listen(stack, lambda _: None)}/"']
    instance = cdc.run(BY_ID)
    cdc.sql("UPDATE products SET sku = 'c'")
    instance.await_log("retrying")
    server = database.process
    assert server
    server.send_signal(signal.SIGINT)
    instance.wait_until(lambda: server.poll() is not None)
    database.stop()


def test_tls_with_a_client_certificate_and_each_kind_of_password(
    stack: ExitStack, tmp_path: Path, cache: Cache, certificates: Path
) -> None:
    database = Postgres(stack).set_up()
    for name, copy in (("own.pem", "server.crt"), ("own.key", "server.key"), ("ca.pem", "ca.pem")):
        shutil.copy(certificates / name, database.data / copy)
        shutil.chown(database.data / copy, database.data.owner())
    database.sql("SET password_encryption = md5", f"ALTER ROLE cdc PASSWORD '{PASSWORD}'")
    database.sql("ALTER SYSTEM SET ssl = on", "ALTER SYSTEM SET ssl_ca_file = 'ca.pem'")
    cdc = DatabasePipeline(stack, tmp_path, cache, database)
    files = {"ca_file": "ca.pem", "cert_file": "own.pem", "key_file": "own.key"}
    cdc.source_settings += "".join(
        f'\ntls.{key} = "{certificates / name}"' for key, name in files.items()
    )
    for number, method in enumerate(("md5", "password", "cert")):
        (database.data / "pg_hba.conf").write_text(
            f"local all all trust\nhostssl all all all {method}"
        )
        database.stop()
        database.start()
        cdc.run(BY_ID)
        assert cdc.after("product:1", f"UPDATE {{db}}.products SET category_id = {number}") == ""
        cdc.instance.stop()


def test_a_backfill_never_passes_over_rows_that_a_policy_hides(
    cdc: DatabasePipeline, tmp_path: Path
) -> None:
    cdc.sql("ALTER TABLE products ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    table = f'tables = ["{cdc.name}.products"]'
    cdc.sinks = [f'url = "file://{tmp_path}/rows"\n{table}\nbackfill = true']
    cdc.configure().launch().await_log("row-level security")
