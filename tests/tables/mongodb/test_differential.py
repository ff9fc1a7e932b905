"""Sends the same random commands to larder and to mongod, and compares results and error codes.

LARDER_FUZZ_SEEDS runs more seeds than the default.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pytest
from mongodb_rig import Document, Wire, real_mongod
from random_queries import Generator, Value

from table_rig import Tables

SEEDS = range(int(os.environ.get("LARDER_FUZZ_SEEDS", "6")))
CASES_PER_SEED = 100
DOCUMENTS = 24


def exactly(value: Value) -> Value:
    """Keeps what Python's equality ignores: the types of numbers, and the order of fields."""
    if isinstance(value, dict):
        return {"fields": [(name, exactly(item)) for name, item in value.items()]}
    if isinstance(value, list):
        return [exactly(item) for item in value]
    return type(value).__name__, repr(value)


def outcome(wire: Wire, command: Document) -> Value:
    reply = wire.command(command, "differential")
    if not reply["ok"] or "writeErrors" in reply:
        return {"code": reply.get("writeErrors", [reply])[0]["code"]}
    if "cursor" in reply:
        return reply["cursor"]["firstBatch"]
    return {name: reply[name] for name in ["n", "nModified"] if name in reply}


@dataclass
class Pair:
    ours: Wire
    theirs: Wire
    differences: list[str] = field(default_factory=list)

    def compare(self, *commands: Document, on: object = "") -> None:
        ours, theirs = ([outcome(wire, it) for it in commands] for wire in [self.ours, self.theirs])
        self.note(f"{commands[0]} {on}", ours, theirs)

    def note(self, case: str, found: Value, expected: Value) -> None:
        if exactly(found) == exactly(expected):
            return
        while isinstance(found, list) and isinstance(expected, list):
            pairs = zip([*found, "nothing"], [*expected, "nothing"], strict=False)
            found, expected = next(it for it in pairs if exactly(it[0]) != exactly(it[1]))
        self.differences.append(f"{case}\n  found    {found}\n  expected {expected}")

    def load(self, collection: str, documents: list[Document]) -> None:
        for wire in [self.ours, self.theirs]:
            load(wire, collection, documents)


def load(wire: Wire, collection: str, documents: list[Document]) -> None:
    outcome(wire, {"delete": collection, "deletes": [{"q": {}, "limit": 0}]})
    assert outcome(wire, {"insert": collection, "documents": documents}) == {"n": len(documents)}


@pytest.fixture(scope="module")
def wires(server: Tables, tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[Wire, Wire]]:
    # mongod has two engines, whose error codes differ. The classic one can run every query.
    classic = ["--setParameter", "internalQueryFrameworkControl=forceClassicEngine"]
    with (
        real_mongod(tmp_path_factory.mktemp("mongod"), classic) as (_, port),
        Wire(server.port) as ours,
        Wire(port) as theirs,
    ):
        yield ours, theirs


def find(random: Generator) -> Document:
    order = random.sort() if random.random() < 0.5 else {"_id": 1}
    window = {"skip": random.randint(0, 2), "limit": 5} if random.random() < 0.2 else {}
    return {"find": "main", "filter": random.filter(), "sort": order, **window}


def finds(pair: Pair, random: Generator) -> None:
    projection = random.projection() if random.random() < 0.3 else {}
    pair.compare(find(random) | {"projection": projection})


def updates(pair: Pair, random: Generator) -> None:
    document = random.document(0)
    if "nan" in repr(document):
        # mongod counts arithmetic on NaN as a change, though the bytes stay the same.
        return
    pair.load("single", [document])
    upsert = {"_id": 1, random.names(): random.scalar()}
    statement = {"q": upsert if random.random() < 0.15 else {}, "upsert": True, **random.update()}
    statement["upsert"] = statement["q"] == upsert
    pair.compare({"update": "single", "updates": [statement]}, {"find": "single"}, on=document)


def pipelines(pair: Pair, random: Generator) -> None:
    pair.compare({"aggregate": "main", "pipeline": random.pipeline(), "cursor": {"batchSize": 999}})


@pytest.mark.parametrize("case", [finds, updates, pipelines])
def test_agrees_with_mongod(
    wires: tuple[Wire, Wire], case: Callable[[Pair, Generator], None]
) -> None:
    pair = Pair(*wires)
    for seed in SEEDS:
        random = Generator(seed)
        pair.load("main", [random.document(key) for key in range(DOCUMENTS)])
        pair.load("other", [random.document(key) for key in range(DOCUMENTS // 3)])
        for _ in range(CASES_PER_SEED):
            case(pair, random)
    assert not pair.differences, "\n".join(pair.differences)


def test_an_index_changes_no_result(server: Tables) -> None:
    with Wire(server.port) as wire:
        pair = Pair(wire, wire)
        for seed in SEEDS:
            random = Generator(seed)
            documents = [random.document(key) for key in range(DOCUMENTS)]
            indexes = [random.index() | {"name": str(number)} for number in range(6)]
            outcome(wire, {"drop": "indexed"})
            load(wire, "main", documents)
            load(wire, "indexed", documents)
            for index in indexes:
                outcome(wire, {"createIndexes": "indexed", "indexes": [index]})
            for _ in range(CASES_PER_SEED):
                query = find(random)
                found = outcome(wire, query | {"find": "indexed"})
                pair.note(f"{query} with {indexes}", found, outcome(wire, query))
    assert not pair.differences, "\n".join(pair.differences)
