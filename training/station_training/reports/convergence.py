"""How the error fell during training, for the pages of graders and forecasters alike."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from station_training.reports.charts import PALETTE, Canvas, chart

Curves = Mapping[str, Sequence[float]]

_LOG_PAST_RATIO = 10  # an axis is logarithmic when its largest value is more than this times its smallest
_MOST_MARKED = 15  # a shorter curve has its points marked


def convergence_chart(models: Mapping[str, Curves], colours: Mapping[str, str] | None = None) -> Markup | None:
    """A panel for each title of a curve, with a line for each model that has one. None if no model has any."""
    panels: dict[str, dict[str, Sequence[float]]] = {}
    for name, curves in models.items():
        for title, curve in curves.items():
            if len(curve):
                panels.setdefault(title, {})[name] = curve
    if not panels:
        return None
    return _panels(panels, list(models), colours or dict(zip(models, cycle(PALETTE))))


@chart
def _panels(canvas: Canvas, curves: Mapping[str, Curves], models: list[str], colours: Mapping[str, str]) -> None:
    panels = canvas.panels(len(curves), row_in=2.2, columns=len(curves) if len(curves) <= 3 else 2)
    for axes, (title, own) in zip(panels, curves.items(), strict=True):
        axes.set(title=title, xlabel="Iteration")
        _draw(axes, own, colours)
    canvas.figure.supylabel("Error", fontsize="medium")
    if len(models) > 1:
        lines = {line.get_label(): line for axes in panels for line in axes.lines}
        canvas.legend([lines[name] for name in models if name in lines])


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
