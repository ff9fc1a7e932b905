"""The Python driver and cqlsh, each on one loopback port."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile, Session
from cassandra.policies import FallthroughRetryPolicy

from table_rig import HOST, PATIENCE_SECONDS, Tables

ONE_COPY = "{'class': 'SimpleStrategy', 'replication_factor': 1}"


@contextmanager
def connect(server: Tables, **options: object) -> Iterator[Session]:
    """No protocol version is given, so the driver works down from its latest."""
    profile = ExecutionProfile(
        request_timeout=PATIENCE_SECONDS, retry_policy=FallthroughRetryPolicy()
    )
    settings: dict[str, Any] = {
        "execution_profiles": {EXEC_PROFILE_DEFAULT: profile},
        "connect_timeout": PATIENCE_SECONDS,
        "control_connection_timeout": PATIENCE_SECONDS,
        "schema_event_refresh_window": 0,
        **options,
    }
    with Cluster([HOST], port=server.port, **settings) as cluster:
        yield cluster.connect()


def use_new_keyspace(session: Session, name: str) -> None:
    session.execute(f"CREATE KEYSPACE {name} WITH replication = {ONE_COPY}")
    session.set_keyspace(name)


def cqlsh(server: Tables, *arguments: str | Path, environment: dict[str, str] | None = None) -> str:
    """Runs with the server's folder for a home, so that nobody's settings apply."""
    patience = [f"--{wait}-timeout={int(PATIENCE_SECONDS)}" for wait in ("connect", "request")]
    command = [sys.executable, "-m", "cqlshlib", *patience, *arguments, HOST, str(server.port)]
    variables = {"HOME": str(server.folder), "LANG": "C.UTF-8", "TZ": "UTC", **(environment or {})}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # It warns of any server but the Cassandra that it was released with.
    return re.sub(r"WARNING: cqlsh was built against.*", "", done.stdout)
