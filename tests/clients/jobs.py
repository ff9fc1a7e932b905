"""The job that Celery's and RQ's workers run."""

from redis import Redis


def square(url: str, number: int) -> int:
    with Redis.from_url(url) as client:
        client.rpush("runs", number)
    return number * number
