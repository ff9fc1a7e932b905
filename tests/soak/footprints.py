"""Whether a process's memory, open files or threads grow for as long as it lives."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from .machines import Process
from .report import note, violation

# How far the least of a life's last third may lie above the most of its first.
SLACK = {"megabytes": 12, "files": 24, "threads": 4}
MOST_MEGABYTES = 200


def measure(pid: int) -> dict[str, int]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    return {
        "megabytes": int(status["RssAnon"].split()[0]) // 1024,
        "files": len(os.listdir(f"/proc/{pid}/fd")),
        "threads": int(status["Threads"]),
    }


class Footprints:
    def __init__(self) -> None:
        self.lives = defaultdict[tuple[str, int], list[dict[str, int]]](list)

    def sample(self, processes: Iterable[Process]) -> None:
        megabytes = []
        for process in processes:
            if not process.has_ended():
                footprint = measure(process.child.pid)
                self.lives[process.name, process.child.pid].append(footprint)
                megabytes.append(footprint["megabytes"])
                if footprint["megabytes"] > MOST_MEGABYTES:
                    violation(f"{process} has grown to {footprint}")
        note(f"  megabytes: {megabytes}")

    def check(self) -> None:
        longest = max(map(len, self.lives.values()))
        for (name, _), samples in self.lives.items():
            # Too short a life may not have seen a full sync or a rewrite in its first third.
            if len(samples) < max(9, longest // 2):
                continue
            third = len(samples) // 3
            for unit, slack in SLACK.items():
                early = max(sample[unit] for sample in samples[:third])
                late = min(sample[unit] for sample in samples[-third:])
                note(f"{name} had at most {early} {unit} early on, and at least {late} later")
                if late > early + slack:
                    violation(f"{name} has grown from {early} to {late} {unit}")
