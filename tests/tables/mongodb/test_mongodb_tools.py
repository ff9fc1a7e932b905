"""The Node driver, Mongoose, mongosh, mongodump and mongorestore, unchanged."""

import json
import os
import subprocess
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import pytest
from bson import Decimal128
from mongodb_rig import REPLICA_SET, Document, connect
from pymongo.database import Database

from table_rig import HOST, PATIENCE_SECONDS, ROOT, serving

NODE = ROOT / "tests" / "tables" / "node"


@pytest.fixture(scope="module")
def url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    folder, users = tmp_path_factory.mktemp("tools"), {"ada": "secret"}
    with serving(folder, "mongodb", options=REPLICA_SET, credentials=users) as server:
        yield f"mongodb://ada:secret@{HOST}:{server.port}/?replicaSet=one"


def run(*command: str | Path, **environment: str) -> str:
    done = subprocess.run(
        command,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=4 * PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_node_driver_and_mongoose(url: str) -> None:
    run("node", NODE / "mongodb.test.js", MONGODB_URL=url)


def test_mongosh(url: str, tmp_path: Path) -> None:
    # With these it calls nobody but the server.
    settings = tmp_path / ".mongodb" / "mongosh" / "config"
    settings.parent.mkdir(parents=True)
    settings.write_text(
        json.dumps({"enableTelemetry": False, "updateURL": "", "snippetAutoload": False})
    )
    script = """
        const shop = db.getSiblingDB("shop");
        shop.items.insertMany([{ _id: 1, price: 5 }, { _id: 2, price: 9 }]);
        shop.items.createIndex({ price: -1 });
        const cheap = () => shop.items.find({ price: { $lt: 7 } });
        print(JSON.stringify([
            cheap().toArray(),
            cheap().explain("executionStats").executionStats.totalKeysExamined,
            shop.getCollectionNames(),
            shop.items.stats().count,
            rs.status().members[0].stateStr,
        ]));
    """
    mongosh = NODE / "node_modules" / ".bin" / "mongosh"
    quiet = {"HOME": str(tmp_path), "MONGOSH_FORCE_DISABLE_TELEMETRY_FOR_TESTING": "1"}
    printed = run(mongosh, url, "--quiet", "--eval", script, **quiet)
    assert json.loads(printed) == [[{"_id": 1, "price": 5}], 1, ["items"], 2, "PRIMARY"]


def contents(db: Database[Document]) -> Document:
    def indexes(entry: Document) -> Document:
        return {} if entry["type"] == "view" else dict(db[entry["name"]].index_information())

    entries = map(dict, db.list_collections())
    return {it["name"]: (it["options"], indexes(it), list(db[it["name"]].find())) for it in entries}


def test_a_dump_restores_documents_options_and_indexes(url: str, tmp_path: Path) -> None:
    tools = Path(os.environ["LARDER_MONGO_TOOLS"])
    port = int(url.rsplit(":", 1)[1].split("/")[0])
    with connect(port, username="ada", password="secret") as client:
        db = client.dumped
        db.create_collection("items", validator={"price": {"$type": "decimal"}})
        db.items.insert_many(
            {"_id": i, "price": Decimal128(f"{i}.50"), "name": "a b"} for i in range(1500)
        )
        db.items.create_index("price", unique=True)
        db.items.create_index([("name", "text")])
        db.command("create", "cheap", viewOn="items", pipeline=[{"$limit": 2}])
        db.create_collection("log", capped=True, size=4096).insert_many({"_id": i} for i in [2, 1])
        series = db.create_collection("series", timeseries={"timeField": "at", "metaField": "m"})
        series.insert_many(
            {"at": datetime(2020, 1, day), "m": day % 2, "v": day} for day in [1, 2, 3]
        )
        before = contents(db)

        run(
            tools / "mongodump",
            "--uri",
            url,
            "--db=dumped",
            "--authenticationDatabase=admin",
            "--out",
            tmp_path,
        )
        client.drop_database(db)
        run(tools / "mongorestore", "--uri", url, "--stopOnError", tmp_path)
        assert contents(db) == before
