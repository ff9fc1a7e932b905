"""examples/advertising.py in use."""

from datetime import UTC, datetime, timedelta

import pytest
from mongodb_rig import Document, refused
from pymongo import WriteConcern
from pymongo.database import Database

from advertising import LOGIN_LIFETIME, Advertising, best_campaigns_pipeline, midnight
from table_rig import wait_until

ADULTS = {"countries": ["NO", "SE"], "age": {"min": 18, "max": 65}}
BANNER, TILE = {"width": 728, "image": "wide.png"}, {"width": 300, "image": "square.png"}


@pytest.fixture
def ads(db: Database[Document]) -> Advertising:
    ads = Advertising(db.with_options(write_concern=WriteConcern(w=1)))
    ads.create()
    return ads


def test_a_visitor_gets_the_campaigns_aimed_at_them(ads: Advertising) -> None:
    skis = ads.add_campaign("Skis", ADULTS, [BANNER, TILE])
    ads.add_campaign("Toys", {**ADULTS, "age": {"min": 5, "max": 12}}, [TILE])
    assert ads.candidates("SE", 30, 300) == [{"_id": skis, "name": "Skis", "creatives": [TILE]}]
    assert ads.candidates("DK", 30, 300) == []
    with refused(121):
        ads.add_campaign("Empty", ADULTS, [])


def test_logins_expire(ads: Advertising, db: Database[Document]) -> None:
    now = datetime.now(UTC)
    fresh, stale = ads.log_in("ada", now), ads.log_in("ada", now - 2 * LOGIN_LIFETIME)
    assert (ads.user_of(fresh, now), ads.user_of(stale, now)) == ("ada", None)
    wait_until(lambda: db.logins.distinct("_id") == [fresh])


def test_showings_are_counted_for_each_user(ads: Advertising) -> None:
    today = datetime.now(UTC).date()
    assert [ads.count_showing(user, 1, today) for user in ["a", "a", "b", "a"]] == [1, 2, 1, 3]


def test_yesterdays_ten_best_by_click_rate(ads: Advertising, db: Database[Document]) -> None:
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    start = midnight(yesterday)
    for clicks in range(12):
        campaign = ads.add_campaign(f"c{clicks}", ADULTS, [TILE])
        ads.record(campaign, "click", start - timedelta(seconds=1))
        for minute in range(16 + clicks):
            ads.record(
                campaign, "view" if minute < 16 else "click", start + timedelta(minutes=minute)
            )
    best = [{"name": f"c{clicks}", "rate": clicks / 16} for clicks in range(11, 1, -1)]
    assert ads.best_campaigns(yesterday) == best
    assert [event["at"].minute for event in ads.latest_events(campaign, 2)] == [26, 25]

    command = {"aggregate": "events", "pipeline": best_campaigns_pipeline(yesterday), "cursor": {}}
    stats = db.command("explain", command)["stages"][0]["$cursor"]["executionStats"]
    assert stats["totalDocsExamined"] == db.events.count_documents({}) - 12
