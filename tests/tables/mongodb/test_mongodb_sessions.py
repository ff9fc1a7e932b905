"""Transactions, retryable writes and concerns."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import pytest
from bson import Binary, Int64
from mongodb_rig import Client, Document, Wire, connect, refused
from pymongo import ReadPreference, WriteConcern
from pymongo.database import Database
from pymongo.errors import OperationFailure, WriteConcernError
from pymongo.read_concern import ReadConcern

from table_rig import Tables, serving, wait_until

Db = Database[Document]


def test_a_transaction_sees_its_snapshot_and_its_own_writes_only(client: Client, db: Db) -> None:
    db.a.insert_one({"_id": 1, "n": 1})
    db.a.create_index("n")
    with client.start_session() as session, session.start_transaction():
        db.a.update_one({"_id": 1}, {"$set": {"n": 2}}, session=session)
        db.b.insert_one({"_id": 1}, session=session)
        db.a.insert_one({"_id": 2, "n": 2})
        assert list(db.a.find({"n": 2}, session=session)) == [{"_id": 1, "n": 2}]
        assert (db.a.count_documents({"n": 1}), db.b.count_documents({})) == (1, 0)
    assert (db.a.count_documents({"n": 2}), db.b.count_documents({})) == (2, 1)


def test_an_abort_or_a_failed_write_undoes_everything(client: Client, db: Db) -> None:
    with client.start_session() as session:
        session.start_transaction()
        db.c.insert_one({"_id": 1}, session=session)
        session.abort_transaction()
        session.start_transaction()
        db.c.insert_one({"_id": 1}, session=session)
        with refused(11000):
            db.c.insert_one({"_id": 1}, session=session)
        with refused(251):
            session.commit_transaction()
    assert db.c.count_documents({}) == 0


def test_the_second_writer_of_a_document_is_told_to_try_again(client: Client, db: Db) -> None:
    db.c.insert_one({"_id": 1, "n": 0})
    with client.start_session() as first, client.start_session() as second:
        first.start_transaction()
        second.start_transaction()
        db.c.update_one({"_id": 1}, {"$inc": {"n": 1}}, session=first)
        with pytest.raises(OperationFailure) as conflict:
            db.c.update_one({"_id": 1}, {"$inc": {"n": 10}}, session=second)
        assert conflict.value.code == 112
        assert conflict.value.has_error_label("TransientTransactionError")
        first.commit_transaction()
    assert db.c.find_one() == {"_id": 1, "n": 1}


def test_plain_writes_and_transactions_lose_none_of_each_other(client: Client, db: Db) -> None:
    db.c.insert_one({"_id": 1, "n": 0})

    def add(number: int) -> None:
        if number % 2:
            db.c.update_one({"_id": 1}, {"$inc": {"n": 1}})
            return
        with client.start_session() as session:
            session.with_transaction(lambda it: db.c.update_one({}, {"$inc": {"n": 1}}, session=it))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(40)))
    assert db.c.find_one() == {"_id": 1, "n": 40}


def test_a_retried_write_is_applied_once_and_answered_alike(server: Tables, db: Db) -> None:
    commands: list[Document] = [
        {
            "insert": "c",
            "documents": [{"_id": i % 99, "n": 0} for i in range(100)],
            "ordered": False,
        },
        {
            "update": "c",
            "updates": [
                {"q": {"_id": i}, "u": {"$inc": {"n": 1}}, "upsert": True} for i in (1, 500)
            ],
        },
        {"findAndModify": "c", "query": {"_id": 1}, "update": {"$inc": {"n": 1}}, "new": True},
        {"delete": "c", "deletes": [{"q": {"n": 0}, "limit": 1}]},
    ]
    lsid = {"id": Binary.from_uuid(uuid4())}

    def send(command: Document, number: int) -> Document:
        with Wire(server.port) as wire:
            reply = wire.command({**command, "lsid": lsid, "txnNumber": Int64(number)}, db.name)
        return {name: value for name, value in reply.items() if "Time" not in name}

    for number, command in enumerate(commands):
        first = send(command, number)
        assert first["ok"] == 1 and send(command, number) == first
    assert (db.c.count_documents({}), db.c.find_one({"_id": 1})) == (99, {"_id": 1, "n": 2})
    assert send(commands[1], 1)["codeName"] == "TransactionTooOld"


def test_a_concern_that_one_node_cannot_meet_is_an_error(db: Db) -> None:
    for members, code in [(2, 100), ("east", 79)]:
        assert isinstance(members, int | str)
        with pytest.raises(WriteConcernError) as failure:
            db.c.with_options(write_concern=WriteConcern(w=members)).insert_one({})
        assert failure.value.code == code


def test_every_read_concern_and_preference_reads_the_last_write(client: Client, db: Db) -> None:
    with client.start_session(causal_consistency=True) as session:
        db.c.insert_one({"_id": 1}, session=session)
        assert session.operation_time is not None
        majority = db.c.with_options(read_concern=ReadConcern("majority"))
        assert majority.find_one(session=session) == {"_id": 1}
    for level in ["local", "available", "majority", "linearizable", "snapshot"]:
        preference = ReadPreference.SECONDARY_PREFERRED
        assert db.c.with_options(None, preference, None, ReadConcern(level)).find_one() == {
            "_id": 1
        }


def test_a_snapshot_session_reads_one_moment(client: Client, db: Db) -> None:
    db.c.insert_one({"_id": 1})
    with client.start_session(snapshot=True) as session:
        assert db.c.distinct("_id", session=session) == [1]
        db.c.insert_one({"_id": 2})
        assert list(db.c.find(session=session)) == [{"_id": 1}]


def test_a_lone_node_has_transactions_and_ends_those_left_idle(tmp_path: Path) -> None:
    options = ["--mongodb-transaction-timeout=1", "--mongodb-cursor-timeout=1"]
    with serving(tmp_path, "mongodb", options=options) as server, connect(server.port) as client:
        db = client.test
        assert "setName" not in db.command("hello")
        with refused(2):
            db.c.with_options(write_concern=WriteConcern(w=2)).insert_one({})
        db.c.insert_many({"_id": i} for i in range(5))
        cursor = db.c.find(batch_size=2)
        with client.start_session() as session:
            session.start_transaction()
            db.c.delete_many({}, session=session)
            next(cursor)

            def is_tidy() -> bool:
                status = db.command("serverStatus")
                return (
                    not status["transactions"]["currentOpen"]
                    + status["metrics"]["cursor"]["open"]["total"]
                )

            wait_until(is_tidy)
            with refused(251):
                session.commit_transaction()
        with refused(43):
            list(cursor)
