"""Logins and TLS."""

import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from mongodb_rig import Wire, connect, refused

from table_rig import HOST, Tables, serving

USERS = {"ada": "I\u00adX secret", "b,o=b": "another secret"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Tables]:
    with serving(tmp_path_factory.mktemp("guarded"), "mongodb", credentials=USERS) as server:
        yield server


@pytest.mark.parametrize(("name", "secret"), [*USERS.items(), ("ada", "IX secret")])
def test_a_user_logs_in_by_scram(guarded: Tables, name: str, secret: str) -> None:
    with connect(guarded.port, username=name, password=secret) as client:
        assert client.test.c.find_one() is None
        [user] = client.admin.command("connectionStatus")["authInfo"]["authenticatedUsers"]
        assert user["user"] == name


@pytest.mark.parametrize(("name", "secret"), [("ada", "wrong"), ("nobody", USERS["ada"])])
def test_a_wrong_name_and_a_wrong_secret_fail_alike(
    guarded: Tables, name: str, secret: str
) -> None:
    with connect(guarded.port, username=name, password=secret) as client, refused(18):
        client.test.c.find_one()


def test_a_stranger_can_do_nothing_and_send_little(guarded: Tables) -> None:
    with Wire(guarded.port) as wire:
        assert wire.command({"hello": 1})["ok"] == 1
        assert wire.command({"find": "c"})["codeName"] == "Unauthorized"
        assert wire.command({"saslContinue": 1, "payload": b""})["ok"] == 0
        wire.command({"saslStart": 1, "mechanism": "SCRAM-SHA-256", "payload": b"n,,n=ada,r=x"})
        assert wire.command({"find": "c"})["codeName"] == "Unauthorized"
        assert wire.command({"saslContinue": 1, "payload": b""})["ok"] == 0
        wire.socket.sendall(struct.pack("<i", 1 << 20))
        assert wire.receive() == b""


def test_a_cursor_belongs_to_its_user(guarded: Tables) -> None:
    ada, bob = (connect(guarded.port, username=it, password=USERS[it]) for it in USERS)
    with ada, bob:
        ada.test.shared.insert_many({} for _ in range(3))
        cursor = ada.test.command("find", "shared", batchSize=1)["cursor"]["id"]
        with refused(13):
            bob.test.command("getMore", cursor, collection="shared")


def test_a_driver_logs_in_and_moves_a_large_document_over_tls(tmp_path: Path) -> None:
    pem = tmp_path / "server.pem"
    request = f"req -x509 -newkey ed25519 -nodes -subj /CN=larder -addext subjectAltName=IP:{HOST}"
    subprocess.run(["openssl", *request.split(), "-keyout", pem, "-out", pem], check=True)
    options: list[str | Path] = ["--tls-cert-file", pem, "--tls-key-file", pem]
    login = {"username": "ada", "password": USERS["ada"]}
    with (
        serving(tmp_path, "mongodb", options=options, credentials=USERS) as server,
        connect(server.port, tlsCAFile=str(pem), **login) as client,
    ):
        large = {"_id": 1, "bytes": bytes(1 << 20)}
        client.test.c.insert_one(large)
        assert client.test.c.find_one() == large
