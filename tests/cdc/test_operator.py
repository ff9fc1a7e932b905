"""Mistakes in cdc.toml, `larder cdc check`, secrets and metrics."""

import json
import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from .databases import ENCODED_PASSWORD, PASSWORD
from .pipeline import BY_ID, BY_ID_AND_SKU, Cache, DatabasePipeline, Pipeline

VALID = """[source]
url = "mysql://cdc:hunter2@127.0.0.1:{port}"
#3
[cache]
url = "redis://127.0.0.1:{port}"
#6
[[rule]]
table = "shop.products"
delete = ["product:${{id}}"]
#10
"""

MISTAKES = [
    (3, 'replicas = "mysql://cdc:hunter2@h"', "expected a sequence"),
    (3, 'format = "canal"', "format does not apply here"),
    (3, 'password_env = "LARDER_UNSET"', "LARDER_UNSET is not set"),
    (3, 'tls = { ca_file = "absent.pem" }', "cannot read absent.pem"),
    (3, 'url = "mysql://cdc:hunter2@h"', "duplicate key"),
    (6, 'second_delete = "soon"', "a duration is like"),
    (6, 'seeds = ["nowhere"]', "HOST:PORT"),
    (10, 'delet = ["x"]', "unknown field `delet`"),
    (10, 'tags = ["c:${id"]', "has no }"),
    (10, 'delete_matching = ["${id}*"]', "needs some fixed text"),
    (10, 'delete_matching = ["a[${id}]"]', "an open ["),
    (10, 'set = { key = "p:${id}", ttl = "0s" }', "at least 1ms"),
    (11, '[[rule]]\ntable = "products"', "database.table"),
    (11, '[[rule]]\ntable = "shop.orders"', "a rule needs delete"),
    (11, '[[sink]]\nurl = "kafka://u:hunter2@h"', "a topic's name"),
    (11, '[[sink]]\nurl = "kafka://u:hunter2/@h/t"', "percent-encode"),
    (11, '[[sink]]\nurl = "ftp://h"', "scheme"),
]


def test_a_mistake_names_its_line_and_no_password(
    stack: ExitStack, tmp_path: Path, cache: Cache
) -> None:
    cdc = Pipeline(stack, tmp_path, cache)
    for line, text, message in MISTAKES:
        cdc.file.write_text(VALID.format(port=cache.port).replace(f"#{min(line, 10)}", text))
        refusal = cdc.refusal()
        assert f"cdc.toml, line {line}" in refusal and message in refusal, refusal
        assert "hunter2" not in refusal


@pytest.mark.parametrize("kind", ["postgres"])
def test_a_file_with_a_byte_order_mark_and_crlf_is_read(cdc: DatabasePipeline) -> None:
    text = cdc.configure(BY_ID).file.read_text()
    cdc.file.write_text("\ufeff" + text.replace("\n", "  # note\r\n\r\n"))
    assert cdc.finish("check").stdout.startswith("ok")


def test_the_fixes_that_check_prints_make_it_pass(cdc: DatabasePipeline) -> None:
    user = f"{cdc.name}_user"
    if cdc.database.kind == "postgres":
        cdc.sql(
            "RESET ROLE",
            f"CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}'",
            "ALTER TABLE products REPLICA IDENTITY DEFAULT",
        )
    else:
        cdc.sql(
            f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'", "SET GLOBAL binlog_format = MIXED"
        )
        cdc.stack.callback(cdc.sql, "SET GLOBAL binlog_format = ROW")
    cdc.source_settings = cdc.source_settings.replace("//cdc", f"//{user}")
    report = cdc.configure(BY_ID_AND_SKU).refusal("check")
    fixes = re.findall(r"^    fix: (.*);", report, re.MULTILINE)
    assert len(fixes) >= 3, report
    cdc.sql(*"; ".join(fixes).split("; "))
    assert cdc.finish("check").stdout.startswith("ok")
    cdc.start()
    assert cdc.after("product:1 sku:a sku:b", "DELETE FROM products WHERE id = 1") == "sku:b"

    report = cdc.configure(BY_ID.replace("{id}", "{idd}")).refusal("check")
    assert "the rule at line 7 uses idd" in report and "id, sku, category_id" in report


def test_a_password_comes_from_the_environment_and_is_never_logged(cdc: DatabasePipeline) -> None:
    right = cdc.source_settings
    cdc.source_settings = right.replace(ENCODED_PASSWORD, "hunter2")
    refusal = cdc.configure(BY_ID).refusal()
    assert "cannot connect" in refusal and "hunter2" not in refusal
    cdc.source_settings = right.replace(f":{ENCODED_PASSWORD}", "") + '\npassword_env = "SECRET"'
    instance = cdc.configure(BY_ID).start("--log-format", "json", SECRET=PASSWORD)
    cdc.settle()
    assert "s3cret" not in instance.log
    assert all(json.loads(line)["message"] for line in instance.log.splitlines())


@pytest.mark.parametrize("kind", ["mysql"])
def test_metrics_give_rates_the_log_retained_and_a_lag_that_grows(
    cdc: DatabasePipeline, cache: Cache
) -> None:
    instance = cdc.run(BY_ID)
    cdc.sql("UPDATE products SET sku = 'c'")
    instance.wait_until(lambda: instance.metric("changes_total") == 2)
    assert instance.metric("keys_deleted_total") == 2
    instance.wait_until(lambda: instance.metric("delivery_delay_seconds_count") == 2)
    instance.wait_until(lambda: instance.metric("retained_log_bytes") > 0)
    instance.wait_until(lambda: instance.metric("lag_seconds") == 0)
    cache.kill()
    instance.wait_until(lambda: instance.metric("lag_seconds") > 2)
    instance.wait_until(lambda: instance.metric("errors_total") > 0)
