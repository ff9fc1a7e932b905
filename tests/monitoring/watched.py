"""Processes with an HTTP port, and requests to it.

Tests import this before they name it as a plugin, hence: PYTEST_DONT_REWRITE
"""

import base64
import json
import re
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any

import pytest
from redis import Redis

from support import (
    BINARIES,
    HOST,
    PATIENCE_SECONDS,
    admin,
    is_listening,
    reserve_port,
    running,
    serving,
    wait_until,
)


@dataclass
class Reply:
    status: int
    text: str
    headers: dict[str, str]


@dataclass
class Node:
    port: int
    http_port: int
    process: subprocess.Popen[bytes]
    folder: Path

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.http_port}/"

    def call(self, *args: str | bytes | int) -> Any:  # noqa: ANN401
        with Redis(HOST, self.port) as client:
            return client.execute_command(*args)

    def get(
        self,
        path: str,
        login: str | None = None,
        headers: dict[str, str] | None = None,
        method: str = "GET",
        host: str = HOST,
        tls: ssl.SSLContext | None = None,
    ) -> Reply:
        headers = dict(headers or {})
        if login is not None:
            headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
        connection = (
            HTTPSConnection(host, self.http_port, timeout=PATIENCE_SECONDS, context=tls)
            if tls
            else HTTPConnection(host, self.http_port, timeout=PATIENCE_SECONDS)
        )
        with closing(connection):
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return Reply(response.status, response.read().decode(), dict(response.getheaders()))

    def metrics(self) -> dict[str, float]:
        return parse_metrics(self.get("/metrics").text)

    def state(self, login: str | None = None) -> dict[str, Any]:
        return dict(json.loads(self.get("/state", login).text))

    def ranking(self, title: str, login: str | None = None) -> list[str]:
        rankings = {ranking["title"]: ranking for ranking in self.state(login)["rankings"]}
        return [rank["name"] for rank in rankings[title]["ranks"]]


def parse_metrics(page: str) -> dict[str, float]:
    return {series: float(value) for series, value in re.findall(r"(?m)^(\w.*) (\S+)$", page)}


class Lab:
    """Starts processes, which end with the test."""

    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self.stack = stack
        self.folder = folder

    def port(self) -> int:
        return reserve_port(self.stack)

    def server(self, *options: str) -> Node:
        port, http_port = self.port(), self.port()
        folder = self.folder / str(port)
        options = ("--http-port", str(http_port), "--io-threads", "2", "--save", "", *options)
        process = self.stack.enter_context(serving(port, folder, *options))
        return Node(port, http_port, process, folder)

    def cluster_node(self) -> Node:
        options = ["--cluster-enabled", "yes", "--cluster-node-timeout", "5000"]
        return self.server(*options, "--cluster-port", str(self.port()))

    def cluster(self) -> list[Node]:
        """Three primaries, and a replica of the first."""
        nodes = [self.cluster_node() for _ in range(4)]
        first, second, third, replica = (node.address for node in nodes)
        admin("create", first, second, third)
        admin("add-node", first, replica, "--replica-of", first)
        wait_until(lambda: all(node.get("/readyz").status == 200 for node in nodes))
        return nodes

    def sentinel(self, primary: Node, *options: str) -> Node:
        port = self.port()
        place = ["--bind", HOST, "--port", str(port), "--dir", str(self.folder)]
        text = f"sentinel monitor shop {HOST} {primary.port} 1\n"
        return self.role("sentinel", "sentinel.conf", text, port, *place, *options)

    def proxy(self, *servers: Node) -> Node:
        port, addresses = self.port(), json.dumps([server.address for server in servers])
        text = f'listen = "{HOST}:{port}"\n[backends.main]\nservers = {addresses}\n'
        return self.role("proxy", "proxy.toml", text, port)

    def cdc_without_its_database(self, cache: Node) -> Node:
        text = f"""
            source.url = "mysql://cdc@{HOST}:{self.port()}"
            cache.url = "redis://{cache.address}"
            rule = [{{ table = "shop.products", delete = ["product:${{id}}"] }}]
        """
        return self.role("cdc", "cdc.toml", text, 0)

    def role(self, role: str, file_name: str, text: str, port: int, *options: str) -> Node:
        file, http_port = self.folder / file_name, self.port()
        file.write_text(text)
        command = [str(BINARIES / "larder"), role, str(file), "--http-port", str(http_port)]
        process = self.stack.enter_context(running([*command, *options]))
        # These roles have no data to load.
        ports = [http_port, port] if port else [http_port]
        wait_until(lambda: process.poll() is not None or all(map(is_listening, ports)))
        assert process.poll() is None, f"larder {role} did not start"
        return Node(port, http_port, process, self.folder)


@pytest.fixture(name="lab")
def lab_fixture(tmp_path: Path) -> Iterator[Lab]:
    with ExitStack() as stack:
        yield Lab(stack, tmp_path)
