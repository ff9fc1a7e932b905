"""Who may use the HTTP port, and what each user is shown."""

import socket
import ssl
import subprocess
from contextlib import ExitStack

import pytest
from redis import Redis

from support import HOST, is_listening, wait_until
from watched import Lab

pytest_plugins = ["watched"]

PATHS = ["/", "/dashboard.js", "/state", "/metrics", "/healthz", "/readyz", "/rules.yml"]


def test_every_path_needs_the_password(lab: Lab) -> None:
    server = lab.server("--requirepass", "s3:crét")
    for node in [server, lab.sentinel(server, "--requirepass", "s3:crét")]:
        for path in PATHS:
            assert node.get(path).status == 401
            assert node.get(path, "default:wrong").status == 401
            assert node.get(path, "default:s3:crét").status == 200
        assert node.get("/", ":s3:crét").status == 200
        assert node.get("/").headers["www-authenticate"].startswith("Basic")
        assert node.get("/", headers={"Authorization": "Basic !"}).status == 401
        with Redis(HOST, node.port, password="s3:crét") as client:
            assert client.acl_log()[0]["object"] == "HTTP"


def test_a_change_of_users_applies_at_once(lab: Lab) -> None:
    node = lab.server()
    node.call("ACL", "SETUSER", "probe", "on", "nopass")
    node.call("ACL", "SETUSER", "scraper", "on", ">pw", "+info")
    assert [node.get(path, "probe:").status for path in PATHS[2:6]] == [403, 403, 200, 200]
    assert node.get("/metrics", "scraper:pw").status == 200
    state = node.state("scraper:pw")
    assert (state["rankings"], state["slow"], state["cluster"]) == ([], None, None)
    node.call("ACL", "SETUSER", "scraper", "off")
    assert node.get("/metrics", "scraper:pw").status == 401


def test_key_patterns_apply_to_every_panel(lab: Lab) -> None:
    node = lab.server("--slowlog-log-slower-than", "0")
    node.call("ACL", "SETUSER", "shop", "on", ">pw", "+@all", "~shop:*", "%W~secret:*")
    node.call("MSET", "shop:1", "x", "secret:1", "x" * 1000)

    def is_hot() -> bool:
        node.call("GET", "shop:1")
        node.call("GET", "secret:1")
        node.call("KEYS", "secret:*")
        return set(node.ranking("Hot keys")) == {"shop:1", "secret:1"}

    wait_until(is_hot)
    wait_until(lambda: node.ranking("Big keys") == ["secret:1", "shop:1"])
    wait_until(lambda: node.ranking("Big keys", "shop:pw") == ["shop:1"])
    assert node.ranking("Memory by prefix", "shop:pw") == ["shop:*"]
    assert node.ranking("Hot keys", "shop:pw") == ["shop:1"]
    assert {slow["command"] for slow in node.state("shop:pw")["slow"]} == {"GET shop:1"}
    assert "secret" not in node.get("/state", "shop:pw").text + node.get("/metrics").text


def test_only_known_names_are_served(lab: Lab) -> None:
    node = lab.server("--http-hosts", "cache.example", "other.example:9121")
    for host in ["localhost:1", "[::1]:80", "192.0.2.1", "CACHE.example.:9", "other.example"]:
        assert node.get("/metrics", headers={"Host": host}).status == 200
    for host in ["rebound.example", "127.0.0.1.rebound.example", "cache.example.rebound.example"]:
        reply = node.get("/metrics", headers={"Host": host})
        assert reply.status == 421
        assert "http-hosts" in reply.text


def test_other_origins_may_only_link_to_it(lab: Lab) -> None:
    node = lab.server()
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert node.get("/", headers=link).status == 200
    assert node.get("/state", headers={"Origin": node.url.rstrip("/")}).status == 200
    for path, headers in [
        ("/state", link),
        ("/", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}),
        ("/metrics", {"Origin": f"http://{HOST}:1"}),
        ("/metrics", {"Origin": "null"}),
    ]:
        assert node.get(path, headers=headers).status == 403


def test_bad_requests_are_refused_and_harm_nothing(lab: Lab) -> None:
    node = lab.server()
    assert {node.get("/state", method=it).status for it in ["POST", "DELETE", "OPTIONS"]} == {405}
    assert node.get("/../Cargo.toml").status == 404
    assert node.get("/state?width=99999999999").text == "`width` must be from 100 to 4000.\n"
    assert node.get("/state?seconds=-1").status == 400
    for query in ["seconds=61&width=100", "seconds=900&width=4000"]:
        assert node.get(f"/state?{query}").status == 200
    with socket.create_connection((HOST, node.http_port)) as raw:
        raw.sendall(b"*1\r\n$4\r\nPING\r\n")
        assert raw.recv(100).startswith(b"HTTP/1.1 400")
    assert node.get("/healthz").status == 200


def test_idle_peers_give_way_to_those_that_ask(lab: Lab) -> None:
    node = lab.server()
    with ExitStack() as stack:
        address = (HOST, node.http_port)
        idle = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(256)]
        assert node.get("/healthz").status == 200
        assert idle[0].recv(1) == b""
        idle[-1].sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert b" 200 " in idle[-1].recv(100)


def test_the_head_of_a_request_has_a_limit(lab: Lab) -> None:
    node = lab.server()
    assert node.get("/healthz", headers={"Padding": "x" * 32_000}).status == 200
    with socket.create_connection((HOST, node.http_port), 60) as raw:
        raw.sendall(b"GET / HTTP/1.1\r\nPadding: ".ljust(32 << 10, b"x"))
        assert raw.recv(100).startswith(b"HTTP/1.1 431")


def test_it_follows_a_change_of_bind(lab: Lab) -> None:
    node = lab.server()
    node.call("CONFIG", "SET", "bind", "127.0.0.2")
    assert not is_listening(node.http_port)
    assert node.get("/healthz", host="127.0.0.2").status == 200


def test_a_server_with_tls_speaks_https_and_asks_for_certificates(lab: Lab) -> None:
    certificate, key = lab.folder / "certificate.pem", lab.folder / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += f" -addext subjectAltName=IP:{HOST} -addext basicConstraints=critical,CA:FALSE"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    node = lab.server(
        *("--tls-port", str(lab.port()), "--tls-ca-cert-file", str(certificate)),
        *("--tls-cert-file", str(certificate), "--tls-key-file", str(key)),
    )
    context = ssl.create_default_context(cafile=certificate)
    with pytest.raises(OSError):
        node.get("/metrics", tls=context)
    context.load_cert_chain(certificate, key)
    assert "redis_up 1" in node.get("/metrics", tls=context).text
