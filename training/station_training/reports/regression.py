"""The report of `station-train regress`."""

from pathlib import Path

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from station_agent.models.manifest import Input
from station_agent.models.program import Floats
from station_training.grading import regression_summary as summary
from station_training.grading.regression import CONFIDENCE, FittedSensor, estimates, intervals
from station_training.reports.page import PALETTE, axis_label, chart, svg, write_report

_MOST_MARKERS = 500  # more are drawn as one picture, which keeps the page small


def write_regression_report(path: Path, fitted: FittedSensor) -> None:
    estimated = estimates(fitted.sensor, fitted.pairs.x)
    write_report(
        path,
        "regression.html",
        title=f"Soft sensor: {fitted.bundle.manifest.name}",
        subtitle=summary.equation(fitted),
        headline_facts=summary.facts(fitted),
        warnings=summary.warnings(fitted),
        findings=summary.findings(fitted),
        terms=summary.terms(fitted),
        notes=fitted.pairs.notes,
        fit=_fit(fitted, estimated),
        residuals=_residuals(fitted, estimated),
    )


def _fit(fitted: FittedSensor, estimated: Floats) -> Markup:
    """Against the input if there is one, else against the estimate."""
    pairs, sensor = fitted.pairs, fitted.sensor
    if len(pairs.inputs) == 1:
        across, label = pairs.x[:, 0], _label(pairs.inputs[0])
        along = np.linspace(across.min(), across.max(), 50)
        line, (lower, upper) = estimates(sensor, along[:, None]), intervals(sensor, along[:, None])
    else:
        across, label = estimated, f"Estimated {_label(pairs.target)}"
        along = line = np.array([across.min(), across.max()])
        lower, upper = line - sensor.margin, line + sensor.margin
    with chart(height_in=4.2) as figure:
        axes = figure.subplots()
        axes.fill_between(
            along, lower, upper, color=PALETTE[1], alpha=0.14, lw=0, label=f"{CONFIDENCE:.0%} prediction interval"
        )
        _scatter(axes, across, pairs.y)
        axes.plot(along, line, color=PALETTE[1], label="Least squares")
        axes.set(xlabel=label, ylabel=f"Measured {_label(pairs.target)}")
        figure.legend(loc="outside upper right", ncols=2)
        return svg(figure)


def _residuals(fitted: FittedSensor, estimated: Floats) -> Markup:
    with chart(height_in=2.8) as figure:
        axes = figure.subplots()
        _scatter(axes, estimated, fitted.pairs.y - estimated)
        axes.axhline(0, color=PALETTE[1])
        axes.set(xlabel=f"Estimated {_label(fitted.pairs.target)}", ylabel="Measured minus estimated")
        return svg(figure)


def _scatter(axes: Axes, x: Floats, y: Floats) -> None:
    many = len(x) > _MOST_MARKERS
    axes.figure.set_dpi(200)
    axes.plot(x, y, "o", ms=3 if many else 5, mew=0, alpha=0.35 if many else 0.8, color=PALETTE[0], rasterized=many)


def _label(quantity: Input) -> str:
    return axis_label(quantity.name, quantity.unit)
