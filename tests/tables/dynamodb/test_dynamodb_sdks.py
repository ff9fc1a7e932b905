"""boto3, the AWS CLI and the JavaScript SDK, against a server that verifies their signatures."""

import json
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from http.client import HTTPConnection
from pathlib import Path

import boto3
import pytest
from boto3.dynamodb.conditions import Attr, Key
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError
from dynamodb_rig import NODE, SECRET, USER, Boto, connect, environment, index, key, settings, table

from single_table import Advertising
from table_rig import HOST, PATIENCE_SECONDS, serving, wait_until


@pytest.fixture(scope="module")
def port(tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    folder, options = tmp_path_factory.mktemp("sdks"), ["--dynamodb-region", "eu-west-1"]
    with serving(folder, "dynamodb", options=options, credentials={USER: SECRET}) as server:
        yield server.port


@pytest.fixture(scope="module")
def client(port: int) -> Boto:
    return connect(port)


@pytest.fixture(scope="module")
def resource(port: int) -> Boto:
    return boto3.resource("dynamodb", **settings(port))


def test_a_table_from_creation_to_deletion(client: Boto) -> None:
    tags = [{"Key": "team", "Value": "ads"}]
    made = client.create_table(**table("life"), Tags=tags, DeletionProtectionEnabled=True)
    arn = made["TableDescription"]["TableArn"]
    assert arn == "arn:aws:dynamodb:eu-west-1:123456789012:table/life"
    client.get_waiter("table_exists").wait(TableName="life")
    with pytest.raises(client.exceptions.ResourceInUseException):
        client.create_table(**table("life"))

    client.tag_resource(ResourceArn=arn, Tags=[{"Key": "tier", "Value": ""}])
    client.untag_resource(ResourceArn=arn, TagKeys=["team"])
    assert client.list_tags_of_resource(ResourceArn=arn)["Tags"] == [{"Key": "tier", "Value": ""}]
    client.put_item(TableName=arn, Item=key("a", 1))
    assert client.describe_table(TableName="life")["Table"]["ItemCount"] == 1
    pages = client.get_paginator("list_tables").paginate(PaginationConfig={"PageSize": 1})
    assert "life" in pages.build_full_result()["TableNames"]

    with pytest.raises(ClientError, match="protected against deletion"):
        client.delete_table(TableName="life")
    with pytest.raises(ClientError, match="SSESpecification is not supported"):
        client.update_table(TableName="life", SSESpecification={"Enabled": True})
    client.update_table(TableName="life", DeletionProtectionEnabled=False)
    client.delete_table(TableName="life")
    client.get_waiter("table_not_exists").wait(TableName="life")
    client.create_table(**table("life"))
    assert client.scan(TableName="life")["Items"] == []


def test_every_type_comes_back(resource: Boto) -> None:
    things = resource.create_table(**table("types"))
    exact = Decimal("1234567890123456789.0123456789012345678")
    item = {"pk": 'é"\n\0', "sk": exact, "b": b"\0\xff", "sets": [{1, 2}, {"x"}, {b"y"}]}
    item |= {"nested": {"none": None, "yes": True, "empty": ["", {}, []]}}
    things.put_item(Item=item)
    assert things.get_item(Key={"pk": item["pk"], "sk": exact})["Item"] == item


def test_a_local_index_fetches_what_it_lacks_and_a_global_one_cannot(resource: Boto) -> None:
    things = resource.create_table(
        **table("indexed", score="N"),
        LocalSecondaryIndexes=[index("local", "pk", "score", projection="KEYS_ONLY")],
        GlobalSecondaryIndexes=[index("global", "score", projection="KEYS_ONLY")],
    )
    with things.batch_writer() as batch:
        for sk in range(30):
            batch.put_item(
                {"pk": "a", "sk": sk, "note": f"n{sk}"} | ({"score": -sk} if sk % 10 else {})
            )
    lowest = {"IndexName": "local", "KeyConditionExpression": Key("pk").eq("a"), "Limit": 1}
    assert things.query(**lowest)["Items"] == [{"pk": "a", "sk": 29, "score": -29}]
    assert things.query(**lowest, ProjectionExpression="note")["Items"] == [{"note": "n29"}]
    assert (
        things.scan(IndexName="global", FilterExpression=Attr("note").not_exists())["Count"] == 27
    )
    with pytest.raises(ClientError, match=r"does not project \[note\]"):
        things.scan(IndexName="global", ProjectionExpression="note")
    with pytest.raises(ClientError, match="Consistent reads are not supported"):
        things.scan(IndexName="global", ConsistentRead=True)


def test_parallel_segments_share_out_the_table(resource: Boto, client: Boto) -> None:
    with resource.create_table(**table("segments")).batch_writer() as batch:
        for number in range(100):
            batch.put_item({"pk": str(number // 2), "sk": number})

    def segment(number: int) -> list[int]:
        scan = client.get_paginator("scan")
        pages = scan.paginate(TableName="segments", Segment=number, TotalSegments=3, Limit=9)
        return [int(item["sk"]["N"]) for page in pages for item in page["Items"]]

    with ThreadPoolExecutor() as pool:
        shares = list(pool.map(segment, range(3)))
    assert all(shares)
    assert sorted(sum(shares, [])) == list(range(100))


def test_an_expired_item_reaches_the_stream(port: int, client: Boto) -> None:
    view = {"StreamEnabled": True, "StreamViewType": "OLD_IMAGE"}
    made = client.create_table(**table("expiring"), StreamSpecification=view)["TableDescription"]
    rule = {"Enabled": True, "AttributeName": "ends"}
    client.update_time_to_live(TableName="expiring", TimeToLiveSpecification=rule)
    item = key("a", 1) | {"ends": {"N": str(int(made["CreationDateTime"].timestamp()) - 1)}}
    client.put_item(TableName="expiring", Item=item)

    streams, arn = connect(port, "dynamodbstreams"), made["LatestStreamArn"]
    [shard] = streams.describe_stream(StreamArn=arn)["StreamDescription"]["Shards"]
    start = streams.get_shard_iterator(
        StreamArn=arn, ShardId=shard["ShardId"], ShardIteratorType="TRIM_HORIZON"
    )["ShardIterator"]
    rest = streams.get_records(ShardIterator=start, Limit=1)["NextShardIterator"]
    wait_until(lambda: streams.get_records(ShardIterator=rest)["Records"])
    [removal] = streams.get_records(ShardIterator=rest)["Records"]
    assert (removal["eventName"], removal["userIdentity"]["Type"]) == ("REMOVE", "Service")
    assert removal["dynamodb"]["OldImage"] == item


def test_single_table_design(resource: Boto) -> None:
    ads, errors = Advertising.create(resource, "advertising"), resource.meta.client.exceptions
    days = [datetime(2025, 1, 1, tzinfo=UTC) + timedelta(day) for day in range(4)]
    for advertiser, campaigns in {"acme": ["1", "10"], "zenith": ["2"]}.items():
        ads.add_advertiser(advertiser, advertiser.title())
        for campaign in campaigns:
            ads.add_campaign(advertiser, campaign, 500, days[0])
            ads.add_creative(advertiser, campaign, "banner", f"/{campaign}.png")
    ads.set_status("acme", "1", "active", days[1])
    ads.set_status("acme", "10", "active", days[2])
    ads.set_status("zenith", "2", "active", days[3])

    assert len(list(ads.everything("acme"))) == 5
    assert [it["campaign"] for it in ads.campaigns("acme")] == ["1", "10"]
    assert [it["url"] for it in ads.creatives("acme", "1")] == ["/1.png"]
    assert [it["campaign"] for it in ads.changed_since("active", days[2])] == ["2", "10"]
    assert list(ads.changed_since("draft", days[0])) == []
    with pytest.raises(errors.TransactionCanceledException, match="ConditionalCheckFailed, None"):
        ads.add_creative("acme", "missing", "banner", "/x.png")


def test_the_cli(port: int, tmp_path: Path) -> None:
    def aws(*arguments: str) -> str:
        command = [sys.executable, "-m", "awscli", "dynamodb", *arguments]
        variables = environment(port, tmp_path)
        return subprocess.check_output(
            command, env=variables, text=True, timeout=4 * PATIENCE_SECONDS
        )

    aws("create-table", "--cli-input-json", json.dumps(table("cli")))
    aws("put-item", "--table-name", "cli", "--item", json.dumps(key("a", 1)))
    found = aws("execute-statement", "--statement", "SELECT * FROM cli WHERE pk = 'a'")
    assert json.loads(found)["Items"] == [key("a", 1)]


def test_the_javascript_sdk(port: int, tmp_path: Path) -> None:
    command, variables = ["node", str(NODE / "dynamodb.test.js")], environment(port, tmp_path)
    subprocess.run(command, env=variables, check=True, timeout=4 * PATIENCE_SECONDS)


def test_a_stranger_and_a_wrong_secret_are_refused(port: int) -> None:
    with pytest.raises(ClientError, match="UnrecognizedClientException"):
        connect(port, user="grace").list_tables()
    with pytest.raises(ClientError, match="InvalidSignatureException"):
        connect(port, secret="wrong").list_tables()


@pytest.mark.parametrize(
    ("changed", "body", "answer"),
    [
        ({}, b"{}", "TableNames"),
        ({}, b"{ }", "does not match the signature"),
        ({"X-Amz-Target": "DynamoDB_20120810.Scan"}, b"{}", "does not match the signature"),
        ({"X-Amz-Date": "20200101T000000Z"}, b"{}", "Signature expired"),
        ({"X-Amz-Date": "yesterday"}, b"{}", "IncompleteSignatureException"),
        ({"Authorization": "AWS4-HMAC-SHA256 Signature=00"}, b"{}", "IncompleteSignatureException"),
        ({"Authorization": ""}, b"{}", "MissingAuthenticationTokenException"),
    ],
)
def test_a_signature_covers_the_whole_request(
    port: int, changed: dict[str, str], body: bytes, answer: str
) -> None:
    headers = {"X-Amz-Target": "DynamoDB_20120810.ListTables", "X-Note": "two  spaces"}
    request = AWSRequest("POST", f"http://{HOST}:{port}/", headers, b"{}")
    SigV4Auth(Credentials(USER, SECRET), "dynamodb", "us-west-2").add_auth(request)
    connection = HTTPConnection(HOST, port, timeout=PATIENCE_SECONDS)
    connection.request("POST", "/", body, dict(request.headers) | changed)
    assert answer in connection.getresponse().read().decode()
