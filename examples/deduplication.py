"""Deduplication: of all the deliveries of one event, SET NX lets exactly one through."""

from dataclasses import dataclass
from datetime import timedelta

from redis import Redis


@dataclass
class Deduplicator:
    client: Redis
    window: timedelta

    def is_first(self, event_id: str) -> bool:
        return bool(self.client.set(f"seen:{event_id}", 1, nx=True, px=self.window))
