"""JSON through redis-py's own API, and through files, replicas and slot moves."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from redis import Redis, RedisCluster, ResponseError

from support import HOST, admin, reserve_port, serving, wait_until

ORDER: dict[str, Any] = {
    "id": 2**63 + 1,
    "note": "für Zoë",
    "paid": False,
    "lines": [{"sku": "b", "n": 1, "price": 0.1}, {"sku": "a", "n": 5, "price": 2.5}],
}


@pytest.mark.parametrize("protocol", [2, 3])
def test_every_call(url: str, protocol: int) -> None:
    with Redis.from_url(url, protocol=protocol, decode_responses=True) as client:
        json: Any = client.json()
        assert json.set("order", "$", ORDER)
        assert list(json.get("order").items()) == list(ORDER.items())
        assert json.set("order", "$.id", 1, nx=True) is None
        assert json.numincrby("order", "$.lines[?(@.sku == 'a')].n", 2) == [7]
        assert json.toggle("order", ".paid") is True
        assert json.strappend("order", "!", "$.note") == json.strlen("order", "$.note") == [10]
        assert json.merge("order", "$", {"note": None, "tags": ["x"]})
        assert json.objkeys("order") == ["id", "paid", "lines", "tags"]
        assert json.objlen("order", "$.lines[*]") == [3, 3]
        assert json.arrappend("order", "$.tags", "z", {"k": None}) == [3]
        assert json.arrinsert("order", ".tags", 1, "y") == 4
        assert json.arrindex("order", "$.tags", "z") == [2]
        assert json.arrpop("order", ".tags") == {"k": None}
        assert json.arrtrim("order", ".tags", 1, -1) == json.arrlen("order", ".tags") == 2
        assert json.resp("order", ".tags") == ["[", "y", "z"]
        assert json.type("order", "$.id") == (["integer"] if protocol == 2 else [["integer"]])
        assert json.mset([("order", "$.id", 7), ("other", "$", {"id": 8})])
        assert json.mget(["order", "missing", "other"], "$.id") == [[7], None, [8]]
        assert json.clear("order", "$.tags") == 1
        assert json.delete("order", "$..price") == 2
        assert json.get("order", "$.tags", "$..price") == {"$.tags": [[]], "$..price": []}
        assert json.debug("MEMORY", "order") > 0
        with pytest.raises(ResponseError, match="expected array but found integer"):
            json.arrappend("order", ".id", 1)


def write_documents(client: Redis | RedisCluster, keys: list[str]) -> None:
    json: Any = client.json()
    for count, key in enumerate(keys):
        json.set(key, "$", ORDER | {"lines": ORDER["lines"] * count})
        json.numincrby(key, "$..price", 0.2)
        json.delete(key, "$..[?(@.sku =~ '^b')]")
        json.set(f"{key}:small", "$", ORDER)


def documents(client: Redis | RedisCluster) -> dict[bytes, str]:
    return {key: repr(client.json().get(key.decode())) for key in client.scan_iter()}


@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_documents_reach_a_replica_and_survive_a_restart(tmp_path: Path, preamble: str) -> None:
    options = ["--appendonly", "yes", "--appendfsync", "always", "--aof-use-rdb-preamble", preamble]
    with ExitStack() as stack:
        port, replica_port = reserve_port(stack), reserve_port(stack)
        primary, replica = (stack.enter_context(Redis(HOST, at)) for at in (port, replica_port))
        with serving(port, tmp_path / "primary", *options):
            write_documents(primary, [f"before:{number}" for number in range(20)])
            primary.bgrewriteaof()
            wait_until(lambda: not primary.info("persistence")["aof_rewrite_in_progress"])
            follow = ["--replicaof", HOST, str(port)]
            stack.enter_context(serving(replica_port, tmp_path / "replica", *follow))
            wait_until(lambda: replica.info("replication")["master_link_status"] == "up")
            write_documents(primary, [f"after:{number}" for number in range(20)])
            expected = documents(primary)
            assert len(expected) == 80
            wait_until(lambda: documents(replica) == expected)
        with serving(port, tmp_path / "primary", *options):
            assert documents(primary) == expected


def test_documents_move_with_their_slots(ports: list[int]) -> None:
    with RedisCluster(HOST, ports[0]) as client:
        write_documents(client, [f"order:{number}" for number in range(30)])
        expected = documents(client)
    admin("rebalance", f"{HOST}:{ports[0]}")
    with RedisCluster(HOST, ports[4]) as client, Redis(HOST, ports[4]) as newcomer:
        assert newcomer.dbsize()
        assert documents(client) == expected


def test_a_dump_is_the_module_id_and_the_text(url: str) -> None:
    with Redis.from_url(url) as client:
        client.json().set("doc", "$", {"a": 1})
        payload = client.dump("doc")
        assert isinstance(payload, bytes)
        module_id = bytes.fromhex("45e25238df912c03")  # ReJSON-RL in base64, and version 3.
        assert payload.startswith(b"\x07\x81" + module_id + b'\x05\x07{"a":1}\x00')
        client.restore("copy", 0, payload)
        assert client.json().get("copy") == {"a": 1}
