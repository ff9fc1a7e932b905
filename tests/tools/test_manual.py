"""The manual's examples run and print what it shows, and its links lead somewhere."""

import os
import pty
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from rig import LARDER, ROOT, free_ports, larder, program, redis_cli, serving

PAGES = {page.name: page for page in sorted((ROOT / "docs").glob("*.md"))}
# An example that starts servers gives them ports from 7000 to 7009, and pid files.
SHELL_PAGES = [
    "cluster.md",
    "deployment.md",
    "getting-started.md",
    "moving.md",
    "tls.md",
    "tools.md",
]
PORT = re.compile(r"\b700(\d)\b")
NEXT = "--- next command ---"


def blocks(page: Path, language: str) -> list[str]:
    fenced = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for name, text in fenced if name == language]


def steps(text: str, prompt: str) -> list[tuple[str, str]]:
    """Each command, with its continuations and here-document, and what it prints."""
    command = r"(?:[^\n]*<<END\n.*?^END|(?:[^\n]*\\\n)*[^\n]*)"
    step = rf"^{prompt} ({command})\n(.*?)(?=^{prompt} |\Z)"
    return re.findall(step, text, re.DOTALL | re.MULTILINE)


def assert_shows(command: str, expected: str, printed: str) -> None:
    """An ellipsis stands for any text."""
    pattern = ".*".join(map(re.escape, expected.strip().split("…")))
    printed = printed.replace("\r", "").strip()
    assert re.fullmatch(pattern, printed, re.DOTALL), f"{command}\nprinted\n{printed}"


def run_on_terminal(script: str, folder: Path) -> str:
    path = os.pathsep.join([str(folder / "bin"), str(redis_cli().parent), os.environ["PATH"]])
    ours, theirs = pty.openpty()
    printed = b""
    with subprocess.Popen(
        ["timeout", "120", "bash", "-ec", script],
        cwd=folder / "work",
        env={"PATH": path, "HOME": str(folder)},
        stdin=subprocess.DEVNULL,
        stdout=theirs,
        stderr=theirs,
    ) as shell:
        os.close(theirs)
        # Reading fails once the other side has closed.
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                printed += chunk
    os.close(ours)
    assert shell.returncode == 0, printed.decode()
    return printed.decode()


@pytest.mark.parametrize("name", SHELL_PAGES)
def test_shell_examples(name: str, tmp_path: Path) -> None:
    first = free_ports(10)
    text = PORT.sub(lambda port: str(first + int(port[1])), "".join(blocks(PAGES[name], "console")))
    session = steps(text, r"\$")
    assert session
    for folder in ("bin", "work"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/larder").symlink_to(LARDER)
    try:
        script = "".join(f"{command}\necho '{NEXT}'\n" for command, _ in session)
        outputs = run_on_terminal(script, tmp_path).split(NEXT)
    finally:
        for pidfile in tmp_path.rglob("*.pid"):
            with suppress(OSError):
                os.kill(int(pidfile.read_text()), signal.SIGKILL)
    for (command, expected), printed in zip(session, outputs[:-1], strict=True):
        assert_shows(command, expected, printed)


def conversations(page: Path) -> list[tuple[str, str]]:
    return [step for text in blocks(page, "") if text.startswith("> ") for step in steps(text, ">")]


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if conversations(page)])
def test_command_examples(name: str, tmp_path: Path) -> None:
    session = conversations(PAGES[name])
    script = "".join(f"{command}\nECHO '{NEXT}'\n" for command, _ in session)
    with serving(program("larder"), tmp_path) as server:
        done = larder("cli", "-p", server.port, "--no-raw", stdin=script.encode())
    for (command, expected), printed in zip(session, done.text.split(f'"{NEXT}"'), strict=False):
        assert_shows(command, expected, printed)
    assert done.text.count(NEXT) == len(session), done.errors


def test_the_reference_lists_the_commands_that_are_served(tmp_path: Path) -> None:
    reference = PAGES["commands.md"].read_text()
    with serving(program("larder"), tmp_path) as server:
        served = set(larder("cli", "-p", server.port, "COMMAND", "LIST").text.split())
    containers = {name.partition("|")[0] for name in served if "|" in name}
    listed = set()
    for name, second in re.findall(r"^\| `([^ `]+) ?([^ `]*)", reference.lower(), re.MULTILINE):
        listed.add(f"{name}|{second}" if name in containers and second else name)
    assert listed - containers - {"sentinel"} == served - containers


def test_links_lead_somewhere() -> None:
    def anchors(page: Path) -> set[str]:
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", it.lower()).replace(" ", "-") for it in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *PAGES.values()]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\(([^:)#]*)(?:#([^)]*))?\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken, "\n".join(broken)
