"""The nine kinds of index, and what the planner makes of them."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import pytest
from bson import Regex
from mongodb_rig import Document, refused
from pymongo import WriteConcern
from pymongo.cursor import Cursor
from pymongo.database import Database
from pymongo.errors import DuplicateKeyError, WriteError

from table_rig import wait_until

Db = Database[Document]


def stages(plan: Document) -> Iterator[str]:
    yield plan["stage"]
    for inner in plan.get("inputStages", [plan["inputStage"]] if "inputStage" in plan else []):
        yield from stages(inner)


def work(cursor: Cursor[Document]) -> tuple[str, int, int, int]:
    """The stages, and the keys examined, documents examined and documents returned."""
    stats = cursor.explain()["executionStats"]
    counts = stats["totalKeysExamined"], stats["totalDocsExamined"], stats["nReturned"]
    return " ".join(stages(stats["executionStages"])), *counts


def point(lng: float, lat: float) -> Document:
    return {"type": "Point", "coordinates": [lng, lat]}


def test_a_compound_index_serves_equality_sort_and_range(db: Db) -> None:
    db.c.insert_many({"a": i % 10, "b": i // 10, "c": i % 3} for i in range(300))
    assert work(db.c.find({"a": 3}).sort("b")) == ("SORT COLLSCAN", 0, 300, 30)
    db.c.create_index([("a", 1), ("b", -1), ("c", 1)])
    assert work(db.c.find({"a": 3, "b": {"$gte": 25}}).sort("b")) == ("FETCH IXSCAN", 5, 5, 5)
    assert work(db.c.find({"a": 3, "c": {"$lt": 1}}).sort("b", -1)) == ("FETCH IXSCAN", 30, 10, 10)
    assert work(db.c.find().sort([("a", -1), ("b", 1)]).limit(2)) == ("LIMIT FETCH IXSCAN", 2, 2, 2)
    assert work(db.c.find().sort([("a", 1), ("b", 1)]).limit(2))[0] == "SORT COLLSCAN"
    merged = db.c.find({"a": {"$in": [1, 2]}}).sort("b").limit(4)
    assert work(merged)[::2] == ("LIMIT FETCH SORT_MERGE IXSCAN", 4)
    assert [found["b"] for found in merged] == [0, 0, 1, 1]


def test_the_narrowest_index_wins_unless_a_hint_says_otherwise(db: Db) -> None:
    db.c.insert_many({"common": 1, "rare": i} for i in range(100))
    db.c.create_index("common")
    db.c.create_index("rare")
    wanted = {"common": 1, "rare": {"$lt": 2}}
    assert work(db.c.find(wanted)) == ("FETCH IXSCAN", 2, 2, 2)
    assert work(db.c.find(wanted).hint("common_1")) == ("FETCH IXSCAN", 100, 100, 2)
    assert work(db.c.find({"$or": [{"rare": 1}, {"rare": 2, "x": None}]})) == (
        "FETCH OR IXSCAN IXSCAN",
        2,
        2,
        2,
    )
    counted = db.command("explain", {"count": "c", "query": {"rare": {"$gte": 90}}})[
        "executionStats"
    ]
    assert (counted["totalKeysExamined"], counted["totalDocsExamined"]) == (10, 0)
    db.command("collMod", "c", index={"name": "rare_1", "hidden": True})
    assert work(db.c.find({"rare": 1}))[0] == "COLLSCAN"
    with refused(2, "hint"):
        db.c.find_one(hint="rare_1")


def test_a_pipeline_uses_an_index_for_its_match_and_sort(db: Db) -> None:
    db.c.insert_many({"a": i} for i in range(50))
    db.c.create_index("a")
    pipeline = [{"$match": {"a": {"$gt": 44}}}, {"$sort": {"a": -1}}, {"$count": "n"}]
    explained = db.command("explain", {"aggregate": "c", "pipeline": pipeline, "cursor": {}})
    stats = explained["stages"][0]["$cursor"]["executionStats"]
    assert [*stages(stats["executionStages"]), stats["totalKeysExamined"]] == ["FETCH", "IXSCAN", 5]


def test_a_multikey_index_has_an_entry_for_each_element(db: Db) -> None:
    db.c.create_index(["items.sku", "items.count"])
    db.c.create_index(["x", "y"])
    db.c.insert_many(
        {"items": [{"sku": i, "count": 1}, {"sku": i + 1, "count": 2}]} for i in range(9)
    )
    assert work(db.c.find({"items.sku": 4, "items.count": 2})) == ("FETCH IXSCAN", 2, 2, 2)
    assert work(db.c.find({"items": {"$elemMatch": {"sku": 4, "count": 2}}})) == (
        "FETCH IXSCAN",
        1,
        1,
        1,
    )
    with refused(171):
        db.c.insert_one({"x": [1], "y": [2]})


def test_hashed_partial_sparse_and_wildcard_indexes_serve_what_they_can(db: Db) -> None:
    db.c.insert_many(
        {"h": i, "p": i, "w": {f"f{i % 2}": i}} | ({"s": i} if i < 3 else {}) for i in range(20)
    )
    db.c.create_index([("h", "hashed")])
    db.c.create_index("p", partialFilterExpression={"p": {"$gte": 10}})
    db.c.create_index("s", sparse=True, unique=True)
    db.c.create_index("w.$**")
    served: list[Document] = [{"h": 5.0}, {"p": {"$gt": 18}}, {"s": 2}, {"w.f1": {"$gt": 17}}]
    assert [work(db.c.find(it)) for it in served] == [("FETCH IXSCAN", 1, 1, 1)] * 4
    unserved: list[Document] = [{"h": {"$gt": 5}}, {"p": {"$gt": 8}}, {"s": None}, {"w.f1": None}]
    assert [work(db.c.find(it))[0] for it in unserved] == ["COLLSCAN"] * 4


def test_a_text_index_stems_and_ranks(db: Db) -> None:
    db.c.insert_many(
        [
            {"_id": 1, "body": "running shoes"},
            {"_id": 2, "title": "Runs"},
            {"_id": 3, "body": "hats"},
        ]
    )
    with refused(27):
        db.c.find_one({"$text": {"$search": "run"}})
    db.c.create_index([("title", "text"), ("body", "text")], weights={"title": 10})
    ranked = db.c.find({"$text": {"$search": "run"}}).sort([("score", {"$meta": "textScore"})])
    assert work(ranked) == ("SORT FETCH TEXT_OR IXSCAN", 2, 2, 2)
    assert [found["_id"] for found in ranked] == [2, 1]
    assert db.c.delete_many({"$text": {"$search": "run -shoe"}}).deleted_count == 1


def test_a_2dsphere_index_finds_the_nearest_and_what_is_within(db: Db) -> None:
    draw = random.Random(1)
    places = [point(draw.uniform(-180, 180), draw.uniform(-89, 89)) for _ in range(300)]
    road = {"type": "LineString", "coordinates": [[-1, 0], [1, 0]]}
    db.c.insert_many({"_id": i, "at": place} for i, place in enumerate([*places, road]))
    db.c.create_index([("at", "2dsphere")])
    for centre in [(0.0, 0.01), (179.9, 10.0), (30.0, 88.0)]:
        ordered = list(
            db.c.aggregate([{"$geoNear": {"near": point(*centre), "distanceField": "metres"}}])
        )
        distances = [found["metres"] for found in ordered]
        assert len(distances) == 301 and distances == sorted(distances)
        nearest = db.c.find({"at": {"$near": {"$geometry": point(*centre)}}}).limit(3)
        assert [found["_id"] for found in nearest] == [found["_id"] for found in ordered[:3]]
        within = {"at": {"$geoWithin": {"$centerSphere": [centre, 0.3]}}}
        assert (
            db.c.count_documents(within) == db.c.count_documents(within, hint={"$natural": 1}) > 0
        )
    crossing = {"type": "LineString", "coordinates": [[0.5, -0.001], [0.5, 0.001]]}
    assert work(db.c.find({"at": {"$geoIntersects": {"$geometry": crossing}}})) == (
        "FETCH IXSCAN",
        2,
        1,
        1,
    )
    with refused(16755):
        db.c.insert_one({"at": point(0, 91)})


def test_a_ttl_index_deletes_old_and_new_documents_that_are_due(db: Db) -> None:
    past, future = datetime(2000, 1, 1), datetime(9000, 1, 1)
    db.c.insert_many([{"_id": 1, "at": past}, {"_id": 2, "at": future}, {"_id": 3, "at": "never"}])
    db.c.create_index("at", expireAfterSeconds=60)
    db.c.insert_one({"_id": 4, "at": [future, past]})
    wait_until(lambda: db.c.distinct("_id") == [2, 3])


def test_a_unique_index_that_cannot_be_built_leaves_nothing(db: Db) -> None:
    db.c.insert_many([{"_id": 1, "a": [1, 2]}, {"_id": 2, "a": [3, 2.0]}])
    with refused(11000, "a: 2"):
        db.c.create_index("a", unique=True)
    assert list(db.c.index_information()) == ["_id_"]
    db.c.delete_one({"_id": 2})
    db.c.create_index("a", unique=True)
    with pytest.raises(DuplicateKeyError):
        db.c.insert_one({"a": 1})


def test_an_index_is_built_while_its_collection_changes(db: Db) -> None:
    c = db.c.with_options(write_concern=WriteConcern(w=1))
    c.insert_many({"_id": i, "a": [i, -i]} for i in range(2000))
    with ThreadPoolExecutor(1) as pool:
        built = pool.submit(c.create_index, "a")
        for i in range(0, 2000, 20):
            c.update_one({"_id": i}, {"$push": {"a": 5000}})
            c.delete_one({"_id": i + 1})
        built.result()
    assert db.validate_collection("c")["valid"]
    assert c.count_documents({"a": 5000}, hint="a_1") == 100


PATHS = ["a", "b", "a.x", "a.y", "a.0", "b.x"]
SCALARS = [
    None,
    0,
    1,
    1.0,
    2,
    2.5,
    -1,
    float("nan"),
    "",
    "a",
    "ab",
    "B",
    True,
    datetime(2020, 1, 1),
]


def random_value(draw: random.Random, depth: int, has_arrays: bool = True) -> object:
    kind = draw.randrange(6) if depth else 0
    if kind == 4:
        return {
            name: random_value(draw, depth - 1, has_arrays) for name in "xy" if draw.random() < 0.7
        }
    if kind == 5 and has_arrays:
        return [random_value(draw, depth - 1) for _ in range(draw.randrange(4))]
    return draw.choice(SCALARS)


def random_test(draw: random.Random) -> Document:
    def value() -> object:
        return random_value(draw, draw.choice([0, 0, 0, 1]))

    def compared() -> Document:
        return {draw.choice(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]): value()}

    choices: list[Document] = [
        {"$eq": value()},
        compared(),
        compared() | compared(),
        {draw.choice(["$in", "$in", "$nin"]): [value() for _ in range(draw.randrange(4))]},
        {"$exists": draw.random() < 0.5},
        {"$not": compared()},
        {"$regex": Regex(draw.choice(["^a", "b", "^b"]), draw.choice(["", "i"]))},
        {"$elemMatch": compared() | compared()},
        {"$elemMatch": {"x": compared(), "y": compared()}},
    ]
    return draw.choice(choices)


def random_filter(draw: random.Random, paths: list[str]) -> Document:
    if draw.random() < 0.15:
        return {draw.choice(["$or", "$and"]): [random_filter(draw, paths) for _ in range(2)]}
    return {draw.choice(paths): random_test(draw) for _ in range(draw.randint(1, 2))}


INDEXES: list[tuple[list[tuple[str, Any]], Document]] = [
    ([("a", 1)], {}),
    ([("a", -1), ("b", 1)], {}),
    ([("a.x", 1), ("a.y", -1)], {}),
    ([("a.0", 1)], {}),
    ([("a.x", 1)], {"sparse": True}),
    ([("b", 1)], {"partialFilterExpression": {"a": {"$gt": 0}}}),
    ([("a", "hashed")], {}),
    ([("a", 1)], {"collation": {"locale": "en", "strength": 2}}),
    ([("$**", 1)], {}),
]


@pytest.mark.parametrize("has_arrays", [False, True])
@pytest.mark.parametrize("seed", range(len(INDEXES)))
def test_an_index_changes_no_result(db: Db, seed: int, has_arrays: bool) -> None:
    draw, (key, options) = random.Random(seed), INDEXES[seed]
    c = db.c.with_options(write_concern=WriteConcern(w=1))
    c.create_index(key, **options)
    for number in range(40):
        fields = {name: random_value(draw, 2, has_arrays) for name in "ab" if draw.random() < 0.9}
        try:
            c.insert_one({"_id": number, **fields})
        except WriteError as error:
            assert error.code in {171, 16766}
    paths = [*(path for path, _ in key if path != "$**")] * 6 + PATHS + ["a"]
    for _ in range(60):
        wanted, sign = random_filter(draw, paths), draw.choice([1, -1])
        order = [
            (path, sign * way)
            for path, way in key[draw.randrange(2) :]
            if path in PATHS and way in (1, -1)
        ]
        query = {"filter": wanted, "collation": draw.choice([None, options.get("collation")])}
        scanned = [found["_id"] for found in c.find(**query, hint=[("$natural", 1)])]
        assert sorted(found["_id"] for found in c.find(**query)) == scanned, query
        assert db.command("count", "c", query=wanted, collation=query["collation"])["n"] == len(
            scanned
        ), query
        if order and not has_arrays and not options:
            # Ties may come in any order, so the keys are compared.
            shown = {
                "_id": False,
                **{f"k{i}": {"$ifNull": [f"${path}", None]} for i, (path, _) in enumerate(order)},
            }
            keys = [
                list(c.find(wanted, shown, sort=order, hint=hint))
                for hint in (None, [("$natural", 1)])
            ]
            assert repr(keys[0]).replace("1.0", "1") == repr(keys[1]).replace("1.0", "1"), (
                wanted,
                order,
            )
    assert db.validate_collection("c")["valid"]
