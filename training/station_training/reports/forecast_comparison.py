"""The page of `station-train compare forecast --report`."""

from pathlib import Path
from typing import Any

import numpy as np

from station_agent.forecasting.periods import ordinal
from station_agent.forecasting.series import Floats
from station_training.forecasting.papers.comparison import Comparison, Entry
from station_training.forecasting.papers.comparison_text import BEST, conclusions, groups, setting, summary, winners
from station_training.listing import Listing
from station_training.reports.charts import PALETTE, Canvas, axis_label, chart, few_dates
from station_training.reports.convergence import convergence_chart
from station_training.reports.forecast_charts import broken_at_gaps, period_label
from station_training.reports.page import write_report
from station_training.run_record import RunRecord

_MOST_LISTED = 40  # test values; no more than this are also given one by one
_MOST_DRAWN = 365  # more periods than this cannot be told apart on a page
_SPREADS = {"rmse": "RMSE", "mae": "MAE", "nse": "NSE", "iterations": "Iterations"}


def write_comparison(path: Path, comparison: Comparison, record: RunRecord) -> None:
    write_report(
        path,
        "forecast_comparison.html",
        record,
        title=f"Forecasting methods compared: {comparison.target}",
        subtitle=setting(comparison),
        conclusions=conclusions(comparison),
        tested=len(comparison.dates),
        drawn=min(len(comparison.dates), _MOST_DRAWN),
        period=comparison.period,
        sections=[_section(comparison, title, models) for title, models in groups(comparison).items()],
    )


def _section(comparison: Comparison, title: str, models: list[Entry]) -> dict[str, Any]:
    repeated = [model for model in models if len(model.runs) > 1]
    curves = {model.name: model.convergence for model in models if model.convergence}
    return {
        "summary": summary(comparison, title, models),
        "winning_rows": [at for at, model in enumerate(models) if model in winners(comparison)],
        "series": _series_chart(comparison, models[1:]),
        "errors": _error_chart(comparison, models),
        "error_statistics": _error_statistics(comparison, models),
        "spread": _spread_chart(repeated) if repeated else None,
        "convergence": convergence_chart(curves),
        "listings": _listings(comparison, models) if len(comparison.dates) <= _MOST_LISTED else [],
        "models": [model for model in models if model.notes or model.tables],
    }


def _errors(comparison: Comparison, model: Entry) -> Floats:
    return np.asarray(np.subtract(model.forecast, comparison.observed))


def _label(model: Entry) -> str:
    return f"{model.name}, scenario" if model.scenario else model.name


@chart
def _series_chart(canvas: Canvas, comparison: Comparison, models: list[Entry]) -> None:
    """Draw each model's forecasts in a panel of its own, because in one they would hide each other."""
    periods = np.array([ordinal(day, comparison.period) for day in comparison.dates])[-_MOST_DRAWN:]
    values = np.column_stack([comparison.observed, *(model.forecast for model in models)])[-_MOST_DRAWN:]
    dates, values = broken_at_gaps(periods, values, comparison.period)
    marker = "." if len(periods) <= _MOST_LISTED or len(dates) > 1.5 * len(periods) else ""
    panels = canvas.panels(len(models), row_in=1.5, columns=2, sharex=True, sharey=True)
    for column, (axes, model) in enumerate(zip(panels, models, strict=False), 1):
        axes.plot(dates, values[:, 0], color="black", linewidth=1, marker=marker, label="observed")
        axes.plot(dates, values[:, column], color=PALETTE[1], linewidth=1, marker=marker, label="model")
        axes.set_title(f"{_label(model)}{BEST if model in winners(comparison) else ''}")
    few_dates(panels[0])
    canvas.figure.supylabel(axis_label(comparison.target, comparison.unit), fontsize="medium")
    canvas.legend(panels[0].lines)


@chart
def _error_chart(canvas: Canvas, comparison: Comparison, models: list[Entry]) -> None:
    axes = canvas.axes(0.8 + 0.32 * len(models))
    places = range(len(models))
    for place, model in zip(places, models, strict=True):
        low, lower, middle, upper, high = np.percentile(_errors(comparison, model), [5, 25, 50, 75, 95])
        axes.hlines(place, low, high, color=PALETTE[0], linewidth=1.2)
        axes.hlines(place, lower, upper, color=PALETTE[0], linewidth=7)
        axes.plot(middle, place, "|", color="black", markersize=12)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(places, map(_label, models))
    axes.invert_yaxis()
    axes.set_xlabel(axis_label("Forecast less observed", comparison.unit))


@chart
def _spread_chart(canvas: Canvas, models: list[Entry]) -> None:
    panels = canvas.panels(len(_SPREADS), row_in=0.5 + 0.27 * len(models), columns=2, sharey=True)
    for axes, (name, title) in zip(panels, _SPREADS.items(), strict=True):
        for place, model in enumerate(models):
            values = np.array([getattr(run, name) for run in model.runs], dtype=float)
            axes.plot(values, np.full(len(values), place), "o", color=PALETTE[0], alpha=0.35, markersize=5)
            axes.plot(np.array(getattr(model.measures, name), dtype=float), place, "|", color="black", markersize=13)
        axes.set_title(title)
        axes.locator_params(axis="x", nbins=4)
    panels[0].set_yticks(range(len(models)), [model.name for model in models])
    panels[0].set_ylim(len(models) - 0.5, -0.5)


def _error_statistics(comparison: Comparison, models: list[Entry]) -> Listing:
    rows = []
    for model in models:
        errors = _errors(comparison, model)
        rows.append((_label(model), errors.min(), errors.max(), errors.mean(), errors.std()))
    return Listing("Forecast less observed", ("Model", "Lowest", "Highest", "Mean", "Standard deviation"), rows)


def _listings(comparison: Comparison, models: list[Entry]) -> list[Listing]:
    """Every test value with its absolute and relative error, as the depth paper lists them."""
    observed = np.array(comparison.observed)
    labels = [period_label(day, comparison.period) for day in comparison.dates]
    forecasts = np.column_stack([model.forecast for model in models])
    absolute = np.abs(forecasts - observed[:, None])
    relative = 100 * absolute / np.where(observed == 0, np.nan, np.abs(observed))[:, None]
    headings = (comparison.period.capitalize(), "Observed", *(model.name for model in models))
    listed = {
        "Forecast values": (forecasts, 3),
        "Absolute error, AE": (absolute, 3),
        "Relative error, RE %": (relative, 2),
    }
    return [
        Listing(
            caption,
            headings,
            [
                (label, f"{seen:.3f}", *(None if np.isnan(cell) else f"{cell:.{places}f}" for cell in row))
                for label, seen, row in zip(labels, observed, cells, strict=True)
            ],
        )
        for caption, (cells, places) in listed.items()
    ]
