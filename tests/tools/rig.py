"""Servers on free loopback ports, and runs of the program under test."""

import itertools
import os
import random
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from redis import Redis

from support import BINARIES, HOST, PATIENCE_SECONDS, loaded

ROOT = Path(__file__).parents[2]
LARDER = Path(os.environ.get("LARDER_PROGRAM", BINARIES / "larder")).absolute()
BUS_OFFSET = 10_000
# These and their bus ports lie below those that the system hands out.
PORTS = range(11_000, 11_000 + BUS_OFFSET)
RUN_OF_PORTS = 10
# Taken in turn, since a port that was given out may not be bound yet. The random start keeps two
# runs on one machine apart.
FIRST_PORTS = itertools.islice(
    itertools.cycle(PORTS[::RUN_OF_PORTS]), random.randrange(len(PORTS) // RUN_OF_PORTS), None
)


def program(name: str) -> list[str]:
    """The server that `name` stands for: larder, redis or valkey."""
    if name == "larder":
        return [str(LARDER), "server"]
    return [os.environ[f"LARDER_{name.upper()}_SERVER"]]


def redis_cli() -> Path:
    return Path(program("redis")[0]).with_name("redis-cli")


def free_ports(count: int = 1) -> int:
    """The first of a run of free ports, whose cluster bus ports are free too."""
    assert count <= RUN_OF_PORTS
    while True:
        first = next(FIRST_PORTS)
        with ExitStack() as probes, suppress(OSError):
            for port in range(first, first + count):
                for each in (port, port + BUS_OFFSET):
                    probes.enter_context(socket.socket()).bind((HOST, each))
            return first


@dataclass
class Server:
    port: int
    folder: Path
    process: subprocess.Popen[bytes]
    client: Redis

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def do(self, *words: str | bytes | int) -> object:
        return self.client.execute_command(*words)

    def field(self, name: str) -> object:
        info = self.client.info("all")
        assert isinstance(info, dict)
        return info.get(name)


@contextmanager
def serving(
    command: Sequence[str | Path],
    parent: Path,
    *lines: str,
    password: str | None = None,
    options: Sequence[str] = (),
) -> Iterator[Server]:
    """Starts a server or a sentinel from a file with these lines."""
    port = free_ports()
    folder = parent / str(port)
    folder.mkdir()
    basics = [f"bind {HOST}", f"port {port}", f"dir {folder}"]
    secrets = [f'requirepass "{password}"'] if password else []
    (folder / "main.conf").write_text("\n".join([*basics, *secrets, *lines, ""]))
    with (
        loaded([*command, folder / "main.conf", *options], folder) as process,
        Redis(HOST, port, password=password) as client,
    ):
        yield Server(port, folder, process, client)


@contextmanager
def cluster(parent: Path, name: str = "larder") -> Iterator[list[Server]]:
    """Three primaries, in the order of their slots."""
    with ExitStack() as stack:
        lines = ["cluster-enabled yes", "maxmemory 200mb", "maxmemory-policy allkeys-lru"]
        nodes = [stack.enter_context(serving(program(name), parent, *lines)) for _ in range(3)]
        created = larder("cluster", "create", "--yes", *(node.address for node in nodes))
        assert created.status == 0, created.errors
        yield nodes


@dataclass
class Run:
    status: int
    raw: bytes
    errors: str

    @property
    def text(self) -> str:
        return self.raw.decode()


def run(command: Sequence[str | Path | int], stdin: bytes = b"", **variables: str) -> Run:
    environment = os.environ | {"REDISCLI_AUTH": ""} | variables
    if not environment["REDISCLI_AUTH"]:
        del environment["REDISCLI_AUTH"]
    done = subprocess.run(
        [str(word) for word in command],
        input=stdin,
        env=environment,
        capture_output=True,
        timeout=PATIENCE_SECONDS,
    )
    return Run(done.returncode, done.stdout, done.stderr.decode())


def larder(*words: str | Path | int, stdin: bytes = b"", **variables: str) -> Run:
    return run([LARDER, *words], stdin, **variables)
