"""The shell of every report: one HTML file that needs no network, no script and no particular font."""

import hashlib
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from markupsafe import Markup
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogFormatterMathtext

from station_agent import __version__
from station_training.export import write_output
from station_training.listing import MISSING, number

# Okabe and Ito's colours, which stay apart under every common colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#000000", "#f0e442")
# From blue through sand to dark red: no step depends on telling red from green.
_BEST_TO_WORST = ("#2166ac", "#74b3d8", "#f2d479", "#e8843c", "#b2182b", "#4d0a1c")
_INK = "#1d2933"

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, so the browser finds a font for Chinese names
    "svg.hashsalt": "report",  # the same chart gives the same bytes
    "text.parse_math": False,  # a `$` in a site's name is a dollar sign
    "font.size": 9.5,
    "text.color": _INK,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8795a1",
    "axes.labelcolor": _INK,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,  # a level of 27.61 m must not read as 0.01 + 27.6
    "grid.color": "#e6ebef",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "date.converter": "concise",
}


def write_report(path: Path, template: str, *, title: str, **context: Any) -> None:
    write_output(path, render(template, title=title, **context).encode())


def render(template: str, *, title: str, subtitle: str = "", **context: Any) -> str:
    return _environment().get_template(template).render(title=title, subtitle=subtitle, **context)


@contextmanager
def chart(width_in: float = 7.5, height_in: float = 3.6) -> Iterator[Figure]:
    """A figure in the reports' style. Draw on it and call `svg` inside the block."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        # Matplotlib's font only measures the text; the browser draws it.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield Figure(figsize=(width_in, height_in), layout="constrained")


def svg(figure: Figure) -> Markup:
    """The figure as an element to put in a page."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            _write_powers_plainly(axis)
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    drawing = buffer.getvalue()
    drawing = drawing[drawing.index("<svg") :]
    # Matplotlib numbers the groups of every figure alike, and a page's ids must differ.
    prefix = hashlib.sha256(drawing.encode()).hexdigest()[:6]
    return Markup(re.sub(r'<g id="(\w+_\d+|matplotlib\.axis_\d+)"', rf'<g id="f{prefix}-\1"', drawing))


def axis_label(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def class_colours(count: int) -> list[str]:
    """A colour for each of `count` classes, best first."""
    if len(_BEST_TO_WORST) - 1 <= count <= len(_BEST_TO_WORST):
        return list(_BEST_TO_WORST[:count])
    stops = _BEST_TO_WORST if count > len(_BEST_TO_WORST) else _BEST_TO_WORST[:-1]
    scale = LinearSegmentedColormap.from_list("classes", stops)
    return [to_hex(scale(place / max(count - 1, 1))) for place in range(count)]


def _write_powers_plainly(axis: Any) -> None:
    """A log axis labels itself in mathtext, which is switched off and would show as source."""

    def plainly(original: Any) -> FuncFormatter:
        def label(value: float, position: int | None) -> str:
            original.set_locs()
            return f"{value:g}" if original(value, position) else ""

        return FuncFormatter(label)

    if isinstance(major := axis.get_major_formatter(), LogFormatterMathtext):
        axis.set_major_formatter(plainly(major))
    if isinstance(minor := axis.get_minor_formatter(), LogFormatterMathtext):
        axis.set_minor_formatter(plainly(minor))


def _is_numeric(cells: list[object]) -> bool:
    """Whether a column should be aligned on the right."""
    shown = [str(number(cell)) for cell in cells]
    return all(re.fullmatch(rf"[-+−<>]?[\d.,]+(e[-+]?\d+)? ?%?|{MISSING}|", text) for text in shown)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("station_training.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    environment.tests["numeric"] = _is_numeric
    parts: Any = environment.get_template("parts.html").module
    environment.globals.update(table=parts.table, figure=parts.figure, facts=parts.facts, version=__version__)
    return environment
