"""The grade that a station publishes on grades/<name>."""

from msgspec import Struct, field

from station_agent.grading.standards import Standard
from station_agent.times import SECOND_MS, rough_age


class IndicatorState(Struct, kw_only=True):
    """An indicator's latest valid reading, in the standard's unit. All is None until there has been one."""

    channel: str
    unit: str
    counted: bool = True  # False: only the model reads it
    value: float | None = None
    qualifier: str = ""  # "<", ">" or "ND"
    modelled: bool = False  # from a soft sensor, not measured
    time_ms: int | None = None
    age_s: int | None = None
    fresh: bool = False
    water_class: int | None = field(default=None, name="class")
    class_at_worst: int | None = None
    position: float | None = None
    estimate: float | None = None  # the median of its last valid readings
    estimate_class: int | None = None


class GradeMessage(Struct, kw_only=True):
    """Alert rules compare `water_class` with `Standard.class_of(worse_than)`, and resolve only when `complete`."""

    time: str
    standard: str
    water_body: str | None
    water_class: int | None = field(name="class")  # None until some indicator has had a valid reading
    label: str | None
    class_at_worst: int | None  # with each non-detect at its limit
    score: float | None
    decided_by: tuple[str, ...]
    complete: bool  # False: read the class as "this class or worse"
    missing: tuple[str, ...]  # every indicator without a fresh value
    stale: tuple[str, ...]  # those of them that still count, at their last valid value
    estimated_class: int | None  # when incomplete: the class with each stale indicator at its recent median
    estimated_label: str | None
    unofficial: bool  # it counts an indicator that the official assessment leaves out
    summary: str = ""
    indicators: dict[str, IndicatorState]
    model: str | None = None
    model_class: int | None = None
    model_score: float | None = None
    model_unofficial: bool | None = None
    tendency: str | None = None
    unfamiliar: bool | None = None


def summarise(message: GradeMessage, standard: Standard) -> str:
    """The grade in sentences, for alerts and the station page."""
    if message.water_class is None:
        return f"No class yet: there is no valid reading of {', '.join(message.missing)}."
    last = message.water_class == standard.worst_class
    sentence = f"Class {message.label}".replace("Class worse than", "Worse than class")
    sentence += "" if message.complete or last else " or worse"
    sentence += " (unofficial)" if message.unofficial else ""
    if message.water_class > 1:
        sentence += ", decided by " + ", ".join(_reading(key, message.indicators[key]) for key in message.decided_by)
    sentences = [sentence]
    for key in message.missing:
        age_s = message.indicators[key].age_s
        since = "yet" if age_s is None else f"for {rough_age(age_s * SECOND_MS)}, so its last one still counts"
        sentences.append(f"No valid reading of {key} {since}")
    if message.stale:
        sentences.append(
            f"Estimated class, from the recent median of {', '.join(message.stale)}: {message.estimated_label}"
        )
    return ". ".join(sentences) + "."


def _reading(key: str, state: IndicatorState) -> str:
    amount = "not detected" if state.value is None else f"{state.qualifier}{state.value:g} {state.unit}".rstrip()
    return f"{key} {amount}{' (modelled)' if state.modelled else ''}"
