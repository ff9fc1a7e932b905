"""nutcracker.yml and proxy.toml: where keys go, what is refused, and reloading."""

import itertools
import random
import signal
import socket
from pathlib import Path

import pytest

from rig import larder
from stage import Client, Error, Stage, kill, new_stage, pool
from support import HOST, is_listening, wait_until

stage = pytest.fixture(new_stage, name="stage")

HASHES = (
    "one_at_a_time md5 crc16 crc32 crc32a fnv1_64 fnv1a_64 fnv1_32 fnv1a_32 hsieh murmur jenkins"
)


def sample_keys() -> list[str]:
    generator = random.Random(9)
    keys = [f"user:{number}" for number in range(150)]
    keys += [generator.randbytes(length).decode("latin-1") for length in [*range(1, 41)] * 5]
    keys += [word.encode().decode("latin-1") for word in ("é", "ключ", "鍵:1", "{鍵}x", "🔑🔑")]
    tags = ["{a}", "x{a}y", "{}", "{}{a}", "{{a}}", "}{a", "{a", "$a$", "b$a$c", "$$", "$a"]
    return sorted({*keys, *tags, *(f"{{user:{number}}}:name" for number in range(30))})


def yaml_pool(name: str, port: int, servers: list[str], *options: str) -> str:
    lines = [f"listen: {HOST}:{port}", "redis: true", *options, "servers:"]
    lines += [f" - {server}" for server in servers]
    return f"{name}:\n" + "".join(f"  {line}\n" for line in lines)


def test_every_key_is_where_nutcracker_puts_it(stage: Stage) -> None:
    path = stage.folder / "server.sock"
    a, b, c, d = (server.address for server in stage.servers(4))
    stage.server(f"unixsocket {path}")
    layouts = [
        ([f"{a}:1", f"{b}:1", f"{c}:1"], []),
        ([f"{a}:3 b", f"{b}:1 aa", f"{c}:7 a", f"{d}:2 ß"], ['hash_tag: "{}"']),
        ([f"{d}:100", f"{path}:33", f"{a}:1 tiny", f"{b}:50"], ['hash_tag: "$$"', "redis_db: 0"]),
    ]
    cases = list(itertools.product(HASHES.split(), ["ketama", "modula"], layouts))
    ports = {}
    for name in ("nutcracker", "larder"):
        ports[name] = [stage.port() for _ in cases]
        text = "".join(
            yaml_pool(f"p{port}", port, servers, f"hash: {hashed}", f"distribution: {way}", *more)
            for port, (hashed, way, (servers, more)) in zip(ports[name], cases, strict=True)
        )
        (stage.folder / f"{name}.yml").write_text(text)
    options = f"-a {HOST} -s {stage.port()} -o {stage.folder}/log -c {stage.folder}/nutcracker.yml"
    stage.launch(["nutcracker", *options.split()], ports["nutcracker"][-1])
    stage.proxy_on(stage.folder / "larder.yml", ports["larder"][0])

    keys = sample_keys()
    for case, theirs, ours in zip(cases, ports["nutcracker"], ports["larder"], strict=True):
        stored = stage.connect(theirs).pipeline([("SET", key, ours) for key in keys])
        assert set(stored) == {"OK"}
        client = stage.connect(ours)
        found = client("MGET", *keys)
        assert [key for key, it in zip(keys, found, strict=True) if it != str(ours)] == [], case


def test_the_random_distribution_uses_every_server(stage: Stage) -> None:
    servers, port, file = stage.servers(3), stage.port(), stage.folder / "n.yml"
    lines = [f"{server.address}:1" for server in servers]
    file.write_text(yaml_pool("any", port, lines, "distribution: random"))
    stage.proxy_on(file, port).client.pipeline([("INCR", "n")] * 300)
    counts = [int(stage.connect(server.port)("GET", "n")) for server in servers]
    assert sum(counts) == 300
    assert min(counts) > 30


def test_a_pool_keeps_its_password_database_and_socket(stage: Stage) -> None:
    server, port, file = stage.server(password="007"), stage.port(), stage.folder / "n.YAML"
    path = stage.folder / "proxy.sock"
    options = ["redis_auth: 007", 'redis_db: "3"', "preconnect: true", "timeout: 4000  # ms"]
    text = yaml_pool("main", port, [f"{server.address}:1"], *options)
    text += text.replace("main", "local").replace(f"{HOST}:{port}", f"{path} 0600")
    text += f"\nold:\n  listen: {HOST}:{stage.port()}\n  servers:\n   - {HOST}:{stage.port()}:1\n"
    file.write_bytes(("\ufeff" + text).replace("\n", "\r\n").encode())
    client = stage.proxy_on(file, port).client
    assert client("GET", "a").startswith("NOAUTH")
    assert client.pipeline([("AUTH", "007"), ("SET", "a", 1)]) == ["OK", "OK"]
    assert server.field("db3")["keys"] == 1  # type: ignore[index]
    assert client.info("db0").startswith("keys=1,")
    assert client("SELECT", 1).startswith("ERR SELECT is not allowed")
    assert client("CONFIG", "SET", "maxmemory", 1).startswith("NOPERM")
    with socket.socket(socket.AF_UNIX) as local:
        local.connect(str(path))
        assert Client(local).pipeline([("AUTH", "007"), ("GET", "a")]) == ["OK", "1"]
    assert path.stat().st_mode & 0o777 == 0o600


def test_only_auto_eject_hosts_gives_a_dead_servers_keys_to_the_others(stage: Stage) -> None:
    servers, file = stage.servers(2), stage.folder / "n.yml"
    strict, ejecting = stage.port(), stage.port()
    lines = [f"{server.address}:1" for server in servers]
    options = ["auto_eject_hosts: true", "server_retry_timeout: 200", "server_failure_limit: 1"]
    file.write_text(yaml_pool("a", strict, lines) + yaml_pool("b", ejecting, lines, *options))
    proxy, lenient = stage.proxy_on(file, strict), stage.connect(ejecting)
    key = proxy.key_on(servers[0])
    kill(servers[0])
    wait_until(lambda: lenient("SET", key, "stand-in") == "OK")
    wait_until(lambda: proxy.state_of(servers[0])["state"] == "down")
    assert "is unavailable" in proxy.client("GET", key)
    stage.restart(servers[0])
    wait_until(lambda: lenient("GET", key) is None and proxy.client("GET", key) is None)


def test_nutcracker_yml_reloads_on_sighup(stage: Stage) -> None:
    (old, new), file = stage.servers(2), stage.folder / "n.yml"
    kept, dropped, added = stage.port(), stage.port(), stage.port()
    before, after = [f"{old.address}:1"], [f"{new.address}:1"]
    file.write_text(yaml_pool("kept", kept, before) + yaml_pool("dropped", dropped, before))
    proxy = stage.proxy_on(file, kept)
    new.do("SET", "where", "new")
    file.write_text(yaml_pool("kept", kept, after) + yaml_pool("added", added, after))
    proxy.process.send_signal(signal.SIGHUP)
    wait_until(lambda: proxy.client("GET", "where") == "new")
    assert stage.connect(added)("GET", "where") == "new"
    assert stage.connect(added)("CLIENT", "LIST").count("\n") <= 2


def test_a_reload_keeps_clients_of_every_kind_and_a_bad_file_changes_nothing(stage: Stage) -> None:
    first, second = stage.servers(2)
    proxy = stage.proxy(pool([first]))
    waiter, subscriber = stage.connect(proxy.port), stage.connect(proxy.port)
    waiter.send(("BLPOP", "jobs:1", 0))
    subscriber("SUBSCRIBE", "news")
    wait_until(lambda: first.field("blocked_clients") == 1)

    proxy.rewrite(pool([first]) + "typo = 1")
    assert "unknown field `typo`" in proxy.client("PROXY", "RELOAD")
    extra = stage.port()
    routes = 'routes = [{backend = "main"}, {prefix = "jobs:", backend = "jobs"}]\n'
    listen = f'listen = ["{proxy.address}", "{HOST}:{extra}"]\n'
    proxy.file.write_text(listen + routes + pool([first]) + pool([second], "jobs"))
    assert proxy.client("PROXY", "RELOAD") == "OK"
    assert is_listening(extra)
    wait_until(lambda: second.field("blocked_clients") == 1)
    assert proxy.client("RPUSH", "jobs:1", "x") == 1
    assert waiter.read() == ["jobs:1", "x"]
    wait_until(lambda: stage.connect(second.port)("PUBSUB", "NUMSUB", "news")[1] == 1)
    assert proxy.client("PUBLISH", "news", "hello") == 1
    assert subscriber.read() == ["message", "news", "hello"]


def test_routes_go_by_prefix_and_then_by_slot(stage: Stage) -> None:
    low, high, users = stage.servers(3)
    routes = """routes = [
        {slots = "0-8191", backend = "low"}, {slots = "8192-16383", backend = "high"},
        {prefix = "user:", backend = "users"},
        {prefix = "user:old:", slots = "0-8191", backend = "high"},
    ]\n"""
    proxy = stage.proxy(routes + pool([low], "low") + pool([high], "high") + pool([users], "users"))
    # The slot of `a` is 15495, and that of `b` is 3300.
    places = {"a": high, "b": low, "x{b}": low, "user:{b}": users}
    places |= {"user:old:{b}": high, "user:old:{a}": users}
    assert proxy.client("MSET", *itertools.chain(*((key, 1) for key in places))) == "OK"
    assert all(server.do("EXISTS", key) for key, server in places.items())


TOML = 'listen = "127.0.0.1:1"\n'
OPEN = 'listen = "0.0.0.0:1"\n'
ONE = '[backends.a]\nservers = ["127.0.0.1:2"]\n'
YAML = yaml_pool("a", 1, ["127.0.0.1:2:1"])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", ONE, "needs `listen`"),
        ("a.toml", TOML + "version = 2\n" + ONE, "version 2"),
        ("a.toml", TOML + ONE + ONE.replace(".a]", ".b]"), "[[routes]] must say"),
        ("a.toml", TOML + 'routes = [{backend = "b"}]\n' + ONE, 'back end "b"'),
        ("a.toml", TOML + 'routes = [{backend = "a", slots = "0-9"}]\n' + ONE, "covers slot 10"),
        ("a.toml", TOML + 'routes = [{backend = "a", slots = "9-16384"}]\n' + ONE, "9-16384"),
        ("a.toml", TOML + 'routes = [{backend = "a"}, {backend = "a"}]\n' + ONE, "two routes"),
        ("a.toml", TOML + ONE + 'cluster = ["127.0.0.1:3"]', "exactly one of"),
        ("a.toml", TOML + ONE + 'mirror = "a"', "another back end"),
        ("a.toml", TOML + 'users = ["ann +nosuch"]\n' + ONE, 'in user "ann"'),
        ("a.toml", OPEN + ONE, "would be served without a password"),
        ("a.toml", TOML + "password = hunter2\n" + ONE, "line 2"),
        ("a.toml", TOML + 'threads = "hunter2"\n' + ONE, "line 2"),
        ("a.yml", YAML + "  hash: sha1\n", "unknown variant `sha1`"),
        ("a.yml", YAML + "  timeout: soon\n", "timeout must be a whole number"),
        ("a.yml", YAML + "   - 127.0.0.1:2:4\n", "two servers are named"),
        ("a.yml", YAML + "   - 127.0.0.1:3:0\n", "weight of zero"),
        ("a.yml", YAML + "   - 127.0.0.1:3\n", "HOST:PORT:WEIGHT"),
        ("a.yml", YAML + YAML, "duplicate"),
        ("a.yml", YAML.replace("true", "false"), "no pool has `redis: true`"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(
    tmp_path: Path, name: str, text: str, cause: str
) -> None:
    (tmp_path / name).write_text(text)
    checked = larder("proxy", tmp_path / name, "--check")
    assert checked.status != 0
    assert cause in checked.errors
    assert "hunter2" not in checked.errors


@pytest.mark.parametrize(
    "line", ['password = "a"', 'users = ["ann on >a"]', "protected_mode = false"]
)
def test_other_machines_may_be_served_behind_a_login_or_by_choice(
    tmp_path: Path, line: str
) -> None:
    (tmp_path / "a.toml").write_text(f"{OPEN}{line}\n{ONE}")
    assert larder("proxy", tmp_path / "a.toml", "--check").status == 0


def test_naming_users_shuts_out_those_who_name_none(stage: Stage) -> None:
    client = stage.proxy('users = ["ann on >a ~* +@all"]\n' + pool(stage.servers(1))).client
    assert client("GET", "a").startswith("NOAUTH")
    assert [client("AUTH", "ann", "a"), client("GET", "a")] == ["OK", None]


def test_users_are_loaded_from_the_acl_file_and_saved_to_it(stage: Stage) -> None:
    file = stage.folder / "users.acl"
    file.write_text("user default off\nuser ann on >a ~* +@all\n")
    text = f'acl_file = "{file}"\n' + pool(stage.servers(1))
    client = stage.proxy(text).client
    assert client("GET", "a").startswith("NOAUTH")
    assert client("AUTH", "ann", "a") == "OK"
    assert client("ACL", "SETUSER", "bob", "on", ">b", "~b*", "+get") == "OK"
    assert client("ACL", "SAVE") == "OK"
    later = stage.proxy(text).client
    assert [later("AUTH", "bob", "b"), later("GET", "b")] == ["OK", None]
    assert later("GET", "a").startswith("NOPERM")

    file.write_text("user ann on >a ~* +@all\nuser cy on +nonsense\n")
    assert isinstance(client("ACL", "LOAD"), Error)
    assert sorted(client("ACL", "USERS")) == ["ann", "bob", "default"]
    file.write_text("user default off\nuser ann on >a ~* +@all\n")
    assert client("ACL", "LOAD") == "OK"
    assert sorted(client("ACL", "USERS")) == ["ann", "default"]


def test_clients_past_the_limit_are_refused(stage: Stage) -> None:
    proxy = stage.proxy("max_clients = 2\n" + pool(stage.servers(1)))
    wait_until(lambda: proxy.client.info("connected_clients") == "1")
    assert stage.connect(proxy.port)("PING") == "PONG"
    assert stage.connect(proxy.port).read() == Error("ERR max number of clients reached")
