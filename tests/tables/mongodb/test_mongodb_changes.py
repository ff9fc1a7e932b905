"""Change streams."""

from datetime import datetime
from pathlib import Path

from mongodb_rig import Client, Document, connect, refused
from pymongo.database import Database

from table_rig import serving

Db = Database[Document]


def test_each_kind_of_write_is_an_event(db: Db) -> None:
    db.create_collection("c", changeStreamPreAndPostImages={"enabled": True})
    with db.c.watch(full_document="required", full_document_before_change="required") as stream:
        db.other.insert_one({})
        db.c.insert_one({"_id": 1, "a": 1, "b": 1})
        db.c.update_one({}, {"$inc": {"a": 1}, "$unset": {"b": True}})
        db.c.replace_one({}, {"c": 1})
        db.c.delete_one({})
        db.c.drop()
        events = list(stream)
    kinds = ["insert", "update", "replace", "delete", "drop", "invalidate"]
    assert [event["operationType"] for event in events] == kinds
    assert [event["documentKey"] for event in events[:4]] == [{"_id": 1}] * 4
    change = {"updatedFields": {"a": 2}, "removedFields": ["b"], "truncatedArrays": []}
    assert events[1]["updateDescription"] == change
    assert events[1]["fullDocument"] == events[2]["fullDocumentBeforeChange"] == {"_id": 1, "a": 2}

    with refused(260):
        db.c.watch(resume_after=events[-1]["_id"])
    assert [it["operationType"] for it in db.c.watch(resume_after=events[-2]["_id"])] == [
        "invalidate"
    ]
    db.c.insert_one({"_id": 2})
    with db.c.watch(start_after=events[-1]["_id"]) as stream:
        assert next(stream)["fullDocument"] == {"_id": 2}


def test_a_pipeline_filters_a_database_and_may_not_drop_the_token(db: Db) -> None:
    pipeline: list[Document] = [
        {"$match": {"fullDocument.n": {"$gt": 1}}},
        {"$project": {"ns": True}},
    ]
    with db.watch(pipeline, "updateLookup") as stream, db.watch([{"$unset": "_id"}]) as broken:
        db.a.insert_one({"n": 1})
        db.b.insert_one({"n": 2})
        db.a.update_one({}, {"$set": {"n": 3}})
        assert [next(stream)["ns"]["coll"] for _ in range(2)] == ["b", "a"]
        with refused(280):
            next(broken)


def test_a_transaction_shows_at_its_commit_and_an_expiry_as_a_delete(
    client: Client, db: Db
) -> None:
    db.c.create_index("at", expireAfterSeconds=0)
    with (
        client.watch([{"$match": {"ns.db": db.name}}]) as stream,
        client.start_session() as session,
    ):
        with session.start_transaction():
            db.c.insert_many([{"_id": 1}, {"_id": 2, "at": datetime(2000, 1, 1)}], session=session)
            db.c.insert_one({"_id": 0})
        events = [next(stream) for _ in range(4)]
    assert [event["documentKey"]["_id"] for event in events] == [0, 1, 2, 2]
    assert events[1]["clusterTime"] == events[2]["clusterTime"] and "txnNumber" in events[1]
    assert events[3]["operationType"] == "delete"
    with db.c.watch(start_at_operation_time=events[1]["clusterTime"]) as stream:
        assert next(stream) == events[1]


def test_a_stream_resumes_after_a_crash_and_can_be_turned_off(tmp_path: Path) -> None:
    with serving(tmp_path, "mongodb") as server, connect(server.port) as client:
        with client.test.c.watch(batch_size=1) as stream:
            client.test.c.insert_many({"_id": i} for i in range(3))
            assert next(stream)["documentKey"] == {"_id": 0}
            server.restart()
            assert [next(stream)["documentKey"]["_id"] for _ in range(2)] == [1, 2]
        server.options = ["--mongodb-change-retention=0"]
        server.restart()
        with refused(40573, "--mongodb-change-retention"):
            client.test.c.watch()
