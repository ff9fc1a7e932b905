"""A loopback port that passes connections on to a server of the test's own."""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, BaseServer, ThreadingTCPServer

from support import HOST

Session = Callable[[socket.socket], None]


def serve_in_background(stack: ExitStack, server: BaseServer) -> None:
    stack.enter_context(server)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    stack.callback(server.shutdown)


def listen(stack: ExitStack, session: Session) -> int:
    """Runs `session` for each connection, and returns the port."""

    class Handler(BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError, EOFError):
                session(self.request)

    server = ThreadingTCPServer((HOST, 0), Handler)
    server.daemon_threads = True
    serve_in_background(stack, server)
    return server.server_address[1]


def read_exactly(connection: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := connection.recv(count - len(data))):
            raise EOFError
        data += more
    return data


def copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def forward(
    client: socket.socket,
    port: int,
    copy_replies: Callable[[socket.socket, socket.socket], None] = copy,
) -> None:
    with socket.create_connection((HOST, port)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=copy, args=(client, server), daemon=True).start()
        copy_replies(server, client)


def server_tls(certificates: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "own.pem", certificates / "own.key")
    return context
