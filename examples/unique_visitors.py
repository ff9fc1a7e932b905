"""Unique visitors: a HyperLogLog counts any number of them in 12 KB, to within about 1%."""

from dataclasses import dataclass
from datetime import date

from redis import Redis


@dataclass
class UniqueVisitors:
    client: Redis

    def record(self, day: date, *visitors: str) -> None:
        self.client.pfadd(f"visitors:{day}", *visitors)

    def count(self, *days: date) -> int:
        """Someone who came on several of the days counts once."""
        return self.client.pfcount(*(f"visitors:{day}" for day in days))
