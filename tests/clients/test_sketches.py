"""Filters and sketches through redis-py's own API, in both protocols."""

from collections.abc import Iterator
from math import inf, isnan
from typing import Any

import pytest
from redis import Redis, ResponseError


@pytest.fixture(params=[2, 3])
def db(request: pytest.FixtureRequest, url: str) -> Iterator[Redis]:
    with Redis.from_url(url, protocol=request.param, decode_responses=True) as client:
        yield client


def figure(info: object, attribute: str, name: str) -> object:
    """redis-py wraps a RESP2 reply in an object, and hands on a RESP3 map as it is."""
    return info[name] if isinstance(info, dict) else getattr(info, attribute)


def test_bloom(db: Redis) -> None:
    bloom: Any = db.bf()
    assert bloom.reserve("seen", 0.001, 2, expansion=4)
    assert [bloom.add("seen", "a"), bloom.add("seen", "a")] == [1, 0]
    assert bloom.madd("seen", "a", "b", "c") == [0, 1, 1]
    assert bloom.exists("seen", "c")
    assert bloom.mexists("seen", "b", "z") == [1, 0]
    assert bloom.card("seen") == 3
    assert figure(bloom.info("seen"), "capacity", "Capacity") == 10
    assert bloom.insert("fixed", ["a"], capacity=10, error=0.1, noScale=True) == [1]
    assert figure(bloom.info("fixed"), "expansionRate", "Expansion rate") is None
    with pytest.raises(ResponseError, match="not found"):
        bloom.insert("absent", ["a"], noCreate=True)


def test_cuckoo(db: Redis) -> None:
    cuckoo: Any = db.cf()
    assert cuckoo.reserve("seen", 1000, expansion=2, bucket_size=4, max_iterations=50)
    assert [cuckoo.add("seen", "a"), cuckoo.addnx("seen", "a")] == [1, 0]
    assert cuckoo.insert("seen", ["a", "b"], nocreate=True) == [1, 1]
    assert cuckoo.insertnx("seen", ["b", "c"], capacity=100) == [0, 1]
    assert cuckoo.count("seen", "a") == 2
    assert cuckoo.delete("seen", "b")
    assert cuckoo.mexists("seen", "a", "b") == [1, 0]
    assert figure(cuckoo.info("seen"), "deletedNum", "Number of items deleted") == 1


@pytest.mark.parametrize("family", ["bf", "cf"])
def test_a_filter_moves_in_chunks(db: Redis, family: str) -> None:
    filters, items = getattr(db, family)(), [str(number) for number in range(500)]
    filters.insert("source", items, capacity=100)
    cursor, chunk = filters.scandump("source", 0)
    while cursor != 0:
        filters.loadchunk("copy", cursor, chunk)
        cursor, chunk = filters.scandump("source", cursor)
    assert all(filters.mexists("copy", *items))
    assert db.dump("copy") == db.dump("source")


def test_count_min(db: Redis) -> None:
    sketch: Any = db.cms()
    assert sketch.initbydim("monday", 2000, 7)
    assert sketch.initbyprob("week", 0.001, 0.01)
    assert sketch.incrby("monday", ["a", "b"], [5, 1]) == [5, 1]
    assert sketch.merge("week", 1, ["monday"], [7])
    assert sketch.query("week", "a", "z") == [35, 0]
    assert figure(sketch.info("week"), "count", "count") == 42


def test_top_k(db: Redis) -> None:
    top: Any = db.topk()
    assert top.reserve("top", 2, 100, 4, 0.9)
    assert top.add("top", "a", "b", "a") == [None, None, None]
    assert top.incrby("top", ["c"], [5]) == ["b"]
    assert top.query("top", "a", "b") == [1, 0]
    assert top.list("top", withcount=True) == ["c", 5, "a", 2]
    assert figure(top.info("top"), "decay", "decay") in (0.9, "0.9")


def test_tdigest(db: Redis) -> None:
    digest: Any = db.tdigest()
    assert digest.create("times", 200)
    assert isnan(digest.min("times"))
    assert digest.add("times", list(range(1, 101)))
    assert digest.merge("all", 1, "times", compression=500, override=True)
    assert [digest.min("all"), digest.max("all")] == [1, 100]
    assert digest.quantile("all", 0.5, 0.99) == [51, 100]
    assert digest.cdf("all", 10.5) == [0.1]
    assert digest.rank("all", 0, 30) == [-1, 29]
    assert digest.revrank("all", 0, 30) == [100, 70]
    assert digest.byrank("all", 9, 100) == [10, inf]
    assert digest.byrevrank("all", 9, 100) == [91, -inf]
    assert digest.trimmed_mean("all", 0.1, 0.2) == 15.5
    assert digest.reset("all")
    assert figure(digest.info("all"), "compression", "Compression") == 500
