"""What the table store's benchmarks measure: a server's CPU time, on all of its threads."""

import os
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def settled_cpu_seconds(pid: int) -> float:
    """Waits for flushes and compactions, which count too."""
    while True:
        before = cpu_seconds(pid)
        time.sleep(0.2)
        if (after := cpu_seconds(pid)) - before < 0.02:
            return after
