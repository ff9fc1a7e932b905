"""Messages, well formed and not."""

import struct
from datetime import datetime

import bson
import pytest
from bson import Binary, Code, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.codec_options import CodecOptions
from bson.raw_bson import RawBSONDocument
from mongodb_rig import Document, Wire, frame, message, refused
from pymongo.database import Database

from table_rig import Tables

PING = {"ping": 1, "$db": "admin"}
MAX_DOCUMENT_BYTES = 16 << 20


def document(elements: bytes) -> bytes:
    return struct.pack("<i", len(elements) + 5) + elements + b"\0"


def nested(depth: int) -> bytes:
    sizes = (5 + 8 * level for level in range(depth, 0, -1))
    openings = b"".join(struct.pack("<i", size) + b"\x03a\0" for size in sizes)
    return openings + document(b"") + b"\0" * depth


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def test_op_query_serves_the_handshake_and_nothing_else(server: Tables) -> None:
    def query(wire: Wire, command: Document) -> Document:
        payload = b"\0\0\0\0admin.$cmd\0" + struct.pack("<ii", 0, -1) + bson.encode(command)
        wire.socket.sendall(frame(payload, operation=2004))
        reply = wire.receive()
        assert struct.unpack("<ii", reply[8:16]) == (7, 1)
        return bson.decode(reply[36:])

    with Wire(server.port) as wire:
        hello = query(wire, {"isMaster": 1, "helloOk": True})
        assert hello["ismaster"] and hello["helloOk"] and hello["setName"] == "one"
        assert query(wire, {"ping": 1})["codeName"] == "UnsupportedOpQueryCommand"


def test_a_checksum_is_checked(server: Tables) -> None:
    unsummed = message(PING, flags=1, more=b"\0\0\0\0")[:-4]
    with Wire(server.port) as wire:
        assert wire.exchange(unsummed + struct.pack("<I", crc32c(unsummed)))["ok"] == 1
        assert wire.exchange(unsummed + b"oops")["codeName"] == "ChecksumMismatch"


def test_more_to_come_gets_no_reply(server: Tables, db: Database[Document]) -> None:
    insert = message({"insert": "c", "documents": [{"_id": 1}], "$db": db.name}, flags=2)
    with Wire(server.port) as wire:
        assert wire.exchange(insert + message({"count": "c", "$db": db.name}))["n"] == 1


@pytest.mark.parametrize(
    "sent",
    [
        message(bson.encode(PING)[:-1] + b"\1"),
        message(b"\xff\xff\xff\x7f" + bson.encode(PING)[4:]),
        message(b"\xff\xff\xff\xff"),
        message(document(b"\x02ping\0\xff\xff\xff\x7fx\0")),
        message(document(b"\x02ping\0\2\0\0\0\xff\0")),
        message(document(b"\x63ping\0")),
        message(document(b"\x10ping\0\1\0\0\0\x03deep\0" + nested(100_000))),
        message(PING, flags=4),
        message(PING, more=b"\0" + bson.encode(PING)),
        message(PING, more=b"\1\xff\0\0\0documents\0"),
        message(PING, more=b"\7"),
        message({"ping": 1}),
        message({}),
        frame(b"\0\0\0\0"),
    ],
    ids=lambda sent: f"{len(sent)}",
)
def test_a_malformed_message_gets_an_error(server: Tables, sent: bytes) -> None:
    with Wire(server.port) as wire:
        reply = wire.exchange(sent)
        assert reply["ok"] == 0 and reply["errmsg"]
        assert wire.exchange(message(PING))["ok"] == 1


@pytest.mark.parametrize("length", [-1, 0, 15, 48_000_001, 2**31 - 1])
def test_a_length_out_of_bounds_ends_the_connection_at_once(server: Tables, length: int) -> None:
    with Wire(server.port) as wire:
        wire.socket.sendall(struct.pack("<i", length))
        assert wire.receive() == b""


def test_every_type_comes_back_byte_for_byte(db: Database[Document]) -> None:
    values: list[object] = [
        *(1, Int64(1), 1.0, -0.0, float("nan"), Decimal128("1.10"), "a\0é", None, True),
        *(Binary(b"\0\1", 128), ObjectId(), datetime(1960, 1, 1), Timestamp(1, 2), MinKey()),
        *(MaxKey(), Regex("a", "im"), Code("f"), Code("f", {"x": 1}), [[], {}], {"z": 1, "a": 2}),
    ]
    current = bson.encode({"_id": 1, **{f"f{-i}": value for i, value in enumerate(values)}})
    deprecated = b"\x06undefined\0" + b"\x0esymbol\0\2\0\0\0s\0" + b"\x0cpointer\0\2\0\0\0c\0"
    stored = document(current[4:-1] + deprecated + bytes(12))
    raw = db.c.with_options(CodecOptions(RawBSONDocument))
    raw.create_index("$**")
    raw.insert_one(RawBSONDocument(stored))
    assert [found.raw for found in raw.find()] == [stored]


def test_a_document_may_have_16_mb_and_no_more(server: Tables, db: Database[Document]) -> None:
    padding = MAX_DOCUMENT_BYTES - len(bson.encode({"_id": 1, "b": b""}))
    db.c.insert_many({"_id": i, "b": bytes(padding)} for i in range(2))
    assert [len(found["b"]) for found in db.c.find()] == [padding, padding]
    with Wire(server.port) as wire:
        too_large = {"insert": "c", "documents": [{"_id": 2, "b": bytes(padding + 1)}]}
        assert wire.command(too_large, db.name)["writeErrors"][0]["code"] == 10334


def test_a_regular_expression_cannot_stall_the_server(db: Database[Document]) -> None:
    db.c.insert_one({"text": "a" * 5000 + "!"})
    assert db.c.find_one({"text": {"$regex": "^(a+)+$"}}) is None


def test_what_is_not_supported_is_named(db: Database[Document]) -> None:
    with refused(59, "mapReduce"):
        db.command("mapReduce", "c")
    with refused(40415, "limt"):
        db.command("find", "c", limt=1)
    with refused(115, "showRecordId"):
        db.command("find", "c", showRecordId=True)
    with refused(115, "encryptedFields"):
        db.command("create", "c", encryptedFields={"fields": []})
