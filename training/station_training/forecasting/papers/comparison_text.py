"""A comparison in words, tables and JSON, for the terminal and the report alike."""

from collections.abc import Iterable
from math import floor, log10
from statistics import median
from typing import Any

import msgspec

from station_agent.forecasting.periods import counted
from station_training.forecasting.papers.comparison import Comparison, Entry
from station_training.listing import MISSING, Listing

TITLES = {"spring": "The spring paper's six models", "depth": "The depth paper's five models"}


def groups(comparison: Comparison) -> dict[str, list[Entry]]:
    """Each paper's models by its title, after the baselines that they must beat."""
    baselines = [model for model in comparison.models if model.group == "baseline"]
    by_title = {title: [m for m in comparison.models if m.group == paper] for paper, title in TITLES.items()}
    return {title: baselines + models for title, models in by_title.items() if models} or {"Baselines": baselines}


def summary(title: str, models: list[Entry]) -> Listing:
    measures = [model.measures for model in models]
    columns = {
        "Model": [model.name for model in models],
        "Kind": [_kind(model) for model in models],
        "RMSE": _aligned(each.rmse for each in measures),
        "SD of RMSE": _aligned((model.rmse_sd for model in models), digits=2),
        "MAE": _aligned(each.mae for each in measures),
        "MAPE %": _aligned((each.mape for each in measures), digits=3),
        "MSE": _aligned((each.mse for each in measures), digits=3),
        "NSE": [_fixed(each.nse, 4) for each in measures],
        "Skill": [_fixed(each.skill) for each in measures],
        "Iterations": [_fixed(each.iterations, 0) for each in measures],
    }
    return Listing(title, list(columns), list(zip(*columns.values(), strict=True)))


def setting(comparison: Comparison) -> str:
    c = comparison
    inputs = "Default inputs and settings" if c.recipe == "default" else "The papers' own inputs and settings"
    return (
        f"{c.target}{f' ({c.unit})' if c.unit else ''}, {counted(c.horizon, c.period)} ahead. Trained from "
        f"{c.train_from} to before {c.test_from}; tested on {counted(len(c.dates), c.period)} up to {c.dates[-1]}. "
        f"{inputs}; networks show the median of {c.runs} run{'s' * (c.runs > 1)}."
    )


def conclusions(comparison: Comparison) -> list[str]:
    """Who won. A scenario was told part of the answer, so it never competes with a forecast."""
    lines = []
    for kind in ("forecast", "scenario"):
        if rivals := [model for model in comparison.models if _kind(model) == kind]:
            best = min(rivals, key=lambda model: model.measures.rmse)
            paper = "" if best.group == "baseline" else f" of the {best.group} paper"
            lines.append(f"Best {kind}: {best.name}{paper}, skill {_fixed(best.measures.skill)}.")
    if given := list(dict.fromkeys(name for model in comparison.models for name in model.scenario)):
        lines.append(
            f"A scenario was given drivers ({', '.join(given)}) of the very {comparison.period} it predicts, "
            "which a real forecast does not have."
        )
    lines.append(
        'Skill is 1 - MSE / MSE of persistence: above 0 beats "the level stays as it is". Only auto goes on '
        "learning in the test period, from values already observed, as it would on a station."
    )
    return lines


def as_json(comparison: Comparison) -> str:
    """With each model's measures beside its name."""
    document: dict[str, Any] = msgspec.to_builtins(comparison)
    document["models"] = [
        {"name": model["name"], "kind": _kind(entry), **model.pop("measures"), **model}
        for entry, model in zip(comparison.models, document["models"], strict=True)
    ]
    return msgspec.json.encode(document).decode()


def _kind(model: Entry) -> str:
    return "scenario" if model.scenario else "forecast"


def _aligned(values: Iterable[float | None], digits: int = 4) -> list[str]:
    """A column with the same decimals throughout: enough to give its middle value so many digits."""
    values = list(values)
    sizes = [abs(value) for value in values if value]
    places = max(0, digits - 1 - floor(log10(median(sizes)))) if sizes else 0
    return [_fixed(value, places) for value in values]


def _fixed(value: float | None, places: int = 3) -> str:
    return MISSING if value is None else f"{value:z.{places}f}"
