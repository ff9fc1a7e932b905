"""What is left after kill -9."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Event
from uuid import uuid4

from bson import Binary, Int64
from mongodb_rig import REPLICA_SET, Client, Document, Wire, connect
from pymongo import WriteConcern
from pymongo.client_session import ClientSession
from pymongo.errors import PyMongoError

from table_rig import serving, wait_until

ACCOUNTS = 8
BALANCE = 100


class Load:
    """Writers that go on through crashes, and note what was acknowledged."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.db = client.get_database("bank", write_concern=WriteConcern(w=1, j=True))
        self.is_over = Event()
        self.events: list[int] = []
        self.transfers: list[str] = []

    def insert(self) -> None:
        for number in count():
            if self.is_over.is_set():
                return
            event = {"_id": number, "tags": [number % 7, -number], "text": f"word{number % 5}"}
            with suppress(PyMongoError):
                self.db.events.insert_one(event)
                self.events.append(number)
                self.db.events.update_one({"_id": number // 2}, {"$push": {"tags": number}})

    def transfer(self, seed: int) -> None:
        draw = random.Random(seed)

        def move(session: ClientSession) -> str:
            (payer, payee), amount = draw.sample(range(ACCOUNTS), 2), draw.randint(1, 9)
            for account, change in [(payer, -amount), (payee, amount)]:
                self.db.accounts.update_one(
                    {"_id": account}, {"$inc": {"balance": change}}, session=session
                )
            entry = {"_id": uuid4().hex, "payer": payer, "payee": payee, "amount": amount}
            return str(self.db.ledger.insert_one(entry, session=session).inserted_id)

        while not self.is_over.is_set():
            with suppress(PyMongoError), self.client.start_session() as session:
                self.transfers.append(session.with_transaction(move))

    def advance(self) -> None:
        events, transfers = len(self.events) + 15, len(self.transfers) + 15
        wait_until(lambda: len(self.events) > events and len(self.transfers) > transfers)


def test_acknowledged_writes_indexes_and_totals_survive(tmp_path: Path) -> None:
    with (
        serving(tmp_path, "mongodb", options=REPLICA_SET) as server,
        connect(server.port) as client,
    ):
        load = Load(client)
        db = load.db
        db.accounts.insert_many({"_id": i, "balance": BALANCE} for i in range(ACCOUNTS))
        db.accounts.create_index("balance")
        db.events.create_index("tags")
        db.events.create_index([("text", "text")])
        with ThreadPoolExecutor(3) as pool:
            writers = [pool.submit(load.insert), *(pool.submit(load.transfer, i) for i in range(2))]
            try:
                for _ in range(4):
                    load.advance()
                    server.restart()
            finally:
                load.is_over.set()
            for writer in writers:
                writer.result()

        assert set(load.events) <= set(db.events.distinct("_id"))
        assert set(load.transfers) <= set(db.ledger.distinct("_id"))
        balances = [BALANCE] * ACCOUNTS
        for entry in db.ledger.find():
            balances[entry["payer"]] -= entry["amount"]
            balances[entry["payee"]] += entry["amount"]
        assert [account["balance"] for account in db.accounts.find()] == balances
        assert sum(balances) == ACCOUNTS * BALANCE
        assert all(db.validate_collection(name)["valid"] for name in ["accounts", "events"])


def test_a_write_or_commit_retried_after_a_crash_is_applied_once(tmp_path: Path) -> None:
    def numbered(**more: bool) -> Document:
        return {"lsid": {"id": Binary.from_uuid(uuid4())}, "txnNumber": Int64(1), **more}

    add = {"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$inc": {"n": 1}}, "upsert": True}]}
    alone, transaction = add | numbered(), numbered(autocommit=False)
    commit = {"commitTransaction": 1, **transaction}
    with serving(tmp_path, "mongodb", options=REPLICA_SET) as server:
        with Wire(server.port) as wire:
            upserted = wire.command(alone)["upserted"]
            wire.command(add | transaction | {"startTransaction": True})
            assert wire.command(commit, "admin")["ok"] == 1
        server.restart()
        with Wire(server.port) as wire:
            assert wire.command(alone)["upserted"] == upserted
            assert wire.command(commit, "admin")["ok"] == 1
            assert wire.command({"find": "c"})["cursor"]["firstBatch"] == [{"_id": 1, "n": 2}]
