"""The program's help, completions and logs."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from rig import LARDER, free_ports, larder, program, serving
from support import HOST


def subcommands(*words: str) -> list[list[str]]:
    listing = larder(*words, "--help").text.partition("Commands:\n")[2].partition("\n\n")[0]
    names = [name for name in re.findall(r"^  (\S+)", listing, re.MULTILINE) if name != "help"]
    return [list(words), *(found for name in names for found in subcommands(*words, name))]


def test_every_command_and_option_has_help() -> None:
    for words in subcommands():
        done = larder(*words, "--help")
        assert done.status == 0
        assert not done.text.startswith("Usage:"), words
        # An option's name is followed by words, on its line or the next.
        bare = re.findall(r"^ {2,6}[-<\[]\S*(?: \S+)* *\n(?! {8,}\S)", done.text, re.MULTILINE)
        assert bare == [], words
        assert not re.search(r"^ {2,6}-.*>  +\[default", done.text, re.MULTILINE), words


@pytest.mark.parametrize("role", ["server", "sentinel"])
def test_help_and_version_are_not_taken_for_configuration(role: str) -> None:
    assert larder(role, "--maxmemory", "1mb", "--help") == larder(role, "--help")
    assert larder(role, "--version").text.split()[1] == larder("--version").text.split()[1]


def test_completions_work_in_bash(tmp_path: Path) -> None:
    (tmp_path / "script").write_text(larder("completions", "bash").text)
    typed = "COMP_WORDS=(larder inspect --rep); COMP_CWORD=2; _larder larder --rep inspect"
    script = f'source {tmp_path}/script; {typed}; echo "${{COMPREPLY[@]}}"'
    assert subprocess.check_output(["bash", "-c", script], text=True) == "--repair\n"


def test_the_proxy_logs_json(tmp_path: Path) -> None:
    with serving(program("larder"), tmp_path) as server:
        lines = f'listen = "{HOST}:{free_ports()}"\nbackends.main.servers = ["{server.address}"]'
        (tmp_path / "proxy.toml").write_text(lines)
        command = [str(LARDER), "proxy", f"{tmp_path}/proxy.toml", "--log-format", "json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as proxy:
            assert proxy.stdout
            line = proxy.stdout.readline()
            proxy.kill()
    assert json.loads(line)["role"] == "proxy"


def test_a_mistyped_command_is_named() -> None:
    done = larder("doctr")
    assert done.status == 1
    assert "'doctr' is neither a command nor a file" in done.errors
