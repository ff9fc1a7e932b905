"""Random documents, filters, updates and pipelines.

Names and values come from small pools, so that queries often match and often meet the wrong type.
"""

from collections.abc import Callable
from datetime import datetime
from random import Random
from typing import Any

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from mongodb_rig import Document

Value = Any

NAMES = ["a", "b", "c"]
INTEGERS = [0, 1, 1, 2, 2, 3, -1, 7, Int64(2), Int64(5)]
NUMBERS = [*INTEGERS, 1.0, 2.5, -0.5, Decimal128("2.0"), Decimal128("0.25")]
EXTREMES = [2**31 - 1, -(2**31), Int64(2**63 - 1), Int64(2**53 + 1), float("inf"), float("nan")]
STRINGS = ["", "a", "ab", "Ab", "b", "a b", "12", "é"]
DATES = [datetime(1969, 12, 28), datetime(2020, 2, 29, 23, 59), datetime(2024, 3, 10, 7, 30, 1)]
OTHERS = [None, None, True, False, ObjectId("65" * 12), Binary(b"\x03", 5), Timestamp(5, 1)]
PATTERNS = ["^a", "b$", "^A", "a.", r"\d+", "^ab?", "(a)|b"]
TYPES = ["double", "string", "object", "array", "null", "int", "long", "number", "date", "bool"]
COMPARISONS = ["$eq", "$ne", "$lt", "$lte", "$gt", "$gte"]
UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
ZONES = ["UTC", "America/New_York", "Asia/Kolkata", "-03:30"]


class Generator(Random):
    def one_of(self, *makers: Callable[[], Value]) -> Value:
        return self.choice(makers)()

    def several(self, make: Callable[[], Value], least: int = 0, most: int = 3) -> list[Value]:
        return [make() for _ in range(self.randint(least, most))]

    def scalar(self) -> Value:
        pools: list[Value] = [NUMBERS, STRINGS, OTHERS, DATES, EXTREMES, [MinKey(), MaxKey()]]
        return self.choice(self.choices(pools, [20, 8, 6, 2, 2, 1])[0])

    def value(self, depth: int = 2) -> Value:
        kind = self.random() if depth else 1
        if kind < 0.15:
            return self.fields(depth - 1)
        if kind < 0.3:
            return self.several(lambda: self.value(depth - 1))
        if kind < 0.4:
            return self.several(lambda: self.fields(depth - 1), 1)
        return self.scalar()

    def fields(self, depth: int = 2) -> Document:
        return {name: self.value(depth) for name in NAMES if self.random() < 0.75}

    def document(self, key: int) -> Document:
        """Besides fields of any type, it has some of known types, for expressions to work on."""
        return {
            "_id": key,
            **self.fields(),
            "n": self.choice(NUMBERS),
            "s": self.choice(STRINGS),
            "d": self.choice(DATES),
            "v": self.several(lambda: self.choice(INTEGERS), 0, 4),
        }

    def names(self) -> str:
        return ".".join(self.choices(NAMES, k=self.choice([1, 1, 1, 2, 2, 3])))

    def path(self) -> str:
        head = self.choice([self.names(), self.names(), self.choice("nsv")])
        return head + self.choices(["", ".0", ".1", ".0.a"], [16, 1, 1, 1])[0]

    def operators(self, depth: int = 1) -> Document:
        makers: list[Callable[[], Document]] = [
            *[lambda: {self.choice(COMPARISONS): self.value(1)}] * 6,
            lambda: {"$gte": self.scalar(), "$lt": self.scalar()},
            lambda: {self.choice(["$in", "$nin", "$all"]): self.several(lambda: self.value(1))},
            lambda: {"$in": [self.scalar(), Regex(self.choice(PATTERNS))]},
            lambda: {"$exists": self.random() < 0.5},
            lambda: {"$type": self.choice(TYPES)},
            lambda: {"$size": self.randint(0, 2)},
            lambda: {"$mod": [self.choice([2, 3, -2, 2.5]), self.randint(0, 1)]},
            lambda: {"$regex": self.choice(PATTERNS), "$options": self.choice(["", "i"])},
            lambda: {self.choice(["$bitsAllSet", "$bitsAnyClear"]): self.choice([1, 3, [0, 70]])},
        ]
        if depth:
            makers += [
                lambda: {"$not": self.operators(depth - 1)},
                lambda: {"$elemMatch": self.operators(depth - 1)},
                lambda: {"$elemMatch": {self.choice(NAMES): self.operators(depth - 1)}},
            ]
        return self.choice(makers)()

    def filter(self, depth: int = 2) -> Document:
        kind = self.random()
        if depth and kind < 0.25:
            branches = self.several(lambda: self.filter(depth - 1), 1)
            return {self.choice(["$and", "$or", "$or", "$nor"]): branches}
        if kind < 0.3:
            return {"$expr": {self.choice(COMPARISONS): [self.field(), self.scalar()]}}
        if kind < 0.5:
            return {self.path(): self.value(1)}
        return {self.path(): self.operators() for _ in range(self.choice([1, 1, 1, 2]))}

    def sort(self) -> Document:
        keys = {self.names(): self.choice([1, -1]), self.choice("ns"): self.choice([1, -1])}
        return {**dict(self.sample(list(keys.items()), self.randint(1, 2))), "_id": 1}

    def projection(self) -> Document:
        is_inclusion = self.randint(0, 1)
        projection: Document = dict.fromkeys(self.several(self.names, 1, 2), is_inclusion)
        extras: list[Document] = [
            {},
            {"_id": 0},
            {"v": {"$slice": self.choice([1, -2, [1, 2], [-3, 1]])}},
            {"n": 1 - is_inclusion},
        ]
        return projection | self.choice(extras)

    def index(self) -> Document:
        keys = {self.names(): self.choice([1, -1]), self.choice("ns"): self.choice([1, -1])}
        choices: list[Document] = [
            {"key": keys},
            {"key": dict(reversed(keys.items()))},
            {"key": {self.path(): 1}},
            {"key": {self.names(): -1}, "sparse": True},
            {"key": {self.names(): 1}, "partialFilterExpression": {"n": {"$gt": 1}}},
            {"key": {self.choice("ns"): "hashed"}},
            {"key": {"$**": 1}},
        ]
        return self.choice(choices)

    def update(self) -> Document:
        """The parts of an update statement other than its filter."""
        kind = self.random()
        if kind < 0.05:
            return {"u": self.fields()}
        if kind < 0.15:
            return {"u": self.several(self.reshaping, 1, 2)}
        if kind < 0.35:
            step = self.choice(["$[]", "$[x]"])
            path = f"{self.choice('abv')}.{step}{self.choice(['', '', '.a'])}"
            filters = [{"x": self.operators(0)}] if step == "$[x]" else []
            return {"u": self.modifier(path), "arrayFilters": filters}
        if kind < 0.45:
            array = self.choice("av")
            query = {array: {"$elemMatch": {self.choice(["$gt", "$lte"]): self.choice(NUMBERS)}}}
            return {"q": query, "u": self.modifier(f"{array}.$")}
        other = self.modifier(self.choice(["x", "y.1", "n"])) if self.random() < 0.3 else {}
        return {"u": other | self.modifier(self.path())}

    def modifier(self, path: str) -> Document:
        each = {"$each": self.several(lambda: self.value(1))}
        options = {"$slice": self.randint(-2, 3), "$position": self.randint(-2, 3), "$sort": -1}
        operands = [
            *[
                ("$set", self.value()),
                ("$setOnInsert", 1),
                ("$unset", ""),
                ("$rename", self.names()),
            ],
            *[(name, self.choice(NUMBERS + EXTREMES[:4])) for name in ["$inc", "$mul"]],
            *[(name, self.value(1)) for name in ["$min", "$max", "$push", "$addToSet", "$pull"]],
            ("$push", each | dict(self.sample(list(options.items()), self.randint(0, 2)))),
            ("$addToSet", each),
            ("$pop", self.choice([1, -1])),
            ("$pull", self.operators(0)),
            ("$pullAll", each["$each"]),
            ("$bit", {self.choice(["and", "or", "xor"]): self.choice(INTEGERS)}),
        ]
        operator, operand = self.choice(operands)
        return {operator: {path: operand}}

    def field(self) -> str:
        return "$" + self.names()

    def typed(
        self, field: str, constants: list[Value], depth: int, *makers: Callable[[], Value]
    ) -> Value:
        """An expression of one type. Now and then a field of any type takes its place."""
        if depth and self.random() < 0.7:
            return self.one_of(*makers)
        return self.choices([field, self.choice(constants), self.field()], [12, 5, 1])[0]

    def number(self, depth: int) -> Value:
        def pair() -> list[Value]:
            return [self.number(depth - 1), self.number(depth - 1)]

        parts = ["$year", "$month", "$dayOfYear", "$hour", "$week", "$isoWeek", "$dayOfWeek"]
        return self.typed(
            "$n",
            NUMBERS + EXTREMES[:3],
            depth,
            lambda: {self.choice(["$add", "$subtract", "$multiply", "$divide", "$mod"]): pair()},
            lambda: {self.choice(["$min", "$max", "$cmp"]): pair()},
            lambda: {self.choice(["$abs", "$ceil", "$floor", "$toLong", "$toDouble"]): pair()[0]},
            lambda: {self.choice(["$round", "$trunc"]): [pair()[0], self.randint(-1, 2)]},
            lambda: {self.choice(["$size", "$sum", "$avg", "$max"]): [self.array(depth - 1)]},
            lambda: {self.choice(["$strLenCP", "$strLenBytes"]): self.string(depth - 1)},
            lambda: {"$indexOfCP": [self.string(depth - 1), self.choice(STRINGS[1:])]},
            lambda: {"$indexOfArray": [self.array(depth - 1), pair()[0]]},
            lambda: {self.choice(parts): {"date": self.date(depth - 1), **self.zone()}},
            lambda: {"$dateDiff": {"startDate": "$d", "endDate": self.date(0), **self.unit()}},
        )

    def string(self, depth: int) -> Value:
        def inner() -> Value:
            return self.string(depth - 1)

        return self.typed(
            "$s",
            STRINGS,
            depth,
            lambda: {"$concat": [inner(), inner()]},
            lambda: {self.choice(["$toUpper", "$toLower"]): inner()},
            lambda: {"$toString": self.number(depth - 1)},
            lambda: {"$type": self.field()},
            lambda: {self.choice(["$substrCP", "$substrBytes"]): [inner(), self.randint(0, 2), 1]},
            lambda: {"$trim": {"input": inner(), "chars": "a "}},
            lambda: {"$replaceAll": {"input": inner(), "find": "a", "replacement": inner()}},
            lambda: {"$dateToString": {"date": self.date(depth - 1), **self.zone()}},
        )

    def zone(self) -> Document:
        return {"timezone": self.choice(ZONES)} if self.random() < 0.5 else {}

    def unit(self) -> Document:
        return {"unit": self.choice(UNITS), **self.zone()}

    def date(self, depth: int) -> Value:
        amount = self.randint(-30, 30)
        return self.typed(
            "$d",
            DATES,
            depth,
            lambda: {"$dateAdd": {"startDate": "$d", "amount": amount, **self.unit()}},
            lambda: {"$dateTrunc": {"date": "$d", "binSize": self.randint(1, 5), **self.unit()}},
            lambda: {"$dateFromParts": {"year": 2021, "month": amount, "day": "$_id"}},
        )

    def array(self, depth: int) -> Value:
        def inner() -> Value:
            return self.array(depth - 1)

        def as_set(operator: str) -> Document:
            integers = {"$map": {"input": {operator: ["$v", [1, 2]]}, "in": {"$toInt": "$$this"}}}
            return {"$sortArray": {"input": integers, "sortBy": 1}}

        return self.typed(
            "$v",
            [[], [1, 2], ["$n", "$a"]],
            depth,
            lambda: {"$concatArrays": [inner(), inner()]},
            lambda: {"$reverseArray": [inner()]},
            lambda: {"$slice": [inner(), self.randint(-2, 2)]},
            lambda: {"$map": {"input": inner(), "in": {"$add": ["$$this", "$n"]}}},
            lambda: {"$filter": {"input": inner(), "cond": {"$gt": ["$$this", self.scalar()]}}},
            lambda: {"$zip": {"inputs": [inner(), inner()], "useLongestLength": True}},
            lambda: {"$split": [self.string(depth - 1), "a"]},
            lambda: as_set(self.choice(["$setUnion", "$setIntersection", "$setDifference"])),
        )

    def expression(self, depth: int = 2) -> Value:
        def inner() -> Value:
            return self.expression(depth - 1) if depth else self.field()

        return self.one_of(
            self.field,
            *[lambda: self.number(depth)] * 3,
            lambda: self.string(depth),
            lambda: self.date(depth),
            lambda: self.array(depth),
            lambda: {self.choice(COMPARISONS): [self.field(), inner()]},
            lambda: {self.choice(["$and", "$or", "$ifNull"]): [self.field(), inner()]},
            lambda: {"$cond": [self.field(), inner(), self.field()]},
            lambda: {"$arrayElemAt": [self.array(depth), self.randint(-2, 2)]},
            lambda: {"$let": {"vars": {"x": inner()}, "in": {"k": "$$x", "l": "$$x.a"}}},
            lambda: {"$regexFind": {"input": self.string(0), "regex": self.choice(PATTERNS)}},
            lambda: {"$convert": {"input": "$n", "to": self.choice(TYPES[5:7]), "onError": 0}},
        )

    def computed(self) -> Document:
        return {"$ifNull": [self.expression(), "$$REMOVE"]}

    def reshaping(self) -> Document:
        stage: Document = self.one_of(
            lambda: {"$set": {self.names(): self.computed()}},
            lambda: {"$project": {self.names(): 1, "x": self.computed()}},
            lambda: {"$unset": self.names()},
            lambda: {"$replaceWith": {"$mergeObjects": ["$$ROOT", {"b": self.field()}]}},
        )
        return stage

    def windows(self) -> Document:
        bounds = [self.choice(["unbounded", -2, 0]), self.choice(["unbounded", "current", 1])]
        window = {self.choice(["documents", "range"]): bounds}
        functions = [
            {self.choice(["$min", "$max", "$push"]): {"$size": "$v"}, "window": window},
            {self.choice(["$sum", "$avg"]): "$_id", "window": window},
            {"$shift": {"output": "$n", "by": self.randint(-2, 2)}},
            {self.choice(["$rank", "$denseRank", "$documentNumber"]): {}},
        ]
        return {"partitionBy": "$s", "sortBy": {"_id": 1}, "output": {"x": self.choice(functions)}}

    def pipeline(self) -> list[Document]:
        """Its rows come in a defined order, and no stage could keep another from failing."""
        unwind = {"path": self.field(), "preserveNullAndEmptyArrays": self.random() < 0.5}
        join = {"from": "other", "localField": self.names(), "foreignField": self.names()}
        correlated = [{"$match": {"$expr": {"$eq": [self.field(), "$$x"]}}}, {"$sort": {"_id": 1}}]
        accumulator = self.choice(["$min", "$max", "$first", "$last", "$push"])
        totals = {"x": {accumulator: self.field()}, "y": {self.choice(["$sum", "$avg"]): "$n"}}
        by_key = {"$sort": {"_id": 1}}
        endings: list[list[Document]] = [
            *[[self.reshaping()]] * 6,
            [{"$unwind": unwind | {"includeArrayIndex": "i"}}],
            [{"$group": {"_id": self.field(), **totals}}, by_key],
            [{"$unwind": "$v"}, {"$group": {"_id": {"v": "$v", "s": "$s"}, **totals}}, by_key],
            [{"$bucket": {"groupBy": self.field(), "boundaries": [0, 2, 5], "default": "rest"}}],
            [{"$setWindowFields": self.windows()}, by_key],
            [{"$fill": {"sortBy": {"_id": 1}, "output": {"a": {"method": "locf"}}}}],
            [{"$sortByCount": "$s"}, by_key],
            [{"$lookup": join | {"as": "x"}}, {"$project": {"x._id": 1}}],
            [{"$lookup": {"from": "other", "let": {"x": "$n"}, "pipeline": correlated, "as": "x"}}],
            [{"$facet": {"x": [{"$count": "n"}], "y": [{"$match": self.filter()}, {"$skip": 1}]}}],
            [{"$unionWith": {"coll": "other", "pipeline": [{"$match": self.filter()}, by_key]}}],
        ]
        start = [{"$match": self.filter()}] if self.random() < 0.6 else []
        order: list[Document] = [{"$sort": self.sort()}, {"$limit": self.choice([1, 2, 5, 30])}]
        return [*start, *order, *self.choice(endings)]
