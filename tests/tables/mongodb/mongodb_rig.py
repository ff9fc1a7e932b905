"""Clients of a MongoDB port: pymongo, and one that sends bytes as they are given."""

import os
import socket
import struct
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import bson
import pytest
from pymongo import MongoClient
from pymongo.errors import OperationFailure

from support import is_listening, reserve_port, wait_until
from table_rig import HOST, PATIENCE_SECONDS

Document = dict[str, Any]
Client = MongoClient[Document]

REPLICA_SET = ["--mongodb-replica-set", "one"]
OP_MSG = 2013


def connect(port: int, **options: Any) -> Client:  # noqa: ANN401
    patience = PATIENCE_SECONDS * 1000
    return MongoClient(HOST, port, **{"serverSelectionTimeoutMS": patience, **options})


@contextmanager
def real_mongod(folder: Path, options: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Runs the mongod that LARDER_MONGOD names. Gives its process id and its port."""
    with ExitStack() as stack:
        port = reserve_port(stack)
        place = [f"--bind_ip={HOST}", f"--port={port}", "--nounixsocket", f"--dbpath={folder}"]
        command = [os.environ["LARDER_MONGOD"], "--quiet", *place, *options]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        stack.callback(process.wait)
        stack.callback(process.kill)
        wait_until(lambda: is_listening(port))
        yield process.pid, port


@contextmanager
def refused(code: int, naming: str | None = None) -> Iterator[None]:
    with pytest.raises(OperationFailure, match=naming) as failure:
        yield
    assert failure.value.code == code, failure.value


def frame(payload: bytes, operation: int = OP_MSG) -> bytes:
    return struct.pack("<iiii", 16 + len(payload), 7, 0, operation) + payload


def message(body: Mapping[str, Any] | bytes, flags: int = 0, more: bytes = b"") -> bytes:
    encoded = body if isinstance(body, bytes) else bson.encode(body)
    return frame(struct.pack("<IB", flags, 0) + encoded + more)


class Wire:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((HOST, port), PATIENCE_SECONDS)
        self._input = self.socket.makefile("rb")

    def __enter__(self) -> "Wire":
        return self

    def __exit__(self, *_: object) -> None:
        self._input.close()
        self.socket.close()

    def receive(self) -> bytes:
        """The next message, or nothing if the server has hung up."""
        try:
            header = self._input.read(4)
        except ConnectionResetError:
            return b""
        return header and header + self._input.read(int.from_bytes(header, "little") - 4)

    def exchange(self, sent: bytes) -> Document:
        self.socket.sendall(sent)
        return bson.decode(self.receive()[21:])

    def command(self, body: Mapping[str, Any], database: str = "test") -> Document:
        return self.exchange(message({**body, "$db": database}))
