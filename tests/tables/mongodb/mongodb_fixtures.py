"""The server that the tests of this folder share."""

import re
from collections.abc import Iterator

import pytest
from mongodb_rig import REPLICA_SET, Client, Document, connect
from pymongo.database import Database

from table_rig import Tables, serving


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Tables]:
    with serving(tmp_path_factory.mktemp("mongodb"), "mongodb", options=REPLICA_SET) as server:
        yield server


@pytest.fixture(scope="session")
def client(server: Tables) -> Iterator[Client]:
    with connect(server.port, replicaSet="one") as client:
        yield client


@pytest.fixture
def db(client: Client, request: pytest.FixtureRequest) -> Iterator[Database[Document]]:
    """A database of the test's own."""
    name = re.sub(r"\W", "_", request.node.name)[-60:]
    yield client[name]
    client.drop_database(name)
