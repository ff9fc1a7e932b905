"""`larder inspect`, on files that larder, Redis and Valkey wrote."""

import csv
import io
import json
import os
import pty
import re
import shutil
import subprocess
from base64 import b64decode
from pathlib import Path
from select import select
from typing import Any

import pytest

from rig import LARDER, larder, program, run, serving
from support import PATIENCE_SECONDS, wait_until

FAR = 4_000_000_000_000
DATA = rf"""SET user:1:name Ann
SET "\xff\x00" "\xfe" PXAT {FAR}
SET session:9 x EX 600
RPUSH queue a 2 "é"
SADD tags red
ZADD scores 1.5 ann +inf bob
HSET user:1 name Ann
HPEXPIREAT user:1 {FAR} FIELDS 1 name
XADD events 1-1 kind click
FUNCTION LOAD "#!lua name=lib\nredis.register_function('f', function() return 1 end)"
SELECT 3
SETRANGE blob:large 1000000 x
"""


def saved(name: str, parent: Path, script: str) -> Path:
    with serving(program(name), parent) as server:
        assert larder("cli", "-p", server.port, stdin=f"{script}\nSAVE".encode()).status == 0
        return server.folder / "dump.rdb"


def exported(path: Path) -> list[dict[str, Any]]:
    done = larder("inspect", path, "--export", "jsonl")
    assert done.status == 0, done.errors
    return [json.loads(line) for line in done.raw.splitlines()]


def request(*words: str) -> bytes:
    return (f"*{len(words)}\r\n" + "".join(f"${len(it)}\r\n{it}\r\n" for it in words)).encode()


@pytest.mark.parametrize("name", ["larder", "redis", "valkey"])
def test_summarises_and_exports_an_rdb(name: str, tmp_path: Path) -> None:
    dump = saved(name, tmp_path, DATA)
    summary = larder("inspect", dump)
    assert summary.status == 0
    for row in [
        r"Keys: 9\. .* Libraries: 1\.",
        r" 4 .*% +string\n",
        r" 1 .*% +under an hour\n",
        r" 7 .*% +none\n",
        r" 2 .*% +user:\n",
        r"biggest keys\n.* string +none +3 +blob:large\n",
        r"is sound\.\n$",
    ]:
        assert re.search(row, summary.text), summary.text

    library, *keys = exported(dump)
    assert library["library"].startswith("#!lua name=lib")
    found = {str(it["key"]): (it["database"], it["type"], it["value"]) for it in keys}
    click = {"id": "1-1", "fields": [{"field": "kind", "value": "click"}]}
    scores = [{"member": "ann", "score": 1.5}, {"member": "bob", "score": "inf"}]
    assert found == {
        "user:1:name": (0, "string", "Ann"),
        "{'base64': '/wA='}": (0, "string", {"base64": "/g=="}),
        "session:9": (0, "string", "x"),
        "queue": (0, "list", ["a", "2", "é"]),
        "tags": (0, "set", ["red"]),
        "scores": (0, "zset", scores),
        "user:1": (0, "hash", [{"field": "name", "value": "Ann", "expires_at_ms": FAR}]),
        "events": (0, "stream", [click]),
        "blob:large": (3, "string", "\0" * 1_000_000 + "x"),
    }
    assert [it["expires_at_ms"] for it in keys].count(FAR) == 1


def test_a_key_never_becomes_a_formula(tmp_path: Path) -> None:
    cells = {
        "=1+1": "'=1+1",
        "+x": "'+x",
        "-2": "'-2",
        "@SUM(A1)": "'@SUM(A1)",
        " =1": "' =1",
        "'x": "''x",
        r"\t=1": r"\x09=1",
        r"a\n=1": r"a\x0a=1",
        r"a\",=1;=2": 'a",=1;=2',
        "é" * 300: "é" * 300,
    }
    dump = saved("larder", tmp_path, "\n".join(f'SET "{key}" 1' for key in cells))
    text = larder("inspect", dump, "--export", "csv").text
    assert {row["key"] for row in csv.DictReader(io.StringIO(text))} == set(cells.values())
    by_semicolons = csv.reader(io.StringIO(text), delimiter=";")
    assert all(len(row) == 1 for row in by_semicolons)


def test_finds_damage_in_an_rdb(tmp_path: Path) -> None:
    whole = saved("larder", tmp_path, "SET key some-value").read_bytes()
    file = tmp_path / "copy.rdb"
    for contents, cause in [
        (whole[:-12], "(key key)"),
        (whole.replace(b"some-value", b"same-value"), "the checksum is wrong"),
        (b"REDIS0099" + whole[9:], "RDB version 99 is not supported"),
        (b"", "the data ends too early"),
    ]:
        file.write_bytes(contents)
        done = larder("inspect", file, "--check")
        assert (done.status, done.text) == (1, "")
        assert cause in done.errors


def test_reads_past_the_data_of_a_module_that_larder_lacks(tmp_path: Path) -> None:
    module = b"\x81" + b64decode("someplaceAAA")[:8]
    fields = b"\x02\x01\x05\x03abc\x00"
    deadline = b"\xfc" + FAR.to_bytes(8, "little")
    records = [
        b"\xf7" + module + fields,
        deadline + b"\x07\x01m" + module + fields,
        b"\x00\x01k\x01v",
    ]
    (tmp_path / "dump.rdb").write_bytes(b"REDIS0011" + b"".join(records) + b"\xff" + bytes(8))
    done = larder("inspect", tmp_path / "dump.rdb")
    assert done.status == 1
    assert "larder cannot load" in done.errors
    assert re.search(r"Keys: 1\..* none +0 +k\n.* the module type someplace", done.text, re.DOTALL)


def test_exports_what_only_larder_has(tmp_path: Path) -> None:
    script = b"JSON.SET doc $ '{\"a\":[1]}'\nBF.ADD seen ann\nSAVE"
    with serving(program("larder"), tmp_path) as server:
        assert larder("cli", "-p", server.port, stdin=script).status == 0
        values = {it["key"]: it["value"] for it in exported(server.folder / "dump.rdb")}
        assert json.loads(values["doc"]) == {"a": [1]}
        server.do("RESTORE", "copy", 0, b64decode(values["seen"]["dump"]))
        assert larder("cli", "-p", server.port, "BF.EXISTS", "copy", "ann").text == "1\n"


def test_says_what_it_cannot_read(tmp_path: Path) -> None:
    (tmp_path / "notes").write_text("port 1")
    for path, cause in [
        (tmp_path / "missing", "No such file"),
        (tmp_path / "notes", "neither an RDB file nor an AOF"),
        (tmp_path, "holds no AOF manifest"),
    ]:
        done = larder("inspect", path)
        assert done.status == 2
        assert cause in done.errors


@pytest.mark.parametrize("name", ["larder", "redis"])
def test_repairs_a_torn_aof_into_a_copy_that_loads(name: str, tmp_path: Path) -> None:
    with serving(program(name), tmp_path, "appendfsync always") as server:
        server.do("SET", "old", 1)
        server.do("CONFIG SET", "appendonly", "yes")
        wait_until(lambda: not server.field("aof_rewrite_scheduled"))
        wait_until(lambda: not server.field("aof_rewrite_in_progress"))
        script = b"SET cart:1 a\nMULTI\nSET cart:2 b\nSET cart:3 c\nEXEC"
        assert larder("cli", "-p", server.port, stdin=script).status == 0
    folder, copy = server.folder / "appendonlydir", tmp_path / "copy"
    summary = larder("inspect", folder).text
    assert re.search(r"Keys: 1\..* 3 [^\n]*% +SET\n.* 3 [^\n]*% +cart:\n", summary, re.DOTALL)
    assert {"database": 0, "command": ["SET", "cart:1", "a"]} in exported(folder)
    assert "is sound, so no copy" in larder("inspect", folder, "--repair", copy).errors

    (log,) = folder.glob("*.incr.aof")
    torn = log.read_bytes()[:-3]
    log.write_bytes(torn)
    assert "is torn" in larder("inspect", folder, "--check").errors
    assert larder("inspect", folder, "--repair", copy).status == 0
    assert larder("inspect", folder, "--repair", copy).status == 2, "a copy is never replaced"
    assert log.read_bytes() == torn

    shutil.move(copy, tmp_path / "appendonlydir")
    strict = ["appendonly yes", "aof-load-truncated no", f"dir {tmp_path}"]
    with serving(program(name), tmp_path, *strict) as server:
        assert server.do("MGET", "old", "cart:1", "cart:2") == [b"1", b"a", None]


def test_every_cut_of_a_log_is_repaired_to_its_last_whole_write(tmp_path: Path) -> None:
    transaction = request("MULTI") + request("DEL", "a") + request("EXEC")
    writes = [request("SET", "a", "1"), b"#TS:1\r\n", transaction]
    whole, file = b"".join(writes), tmp_path / "log.aof"
    ends = [len(b"".join(writes[:count])) for count in range(len(writes) + 1)]
    for cut in sorted(set(range(len(whole))) - set(ends)):
        file.write_bytes(whole[:cut] + bytes(cut % 2 * 50))
        assert larder("inspect", file, "--repair", tmp_path / str(cut)).status == 0
        assert (tmp_path / str(cut)).read_bytes() == whole[: max(it for it in ends if it < cut)]


@pytest.mark.parametrize(
    ("middle", "cause"),
    [
        (b"garbage\r\n", "damaged at offset 27: expected '*', found 'g'"),
        (b"*2\r\n$3\r\nDEL\r\n$900\r\na\r\n", "a length runs past the end"),
        (request("SET", "a"), "wrong number of arguments"),
        (request("EXEC"), "do not pair up"),
        (request("FT.CREATE", "index"), "at offset 27: it has no command 'FT.CREATE'"),
    ],
)
def test_damage_in_a_log_is_not_cut_away(middle: bytes, cause: str, tmp_path: Path) -> None:
    file = tmp_path / "log.aof"
    file.write_bytes(request("SET", "a", "1") + middle + request("SET", "b", "2"))
    done = larder("inspect", file, "--repair", tmp_path / "copy")
    assert done.status == 1
    assert cause in done.errors
    assert not (tmp_path / "copy").exists()


def test_shows_its_progress_on_a_terminal() -> None:
    ours, theirs = pty.openpty()
    command = [str(LARDER), "inspect", "/dev/stdin", "--check"]
    # It is still reading for as long as the pipe is open.
    with subprocess.Popen(command, env={"TERM": "xterm"}, stdin=subprocess.PIPE, stderr=theirs):
        shown = b""
        while not re.search(rb"B/s, .* left", shown):
            assert select([ours], [], [], PATIENCE_SECONDS)[0], shown
            shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_memory_does_not_grow_with_the_file() -> None:
    def peak_kb(header: bytes, record: bytes, count: int) -> int:
        command = [str(LARDER), "inspect", "/dev/stdin"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as child:
            assert child.stdin
            child.stdin.write(header)
            for number in range(count):
                child.stdin.write(record.replace(b"######", b"%06d" % number))
            status = Path(f"/proc/{child.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0])

    key = b"\x00\x06######\x50\x00" + b"v" * 4096
    for header, record in [(b"REDIS0011", key), (b"", request("SET", "######", "v" * 4096))]:
        assert peak_kb(header, record, 50_000) < peak_kb(header, record, 1000) + 20_000


@pytest.mark.parametrize("start", [b"REDIS0011\x00\x01k\x80\x7f\0\0\0", b"*1\r\n$999999999\r\n"])
def test_a_wild_length_stops_at_the_limit(start: bytes, tmp_path: Path) -> None:
    (tmp_path / "file").write_bytes(start + b"x" * 4_000_000)
    done = larder("inspect", tmp_path / "file", "--record-limit", 1)
    assert done.status == 2
    assert "--record-limit" in done.errors


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_ends_quietly_when_its_reader_has_enough(form: str, tmp_path: Path) -> None:
    (tmp_path / "log").write_bytes(request("SET", "a", "1") * 50_000)
    done = run(["sh", "-c", f"'{LARDER}' inspect '{tmp_path}/log' --export {form} | head -1"])
    assert (done.text.count("\n"), done.errors) == (1, "")
