"""The jobs that Celery's and RQ's workers run."""

import os

from celery import Celery
from redis import Redis


def square(url: str, number: int) -> int:
    with Redis.from_url(url) as client:
        client.rpush("runs", number)
    return number * number


def total(numbers: list[int]) -> int:
    return sum(numbers)


def celery_app(url: str) -> Celery:
    app = Celery("jobs", broker=url, backend=url)
    app.conf.task_acks_late = True
    app.task(square, name="square")
    app.task(total, name="total")
    return app


if __name__ == "__main__":
    options = ["--pool=threads", "--concurrency=4", f"--hostname=worker{os.getpid()}"]
    celery_app(os.environ["REDIS_URL"]).worker_main(["worker", *options])
