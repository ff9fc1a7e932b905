"""Servers, proxies and etcd for one test, and a client that hides nothing."""

import json
import os
import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from rig import LARDER, Server, larder, program, serving
from support import (
    HOST,
    PATIENCE_SECONDS,
    await_end,
    is_listening,
    loaded,
    reserve_port,
    running,
    wait_until,
)


class Error(str):
    """An error reply."""


class Push(list[Any]):
    """A RESP3 push."""


class Client:
    """Never retries, reconnects or follows a redirection. Strings are Latin-1."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.input = connection.makefile("rb")

    def __call__(self, *words: object) -> Any:  # noqa: ANN401
        self.send(words)
        return self.read()

    def send(self, *requests: Sequence[object]) -> None:
        lines = []
        for words in requests:
            lines.append(f"*{len(words)}")
            lines += [f"${len(str(word))}\r\n{word}" for word in words]
        self.socket.sendall("".join(f"{line}\r\n" for line in lines).encode("latin-1"))

    def pipeline(self, requests: Sequence[Sequence[object]]) -> list[Any]:
        self.send(*requests)
        return [self.read() for _ in requests]

    def read(self) -> Any:  # noqa: ANN401
        line = self.input.readline().decode("latin-1")
        if not line:
            raise ConnectionError("the connection was closed")
        kind, text = line[0], line[1:-2]
        if kind == "_" or (kind in "$*" and text == "-1"):
            return None
        if kind in "$=":
            return self.input.read(int(text) + 2)[:-2].decode("latin-1")
        if kind in "*~>":
            return (Push if kind == ">" else list)(self.read() for _ in range(int(text)))
        if kind == "%":
            return {self.read(): self.read() for _ in range(int(text))}
        return {":": int, ",": float, "-": Error}.get(kind, str)(text)

    def fields(self, *words: object) -> dict[str, str]:
        return pairs(self(*words))

    def info(self, name: str) -> str:
        lines = (line.partition(":") for line in self("INFO").splitlines())
        return str(next(value for field, _, value in lines if field == name))

    def scan(self, *options: object) -> set[str]:
        cursor, keys = "0", set[str]()
        while True:
            cursor, page = self("SCAN", cursor, *options)
            keys.update(page)
            if cursor == "0":
                return keys


def pairs(items: Sequence[str]) -> dict[str, str]:
    return dict(zip(items[::2], items[1::2], strict=True))


def addresses(servers: Sequence[Server]) -> str:
    return json.dumps([server.address for server in servers])


def pool(servers: Sequence[Server], name: str = "main", options: str = "") -> str:
    return f"[backends.{name}]\nservers = {addresses(servers)}\n{options}\n"


def metrics_at(port: int) -> dict[str, float]:
    with build_opener(ProxyHandler({})).open(f"http://{HOST}:{port}/metrics") as response:
        lines = response.read().decode().splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {series: float(value) for series, _, value in samples}


def freeze(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


def kill(server: "Server | Proxy") -> None:
    server.process.kill()
    await_end(server.process, server.port)


@dataclass
class Proxy:
    port: int
    file: Path
    process: subprocess.Popen[bytes]
    client: Client

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def rewrite(self, text: str) -> None:
        self.file.write_text(f'listen = "{self.address}"\n{text}')

    def key_on(self, server: Server, stem: str = "key") -> str:
        keys = (f"{stem}{number}" for number in range(10_000))
        return next(key for key in keys if self.client("PROXY", "WHERE", key)[1] == server.address)

    def state_of(self, server: Server) -> dict[str, str]:
        rows = map(pairs, self.client("PROXY", "BACKENDS"))
        return next((row for row in rows if row["address"] == server.address), {})

    def move(self, *options: str) -> str:
        done = larder("proxy", "move", self.address, *options)
        assert done.status == 0, done.errors
        return done.text

    def move_status(self) -> dict[str, str]:
        return self.client.fields("PROXY", "MOVE", "STATUS")


class Stage:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self.stack, self.folder = stack, folder

    def port(self) -> int:
        return reserve_port(self.stack)

    def connect(self, port: int) -> Client:
        connection = socket.create_connection((HOST, port), PATIENCE_SECONDS)
        client = Client(self.stack.enter_context(connection))
        self.stack.enter_context(client.input)
        return client

    def launch(self, command: Sequence[str | Path], port: int) -> subprocess.Popen[bytes]:
        """For a program that has no data to load."""
        process = self.stack.enter_context(running(command))
        wait_until(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None, f"{command[0]} did not start"
        return process

    def server(self, *lines: str, kind: str = "larder", password: str | None = None) -> Server:
        basics = ['save ""', "repl-diskless-sync-delay 0", "enable-debug-command yes"]
        started = serving(program(kind), self.folder, *basics, *lines, password=password)
        return self.stack.enter_context(started)

    def servers(self, count: int) -> list[Server]:
        return [self.server() for _ in range(count)]

    def restart(self, server: Server, kind: str = "larder") -> None:
        command: list[str | Path] = [*program(kind), server.folder / "main.conf"]
        server.process = self.stack.enter_context(loaded(command, server.folder))

    def replica(self, primary: Server) -> Server:
        replica = self.server(f"replicaof {HOST} {primary.port}")
        wait_until(lambda: replica.field("master_link_status") == "up")
        return replica

    def cluster(self, *lines: str, kind: str = "larder", replicas: int = 0) -> list[Server]:
        """Three primaries in the order of their slots, and then replicas of the first."""
        lines = ("cluster-enabled yes", "cluster-node-timeout 3000", *lines)
        nodes = [self.server(*lines, kind=kind) for _ in range(3 + replicas)]
        first, *others = (node.address for node in nodes)
        steps = [["create", first, *others[:2]]]
        steps += [["add-node", first, replica, "--replica-of", first] for replica in others[2:]]
        for step in steps:
            done = larder("cluster", *step, "--yes")
            assert done.status == 0, done.errors
        wait_until(lambda: all(it.field("master_link_status") == "up" for it in nodes[3:]))
        return nodes

    def proxy(self, text: str, *options: str, threads: int = 2) -> Proxy:
        port = self.port()
        file = self.folder / f"{port}.toml"
        file.write_text(f'listen = "{HOST}:{port}"\n{text}')
        return self.proxy_on(file, port, *options, threads=threads)

    def proxy_on(self, file: Path, port: int, *options: str, threads: int = 2) -> Proxy:
        process = self.launch([LARDER, "proxy", file, "--threads", str(threads), *options], port)
        proxy = Proxy(port, file, process, self.connect(port))
        proxy.client("PING")
        return proxy

    def etcd(self, *options: str, port: int = 0) -> tuple[str, subprocess.Popen[bytes]]:
        """Gives its URL."""
        port, peer = port or self.port(), f"http://{HOST}:{self.port()}"
        url = f"http://{HOST}:{port}"
        places = (
            f"--data-dir {self.folder}/etcd --listen-client-urls {url} --advertise-client-urls "
            f"{url} --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} "
            f"--initial-cluster default={peer} --heartbeat-interval 20 --election-timeout 100 "
            f"--logger zap --log-outputs {self.folder}/etcd.log"
        )
        process = self.launch(["etcd", *places.split(), *options], port)
        wait_until(lambda: "serving client traffic" in (self.folder / "etcd.log").read_text())
        return url, process

    def certificate(self) -> tuple[Path, Path, Path]:
        """An authority, and a certificate and its key that suit servers and clients."""
        ca, ca_key, cert, key = (self.folder / name for name in ("ca", "ca-key", "cert", "key"))
        start = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        for rest in (
            f"-subj /CN=authority -out {ca} -keyout {ca_key}",
            f"-subj /CN=node -out {cert} -keyout {key} -CA {ca} -CAkey {ca_key} "
            f"-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{HOST}",
        ):
            subprocess.run(f"{start} {rest}".split(), check=True, capture_output=True)
        return ca, cert, key


def new_stage(tmp_path: Path) -> Iterator[Stage]:
    with ExitStack() as stack:
        yield Stage(stack, tmp_path)
