"""The Lua debugger, driven by the real redis-cli."""

from pathlib import Path

import pytest

from rig import program, redis_cli, run, serving
from support import HOST

SCRIPT = """local count = redis.call('INCRBY', KEYS[1], ARGV[1])
redis.debug('now', count)
local doubled = count * 2
return doubled
"""
COMMANDS = b"step\nbreak 4\ncontinue\nprint\ntrace\neval 6 * 7\nredis GET visits\nwhole\ncontinue\n"


@pytest.mark.parametrize(("option", "left"), [("--ldb", b"1"), ("--ldb-sync-mode", b"6")])
def test_a_session_reads_as_on_redis(tmp_path: Path, option: str, left: bytes) -> None:
    script = tmp_path / "script.lua"
    script.write_text(SCRIPT)
    shown = {}
    for name in ("redis", "larder"):
        with serving(program(name), tmp_path) as server:
            server.do("SET", "visits", 1)
            address = ["-h", HOST, "-p", str(server.port)]
            session = run(
                [redis_cli(), *address, option, "--eval", script, "visits", ",", 5],
                COMMANDS,
                REDISCLI_HISTFILE="/dev/null",
            )
            shown[name] = session.text.replace(server.address, "the server")
            assert server.do("GET", "visits") == left
    assert "<value> doubled = 12" in shown["larder"]
    assert shown["larder"] == shown["redis"]
