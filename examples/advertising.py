"""An advertising database, for `larder tables --mongodb-port` or MongoDB.

Campaigns hold their targeting and creatives, so serving an ad reads one document. Events are only
appended, and are found by campaign and time. Logins and frequency counters expire by themselves.
"""

import secrets
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal

from pymongo import ASCENDING, DESCENDING, ReturnDocument
from pymongo.database import Database

Document = dict[str, Any]

LOGIN_LIFETIME = timedelta(hours=12)

CAMPAIGN_SCHEMA = {
    "required": ["name", "targeting", "creatives"],
    "properties": {
        "name": {"bsonType": "string"},
        "targeting": {"bsonType": "object", "required": ["countries", "age"]},
        "creatives": {"bsonType": "array", "minItems": 1},
    },
}


class Advertising:
    def __init__(self, db: Database[Document]) -> None:
        self._db = db

    def create(self) -> None:
        self._db.create_collection("campaigns", validator={"$jsonSchema": CAMPAIGN_SCHEMA})
        self._db.campaigns.create_index("targeting.countries")
        self._db.events.create_index([("campaign", ASCENDING), ("at", DESCENDING)])
        self._db.events.create_index("at")
        self._db.logins.create_index("expires", expireAfterSeconds=0)
        self._db.frequency.create_index(["user", "campaign", "day"], unique=True)
        self._db.frequency.create_index("day", expireAfterSeconds=2 * 24 * 3600)

    def add_campaign(self, name: str, targeting: Document, creatives: list[Document]) -> object:
        campaign = {"name": name, "targeting": targeting, "creatives": creatives}
        return self._db.campaigns.insert_one(campaign).inserted_id

    def candidates(self, country: str, age: int, width: int) -> list[Document]:
        """The campaigns aimed at a visitor, each with its first creative that fits."""
        wanted = {
            "targeting.countries": country,
            "targeting.age.min": {"$lte": age},
            "targeting.age.max": {"$gte": age},
            "creatives.width": width,
        }
        shown = {"name": True, "creatives": {"$elemMatch": {"width": width}}}
        return list(self._db.campaigns.find(wanted, shown))

    def record(self, campaign: object, kind: Literal["view", "click"], at: datetime) -> None:
        self._db.events.insert_one({"campaign": campaign, "kind": kind, "at": at})

    def latest_events(self, campaign: object, count: int) -> list[Document]:
        events = self._db.events.find({"campaign": campaign})
        return list(events.sort("at", DESCENDING).limit(count))

    def log_in(self, user: str, now: datetime) -> str:
        token = secrets.token_hex(16)
        self._db.logins.insert_one({"_id": token, "user": user, "expires": now + LOGIN_LIFETIME})
        return token

    def user_of(self, token: str, now: datetime) -> str | None:
        # A TTL index deletes soon after the deadline, not at it.
        login = self._db.logins.find_one({"_id": token, "expires": {"$gt": now}})
        return str(login["user"]) if login else None

    def count_showing(self, user: str, campaign: object, day: date) -> int:
        """How often the user has seen the campaign that day, this time included."""
        counter = self._db.frequency.find_one_and_update(
            {"user": user, "campaign": campaign, "day": midnight(day)},
            {"$inc": {"seen": 1}},
            upsert=True,
            return_document=ReturnDocument.AFTER,
        )
        assert counter is not None
        return int(counter["seen"])

    def best_campaigns(self, day: date) -> list[Document]:
        """The day's ten best by click rate, with their names."""
        return list(self._db.events.aggregate(best_campaigns_pipeline(day)))


def best_campaigns_pipeline(day: date) -> list[Document]:
    def count(kind: str) -> Document:
        return {"$sum": {"$cond": [{"$eq": ["$kind", kind]}, 1, 0]}}

    start = midnight(day)
    join = {"from": "campaigns", "localField": "_id", "foreignField": "_id", "as": "campaign"}
    return [
        {"$match": {"at": {"$gte": start, "$lt": start + timedelta(days=1)}}},
        {"$group": {"_id": "$campaign", "views": count("view"), "clicks": count("click")}},
        {"$match": {"views": {"$gt": 0}}},
        {"$set": {"rate": {"$divide": ["$clicks", "$views"]}}},
        {"$sort": {"rate": DESCENDING, "_id": ASCENDING}},
        {"$limit": 10},
        {"$lookup": join},
        {"$project": {"_id": False, "name": {"$first": "$campaign.name"}, "rate": True}},
    ]


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
