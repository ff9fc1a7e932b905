"""/metrics and the rules, against redis_exporter and promtool; and liveness and readiness."""

import re
import subprocess
from http.client import HTTPConnection
from pathlib import Path

from redis import Redis

from support import HOST, LARDER, is_listening, running, serving, wait_until
from watched import Lab, Node, parse_metrics

pytest_plugins = ["watched"]

HERE = Path(__file__).parent
RULES = HERE.parent.parent / "packaging" / "prometheus" / "larder.rules.yml"
# About the exporter itself, or about what only KeyDB has.
NOT_THE_SERVERS = re.compile("redis_(exporter|target|last_key_groups|db_keys_cached)")


def shapes(metrics: dict[str, float]) -> dict[str, set[str]]:
    """Each metric's name, with the names of its labels."""
    return {series.split("{")[0]: set(re.findall(r'(\w+)="', series)) for series in metrics}


def through_the_exporter(lab: Lab, node: Node) -> dict[str, float]:
    port = lab.port()
    options = ["-redis.addr", node.address, "-web.listen-address", f"{HOST}:{port}"]
    with running(["prometheus-redis-exporter", "-redis-only-metrics", *options]):
        wait_until(lambda: is_listening(port))
        connection = HTTPConnection(HOST, port)
        connection.request("GET", "/metrics")
        return parse_metrics(connection.getresponse().read().decode())


def test_every_role_has_the_exporters_metrics(lab: Lab) -> None:
    primary = lab.server("--appendonly", "yes", "--maxmemory", "100mb")
    replica = lab.server("--replicaof", HOST, str(primary.port))
    wait_until(lambda: replica.get("/readyz").status == 200)
    primary.call("SET", "greeting", "hello", "EX", 1000)
    primary.call("GET", "greeting")
    for node in [primary, replica, lab.cluster_node(), lab.sentinel(primary)]:
        theirs, ours = through_the_exporter(lab, node), node.metrics()
        assert theirs["redis_up"] == 1
        our_shapes = shapes(ours)
        missing = {
            name: labels
            for name, labels in shapes(theirs).items()
            if not NOT_THE_SERVERS.match(name)
            if name not in our_shapes or labels - {"message"} - our_shapes[name]
        }
        # The exporter lists sixteen empty databases even for a sentinel.
        has_keys = "redis_memory_used_bytes" in theirs
        assert set(missing) == (set() if has_keys else {"redis_db_keys", "redis_db_keys_expiring"})
        for series in ["redis_memory_max_bytes", "redis_keyspace_hits_total", "redis_process_id"]:
            assert ours.get(series) == theirs.get(series)

        check = ["promtool", "check", "metrics"]
        result = subprocess.run(check, input=node.get("/metrics").text, text=True, check=False)
        # Status 3 is advice on the style of names, which are the exporter's.
        assert result.returncode in (0, 3)


def test_latency_is_a_histogram_of_every_call(lab: Lab) -> None:
    node = lab.server("--enable-debug-command", "yes")
    for _ in range(3):
        node.call("DEBUG", "SLEEP", "0.02")
    metrics = node.metrics()
    bucket = 'redis_commands_latencies_usec_bucket{{cmd="debug",le="{}"}}'.format
    assert (metrics[bucket(16384)], metrics[bucket("+Inf")]) == (0, 3)
    assert metrics['redis_commands_latencies_usec_sum{cmd="debug"}'] >= 60_000
    assert metrics["redis_slowlog_length"] >= 3


def test_a_sentinel_times_its_requests(lab: Lab) -> None:
    sentinel, name = lab.sentinel(lab.server()), "larder_sentinel_request_duration_seconds"
    wait_until(lambda: sentinel.metrics()[f"{name}_count"] > 0)
    assert sentinel.metrics()[f"{name}_sum"] > 0


def test_larders_own_counters_are_exported(lab: Lab) -> None:
    node = lab.server()
    with Redis(HOST, node.port) as client:
        fields = client.info("cache")
    names = {name.removesuffix("_total") for name in node.metrics()}
    assert fields
    assert {f"larder_{field}" for field in fields} <= names


def test_scrapes_are_not_commands_or_clients(lab: Lab) -> None:
    node = lab.server()
    before = node.metrics()
    node.state()
    for name in ["redis_commands_processed_total", "redis_connections_received_total"]:
        assert node.metrics()[name] == before[name]


def test_promtool_passes_the_rules() -> None:
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    subprocess.run(["promtool", "test", "rules", HERE / "rules_test.yml"], check=True)


def test_the_rules_name_metrics_that_exist(lab: Lab) -> None:
    primary = lab.cluster()[0]
    assert primary.get("/rules.yml").text == RULES.read_text()
    assert set(re.findall(r"redis_\w+", RULES.read_text())) <= set(shapes(primary.metrics()))


def test_a_replica_is_ready_from_its_first_sync_on(lab: Lab) -> None:
    port = lab.port()
    replica = lab.server("--replicaof", HOST, str(port))
    assert replica.get("/healthz").status == 200
    waiting = replica.get("/readyz")
    assert (waiting.status, waiting.text) == (503, "the primary's data has not arrived\n")
    with serving(port, lab.folder / "primary"):
        wait_until(lambda: replica.get("/readyz").status == 200)
    link = f'redis_master_link_up{{master_host="{HOST}",master_port="{port}"}}'
    wait_until(lambda: replica.metrics()[link] == 0)
    assert replica.get("/readyz").status == 200
    replica.call("CONFIG", "SET", "replica-serve-stale-data", "no")
    assert replica.get("/readyz").text == "the link to the primary is down\n"


def test_a_node_without_a_cluster_is_not_ready(lab: Lab) -> None:
    assert lab.cluster_node().get("/readyz").text == "the cluster is down\n"


def test_a_server_stuck_in_a_script_still_reports(lab: Lab) -> None:
    node = lab.server("--busy-reply-threshold", "10")
    node.call("SET", "kept", 1)
    node.metrics()
    with Redis(HOST, node.port, single_connection_client=True) as stuck:
        assert stuck.connection
        stuck.connection.send_command("EVAL", "while true do end", 0)
        wait_until(lambda: node.get("/readyz").text == "a script is running too long\n")
        assert node.get("/healthz").status == 200
        assert node.metrics()['redis_db_keys{db="db0"}'] == 1
        assert node.state()["notReady"] == "a script is running too long"


def test_without_the_option_there_is_no_thread(lab: Lab) -> None:
    def threads(pid: int) -> str:
        return "".join(file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/comm"))

    with serving(port := lab.port(), lab.folder / "plain") as plain:
        assert Redis(HOST, port).ping()
        assert "http" not in threads(plain.pid)
    node = lab.server()
    node.metrics()
    assert "http" in threads(node.process.pid)


def test_a_taken_port_stops_the_start(lab: Lab) -> None:
    port = str(lab.port())
    command = [*LARDER, "--bind", HOST, "--port", port, "--http-port", port]
    result = subprocess.run(command, cwd=lab.folder, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert f"cannot listen on {HOST}:{port}" in result.stderr
