import re
from xml.etree import ElementTree

import numpy as np
import pytest

from station_training.listing import Listing, number
from station_training.reports.charts import chart, class_colours
from station_training.reports.page import write_report
from station_training.run_record import RunRecord

AWKWARD = "趵突泉 $1 <script>$2"


@chart
def draw(canvas):
    axes = canvas.axes(3)
    axes.semilogy([1, 1e-3], label=AWKWARD)
    axes.legend()


@pytest.mark.filterwarnings("error")
def test_a_charts_words_stay_text_and_its_bytes_repeat():
    desk, phone = ElementTree.fromstring(f"<both>{draw()}</both>")
    for picture in (desk, phone):
        assert {AWKWARD, "0.01"} <= {element.text for element in picture.findall(".//{*}text")}
    assert draw() == draw()


def test_the_page_escapes_text_fetches_nothing_and_aligns_only_numbers_right(tmp_path):
    record = RunRecord(command=AWKWARD, data=AWKWARD, site=AWKWARD, remarks=[AWKWARD], warnings=[AWKWARD])
    terms = Listing(AWKWARD, [AWKWARD, "score"], [(AWKWARD, 0.123456), ("7", None)])
    parts = dict.fromkeys(("headline_facts", "fit", "reach", "findings", "residuals"), "")
    bands = Listing("", [], [])
    write_report(
        tmp_path / "p", "regression.html", record, title=AWKWARD, subtitle="", terms=terms, bands=bands, **parts
    )
    page = re.sub("</?span>", "", (tmp_path / "p").read_text(encoding="utf-8"))
    assert page.count("趵突泉 $1 &lt;script&gt;$2") == 13
    assert not re.search("<script|https?:", page)
    assert re.findall('<td class="number">(.*?)<', page) == ["0.1235", "–"]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (27.6149, "27.61"),
        (1234.561, "1234.56"),
        (123456.7, "123457"),
        (-0.0, "0"),
        (np.float32(0.5), "0.5"),
        (np.nan, "–"),
        (2024, 2024),
    ],
)
def test_numbers_are_shown_as_people_write_them(value, shown):
    assert number(value) == shown


@pytest.mark.parametrize("count", range(1, 10))
def test_each_class_has_its_own_colour(count):
    assert len(set(class_colours(count))) == count
