"""A key is deleted only once a reader that refills it would get the new row."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from support import PATIENCE_SECONDS, wait_until

from .databases import KINDS, Database, execute
from .pipeline import BY_ID, Cache, DatabasePipeline
from .relay import forward, listen

WAITING = "waiting for a commit to become visible"


def hold_commits(database: Database) -> Callable[[], object]:
    """Makes commits wait for a replica that is not there, and returns what releases them."""
    if database.kind == "postgres":

        def wait_for(standby: str) -> None:
            setting = f"ALTER SYSTEM SET synchronous_standby_names = '{standby}'"
            database.sql("RESET ROLE", setting, "SELECT pg_reload_conf()")

        wait_for("absent")
        wait_until(lambda: database.sql("SHOW synchronous_standby_names") == [("absent",)])
        # Commits wait only once the checkpointer has read the setting too. By the time that the
        # server takes a new connection, it has told it to.
        with closing(database.connect()) as fresh:
            execute(fresh, "CHECKPOINT")
        return lambda: wait_for("")
    prefix = "SET GLOBAL rpl_semi_sync_master"
    if database.kind == "mysql":
        prefix = "SET GLOBAL rpl_semi_sync_source"
        database.sql("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
    else:
        database.sql(f"{prefix}_wait_point = AFTER_SYNC")
    database.sql(f"{prefix}_timeout = {PATIENCE_SECONDS * 1000}", f"{prefix}_enabled = ON")
    return lambda: database.sql(f"{prefix}_enabled = OFF")


def test_a_commit_that_is_logged_but_not_visible_is_held(cdc: DatabasePipeline) -> None:
    instance = cdc.run(BY_ID)
    cdc.fill(["product:1"])
    release = hold_commits(cdc.database)
    with closing(cdc.database.connect()) as writer:
        update = f"UPDATE {cdc.name}.products SET sku = 'new' WHERE id = 1"
        commit = threading.Thread(target=execute, args=(writer, update))
        commit.start()
        try:
            instance.await_log(WAITING)
            assert cdc.cache.exists("product:1")
            assert cdc.sql("SELECT sku FROM {db}.products WHERE id = 1") == [("a",)]
        finally:
            release()
            commit.join()
    cdc.await_deletion("product:1")


def test_a_read_replica_is_waited_for_and_can_take_over(
    stack: ExitStack, tmp_path: Path, cache: Cache, kind: str
) -> None:
    primary = KINDS[kind](stack).set_up()
    replica = primary.replica(stack)
    cdc = DatabasePipeline(stack, tmp_path, cache, primary)
    current = [primary]
    port = listen(stack, lambda client: forward(client, current[0].port))
    url = primary.url.replace(str(primary.port), str(port))
    cdc.source_settings = f'url = "{url}"\nreplicas = ["{replica.url}"]'
    instance = cdc.run(BY_ID)
    cdc.settle()

    replica.pause_replication()
    cdc.fill(["product:1"])
    cdc.sql("UPDATE products SET sku = 'new' WHERE id = 1")
    instance.await_log(WAITING)
    assert cdc.cache.exists("product:1")
    replica.resume_replication()
    cdc.await_deletion("product:1")

    cdc.await_checkpoint()
    cdc.fill(["product:1", "product:2"])
    primary.kill()
    replica.promote()
    cdc.database = replica
    cdc.sql("UPDATE {db}.products SET sku = 'newer' WHERE id = 1")
    current[0] = replica
    cdc.settle()
    # GTIDs carry over to the new primary. A slot does not, which is a gap.
    assert cdc.keys() == (set() if kind == "postgres" else {"product:2"})
