"""What the clients share: a thread, a way into the cluster, and what counts as a hang."""

import random
import threading
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from redis.crc import key_slot

from stage import Client, Error, Push

from .deployment import connected
from .machines import Machine
from .report import violation

Request = Sequence[object]

# All that a fault may make a server or the proxy say.
EXCUSES = (
    *("CLUSTERDOWN", "EXECABORT", "LOADING", "MISCONF", "MOVED", "NOREPLICAS", "OOM", "READONLY"),
    *("RESTARTED", "TRYAGAIN", "UNBLOCKED"),
    "ERR server ",
    "ERR back end main is unavailable",
)


class Refused(Exception):
    """The request has not run, and never will."""


class Unanswered(Exception):
    """The request may have run, or may yet."""


class Link:
    """Talks to a proxy, or follows MOVED among nodes. It never sends anything twice."""

    def __init__(self, machines: Sequence[Machine], greeting: Sequence[Request] = ()) -> None:
        self.addresses = [machine.address for machine in machines]
        self.greeting = greeting
        self.owners: dict[int, str] = {}
        self.clients: dict[str, tuple[Client, ExitStack]] = {}
        self.pushes: list[Push] = []
        self.connections_lost = 0

    def __call__(self, command: str, key: str, *rest: object) -> Any:  # noqa: ANN401
        return self.send(key, (command, key, *rest))

    def transact(self, key: str, *requests: Request) -> Any:  # noqa: ANN401
        return self.send(key, ["MULTI"], *requests, ["EXEC"])

    def send(self, key: str, *requests: Request) -> Any:  # noqa: ANN401
        """Returns the last reply."""
        slot = key_slot(key.encode())
        while True:
            address = self.owners.get(slot, self.addresses[0])
            replies = self.exchange(address, requests)
            errors = [reply for reply in replies if isinstance(reply, Error)]
            if not errors:
                return replies[-1]
            if not errors[0].startswith(EXCUSES):
                violation(f"{address} answered {str(requests)[:200]} with {errors[0]}")
            if not isinstance(replies[-1], Error) or "may or may not" in replies[-1]:
                raise Unanswered(errors[0])
            if not errors[0].startswith("MOVED") or len(self.addresses) == 1:
                self.look_elsewhere(address)
                raise Refused(errors[0])
            owner = errors[0].split()[2].partition(":")[0]
            # Nodes that disagree could send it back and forth.
            is_first_guess = slot not in self.owners
            self.owners[slot] = owner
            if not is_first_guess:
                raise Refused(errors[0])

    def exchange(self, address: str, requests: Sequence[Request]) -> list[Any]:
        try:
            if address not in self.clients:
                stack = ExitStack()
                self.clients[address] = stack.enter_context(connected(address)), stack
                self.clients[address][0].pipeline(self.greeting)
            client = self.clients[address][0]
            client.send(*requests)
            return [self.read_reply(client) for _ in requests]
        except OSError as error:
            if isinstance(error, TimeoutError):
                violation(f"{address} left {str(requests)[:200]} hanging")
            if address in self.clients:
                self.clients.pop(address)[1].close()
            self.connections_lost += 1
            self.look_elsewhere(address)
            raise Unanswered(type(error).__name__) from error

    def read_reply(self, client: Client) -> Any:  # noqa: ANN401
        while isinstance(reply := client.read(), Push):
            self.pushes.append(reply)
        return reply

    def look_elsewhere(self, address: str) -> None:
        self.owners = {slot: owner for slot, owner in self.owners.items() if owner != address}
        self.addresses.append(self.addresses.pop(0))


class Workload(threading.Thread):
    """Takes one step after another, with a rest between them."""

    haste = 1.0

    def __init__(self, link: Link) -> None:
        super().__init__(daemon=True)
        self.link = link
        self.outcomes = Counter[str]()
        self.is_stopping = False

    def begin(self, name: str, seed: int, rest_seconds: float) -> None:
        self.name, self.rest_seconds = name, rest_seconds / self.haste
        self.random = random.Random(f"{seed} {name}")
        self.start()

    def run(self) -> None:
        while not self.is_stopping:
            self.attempt()
            time.sleep(self.random.uniform(0, 2 * self.rest_seconds))

    def attempt(self) -> None:
        try:
            self.step()
            self.outcomes["done"] += 1
        except (Refused, Unanswered) as failure:
            self.outcomes[f"{type(failure).__name__} {str(failure).split()[0]}"] += 1
        except Exception:
            violation(f"{self.name} could not go on: {traceback.format_exc()}")

    def step(self) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """The last check, once every workload has stopped and nothing is broken."""
