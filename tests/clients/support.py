"""Processes and waiting, for tests of client libraries."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

HERE = Path(__file__).parent
BINARIES = HERE.parent.parent / "target" / "debug"
PATIENCE_SECONDS = 60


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
