"""What the command and the report both say of a trained detector."""

from collections.abc import Callable, Iterator

from station_agent.events.episodes import Episode
from station_agent.events.model import ALARMS_PER_MONTH
from station_agent.times import MINUTE_MS, rough_age
from station_training.events.train import MONTH_DAYS, Trained
from station_training.listing import Listing, number

_RATES = (1.0, 2.0, ALARMS_PER_MONTH, 8.0, 16.0)
_AMPLE_DAYS = 21


def per_month(trained: Trained, count: int) -> float:
    return round(count * MONTH_DAYS / trained.missed.days, 1)


def channels(trained: Trained) -> Listing:
    details, record = trained.model.details, trained.missed.record
    units = {each.name: each.unit or "" for each in trained.model.bundle.manifest.inputs}
    uses = {
        each.name: "judged; a rise explains a storm" if each.rises_in_storms else "judged" for each in details.channels
    }
    every = {each.name: rough_age(each.interval_ms) for each in details.channels}
    return Listing(
        "Channels",
        ("channel", "unit", "readings", "every", "use"),
        [
            (name, unit, f"{len(record[name].times):,}", every.get(name, ""), uses.get(name, "explains a storm"))
            for name, unit in units.items()
        ],
    )


def rates(trained: Trained) -> Listing:
    rows = []
    for rate, episodes in zip(_RATES, trained.missed.episodes(trained.model, _RATES), strict=True):
        kinds = [each.kind for each in episodes]
        counts = [kinds.count(kind) for kind in ("water", "sensor", "storm")]
        rows.append((rate, per_month(trained, len(kinds)), *counts))
    return Listing(
        "Alarms in this history at each setting",
        ("alarms_per_month", "gave, a month", "water, in all", "sensor", "storm"),
        rows,
    )


def largest(trained: Trained, count: int) -> list[Episode]:
    return sorted(trained.episodes, key=lambda each: -each.score)[:count]


def episodes(trained: Trained, when: Callable[[int], str], count: int) -> Listing:
    rows = [
        (
            when(each.first_ms),
            rough_age(max(MINUTE_MS, (each.over_ms or each.last_ms) - each.first_ms)),
            each.kind,
            round(each.score, 1),
            ", ".join(moves(trained, each)),
        )
        for each in largest(trained, count)
    ]
    return Listing("The largest events of the history", ("began", "lasted", "kind", "score", "change"), rows)


def moves(trained: Trained, episode: Episode) -> Iterator[str]:
    for move in episode.moves:
        name, change = trained.model.details.channels[move.channel].name, float(f"{move.change:.3g}")
        yield f"{name} {'+' if change > 0 else ''}{number(change)}"


def warnings(trained: Trained, when: Callable[[int], str]) -> Iterator[str]:
    if (days := trained.missed.days) < _AMPLE_DAYS:
        yield f"The history has only {days} days, so its alarm rate says little. Train again once it has {_AMPLE_DAYS}."
    elif (rate := per_month(trained, len(trained.episodes))) > 3 * ALARMS_PER_MONTH:
        yield (
            f"This history gives {rate:g} alarms a month. If they are not real, leave a restless channel out with "
            "--channels, or lower alarms_per_month."
        )
    for start_ms, stop_ms in trained.not_found:
        yield f"{when(start_ms)} to {when(stop_ms)} was called normal, but the history has no readings of then."
