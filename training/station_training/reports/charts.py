"""Charts for the reports, as SVG inside the page. Each is drawn twice: for a desk or paper, and for a phone."""

import functools
import hashlib
import io
import re
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec
from unicodedata import east_asian_width

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogFormatterMathtext, ScalarFormatter

_Arguments = ParamSpec("_Arguments")

_DESK_IN, _PHONE_IN = 7.5, 4.0  # a chart's width; at these its words come out at a readable size
_LETTERS_AN_INCH = 12
_LONGEST_LABEL = 26  # letters on one line of a label

# Okabe and Ito's colours, which stay apart under every common colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#000000", "#f0e442")
# From blue through sand to dark red: no step depends on telling red from green.
_BEST_TO_WORST = ("#2166ac", "#74b3d8", "#f2d479", "#e8843c", "#b2182b", "#4d0a1c")
_INK = "#1d2933"

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, so the browser finds a font for Chinese names
    "text.parse_math": False,  # a `$` in a site's name is a dollar sign
    "font.size": 9.5,
    "text.color": _INK,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8795a1",
    "axes.labelcolor": _INK,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # finding its height takes a sixth of a chart's time
    "axes.titlesize": 10.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,  # a level of 27.61 m must not read as 0.01 + 27.6
    "grid.color": "#e6ebef",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "date.converter": "concise",
}


class Canvas:
    """A figure of the desk's or the phone's width, which arranges its panels to suit."""

    def __init__(self, *, phone: bool) -> None:
        self.phone = phone
        self.figure = Figure(figsize=(_PHONE_IN if phone else _DESK_IN, 1), layout="constrained")

    def axes(self, height_in: float) -> Axes:
        self.figure.set_figheight(height_in)
        return self.figure.subplots()

    def panels(
        self, count: int, *, row_in: float, columns: int = 1, phone_columns: int = 1, **sharing: Any
    ) -> list[Axes]:
        """`count` panels in rows `row_in` high. `sharing` is Matplotlib's sharex and sharey."""
        columns = min(count, phone_columns if self.phone else columns)
        rows = -(-count // columns)
        self.figure.set_figheight(0.5 + row_in * rows)
        panels: list[Axes] = self.figure.subplots(rows, columns, squeeze=False, **sharing).ravel().tolist()
        for place in range(count, len(panels)):
            panels[place].remove()
            panels[place - columns].tick_params(labelbottom=True)
        if self.phone:  # the last panel's axis may be a screen away
            for axes in panels:
                axes.tick_params(labelbottom=True)
        return panels[:count]

    def legend(self, handles: Sequence[Artist]) -> None:
        """A legend above the panels."""
        widest = max(text_width(str(handle.get_label())) for handle in handles)
        columns = int(self.figure.get_figwidth() * _LETTERS_AN_INCH / (widest + 6))  # 6 for the key and the gap
        self.figure.legend(handles=handles, loc="outside upper right", ncols=max(columns, 1))


def chart(draw: Callable[Concatenate[Canvas, _Arguments], None]) -> Callable[_Arguments, Markup]:
    """Turn a function that draws on a canvas into one that returns both drawings, ready for a page."""

    @functools.wraps(draw)
    def both(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Markup:
        drawings = []
        for medium in ("desk", "phone"):
            # A fixed salt makes a chart's bytes repeat. Each medium has its own, because the ids of a hidden drawing
            # must not be shared with the one that is shown.
            style: dict[Any, Any] = {**_STYLE, "svg.hashsalt": medium}
            with mpl.rc_context(style), warnings.catch_warnings():
                # Matplotlib's font only measures the text; the browser draws it.
                warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
                canvas = Canvas(phone=medium == "phone")
                draw(canvas, *arguments, **options)
                drawings.append(_svg(canvas).replace("<svg", f'<svg class="{medium}"', 1))
        return Markup("".join(drawings))

    return both


def text_width(text: str) -> float:
    """In Latin letters. A Chinese character takes the room of nearly two."""
    return sum(1.7 if east_asian_width(letter) in "WF" else 1.0 for letter in text)


def wrapped(text: str, letters: int = _LONGEST_LABEL) -> str:
    """`text` on lines no wider than so many Latin letters."""
    return textwrap.fill(text, int(letters * len(text) / text_width(text))) if text else text


def few_dates(axes: Axes) -> None:
    """Label fewer dates, for a narrow panel."""
    ticks = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=ticks, major_formatter=ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]


def axis_label(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def class_colours(count: int) -> list[str]:
    """A colour for each of `count` classes, best first."""
    if len(_BEST_TO_WORST) - 1 <= count <= len(_BEST_TO_WORST):
        return list(_BEST_TO_WORST[:count])
    stops = _BEST_TO_WORST if count > len(_BEST_TO_WORST) else _BEST_TO_WORST[:-1]
    scale = LinearSegmentedColormap.from_list("classes", stops)
    return [to_hex(scale(place / max(count - 1, 1))) for place in range(count)]


def _svg(canvas: Canvas) -> str:
    for axes in canvas.figure.axes:
        if canvas.phone and isinstance(axes.xaxis.get_major_locator(), AutoDateLocator):
            few_dates(axes)
        if axes.get_title("left") and isinstance(axes.yaxis.get_major_formatter(), ScalarFormatter):
            axes.ticklabel_format(axis="y", style="plain")  # a factor such as 1e6 would stand where the title does
        axes.set_ylabel(wrapped(axes.get_ylabel()))
        axes.set_xlabel(wrapped(axes.get_xlabel(), 36 if canvas.phone else 70))
        for axis in (axes.xaxis, axes.yaxis):
            _write_powers_plainly(axis)
    buffer = io.StringIO()
    # Not `savefig`, which draws a figure with a layout engine twice.
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    FigureCanvasSVG(canvas.figure).print_svg(buffer, metadata=metadata)  # type: ignore[no-untyped-call]
    drawing = buffer.getvalue()
    drawing = drawing[drawing.index("<svg") :]
    # Matplotlib numbers the groups of every figure alike, and a page's ids must differ.
    prefix = hashlib.sha256(drawing.encode()).hexdigest()[:6]
    return re.sub(r'<g id="(\w+_\d+|matplotlib\.axis_\d+)"', rf'<g id="f{prefix}-\1"', drawing)


def _write_powers_plainly(axis: Any) -> None:
    """Label a log axis as 0.01. Its own labels are mathtext, which is switched off and would show as source."""

    def plainly(original: Any) -> FuncFormatter:
        def label(value: float, position: int | None) -> str:
            original.set_locs()
            return f"{value:g}" if original(value, position) else ""

        return FuncFormatter(label)

    if isinstance(major := axis.get_major_formatter(), LogFormatterMathtext):
        axis.set_major_formatter(plainly(major))
    if isinstance(minor := axis.get_minor_formatter(), LogFormatterMathtext):
        axis.set_minor_formatter(plainly(minor))
