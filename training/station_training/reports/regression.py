"""The report of `station-train regress`."""

from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from station_agent.models.manifest import Input
from station_agent.models.program import Floats
from station_training.grading import regression_summary as summary
from station_training.grading.regression import CONFIDENCE, FittedSensor, estimates, intervals
from station_training.reports.charts import PALETTE, Canvas, axis_label, chart
from station_training.reports.page import write_report
from station_training.run_record import RunRecord

_MOST_MARKERS = 500  # more are drawn as one picture, which keeps the page small


def write_regression_report(path: Path, fitted: FittedSensor, record: RunRecord) -> None:
    estimated = estimates(fitted.sensor, fitted.pairs.x)
    write_report(
        path,
        "regression.html",
        record,
        title=f"Soft sensor: {fitted.bundle.manifest.name}",
        subtitle=summary.equation(fitted),
        headline_facts=summary.facts(fitted),
        reach=summary.reach(fitted),
        bands=summary.bands(fitted),
        weak_rows=[at for at, band in enumerate(fitted.bands) if not band.holds],
        findings=summary.findings(fitted),
        terms=summary.terms(fitted),
        fit=_fit(fitted, estimated),
        residuals=_residuals(fitted, estimated),
    )


@chart
def _fit(canvas: Canvas, fitted: FittedSensor, estimated: Floats) -> None:
    """Draw the samples and the line against the input if there is only one, else against the estimate."""
    pairs, sensor = fitted.pairs, fitted.sensor
    if len(pairs.inputs) == 1:
        across, label = pairs.x[:, 0], _label(pairs.inputs[0])
        along = np.linspace(across.min(), across.max(), 50)
        line, (lower, upper) = estimates(sensor, along[:, None]), intervals(sensor, along[:, None])
    else:
        across, label = estimated, f"Estimated {_label(pairs.target)}"
        along = line = np.array([across.min(), across.max()])
        lower, upper = line - sensor.margin, line + sensor.margin
    axes = canvas.axes(4.2)
    axes.fill_between(along, lower, upper, color=PALETTE[1], alpha=0.14, lw=0, label=f"{CONFIDENCE:.0%} interval")
    _scatter(axes, across, pairs.y)
    axes.plot(along, line, color=PALETTE[1], label="Least squares")
    axes.set(xlabel=label, ylabel=f"Measured {_label(pairs.target)}")
    _shade_where_it_fails(axes, fitted, estimated, across)
    # Each shaded stretch has the same label, and the legend needs it once.
    canvas.legend(list({each.get_label(): each for each in axes.get_legend_handles_labels()[0]}.values()))


@chart
def _residuals(canvas: Canvas, fitted: FittedSensor, estimated: Floats) -> None:
    axes = canvas.axes(2.8)
    _scatter(axes, estimated, fitted.pairs.y - estimated)
    axes.axhline(0, color=PALETTE[1])
    axes.axhspan(-fitted.sensor.margin, fitted.sensor.margin, color=PALETTE[1], alpha=0.14, lw=0)
    _shade_where_it_fails(axes, fitted, estimated, estimated)
    axes.set(xlabel=f"Estimated {_label(fitted.pairs.target)}", ylabel="Measured minus estimated")


def _shade_where_it_fails(axes: Axes, fitted: FittedSensor, estimated: Floats, across: Floats) -> None:
    """`across` is each sample's place on the horizontal axis."""
    for holds, run in groupby(fitted.bands, lambda band: band.holds):
        if not holds:
            weak = list(run)
            places = across[(weak[0].low <= estimated) & (estimated <= weak[-1].high)]
            axes.axvspan(places.min(), places.max(), color="#566573", alpha=0.12, lw=0, zorder=0, label="Does not hold")


def _scatter(axes: Axes, x: Floats, y: Floats) -> None:
    many = len(x) > _MOST_MARKERS
    axes.figure.set_dpi(200)
    axes.plot(x, y, "o", ms=3 if many else 5, mew=0, alpha=0.35 if many else 0.8, color=PALETTE[0], rasterized=many)


def _label(quantity: Input) -> str:
    return axis_label(quantity.name, quantity.unit)
