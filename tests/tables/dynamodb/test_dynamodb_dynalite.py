"""The same seeded requests go to larder and to dynalite, and must get the same answers.

The requests stay clear of where dynalite is not DynamoDB. It orders values that have no order,
applies the actions of an update to one list in turn and not all at once, takes the first failure
under `ConditionalOperator: OR` as final, and counts no index in a write's capacity.
"""

import base64
import json
import os
from collections import Counter
from pathlib import Path
from random import Random

from dynamodb_rig import DYNALITE, Json, Plain, index, key, peer, table

from table_rig import serving

SEED = int(os.environ.get("LARDER_SEED", "1"))
REQUESTS = int(os.environ.get("LARDER_REQUESTS", "800"))

TEXTS = ["a", "ab", "abc", "b", "ba", "z"]
NUMBERS = ["0", "1", "2", "-1", "1.50", "-0.025", "1e3", "12345678901234567890.5"]
TOP_LEVEL = ["s", "n", "b", "ss", "ns", "l", "m", "x"]
NESTED = ["m.s", "m.n", "l[0]", "l[1]", "l[2].s"]
COMPARATORS = ["=", "<", "<=", ">", ">="]
TABLE = table("same", tag="S", score="N") | {
    "LocalSecondaryIndexes": [index("local", "pk", "score", projection="KEYS_ONLY")],
    "GlobalSecondaryIndexes": [
        index("global", "tag", "score", projection="INCLUDE", NonKeyAttributes=["s", "n"])
    ],
}


class Requests:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.values: Json = {}

    def next(self) -> tuple[str, Json]:
        self.values = {}
        makers = [self.put, self.update, self.update, self.query, self.scan, self.get, self.legacy]
        operation, request = self.random.choice(makers)() if self.maybe(0.97) else self.delete()
        values = {"ExpressionAttributeValues": self.values} if self.values else {}
        return operation, {"TableName": "same"} | request | values

    def maybe(self, chance: float = 0.5) -> bool:
        return self.random.random() < chance

    def value(self, *kinds: str) -> Json:
        pick, count = self.random, self.random.randint(1, 3)
        match kind := pick.choice(kinds or ["S", "N", "B", "SS", "NS", "L", "M", "BOOL", "NULL"]):
            case "S" | "N":
                return {kind: pick.choice(TEXTS if kind == "S" else NUMBERS)}
            case "B":
                return {kind: base64.b64encode(pick.choice(TEXTS).encode()).decode()}
            case "SS" | "NS":
                return {kind: pick.sample(TEXTS if kind == "SS" else NUMBERS, count)}
            case "L":
                return {kind: [self.value("S", "N", "M") for _ in range(count)]}
            case "M":
                return {kind: {"s": self.value("S"), "n": self.value("N")}}
            case _:
                return {kind: True}

    def operand(self, *kinds: str) -> str:
        return self.placeholder(self.value(*kinds))

    def placeholder(self, value: Json) -> str:
        self.values[name := f":v{len(self.values)}"] = value
        return name

    def key(self) -> Json:
        return key(self.random.choice(TEXTS[:3]), self.random.choice(NUMBERS))

    def path(self) -> str:
        return self.random.choice(TOP_LEVEL + NESTED)

    def condition(self, depth: int = 2) -> str:
        pick, path = self.random, self.path()
        if depth and self.maybe():
            left, right = self.condition(depth - 1), self.condition(depth - 1)
            shapes = ["{} AND {}", "{} or {}", "NOT ({} OR {})", "({}) AND ({})"]
            return pick.choice(shapes).format(left, right)
        kind = pick.choice("SNB")
        makers = [
            lambda: f"{path} {pick.choice(COMPARATORS)} {self.operand(kind)}",
            lambda: f"{path} {pick.choice(['=', '<>'])} {self.operand(kind, 'SS', 'BOOL')}",
            lambda: f"{path} BETWEEN {self.operand(kind)} AND {self.operand(kind)}",
            lambda: f"{path} IN ({self.operand(kind)}, {self.operand('S', 'N')})",
            lambda: f"size({path}) {pick.choice(COMPARATORS)} {self.operand('N')}",
            lambda: f"attribute_{pick.choice(['', 'not_'])}exists({path})",
            lambda: f"attribute_type({path}, {self.placeholder({'S': kind})})",
            lambda: f"begins_with({path}, {self.operand('S', 'B')})",
            lambda: f"contains({path}, {self.operand(kind)})",
        ]
        return pick.choice(makers)()

    def action(self, path: str) -> tuple[str, str]:
        own = path.upper() if path in ("n", "ss", "ns") else "N"
        makers = [
            lambda: ("SET", f"{path} = {self.operand()}"),
            lambda: ("SET", f"{path} = {self.random.choice(['s', 'n', 'b', 'm.s'])}"),
            lambda: (
                "SET",
                f"{path} = if_not_exists(n, {self.operand('N')}) - {self.operand('N')}",
            ),
            lambda: ("SET", f"{path} = list_append({self.operand('L')}, {self.operand('L')})"),
            lambda: ("REMOVE", path),
            lambda: ("ADD", f"{path} {self.operand(own)}"),
            lambda: ("DELETE", f"{path} {self.operand('NS' if own == 'NS' else 'SS')}"),
        ]
        return self.random.choice(makers)()

    def write(self, *returned: str) -> Json:
        condition = {"ConditionExpression": self.condition()} if self.maybe(0.3) else {}
        return condition | {"ReturnValues": self.random.choice(returned)}

    def projection(self) -> Json:
        paths = self.random.sample(["pk", "s", "ns", "m.s", "m.n", "l[0]", "l[2].s"], 3)
        return {"ProjectionExpression": ", ".join(paths)} if self.maybe() else {}

    def put(self) -> tuple[str, Json]:
        kinds = {name: name.upper() for name in TOP_LEVEL[:-1]} | {"tag": "S", "score": "N"}
        item = {name: self.value(kind) for name, kind in kinds.items() if self.maybe(0.85)}
        return "PutItem", {"Item": item | self.key()} | self.write("NONE", "ALL_OLD")

    def update(self) -> tuple[str, Json]:
        sections: dict[str, list[str]] = {}
        paths = ["s", "n", "ss", "ns", "x", "m.s", "m.n", f"l[{self.random.randrange(5)}]"]
        for path in self.random.sample(paths, self.random.randint(1, 2)):
            section, action = self.action(path)
            sections.setdefault(section, []).append(action)
        if self.maybe(0.3):
            sections.setdefault("ADD", []).append(f"score {self.operand('N')}")
        text = " ".join(f"{section} {', '.join(actions)}" for section, actions in sections.items())
        request = {"Key": self.key(), "UpdateExpression": text}
        return "UpdateItem", request | self.write("ALL_NEW", "ALL_OLD", "UPDATED_OLD")

    def delete(self) -> tuple[str, Json]:
        return "DeleteItem", {"Key": self.key()} | self.write("ALL_OLD")

    def get(self) -> tuple[str, Json]:
        capacity = {"ReturnConsumedCapacity": "TOTAL", "ConsistentRead": self.maybe()}
        return "GetItem", {"Key": self.key()} | capacity | self.projection()

    def query(self) -> tuple[str, Json]:
        sources = [(None, "pk", "sk"), ("local", "pk", "score"), ("global", "tag", "score")]
        name, partition, sort = self.random.choice(sources)
        text = f"{partition} = {self.operand('S')}"
        if self.maybe():
            text += f" AND {sort} {self.random.choice(COMPARATORS)} {self.operand('N')}"
        request: Json = {"KeyConditionExpression": text, "ScanIndexForward": self.maybe()}
        request |= {"FilterExpression": self.condition()} if self.maybe() else {}
        request |= {"IndexName": name} if name else self.projection()
        return "Query", request | {"Limit": self.random.randint(1, 9)}

    def scan(self) -> tuple[str, Json]:
        source = {"IndexName": "global"} if self.maybe(0.2) else self.projection()
        return "Scan", source | {"FilterExpression": self.condition(), "Limit": 20}

    def legacy(self) -> tuple[str, Json]:
        counts = {"NULL": 0, "NOT_NULL": 0, "BETWEEN": 2, "IN": 2}
        others = ["EQ", "NE", "LE", "LT", "GE", "GT", "CONTAINS", "NOT_CONTAINS"]
        operator, kind = self.random.choice([*counts, *others]), self.random.choice("SN")
        operands = [self.value(kind) for _ in range(counts.get(operator, 1))]
        test = {"ComparisonOperator": operator, "AttributeValueList": operands}
        tests = {self.random.choice(TOP_LEVEL): test}
        if self.maybe():
            return "Scan", {"ScanFilter": tests, "AttributesToGet": ["sk", "l"]}
        action = {"Action": self.random.choice(["PUT", "ADD", "DELETE"])}
        updates = {self.random.choice(TOP_LEVEL): action | {"Value": self.value("N", "SS", "L")}}
        request = {"Key": self.key(), "Expected": tests, "AttributeUpdates": updates}
        return "UpdateItem", request | {"ReturnValues": "ALL_NEW"}


def normal(value: object) -> object:
    """Sets have no order, and nothing is the same as no attributes."""
    if isinstance(value, list):
        return [normal(element) for element in value]
    if not isinstance(value, dict):
        return value
    members = ((name, it) for name, it in value.items() if (name, it) != ("Attributes", {}))
    return {name: sorted(it) if name in ("SS", "NS") else normal(it) for name, it in members}


def answer(client: Plain, operation: str, request: Json) -> tuple[str, object]:
    response = client.call(operation, request)
    if "__type" in response:
        # Of several faults in one request, the two may name different ones.
        return response["__type"].split("#")[1], None
    if operation not in ("Query", "Scan"):
        return "answered", normal(response)
    items = [json.dumps(normal(it), sort_keys=True) for it in client.items(operation, request)]
    if operation == "Query" and "IndexName" not in request:
        return "answered", (normal(response), items)
    # Partitions, and entries that tie in an index, come in an order of the server's own.
    scores = [json.loads(item).get("score") for item in items if operation == "Query"]
    return "answered", (sorted(items), scores)


def test_larder_and_dynalite_agree(tmp_path: Path) -> None:
    with serving(tmp_path, "dynamodb") as server, peer(*DYNALITE) as (port, _):
        ours, theirs, requests = Plain(server.port), Plain(port), Requests(SEED)
        ours.create(TABLE)
        theirs.create(TABLE)
        outcomes: Counter[str] = Counter()
        for step in range(REQUESTS):
            operation, request = requests.next()
            got = answer(ours, operation, request)
            assert got == answer(theirs, operation, request), (step, operation, json.dumps(request))
            outcomes[got[0]] += 1
        assert outcomes["answered"] > REQUESTS / 2
        assert outcomes["ConditionalCheckFailedException"] and outcomes["ValidationException"]
