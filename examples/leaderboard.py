"""A leaderboard: a sorted set keeps the players in order of their points."""

from dataclasses import dataclass
from typing import cast

from redis import Redis


@dataclass
class Leaderboard:
    client: Redis
    key: str

    def award(self, player: str, points: float) -> None:
        self.client.zincrby(self.key, points, player)

    def top(self, count: int) -> list[tuple[str, float]]:
        return self._between(0, count - 1)

    def around(self, player: str, reach: int) -> list[tuple[str, float]]:
        """The player, with up to `reach` others above and below."""
        rank = self.client.zrevrank(self.key, player)
        if not isinstance(rank, int):
            return []
        return self._between(max(rank - reach, 0), rank + reach)

    def _between(self, first: int, last: int) -> list[tuple[str, float]]:
        rows = self.client.zrange(self.key, first, last, desc=True, withscores=True)
        return cast(list[tuple[str, float]], rows)
