"""Job queues and Django's cache. Every job must run exactly once."""

import sys
from datetime import timedelta

import pytest
from django.core.cache.backends.redis import RedisCache
from redis import Redis
from rq import Queue

from jobs import square
from support import run_to_success, running, wait_until


def assert_each_ran_once(client: Redis, count: int) -> None:
    assert sorted(map(int, client.lrange("runs", 0, -1))) == list(range(count))


def test_celery(url: str, client: Redis) -> None:
    worker = [sys.executable, "-m", "celery", "--app=celery_app", "worker", "--concurrency=2"]
    with (
        running([*worker, "--hostname=first"], REDIS_URL=url),
        running([*worker, "--hostname=second"], REDIS_URL=url),
    ):
        run_to_success([sys.executable, "celery_app.py"], url)
    assert_each_ran_once(client, 101)


def test_rq(url: str, client: Redis) -> None:
    queue = Queue(connection=Redis.from_url(url))
    worker = [sys.executable, "-m", "rq.cli", "worker", "--with-scheduler", "--url", url]
    with running(worker), running(worker):
        jobs = [queue.enqueue(square, url, number) for number in range(20)]
        jobs.append(queue.enqueue(square, url, 20, depends_on=jobs[-2:]))
        jobs.append(queue.enqueue_in(timedelta(milliseconds=100), square, url, 21))
        wait_until(lambda: all(job.is_finished for job in jobs))
    assert [job.return_value() for job in jobs] == [number * number for number in range(22)]
    assert_each_ran_once(client, 22)


def test_django_cache(url: str) -> None:
    cache = RedisCache(url, {"KEY_PREFIX": "site"})
    cache.set("page", {"title": "Home"}, timeout=1000)
    assert cache.get("page") == {"title": "Home"}
    assert not cache.add("page", "other")
    assert cache.get_or_set("visits", 41) == 41
    assert cache.incr("visits") == 42
    with pytest.raises(ValueError):
        cache.incr("missing")
    cache.set_many({"a": 1, "b": [2]})
    assert cache.get_many(["a", "b", "c"]) == {"a": 1, "b": [2]}
    assert cache.touch("a", timeout=None)
    assert cache.incr_version("b") == 2
    assert (cache.get("b"), cache.get("b", version=2)) == (None, [2])
    cache.set("page", "gone at once", timeout=0)
    assert not cache.has_key("page")
    cache.clear()
    assert cache.get("visits") is None
