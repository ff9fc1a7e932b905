"""What `cargo install --git` and the Debian package give a user, outside the checkout.

Both share one build. It is not optimised, which would take a third of CI's time; LARDER_PROGRAM
names a release build to check in its place.
"""

import json
import os
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from rig import LARDER, ROOT, run, serving
from support import PATIENCE_SECONDS

KEYS = 200_000


@pytest.fixture(scope="module")
def installed(bytes_per_key: float, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Comes after the checkout's build has been measured, since cargo replaces that."""
    home = tmp_path_factory.mktemp("cargo")
    if "LARDER_PROGRAM" in os.environ:
        return Path(shutil.copy(LARDER, home))
    # Cargo takes a git checkout for unchanged, unless its commit is named.
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    command = ["cargo", "install", "--locked", "--git", ROOT.as_uri(), "--rev", commit, "larder"]
    command += ["--debug", "--root", str(home), "--target-dir", str(ROOT / "target")]
    subprocess.run(command, cwd=home, check=True)
    return home / "bin" / "larder"


@pytest.fixture(scope="module")
def system(installed: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """An empty root, in which dpkg has installed the package and run its scripts."""
    root = tmp_path_factory.mktemp("root")
    (root / "var/lib/dpkg").mkdir(parents=True)
    package = subprocess.check_output([ROOT / "packaging/deb", installed], text=True).strip()
    dpkg = ["fakeroot", "dpkg", f"--root={root}", f"--log={root}/dpkg.log"]
    dpkg += ["--force-depends", "--force-script-chrootless", "--force-bad-path"]
    subprocess.run([*dpkg, "--install", package], check=True)
    yield root
    subprocess.run([*dpkg, "--purge", "larder"], check=True)
    assert not (root / "usr/bin/larder").exists()


def serve_save_and_export(binary: Path, folder: Path, *lines: str) -> float:
    """Gives the memory that each key took."""
    with serving([binary, "server"], folder, *lines, f"dir {folder}") as server:

        def ask(*words: str | int) -> str:
            return run([binary, "cli", "-p", server.port, *words]).text

        options = ask("MEMORY", "MALLOC-STATS")
        assert re.search(r"opt\.dirty_decay_ms: 1000\b", options)
        assert re.search(r"opt\.tcache_nslots_large: 4\b", options)
        empty = int(str(server.field("used_memory")))
        ask("EVAL", "for i = 1, ARGV[1] do redis.call('SET', 'key:' .. i, i) end", 0, KEYS)
        full = int(str(server.field("used_memory")))
        assert ask("GET", "key:7") == "7\n"
        server.process.terminate()
        assert server.process.wait(PATIENCE_SECONDS) == 0
    lines_out = run([binary, "inspect", folder / "dump.rdb", "--export", "jsonl"]).raw.splitlines()
    assert sum(int(json.loads(line)["value"]) for line in lines_out) == KEYS * (KEYS + 1) // 2
    return (full - empty) / KEYS


@pytest.fixture(scope="module")
def bytes_per_key(tmp_path_factory: pytest.TempPathFactory) -> float:
    return serve_save_and_export(LARDER, tmp_path_factory.mktemp("checkout"))


def test_cargo_install(installed: Path, bytes_per_key: float, tmp_path: Path) -> None:
    assert serve_save_and_export(installed, tmp_path) == pytest.approx(bytes_per_key, rel=0.05)


def test_no_setting_lies_where_cargo_install_would_miss_it() -> None:
    assert not [path for name in (".cargo", "rust-toolchain*") for path in ROOT.glob(name)]


def test_debian_package(system: Path, bytes_per_key: float, tmp_path: Path) -> None:
    packaged = (system / "etc/larder/larder.conf").read_text().splitlines()
    lines = [line for line in packaged if not line.startswith(("port ", "dir "))]
    taken = serve_save_and_export(system / "usr/bin/larder", tmp_path, *lines)
    assert taken == pytest.approx(bytes_per_key, rel=0.05)
    assert (system / "etc/passwd").read_text().startswith("larder:")
    assert (system / "etc/larder/larder.conf").stat().st_mode & 0o007 == 0
    assert (system / "usr/share/bash-completion/completions/larder").stat().st_size > 0


@pytest.mark.parametrize(
    "name", ["larder", "larder-sentinel", "larder-proxy", "larder-cdc", "larder-tables"]
)
def test_systemd_accepts_the_unit(name: str, system: Path, tmp_path: Path) -> None:
    text = (system / f"usr/lib/systemd/system/{name}.service").read_text()
    unit = tmp_path / f"{name}.service"
    unit.write_text(text.replace("=/usr/bin/", f"={system}/usr/bin/"))
    verified = run(["systemd-analyze", "verify", unit])
    assert (verified.status, name in verified.errors) == (0, False), verified.errors


@pytest.mark.parametrize("name", ["larder", "larder-sentinel"])
def test_the_units_command_reports_and_stops(name: str, system: Path, tmp_path: Path) -> None:
    text = (system / f"usr/lib/systemd/system/{name}.service").read_text()
    binary, role, _, *options = text.partition("ExecStart=")[2].splitlines()[0].split()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"{tmp_path}/notify")
        systemd.settimeout(PATIENCE_SECONDS)
        command = ["env", f"NOTIFY_SOCKET={tmp_path}/notify", f"{system}{binary}", role]
        with serving(command, tmp_path, "daemonize yes", options=options) as server:
            assert b"READY=1" in systemd.recv(1024)
            server.process.terminate()
            assert server.process.wait(PATIENCE_SECONDS) == 0
