"""One server of each database for the whole run, and a fresh namespace and cache for each test."""

import functools
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from .databases import KINDS, Database
from .pipeline import Cache, DatabasePipeline

Databases = Callable[[str], Database]


@pytest.fixture(scope="session")
def databases() -> Iterator[Databases]:
    with ExitStack() as stack:
        yield functools.cache(lambda kind: KINDS[kind](stack).set_up())


@pytest.fixture
def stack() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@pytest.fixture(params=KINDS)
def kind(request: pytest.FixtureRequest) -> str:
    """Every database, unless the test has its own parameter of this name."""
    return str(request.param)


@pytest.fixture
def cache_kind() -> str:
    return "redis"


@pytest.fixture
def cache(stack: ExitStack, tmp_path: Path, cache_kind: str) -> Cache:
    return Cache(stack, tmp_path, cache_kind)


@pytest.fixture
def cdc(
    stack: ExitStack, tmp_path: Path, cache: Cache, databases: Databases, kind: str
) -> DatabasePipeline:
    return DatabasePipeline(stack, tmp_path, cache, databases(kind))


@pytest.fixture(scope="session")
def certificates(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Holds ca.pem, and own.pem with own.key for the loopback address."""
    folder = tmp_path_factory.mktemp("certificates")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2"
    leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        f"-subj /CN=cdc -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key {leaf}",
    ):
        subprocess.run(f"{request} {options}".split(), cwd=folder, check=True, capture_output=True)
    return folder
