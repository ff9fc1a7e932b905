"""Protected mode, against a client whose address is not a loopback one.

Each test runs this file again in a network namespace of its own, which has no way out, and gives
its loopback interface a second address.
"""

import select
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from support import HOST, LARDER, PATIENCE_SECONDS, loaded, running

# From the block that is reserved for documentation.
OUTSIDE = "192.0.2.1"
PORT, TLS_PORT, NODE_PORT, BUS_PORT = 7000, 7001, 7002, 7003


@pytest.mark.parametrize("backend", ["auto", "mio"])
def test_strangers_are_refused_until_there_is_a_password(backend: str, tmp_path: Path) -> None:
    isolated = ["unshare", "--user", "--map-root-user", "--net"]
    with running([*isolated, sys.executable, __file__, backend, tmp_path]) as process:
        assert process.wait(PATIENCE_SECONDS) == 0


def ask(source: str, request: str, tls: ssl.SSLContext | None = None) -> str:
    """The first line that the server sends."""
    link = socket.create_connection((HOST, TLS_PORT if tls else PORT), 10, (source, 0))
    with tls.wrap_socket(link, server_hostname="localhost") if tls else link as link:
        link.sendall(f"{request}\r\n".encode())
        return link.makefile().readline().strip()


def check(tls: ssl.SSLContext) -> None:
    def assert_strangers_hear(start: str, request: str) -> None:
        for context in (None, tls):
            assert ask(OUTSIDE, request, context).startswith(start)

    assert_strangers_hear("-DENIED", "SET key value")
    assert ask(HOST, "EXISTS key") == ask(HOST, "EXISTS key", tls) == ":0"

    assert ask(HOST, "CONFIG SET protected-mode no") == "+OK"
    assert_strangers_hear("+PONG", "PING")
    assert ask(HOST, "CONFIG SET protected-mode yes") == "+OK"
    assert_strangers_hear("-DENIED", "PING")

    # Another user's password does not close the default user.
    assert ask(HOST, "ACL SETUSER ann on >secret") == "+OK"
    assert_strangers_hear("-DENIED", "AUTH ann secret")
    assert ask(HOST, "CONFIG SET requirepass secret") == "+OK"
    assert_strangers_hear("-NOAUTH", "GET key")
    assert_strangers_hear("+OK", "AUTH secret")


def check_bus() -> None:
    def greet(source: str) -> socket.socket:
        return socket.create_connection((HOST, BUS_PORT), PATIENCE_SECONDS, (source, 0))

    def is_open(link: socket.socket) -> bool:
        return not select.select([link], [], [], 0)[0]

    # Connections are taken in order, so the end of the second shows that the first has been judged.
    with greet(HOST) as neighbour, greet(OUTSIDE) as stranger:
        assert stranger.recv(1) == b""
        assert is_open(neighbour)


def main(backend: str, folder: str) -> None:
    pem = f"{folder}/server.pem"
    for command in [
        "ip link set lo up",
        f"ip address add {OUTSIDE}/32 dev lo",
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost"
        f" -addext subjectAltName=DNS:localhost -keyout {pem} -out {pem}",
    ]:
        subprocess.run(command.split(), check=True)
    options = (
        f"--bind {HOST} --port {PORT} --dir {folder} --io-backend {backend} --tls-port {TLS_PORT}"
        f" --tls-cert-file {pem} --tls-key-file {pem} --tls-auth-clients no"
    )
    with loaded([*LARDER, *options.split()], Path(folder)):
        check(ssl.create_default_context(cafile=pem))
    options = f"--bind {HOST} --port {NODE_PORT} --dir {folder} --cluster-port {BUS_PORT}"
    options += " --cluster-enabled yes --dbfilename node"
    with loaded([*LARDER, *options.split()], Path(folder)):
        check_bus()


if __name__ == "__main__":
    main(*sys.argv[1:])
