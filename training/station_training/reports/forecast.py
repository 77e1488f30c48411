"""The page of `station-train forecast --report`, for every method."""

from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.forecasting.periods import counted, first_day
from station_agent.forecasting.replay import Replay
from station_agent.forecasting.series import Floats, PeriodSeries
from station_agent.models.manifest import Manifest
from station_training.forecasting.importance import importance
from station_training.forecasting.papers.measures import Measures, measure
from station_training.forecasting.train import Trained
from station_training.reports.charts import PALETTE, Canvas, axis_label, chart, wrapped
from station_training.reports.convergence import convergence_chart
from station_training.reports.forecast_charts import broken_at_gaps, period_label
from station_training.reports.page import write_report
from station_training.run_record import RunRecord

_CLOSE_UP = {"hour": 720, "day": 180, "month": 72, "year": 40}  # how many of the last periods are drawn with their band
_MOST_POINTS = 1500  # dots in a scatter plot; each is an element of the page
_MOST_BARS = 20
_SCORE_HEADINGS = ("Horizon", "Forecasts", "Skill", "RMSE", "Persistence's RMSE", "MAE", "Bias", "NSE", "In the band")


class _Score(Struct, frozen=True, kw_only=True):
    horizon: str
    count: int
    measures: Measures
    naive_rmse: float
    coverage: float


def write_forecast_report(path: Path, trained: Trained, record: RunRecord) -> None:
    model, series, validation = trained.model, trained.series, trained.validation
    manifest, target = model.manifest, model.manifest.inputs[0]
    label = axis_label(target.name, target.unit)
    span = [period_label(first_day(int(number), series.period), series.period) for number in series.observed()[[0, -1]]]
    steps = [step for step in range(model.horizon) if _scored(validation, step).any()]
    scores = [_score(validation, step) for step in steps]
    shares = importance(model)
    write_report(
        path,
        "forecast.html",
        record,
        title=f"Forecaster “{manifest.name}”",
        subtitle=f"{label} by {manifest.method}, up to {counted(model.horizon, series.period)} ahead. "
        f"Trained on {span[0]} to {span[1]}.",
        period=series.period,
        headlines=_headlines(scores),
        history=_record_chart(series, validation, label),
        validated=_validation_charts(validation, steps, scores, label, target.unit) if steps else None,
        score_headings=_SCORE_HEADINGS,
        score_rows=[_score_row(score) for score in scores],
        importance=_importance_chart(shares) if any(shares.values()) else None,
        convergence=convergence_chart({manifest.method: trained.fit.convergence}),
        notes=trained.fit.notes,
        tables=trained.fit.tables,
        inputs=_input_rows(manifest, series),
        settings=_setting_rows(manifest),
    )


def _scored(validation: Replay, step: int) -> NDArray[np.bool_]:
    return ~np.isnan(validation.observed[:, step])


def _score(validation: Replay, step: int) -> _Score:
    rows, score = _scored(validation, step), validation.scores()[step]
    observed, level = validation.observed[rows, step], validation.level[rows]
    return _Score(
        horizon=counted(score.horizon, validation.period),
        count=score.count,
        measures=measure(validation.value[rows, step], observed, level),
        naive_rmse=measure(level, observed, level).rmse,
        coverage=score.coverage,
    )


def _headlines(scores: list[_Score]) -> list[tuple[str, object]]:
    if not scores:
        return []
    first = scores[0]
    ends = [first, *scores[1:][-1:]]
    return [
        *((f"Skill at {score.horizon}", _places(score.measures.skill, 2)) for score in ends),
        (f"RMSE at {first.horizon}", first.measures.rmse),
        ("Inside the 90% band", f"{first.coverage:.0%}"),
        ("Forecasts scored", f"{first.count:,}"),
    ]


def _score_row(score: _Score) -> tuple[object, ...]:
    m = score.measures
    errors = m.rmse, score.naive_rmse, m.mae, m.bias
    return score.horizon, score.count, _places(m.skill, 3), *errors, _places(m.nse, 3), f"{score.coverage:.0%}"


def _places(value: float | None, places: int) -> str | None:
    return None if value is None else f"{value:z.{places}f}"


def _input_rows(manifest: Manifest, series: PeriodSeries) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for each, values in zip(manifest.inputs, series.values.T, strict=True):
        present = values[~np.isnan(values)]
        extent = (f"{present.min():.6g}", f"{present.max():.6g}") if len(present) else (None, None)
        late = counted(each.delay, series.period) if each.delay else None
        rows.append((each.name, each.unit, each.aggregate, late, *extent, f"{1 - len(present) / len(values):.1%}"))
    return rows


def _setting_rows(manifest: Manifest) -> list[tuple[str, str]]:
    """What is needed to repeat the run, without the lists that the table of inputs gives."""
    return [(name, str(value)) for name, value in manifest.settings.items() if isinstance(value, str | int)]


@chart
def _record_chart(canvas: Canvas, series: PeriodSeries, validation: Replay, label: str) -> None:
    dates, values = broken_at_gaps(np.arange(series.start, series.end), series.values[:, 0], series.period)
    axes = canvas.axes(2.2)
    axes.plot(dates, values, color="black", linewidth=0.8, **_dots(values))
    if len(validation.issued):
        start = dates[validation.issued[0] - series.start]
        axes.axvspan(start, dates[-1], color=PALETTE[0], alpha=0.1, linewidth=0)
    axes.set_ylabel(label)


def _dots(values: Floats) -> dict[str, Any]:
    """Options that mark a line's points: all of a short record, and any that a gap on both sides would hide."""
    present = np.pad(~np.isnan(values), 1)
    alone = present[1:-1] & ~present[:-2] & ~present[2:]
    return {"marker": ".", "markersize": 4, "markevery": (alone | (len(values) <= 60)).tolist()}


def _validation_charts(
    validation: Replay, steps: list[int], scores: list[_Score], label: str, unit: str | None
) -> dict[str, Any]:
    return {
        "bands": _band_chart(validation, sorted({steps[0], steps[-1]}), label),
        "skill": _skill_chart(validation, steps, scores) if len(steps) > 1 else None,
        "errors": _error_chart(validation, steps[0], unit),
        "first": scores[0].horizon,
    }


@chart
def _band_chart(canvas: Canvas, validation: Replay, steps: list[int], label: str) -> None:
    panels = canvas.panels(len(steps), row_in=2.4, sharex=True, sharey=True)
    for axes, step in zip(panels, steps, strict=True):
        targets = validation.issued + step + 1
        last = targets[_scored(validation, step)][-1]
        rows = (targets <= last) & (targets > last - _CLOSE_UP[validation.period])
        parts = validation.observed, validation.value, validation.lower, validation.upper
        columns = np.column_stack([part[rows, step] for part in parts])
        dates, values = broken_at_gaps(targets[rows], columns, validation.period)
        observed, value, lower, upper = values.T
        axes.fill_between(dates, lower, upper, color=PALETTE[0], alpha=0.22, linewidth=0.8, label="90% band")
        axes.plot(dates, value, color=PALETTE[0], linewidth=1.2, label="forecast", **_dots(value))
        axes.plot(dates, observed, color="black", linewidth=1, label="observed", **_dots(observed))
        axes.set(title=f"{counted(step + 1, validation.period)} ahead", ylabel=label)
    canvas.legend(panels[0].get_legend_handles_labels()[0])


@chart
def _skill_chart(canvas: Canvas, validation: Replay, steps: list[int], scores: list[_Score]) -> None:
    horizons = np.add(steps, 1)
    skills = np.array([score.measures.skill for score in scores], dtype=float)
    left, right = canvas.panels(2, row_in=2.1, columns=2)
    left.bar(horizons, skills, color=np.where(skills < 0, PALETTE[1], PALETTE[0]))
    left.axhline(0, color="black", linewidth=0.8)
    left.set_title("Skill against persistence")
    right.plot(horizons, [100 * score.coverage for score in scores], marker="o")
    right.axhline(90, color="black", linewidth=0.8, linestyle="--")
    right.set(title="Observations inside the 90% band (%)", ylim=(min(70, right.get_ylim()[0]), 101))
    for axes in (left, right):
        axes.set_xlabel(f"{validation.period.capitalize()}s ahead")
        axes.locator_params(axis="x", integer=True)


@chart
def _error_chart(canvas: Canvas, validation: Replay, step: int, unit: str | None) -> None:
    errors = validation.value[:, step] - validation.observed[:, step]
    rows = _scored(validation, step)
    dates, over_time = broken_at_gaps(validation.issued + step + 1, errors, validation.period)
    moved = (validation.observed[:, step] - validation.level)[rows]
    errors = errors[rows]
    canvas.figure.set_figheight(7 if canvas.phone else 5)
    rows_of_panels: Any = (
        [["time"], ["sizes"], ["changes"]] if canvas.phone else [["time", "time"], ["sizes", "changes"]]
    )
    panels = canvas.figure.subplot_mosaic(rows_of_panels)
    panels["time"].plot(dates, over_time, linewidth=0.7, **_dots(over_time))
    panels["time"].axhline(0, color="black", linewidth=0.8)
    panels["time"].set_title(axis_label("Forecast less observed", unit))

    shares = np.linspace(0, 98, 99)  # the last few would stretch the axis over everything else
    panels["sizes"].plot(np.percentile(np.abs(errors), shares), shares, label="model")
    panels["sizes"].plot(np.percentile(np.abs(moved), shares), shares, color="black", label="persistence")
    panels["sizes"].set(title="Forecasts within an error (%)", xlabel=axis_label("Size of the error", unit))
    panels["sizes"].legend(loc="lower right")

    every = -(-len(errors) // _MOST_POINTS)
    panels["changes"].plot(moved[::every], (moved + errors)[::every], ".", alpha=0.5, markersize=4)
    panels["changes"].axline((0, 0), slope=1, color="black", linewidth=0.8)
    panels["changes"].set(title="Change since the issue", xlabel=axis_label("Observed", unit), ylabel="Forecast")


@chart
def _importance_chart(canvas: Canvas, shares: dict[str, float]) -> None:
    ranked = sorted(shares.items(), key=lambda item: -item[1])[:_MOST_BARS]
    axes = canvas.axes(0.8 + 0.36 * len(ranked))
    bars = axes.barh(range(len(ranked)), [100 * share for _, share in ranked])
    axes.bar_label(bars, fmt="%.0f%%", padding=3)
    axes.set_yticks(range(len(ranked)), [wrapped(name, 20) for name, _ in ranked])
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    axes.set_xlabel("Share (%)")
