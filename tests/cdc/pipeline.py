"""A `larder cdc` process, with its configuration and its cache."""

import itertools
import os
import signal
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from redis import Redis

from support import BINARIES, HOST, is_listening, reserve_port, serving, wait_until

from .databases import Database

PROGRAM = os.environ.get("LARDER_PROGRAM", f"{BINARIES}/larder")
NUMBERS = itertools.count(1)

PRODUCTS = "CREATE TABLE products (id int PRIMARY KEY, sku varchar(40), category_id int)"
TOUCH = "UPDATE products SET category_id = category_id + 1 WHERE id = 1"
BY_ID = 'table = "{db}.products"\ndelete = ["product:${id}"]'
BY_ID_AND_SKU = 'table = "{db}.products"\ndelete = ["product:${id}", "sku:${sku}"]'
AS_JSON = 'table = "{db}.products"\nset = { key = "product:${id}" }'
MARKERS = 'table = "{db}.markers"\ndelete = ["marker:${id}"]'


class Cache:
    """A cache server of one kind: larder, redis or valkey."""

    def __init__(self, stack: ExitStack, folder: Path, kind: str, *options: str) -> None:
        self.port = reserve_port(stack)
        self.url = f"redis://{HOST}:{self.port}"
        self.stack = stack
        self.folder = folder / f"cache-{self.port}"
        self.options = ("--save", "", *options)
        self.program = (
            [PROGRAM, "server"]
            if kind == "larder"
            else [os.environ[f"LARDER_{kind.upper()}_SERVER"]]
        )
        self.client: Any = stack.enter_context(
            Redis(HOST, self.port, decode_responses=True, protocol=2)
        )
        self.start()

    def start(self) -> None:
        server = serving(self.port, self.folder, *self.options, program=self.program)
        self.process = self.stack.enter_context(server)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        wait_until(lambda: not is_listening(self.port))


class Instance:
    def __init__(self, stack: ExitStack, file: Path, *args: str, **environment: str) -> None:
        self.log_file = file.with_name(f"{next(NUMBERS)}.log")
        self.port = reserve_port(stack)
        http = [] if "--dry-run" in args else ["--http-port", str(self.port)]
        with self.log_file.open("wb") as log:
            command = [PROGRAM, "cdc", str(file), *http, *args]
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | environment
            )
        stack.callback(lambda: print(self.log))
        stack.callback(self.kill)

    @property
    def log(self) -> str:
        return self.log_file.read_text()

    def await_log(self, text: str, count: int = 1) -> Self:
        self.wait_until(lambda: self.log.count(text) >= count)
        return self

    def wait_until(self, is_done: Callable[[], object]) -> None:
        def holds() -> object:
            assert self.process.poll() is None, self.log
            return is_done()

        wait_until(holds)

    def metric(self, name: str, sink: str = "cache") -> float:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{HOST}:{self.port}/metrics") as response:
            lines = response.read().decode().splitlines()
        start = f'larder_cdc_{name}{{sink="{sink}"}} '
        return next(float(line.removeprefix(start)) for line in lines if line.startswith(start))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait() == 0


class Pipeline:
    """Has a namespace of its own, which `{db}` stands for in its configuration."""

    def __init__(self, stack: ExitStack, folder: Path, cache: Cache) -> None:
        self.stack = stack
        self.name = f"t{next(NUMBERS)}"
        self.file = folder / "cdc.toml"
        self.cache: Any = cache.client
        self.cache_settings = f'url = "{cache.url}"'
        self.source_settings = ""
        self.sinks: list[str] = []

    def commit_marker(self, number: int) -> None:
        raise NotImplementedError

    def configure(self, *rules: str) -> Self:
        parts = [
            f'name = "{self.name}"',
            "[source]",
            self.source_settings,
            "[cache]",
            self.cache_settings,
        ]
        parts += [f"[[rule]]\n{rule}" for rule in (*rules, MARKERS)]
        parts += [f"[[sink]]\n{sink}" for sink in self.sinks]
        self.file.write_text("\n".join(parts).replace("{db}", self.name))
        return self

    def launch(self, *args: str, **environment: str) -> Instance:
        return Instance(self.stack, self.file, *args, **environment)

    def start(self, *args: str, **environment: str) -> Instance:
        self.instance = self.launch(*args, **environment)
        return self.instance.await_log(": reading ", 1 + len(self.sinks))

    def run(self, *rules: str) -> Instance:
        return self.configure(*rules).start()

    def refusal(self, *args: str) -> str:
        """The output of a command that must fail."""
        done = self.finish(*args)
        assert done.returncode != 0, done.stdout
        return done.stdout

    def finish(self, *args: str) -> subprocess.CompletedProcess[str]:
        command = [PROGRAM, "cdc", *args, str(self.file)]
        return subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60
        )

    def settle(self) -> None:
        """Returns once all that was committed has been applied."""
        # A scan in the first marker's batch runs after its delete, but before the second's.
        for number in (next(NUMBERS), next(NUMBERS)):
            key = f"marker:{number}"
            self.cache.set(key, "x")
            self.commit_marker(number)
            self.await_deletion(key)

    def await_deletion(self, key: str) -> None:
        self.instance.wait_until(lambda: not self.cache.exists(key))

    def fill(self, keys: Iterable[str]) -> None:
        batch = self.cache.pipeline(transaction=False)
        for key in keys:
            batch.set(key, "cached")
        batch.execute()

    def fill_late(
        self, key: str, change: Callable[[], object], second_delete_seconds: float
    ) -> None:
        """Fills the key between a change's two deletes. On a busy machine that takes some tries."""

        def is_in_time() -> bool:
            self.fill([key])
            start = time.monotonic()
            change()
            self.await_deletion(key)
            self.fill([key])
            return time.monotonic() - start < second_delete_seconds

        wait_until(is_in_time)

    def keys(self) -> set[str]:
        return {
            key for key in self.cache.scan_iter(count=10000) if not key.startswith("larder:cdc:")
        }

    def survivors(self, keys: str, change: Callable[[], object]) -> str:
        """Which of the keys, in a list with spaces, a change leaves in the cache."""
        self.settle()
        self.fill(keys.split())
        change()
        self.settle()
        return " ".join(key for key in keys.split() if self.cache.exists(key))


class DatabasePipeline(Pipeline):
    def __init__(self, stack: ExitStack, folder: Path, cache: Cache, database: Database) -> None:
        super().__init__(stack, folder, cache)
        self.database = database
        self.source_settings = f'url = "{database.url}"'
        database.create_namespace(self.name)
        stack.callback(database.tidy)
        self.sql("CREATE TABLE markers (id int PRIMARY KEY)", PRODUCTS)
        if database.kind == "postgres":
            self.sql("ALTER TABLE products REPLICA IDENTITY FULL")
        self.sql("INSERT INTO products VALUES (1, 'a', 10), (2, 'b', 20)")

    def sql(self, *statements: str) -> list[tuple[Any, ...]]:
        return self.database.sql(*(one.replace("{db}", self.name) for one in statements))

    def commit_marker(self, number: int) -> None:
        self.sql(f"INSERT INTO {{db}}.markers VALUES ({number})")

    def after(self, keys: str, *statements: str) -> str:
        return self.survivors(keys, lambda: self.sql(*statements))

    def await_checkpoint(self) -> None:
        """Returns once a restart would replay nothing that was committed before."""
        self.settle()
        self.move_checkpoint()
        self.move_checkpoint()

    def move_checkpoint(self) -> None:
        key = f"larder:cdc:{self.name}:checkpoint:0"
        before = self.cache.get(key)
        self.commit_marker(next(NUMBERS))
        self.instance.wait_until(lambda: self.cache.get(key) != before)
