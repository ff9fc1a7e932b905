"""A Celery application. Run as a program, it submits jobs and checks their results."""

import os

from celery import Celery, chord

import jobs
from support import wait_until

URL = os.environ["REDIS_URL"]

app = Celery("jobs", broker=URL, backend=URL)
app.conf.task_acks_late = True
square = app.task(jobs.square)


@app.task(name="total")
def total(numbers: list[int]) -> int:
    return sum(numbers)


if __name__ == "__main__":
    wait_until(lambda: len(app.control.ping(limit=2)) == 2)
    summed = chord(square.s(URL, number) for number in range(100))(total.s())
    delayed = square.apply_async((URL, 100), countdown=0.1)
    assert summed.get() == sum(number * number for number in range(100))
    assert delayed.get() == 10_000
