"""A comparison in words, tables and JSON, for the terminal and the report alike."""

from collections.abc import Iterable
from math import floor, log10
from statistics import median
from typing import Any

import msgspec

from station_agent.forecasting.periods import counted
from station_training.forecasting.papers.comparison import Comparison, Entry
from station_training.forecasting.papers.significance import leads_clearly
from station_training.listing import MISSING, Listing

TITLES = {"spring": "The spring paper's six models", "depth": "The depth paper's five models"}
BEST = " ★"  # after a winner's name
_ENOUGH_VALUES = 30  # test values that do not overlap; with fewer, the order of the models is largely luck


def groups(comparison: Comparison) -> dict[str, list[Entry]]:
    """Each paper's models by its title, after the baselines that they must beat."""
    baselines = [model for model in comparison.models if model.group == "baseline"]
    by_title = {title: [m for m in comparison.models if m.group == paper] for paper, title in TITLES.items()}
    return {title: baselines + models for title, models in by_title.items() if models} or {"Baselines": baselines}


def winners(comparison: Comparison) -> list[Entry]:
    """The forecast with the lowest RMSE, and the scenario with the lowest. A model may be listed under both papers."""
    best = [ranked[0] for ranked in _rankings(comparison).values()]
    return [model for model in comparison.models if any(_same(model, each) for each in best)]


def summary(comparison: Comparison, title: str, models: list[Entry]) -> Listing:
    measures, best = [model.measures for model in models], winners(comparison)
    columns = {
        "Model": [model.name + BEST if model in best else model.name for model in models],
        "Kind": [_kind(model) for model in models],
        "Skill": [_fixed(each.skill) for each in measures],
        "RMSE": _aligned(each.rmse for each in measures),
        "SD of RMSE": _aligned((model.rmse_sd for model in models), digits=2),
        "MAE": _aligned(each.mae for each in measures),
        "MAPE %": _aligned((each.mape for each in measures), digits=3),
        "MSE": _aligned((each.mse for each in measures), digits=3),
        "NSE": [_fixed(each.nse, 4) for each in measures],
        "Iterations": [_fixed(each.iterations, 0) for each in measures],
    }
    return Listing(title, list(columns), list(zip(*columns.values(), strict=True)))


def setting(comparison: Comparison) -> str:
    c = comparison
    inputs = "Default inputs and settings" if c.recipe == "default" else "The papers' own inputs and settings"
    runs = f"a network is shown by its run with the median RMSE, of {c.runs}" if c.runs > 1 else "one run a network"
    return (
        f"{c.target}{f' ({c.unit})' if c.unit else ''}, {counted(c.horizon, c.period)} ahead. Trained from "
        f"{c.train_from} to before {c.test_from}; tested on {counted(len(c.dates), c.period)} up to {c.dates[-1]}. "
        f"{inputs}; {runs}."
    )


def conclusions(comparison: Comparison) -> list[str]:
    """Which model won, and whether its lead over persistence and over the next best is more than luck."""
    lines, persistence = [], comparison.models[0]
    for kind, (best, *others) in _rankings(comparison).items():
        next_best = [model for model in others if not _same(model, best)][:1]
        rivals = next_best if best is persistence or persistence in next_best else [persistence, *next_best]
        leads = [_lead(comparison, best, rival) for rival in rivals if rival.measures.rmse > best.measures.rmse]
        lines.append(" ".join([f"Best {kind}: {_full_name(best)}{BEST}, skill {_fixed(best.measures.skill)}.", *leads]))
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


def warnings(comparison: Comparison) -> list[str]:
    c, count = comparison, len(comparison.dates)
    if _enough(c):
        return c.notes
    overlap = f", which overlap and so count as about {max(count // c.horizon, 1)}" if c.horizon > 1 else ""
    return [
        f"This comparison rests on only {counted(count, c.period)} of test values{overlap}. That is too few to rank "
        f"the models: with under {_ENOUGH_VALUES}, another period may well give another winner. Give a longer record "
        "or an earlier --until.",
        *c.notes,
    ]


def as_json(comparison: Comparison) -> str:
    """The comparison as JSON, with each model's measures beside its name."""
    document: dict[str, Any] = msgspec.to_builtins(comparison)
    document["warnings"], best = warnings(comparison), winners(comparison)
    document["models"] = [
        {"name": model["name"], "kind": _kind(entry), "best": entry in best, **model.pop("measures"), **model}
        for entry, model in zip(comparison.models, document["models"], strict=True)
    ]
    return msgspec.json.encode(document).decode()


def _rankings(comparison: Comparison) -> dict[str, list[Entry]]:
    """Each kind's models, best first. A scenario was told part of the answer, so it never competes with a forecast."""
    ranked = sorted(comparison.models, key=lambda model: model.measures.rmse)
    kinds = {kind: [model for model in ranked if _kind(model) == kind] for kind in ("forecast", "scenario")}
    return {kind: models for kind, models in kinds.items() if models}


def _enough(comparison: Comparison) -> bool:
    return len(comparison.dates) // comparison.horizon >= _ENOUGH_VALUES


def _same(one: Entry, other: Entry) -> bool:
    return (one.method, one.trainer, one.forecast) == (other.method, other.trainer, other.forecast)


def _full_name(model: Entry) -> str:
    return model.name if model.group == "baseline" else f"{model.name} of the {model.group} paper"


def _lead(comparison: Comparison, best: Entry, rival: Entry) -> str:
    clear = _enough(comparison) and leads_clearly(
        best.forecast, rival.forecast, comparison.observed, comparison.horizon
    )
    return f"Its lead over {_full_name(rival)} {'is more than chance would give' if clear else 'could be chance'}."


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
