"""Processes that each have an address, behind a router that can drop their packets."""

import itertools
import signal
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stage import freeze

# From the block that is reserved for documentation. The soak itself runs on the router.
ROUTER = "192.0.2.1"
ADDRESSES = (f"192.0.2.{number}" for number in itertools.count(10))


def ip(lines: Iterable[str], *options: str) -> None:
    subprocess.run(["ip", *options, "-batch", "-"], input="\n".join(lines), text=True, check=True)


def mount_disk(folder: Path, megabytes: int) -> None:
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "disk", folder], check=True)


def start_router() -> None:
    # `ip` keeps the names of namespaces there.
    mount_disk(Path("/run"), 1)
    ip(["link set lo up"])
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


def add_machine(name: str) -> str:
    """Returns its address."""
    address = next(ADDRESSES)
    ip(
        [
            f"netns add {name}",
            f"link add name {name} type veth peer name eth0 netns {name}",
            f"address add {ROUTER} peer {address} dev {name}",
            f"link set dev {name} up",
        ]
    )
    inside = [f"address add {address} peer {ROUTER} dev eth0", "link set eth0 up", "link set lo up"]
    ip([*inside, f"route add default via {ROUTER}"], "-netns", name)
    return address


@contextmanager
def dropping(paths: Iterable[tuple[str, str]]) -> Iterator[None]:
    """Loses every packet from each first address to its second, and tells nobody."""
    rules = [f"from {source} to {target} blackhole" for source, target in paths]
    ip(f"rule add {rule}" for rule in rules)
    yield
    ip(f"rule del {rule}" for rule in rules)


class Process:
    def __init__(self, name: str, command: Sequence[str | Path], folder: Path) -> None:
        self.name, self.command = name, command
        self.log = folder / f"{name}.log"
        self.start()

    def __str__(self) -> str:
        return self.name

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.child = subprocess.Popen(self.command, stdout=log, stderr=log)

    def has_ended(self) -> bool:
        return self.child.poll() is not None

    @contextmanager
    def killed(self) -> Iterator[None]:
        self.child.kill()
        self.child.wait()
        yield
        self.start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        freeze(self.child)
        yield
        self.child.send_signal(signal.SIGCONT)


class Machine(Process):
    def __init__(self, name: str, command: Sequence[str | Path], folder: Path) -> None:
        self.address = add_machine(name)
        super().__init__(name, ["nsenter", f"--net=/run/netns/{name}", *command], folder)
