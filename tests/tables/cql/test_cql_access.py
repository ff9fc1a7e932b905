"""Passwords and TLS."""

import ssl
import subprocess
from pathlib import Path

import pytest
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import NoHostAvailable
from cql_rig import connect, cqlsh, use_new_keyspace

from table_rig import HOST, serving

CREDENTIALS = {"ada": "sécret"}


def test_only_the_right_password_gets_in(tmp_path: Path) -> None:
    with serving(tmp_path, "cql", credentials=CREDENTIALS) as server:
        for provider, message in [
            (None, "requires authentication"),
            (PlainTextAuthProvider("ada", "secret"), "password are incorrect"),
            (PlainTextAuthProvider("eve", "sécret"), "password are incorrect"),
        ]:
            with (
                pytest.raises(NoHostAvailable, match=message),
                connect(server, auth_provider=provider),
            ):
                pass
        assert "larder" in cqlsh(server, "-u", "ada", "-p", "sécret", "-e", "DESCRIBE CLUSTER")


def test_large_values_pass_both_ways_over_tls(tmp_path: Path) -> None:
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = f"req -x509 -nodes -newkey ed25519 -subj /CN=larder -addext subjectAltName=IP:{HOST}"
    subprocess.run(["openssl", *request.split(), "-out", certificate, "-keyout", key], check=True)
    options: list[str | Path] = ["--tls-cert-file", certificate, "--tls-key-file", key]
    context = ssl.create_default_context(cafile=certificate)
    provider = PlainTextAuthProvider("ada", "sécret")
    with (
        serving(tmp_path, "cql", options=options, credentials=CREDENTIALS) as server,
        connect(server, auth_provider=provider, ssl_context=context, compression=False) as session,
    ):
        use_new_keyspace(session, "private")
        session.execute("CREATE TABLE t (k int PRIMARY KEY, v blob)")
        value = bytes(range(256)) * 8192
        session.execute(session.prepare("INSERT INTO t (k, v) VALUES (1, ?)"), [value])
        assert session.execute("SELECT v FROM t").one().v == value
