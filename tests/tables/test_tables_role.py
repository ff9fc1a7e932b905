"""`larder tables` as an operator meets it, with a real driver for each protocol."""

import base64
import itertools
import json
import os
import resource
import ssl
import subprocess
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster
from pymongo import MongoClient
from pymongo.errors import PyMongoError

from table_rig import HOST, PATIENCE_SECONDS, PROGRAM, Tables, serving, wait_until

EVERYTHING = ("dynamodb", "mongodb", "cql", "http")
USER, SECRET = "ada", "correct-horse"
KEYSPACE = "CREATE KEYSPACE s WITH replication = {'class':'SimpleStrategy','replication_factor':1}"


@dataclass
class Drivers:
    dynamodb: Any
    mongodb: Any
    cql: Any

    def create(self) -> None:
        self.dynamodb.create_table(
            TableName="items",
            KeySchema=[{"AttributeName": "k", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "k", "AttributeType": "N"}],
            BillingMode="PAY_PER_REQUEST",
        )
        self.cql.execute(KEYSPACE)
        self.cql.execute("CREATE TABLE s.items (k int PRIMARY KEY)")

    def write(self, key: int) -> None:
        self.dynamodb.put_item(TableName="items", Item={"k": {"N": str(key)}})
        self.mongodb.s.items.insert_one({"_id": key})
        self.cql.execute("INSERT INTO s.items (k) VALUES (%s)", [key])

    def keys(self) -> list[list[int]]:
        return [
            sorted(int(item["k"]["N"]) for item in self.dynamodb.scan(TableName="items")["Items"]),
            sorted(document["_id"] for document in self.mongodb.s.items.find()),
            sorted(row.k for row in self.cql.execute("SELECT k FROM s.items")),
        ]


@contextmanager
def drivers(server: Tables, certificate: Path | None = None) -> Iterator[Drivers]:
    """With a certificate, they use TLS and log in."""
    ports = server.ports
    dynamodb = boto3.client(
        "dynamodb",
        endpoint_url=f"{'https' if certificate else 'http'}://{HOST}:{ports['dynamodb']}",
        region_name="us-east-1",
        aws_access_key_id=USER,
        aws_secret_access_key=SECRET,
        verify=str(certificate) if certificate else None,
        config=Config(retries={"total_max_attempts": 1}, proxies={}),
    )
    mongodb: dict[str, Any] = {"directConnection": True, "journal": True, "retryWrites": False}
    cql: dict[str, Any] = {"connect_timeout": 60, "control_connection_timeout": 60}
    if certificate:
        mongodb |= {"tlsCAFile": str(certificate), "username": USER, "password": SECRET}
        cql["ssl_context"] = ssl.create_default_context(cafile=certificate)
        cql["auth_provider"] = PlainTextAuthProvider(USER, SECRET)
    with ExitStack() as stack:
        client: Any = stack.enter_context(MongoClient(HOST, ports["mongodb"], **mongodb))
        cluster = stack.enter_context(Cluster([HOST], ports["cql"], protocol_version=4, **cql))
        yield Drivers(dynamodb, client, cluster.connect())


def get(server: Tables, path: str, certificate: Path | None = None, login: str = "") -> str:
    """The status and the body."""
    context = ssl.create_default_context(cafile=certificate) if certificate else None
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    if login:
        opener.addheaders = [
            ("Authorization", "Basic " + base64.b64encode(login.encode()).decode())
        ]
    url = f"{'https' if certificate else 'http'}://{HOST}:{server.ports['http']}{path}"
    try:
        with opener.open(url, timeout=PATIENCE_SECONDS) as response:
            return f"200 {response.read().decode()}"
    except HTTPError as error:
        return f"{error.code} {error.read().decode()}"


def tables(*words: str | Path, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        [PROGRAM, "tables", *words],
        input=stdin,
        env=os.environ | {"LARDER_TABLES_CREDENTIALS": ""},
        capture_output=True,
        timeout=PATIENCE_SECONDS,
    )


def refusal(*words: str | Path) -> str:
    done = tables(*words)
    assert done.returncode != 0
    return done.stderr.decode()


def make_certificate(folder: Path) -> tuple[Path, Path]:
    certificate, key = folder / "cert.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += f" -addext subjectAltName=IP:{HOST} -addext basicConstraints=critical,CA:FALSE"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    return certificate, key


def test_with_an_authority_clients_must_show_a_certificate(tmp_path: Path) -> None:
    certificate, key = make_certificate(tmp_path)
    options: list[str | Path] = ["--tls-cert-file", certificate, "--tls-key-file", key]
    options += ["--tls-ca-cert-file", certificate]
    context = ssl.create_default_context(cafile=certificate)
    with serving(tmp_path, "dynamodb", options=options) as server:

        def status() -> int:
            with closing(HTTPSConnection(HOST, server.port, context=context)) as connection:
                connection.request("GET", "/")
                return connection.getresponse().status

        with pytest.raises(OSError):
            status()
        context.load_cert_chain(certificate, key)
        assert status() == 200


def test_every_port_has_tls_and_the_same_credentials(tmp_path: Path) -> None:
    (certificate, key), users = make_certificate(tmp_path), tmp_path / "users"
    users.write_text(f"\ufeff# Everyone\r\n{USER}:{SECRET}  # the admin\r\n")
    options: list[str | Path] = ["--tls-cert-file", certificate, "--tls-key-file", key]
    options += ["--credentials-file", users, "--slow-request-ms", "0"]
    with serving(tmp_path, *EVERYTHING, options=options) as server:
        with drivers(server, certificate) as clients:
            clients.create()
            clients.write(1)
            assert clients.keys() == [[1]] * 3
        assert get(server, "/metrics", certificate).startswith("401")
        assert get(server, "/metrics", certificate, f"{USER}:wrong").startswith("401")
        state = get(server, "/state", certificate, f"{USER}:{SECRET}")
        assert state.startswith("200") and SECRET not in state + server.log()


def test_it_reports_on_itself_and_stops_in_good_order(tmp_path: Path) -> None:
    options = ["--log-format", "json", "--slow-request-ms", "0", "--memory", "64mb"]
    with serving(tmp_path, *EVERYTHING, options=options) as server:
        with drivers(server) as clients:
            clients.create()
            clients.write(1)
            assert get(server, "/readyz") == "200 ready\n"
            metrics = get(server, "/metrics")
            assert f"larder_tables_memory_budget_bytes {64 << 20}\n" in metrics
            assert 'requests_total{protocol="dynamodb",operation="PutItem"} 1\n' in metrics
            state = json.loads(get(server, "/state").removeprefix("200"))
            assert "s.items" in json.dumps(state["tables"]) and state["slow"]

            clients.mongodb.s.command("insert", "items", documents=[{"_id": 2}])
            # Later, it would look for a server to end its sessions on.
            clients.mongodb.close()
            assert server.stop() == 0
        assert "Stopped" in [json.loads(line) for line in server.log().splitlines()][-1]["message"]
        server.start()
        with drivers(server) as clients:
            assert clients.keys() == [[1], [1, 2], [1]]


def test_a_backup_under_writes_is_one_moment_of_all_protocols(tmp_path: Path) -> None:
    # Longer than a socket's path may be.
    home, file = tmp_path / ("long" * 30), tmp_path / "backup"
    with serving(home, *EVERYTHING) as server, drivers(server) as clients:
        clients.create()
        clients.write(0)
        with ThreadPoolExecutor() as pool:
            backup = pool.submit(tables, "backup", "--dir", server.data, file)
            for key in itertools.takewhile(lambda _: not backup.done(), itertools.count(1)):
                clients.write(key)
        assert backup.result().returncode == 0
        assert (server.data / "backup.sock").stat().st_mode & 0o077 == 0

    assert tables("restore", "--dir", tmp_path / "copy", file).returncode == 0
    piped = tables("backup", "--dir", tmp_path / "copy", "-").stdout
    assert tables("restore", "--dir", tmp_path / "last/data", "-", stdin=piped).returncode == 0
    with serving(tmp_path / "last", *EVERYTHING) as server, drivers(server) as clients:
        first, second, third = found = clients.keys()
        assert all(keys == list(range(len(keys))) for keys in found)
        assert len(third) + 1 >= len(first) >= len(second) >= len(third) >= 1

    assert "holds a table store already" in refusal("restore", "--dir", server.data, file)
    file.write_bytes(file.read_bytes()[:-20])
    assert "ends early" in refusal("restore", "--dir", tmp_path / "cut", file)
    assert "did not finish" in refusal("--dir", tmp_path / "cut", "--cql-port", "0")
    assert "holds no tables" in refusal("backup", "--dir", tmp_path / "nowhere", file)


def test_after_a_write_fails_it_serves_reads_and_loses_nothing(tmp_path: Path) -> None:
    with serving(tmp_path, *EVERYTHING) as server:
        with drivers(server) as clients:
            clients.create()
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
            acknowledged = []
            with suppress(ClientError, BotoCoreError, PyMongoError):
                for key in range(1000):
                    clients.dynamodb.put_item(TableName="items", Item={"k": {"N": str(key)}})
                    acknowledged.append(key)
            assert 0 < len(acknowledged) < 1000
            with pytest.raises(PyMongoError, match="until a restart"):
                clients.mongodb.s.items.insert_one({})
            assert "until a restart" in get(server, "/readyz")
            assert clients.dynamodb.get_item(TableName="items", Key={"k": {"N": "0"}})["Item"]
        assert server.stop() == 1
        server.start()
        with drivers(server) as clients:
            assert clients.keys()[0][: len(acknowledged)] == acknowledged


def test_a_nearly_full_disk_is_reported(tmp_path: Path) -> None:
    with serving(tmp_path, *EVERYTHING, options=["--reserved-disk", "9999999gb"]) as server:
        wait_until(lambda: get(server, "/readyz").startswith("503 the disk is full"))
        with drivers(server) as clients, pytest.raises(PyMongoError, match="disk is full"):
            clients.mongodb.s.items.insert_one({})


def test_what_it_refuses_to_start_with(tmp_path: Path) -> None:
    basics: list[str | Path] = ["--dir", tmp_path / "data", "--cql-port", "0"]
    assert "credentials are needed" in refusal(*basics, "--bind", "0.0.0.0")
    assert "512mb" in refusal(*basics, "--memory", "lots")
    users = tmp_path / "users"
    for text, cause in [
        (f"a:b\n{SECRET}\n", "line 2"),
        (f"a:'{SECRET}'", "in quotes"),
        ("# nobody\n", "no NAME:SECRET"),
    ]:
        users.write_text(text)
        message = refusal(*basics, "--credentials-file", users)
        assert cause in message and SECRET not in message
    assert not (tmp_path / "data").exists()

    with serving(tmp_path, "cql") as server:
        assert "in use by another process" in refusal(*basics)
        taken = refusal("--dir", tmp_path / "other", "--cql-port", str(server.port))
        assert "choose another --cql-port" in taken
    (server.data / "FORMAT").write_text("larder tables 999\n")
    assert "later version" in refusal(*basics)
