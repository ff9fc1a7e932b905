"""Nearby places: a geo index finds what lies within a radius, nearest first."""

from dataclasses import dataclass
from typing import cast

from redis import Redis


@dataclass
class Places:
    client: Redis
    key: str

    def add(self, name: str, longitude: float, latitude: float) -> None:
        self.client.geoadd(self.key, (longitude, latitude, name))

    def near(self, longitude: float, latitude: float, radius_km: float) -> dict[str, float]:
        """Each place's distance in kilometres."""
        rows = self.client.geosearch(
            self.key,
            longitude=longitude,
            latitude=latitude,
            radius=radius_km,
            unit="km",
            sort="ASC",
            withdist=True,
        )
        return dict(cast(list[tuple[str, float]], rows))
