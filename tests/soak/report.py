"""The log of a run, and the broken promises in it."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from support import PATIENCE_SECONDS

violations: list[str] = []


def note(text: str) -> None:
    print(f"{datetime.now(UTC):%H:%M:%S.%f}"[:-3] + f" {text}\n", end="")


def violation(text: str) -> None:
    violations.append(text)
    note(f"VIOLATION: {text}")


def expect(promise: str, holds: Callable[[], object]) -> bool:
    """Waits for something that must come about."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            violation(f"after {PATIENCE_SECONDS} s, it is still not so that {promise}")
            return False
        time.sleep(0.1)
    return True
