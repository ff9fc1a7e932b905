"""A user's latest events, from the table that events.cql creates."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from uuid import UUID

from cassandra.cluster import Session
from cassandra.util import datetime_from_uuid1, uuid_from_time

RETENTION_DAYS = 30


@dataclass(frozen=True)
class Event:
    at: datetime
    kind: str
    detail: str


class Events:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._insert = session.prepare(
            "INSERT INTO activity.events (user_id, day, ts, kind, detail) VALUES (?, ?, ?, ?, ?)"
        )
        self._newest = session.prepare(
            "SELECT ts, kind, detail FROM activity.events WHERE user_id = ? AND day = ? LIMIT ?"
        )

    def record(self, user: UUID, event: Event) -> None:
        at = event.at.astimezone(UTC)
        values = (user, at.date(), uuid_from_time(at), event.kind, event.detail)
        self._session.execute(self._insert, values)

    def latest(self, user: UUID, today: date, count: int = 50) -> list[Event]:
        """Reads back a day at a time, so an active user costs one query."""
        events: list[Event] = []
        for age in range(RETENTION_DAYS + 1):
            values = (user, today - timedelta(days=age), count - len(events))
            for ts, kind, detail in self._session.execute(self._newest, values):
                events.append(Event(datetime_from_uuid1(ts).replace(tzinfo=UTC), kind, detail))
            if len(events) == count:
                break
        return events
