"""The dashboard in headless Chromium."""

import re
import shutil
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from support import PATIENCE_SECONDS, wait_until
from watched import Lab

pytest_plugins = ["watched"]

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Fails the test on any exception in the page, or breach of its policy."""
    faults: list[str] = []
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda it: faults.extend(re.findall("Content Security Policy", it.text)))
        yield page
    assert not faults


def card(page: Page, title: str) -> Locator:
    return page.get_by_role("region", name=title, exact=True)


def test_it_plots_a_server_from_its_own_files(lab: Lab, page: Page) -> None:
    node = lab.server()
    # Latency has no chart until a command has run.
    node.call("SET", "there", 1)
    requests: list[str] = []
    page.on("request", lambda request: requests.append(f"{request.method} {request.url}"))
    page.goto(node.url)
    expect(page.get_by_role("status")).to_have_text("Ready, no alerts")
    for title in ["Throughput", "Latency", "Hit rate", "Memory", "Evictions", "Clients"]:
        expect(card(page, title).locator("svg")).to_be_visible()

    def shows_the_hit_rate() -> bool:
        node.call("MGET", "there", "there", "there", "missing")
        return "75%" in card(page, "Hit rate").inner_text()

    wait_until(shows_the_hit_rate)
    page.get_by_text("1 min", exact=True).click()
    expect(card(page, "Memory")).to_contain_text("−20s")
    box = card(page, "Memory").locator(".canvas").bounding_box()
    assert box
    page.mouse.move(box["x"] + box["width"] - 20, box["y"] + 40)
    expect(card(page, "Memory").locator("time")).to_have_text(re.compile(r"\d\d:\d\d:\d\d"))
    assert all(request.startswith(f"GET {node.url}") for request in requests)

    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    node.process.kill()
    expect(page.get_by_role("status")).to_have_text("The server does not answer.")


def test_key_names_stay_text(lab: Lab, page: Page) -> None:
    node = lab.server("--slowlog-log-slower-than", "0")
    markup = "<img src=x onerror=alert(1)>"
    page.goto(node.url)
    expect(card(page, "Hot keys")).to_be_visible()
    node.call("SET", markup.encode() + b":\xff\n", "</code><script>alert(2)</script>")
    for title in ["Hot keys", "Big keys", "Slow commands"]:
        expect(card(page, title)).to_contain_text(markup + r":\xff\x0a")
    expect(card(page, "Memory by prefix")).to_contain_text(markup + ":*")
    expect(page.locator("main img, main script")).to_have_count(0)


def test_alerts_come_and_go(lab: Lab, page: Page) -> None:
    node = lab.server()
    page.goto(node.url)
    node.call("CONFIG", "SET", "maxmemory", "1")
    (node.folder / "dump.rdb").mkdir()
    node.call("BGSAVE")
    expect(page.locator(".alert strong")).to_have_text(
        ["A save failed", "Memory is over 80% of maxmemory"]
    )
    expect(page.get_by_role("status")).to_have_text("2 alerts")
    node.call("CONFIG", "SET", "maxmemory", "0")
    expect(page.locator(".alert")).to_have_count(1)


def test_it_maps_a_cluster_and_shows_a_failure(lab: Lab, page: Page) -> None:
    first, second, _, replica = lab.cluster()
    page.goto(first.url)
    expect(card(page, "Cluster")).to_contain_text("16384 of 16384 slots assigned")
    expect(page.locator(".map span")).to_have_count(3)
    expect(page.locator(".shard").first.locator("li code")).to_have_text(
        [first.address, replica.address]
    )
    expect(card(page, "Replication")).to_contain_text(f"{replica.address}replicaonline")
    expect(card(page, "Replication lag")).to_contain_text(replica.address)
    second.process.kill()
    expect(page.locator(".map .bad")).to_have_count(1)
    expect(page.locator(".alert")).to_contain_text("The cluster's state is not ok")


def test_a_sentinel_shows_its_groups(lab: Lab, page: Page) -> None:
    primary = lab.server()
    sentinel = lab.sentinel(primary, "--requirepass", "secret")
    page.goto(sentinel.url.replace("//", "//default:secret@"))
    expect(card(page, "Groups")).to_contain_text(f"shop{primary.address}up, without a replica")
    expect(card(page, "Sentinels that answer")).to_contain_text("shop")
    expect(card(page, "Hit rate")).to_have_count(0)


def test_a_proxy_shows_its_back_ends(lab: Lab, page: Page) -> None:
    kept, lost = lab.server(), lab.server()
    page.goto(lab.proxy(kept, lost).url)
    expect(card(page, "Requests to each back end")).to_contain_text("main")
    expect(card(page, "Servers").get_by_label("healthy")).to_have_count(2)
    lost.process.kill()
    row = card(page, "Servers").locator("tr", has_text=lost.address)
    expect(row.get_by_label("failing")).to_be_visible()


def test_cdc_shows_its_lag(lab: Lab, page: Page) -> None:
    page.goto(lab.cdc_without_its_database(lab.server()).url)
    expect(card(page, "Lag")).to_contain_text("cache")
    expect(page.get_by_role("status")).to_contain_text("Not ready")
    expect(card(page, "Throughput")).to_have_count(0)


def test_a_page_of_another_origin_cannot_reach_it(lab: Lab, browser: Browser) -> None:
    node, elsewhere = lab.server(), lab.server()
    statuses: list[int] = []
    # The other origin is a second server's, with its own policy set aside.
    with browser.new_context(bypass_csp=True) as context:
        page = context.new_page()
        page.goto(elsewhere.url + "healthz")
        page.on("response", lambda response: statuses.append(response.status))
        attempt = "([url, mode]) => fetch(url, {mode}).then(() => 'read', () => 'refused')"
        for mode in ["cors", "no-cors"]:
            assert page.evaluate(attempt, [node.url + "state", mode]) == "refused"
        page.set_content(f"<iframe src='{node.url}'></iframe>")
        expect(page.frame_locator("iframe").locator("#plots")).to_have_count(0)
        assert 200 not in statuses
