"""Processes and waiting, for tests of client libraries."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

HERE = Path(__file__).parent
BINARIES = HERE.parent.parent / "target" / "debug"
LARDER = (f"{BINARIES}/larder", "server")
HOST = "127.0.0.1"
PATIENCE_SECONDS = 60
# What larder, Redis and Valkey log once they have loaded their files.
READY = "Ready to accept connections"
# Cargo's options for the package in clients/rust.
RUST_HELPERS = (
    "--locked",
    f"--manifest-path={HERE.parent.parent}/clients/rust/Cargo.toml",
    f"--target-dir={BINARIES.parent}",
)


def wait_until(is_done: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_done():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


@contextmanager
def running(command: Sequence[str | Path], **environment: str) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a program in a process group of its own, which is killed afterwards."""
    with subprocess.Popen(
        command, cwd=HERE, env=os.environ | environment, process_group=0
    ) as child:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def run_to_success(command: Sequence[str | Path], url: str) -> None:
    with running(command, REDIS_URL=url) as process:
        assert process.wait(PATIENCE_SECONDS) == 0


def reserve_port(stack: ExitStack) -> int:
    """While its socket is bound, the port goes to nobody who does not ask for it by number."""
    reservation = stack.enter_context(socket.socket())
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((HOST, 0))
    return int(reservation.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def await_end(process: subprocess.Popen[bytes], port: int) -> None:
    process.wait(PATIENCE_SECONDS)
    # The kernel can close an io_uring listener a moment after its process has died.
    wait_until(lambda: not is_listening(port))


@contextmanager
def loaded(command: Sequence[str | Path], folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server or a sentinel, with its log in the folder, and waits until it has loaded.

    Only the log tells. A server listens while it loads, answers NOAUTH or NOPERM rather than
    LOADING to a stranger, and would count the question in INFO.
    """
    log = folder / "log"
    log.touch()
    earlier = log.stat().st_size

    def logged() -> str:
        return log.read_bytes()[earlier:].decode(errors="replace")

    with running([*command, "--logfile", log]) as server:
        try:
            wait_until(lambda: server.poll() is not None or READY in logged())
            assert server.poll() is None, "the server did not start"
            yield server
        finally:
            # pytest shows it if the test has failed.
            print(logged())


@contextmanager
def serving(
    port: int, folder: Path, *options: str, program: Sequence[str] = LARDER
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server on a loopback port, with its files in the folder."""
    folder.mkdir(exist_ok=True)
    place = ["--bind", HOST, "--port", str(port), "--dir", str(folder)]
    with loaded([*program, *place, *options], folder) as server:
        yield server
    await_end(server, port)


def admin(*args: str) -> None:
    command = [f"{BINARIES}/larder", "cluster", *args, "--yes"]
    subprocess.run(command, check=True, timeout=PATIENCE_SECONDS)
