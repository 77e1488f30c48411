"""A comparison in words, tables and JSON, for the terminal and the report alike."""

from typing import Any

import msgspec

from station_agent.forecasting.periods import counted
from station_training.forecasting.methods import Summary
from station_training.forecasting.papers.comparison import Comparison, Entry

TITLES = {"spring": "The spring paper's six models", "depth": "The depth paper's five models"}
HEADINGS = ("Model", "Kind", "RMSE", "SD of RMSE", "MAE", "MAPE %", "MSE", "NSE", "Skill", "Iterations")


def groups(comparison: Comparison) -> dict[str, list[Entry]]:
    """Each paper's models by its title, after the baselines that they must beat."""
    baselines = [model for model in comparison.models if model.group == "baseline"]
    by_title = {title: [m for m in comparison.models if m.group == paper] for paper, title in TITLES.items()}
    return {title: baselines + models for title, models in by_title.items() if models} or {"Baselines": baselines}


def summary(title: str, models: list[Entry]) -> Summary:
    return Summary(title, HEADINGS, [_row(model) for model in models])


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


def _row(model: Entry) -> tuple[object, ...]:
    m = model.measures
    iterations = None if m.iterations is None else round(m.iterations)
    errors = m.rmse, model.rmse_sd, m.mae, m.mape, m.mse
    return model.name, _kind(model), *errors, _fixed(m.nse, 4), _fixed(m.skill), iterations


def _fixed(value: float | None, places: int = 3) -> str:
    return "–" if value is None else f"{value:z.{places}f}"
