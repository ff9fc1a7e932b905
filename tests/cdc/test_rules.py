"""What each kind of rule does, and what it leaves alone."""

import json

import pytest

from .pipeline import AS_JSON, BY_ID, BY_ID_AND_SKU, TOUCH, DatabasePipeline

on_one_database = pytest.mark.parametrize("kind", ["postgres"])
on_larder = pytest.mark.parametrize("cache_kind", ["larder"])
BY_CATEGORY = 'table = "{db}.products"\ntags = ["category:${category_id}"]'


def test_keys_of_the_old_and_the_new_row_are_deleted(cdc: DatabasePipeline) -> None:
    cdc.fill(["product:2"])
    cdc.run(BY_ID_AND_SKU)
    assert cdc.keys() == {"product:2"}, "a first start leaves a warm cache alone"
    keys = "product:1 product:2 product:3 sku:a sku:b sku:c sku:"
    update = "UPDATE products SET sku = 'c' WHERE id = 1"
    assert cdc.after(keys, update) == "product:2 product:3 sku:b sku:"
    rekey = "UPDATE products SET id = 3 WHERE id = 2"
    assert cdc.after(keys, rekey) == "product:1 sku:a sku:c sku:"
    insert = "INSERT INTO products VALUES (2, NULL, NULL)"
    assert cdc.after(keys, insert) == "product:1 product:3 sku:a sku:b sku:c sku:"
    assert cdc.after(keys, "DELETE FROM products WHERE id < 3") == "product:3 sku:a sku:b sku:"
    assert cdc.after(keys, "BEGIN", "DELETE FROM products", "ROLLBACK") == keys


@on_one_database
def test_a_value_never_widens_a_pattern(cdc: DatabasePipeline) -> None:
    cdc.run('table = "{db}.products"\ndelete_matching = ["list:${sku}:*", "page:?"]')
    keys = r"list:*:1 list:[a]\:2 list:a:1 list:b:1 page:1 page:10"
    insert = r"INSERT INTO products VALUES (3, '*', 0), (4, '[a]\', 0)"
    assert cdc.after(keys, insert) == "list:a:1 list:b:1 page:10"


def test_truncate_deletes_only_what_the_rules_could_have_made(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID_AND_SKU, 'table = "{db}.products"\ndelete = ["a*${id}", "larder:${sku}"]')
    keys = "product:1 product:-77 product:1:reviews product:x products sku:any:thing a*1 ab1 other"
    assert cdc.after(keys, "TRUNCATE products") == "product:1:reviews product:x products ab1 other"
    assert cdc.cache.exists(f"larder:cdc:{cdc.name}:checkpoint:0")
    assert "it was truncated" in cdc.instance.log


def test_set_stores_the_row(cdc: DatabasePipeline) -> None:
    cdc.run('table = "{db}.products"\nset = { key = "sku:${sku}", ttl = "1h" }')
    assert (
        cdc.after("sku:a", "UPDATE products SET sku = 'é\"', category_id = NULL WHERE id = 1") == ""
    )
    assert json.loads(cdc.cache.get('sku:é"')) == {"id": 1, "sku": 'é"', "category_id": None}
    assert 3500 < cdc.cache.ttl('sku:é"') <= 3600
    assert cdc.after("", "DELETE FROM products") == ""
    assert cdc.keys() == set()


def test_a_replay_never_sets_an_older_row(cdc: DatabasePipeline) -> None:
    # The pending second delete keeps the checkpoint before all that follows it.
    cdc.cache_settings += '\nsecond_delete = "1h"'
    instance = cdc.run(AS_JSON)
    cdc.settle()
    for version in range(3):
        cdc.sql(f"UPDATE products SET category_id = {version} WHERE id = 1")
        cdc.settle()
    assert json.loads(cdc.cache.get("product:1"))["category_id"] == 2
    instance.kill()
    instance = cdc.start()
    cdc.settle()
    assert instance.metric("changes_total") > 3
    assert instance.metric("keys_set_total") == 0
    cdc.sql("UPDATE products SET category_id = 3 WHERE id = 1")
    cdc.settle()
    assert json.loads(cdc.cache.get("product:1"))["category_id"] == 3


@on_one_database
def test_a_second_delete_removes_a_late_fill_even_after_a_crash(cdc: DatabasePipeline) -> None:
    cdc.cache_settings += '\nsecond_delete = "700ms"'
    instance = cdc.run(BY_ID)
    for crashes in (False, True):
        cdc.fill_late("product:1", lambda: cdc.sql(TOUCH), second_delete_seconds=0.7)
        if crashes:
            instance.kill()
            cdc.start()
        cdc.await_deletion("product:1")


@on_one_database
def test_a_full_cache_is_still_invalidated(cdc: DatabasePipeline) -> None:
    cdc.run(AS_JSON)
    cdc.fill(["product:1", "product:2"])
    cdc.cache.config_set("maxmemory", 1)
    for number in (1, 2):
        cdc.sql(f"UPDATE products SET sku = 'z' WHERE id = {number}")
        cdc.await_deletion(f"product:{number}")


@on_one_database
@on_larder
def test_tags_are_invalidated_and_found_when_they_cannot_be_computed(cdc: DatabasePipeline) -> None:
    cdc.run(BY_CATEGORY)
    tags = {"a": "category:10", "b": "category:11", "c": "category:20", "d": "brand:1"}
    cdc.fill(tags)
    for key, tag in tags.items():
        cdc.cache.execute_command("TAG.ADD", key, tag)
    cdc.after("", "UPDATE products SET category_id = 11 WHERE id = 1")
    assert cdc.keys() == {"c", "d"}
    cdc.after("", "TRUNCATE products")
    assert cdc.keys() == {"d"}


@on_one_database
@on_larder
def test_no_fill_in_flight_or_cached_absence_outlives_a_scan(cdc: DatabasePipeline) -> None:
    cdc.run(BY_ID)
    ask = cdc.cache.execute_command
    keys = ["product:1", "product:9", "other:1"]
    filling, absent, other = (ask("LEASE.GET", key, "PX", 600_000)[2] for key in keys)
    assert ask("LEASE.SET", "product:9", absent, "EMPTY", "PX", 600_000) == 1
    cdc.after("", "TRUNCATE products")
    assert ask("LEASE.SET", "product:1", filling, "VALUE", "old", "PX", 600_000) == 0
    assert ask("LEASE.GET", "product:9")[2] is not None, "the absence is gone, so this is a fill"
    assert ask("LEASE.SET", "other:1", other, "VALUE", "new", "PX", 600_000) == 1


@on_one_database
@pytest.mark.parametrize("cache_kind", ["redis", "valkey"])
def test_tags_are_refused_where_the_cache_has_none(cdc: DatabasePipeline) -> None:
    assert "has tags, and the cache has no" in cdc.configure(BY_CATEGORY).refusal()


def test_a_dry_run_prints_keys_and_changes_nothing(cdc: DatabasePipeline) -> None:
    cdc.fill(["product:1"])
    instance = cdc.configure(BY_ID_AND_SKU, BY_CATEGORY).start("--dry-run")
    cdc.sql("UPDATE products SET sku = 'c' WHERE id = 1")
    instance.await_log(
        'delete "product:1"\ndelete "sku:a"\ndelete "sku:c"\ninvalidate tag "category:10"'
    )
    instance.stop()
    assert cdc.cache.keys() == ["product:1"]
    if cdc.database.kind == "postgres":
        assert not cdc.sql("SELECT 1 FROM pg_publication WHERE pubname LIKE '%dry_run'")
