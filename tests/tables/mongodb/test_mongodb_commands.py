"""Reads, writes, cursors and collections, through pymongo."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from mongodb_rig import Client, Document, refused
from pymongo import CursorType, DeleteOne, InsertOne, ReturnDocument, UpdateOne, WriteConcern
from pymongo.database import Database
from pymongo.errors import BulkWriteError, DuplicateKeyError

from table_rig import wait_until

Db = Database[Document]


def test_documents_are_written_read_and_counted(db: Db) -> None:
    db.c.insert_many({"_id": i, "group": i % 3, "tags": ["all", f"t{i % 2}"]} for i in range(10))
    assert db.c.update_many({"group": 0}, {"$set": {"group": 3}}).modified_count == 4
    assert db.c.update_one({"_id": 1}, {"$set": {"group": 1}}).modified_count == 0
    assert db.c.delete_many({"_id": {"$gte": 8}}).deleted_count == 2
    found = db.c.find({"tags": "t0"}, {"group": True}).sort([("group", -1), "_id"]).skip(1).limit(2)
    assert list(found) == [{"_id": 6, "group": 3}, {"_id": 2, "group": 2}]
    assert db.c.distinct("tags") == ["all", "t0", "t1"]
    assert db.c.count_documents({"group": 3}) == 3
    assert db.c.estimated_document_count() == 8
    assert db.c.find_one_and_delete({}, sort=[("group", -1), ("_id", -1)], projection=["_id"]) == {
        "_id": 6
    }


def test_an_ordered_batch_stops_at_its_first_error_and_another_goes_on(db: Db) -> None:
    for name, is_ordered, inserted in [("ordered", True, 100), ("unordered", False, 200)]:
        with pytest.raises(BulkWriteError) as failure:
            db[name].insert_many(
                ({"_id": i} for i in [*range(100), 5, *range(100, 200)]), is_ordered
            )
        [error] = failure.value.details["writeErrors"]
        assert (error["index"], error["code"], error["keyValue"]) == (100, 11000, {"_id": 5})
        assert db[name].count_documents({}) == inserted


def test_one_bulk_write_reaches_several_collections(client: Client, db: Db) -> None:
    a, b = db.a.full_name, db.b.full_name
    result = client.bulk_write(
        [
            InsertOne({"_id": 1}, namespace=a),
            InsertOne({"_id": 2}, namespace=a),
            UpdateOne({"_id": 7}, {"$inc": {"n": 1}}, upsert=True, namespace=b),
            DeleteOne({"_id": 1}, namespace=a),
        ],
        verbose_results=True,
    )
    assert (result.inserted_count, result.deleted_count) == (2, 1)
    assert result.update_results[2].upserted_id == 7
    assert (list(db.a.find()), list(db.b.find())) == ([{"_id": 2}], [{"_id": 7, "n": 1}])


@pytest.mark.parametrize("index", [None, "unique"])
def test_concurrent_upserts_make_one_document_and_lose_no_update(db: Db, index: str | None) -> None:
    counters = db.c.with_options(write_concern=WriteConcern(w=1))
    if index:
        counters.create_index("key", unique=True)

    def count(number: int) -> int:
        found = counters.find_one_and_update(
            {"key": number // 8},
            {"$inc": {"n": 1}},
            upsert=True,
            return_document=ReturnDocument.AFTER,
        )
        return found["n"] if found else 0

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(count, range(320))) == sorted([*range(1, 9)] * 40)
    assert counters.count_documents({}) == counters.count_documents({"n": 8}) == 40


def test_a_queue_gives_each_job_to_one_worker(db: Db) -> None:
    jobs = db.jobs.with_options(write_concern=WriteConcern(w=1))
    jobs.insert_many({"_id": i, "state": "new"} for i in range(60))

    def claim(_: int) -> int:
        job = jobs.find_one_and_update({"state": "new"}, {"$set": {"state": "taken"}}, sort=["_id"])
        return job["_id"] if job else -1

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(claim, range(60))) == list(range(60))


def test_a_cursor_reads_one_snapshot_until_it_is_killed(client: Client, db: Db) -> None:
    db.c.insert_many({"_id": i} for i in range(10))
    with client.start_session() as session:
        cursor = db.command("find", "c", batchSize=2, session=session)["cursor"]["id"]
        db.c.delete_many({})
        more = db.command("getMore", cursor, collection="c", batchSize=1, session=session)
        assert more["cursor"]["nextBatch"] == [{"_id": 2}]
        with refused(50738):
            db.command("getMore", cursor, collection="c")
        assert db.command("killCursors", "c", cursors=[cursor])["cursorsKilled"] == [cursor]
        with refused(43):
            db.command("getMore", cursor, collection="c", session=session)


def test_max_time_and_kill_op_end_long_work(client: Client, db: Db) -> None:
    db.c.insert_many({"_id": i} for i in range(300))
    join = {"from": "c", "pipeline": [], "as": "x"}
    multiply: list[Document] = [{"$lookup": join}, {"$unwind": "$x"}]
    endless = [*multiply * 4, {"$count": "n"}]
    with refused(50):
        db.c.aggregate(endless, maxTimeMS=10)

    def running() -> list[Document]:
        return list(
            client.admin.aggregate([{"$currentOp": {}}, {"$match": {"ns": db.c.full_name}}])
        )

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(db.c.aggregate, endless)
        wait_until(running)
        client.admin.command("killOp", op=running()[0]["opid"])
        with refused(11601):
            result.result()


def test_collections_are_listed_renamed_and_dropped(client: Client, db: Db) -> None:
    db.a.insert_one({"_id": 1, "x": 1})
    db.a.create_index("x", unique=True)
    db.create_collection("b")
    with refused(48):
        db.a.rename("b")
    db.a.rename("b", dropTarget=True)
    assert db.list_collection_names() == ["b"]
    with pytest.raises(DuplicateKeyError):
        db.b.insert_one({"x": 1.0})
    assert db.command("collStats", "b")["count"] == db.command("dbStats")["objects"] == 1
    assert db.name in client.list_database_names()
    db.b.drop()
    assert db.name not in client.list_database_names()


def test_a_validator_refuses_and_can_be_relaxed(db: Db) -> None:
    db.c.insert_one({"_id": "old"})
    db.command("collMod", "c", validator={"$jsonSchema": {"required": ["name"]}})
    with refused(121):
        db.c.insert_one({})
    with refused(121):
        db.c.update_one({"_id": "old"}, {"$set": {"x": 1}})
    db.c.insert_one({}, bypass_document_validation=True)
    db.command("collMod", "c", validationLevel="moderate")
    assert db.c.update_one({"_id": "old"}, {"$set": {"x": 1}}).modified_count == 1


def test_a_time_series_is_in_time_order_and_expires(db: Db) -> None:
    now = db.command("hello")["localTime"]
    options = {"timeField": "at", "metaField": "sensor"}
    series = db.create_collection("c", timeseries=options, expireAfterSeconds=86_400)
    hours = [3, 1, 100, 2]
    series.insert_many({"at": now - timedelta(hours=h), "sensor": h % 2, "h": h} for h in hours)
    wait_until(lambda: [found["h"] for found in series.find()] == [3, 2, 1])
    with refused(2, "at"):
        series.insert_one({"sensor": 1})
    recent = series.find({"at": {"$gt": now - timedelta(hours=2)}})
    assert recent.explain()["executionStats"]["totalDocsExamined"] == 1
    assert list(series.index_information()) == ["sensor_1_at_1"]
    assert series.delete_many({"sensor": 1}).deleted_count == 2


def test_a_view_reads_through_its_pipeline(db: Db) -> None:
    db.c.insert_many({"_id": i, "secret": i} for i in range(4))
    db.command("create", "v", viewOn="c", pipeline=[{"$unset": "secret"}, {"$skip": 1}])
    assert list(db.v.find({"_id": {"$lt": 3}})) == [{"_id": 1}, {"_id": 2}]
    assert db.v.count_documents({}) == 3
    with refused(166):
        db.v.insert_one({})
    join = {"$lookup": {"from": "loop", "pipeline": [], "as": "x"}}
    db.command("create", "loop", viewOn="c", pipeline=[join])
    with refused(165):
        db.loop.find_one()


def test_a_capped_collection_keeps_the_newest_and_can_be_tailed(db: Db) -> None:
    log = db.create_collection("c", capped=True, size=10_000, max=3)
    log.insert_many({"_id": i} for i in [9, 5, 7, 1])
    tail = log.find(cursor_type=CursorType.TAILABLE_AWAIT)
    assert [next(tail)["_id"] for _ in range(3)] == [5, 7, 1]
    log.insert_one({"_id": 3})
    assert next(tail) == {"_id": 3}


def test_out_replaces_all_or_nothing_and_merge_upserts(db: Db) -> None:
    db.source.insert_many({"_id": i, "key": i % 2} for i in range(4))
    db.target.insert_one({"_id": "old"})
    db.target.create_index("key", unique=True)
    with refused(11000):
        db.source.aggregate([{"$out": "target"}])
    assert list(db.target.find()) == [{"_id": "old"}]
    db.source.aggregate([{"$limit": 1}, {"$out": "target"}])
    db.source.aggregate(
        [{"$unset": "_id"}, {"$set": {"x": 1}}, {"$merge": {"into": "target", "on": "key"}}]
    )
    assert list(db.target.find({}, {"_id": False}).sort("key")) == [
        {"key": 0, "x": 1},
        {"key": 1, "x": 1},
    ]
