import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from redis import Redis

from consumer_group import ConsumerGroup
from daily_activity import DailyActivity
from deduplication import Deduplicator
from leaderboard import Leaderboard
from lock import Lock
from nearby_places import Places
from support import HERE, wait_until
from unique_visitors import UniqueVisitors

MONDAY, TUESDAY = date(2024, 1, 1), date(2024, 1, 2)
HOUR_MS = 3_600_000


def test_leaderboard(client: Redis) -> None:
    board = Leaderboard(client, "board")
    for number in range(300):
        board.award(f"player{number}", number)
    board.award("player7", 1000.5)
    assert board.top(2) == [("player7", 1007.5), ("player299", 299)]
    assert board.around("player8", 1) == [("player9", 9), ("player8", 8), ("player6", 6)]
    assert board.around("stranger", 1) == []


def test_unique_visitors(client: Redis) -> None:
    visitors = UniqueVisitors(client)
    visitors.record(MONDAY, *map(str, range(20_000)))
    visitors.record(TUESDAY, *map(str, range(10_000, 30_000)))
    assert visitors.count(MONDAY) == pytest.approx(20_000, rel=0.02)
    assert visitors.count(MONDAY, TUESDAY) == pytest.approx(30_000, rel=0.02)


def test_daily_activity(client: Redis) -> None:
    activity = DailyActivity(client)
    for day, user in [(MONDAY, 1), (MONDAY, 1_000_000), (TUESDAY, 1), (TUESDAY, 2)]:
        activity.record(day, user)
    assert activity.was_active(MONDAY, 1_000_000)
    assert not activity.was_active(TUESDAY, 1_000_000)
    assert activity.count_on_every_day(MONDAY, TUESDAY) == 1
    assert activity.count_on_any_day(MONDAY, TUESDAY) == 3


def test_deduplication(client: Redis) -> None:
    events = Deduplicator(client, window=timedelta(hours=1))
    deliveries = [str(event) for event in range(100) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        firsts = list(pool.map(events.is_first, deliveries))
    handled = [event for event, is_first in zip(deliveries, firsts, strict=True) if is_first]
    assert handled == [str(event) for event in range(100)]


def test_consumer_group_shares_jobs(client: Redis) -> None:
    group = ConsumerGroup(client, "jobs", "workers", abandoned_after_ms=HOUR_MS)
    group.create()
    group.create()
    jobs = [f"{number:03}" for number in range(200)]
    done: list[str] = []

    def work(consumer: str) -> None:
        wait_until(lambda: not group.work(consumer, done.append, 10) and len(done) >= len(jobs))

    with ThreadPoolExecutor() as pool:
        workers = pool.map(work, ["ann", "bob", "eve"])
        for job in jobs:
            group.submit(job)
        list(workers)
    assert sorted(done) == jobs


def test_consumer_group_takes_over_from_a_dead_worker(client: Redis) -> None:
    def crash(job: str) -> None:
        raise RuntimeError(job)

    group = ConsumerGroup(client, "jobs", "workers", abandoned_after_ms=0)
    group.create()
    group.submit("mail")
    with pytest.raises(RuntimeError):
        group.work("ann", crash, wait_ms=1)
    done: list[str] = []
    assert [group.work("bob", done.append, wait_ms=1) for _ in range(2)] == [1, 0]
    assert done == ["mail"]


def test_nearby_places(client: Redis) -> None:
    cities = Places(client, "cities")
    cities.add("Amsterdam", 4.9041, 52.3676)
    cities.add("Brussels", 4.3517, 50.8503)
    cities.add("Paris", 2.3522, 48.8566)
    near_antwerp = cities.near(4.4025, 51.2194, radius_km=200)
    assert list(near_antwerp) == ["Brussels", "Amsterdam"]
    assert near_antwerp["Brussels"] == pytest.approx(41, abs=1)


def test_lock_excludes_others(client: Redis) -> None:
    def increment(_: int) -> None:
        lock = Lock(client, "lock")
        wait_until(lambda: lock.try_acquire(HOUR_MS))
        client.set("count", int(client.get("count") or 0) + 1)
        assert lock.release()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(100)))
    assert client.get("count") == "100"


def test_lock_that_expired_is_no_longer_its_holders(client: Redis) -> None:
    slow, successor = Lock(client, "lock"), Lock(client, "lock")
    assert slow.try_acquire(lease_ms=1)
    wait_until(lambda: successor.try_acquire(HOUR_MS))
    assert not slow.extend(HOUR_MS)
    assert not slow.release()
    assert successor.extend(2 * HOUR_MS)
    assert client.pttl("lock") > HOUR_MS


@pytest.mark.parametrize("page", ["docs/caching.md", "clients/python/README.md"])
def test_examples_on_a_page(client: Redis, page: str) -> None:
    path = HERE.parent.parent / page
    text, names = path.read_text(), {"client": client}
    examples = list(re.finditer(r"(?ms)^```python\n(.*?)^```$", text))
    assert examples
    for example in examples:
        # With the page's line numbers, for tracebacks.
        source = "\n" * text.count("\n", 0, example.start(1)) + example[1]
        exec(compile(source, path, "exec"), names)
