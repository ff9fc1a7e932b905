"""Daily activity: one bitmap a day, with one bit for each user's number."""

from dataclasses import dataclass
from datetime import date

from redis import Redis


@dataclass
class DailyActivity:
    client: Redis

    def record(self, day: date, user: int) -> None:
        self.client.setbit(f"active:{day}", user, 1)

    def was_active(self, day: date, user: int) -> bool:
        return self.client.getbit(f"active:{day}", user) == 1

    def count_on_every_day(self, *days: date) -> int:
        return self._count("AND", days)

    def count_on_any_day(self, *days: date) -> int:
        return self._count("OR", days)

    def _count(self, operation: str, days: tuple[date, ...]) -> int:
        # Inside one transaction, nobody else can see or disturb the scratch key.
        transaction = self.client.pipeline()
        transaction.bitop(operation, "active:scratch", *(f"active:{day}" for day in days))
        transaction.bitcount("active:scratch")
        transaction.delete("active:scratch")
        _, count, _ = transaction.execute()
        return count
