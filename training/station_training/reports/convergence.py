"""How the error fell during training, for the pages of graders and forecasters alike."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from station_training.reports.page import PALETTE, chart, svg

Curves = Mapping[str, Sequence[float]]

_LOG_PAST_RATIO = 10  # of the largest to the smallest, on either axis
_MOST_MARKED = 15


def convergence_chart(models: Mapping[str, Curves], colours: Mapping[str, str] | None = None) -> Markup | None:
    """A panel for each title of a curve, with a line for each model that has one. None if no model has any."""
    panels: dict[str, dict[str, Sequence[float]]] = {}
    for name, curves in models.items():
        for title, curve in curves.items():
            if len(curve):
                panels.setdefault(title, {})[name] = curve
    if not panels:
        return None
    colours = colours or dict(zip(models, cycle(PALETTE)))
    columns = len(panels) if len(panels) <= 3 else 2
    rows = -(-len(panels) // columns)
    with chart(height_in=0.6 + 2.3 * rows) as figure:
        for place, (title, curves) in enumerate(panels.items(), 1):
            _draw(figure.add_subplot(rows, columns, place, title=title, xlabel="Iteration"), curves, colours)
        figure.supylabel("Error", fontsize="medium")
        if len(models) > 1:
            lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
            figure.legend(
                handles=[lines[name] for name in models if name in lines], loc="outside lower center", ncols=6
            )
        return svg(figure)


def _draw(axes: Axes, curves: Curves, colours: Mapping[str, str]) -> None:
    for name, curve in curves.items():
        marker = "." if len(curve) < _MOST_MARKED else ""
        axes.plot(np.arange(len(curve)) + 1, curve, color=colours[name], label=name, marker=marker)
    errors, lengths = np.concatenate(list(curves.values())), [len(curve) for curve in curves.values()]
    if 0 < _LOG_PAST_RATIO * errors.min() < errors.max():
        axes.set_yscale("log")
    elif not errors.any():
        axes.set_ylim(-0.03, 1)
    if _LOG_PAST_RATIO * min(lengths) < max(lengths):
        axes.set_xscale("log")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
