"""`larder tables` on free loopback ports."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from support import BINARIES, HOST, PATIENCE_SECONDS, is_listening, reserve_port, wait_until

__all__ = ["HOST", "PATIENCE_SECONDS", "PROGRAM", "ROOT", "Tables", "serving", "wait_until"]

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("LARDER_PROGRAM", BINARIES / "larder")).absolute()


@dataclass
class Tables:
    """One server. Its ports and its data stay the same when it is started again."""

    folder: Path
    ports: dict[str, int]
    options: Sequence[str | Path]
    environment: Mapping[str, str]
    process: subprocess.Popen[bytes] = field(init=False)

    @property
    def port(self) -> int:
        """That of the first protocol."""
        return next(iter(self.ports.values()))

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def start(self) -> None:
        ports = [f"--{name}-port={port}" for name, port in self.ports.items()]
        command = [PROGRAM, "tables", "--dir", self.data, *ports, *self.options]
        with (self.folder / "log").open("ab") as log:
            # Python ignores SIGXFSZ, which lets a test fill the disk by limiting a file's size.
            self.process = subprocess.Popen(
                command,
                env={**os.environ, **self.environment},
                stdout=log,
                stderr=log,
                restore_signals=False,
            )
        ports_open = self.ports.values()
        wait_until(lambda: self.process.poll() is not None or all(map(is_listening, ports_open)))
        assert self.process.poll() is None, self.log()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait(PATIENCE_SECONDS)

    def stop(self) -> int:
        """Sends SIGTERM, and gives the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE_SECONDS)

    def restart(self) -> None:
        """Kills it with SIGKILL, and starts it again."""
        self.kill()
        self.start()


@contextmanager
def serving(
    folder: Path,
    *protocols: str,
    options: Sequence[str | Path] = (),
    credentials: Mapping[str, str] | None = None,
) -> Iterator[Tables]:
    """Serves `dynamodb`, `mongodb`, `cql` or `http`, with its data and its log in the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = "\n".join(f"{name}:{secret}" for name, secret in (credentials or {}).items())
    with ExitStack() as stack:
        ports = {protocol: reserve_port(stack) for protocol in protocols}
        server = Tables(folder, ports, options, {"LARDER_TABLES_CREDENTIALS": lines})
        try:
            server.start()
            yield server
        finally:
            if hasattr(server, "process"):
                server.kill()
