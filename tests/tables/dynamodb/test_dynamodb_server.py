"""Concurrent writers, crashes, a full disk and bad HTTP."""

import itertools
import json
import random
import resource
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event

from dynamodb_rig import HEADERS, Json, Plain, attributes, index, key, table

from table_rig import HOST, PATIENCE_SECONDS, serving, wait_until

ACCOUNTS = 8
BANK: Json = {"TableName": "bank"}
BY_BALANCE = index("by_balance", "branch", "balance")


class Bank:
    """Each transfer moves money between two accounts and adds its own record, all or nothing."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.numbers = itertools.count()
        self.acknowledged: list[int] = []

    def transfer(self, number: int) -> Json:
        def change(account: int, amount: int) -> Json:
            values = {":amount": {"N": str(amount)}, ":branch": {"S": f"b{number % 3}"}}
            update = {"UpdateExpression": "ADD balance :amount SET branch = :branch"}
            target = {"Key": key("account", account), "ExpressionAttributeValues": values}
            return {"Update": BANK | target | update}

        payer, payee = random.Random(number).sample(range(ACCOUNTS), 2)
        record = key("transfer", number) | {"branch": {"S": "log"}, "balance": {"N": "0"}}
        actions = [change(payer, -number), change(payee, number), {"Put": BANK | {"Item": record}}]
        return {"TransactItems": actions, "ClientRequestToken": str(number)}

    def work(self, stop: Event) -> None:
        """Until it is told to stop, or the server fails."""
        client = Plain(self.port)
        with suppress(OSError, HTTPException):
            while not stop.is_set():
                number = next(self.numbers)
                response = client.call("TransactWriteItems", self.transfer(number))
                if response:
                    assert response["__type"].endswith("#InternalServerError"), response
                    return
                self.acknowledged.append(number)

    @contextmanager
    def busy(self) -> Iterator[Callable[[], bool]]:
        """Gives a test of whether all the writers have ended."""
        stop = Event()
        with ThreadPoolExecutor(4) as pool:
            writers = [pool.submit(self.work, stop) for _ in range(4)]
            try:
                yield lambda: all(writer.done() for writer in writers)
            finally:
                stop.set()
        for writer in writers:
            writer.result()

    def wait_for(self, transfers: int) -> None:
        goal = len(self.acknowledged) + transfers
        wait_until(lambda: len(self.acknowledged) >= goal)

    def audit(self) -> None:
        client = Plain(self.port)
        items = client.items("Scan", BANK)
        rows = [(it["pk"]["S"], int(it["sk"]["N"]), int(it["balance"]["N"])) for it in items]
        recorded = {sk for pk, sk, _ in rows if pk == "transfer"}
        assert recorded >= set(self.acknowledged)
        expected = [0] * ACCOUNTS
        for number in recorded:
            payer, payee = random.Random(number).sample(range(ACCOUNTS), 2)
            expected[payer] -= number
            expected[payee] += number
        assert [balance for pk, _, balance in rows if pk == "account"] == expected
        indexed = client.items("Scan", BANK | {"IndexName": "by_balance"})
        assert sorted(map(json.dumps, indexed)) == sorted(map(json.dumps, items))


def open_bank(port: int) -> Bank:
    indexed = table("bank", branch="S", balance="N") | {"GlobalSecondaryIndexes": [BY_BALANCE]}
    Plain(port).create(indexed)
    return Bank(port)


def test_kill_9_loses_no_acknowledged_transaction_and_repeats_none(tmp_path: Path) -> None:
    with serving(tmp_path, "dynamodb") as server:
        bank = open_bank(server.port)
        for transfers in (60, 35, 47):
            with bank.busy():
                bank.wait_for(transfers)
                server.kill()
            server.start()
            bank.audit()
        # Every transfer is sent again, whether it was applied or not.
        client = Plain(server.port)
        bank.acknowledged = list(range(next(bank.numbers)))
        for number in bank.acknowledged:
            client.ok("TransactWriteItems", bank.transfer(number))
        bank.audit()


def test_a_full_disk_refuses_writes_and_loses_none(tmp_path: Path) -> None:
    with serving(tmp_path, "dynamodb") as server:
        bank = open_bank(server.port)
        # To the server, a file that may not grow is a disk that is full.
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (150_000, 150_000))
        with bank.busy() as all_refused:
            wait_until(all_refused)
        assert bank.acknowledged
        server.restart()
        bank.audit()


def test_an_index_added_under_load_agrees_with_its_table(tmp_path: Path) -> None:
    with serving(tmp_path, "dynamodb") as server:
        client, bank = Plain(server.port), Bank(server.port)
        client.create(table("bank"))
        with bank.busy():
            bank.wait_for(200)
            creation = {"GlobalSecondaryIndexUpdates": [{"Create": BY_BALANCE}]}
            defined = {"AttributeDefinitions": attributes(branch="S", balance="N")}
            client.ok("UpdateTable", BANK | creation | defined)
            client.wait_until_active("bank")
            bank.wait_for(20)
        bank.audit()


def test_bad_requests_are_refused_before_their_bodies_are_read(tmp_path: Path) -> None:
    with serving(tmp_path, "dynamodb") as server:

        def answer(method: str, headers: dict[str, str]) -> tuple[int, str]:
            connection = HTTPConnection(HOST, server.port, timeout=PATIENCE_SECONDS)
            target = {"X-Amz-Target": "DynamoDB_20120810.ListTables"}
            connection.request(method, "/", None, HEADERS | target | headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

        status, body = answer("POST", {"Content-Length": str(16 * 2**20 + 1)})
        assert status == 413 and "Request size exceeded 16777216 bytes" in body
        status, body = answer("POST", {"Content-Length": "2", "Origin": "http://page.example"})
        assert status == 400 and "AccessDeniedException" in body
        assert answer("GET", {}) == (200, "healthy: larder")
