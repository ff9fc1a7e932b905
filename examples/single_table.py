"""Single-table design on DynamoDB's API: advertisers, campaigns and creatives.

| item | PK | SK | GSI1PK | GSI1SK |
|---|---|---|---|---|
| advertiser | ADVERTISER#a | PROFILE | | |
| campaign | ADVERTISER#a | CAMPAIGN#c | STATUS#s | update time |
| creative | ADVERTISER#a | CREATIVE#c#r | | |

Everything of one advertiser shares a partition, so each access pattern is one Query. Only campaigns
have the index's keys, so only they are in it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from boto3.dynamodb.conditions import Attr, Key

Item = dict[str, Any]


@dataclass
class Advertising:
    table: Any

    @classmethod
    def create(cls, dynamodb: Any, name: str) -> "Advertising":  # noqa: ANN401
        """`dynamodb` is boto3's resource."""
        table = dynamodb.create_table(
            TableName=name,
            BillingMode="PAY_PER_REQUEST",
            AttributeDefinitions=[
                {"AttributeName": key, "AttributeType": "S"}
                for key in ("PK", "SK", "GSI1PK", "GSI1SK")
            ],
            KeySchema=_key_schema("PK", "SK"),
            GlobalSecondaryIndexes=[
                {
                    "IndexName": "GSI1",
                    "KeySchema": _key_schema("GSI1PK", "GSI1SK"),
                    "Projection": {"ProjectionType": "ALL"},
                }
            ],
        )
        table.wait_until_exists()
        return cls(table)

    def add_advertiser(self, advertiser: str, name: str) -> None:
        item = {**_key(advertiser, "PROFILE"), "name": name}
        self.table.put_item(Item=item, ConditionExpression=Attr("PK").not_exists())

    def add_campaign(self, advertiser: str, campaign: str, budget: int, now: datetime) -> None:
        item = {"campaign": campaign, "budget": budget, **_status("draft", now)}
        self._add_child(advertiser, "PROFILE", _join("CAMPAIGN", campaign), item)

    def add_creative(self, advertiser: str, campaign: str, creative: str, url: str) -> None:
        own = _join("CREATIVE", campaign, creative)
        self._add_child(advertiser, _join("CAMPAIGN", campaign), own, {"url": url})

    def set_status(self, advertiser: str, campaign: str, status: str, now: datetime) -> None:
        self.table.update_item(
            Key=_key(advertiser, _join("CAMPAIGN", campaign)),
            UpdateExpression="SET GSI1PK = :GSI1PK, GSI1SK = :GSI1SK",
            ConditionExpression="attribute_exists(PK)",
            ExpressionAttributeValues={f":{k}": v for k, v in _status(status, now).items()},
        )

    def everything(self, advertiser: str) -> Iterator[Item]:
        return self._query(KeyConditionExpression=Key("PK").eq(_join("ADVERTISER", advertiser)))

    def campaigns(self, advertiser: str) -> Iterator[Item]:
        return self._under(advertiser, _join("CAMPAIGN", ""))

    def creatives(self, advertiser: str, campaign: str) -> Iterator[Item]:
        return self._under(advertiser, _join("CREATIVE", campaign, ""))

    def changed_since(self, status: str, since: datetime) -> Iterator[Item]:
        """Every advertiser's campaigns in that status, the latest first."""
        start = _status(status, since)
        condition = Key("GSI1PK").eq(start["GSI1PK"]) & Key("GSI1SK").gte(start["GSI1SK"])
        return self._query(
            IndexName="GSI1", KeyConditionExpression=condition, ScanIndexForward=False
        )

    def _add_child(self, advertiser: str, parent: str, own: str, item: Item) -> None:
        """A transaction stands in for a foreign key."""
        check = {"Key": _key(advertiser, parent), "ConditionExpression": "attribute_exists(PK)"}
        put = {
            "Item": item | _key(advertiser, own),
            "ConditionExpression": "attribute_not_exists(PK)",
        }
        table = {"TableName": self.table.name}
        self.table.meta.client.transact_write_items(
            TransactItems=[{"ConditionCheck": table | check}, {"Put": table | put}]
        )

    def _under(self, advertiser: str, prefix: str) -> Iterator[Item]:
        partition = Key("PK").eq(_join("ADVERTISER", advertiser))
        return self._query(KeyConditionExpression=partition & Key("SK").begins_with(prefix))

    def _query(self, **request: object) -> Iterator[Item]:
        pages = self.table.meta.client.get_paginator("query")
        for page in pages.paginate(TableName=self.table.name, **request):
            yield from page["Items"]


def _join(*parts: str) -> str:
    if any("#" in part for part in parts):
        raise ValueError(f"'#' separates the parts of a key, and cannot be in one: {parts}")
    return "#".join(parts)


def _key(advertiser: str, sort: str) -> Item:
    return {"PK": _join("ADVERTISER", advertiser), "SK": sort}


def _status(status: str, time: datetime) -> Item:
    """Times in UTC, and of one width, sort as text."""
    stamp = time.astimezone(UTC).isoformat(timespec="microseconds")
    return {"GSI1PK": _join("STATUS", status), "GSI1SK": stamp}


def _key_schema(hash_key: str, range_key: str) -> list[Item]:
    return [
        {"AttributeName": hash_key, "KeyType": "HASH"},
        {"AttributeName": range_key, "KeyType": "RANGE"},
    ]
