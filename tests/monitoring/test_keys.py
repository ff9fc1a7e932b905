"""Hot and big keys, by HOTKEYS, by redis-cli and on the dashboard."""

import os
import subprocess
from pathlib import Path

from redis import Redis

from support import HOST, wait_until
from watched import Lab, Node

pytest_plugins = ["watched"]


def redis_cli(node: Node, *options: str) -> str:
    program = Path(os.environ["LARDER_REDIS_SERVER"]).with_name("redis-cli")
    command = [str(program), "-h", HOST, "-p", str(node.port), *options]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def fill(node: Node) -> None:
    with Redis(HOST, node.port) as client:
        client.mset({f"small:{number}": "x" for number in range(3000)})
        client.set("big:string", "x" * 100_000)
        client.rpush("big:list", *range(500))
        client.sadd("big:set", *range(400))
        client.hset("big:hash", mapping={f"field{number}": number for number in range(300)})
        client.zadd("big:zset", {f"member{number}": number for number in range(200)})
        client.xadd("big:stream", {"field": "value"})


def read_with_a_favourite(node: Node) -> None:
    """One read in four is of `small:7`."""
    with Redis(HOST, node.port) as client, client.pipeline(transaction=False) as reads:
        for number in range(4000):
            reads.get(f"small:{7 if number % 4 == 0 else number}")
        reads.execute()


def test_redis_cli_finds_the_biggest_of_each_type(lab: Lab) -> None:
    fill(node := lab.server())
    report = redis_cli(node, "--bigkeys")
    assert "Sampled 3006 keys" in report
    for kind, size in [
        ("string", "100000 bytes"),
        ("list", "500 items"),
        ("set", "400 members"),
        ("hash", "300 fields"),
        ("zset", "200 members"),
        ("stream", "1 entries"),
    ]:
        assert f'{kind} found "big:{kind}" has {size}' in report
        in_memory = node.call("MEMORY", "USAGE", f"big:{kind}")
        assert f'found "big:{kind}" has {in_memory} bytes' in redis_cli(node, "--memkeys")


def test_redis_cli_finds_the_hottest_under_lfu(lab: Lab) -> None:
    fill(node := lab.server("--maxmemory-policy", "allkeys-lfu"))
    read_with_a_favourite(node)
    summary = redis_cli(node, "--hotkeys").split("-------- summary -------")[1]
    assert 'keyname: "small:7"' in next(line for line in summary.splitlines() if "hot key" in line)


def test_hotkeys_samples_without_lfu_beside_the_dashboard(lab: Lab) -> None:
    fill(node := lab.server())
    node.state()
    assert redis_cli(node, "HOTKEYS", "GET").strip() == ""
    redis_cli(node, "HOTKEYS", "START", "METRICS", "1", "NET", "COUNT", "1", "SAMPLE", "10")
    read_with_a_favourite(node)
    assert "by-net-bytes\nsmall:7\n" in redis_cli(node, "HOTKEYS", "GET")
    wait_until(lambda: node.ranking("Hot keys")[:1] == ["small:7"])


def test_the_dashboard_walks_every_database_without_touching_keys(lab: Lab) -> None:
    fill(node := lab.server())
    with Redis(HOST, node.port, db=9) as other:
        other.set("elsewhere", "x" * 200_000)
    wait_until(lambda: node.state()["rankings"][1]["note"] == "of 3.01k keys")
    _, big, prefixes = node.state()["rankings"]
    assert [(rank["name"], rank["detail"]) for rank in big["ranks"][:2]] == [
        ("elsewhere", "string in db9"),
        ("big:string", "string"),
    ]
    assert {rank["name"]: rank["detail"] for rank in prefixes["ranks"]} == {
        "(no prefix)": "1 key",
        "big:*": "6 keys",
        "small:*": "3k keys",
    }
    assert node.metrics()["redis_keyspace_hits_total"] == 0
