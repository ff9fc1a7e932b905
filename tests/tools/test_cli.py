"""`larder cli`, in pipes and on a terminal."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from rig import LARDER, Server, cluster, free_ports, larder, program, redis_cli, run, serving
from support import HOST, PATIENCE_SECONDS, await_end, wait_until

REPLIES = rb"""SET text "a b\n\xff\"quoted\""
GET text
GET missing
INCR count
RPUSH list 1 2 3 4 5 6 7 8 9 10 11
LRANGE list 0 -1
LRANGE missing 0 -1
HSET hash field value other thing
HGETALL hash
HGETALL missing
SADD set member
SMEMBERS set
SMEMBERS missing
ZADD scores 1.5 ann 2 bob
ZRANGE scores 0 -1 WITHSCORES
XADD stream 1-1 a b
XADD stream 1-2 c d
XREAD STREAMS stream 0
MULTI
PING
LRANGE list 0 1
EXEC
FLUSHALL
"""


@pytest.fixture
def server(tmp_path: Path) -> Iterator[Server]:
    with serving(program("larder"), tmp_path) as server:
        yield server


@pytest.mark.parametrize("protocol", [[], ["-3"]])
@pytest.mark.parametrize("style", ["--raw", "--no-raw"])
def test_prints_as_redis_cli_does(server: Server, protocol: list[str], style: str) -> None:
    options = ["-p", str(server.port), style, *protocol]
    ours = larder("cli", *options, stdin=REPLIES)
    assert (ours.status, ours.errors) == (0, "")
    assert ours.raw == run([redis_cli(), *options], REPLIES).raw


def test_passes_any_bytes_through(server: Server) -> None:
    blob = bytes(range(256)) * 4096
    assert larder("cli", "-p", server.port, "-x", "SET", "blob", stdin=blob).text == "OK\n"
    assert larder("cli", "-p", server.port, "GET", "blob").raw == blob + b"\n"
    assert larder("cli", "-p", server.port, "ECHO", "--raw").text == "--raw\n"
    assert larder("cli", "-p", server.port, "INCRBY", "n", "-5").text == "-5\n"


def test_reads_a_long_reply(server: Server) -> None:
    server.do("EVAL", "for i = 1, 300000 do redis.call('RPUSH', KEYS[1], i) end", 1, "list")
    lines = larder("cli", "-p", server.port, "LRANGE", "list", 0, -1).text.split()
    assert lines == [str(number) for number in range(1, 300_001)]


def test_exit_status_tells_a_refusal_from_a_failure(server: Server) -> None:
    refused = larder("cli", "-p", server.port, stdin=b"GET\nPING\n")
    assert (refused.status, refused.text) == (1, "PONG\n")
    assert refused.errors.startswith("ERR wrong number of arguments")
    assert larder("cli", "-p", server.port, "SHUTDOWN", "NOSAVE").status == 0
    await_end(server.process, server.port)
    failed = larder("cli", "-p", server.port, "PING")
    assert failed.status == 2
    assert f"cannot connect to {server.address}" in failed.errors


def test_reads_a_script_as_editors_save_it(server: Server) -> None:
    script = "\ufeffset a 1\r\n\r\n# a comment\r  GET a".encode()
    assert larder("cli", "-p", server.port, stdin=script).text == "OK\n1\n"


def test_a_bad_line_stops_a_script_before_its_transaction_runs(server: Server) -> None:
    stopped = larder("cli", "-p", server.port, stdin=b'MULTI\nSET a 1\nSET b "2\nEXEC\n')
    assert (stopped.status, stopped.errors) == (2, "larder: line 3: unbalanced quotes\n")
    assert server.do("DBSIZE") == 0


def test_urls_and_logins(tmp_path: Path) -> None:
    lines = [f"unixsocket {tmp_path}/socket", "user shop on >till ~* +@all"]
    with serving(program("larder"), tmp_path, *lines, password="p@ss/w") as server:

        def identity(*options: str, **variables: str) -> tuple[str, str]:
            done = larder("cli", *options, "CLIENT", "INFO", stdin=b"", **variables)
            fields = dict(field.split("=") for field in done.text.split())
            return fields["user"], fields["db"]

        assert identity(f"redis://:p%40ss%2Fw@{server.address}/3") == ("default", "3")
        assert identity(f"redis://p%40ss%2Fw@{server.address}") == ("default", "0")
        assert identity("-u", f"VALKEY://shop:till@{server.address}", "-n", "2") == ("shop", "2")
        assert identity(f"redis://shop@{server.address}", REDISCLI_AUTH="till") == ("shop", "0")
        assert identity(f"unix://shop:till@{tmp_path}/socket?db=5") == ("shop", "5")
        assert identity("-h", HOST, "-p", str(server.port), "-a", "p@ss/w") == ("default", "0")
        bare = ["-p", str(server.port), "-a", "p@ss/w", server.address]
        assert identity(*bare) == ("default", "0")
        for url in [f"redis://:hush@{server.address}", f"redis://:hush/hush@{server.address}"]:
            failed = larder("cli", url, "PING")
            assert failed.status == 2
            assert "hush" not in failed.errors


def test_tls_checks_the_name_unless_given_the_authority(tmp_path: Path) -> None:
    def issue(name: str, *options: str) -> None:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{tmp_path}/{name}.key", "-out", f"{tmp_path}/{name}.crt"]
        made = run(["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", *files, *options])
        assert made.status == 0

    authority, port = f"{tmp_path}/ca.crt", free_ports()
    issue("ca")
    issue("other")
    extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=DNS:localhost"]
    issue("server", "-CA", authority, "-CAkey", f"{tmp_path}/ca.key", *extensions)
    files = [f"tls-cert-file {tmp_path}/server.crt", f"tls-key-file {tmp_path}/server.key"]
    with serving(program("larder"), tmp_path, f"tls-port {port}", "tls-auth-clients no", *files):

        def ping(host: str, *options: str, system: str = f"{tmp_path}/other.crt") -> bool:
            url = f"rediss://{host}:{port}"
            return larder("cli", *options, url, "PING", SSL_CERT_FILE=system).text == "PONG\n"

        assert ping("localhost", system=authority)
        assert not ping(HOST, system=authority)
        assert not ping("localhost")
        assert ping(HOST, "--cacert", authority)
        assert not ping(HOST, "--cacert", f"{tmp_path}/other.crt")


def test_follows_a_cluster(tmp_path: Path) -> None:
    with cluster(tmp_path) as (first, second, third):

        def script(lines: str) -> list[str]:
            return larder("cli", "-p", first.port, stdin=lines.encode()).text.split()

        # The slots of b, c and a are on the first, the second and the third node.
        assert script("SET a 1\nSET b 2\nSET c 3\nGET a\nGET b") == ["OK", "OK", "OK", "1", "2"]
        assert [node.do("DBSIZE") for node in (first, second, third)] == [1, 1, 1]
        assert script("MULTI\nINCR a\nINCR a\nEXEC") == ["OK", "QUEUED", "QUEUED", "2", "3"]
        assert script("MULTI\nINCR b\nINCR a\nEXEC\nGET a\nGET b") == ["OK", "QUEUED", "3", "2"]
        assert script("WATCH b\nINCR a\nUNWATCH\nGET a") == ["OK", "OK", "3"]

        def ask(node: Server, *words: str) -> str:
            return larder("cli", "-p", node.port, "CLUSTER", *words).text.strip()

        slot = ask(first, "KEYSLOT", "b")
        assert ask(second, "SETSLOT", slot, "IMPORTING", ask(first, "MYID")) == "OK"
        assert ask(first, "SETSLOT", slot, "MIGRATING", ask(second, "MYID")) == "OK"
        assert script("SET {b}new 4\nGET b\nGET {b}new") == ["OK", "2", "4"]
        assert second.do("DBSIZE") == 2


@pytest.mark.parametrize("protocol", [[], ["-3"]])
def test_passes_messages_on_as_they_come(server: Server, protocol: list[str]) -> None:
    command = [str(LARDER), "cli", "-p", str(server.port), *protocol, "SUBSCRIBE", "news"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as listener:
        assert listener.stdout
        wait_until(lambda: server.do("PUBLISH", "news", "hello"))
        lines = [listener.stdout.readline().strip() for _ in range(6)]
        listener.terminate()
    assert lines == ["subscribe", "news", "1", "message", "news", "hello"]


def test_pushes_stay_out_of_raw_output(server: Server) -> None:
    script = b"CLIENT TRACKING ON\nGET a\nSET a 1\nPING\nUNSUBSCRIBE x y\nPING"
    done = larder("cli", "-3", "-p", server.port, stdin=script)
    unsubscribed = ["unsubscribe", "x", "0", "unsubscribe", "y", "0"]
    assert done.text.split() == ["OK", "OK", "PONG", *unsubscribed, "PONG"]
    assert "invalidate" in done.errors


class Terminal:
    def __init__(self, descriptor: int, process: subprocess.Popen[bytes]) -> None:
        self.descriptor, self.process, self.shown = descriptor, process, b""

    def type(self, keys: str, *expected: str) -> None:
        """Types, and waits for each text in turn."""
        os.write(self.descriptor, keys.encode())
        for text in expected:
            while text.encode() not in self.shown:
                assert select.select([self.descriptor], [], [], PATIENCE_SECONDS)[0], self.shown
                self.shown += os.read(self.descriptor, 4096)
            self.shown = self.shown.partition(text.encode())[2]


@contextmanager
def terminal(server: Server) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 50, 300, 0, 0))
    environment = {"HOME": str(server.folder), "TERM": "xterm"}
    command = [str(LARDER), "cli", "-p", str(server.port)]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen(command, env=environment, **streams)  # type: ignore[call-overload]
    try:
        opened = Terminal(ours, process)
        opened.type("", f"{server.address}> ")
        yield opened
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_hints_and_completes(server: Server) -> None:
    with terminal(server) as screen:
        screen.type("zincrb\t", "<key> <increment> <member>")
        screen.type(" board 2", " <member>")
        screen.type(" ann\r", '"2"', "> ")
        screen.type("CONFIG GE\t maxcli\t\r", '2) "10000"', "> ")
        screen.type("SET a 1 KEEPT\t\r", "OK", "> ")
        screen.type("help getdel\r", "GETDEL <key>", "> ")
        screen.type("select 3\r", "OK", "[3]> ")
        screen.type("multi\r", "OK", "[3](TX)> ")


def test_history_lasts_and_holds_no_secrets(server: Server) -> None:
    with terminal(server) as screen:
        screen.type("INCR visits\r", "(integer) 1", "> ")
        screen.type("AUTH hush\r", "(error)", "> ")
        screen.type("config set masterauth hush\r", "OK", "> ")
        screen.type("\x04")
        assert screen.process.wait(PATIENCE_SECONDS) == 0
    history = server.folder / ".larder_history"
    assert "hush" not in history.read_text()
    assert history.stat().st_mode & 0o077 == 0
    with terminal(server) as screen:
        screen.type("\x1b[A\r", "(integer) 2")


def connections_to(server: Server) -> int:
    """Those that are still open at the client's end."""
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    established = (remote for _, _, remote, state, *_ in rows if state == "01")
    return sum(remote.endswith(f":{server.port:04X}") for remote in established)


def test_the_prompt_outlives_an_interrupt_and_a_lost_connection(server: Server) -> None:
    with terminal(server) as screen:
        screen.type("SELECT 2\r", "OK", "[2]> ")
        screen.type("SUBSCRIBE news\r", "Reading messages")
        server.do("PUBLISH", "news", "\x1b[2J")
        screen.type("", r'3) "\x1b[2J"')
        screen.process.send_signal(signal.SIGINT)
        screen.type("", "[2]> ")
        screen.type("INCR n\r", "(integer) 1", "> ")
        server.do("CLIENT", "KILL", "TYPE", "normal")
        # Another worker closes it, perhaps after the reply.
        wait_until(lambda: connections_to(server) == 1)
        screen.type("INCR n\r", "(integer) 2")
    assert server.do("EXISTS", "n") == 0
