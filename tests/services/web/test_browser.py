"""The dashboard in Chromium, on a busy pool. ROOST_SCREENSHOTS names a folder for pictures of each page."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.pools import RealPool, until
from tests.services.web.dashboard import Dashboard, launch_browser, make_busy

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]
expect.set_options(timeout=20_000)

PAGES = {
    "/": "870 succeeded",
    "/batch/{monte-carlo}": "900 of 2,000 jobs finished",
    "/batch/{fit-huge-model}": "Memory",
    "/batch/{dag}": "40 of 40 finished",
    "/job/{train-resnet}.0": "epoch 8",
    "/job/{unit-tests}.7": "exited with code 1",
    "/machines": "24 of 24",
    "/machines/node1": "slot1_1",
    "/users?period=10m": "vision.",
    "/history?state=failed": "exit code 1",
}


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    pool = RealPool(tmp_path_factory.mktemp("busy")).up(workers=3, cpus=8, memory=32768)
    try:
        pool.made = make_busy(pool)
        with Dashboard(pool) as pool.web, sync_playwright() as playwright:
            pool.browser = launch_browser(playwright)
            yield pool
    finally:
        pool.close()


@pytest.fixture
def page(busy):
    """Logged in. No script may fail, no policy be broken, and nothing be asked of another host."""
    page, faults = busy.browser.new_page(viewport={"width": 1280, "height": 600}, base_url=busy.web.url), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda line: "status of 401" in line.text or faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(busy.web.url) or faults.append(request.url))
    page.goto(busy.web.link)
    expect(page.locator("#pulse")).to_have_text("Live")
    yield page
    page.close()
    assert not faults


@pytest.mark.parametrize(("path", "words"), PAGES.items())
def test_each_page_shows_the_pool_in_light_dark_and_on_a_phone(page, busy, path, words):
    page.goto(path.format_map(busy.made))
    expect(page.locator("main")).to_contain_text(words)
    backgrounds = set()
    for look, scheme, width in (("light", "light", 1280), ("dark", "dark", 1280), ("phone", "light", 400)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 600})
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("ROOST_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{list(PAGES).index(path)}-{look}.png", full_page=True)
    assert len(backgrounds) == 2


def test_the_link_logs_in_once_and_leaves_no_token_about(page, busy):
    assert busy.web.token not in page.url and not page.context.cookies()
    stranger = busy.browser.new_page()
    stranger.goto(f"{busy.web.url}/machines")
    expect(stranger.locator("main")).to_contain_text("Log in with your link")
    stranger.goto(f"{busy.web.url}/machines#login={busy.web.token}")
    expect(stranger.locator("main")).to_contain_text("node2")
    stranger.close()


def test_a_new_batch_appears_by_itself_as_text_and_its_buttons_work(page, busy):
    markup = "<img src=x onerror=alert(1)>"
    page.get_by_placeholder("Owner").fill("half-typed")
    cluster = busy.waiters(3, batch_name=markup)
    row, toast = page.locator(f"#batch-{cluster}"), page.locator("#toast")
    expect(row).to_contain_text(markup)
    expect(page.get_by_placeholder("Owner")).to_have_value("half-typed")
    expect(page.get_by_placeholder("Owner")).to_be_focused()

    row.get_by_role("button", name="Hold").click()
    page.get_by_label("Reason").fill(markup)
    page.keyboard.press("Enter")
    expect(toast).to_have_text("Held 3 jobs.")
    assert markup in busy.ad(f"{cluster}.0")["HoldReason"]
    row.get_by_role("button", name="Release").click()
    expect(row).to_contain_text("3 idle")

    for leave in (page.locator("#cancel").click, lambda: page.keyboard.press("Escape")):
        row.get_by_role("button", name="Remove").click()
        leave()
    row.get_by_role("button", name="Remove").click()
    assert busy.sdk.progress(cluster).idle == 3
    page.locator("#confirm").click()
    expect(row).to_have_count(0)
    assert busy.sdk.progress(cluster).removed == 3


def test_a_machine_is_drained_and_undrained(page, busy):
    page.get_by_role("link", name="Machines").click()
    page.get_by_role("button", name="Drain node2").click()
    page.get_by_label("Reason").fill("new disk")
    page.locator("#confirm").click()
    expect(page.locator("#machine-node2")).to_contain_text("draining new disk")
    assert [machine.state for machine in busy.sdk.machines()] == ["busy", "draining", "busy"]
    page.get_by_role("button", name="Undrain node2").click()
    until(lambda: busy.sdk.machines(["node2"])[0].state == "busy")


def test_the_graph_leads_to_nodes_and_their_jobs(page, busy):
    page.get_by_role("link", name="variants.dag").click()
    expect(page.locator(".node")).to_have_count(9)
    expect(page.locator(".edges path")).to_have_count(10)
    page.locator(".node", has_text="align_*").click()
    expect(page.locator("#nodes tbody tr")).to_have_count(40)
    page.get_by_label("Node name").fill("ALIGN_3")
    page.keyboard.press("Enter")
    expect(page.locator("#nodes tbody tr")).to_have_count(11)
    page.locator(".node.failed").click()
    expect(page.locator("#why")).to_contain_text("exited with code 1")
    page.go_back()
    expect(page.locator("#nodes tbody tr")).to_have_count(11)


def test_jumping_paging_and_the_theme(page, busy):
    sweep = busy.made["monte-carlo"]
    page.get_by_placeholder("Go to job").fill(str(sweep))
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Idle").click()
    page.get_by_role("link", name="Next").click()
    page.get_by_role("link", name=f"{sweep}.999").click()
    expect(page.locator("#why")).to_contain_text("has been idle")
    page.locator("summary").click()
    before = page.locator("#why").inner_text()
    expect(page.locator("#why")).not_to_have_text(before, use_inner_text=True)
    expect(page.locator("#ad pre")).to_be_visible()
    page.locator("#theme").click()
    page.reload()
    assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"
