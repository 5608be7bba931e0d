"""`report.html` in real Chromium."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from report_runs import HOSTILE, SHOWN, TARGET, TRACKER, crowded, hostile, trusted, with_nan

from nnconform.graph.prose import printable
from nnconform.reports.directory import RunDirectory
from nnconform.reports.files import run_files
from nnconform.reports.html.page import page_files
from nnconform.reports.wording import web_address

OPEN_ALL = "document.querySelectorAll('details').forEach(details => details.open = true)"
COLOURS = """[...document.querySelectorAll('body *:not(svg *)')]
    .filter(element => [...element.childNodes].some(child => child.data?.trim()))
    .map(element => {
        let behind = element;
        while (getComputedStyle(behind).backgroundColor == 'rgba(0, 0, 0, 0)') behind = behind.parentElement;
        return getComputedStyle(element).color + getComputedStyle(behind).backgroundColor;
    })"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    expect.set_options(timeout=60_000)  # The machine may be busy.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. It must ask for no other file, and give rise to no complaint."""
    page, events, path = browser.new_page(), [], tmp_path / "report.html"
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))

    def open_report(run):
        path.write_bytes(page_files(run)["report.html"])
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert set(events) == {path.as_uri()}


def test_a_finding_is_told_in_full_and_its_links_lead_somewhere(show, run_on, tmp_path):
    run = run_on([with_nan((2, 3), (1, 2))], TARGET, "ort")
    with RunDirectory(tmp_path) as directory:
        directory.sync(run_files(run))
    page = show(run)
    assert page.inner_text("body").split()[:4] == ["Failed", "nnconform", "1", "finding"]
    finding = page.locator(".finding")
    assert finding.locator("svg text:first-of-type").all_text_contents() == [
        "input x0",
        "input x1",
        "Max",
        "wrong output",
    ]
    expect(finding.locator(".heat td")).to_have_text("1 not nan")
    expect(finding.locator(".facts")).to_contain_text(
        re.compile(r"Needs\s*NaN, floats.*Passes on\s*ort.*Culprit", re.S)
    )
    for link in map(urlsplit, page.eval_on_selector_all("a", "links => links.map(link => link.href)")):
        assert Path(unquote(link.path)).is_file()
        assert not link.fragment or page.locator(f"#{link.fragment}").count() == 1


def test_it_works_by_keyboard(show):
    page = show(trusted(hostile("tame")))
    known, keys = page.locator("#known .finding").first, page.keyboard
    for _ in range(3):
        keys.press("Tab")
    expect(page.locator(":focus")).to_have_text("Known 2")
    keys.press("Enter")
    keys.press("Tab")
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    expect(known.locator(".picture")).to_be_hidden()
    keys.press("Enter")
    keys.press("Tab")
    expect(known.locator(".picture")).to_be_focused()

    page.click("#new summary")
    expect(page.locator("#new .picture")).to_be_hidden()
    page.locator(".matrix a").first.press("Enter")
    expect(page.locator("#new .picture")).to_be_in_viewport()


def test_hostile_text_stays_text_and_fits_a_phone(show):
    elements = "[...document.querySelectorAll('*')].map(element => element.tagName)"
    tame = show(hostile("two words")).evaluate(elements)
    page = show(hostile())
    assert page.evaluate(elements) == tame
    assert page.text_content("#new .outcome .found dd") == page.text_content("#known .title") == SHOWN
    assert page.locator("#new .rewrite code").all_text_contents() == [printable(HOSTILE)] * 3
    links = page.eval_on_selector_all("a", "links => links.map(link => link.href)")
    assert [link for link in links if not link.startswith("file:")] == [web_address(TRACKER)]
    assert_fits_a_phone(page)


def test_many_findings_and_a_large_graph_stay_usable(show):
    page = show(crowded())
    assert page.locator(".finding").count() == 150
    assert page.locator(".finding[open]").count() == 2
    picture = page.locator(".picture").nth(1)
    assert picture.locator(".node").count() == 64
    assert picture.bounding_box()["height"] < 600
    picture.press("End")
    expect(picture.locator(".at-fault")).to_be_in_viewport()
    assert page.locator(".heat").first.locator("td").count() == 512
    spilling = "text => text.getBBox().width > text.parentNode.querySelector('rect').width.baseVal.value"
    assert picture.locator("text").evaluate_all(f"texts => texts.filter({spilling}).length") == 0
    assert_fits_a_phone(page)
    assert picture.locator(".node").first.bounding_box()["height"] >= 32


def assert_fits_a_phone(page):
    """A list clips what is too wide for it, so the page alone would not tell."""
    page.set_viewport_size({"width": 360, "height": 740})
    page.evaluate(OPEN_ALL)
    too_wide = "all => all.filter(element => element.scrollWidth > element.clientWidth).length"
    assert page.eval_on_selector_all("html, .list", too_wide) == 0


def luminance(channels):
    linear = [c / 255 / 12.92 if c <= 10 else ((c / 255 + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_all_text_has_contrast_in_light_and_dark(show):
    page = show(hostile("tame"))
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        ground = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (luminance(map(int, re.findall(r"\d+", ground))) < 0.1) == (scheme == "dark")
        for colours in set(page.evaluate(COLOURS)):
            channels = list(map(int, re.findall(r"\d+", colours)))
            darker, lighter = sorted([luminance(channels[:3]), luminance(channels[3:])])
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, colours
