import re
from xml.etree import ElementTree

import numpy as np
import pytest

from station_training.listing import number
from station_training.reports.page import _environment, chart, class_colours, render, svg

AWKWARD = "趵突泉 $1 <script>$2"


def table(*arguments):
    return str(_environment().globals["table"](*arguments))


def draw():
    with chart() as figure:
        axes = figure.subplots()
        axes.semilogy([1, 1e-3], label=AWKWARD)
        axes.legend()
        return svg(figure)


@pytest.mark.filterwarnings("error")
def test_a_charts_words_stay_text_and_its_bytes_repeat():
    picture = draw()
    words = [element.text for element in ElementTree.fromstring(picture).findall(".//{*}text")]
    assert {AWKWARD, "0.01"} <= set(words)
    assert picture == draw()


def test_the_page_escapes_text_and_fetches_nothing():
    page = render("base.html", title=AWKWARD, subtitle=AWKWARD) + table([AWKWARD], [[AWKWARD]], AWKWARD)
    assert page.count("趵突泉 $1 &lt;script&gt;$2") == 6
    assert not re.search("<script|https?:", page)


def test_only_columns_of_numbers_are_aligned_right():
    cells = re.findall("<td(.*?)>(.*?)<", table(["site", "score"], [("a", 0.123456), ("7", None)]))
    assert cells == [("", "a"), (' class="number"', "0.1235"), ("", "7"), (' class="number"', "–")]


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
