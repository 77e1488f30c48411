"""The reports in Chromium: on a phone, under a finger, and printed to A4."""

import re
import shutil
import subprocess
from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from station_training.cli.compare_forecast import forecast
from station_training.cli.compare_grader import grader
from station_training.cli.survey import survey
from support.graders import write_rows
from support.grading import GROUND, output_of
from support.papers import well
from support.springs import write_table

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
A4_TEXT = {"viewport": {"width": 703, "height": 1016}}  # in pixels, inside the margins
WELLS = 60
# Each word of a chart or the map that is shown: its text, its left and right edge, its height and its width.
WORDS = """() => [...document.querySelectorAll("figure text, .map span, .map .numbered")]
    .map(each => [each.textContent, each.getBoundingClientRect()])
    .filter(([, box]) => box.width)
    .map(([text, box]) => [text, box.left, box.right, box.height, box.width])"""


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM or not shutil.which("pdftotext"):
        pytest.skip("needs Chromium and pdftotext on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Well n has rank n + 1, and the worst eight are within a few metres of each other."""
    folder, rng = tmp_path_factory.mktemp("reports"), np.random.default_rng(0)
    rows = [
        (f"历下区姚家街道监测井 W{n}", *rng.normal([117, 36.6], 1e-4 if n < 8 else 0.2), 30 - n / 2, 0.02)
        for n in range(WELLS)
    ]
    wells = write_rows(folder / "wells.csv", "site,lon,lat,fe,as", rows)
    output_of(survey, wells, *GROUND, "--report", folder / "survey.html")
    output_of(grader, wells, *GROUND, "--method", "bp,fuzzy,nemerow", "--report", folder / "graders.html")
    levels = write_table(folder / "well.csv", well("year", 40))
    output_of(forecast, levels, "--target", "level", "--runs", 2, "--hidden", 3, "--report", folder / "forecasts.html")
    return folder


@pytest.fixture
def visit(browser, reports):
    pages = []

    def open_report(name, device):
        pages.append(browser.new_page(**device))
        pages[-1].goto((reports / f"{name}.html").as_uri())
        return pages[-1]

    yield open_report
    for page in pages:
        page.close()


def printed_pages(page, folder):
    page.pdf(path=folder / "report.pdf", format="A4")
    done = subprocess.run(["pdftotext", "-layout", folder / "report.pdf", "-"], capture_output=True, check=True)
    return done.stdout.decode().split("\f")[:-1]


@pytest.mark.parametrize("name", ["survey", "graders", "forecasts"])
def test_charts_are_whole_and_legible_on_a_phone_and_on_paper(visit, name):
    phone, paper = visit(name, PHONE), visit(name, A4_TEXT)
    paper.emulate_media(media="print")
    for page in (phone, paper):
        width, words = page.viewport_size["width"], page.evaluate(WORDS)
        assert len(words) > 20
        assert [text for text, left, right, *_ in words if left < -1 or right > width + 1] == []
        assert min(max(height, wide) for *_, height, wide in words) >= 10
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_tap_leads_from_a_dot_to_its_row_and_back(visit):
    page = visit("survey", PHONE)
    dots = [dot.bounding_box() for dot in page.locator(".dot.numbered").all()]
    assert len(dots) == 20
    assert min(np.hypot(a["x"] - b["x"], a["y"] - b["y"]) for a, b in combinations(dots, 2)) > 21, "none covers another"

    page.locator(".dot.numbered").filter(has_text=re.compile(r"^4(\D|$)")).tap()
    row = page.locator("tr:target")
    expect(row).to_contain_text("W3")
    expect(row.locator(".excess", has_text="as 0.02 mg/L (limit 0.01)")).to_be_in_viewport(ratio=1)

    page.locator("tr").get_by_role("link", name="W44").tap()
    expect(page.locator(".dot:target")).to_have_attribute("aria-label", re.compile(r"^45\. .*W44$"))
    expect(page.locator(".dot:target")).to_be_in_viewport()
    page.locator(".dot:target").tap()
    expect(row).to_contain_text("W44")


@pytest.mark.parametrize(("name", "title"), [("survey", "All sites, worst first"), ("graders", "Class and score of")])
def test_in_print_every_row_is_there_under_its_own_title(visit, tmp_path, name, title):
    row = re.compile(r"\b\d\.\d{3}\b.*\b(?:limit|poor)\b")
    pages = [text for text in printed_pages(visit(name, A4_TEXT), tmp_path) if row.search(text)]
    assert len(pages) > 1
    assert all(title in text[: row.search(text).start()] for text in pages)
    assert set(re.findall(r"W(\d+)", "".join(pages))) == set(map(str, range(WELLS)))


def test_in_print_nothing_is_folded_away(visit, tmp_path):
    text = "".join(printed_pages(visit("forecasts", A4_TEXT), tmp_path))
    assert "Relative error, RE %" in text
    assert "Markov-GM: Transition probabilities" in text
