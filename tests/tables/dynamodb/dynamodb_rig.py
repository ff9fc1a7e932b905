"""Clients for DynamoDB's API, all tied to a loopback port, and dynalite to compare with."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, TypeAlias

import boto3
from botocore.config import Config

from support import is_listening, reserve_port
from table_rig import HOST, PATIENCE_SECONDS, ROOT, wait_until

Json: TypeAlias = dict[str, Any]
# boto3 makes its classes as it runs.
Boto: TypeAlias = Any

NODE = ROOT / "tests" / "tables" / "node"
USER, SECRET = "ada", "s3cret/key+"
# The peers want the form of a signature, but do not verify it.
HEADERS = {
    "Content-Type": "application/x-amz-json-1.0",
    "X-Amz-Date": "20250101T000000Z",
    "Authorization": "AWS4-HMAC-SHA256 Credential=ada/20250101/us-east-1/dynamodb/aws4_request, "
    f"SignedHeaders=content-type;host;x-amz-date;x-amz-target, Signature={'0' * 64}",
}


def settings(port: int, user: str = USER, secret: str = SECRET) -> Json:
    """For boto3. Without retries, so that they hide no error."""
    return {
        "endpoint_url": f"http://{HOST}:{port}",
        "region_name": "eu-west-1",
        "aws_access_key_id": user,
        "aws_secret_access_key": secret,
        "config": Config(retries={"total_max_attempts": 1}, proxies={}),
    }


def connect(port: int, service: str = "dynamodb", user: str = USER, secret: str = SECRET) -> Boto:
    return boto3.client(service, **settings(port, user, secret))


def environment(port: int, home: Path) -> dict[str, str]:
    """For another program, which gets none of this machine's AWS settings."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "eu-west-1",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class Plain:
    """Unsigned JSON on one connection, at a small fraction of boto3's cost."""

    def __init__(self, port: int) -> None:
        self.connection = HTTPConnection(HOST, port, timeout=PATIENCE_SECONDS)

    def call(self, operation: str, request: Json, api: str = "DynamoDB") -> Json:
        """An error is returned like any other response."""
        target = {"X-Amz-Target": f"{api}_20120810.{operation}"}
        self.connection.request("POST", "/", json.dumps(request).encode(), HEADERS | target)
        return json.load(self.connection.getresponse())

    def ok(self, operation: str, request: Json, api: str = "DynamoDB") -> Json:
        response = self.call(operation, request, api)
        assert "__type" not in response, response
        return response

    def create(self, table: Json) -> None:
        self.ok("CreateTable", table)
        self.wait_until_active(table["TableName"])

    def wait_until_active(self, name: str) -> None:
        def is_active() -> bool:
            table = self.ok("DescribeTable", {"TableName": name})["Table"]
            statuses = {index["IndexStatus"] for index in table.get("GlobalSecondaryIndexes", [])}
            return statuses | {table["TableStatus"]} == {"ACTIVE"}

        wait_until(is_active)

    def items(self, operation: str, request: Json) -> list[Json]:
        """Of every page."""
        pages = [self.ok(operation, request)]
        while last := pages[-1].get("LastEvaluatedKey"):
            pages.append(self.ok(operation, request | {"ExclusiveStartKey": last}))
        return [item for page in pages for item in page["Items"]]


def key_schema(*names: str) -> list[Json]:
    roles = zip(names, ["HASH", "RANGE"], strict=False)
    return [{"AttributeName": name, "KeyType": role} for name, role in roles]


def attributes(**types: str) -> list[Json]:
    return [{"AttributeName": name, "AttributeType": kind} for name, kind in types.items()]


def index(name: str, *keys: str, projection: str = "ALL", **more: list[str]) -> Json:
    projected = {"ProjectionType": projection, **more}
    return {"IndexName": name, "KeySchema": key_schema(*keys), "Projection": projected}


def table(name: str, **other_types: str) -> Json:
    """Keyed by the string `pk` and the number `sk`."""
    return {
        "TableName": name,
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": key_schema("pk", "sk"),
        "AttributeDefinitions": attributes(pk="S", sk="N", **other_types),
    }


def key(pk: str, sk: object) -> Json:
    return {"pk": {"S": pk}, "sk": {"N": str(sk)}}


@contextmanager
def peer(*command: str | Path) -> Iterator[tuple[int, int]]:
    """Runs dynalite or dynoxide, and gives its port and its process's id."""
    with ExitStack() as stack:
        port = reserve_port(stack)
        arguments = [*command, "--host", HOST, "--port", str(port)]
        process = stack.enter_context(subprocess.Popen(arguments, stdout=subprocess.DEVNULL))
        stack.callback(process.kill)
        wait_until(lambda: is_listening(port))
        yield port, process.pid


DYNALITE: list[str | Path] = ["node", NODE / "node_modules/dynalite/cli.js", "--createTableMs", "0"]
