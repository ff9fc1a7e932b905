"""Runs every client against the deployment, and one fault after another."""

import argparse
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from . import report
from .deployment import MAXMEMORY_MB, SHARDS, Deployment, Node
from .faults import Faults
from .footprints import Footprints
from .reads import Committer, Counting, Invalidator, Reader, Table, Tracker
from .report import expect, note, violation
from .workload import Link, Refused, Unanswered, Workload
from .writes import Consumer, Filler, Ledger, Locker, Producer


class Soak:
    def __init__(self, deployment: Deployment, seed: int) -> None:
        self.deployment, self.seed = deployment, seed
        self.tables = [Table(name, deployment.database) for name in ("followed", "invalidated")]
        self.faults = Faults(deployment, self.tables, seed)
        self.footprints = Footprints()
        self.workloads = self.plan_workloads()

    def plan_workloads(self) -> dict[str, Workload]:
        """In the order in which they stop."""
        nodes, (first, second) = self.deployment.nodes, self.deployment.proxies
        followed, invalidated = self.tables
        producers = [Producer(Link([first])), Producer(Link([second]))]
        counting = Counting(Link([second]))
        return {
            "consumer at proxy0": Consumer(Link([first]), producers[1]),
            "consumer at the nodes": Consumer(Link(nodes), producers[0]),
            "producer at proxy0": producers[0],
            "producer at proxy1": producers[1],
            "ledger at proxy0": Ledger(Link([first])),
            "ledger at proxy1": Ledger(Link([second])),
            "ledger at the nodes": Ledger(Link(nodes)),
            "reader at proxy0": Reader(Link([first]), self.tables),
            "reader at proxy1": Reader(Link([second]), self.tables),
            "reader at the nodes": Reader(Link(nodes), self.tables),
            "invalidator": Invalidator(Link([first]), invalidated),
            "committer": Committer(Link([first]), followed),
            "counting": counting,
            "tracker": Tracker(Link([first], Tracker.GREETING), counting.counts),
            "locker": Locker(Link([first])),
            "filler": Filler(Link([first])),
        }

    def start(self, rest_seconds: float) -> None:
        self.deployment.await_whole()
        self.kilobytes_at_start = max(map(Node.counted_kilobytes, self.deployment.nodes))
        filler = Filler(Link(self.deployment.proxies[:1]))
        for _ in range(SHARDS * (MAXMEMORY_MB * 1024 - self.kilobytes_at_start) // 56):
            with suppress(Refused, Unanswered):
                filler.fill(1 << 16)
        for name, workload in self.workloads.items():
            workload.begin(name, self.seed, rest_seconds)
        self.recover()

    def inflict(self, fault: Callable[[], None]) -> None:
        note(fault.__name__.replace("_", " "))
        try:
            fault()
        except Exception:
            violation(f"the fault could not be carried out: {traceback.format_exc()}")
        self.recover()
        self.footprints.sample(self.deployment.processes)

    def recover(self) -> None:
        self.deployment.await_whole()
        before = {workload: workload.outcomes["done"] for workload in self.workloads.values()}
        for workload, done in before.items():

            def is_served(workload: Workload = workload, done: int = done) -> bool:
                return workload.outcomes["done"] > done

            expect(f"the {workload.name} is served again", is_served)
        self.faults.shards = self.deployment.await_whole()

    def finish(self) -> None:
        for workload in self.workloads.values():
            workload.is_stopping = True
            workload.join()
        for name, workload in self.workloads.items():

            def has_finished(workload: Workload = workload) -> bool:
                with suppress(Refused, Unanswered):
                    workload.finish()
                    return True
                return False

            expect(f"the {name} makes its last check", has_finished)
            note(f"{name}: {dict(workload.outcomes)}")
        self.deployment.check_copies()
        self.footprints.check()
        evicted = sum(int(it.info("stats")["evicted_keys"]) for it in self.deployment.nodes)
        if not evicted:
            violation("nothing was evicted")
        self.deployment.check_emptying(self.kilobytes_at_start)


def main() -> int:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=0, help="of faults, after one of each")
    parser.add_argument("--rest", type=float, default=0.05, help="a client's seconds between steps")
    parser.add_argument("--calm", type=float, default=0, help="seconds between faults")
    parser.add_argument("--skip", nargs="*", default=[], metavar="FAULT", help="as in faults.py")
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="larder-soak-"))
    note(f"seed {options.seed}; the logs are in {folder}")
    with ExitStack() as stack:
        soak = Soak(Deployment(stack, folder), options.seed)
        soak.start(options.rest)
        faults, end = soak.faults, time.monotonic() + 60 * options.minutes
        kinds = [kind for kind in faults.kinds if kind.__name__ not in options.skip]
        for fault in kinds:
            soak.inflict(fault)
        count = len(kinds)
        while time.monotonic() < end:
            time.sleep(options.calm)
            faults.longest_seconds = faults.random.choice([0.1, 2, 8])
            faults.spares_cdc = end - time.monotonic() < 45 * options.minutes
            soak.inflict(faults.random.choice(kinds))
            count += 1
        soak.finish()
    note(f"{count} faults, {len(report.violations)} violations")
    if report.violations:
        print(*report.violations[:50], sep="\n")
        return 1
    shutil.rmtree(folder, ignore_errors=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
