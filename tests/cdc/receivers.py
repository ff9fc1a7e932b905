"""HTTP servers that take what the sinks send, written to each product's API documentation."""

import json
import re
import threading
from contextlib import ExitStack
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from support import HOST

from .relay import serve_in_background, server_tls

Answer = tuple[int, str]


class Receiver:
    """A webhook. `failures` are the answers to its next requests."""

    def __init__(self, stack: ExitStack, certificates: Path | None = None) -> None:
        self.failures: list[Answer] = []
        self.events: list[Any] = []
        self.headers = Message()
        self.is_open = threading.Event()
        self.is_open.set()
        stack.callback(self.is_open.set)
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"])).decode()
                receiver.headers = self.headers
                receiver.is_open.wait()
                status, text = (
                    receiver.failures.pop(0)
                    if receiver.failures
                    else receiver.take(self.path, body)
                )
                self.send_response(status)
                self.send_header("location", "/elsewhere")
                self.send_header("content-length", str(len(text)))
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, format: str, *args: object) -> None:
                pass

        server = ThreadingHTTPServer((HOST, 0), Handler)
        if certificates:
            server.socket = server_tls(certificates).wrap_socket(server.socket, server_side=True)
        serve_in_background(stack, server)
        self.address = f"{HOST}:{server.server_port}"

    def take(self, path: str, body: str) -> Answer:
        self.path = path
        self.events.extend(json.loads(body))
        return 204, ""


class Elasticsearch(Receiver):
    def __init__(self, stack: ExitStack) -> None:
        self.documents: dict[tuple[str, str], Any] = {}
        # The statuses of the next items.
        self.item_failures: list[int] = []
        super().__init__(stack)

    def take(self, path: str, body: str) -> Answer:
        _, index, *endpoint = urlsplit(path).path.split("/")
        if endpoint == ["_delete_by_query"]:
            assert json.loads(body) == {"query": {"match_all": {}}}
            self.documents = {key: own for key, own in self.documents.items() if key[0] != index}
        if endpoint:
            return 200, '{"failures": [], "timed_out": false}'
        assert index == "_bulk" and body.endswith("\n")
        assert self.headers["content-type"] == "application/x-ndjson"
        lines = map(json.loads, body.splitlines())
        items = []
        for line in lines:
            [(action, target)] = line.items()
            source = None if action == "delete" else next(lines)
            items.append({action: self.apply(action, (target["_index"], target["_id"]), source)})
        return 200, json.dumps({"errors": "error" in str(items), "items": items})

    def apply(self, action: str, key: tuple[str, str], source: Any) -> dict[str, Any]:  # noqa: ANN401
        if self.item_failures:
            return {
                "status": self.item_failures.pop(0),
                "error": {"type": "es_rejected_execution_exception"},
            }
        if action == "delete":
            return {"status": 404 if self.documents.pop(key, None) is None else 200}
        if action == "update":
            assert source["doc_as_upsert"]
            source = self.documents.get(key, {}) | source["doc"]
        if source["sku"] == "unmappable":
            return {"status": 400, "error": {"type": "document_parsing_exception"}}
        self.documents[key] = source
        return {"status": 201}


class ClickHouse(Receiver):
    """One ReplacingMergeTree(_version, _deleted), ordered by id."""

    def take(self, path: str, body: str) -> Answer:
        [query] = parse_qs(urlsplit(path).query)["query"]
        if query == "TRUNCATE TABLE `store`.`products`":
            self.events.clear()
        elif re.fullmatch("INSERT INTO `store`.`products` FORMAT JSONEachRow", query):
            self.events.extend(map(json.loads, body.splitlines()))
        else:
            return 404, "Code: 60. DB::Exception: Unknown table"
        return 200, ""

    def final(self) -> dict[int, str]:
        latest = {row["id"]: row for row in sorted(self.events, key=lambda row: row["_version"])}
        return {key: row["sku"] for key, row in latest.items() if not row["_deleted"]}
